"""Delivers a run's outbox, at least once to each receiver."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from molehunt.core.errors import MolehuntError
from molehunt.core.receiver_settings import ReceiverSettings, SeverityName
from molehunt.notifications.messages import build_failure_notification
from molehunt.notifications.receivers import Receiver
from molehunt.storage.outbox import Notification, Outbox
from molehunt.storage.run_store import open_run

SEVERITY_NAMES = get_args(SeverityName)
MAX_CONSECUTIVE_FAILURES = 2  # one failure may be the notification's fault; two are the receiver's
REJECTION_CAUSE = "it is unreachable or has returned an error"


@dataclass(frozen=True)
class Delivery:
    """The numbers of notifications sent and still pending, summed over receivers, and a note on each that failed."""

    sent_count: int = 0
    pending_count: int = 0
    notes: tuple[str, ...] = ()

    def __add__(self, other: Delivery) -> Delivery:
        return Delivery(
            self.sent_count + other.sent_count, self.pending_count + other.pending_count, self.notes + other.notes
        )


def deliver_notifications(run_directory: Path, receivers: Sequence[ReceiverSettings]) -> Delivery:
    """Send each of `receivers` the committed notifications that it lacks. Those that fail stay in the outbox."""
    outbox = open_run(run_directory).outbox
    if not receivers:
        pending_count = len(outbox.load_pending())
        note = f"Undelivered notifications: {pending_count:,}. The settings have no [[notifications]]."
        return Delivery(0, pending_count, (note,) if pending_count else ())

    def deliver_under_lock(receiver: ReceiverSettings) -> Delivery:
        with outbox.create_delivery_lock(receiver.name):
            return _deliver_to_receiver(outbox, receiver)

    # A notification can be added meanwhile, so only those that were there at the start can be complete.
    initial_ids = {notification.id for notification in outbox.load_pending()}
    # Each receiver has its own thread and lock, so that the timeout of one delays no other.
    with ThreadPoolExecutor(len(receivers)) as executor:
        delivery = sum(executor.map(deliver_under_lock, receivers), Delivery())
    pending_ids = {item.id for receiver in receivers for item in _load_pending(outbox, receiver)}
    outbox.mark_complete(initial_ids - pending_ids)
    return delivery


def send_directly(notification: Notification, receivers: Sequence[ReceiverSettings]) -> Delivery:
    """Try each of `receivers` once, without an outbox."""
    notes = []
    for settings in receivers:
        try:
            if not Receiver(settings).send_notification(notification):
                raise MolehuntError(REJECTION_CAUSE)
        except MolehuntError as error:
            notes.append(f"Receiver {settings.name} was not notified: {error}.")
    return Delivery(len(receivers) - len(notes), 0, tuple(notes))


def notify_failure(run_directory: Path, receivers: Sequence[ReceiverSettings], error: Exception) -> None:
    """Report that a change to the run has raised `error`, through the outbox or, if it is unusable, directly."""
    if not receivers:
        return
    try:
        run = open_run(run_directory)
        notification = build_failure_notification(error, run.load_redactor().key, run.generation)
        run.outbox.add_notifications([notification], run.generation)
    except MolehuntError, OSError:
        send_directly(build_failure_notification(error, bytes(run_directory.resolve()), 0), receivers)
        return
    with suppress(MolehuntError, OSError):  # the caller reports `error`, which this one would replace
        deliver_notifications(run_directory, receivers)


def _deliver_to_receiver(outbox: Outbox, settings: ReceiverSettings) -> Delivery:
    sent_count = 0
    rejected_ids: set[str] = set()
    try:
        receiver = Receiver(settings)  # also with nothing to send, so that a wrong URL is found before an alert
    except MolehuntError as error:
        return _report_failure(settings, 0, len(_load_pending(outbox, settings)), error.cause)
    failure_count = 0
    while failure_count < MAX_CONSECUTIVE_FAILURES:
        # Loaded before each send, because `forget` may have changed the outbox.
        notification = next((item for item in _load_pending(outbox, settings) if item.id not in rejected_ids), None)
        if notification is None:
            break
        is_delivered = receiver.send_notification(notification)
        outbox.record_attempt(notification.id, settings.name, is_delivered=is_delivered)
        if is_delivered:
            sent_count += 1
            failure_count = 0
        else:
            rejected_ids.add(notification.id)
            failure_count += 1
    if not rejected_ids:
        return Delivery(sent_count)
    return _report_failure(settings, sent_count, len(_load_pending(outbox, settings)), REJECTION_CAUSE)


def _report_failure(settings: ReceiverSettings, sent_count: int, pending_count: int, cause: str) -> Delivery:
    note = f"Receiver {settings.name} was not notified: {cause}. Notifications kept for it: {pending_count:,}."
    return Delivery(sent_count, pending_count, (note,))


def _load_pending(outbox: Outbox, settings: ReceiverSettings) -> list[Notification]:
    accepted_severities = (None, *SEVERITY_NAMES[SEVERITY_NAMES.index(settings.min_severity) :])
    return [item for item in outbox.load_pending(settings.name) if item.severity in accepted_severities]
