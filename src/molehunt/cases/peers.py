"""Comparison of an alert's feature values with those of users in the same role."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date

import polars as pl
from polars import col

from molehunt.cases.alerts import Alert
from molehunt.cases.reasons import Reason
from molehunt.features.catalog import FEATURES_BY_NAME
from molehunt.identity.user_directory import join_directory_column

MIN_PEER_COUNT = 5  # the statistics of a smaller role would identify its members, so all users are the peers
CHART_QUANTILE = 0.9


@dataclass(frozen=True)
class PeerComparison:
    """`active_count` peers were active on the reason's day, and `exceedance_count` of them reached its value.

    The history of `chart` is the peers' CHART_QUANTILE on each day, except for the user's own value on that day.
    """

    is_same_role: bool
    active_count: int
    exceedance_count: int
    chart: Reason


def compare_with_peers(
    load_user_days: Callable[[list[str]], pl.DataFrame], user_directory: pl.DataFrame, alert: Alert
) -> list[PeerComparison | None]:
    """Return one element per reason: None for a signal that is no feature. `load_user_days` reads named columns."""
    feature_names = {reason.signal_id for reason in alert.reasons} & set(FEATURES_BY_NAME)
    days = load_user_days(["user", "day", *feature_names])
    peers, is_same_role = find_peers(days["user"], user_directory, alert.user, alert.event_date)
    peer_days = days.filter(col("user").is_in(peers.implode()), col("day") <= alert.event_date)
    return [
        _compare_reason(reason, peer_days, is_same_role=is_same_role) if reason.signal_id in feature_names else None
        for reason in alert.reasons
    ]


def find_peers(users: pl.Series, user_directory: pl.DataFrame, user: str, day: date) -> tuple[pl.Series, bool]:
    """Return those of `users` who have the role of `user` on `day`, and True; or if too few, all others and False."""
    candidates = pl.concat([users.unique(), pl.Series([user])]).unique().to_frame()
    roles = join_directory_column(candidates.with_columns(day=day), user_directory, "role")
    role_members = roles.join(roles.filter(user=user), on="role", how="semi")
    is_same_role = role_members.height > MIN_PEER_COUNT
    return (role_members if is_same_role else roles).remove(user=user)["user"], is_same_role


def _compare_reason(reason: Reason, peer_days: pl.DataFrame, *, is_same_role: bool) -> PeerComparison:
    values = peer_days.select("day", value=col(reason.signal_id).fill_null(0).cast(pl.Int64))
    quantile = col("value").quantile(CHART_QUANTILE, "higher").cast(pl.Int64)
    other_days = values.group_by("day").agg(quantile, unusual=False).remove(day=reason.day)
    history = pl.concat([other_days, reason.history.filter(day=reason.day)], how="vertical_relaxed").sort("day")
    chart = replace(reason, history=history, usual=values.select(col("value").mean()).item())
    same_day_values = values.filter(day=reason.day)["value"]
    return PeerComparison(is_same_role, same_day_values.len(), int((same_day_values >= reason.value).sum()), chart)
