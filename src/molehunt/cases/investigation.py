"""The request for one user's page, and its result."""

from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from molehunt.cases.disclosure import Disclosure
from molehunt.cases.user_profile import PeerTotals
from molehunt.cases.user_timeline import Period, TimelineFilter
from molehunt.core.errors import MolehuntError

DEFAULT_DAY_COUNT = 90
EVENTS_PER_PAGE = 100
CASE_SCHEMA = pl.Schema(
    {
        "case": pl.Int64,
        "state": pl.String,
        "first_day": pl.Date,
        "last_day": pl.Date,
        "severity": pl.String,
        "headline": pl.String,
        "note": pl.String,
    }
)


@dataclass(frozen=True)
class InvestigationQuery:
    """`page` (from 1, latest events first) limits the timeline, and `max_group_rows` each channel and resource type."""

    user: str
    disclosure: Disclosure
    period: Period
    timeline_filter: TimelineFilter = field(default_factory=TimelineFilter)
    page: int | None = None
    max_group_rows: int | None = None


@dataclass(frozen=True)
class Investigation:
    """One user's activity in `period`. All text is as `disclosure` permits. docs/investigating.md describes each table.

    `event_count` covers the whole period, and `match_count` the events that pass the timeline's filter.
    """

    user: str
    disclosure: Disclosure
    period: Period
    attributes: dict[str, str]
    hr_dates: pl.DataFrame
    cases: pl.DataFrame
    scores: pl.DataFrame
    threshold: float
    channels: pl.DataFrame
    transfers: pl.DataFrame
    new_resources: pl.DataFrame
    new_resource_counts: dict[str, int]
    peers: PeerTotals
    events: pl.DataFrame
    event_count: int
    match_count: int
    notes: tuple[str, ...]
    report: Path | None = None


def resolve_period(day_count: int | None, since: date | None, until: date | None, default_last_day: date) -> Period:
    """Return the period that any two of `day_count`, `since` and `until` give, or fewer with the defaults."""
    if day_count is not None and since and until:
        raise MolehuntError("Give at most two of days, since and until.")
    if day_count is not None and day_count < 1:
        raise MolehuntError(f"days must be at least 1, not {day_count}.")
    if since and until and since > until:
        raise MolehuntError(f"The period's first day, {since}, is after its last day, {until}.")
    later_day_count = (day_count or DEFAULT_DAY_COUNT) - 1
    if since and day_count:
        return Period(since, since + timedelta(min(later_day_count, (date.max - since).days)))
    last_day = until or max(default_last_day, since or date.min)
    return Period(since or last_day - timedelta(min(later_day_count, (last_day - date.min).days)), last_day)
