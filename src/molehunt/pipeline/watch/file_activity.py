"""Polls the log files for changes.

Polling works on network file systems, where many logs are collected and where the kernel reports no remote change.
"""

from collections.abc import Sequence
from pathlib import Path

from molehunt.formats.source import Source
from molehunt.ingest.discovery import find_sources
from molehunt.ingest.read_plan import is_unsettled

type FileState = tuple[int, int, int, bool]


class FileActivity:
    """A file also counts as changed when it settles, because only then is a possibly half-written part of it read."""

    def __init__(self, logs: Sequence[Path]) -> None:
        self._logs = logs
        self._states: dict[str, FileState] = {}

    def find_changed_sources(self, exclude: Sequence[str]) -> list[Source]:
        """Return the files that have changed since the last call."""
        sources = find_sources(list_existing_paths(self._logs), exclude)
        states = {source.name: _read_state(source) for source in sources}
        previous_states, self._states = self._states, states
        return [source for source in sources if states[source.name] != previous_states.get(source.name)]

    def reset_states(self) -> None:
        """Make every file count as changed."""
        self._states = {}


def list_existing_paths(logs: Sequence[Path]) -> list[Path]:
    """A file is missing for a while when it is rotated."""
    return [path for path in logs if path.exists()]


def _read_state(source: Source) -> FileState:
    assert isinstance(source.content, Path)
    status = source.content.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, is_unsettled(status)
