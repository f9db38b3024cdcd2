"""`notify`."""

from pathlib import Path

from molehunt.api.arguments import AnyConfig, AnyPath
from molehunt.core.errors import MolehuntError
from molehunt.notifications.delivery import Delivery, deliver_notifications, send_directly
from molehunt.notifications.messages import build_test_notification
from molehunt.pipeline.configuration import resolve_receivers
from molehunt.storage.run_store import open_run


def notify(run: AnyPath, *, config: AnyConfig = None, test: bool = False) -> Delivery:
    """Send the notifications that wait in the outbox of `run` or, with `test`, one test notification to each receiver.

    The receivers are those of `config`, or else those that `detect` would use. The run's settings do not change.
    """
    receivers = resolve_receivers(open_run(Path(run)), config)
    if not receivers:
        raise MolehuntError(
            "has no receiver. Add a [[notifications]] table to the settings, and give --config.", Path(run)
        )
    if test:
        return send_directly(build_test_notification(), receivers)
    return deliver_notifications(Path(run), receivers)
