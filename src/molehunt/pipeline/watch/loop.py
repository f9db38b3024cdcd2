"""The two loops of `watch`. One runs `detect` when the logs change; the other, in a thread, notifies critical rules.

Only the first changes the run, one transaction at a time. So the run is at all times what `detect` would have left.
"""

import gc
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from molehunt.core.errors import MolehuntError
from molehunt.features.aggregation import NoUserActivityError
from molehunt.ingest.loader import NoEventsError
from molehunt.pipeline.configuration import ConfigurationChange, resolve_configuration
from molehunt.pipeline.detect import commit_detection, deliver_detection
from molehunt.pipeline.failures import report_failure
from molehunt.pipeline.results import Detection
from molehunt.pipeline.watch.critical_notifier import CriticalNotifier
from molehunt.pipeline.watch.file_activity import FileActivity, list_existing_paths
from molehunt.storage.run_store import open_run
from molehunt.storage.transaction import RunLockedError

POLL_SECONDS = 1.0
MIN_PAUSE_SECONDS = 0.2  # between two transactions, so that another command can take the run's lock
IDLE_INTERVAL_SECONDS = 300.0  # without new logs, a cycle still applies verdicts and retries notifications
MAX_ROTATION_RETRIES = 5


class LogWatcher:
    """`on_detection` receives the result of each cycle, and `on_wait` the reason why there is none yet."""

    def __init__(
        self,
        logs: Sequence[Path],
        run_directory: Path,
        change: ConfigurationChange,
        on_detection: Callable[[Detection], object],
        on_wait: Callable[[str], object],
    ) -> None:
        self._logs = logs
        self._run_directory = run_directory
        self._change = change
        self._on_detection = on_detection
        self._on_wait = on_wait
        self._activity = FileActivity(logs)
        self._wait_reason: str | None = None
        self._missing_file_count = 0

    def watch_until(self, stop: threading.Event, interval: float) -> Detection:
        """Start a cycle at most every `interval` seconds. After `stop` is set, return the result of a last one."""
        is_finished = threading.Event()
        with report_failure(self._run_directory, self._change.config):
            with ThreadPoolExecutor(1, "molehunt-critical-rules") as executor:
                try:
                    self._run_cycles(stop, interval, executor.submit(self._notify_critical_rules, is_finished))
                finally:
                    is_finished.set()
            return self._run_cycle(is_following=False)

    def _run_cycles(self, stop: threading.Event, interval: float, critical_loop: Future[None]) -> None:
        last_start = -IDLE_INTERVAL_SECONDS - interval
        while not stop.is_set():
            if critical_loop.done():
                critical_loop.result()  # raises its exception
            start = time.monotonic()
            pause = min(interval, POLL_SECONDS)
            if self._try_cycle(is_forced=start - last_start >= IDLE_INTERVAL_SECONDS):
                last_start = start
                pause = start + interval - time.monotonic()
            stop.wait(max(pause, MIN_PAUSE_SECONDS))

    def _try_cycle(self, *, is_forced: bool) -> bool:
        """Run a cycle if a file has changed or `is_forced`. Return False if there is none to wait `interval` after."""
        try:
            if not (self._activity.find_changed_sources(self._change.exclude or ()) or is_forced):
                return False
            self._run_cycle(is_following=True)
            gc.collect()  # the collector does not count the memory of the tables that reference cycles hold
            self._wait_reason = None
        except FileNotFoundError:  # a file was rotated between the listing and its reading
            self._missing_file_count += 1
            if self._missing_file_count > MAX_ROTATION_RETRIES:
                raise
            self._activity.reset_states()
            return False
        except RunLockedError as error:
            self._activity.reset_states()
            self._report_wait(error)
            return False
        except (NoEventsError, NoUserActivityError) as error:
            self._report_wait(error)
        self._missing_file_count = 0
        return True

    def _run_cycle(self, *, is_following: bool) -> Detection:
        logs = list_existing_paths(self._logs)
        detection, receivers = commit_detection(logs, self._run_directory, self._change, is_following=is_following)
        detection = deliver_detection(detection, receivers)
        self._on_detection(detection)
        return detection

    def _report_wait(self, error: MolehuntError) -> None:
        if str(error) != self._wait_reason:
            self._wait_reason = str(error)
            self._on_wait(self._wait_reason)

    def _notify_critical_rules(self, is_finished: threading.Event) -> None:
        notifier = None
        configuration = None
        generation = None
        while not is_finished.is_set():
            start = time.monotonic()
            # The run may not exist yet, or a commit or a rotation may delete a file that is being read. If the error
            # persists, the other loop meets it too, and reports it.
            with suppress(MolehuntError, OSError):
                run = open_run(self._run_directory)
                if configuration is None or run.generation != generation:
                    configuration = resolve_configuration(run, self._change)[0]
                    generation = run.generation
                if configuration.settings.notifications:
                    notifier = notifier or CriticalNotifier(self._logs, run)
                    notifier.notify_new_matches(configuration)
            is_finished.wait(max(start + POLL_SECONDS - time.monotonic(), MIN_PAUSE_SECONDS))
