"""Finds outlying dates, sources that have stopped, and periods that are missing from a source.

`volumes` has the number of `events` of each `source` on each UTC `day`.
"""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

import polars as pl
from polars import col

MIN_WORKDAY_RATIO = 0.25  # of the median day's events; a day with fewer is a holiday or the partial end of an export
MIN_PRESENT_RATIO = 0.05  # of a source's median day; a few stray records do not fill a missing period
MAX_BREAK = timedelta(days=4)  # a low-volume day this close to the active period extends it, as over a long weekend
MAX_DISTANCE_FROM_MEDIAN = timedelta(days=3653)  # dates further from the median event come from an unset clock
MAX_CLOCK_SKEW = timedelta(days=1)

ABSENCE_PSEUDOCOUNT = 0.1  # additive smoothing, so that a short history without absences does not make one impossible
MIN_HISTORY_DAYS = 3
MAX_SILENCE_PROBABILITY = 0.03
# Stricter than for silence, because every interval between a source's active days is tested.
MAX_MISSING_PERIOD_PROBABILITY = 1e-4
MIN_MISSING_WORKDAYS = 3  # more than public holidays usually remove


@dataclass(frozen=True)
class MissingPeriod:
    """The UTC days from `first_day` to `last_day`, inclusive, on which `sources` have no or almost no events."""

    first_day: date
    last_day: date
    sources: tuple[str, ...]


def find_active_period(volumes: pl.DataFrame) -> tuple[date, date] | None:
    """Return the first and last day of `volumes` apart from outlying dates, or None if it is empty."""
    totals = volumes.group_by("day").agg(col("events").cast(pl.Int64).sum()).sort("day")
    if totals.is_empty():
        return None
    # The median of the events' days, with each day's weight capped so that one bulk of wrong dates cannot move it.
    weight = col("events").clip(upper_bound=col("events").median().ceil().cast(pl.Int64))
    median_day: date = totals.filter(2 * weight.cum_sum() >= weight.sum())["day"][0]
    totals = totals.filter((col("day") - median_day).abs() <= MAX_DISTANCE_FROM_MEDIAN)
    if median_day <= (latest_possible_day := datetime.now(UTC).date() + MAX_CLOCK_SKEW):
        totals = totals.filter(col("day") <= latest_possible_day)
    streak = (col("day").diff() > MAX_BREAK).fill_null(False).cum_sum()
    is_workday = col("events") >= MIN_WORKDAY_RATIO * col("events").median()
    days = totals.with_columns(streak=streak, is_workday=is_workday).filter(col("is_workday").any().over("streak"))
    return days["day"][0], days["day"][-1]


def drop_outlying_days(volumes: pl.DataFrame) -> pl.DataFrame:
    period = find_active_period(volumes)
    return volumes.filter(col("day").is_between(*period)) if period else volumes


def find_silent_sources(volumes: pl.DataFrame) -> list[tuple[str, date]]:
    """Return each source that has stopped while others continue, with its last day.

    The probability of the silence is the product, over the other sources' later workdays, of the source's rate of
    absence on that day of the week.
    """
    volumes = drop_outlying_days(volumes)
    silent_sources = []
    for (source,), source_volumes in volumes.sort("source").group_by("source", maintain_order=True):
        first_day, last_day = source_volumes["day"].sort().gather([0, -1])
        other_totals = volumes.filter(col("source") != source).group_by("day").agg(col("events").sum())
        workdays = other_totals.filter(
            col("events") >= MIN_WORKDAY_RATIO * col("events").median(), col("day") >= first_day
        ).select("day", weekday=col("day").dt.weekday(), is_absent=~col("day").is_in(source_volumes["day"].implode()))
        absence_rates = (
            workdays.filter(col("day") <= last_day)
            .group_by("weekday")
            .agg(rate=(col("is_absent").sum() + ABSENCE_PSEUDOCOUNT) / (pl.len() + ABSENCE_PSEUDOCOUNT))
        )
        silent_days = workdays.filter(col("day") > last_day).join(absence_rates, on="weekday")
        if source_volumes.height >= MIN_HISTORY_DAYS and silent_days["rate"].product() <= MAX_SILENCE_PROBABILITY:
            silent_sources.append((source, last_day))
    return silent_sources


def count_missed_workdays(volumes: pl.DataFrame, today: date) -> int:
    """Count the days after the last of `volumes` and before `today` whose day of the week usually has events."""
    volumes = drop_outlying_days(volumes)
    if volumes.is_empty():
        return 0
    totals = volumes.group_by(weekday=col("day").dt.weekday() - 1).agg(col("events").sum())
    weekdays = totals.filter(col("events") >= MIN_WORKDAY_RATIO * col("events").max())["weekday"]
    last_day = min(volumes["day"].sort()[-1], today - timedelta(days=1))
    missed_counts = _count_weekdays(last_day + timedelta(days=1), today - timedelta(days=1))
    return sum(missed_counts[weekday] for weekday in weekdays)


def find_missing_periods(volumes: pl.DataFrame) -> list[MissingPeriod]:
    """Return the periods, oldest first, in which a source is absent between days on which it is present."""
    rows = [
        (*period, source)
        for (source,), source_volumes in drop_outlying_days(volumes).group_by("source")
        for period in _find_improbable_absences(drop_outlying_days(source_volumes))
    ]
    periods = pl.DataFrame(rows, {"first": pl.Date, "last": pl.Date, "source": pl.String}, orient="row")
    # Sources that miss the same week differ by a weekend, so overlapping periods of about equal extent are merged.
    first, last = col("first"), col("last")
    starts_group = ((first.diff() > MAX_BREAK) | (last.diff().abs() > MAX_BREAK) | (first > last.shift())).fill_null(
        True
    )
    groups = periods.sort("first", "last").group_by(group=starts_group.cum_sum(), maintain_order=True)
    merged = groups.agg(first.max(), last.min(), col("source").sort()).drop("group")
    return [MissingPeriod(first_day, last_day, tuple(sources)) for first_day, last_day, sources in merged.rows()]


def _find_improbable_absences(source_volumes: pl.DataFrame) -> list[tuple[date, date]]:
    """Test each interval between present days against the absence rates, by day of the week, of all other days."""
    present = source_volumes.filter(col("events") >= MIN_PRESENT_RATIO * col("events").median())
    present_days = present["day"].sort().to_list()
    present_counts = [sum(day.weekday() == weekday for day in present_days) for weekday in range(7)]
    total_counts = _count_weekdays(present_days[0], present_days[-1])
    absences = []
    for before, after in pairwise(present_days):
        first_day, last_day = before + timedelta(days=1), after - timedelta(days=1)
        probability = 1.0
        missing_workday_count = 0
        for weekday, missing_count in enumerate(_count_weekdays(first_day, last_day)):
            other_count = total_counts[weekday] - missing_count
            rate = (other_count - present_counts[weekday] + ABSENCE_PSEUDOCOUNT) / (other_count + ABSENCE_PSEUDOCOUNT)
            probability *= rate**missing_count
            missing_workday_count += missing_count if rate < 0.5 else 0
        if missing_workday_count >= MIN_MISSING_WORKDAYS and probability <= MAX_MISSING_PERIOD_PROBABILITY:
            absences.append((first_day, last_day))
    return absences


def _count_weekdays(first_day: date, last_day: date) -> list[int]:
    """Return how many Mondays, Tuesdays and so on lie in the inclusive range."""
    week_count, remainder = divmod((last_day - first_day).days + 1, 7)
    return [week_count + ((weekday - first_day.weekday()) % 7 < remainder) for weekday in range(7)]
