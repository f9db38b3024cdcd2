"""What a run notifies: new alerts, silent sources and failures."""

import hmac
import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from typing import cast

import polars as pl

from molehunt.cases.alerts import Alert
from molehunt.cases.summary import AlertSummary, summarize_alert
from molehunt.core.control_characters import escape_control_characters
from molehunt.core.errors import MolehuntError
from molehunt.core.receiver_settings import SeverityName
from molehunt.detectors.contract import Signal, SignalDefinition
from molehunt.events.source_health import MAX_BREAK, find_active_period, find_silent_sources
from molehunt.privacy.pseudonyms import Pseudonymizer
from molehunt.reports.ocsf import compute_alert_uid
from molehunt.storage.outbox import Notification

RECENT_PERIOD = timedelta(days=7)  # before the last day of the logs
MAX_RECENT_ALERTS = 50  # the default budget of 25,000 users
MAX_HISTORICAL_ALERTS = 5
MAX_NEXT_STEPS = 2


def build_alert_notifications(
    new_alerts: Sequence[Alert],
    definitions: Mapping[str, SignalDefinition],
    pseudonymizer: Pseudonymizer,
    key: bytes,
    volumes: pl.DataFrame,
    *,
    is_first_run: bool,
) -> list[Notification]:
    """Return one notification for each of the most serious `new_alerts`, and one that counts any others."""
    recent_since = _find_recent_start(volumes)
    ranked = [(alert, summarize_alert(alert, definitions)) for alert in new_alerts]
    ranked.sort(key=lambda item: (item[1].severity, item[0].priority), reverse=True)
    recent = [item for item in ranked if item[0].day >= recent_since]
    historical = [item for item in ranked if item[0].day < recent_since]
    if is_first_run:
        recent, historical = [], [*recent, *historical]
    notifications = [
        _build_alert_notification(alert, summary, pseudonymizer, key)
        for alert, summary in (*recent[:MAX_RECENT_ALERTS], *historical[:MAX_HISTORICAL_ALERTS])
    ]
    if others := [*recent[MAX_RECENT_ALERTS:], *historical[MAX_HISTORICAL_ALERTS:]]:
        notifications.append(_build_digest(others, key))
    return notifications


def build_escalation_notifications(
    updates: Sequence[tuple[Alert, Alert]],
    definitions: Mapping[str, SignalDefinition],
    pseudonymizer: Pseudonymizer,
    key: bytes,
    volumes: pl.DataFrame,
) -> list[Notification]:
    """Notify the recent alerts whose severity has risen. `updates` has each alert's previous and current state.

    An alert is raised as soon as part of its day passes the threshold, which may be below a receiver's `min_severity`.
    """
    recent_since = _find_recent_start(volumes)
    notifications = []
    for previous, alert in sorted(updates, key=lambda update: update[1].priority, reverse=True):
        if alert.day < recent_since:
            continue
        summary = summarize_alert(alert, definitions)
        if summary.severity > summarize_alert(previous, definitions).severity:
            notification = _build_alert_notification(alert, summary, pseudonymizer, key)
            escalation_id = _compute_id(key, f"escalation:{notification.id}:{notification.severity}")
            body = f"{notification.body}\nThe severity of alert {notification.id} has risen."
            notifications.append(replace(notification, id=escalation_id, body=body))
    return notifications[:MAX_RECENT_ALERTS]


def build_match_notification(
    signal: Signal, definition: SignalDefinition, pseudonymizer: Pseudonymizer, key: bytes, *, is_once_a_day: bool
) -> Notification:
    """Report a critical rule's `signal` before it is scored. Its details are part of the id unless `is_once_a_day`."""
    pseudonym = pseudonymizer.format_user(signal.user)
    reason = definition.format_value(signal.value, details=signal.details)
    lines = [reason[:1].upper() + reason[1:], *([f"Next: {definition.next_step}"] if definition.next_step else [])]
    lines = [escape_control_characters(pseudonymizer.format_message(line)) for line in lines]
    details = None if is_once_a_day else sorted(signal.details.items())
    return Notification(
        id=_compute_id(key, f"match:{signal.user}:{signal.day}:{signal.signal_id}:{details}"),
        day=signal.day,
        title=f"Molehunt: critical rule matched on {pseudonym}, {signal.day}",
        body="\n".join([*lines, "It reaches the queue when this day is next scored."]),
        severity="critical",
        pseudonym=pseudonym,
    )


