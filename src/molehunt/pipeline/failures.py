"""Notifies the receivers of a run that has failed, even if its settings or its directory are the cause."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from molehunt.core.errors import MolehuntError
from molehunt.core.receiver_settings import ReceiverSettings
from molehunt.core.settings import Settings
from molehunt.notifications.delivery import notify_failure
from molehunt.pipeline.configuration import resolve_receivers
from molehunt.storage.run_store import RunStore, open_run


@contextmanager
def report_failure(run_directory: Path, config: Settings | str | os.PathLike[str] | None) -> Iterator[None]:
    """Notify an exception of the block, and raise it again."""
    try:
        yield
    except Exception as error:
        notify_failure(run_directory, _find_receivers(run_directory, config), error)
        raise


def _find_receivers(
    run_directory: Path, config: Settings | str | os.PathLike[str] | None
) -> tuple[ReceiverSettings, ...]:
    """Return the receivers of `config` or, if it cannot be read, those that the run has stored."""
    run = RunStore.create_empty(run_directory)
    with suppress(MolehuntError, OSError):
        run = open_run(run_directory)
    with suppress(MolehuntError, OSError):
        return resolve_receivers(run, config)
    with suppress(MolehuntError, OSError):
        return run.load_configuration().settings.notifications
    return ()
