"""What a run knows about a user besides their events: directory entry, HR dates, and totals beside their peers'."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl
from polars import col

from molehunt.cases.peers import find_peers
from molehunt.cases.user_timeline import Period
from molehunt.identity.hr_columns import DATE_COLUMNS
from molehunt.identity.resolver import IdentityResolver
from molehunt.privacy.pseudonyms import NameFormatter

HR_DATE_LABELS = {
    "hire_date": "Hired",
    "notice_date": "Gave notice",
    "termination_date": "Last day of employment",
    "leave_start": "Leave begins",
    "leave_end": "Leave ends",
}
PEER_FEATURE_LABELS = {
    "usb_connects": "USB drives connected",
    "usb_copies": "Files copied to USB",
    "uploads": "Files uploaded",
    "outside_mails": "Mails to outsiders",
    "outside_attachments": "Attachments to outsiders",
    "cloud_downloads": "Cloud downloads",
    "outside_shares": "Items shared with outsiders",
    "prints": "Files printed",
    "file_deletes": "Files deleted",
    "cloud_deletes": "Cloud items deleted",
    "odd_hour_logons": "Logons outside usual hours",
    "other_machines": "Other machines used",
}
PEER_QUANTILE = 0.9
PEER_TOTAL_SCHEMA = pl.Schema(
    {"feature": pl.String} | dict.fromkeys(("value", "peer_median", "peer_quantile", "exceedance_count"), pl.Int64)
)


@dataclass(frozen=True)
class PeerTotals:
    """`peer_count` peers were active in the period. `totals` has PEER_TOTAL_SCHEMA, with sums of daily features.

    `peer_quantile` is at PEER_QUANTILE, and `exceedance_count` peers reached the user's `value`.
    """

    is_same_role: bool
    peer_count: int
    totals: pl.DataFrame


def describe_user(resolver: IdentityResolver, user: str, formatter: NameFormatter) -> dict[str, str]:
    """Return the latest known name, role, department, team and supervisor of `user`, and their accounts."""
    entries = resolver.user_directory.filter(user=user).sort("since", maintain_order=True)
    formatters: dict[str, Callable[[str], str]] = {
        "name": str,
        "role": formatter.format_text,
        "department": formatter.format_text,
        "team": formatter.format_text,
    }
    # Anyone can look up whose supervisor someone is, so even a pseudonym here would identify its owner.
    if not formatter.is_pseudonymous:
        formatters["supervisor"] = str
    latest = entries.select(col(*formatters).drop_nulls().last()).row(0, named=True)
    attributes = {name: formatters[name](value) for name, value in latest.items() if value}
    accounts = ", ".join(resolver.accounts.filter(user=user)["account"])
    return attributes | ({"accounts": accounts} if accounts else {})


def list_hr_dates(user_directory: pl.DataFrame, user: str) -> pl.DataFrame:
    """Return each `type` and `day` in the HR exports. One `is_withdrawn` if its report's latest row lacks it."""
    entries = user_directory.filter(user=user).drop_nulls("feed")
    entries = entries.with_columns(is_latest=col("export_date").eq_missing(col("export_date").max().over("feed")))
    dates = entries.unpivot(list(DATE_COLUMNS), index="is_latest", variable_name="type", value_name="day").drop_nulls()
    return dates.group_by("type", "day").agg(is_withdrawn=~col("is_latest").any()).sort("day", "type")


def compare_period_with_peers(
    user_days: pl.DataFrame, user_directory: pl.DataFrame, user: str, period: Period
) -> PeerTotals:
    """Compare the PEER_FEATURE_LABELS that `user_days` has. A feature that is 0 for everyone is omitted."""
    features = [name for name in PEER_FEATURE_LABELS if name in user_days]
    totals = user_days.filter(period.day_filter).group_by("user").agg(col(name).cast(int).sum() for name in features)
    peers, is_same_role = find_peers(totals["user"], user_directory, user, period.last_day)
    peer_totals = totals.filter(col("user").is_in(peers.implode()))
    own_totals = totals.filter(user=user)
    rows = []
    for name in features if peer_totals.height else ():
        value = own_totals[name].sum()
        values = peer_totals[name]
        if value or values.sum():
            quantiles = (int(values.quantile(fraction, "higher") or 0) for fraction in (0.5, PEER_QUANTILE))
            rows.append((name, value, *quantiles, (values >= value).sum()))
    return PeerTotals(is_same_role, peer_totals.height, pl.DataFrame(rows, PEER_TOTAL_SCHEMA, orient="row"))
