"""The analysts' actions on a run: an append-only SQLite table that outlives the run's generations."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime

from molehunt.cases.verdicts import AuditAction, AuditEntry
from molehunt.core.atomic_files import PRIVATE_FILE_MODE
from molehunt.core.errors import MolehuntError
from molehunt.storage.damage import DamagedRunError, create_damage_error
from molehunt.storage.layout import RunLayout

LOCK_TIMEOUT_SECONDS = 30
CREATE_TABLE = """CREATE TABLE entries (
    number INTEGER PRIMARY KEY AUTOINCREMENT, at TEXT NOT NULL, analyst TEXT NOT NULL, act TEXT NOT NULL,
    user TEXT NOT NULL, day TEXT NOT NULL, since TEXT NOT NULL, note TEXT NOT NULL, undoes INTEGER UNIQUE
)"""
BLOCKED_STATEMENTS = ("update", "delete")
CREATE_TRIGGERS = tuple(
    f"CREATE TRIGGER no_{name} BEFORE {name} ON entries BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END"
    for name in BLOCKED_STATEMENTS
)
# Element N migrates the schema from version N to N + 1. The next write applies them, so that reading changes no file.
MIGRATIONS = (
    (CREATE_TABLE, *CREATE_TRIGGERS),
    ("ALTER TABLE entries ADD COLUMN assignee TEXT", "ALTER TABLE entries ADD COLUMN expires TEXT"),
)
SCHEMA_VERSION = len(MIGRATIONS)
# A write-ahead log would retain erased pages, whereas a rollback journal is deleted with its transaction.
PRAGMAS = ("journal_mode = DELETE", "synchronous = EXTRA", "secure_delete = ON", "temp_store = MEMORY")
DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class StaleGenerationError(MolehuntError):
    """The run has a later generation than the one on which an entry was to be made."""


@dataclass(frozen=True)
class AuditLog:
    """`is_latest` returns whether the generation of `paths` is current, `is_expected` whether a log must exist."""

    paths: RunLayout
    is_latest: Callable[[], bool]
    is_expected: Callable[[], bool]

    def load_entries(self) -> list[AuditEntry]:
        """Return all entries, oldest first. This creates no file."""
        if not self._check_exists():
            return []
        with self._connect() as connection:
            return _select_entries(connection)

    def append_entry(
        self,
        analyst: str,
        action: AuditAction,
        user: str,
        day: date,
        since: date,
        note: str,
        undoes: int | None = None,
        *,
        assignee: str | None = None,
        expires: date | None = None,
        check_entries: Callable[[list[AuditEntry]], None] | None = None,
    ) -> AuditEntry:
        """Return the new entry once it is on disk.

        `check_entries` gets the existing entries under the write lock, and raises an error to reject the new one.
        """
        timestamp = datetime.now(UTC).replace(microsecond=0)
        if not self._check_exists():
            self._create_schema()
        with self._connect() as connection:
            connection.execute("BEGIN IMMEDIATE")
            # Checked under the lock, so that no entry about a user is written after `forget` has erased them.
            if not self.is_latest():
                raise StaleGenerationError(
                    "has just changed, so nothing was recorded. Try again.", self.paths.directory
                )
            if check_entries:
                check_entries(_select_entries(connection))
            _migrate_schema(connection)
            row = (timestamp.isoformat(), analyst, action, user, day.isoformat(), since.isoformat(), note, undoes)
            cursor = connection.execute(
                "INSERT OR IGNORE INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*row, assignee, expires.isoformat() if expires else None),
            )
            if not cursor.rowcount or cursor.lastrowid is None:
                raise MolehuntError("That verdict has been undone already.")
            connection.execute("COMMIT")
        self.write_marker()
        return AuditEntry(
            cursor.lastrowid, timestamp, analyst, action, user, day, since, note, undoes, assignee, expires
        )

    def erase_entries(self, should_delete: Callable[[AuditEntry], bool], redact_text: Callable[[str], str]) -> None:
        """Delete some entries and redact the others. The file is then vacuumed, so that no free page retains them."""
        if not self._check_exists():
            return
        with self._connect() as connection:
            connection.execute("BEGIN IMMEDIATE")
            _migrate_schema(connection)
            for name in BLOCKED_STATEMENTS:
                connection.execute(f"DROP TRIGGER IF EXISTS no_{name}")
            for entry in _select_entries(connection):
                texts = (entry.analyst, entry.note, entry.assignee)
                redacted_texts = tuple(text and redact_text(text) for text in texts)
                if should_delete(entry):
                    connection.execute("DELETE FROM entries WHERE number = ?", [entry.number])
                elif redacted_texts != texts:
                    update = "UPDATE entries SET analyst = ?, note = ?, assignee = ? WHERE number = ?"
                    connection.execute(update, [*redacted_texts, entry.number])
            for statement in (*CREATE_TRIGGERS, "COMMIT", "VACUUM"):
                connection.execute(statement)

    def write_marker(self) -> None:
        if self._check_exists():
            self.paths.audit_log_marker.touch(PRIVATE_FILE_MODE)

    def reset_file(self) -> None:
        """Replace the log, even a damaged one, with an empty one."""
        self.paths.audit_log_marker.unlink(missing_ok=True)
        self.paths.audit_log.unlink(missing_ok=True)
        self._create_schema()

    def _check_exists(self) -> bool:
        """Return whether the file exists and has the schema. Raise DamagedRunError if it had, and no longer has."""
        is_expected = self.is_expected()  # asked first, because another process may create the log meanwhile
        exists = self.paths.audit_log.exists()
        if exists:
            with self._connect() as connection:
                exists = _get_schema_version(connection) > 0
        if is_expected and not exists:
            raise self._create_damage_error()
        return exists

    def _create_schema(self) -> None:
        self.paths.audit_log.touch(PRIVATE_FILE_MODE)
        with self._connect() as connection:
            connection.execute("BEGIN IMMEDIATE")
            _migrate_schema(connection)
            connection.execute("COMMIT")

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        path = self.paths.audit_log
        try:
            with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None)) as connection:
                for pragma in PRAGMAS:
                    connection.execute(f"PRAGMA {pragma}")
                if (version := _get_schema_version(connection)) > SCHEMA_VERSION:
                    cause = f"has format {version}, and this release reads up to {SCHEMA_VERSION}. Upgrade Molehunt."
                    raise MolehuntError(cause, path)
                yield connection
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) in DAMAGE_CODES:
                raise self._create_damage_error() from error
            raise MolehuntError(f"cannot be used ({error}).", path) from error

    def _create_damage_error(self) -> DamagedRunError:
        remedy = "Restore it from a backup, or run molehunt detect with --accept-loss to continue without them."
        return create_damage_error(self.paths.audit_log, "all verdicts, notes, reveals and exports", remedy)


def _get_schema_version(connection: sqlite3.Connection) -> int:
    """Return 0 for a file without the schema."""
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _migrate_schema(connection: sqlite3.Connection) -> None:
    """Bring the schema to SCHEMA_VERSION. `connection` must hold the write lock."""
    for statements in MIGRATIONS[_get_schema_version(connection) :]:
        for statement in (*statements, f"PRAGMA user_version = {SCHEMA_VERSION}"):
            connection.execute(statement)


def _select_entries(connection: sqlite3.Connection) -> list[AuditEntry]:
    return [_parse_entry(*row) for row in connection.execute("SELECT * FROM entries ORDER BY number")]


def _parse_entry(
    number: int,
    at: str,
    analyst: str,
    action: AuditAction,
    user: str,
    day: str,
    since: str,
    note: str,
    undoes: int | None,
    assignee: str | None = None,
    expires: str | None = None,
) -> AuditEntry:
    """A row of schema version 1 lacks `assignee` and `expires`."""
    days = date.fromisoformat(day), date.fromisoformat(since)
    expiry = date.fromisoformat(expires) if expires else None
    return AuditEntry(number, datetime.fromisoformat(at), analyst, action, user, *days, note, undoes, assignee, expiry)