def build_source_notifications(volumes: pl.DataFrame, key: bytes, *, has_new_events: bool) -> list[Notification]:
    """Return one notification for each silence: that of a source while others continue, and that of all sources."""
    silences = find_silent_sources(volumes)
    period = find_active_period(volumes)
    if period and not has_new_events and datetime.now(UTC).date() - period[1] > MAX_BREAK:
        silences.append(("Every source", period[1]))
    return [
        Notification(
            id=_compute_id(key, f"silence:{source}:{last_day}"),
            day=last_day,
            title="Molehunt: a log source is silent",
            body=f"{source} has fallen silent: its last event was on {last_day}.\nCheck the export and its agent.",
        )
        for source, last_day in silences
    ]


def build_failure_notification(error: Exception, key: bytes, generation: int) -> Notification:
    """The message of `error` is left out, as it can quote a name. Retries on one UTC day give the same id."""
    now = datetime.now(UTC)
    cause = "a fault in Molehunt"
    if isinstance(error, MolehuntError | OSError):
        cause = "its input, its settings or its run directory"
    return Notification(
        id=_compute_id(key, f"failure:{generation}:{now.date()}"),
        day=now.date(),
        title="Molehunt: a run has failed",
        body=(
            f"A run failed at {now:%Y-%m-%d %H:%M} UTC because of {cause}. Its output names the cause.\n"
            "New logs are not scored until a run succeeds."
        ),
    )


def build_test_notification() -> Notification:
    body = "This receiver gets the notifications of Molehunt."
    return Notification(secrets.token_hex(16), datetime.now(UTC).date(), "Molehunt: test notification", body)


def _find_recent_start(volumes: pl.DataFrame) -> date:
    period = find_active_period(volumes)
    return period[1] - RECENT_PERIOD if period else date.min


def _build_alert_notification(
    alert: Alert, summary: AlertSummary, pseudonymizer: Pseudonymizer, key: bytes
) -> Notification:
    pseudonym = pseudonymizer.format_user(alert.user)
    lines = [summary.headline, *(f"Next: {step}" for step in summary.next_steps[:MAX_NEXT_STEPS])]
    lines = [escape_control_characters(pseudonymizer.format_message(line)) for line in lines]
    return Notification(
        id=compute_alert_uid(alert, key),
        day=alert.event_date,
        title=f"Molehunt: {_get_severity_name(summary)} alert on {pseudonym}, {alert.event_date}",
        body="\n".join([*lines, f"Case {alert.case}, score {alert.score:.1f}."]),
        severity=_get_severity_name(summary),
        pseudonym=pseudonym,
    )


def _build_digest(alerts: Sequence[tuple[Alert, AlertSummary]], key: bytes) -> Notification:
    summaries = sorted((summary for _, summary in alerts), key=lambda summary: summary.severity, reverse=True)
    counts = ", ".join(f"{count:,} {name}" for name, count in Counter(map(_get_severity_name, summaries)).items())
    days = [summary.event_date for summary in summaries]
    return Notification(
        id=_compute_id(key, "digest:" + ",".join(sorted(compute_alert_uid(alert, key) for alert, _ in alerts))),
        day=max(days),
        title=f"Molehunt: {len(alerts):,} more alert{'s' * (len(alerts) != 1)}",
        body=f"Not sent one by one: {counts}, from {min(days)} to {max(days)}.\nThe report and the queue have them.",
        severity=_get_severity_name(summaries[0]),
    )


def _get_severity_name(summary: AlertSummary) -> SeverityName:
    return cast(SeverityName, summary.severity.name.lower())


def _compute_id(key: bytes, subject: str) -> str:
    return hmac.digest(key, subject.encode(), "sha256")[:16].hex()
