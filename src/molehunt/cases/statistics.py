"""The counts, outcomes and times to verdict of the cases of one period."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from statistics import median

from molehunt.cases.case import OPEN, Case


@dataclass(frozen=True)
class CaseStatistics:
    """`cases` had their first alert in the period, and `alert_count` includes the period's alerts of older cases.

    `state_counts` has the current state of `cases`. `verdict_delays` has, for each of them with a verdict in force,
    the days from its first alert to the UTC date of its first such verdict.
    """

    cases: list[Case]
    alert_count: int
    state_counts: Counter[str]
    verdict_delays: list[int]

    @property
    def median_delay(self) -> float | None:
        return median(self.verdict_delays) if self.verdict_delays else None

    @property
    def max_delay(self) -> int | None:
        return max(self.verdict_delays, default=None)


def compute_case_statistics(all_cases: Sequence[Case], first_day: date, last_day: date) -> CaseStatistics:
    """The period includes `first_day` and `last_day`."""
    cases = [case for case in all_cases if first_day <= case.alerts[0].day <= last_day]
    # A user's local day can be ahead of the verdict's UTC date.
    delays = [
        max(0, (verdicts[0].at.date() - case.alerts[0].day).days)
        for case in cases
        if (verdicts := case.active_verdicts)
    ]
    return CaseStatistics(
        cases=cases,
        alert_count=sum(first_day <= alert.day <= last_day for case in all_cases for alert in case.alerts),
        state_counts=Counter(case.state for case in cases),
        verdict_delays=delays,
    )


def select_open_cases(all_cases: Sequence[Case], last_day: date) -> list[Case]:
    """Return the cases with an alert up to `last_day` that still awaits a verdict."""
    return [case for case in all_cases if case.state == OPEN and case.pending_alerts[0].day <= last_day]
