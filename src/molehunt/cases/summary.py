"""What an analyst reads first: the headline, severity and next steps of an alert or a case.

All are derived when they are read, so the alerts of every stored format have them.
"""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from enum import IntEnum

from polars import col

from molehunt.cases.alerts import Alert
from molehunt.cases.case import OPEN, Case
from molehunt.cases.queue import AlertKey
from molehunt.cases.reasons import Reason, format_average
from molehunt.detectors.contract import SignalDefinition
from molehunt.features.catalog import RiskCategory

MIN_MEDIUM_SCORE = 1.0  # the default budget defers no day from this score on
MIN_HIGH_SCORE = 4.0  # the lowest score of a critical rule's match under the default threshold
MAX_NEXT_STEPS = 3
DEFAULT_NEXT_STEP = "Read the events behind the reasons, and ask whether they were part of the user's work."

type Definitions = Mapping[str, SignalDefinition]


class Severity(IntEnum):
    LOW = 1
    MEDIUM = 2
    HIGH = 3
    CRITICAL = 4

    @property
    def label(self) -> str:
        return self.name.capitalize()


@dataclass(frozen=True)
class AlertSummary:
    """`headline` is one sentence without its full stop, about `event_date`. `techniques` are ATT&CK ids.

    `score` and `severity` are those of `worst_date`, which in a case can be another day than `event_date`.
    `headline` and `next_steps` can hold names, so show them through `NameFormatter.format_message`.
    """

    case: int
    user: str
    event_date: date
    worst_date: date
    score: float
    severity: Severity
    headline: str
    next_steps: tuple[str, ...]
    techniques: tuple[str, ...]


def summarize_alert(alert: Alert, definitions: Definitions) -> AlertSummary:
    """`definitions` are by signal id. A reason whose signal is no longer defined adds no next step or technique."""
    signals = [definitions[reason.signal_id] for reason in alert.reasons if reason.signal_id in definitions]
    current_ids = {reason.signal_id for reason in alert.reasons if reason.day == alert.event_date}
    next_steps = tuple(dict.fromkeys(item.next_step for item in signals if item.next_step and item.id in current_ids))
    return AlertSummary(
        case=alert.case,
        user=alert.user,
        event_date=alert.event_date,
        worst_date=alert.event_date,
        score=alert.priority,
        severity=_compute_alert_severity(alert, definitions),
        headline=_build_headline(alert, definitions),
        next_steps=next_steps[:MAX_NEXT_STEPS] or (DEFAULT_NEXT_STEP,),
        techniques=tuple(dict.fromkeys(signal.technique for signal in signals if signal.technique)),
    )


def summarize_case(case: Case, definitions: Definitions) -> AlertSummary:
    """Return the summary of `case.top_alert`, with the severity, score and date of the case's worst day."""
    severity, score, worst_date = _find_worst_day(case, definitions)
    return replace(summarize_alert(case.top_alert, definitions), severity=severity, score=score, worst_date=worst_date)


def summarize_new_alerts(
    cases: Iterable[Case], new_keys: Container[AlertKey], definitions: Definitions
) -> list[AlertSummary]:
    """Return one summary for each case with an alert in `new_keys`, the most serious first.

    A case that has earlier alerts too is described by its most serious new one.
    """
    summaries = []
    for case in cases:
        new_alerts = [alert for alert in case.alerts if alert.key in new_keys]
        if len(new_alerts) == len(case.alerts):
            summaries.append(summarize_case(case, definitions))
        elif new_alerts:
            summaries.append(min((summarize_alert(alert, definitions) for alert in new_alerts), key=_get_sort_key))
    return sorted(summaries, key=_get_sort_key)


def sort_cases(cases: Iterable[Case], definitions: Definitions) -> list[Case]:
    """Return open cases first, and within each class the most serious first: by severity, then by score."""

    def compute_sort_key(case: Case) -> tuple[float, ...]:
        severity, score, _ = _find_worst_day(case, definitions)
        has_lapsed = case.top_alert.is_below_threshold and not case.unalerted_days
        return case.state != OPEN, has_lapsed, -severity, -score, case.number

    return sorted(cases, key=compute_sort_key)


def _get_sort_key(summary: AlertSummary) -> tuple[float, ...]:
    return -summary.severity, -summary.score, summary.case


def _find_worst_day(case: Case, definitions: Definitions) -> tuple[Severity, float, date]:
    """Compare `case.worse_day` and the alerts that await a verdict, or all alerts if none does."""
    alerts = [alert for alert in case.pending_alerts or case.alerts if not alert.is_below_threshold] or [case.top_alert]
    days = [(_compute_alert_severity(alert, definitions), alert.priority, alert.event_date) for alert in alerts]
    if day := case.worse_day:
        days.append((_compute_severity(day.score, [day.signal_id], definitions), day.score, day.day))
    return max(days, key=lambda item: item[:2])


def _compute_alert_severity(alert: Alert, definitions: Definitions) -> Severity:
    if alert.is_below_threshold:
        return Severity.LOW
    signal_ids = [reason.signal_id for reason in alert.reasons if reason.day == alert.event_date]
    return _compute_severity(alert.priority, signal_ids, definitions)


def _compute_severity(score: float, signal_ids: Iterable[str], definitions: Definitions) -> Severity:
    if score < MIN_HIGH_SCORE:
        return Severity.MEDIUM if score >= MIN_MEDIUM_SCORE else Severity.LOW
    signals = (definitions[signal_id] for signal_id in signal_ids if signal_id in definitions)
    is_critical = any(signal.risk_category is RiskCategory.CRITICAL and not _is_review(signal) for signal in signals)
    return Severity.CRITICAL if is_critical else Severity.HIGH


def _is_review(definition: SignalDefinition) -> bool:
    return definition.modifier is not None and definition.modifier.is_review


def _build_headline(alert: Alert, definitions: Definitions) -> str:
    """Return the leading reason with its baseline, and then the first fact, such as a notice period, that raised it."""
    if not alert.reasons:
        return "No single signal stands out on this day"
    leading, *others = alert.reasons
    if leading.signal_id in definitions and _is_review(definitions[leading.signal_id]) and others:
        return f"Is leaving; {_format_clause(others[0])}"  # the act that the review found
    modifiers = (item for item in others if item.signal_id in definitions and definitions[item.signal_id].modifier)
    modifier = next(modifiers, None)
    return leading.summary + _format_baseline(leading) + (f"; {_format_clause(modifier)}" if modifier else "")


def _format_clause(reason: Reason) -> str:
    return reason.summary[:1].lower() + reason.summary[1:] + _format_baseline(reason)


def _format_baseline(reason: Reason) -> str:
    if reason.usual is None:
        return ""
    if reason.usual:
        return f" (their average is {format_average(reason.usual)})"
    # `usual` omits the days before a restart of the baseline, which `history` has.
    is_first = not reason.history.filter(col("day") < reason.day)["value"].sum()
    return " (first time on record)" if is_first else ""
