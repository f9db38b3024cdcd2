"""Notifies the matches of critical rules within seconds, at a cost that does not depend on the size of the day."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import polars as pl
from polars import col

from molehunt.core.event_schema import EVENT_SCHEMA
from molehunt.core.settings import Settings
from molehunt.events.deduplication import CONTENT_HASH
from molehunt.notifications.delivery import deliver_notifications
from molehunt.pipeline.watch.critical_events import CriticalEventReader
from molehunt.pipeline.watch.critical_signals import build_critical_notifications
from molehunt.pipeline.watch.file_activity import FileActivity
from molehunt.rules.stored_matches import MATCHES
from molehunt.storage.configuration import RunConfiguration
from molehunt.storage.run_store import RunStore, open_run

CORRELATION_PERIOD = timedelta(days=1)  # for which matches are kept; scoring finds any longer correlation
MAX_KEPT_MATCHES = 100_000


class CriticalNotifier:
    """Follows `logs` from where `run` has read them. It takes no lock on the run, and writes only to its outbox."""

    def __init__(self, logs: Sequence[Path], run: RunStore) -> None:
        self._run_directory = run.directory
        self._activity = FileActivity(logs)
        self._reader = CriticalEventReader(run.load_file_records())
        self._kept_matches = EVENT_SCHEMA.to_frame()
        self._new_events = EVENT_SCHEMA.to_frame()

    def notify_new_matches(self, configuration: RunConfiguration) -> None:
        """Read what has been appended, and notify its matches. If this raises, the next call loses nothing."""
        try:
            if sources := self._activity.find_changed_sources(configuration.options.exclude):
                events = self._reader.read_new_events(sources, configuration.settings)
                self._new_events = pl.concat([self._new_events, events])
        except Exception:
            self._activity.reset_states()
            raise
        if self._new_events.height:
            self._notify_events(configuration.settings)

    def _notify_events(self, settings: Settings) -> None:
        events = pl.concat([self._kept_matches, self._new_events])
        events = events.filter(col("id").is_null() | CONTENT_HASH.is_first_distinct())
        run = open_run(self._run_directory)
        notifications = build_critical_notifications(events, run, settings)
        run.outbox.add_notifications(notifications, run.generation)
        is_recent = col("time") > col("time").last() - CORRELATION_PERIOD
        self._kept_matches = events.filter(col(MATCHES).is_not_null(), is_recent).tail(MAX_KEPT_MATCHES).rechunk()
        self._new_events = EVENT_SCHEMA.to_frame()
        if notifications:
            deliver_notifications(self._run_directory, settings.notifications)
