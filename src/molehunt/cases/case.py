"""Cases: one user's alerts, with the verdicts on them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby

from molehunt.cases.alerts import Alert
from molehunt.cases.unalerted import UnalertedDay
from molehunt.cases.verdicts import VERDICTS, AuditEntry

OPEN = "open"


@dataclass(frozen=True)
class EffectiveVerdict:
    """The verdict that applies to `alert`, and the first day of the logs whose score it can affect.

    `expires` is the last day of a harmless verdict's suppression, or None for the default.
    """

    alert: Alert
    entry: AuditEntry
    since: date
    expires: date | None = None


@dataclass(frozen=True)
class Case:
    """One user's alerts, the audit entries about them, and their other days at the threshold, all oldest first.

    An alert after a verdict reopens the case.
    """

    number: int
    alerts: list[Alert]
    entries: list[AuditEntry]
    unalerted_days: list[UnalertedDay] = field(default_factory=list)

    @property
    def user(self) -> str:
        return self.alerts[-1].user

    @property
    def assignee(self) -> str | None:
        return next((entry.assignee for entry in reversed(self.entries) if entry.act == "assign"), None)

    @property
    def decisions(self) -> list[AuditEntry]:
        """The entries that change the state: verdicts and undos."""
        return [entry for entry in self.entries if entry.act in (*VERDICTS, "undo")]

    @property
    def revision(self) -> int:
        """The number of the latest decision, or 0."""
        return max((entry.number for entry in self.decisions), default=0)

    @property
    def active_verdicts(self) -> list[AuditEntry]:
        """The verdicts that have not been undone."""
        undone_numbers = {entry.undoes for entry in self.entries}
        return [entry for entry in self.entries if entry.act in VERDICTS and entry.number not in undone_numbers]

    @property
    def effective_verdicts(self) -> list[EffectiveVerdict]:
        """A verdict applies to the alert on which it was given, and to earlier alerts that have none of their own."""
        newest_first = self.active_verdicts[::-1]
        applicable: list[AuditEntry] = []
        verdicts = []
        for alert in reversed(self.alerts):
            applicable = [entry for entry in newest_first if entry.day == alert.day] or applicable
            if applicable:
                # Repeating a verdict, for example to add a note, does not postpone `since`.
                repetitions = list(next(groupby(applicable, key=lambda entry: entry.act))[1])
                since = min(entry.since for entry in repetitions)
                expires = next((entry.expires for entry in repetitions if entry.expires), None)
                verdicts.append(EffectiveVerdict(alert, applicable[0], since, expires))
        return verdicts[::-1]

    @property
    def pending_alerts(self) -> list[Alert]:
        """The alerts to which no verdict applies."""
        return self.alerts[len(self.effective_verdicts) :]

    @property
    def state(self) -> str:
        return OPEN if self.pending_alerts else self.effective_verdicts[-1].entry.act

    @property
    def top_alert(self) -> Alert:
        """The pending alert with the highest priority. If none is pending, the highest of all."""
        return max(self.pending_alerts or self.alerts, key=lambda alert: (not alert.is_below_threshold, alert.priority))

    @property
    def worse_day(self) -> UnalertedDay | None:
        """The highest-scored day without an alert, if it exceeds `top_alert`. A reopened case omits judged days."""
        verdicts = self.effective_verdicts
        last_judged_day = verdicts[-1].alert.day if verdicts and self.pending_alerts else date.min
        min_score = self.top_alert.priority
        days = (day for day in self.unalerted_days if day.day > last_judged_day and day.score > min_score)
        return max(days, key=lambda day: day.score, default=None)

    @property
    def priority(self) -> float:
        """The score of the case's worst day, by which the queue is ordered."""
        worse_day = self.worse_day
        return worse_day.score if worse_day else self.top_alert.priority


def build_cases(
    alerts: Sequence[Alert],
    entries: Sequence[AuditEntry],
    resolve_user: Callable[[str], str | None],
    unalerted_days: Sequence[UnalertedDay] = (),
) -> list[Case]:
    """Group `alerts`, which are sorted by day. `resolve_user` maps the id in an older entry to the current one."""
    cases: dict[int, Case] = {}
    cases_by_day: dict[date, dict[str, Case]] = defaultdict(dict)
    for alert in alerts:
        case = cases.setdefault(alert.case, Case(alert.case, [], []))
        case.alerts.append(alert)
        cases_by_day[alert.day][alert.user] = case
    for entry in entries:
        cases_by_user = cases_by_day[entry.day]
        if entry_case := cases_by_user.get(entry.user) or cases_by_user.get(resolve_user(entry.user) or ""):
            entry_case.entries.append(entry)
    for day in unalerted_days:
        if day.case is not None:
            cases[day.case].unalerted_days.append(day)
    return list(cases.values())
