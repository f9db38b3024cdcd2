"""The organisation's internal mail domains, as known on each day."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl
from polars import col

from molehunt.core.event_schema import ADDRESS_SEPARATOR
from molehunt.identity.user_directory import MIN_STAFF_DOMAIN_FRACTION


@dataclass(frozen=True)
class InternalMailDomains:
    """Each internal domain with the interval [start, end) in which it applies. It includes its subdomains."""

    intervals: tuple[tuple[str, date, date], ...]

    def filter_internal_sites(self, events: pl.LazyFrame) -> pl.LazyFrame:
        """Keep the web events whose site is on a domain that is internal on their `day`."""
        # The first filter needs no local day, so the Parquet reader applies it before it decodes other columns.
        suffix_matches = (col("site").str.ends_with(domain) for domain in sorted({item[0] for item in self.intervals}))
        candidates = events.filter(pl.any_horizontal(False, *suffix_matches))
        return candidates.filter(self.count_internal_addresses("." + col("site")) > 0)

    def count_internal_addresses(self, addresses: pl.Expr) -> pl.Expr:
        """Count the addresses in a field that are internal on the event's `day`."""
        patterns_by_interval: dict[tuple[date, date], list[str]] = {}
        for domain, start, end in self.intervals:
            patterns_by_interval.setdefault((start, end), []).append(pl.escape_regex(domain))
        counts = [
            addresses.str.count_matches(rf"[@.](?:{'|'.join(patterns)})(?:{ADDRESS_SEPARATOR}|$)")
            * col("day").is_between(start, end, closed="left")
            for (start, end), patterns in patterns_by_interval.items()
        ]
        return pl.sum_horizontal(counts) if counts else pl.lit(0, pl.UInt32)


def infer_internal_domains(
    configured_domains: Sequence[str], user_directory: pl.DataFrame, senders: pl.LazyFrame
) -> InternalMailDomains:
    """Use `configured_domains`, else those of `user_directory`, else the commonest in `senders` (user, day, sender)."""
    if configured_domains:
        return InternalMailDomains(tuple((domain, date.min, date.max) for domain in configured_domains))
    staff = user_directory.select("since", domain=_extract_domain("email")).drop_nulls()
    listed = staff.filter(pl.len().over("since", "domain") >= MIN_STAFF_DOMAIN_FRACTION * pl.len().over("since"))
    domains_by_day = {since: frozenset(domains) for since, domains in listed.group_by("since").agg("domain").rows()}
    first_listed_day = min(domains_by_day, default=date.max)
    domains_by_day |= _find_commonest_domains(senders.filter(col("day") < first_listed_day))
    starts: list[date] = []
    for day in sorted(domains_by_day):
        if not starts or domains_by_day[day] != domains_by_day[starts[-1]]:
            starts.append(day)
    intervals = zip(starts, [*starts[1:], date.max - timedelta(days=1)], strict=False)
    return InternalMailDomains(
        tuple((domain, start, end) for start, end in intervals for domain in sorted(domains_by_day[start]))
    )


def _find_commonest_domains(senders: pl.LazyFrame) -> dict[date, frozenset[str]]:
    """Return the domain with the most senders so far, for each day on which that maximum grows."""
    first_seen = senders.group_by("user", domain=_extract_domain("sender")).agg(col("day").min()).drop_nulls()
    counts = first_seen.group_by("day", "domain").len().collect().sort("day")
    counts = counts.with_columns(col("len").cum_sum().over("domain")).sort("day", -col("len").cast(int), "domain")
    maxima = counts.filter(col("len") > col("len").cum_max().shift(fill_value=0))
    return {day: frozenset([domain]) for day, domain in maxima.select("day", "domain").rows()}


def _extract_domain(column: str) -> pl.Expr:
    return col(column).str.extract(rf"@([^@{ADDRESS_SEPARATOR}]+)")
