"""The content of the monthly summary for management: counts and titles only, so that it identifies nobody."""

import calendar
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

import polars as pl
from polars import col

from molehunt.cases.case import Case
from molehunt.cases.statistics import CaseStatistics, compute_case_statistics, select_open_cases
from molehunt.cases.summary import Definitions, Severity, sort_cases, summarize_case
from molehunt.events.source_health import find_missing_periods, find_silent_sources
from molehunt.reports.charts import format_signal_title


class OpenCaseRow(NamedTuple):
    """`since` is the day of the first alert that awaits a verdict."""

    number: int
    severity: Severity
    title: str
    since: date


class SourceRow(NamedTuple):
    """`day_count` is the number of UTC days with events. `problems` is empty for a healthy source."""

    source: str
    event_count: int
    day_count: int
    problems: list[str]


@dataclass(frozen=True)
class MonthlySummary:
    """`states_by_severity` and `title_counts` classify the cases of `current`, the latter by their leading signal.

    `first_day` and `last_day` are those of the month. `covered_days` has its first and last day with scored
    activity, if any. `open_cases` are the most serious first, and `sources` those with problems first.
    """

    first_day: date
    last_day: date
    covered_days: tuple[date, date] | None
    user_count: int
    previous_user_count: int
    current: CaseStatistics
    previous: CaseStatistics
    states_by_severity: dict[Severity, Counter[str]]
    title_counts: Counter[str]
    open_cases: list[OpenCaseRow]
    sources: list[SourceRow]


def build_monthly_summary(
    first_day: date,
    cases: Sequence[Case],
    user_days: pl.DataFrame,
    volumes: Mapping[str, pl.DataFrame],
    definitions: Definitions,
) -> MonthlySummary:
    """`user_days` has `user` and `day`. `volumes` has the `events` of each UTC `day`, by source."""
    last_day = first_day.replace(day=calendar.monthrange(first_day.year, first_day.month)[1])
    previous_last_day = first_day - timedelta(days=1)
    previous_period = (previous_last_day.replace(day=1), previous_last_day)
    month_days = user_days.filter(col("day").is_between(first_day, last_day))
    current = compute_case_statistics(cases, first_day, last_day)
    states_by_severity = {severity: Counter[str]() for severity in reversed(Severity)}
    for case in current.cases:
        # Without its verdicts, a reopened case is rated on all its alerts and not only on the pending ones.
        unjudged_case = Case(case.number, case.alerts, [], case.unalerted_days)
        states_by_severity[summarize_case(unjudged_case, definitions).severity][case.state] += 1
    return MonthlySummary(
        first_day=first_day,
        last_day=last_day,
        covered_days=tuple(month_days["day"].sort().gather([0, -1])) if month_days.height else None,
        user_count=month_days["user"].n_unique(),
        previous_user_count=user_days.filter(col("day").is_between(*previous_period))["user"].n_unique(),
        current=current,
        previous=compute_case_statistics(cases, *previous_period),
        states_by_severity=states_by_severity,
        title_counts=Counter(_format_case_title(case, definitions) for case in current.cases),
        open_cases=[
            _build_open_case_row(case, definitions)
            for case in sort_cases(select_open_cases(cases, last_day), definitions)
        ],
        sources=_build_source_rows(volumes, first_day, last_day),
    )


def _build_open_case_row(case: Case, definitions: Definitions) -> OpenCaseRow:
    severity = summarize_case(case, definitions).severity
    return OpenCaseRow(case.number, severity, _format_case_title(case, definitions), case.pending_alerts[0].day)


def _format_case_title(case: Case, definitions: Definitions) -> str:
    """Return the title of the leading act. A headline can name a resource, and an HR fact can identify its user."""
    modifier_ids = {signal_id for signal_id, definition in definitions.items() if definition.modifier}
    signal_id = next((item.signal_id for item in case.top_alert.reasons if item.signal_id not in modifier_ids), None)
    return format_signal_title(signal_id, definitions) if signal_id else "Other activity"


def _build_source_rows(volumes: Mapping[str, pl.DataFrame], first_day: date, last_day: date) -> list[SourceRow]:
    """Omit the sources that begin after `last_day`."""
    if not volumes:
        return []
    table = pl.concat(days.with_columns(source=pl.lit(source)) for source, days in volumes.items())
    known_table = table.filter(col("day") <= last_day)
    problems = defaultdict(list)
    for source, day in find_silent_sources(known_table):
        problems[source].append(f"silent after {day}")
    for period in find_missing_periods(table):
        # A period that outlasts the month is reported as a silence.
        for source in period.sources if period.first_day <= last_day and period.last_day >= first_day else ():
            if period.last_day < last_day or source not in problems:
                problems[source].append(f"missing from {period.first_day} to {period.last_day}")
    is_in_month = col("day") >= first_day
    totals = known_table.group_by("source").agg(col("events").filter(is_in_month).sum(), days=is_in_month.sum())
    rows = [
        SourceRow(source, event_count, day_count, problems[source] or ([] if event_count else ["no events"]))
        for source, event_count, day_count in totals.rows()
    ]
    return sorted(rows, key=lambda row: (not row.problems, -row.event_count, row.source))
