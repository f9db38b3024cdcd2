"""Erases a user or old days from the contents of a run, for `forget` and for the `retention_days` setting."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta

import polars as pl
from polars import col

from molehunt.cases.alerts import Alert
from molehunt.cases.verdicts import AuditEntry
from molehunt.core.errors import MolehuntError
from molehunt.core.settings import Settings
from molehunt.events.source_health import find_active_period
from molehunt.events.view import EventView
from molehunt.ingest.state import IngestState
from molehunt.privacy.pseudonyms import Pseudonymizer
from molehunt.privacy.redaction import REDACTED, Redactor
from molehunt.storage.run_store import RunStore, redact_labels


@dataclass(frozen=True)
class RunContents:
    """What an erasure changes in a generation. `view` resolves the events of `state`."""

    state: IngestState
    view: EventView
    alerts: list[Alert]
    labels: pl.DataFrame | None

    def count_events(self) -> int:
        return sum(self.state.compute_source_volumes()["events"])


def erase_contents(
    run: RunStore, contents: RunContents, settings: Settings, user: str | None, before: date | None
) -> tuple[RunContents, Callable[[], None]]:
    """Return what remains, and a function that erases from the audit log and the outbox, which have no generations."""
    view = contents.view
    redactor = contents.state.redactor.create_for_erasure(user, before, view)
    state = contents.state.apply_redaction(redactor)
    remaining_view = state.create_view(settings)
    state = replace(state, redactor=state.redactor.retain_masks(view.people, remaining_view.people))
    alerts = [
        _redact_alert(alert, redactor)
        for alert in contents.alerts
        if alert.user != user and alert.event_date >= (before or date.min)
    ]
    labels = None if contents.labels is None else redact_labels(contents.labels, state.redactor)
    erased_keys = {(alert.day, alert.user) for alert in contents.alerts} - {(alert.day, alert.user) for alert in alerts}
    return RunContents(state, remaining_view, alerts, labels), _create_eraser(run, user, redactor, erased_keys, view)


def find_retention_cutoff(state: IngestState, retention_days: int | None) -> date | None:
    """Return the first day to keep, or None if `state` has no earlier day that is still to be erased.

    Raises MolehuntError if no day would remain, as with archived logs or a wrong clock, because erasure is permanent.
    """
    if retention_days is None:
        return None
    cutoff = datetime.now(UTC).date() - timedelta(days=retention_days)
    volumes = state.compute_source_volumes()
    period = find_active_period(volumes)
    if period and period[1] < cutoff:
        raise MolehuntError(
            f"retention_days = {retention_days} keeps the days from {cutoff}, and the last event was on {period[1]}. "
            "Nothing would remain, so nothing was erased. Add newer logs, raise retention_days, or delete the run."
        )
    # An event on the UTC day of the cutoff can belong to the local day before it.
    is_due = (volumes["day"] <= cutoff).any() and (state.redactor.erasures.before or date.min) < cutoff
    return cutoff if is_due else None


def _create_eraser(
    run: RunStore, user: str | None, redactor: Redactor, alert_keys: set[tuple[date, str]], view: EventView
) -> Callable[[], None]:
    """Return a function that deletes the records on `user`, on erased days and on `alert_keys` (day, user).

    It redacts `user` from the other audit entries and notifications.
    """
    pseudonym = user and Pseudonymizer(redactor, view.people).format_user(user)

    def should_delete(entry: AuditEntry) -> bool:
        # An entry outlives its alert if the run's alerts were damaged and raised anew.
        if entry.day < (redactor.erasures.before or date.min):
            return True
        names = {entry.user, view.people.resolve_user(entry.user) or entry.user}
        return any(name == user or (entry.day, name) in alert_keys for name in names)

    def redact_text(text: str) -> str:
        return redactor.redact_text(re.sub(f"(?i){pseudonym}", REDACTED, text) if pseudonym else text)

    def erase_records() -> None:
        run.audit_log.erase_entries(should_delete, redact_text)
        run.outbox.erase_notifications(pseudonym, redactor.erasures.before, redact_text)

    return erase_records


def _redact_alert(alert: Alert, redactor: Redactor) -> Alert:
    first_day = pl.lit(redactor.erasures.before or date.min)
    reasons = [replace(reason, history=reason.history.filter(col("day") >= first_day)) for reason in alert.reasons]
    reasons = [reason.map_text(redactor.redact_text) for reason in reasons if reason.day in reason.history["day"]]
    return replace(alert, reasons=reasons, events=redactor.redact_events(alert.events))
