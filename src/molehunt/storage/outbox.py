"""The run's notifications and their deliveries: a SQLite file that outlives the run's generations.

A notification is written before the commit of its generation, and is invisible until then. So a crash leaves either
both or neither. The row of a delivered notification keeps its id, so that it is never enqueued again.
"""

import hashlib
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass
from datetime import date

from filelock import FileLock

from molehunt.core.atomic_files import PRIVATE_FILE_MODE
from molehunt.core.errors import MolehuntError
from molehunt.core.receiver_settings import SeverityName
from molehunt.storage.audit_log import DAMAGE_CODES, LOCK_TIMEOUT_SECONDS, PRAGMAS
from molehunt.storage.layout import RunLayout

CREATE_TABLES = (
    """CREATE TABLE IF NOT EXISTS notifications (
        id TEXT PRIMARY KEY, day TEXT NOT NULL, title TEXT, body TEXT, severity TEXT, pseudonym TEXT,
        generation INTEGER NOT NULL
    )""",
    """CREATE TABLE IF NOT EXISTS deliveries (
        id TEXT NOT NULL REFERENCES notifications ON DELETE CASCADE, receiver TEXT NOT NULL,
        attempt_count INTEGER NOT NULL, is_delivered INTEGER NOT NULL, PRIMARY KEY (id, receiver)
    )""",
)


@dataclass(frozen=True)
class Notification:
    """`title` has no text from the logs. One without a `severity` is about the run, and goes to every receiver."""

    id: str
    day: date
    title: str
    body: str
    severity: SeverityName | None = None
    pseudonym: str | None = None


@dataclass(frozen=True)
class Outbox:
    """The outbox as the committed generation of `paths` sees it. Only `add_notifications` creates the file."""

    paths: RunLayout

    def add_notifications(self, notifications: Sequence[Notification], generation: int) -> None:
        """Add those with a new id. They become visible once `generation` is committed."""
        if not notifications:
            return
        self.paths.outbox.touch(PRIVATE_FILE_MODE)
        rows = [(item.id, item.day.isoformat(), *astuple(item)[2:], generation) for item in notifications]
        with self._begin_transaction() as connection:
            connection.executemany("INSERT OR IGNORE INTO notifications VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def select_new(self, notifications: Sequence[Notification]) -> list[Notification]:
        """Return those of `notifications` whose id has not been added, each id once."""
        by_id = {notification.id: notification for notification in notifications}
        with self._begin_transaction() as connection:
            query = "SELECT 1 FROM notifications WHERE id = ?"
            return [item for item in by_id.values() if not connection.execute(query, [item.id]).fetchone()]

    def discard_uncommitted(self) -> None:
        """Delete what a failed transaction has added. The caller must hold the run's lock."""
        with self._begin_transaction() as connection:
            connection.execute("DELETE FROM notifications WHERE generation > ?", [self.paths.generation])

    def load_pending(self, receiver_name: str | None = None) -> list[Notification]:
        """Return the incomplete notifications, without those that have been delivered to `receiver_name`.

        They are sorted by failed attempts and then by age, so that one that the receiver rejects blocks no other.
        """
        with self._begin_transaction() as connection:
            rows = connection.execute(
                """SELECT item.id, day, title, body, severity, pseudonym FROM notifications AS item
                LEFT JOIN deliveries ON deliveries.id = item.id AND receiver = ?
                WHERE body IS NOT NULL AND generation <= ? AND is_delivered IS NOT 1
                ORDER BY coalesce(attempt_count, 0), item.rowid""",
                [receiver_name, self.paths.generation],
            )
            return [Notification(row[0], date.fromisoformat(row[1]), *row[2:]) for row in rows]

    def record_attempt(self, notification_id: str, receiver_name: str, *, is_delivered: bool) -> None:
        with self._begin_transaction() as connection:
            connection.execute(
                """INSERT INTO deliveries SELECT id, ?, 1, ? FROM notifications WHERE id = ?
                ON CONFLICT DO UPDATE SET attempt_count = attempt_count + 1, is_delivered = excluded.is_delivered""",
                [receiver_name, is_delivered, notification_id],
            )

    def mark_complete(self, notification_ids: Collection[str]) -> None:
        """Delete the text of notifications that no receiver lacks, so that a later receiver does not get them."""
        rows = [(notification_id,) for notification_id in notification_ids]
        with self._begin_transaction() as connection:
            connection.executemany("UPDATE notifications SET title = NULL, body = NULL WHERE id = ?", rows)
            connection.executemany("DELETE FROM deliveries WHERE id = ?", rows)

    def erase_notifications(
        self, pseudonym: str | None, before: date | None, redact_text: Callable[[str], str]
    ) -> None:
        """Delete the notifications on `pseudonym` and on days `before`, and apply `redact_text` to the others."""
        with self._begin_transaction() as connection:
            connection.execute(
                "DELETE FROM notifications WHERE pseudonym = ? OR day < ?", [pseudonym, str(before or date.min)]
            )
            connection.create_function("redact_text", 1, redact_text)
            connection.execute("UPDATE notifications SET body = redact_text(body) WHERE body IS NOT NULL")

    def create_delivery_lock(self, receiver_name: str) -> FileLock:
        """Return the lock that keeps two senders from delivering the same notification to `receiver_name`."""
        digest = hashlib.sha256(receiver_name.encode()).hexdigest()[:16]
        return FileLock(self.paths.outbox.with_suffix(f".{digest}.lock"), mode=PRIVATE_FILE_MODE)

    @contextmanager
    def _begin_transaction(self) -> Iterator[sqlite3.Connection]:
        path = self.paths.outbox
        database = path if path.exists() else ":memory:"
        try:
            with closing(sqlite3.connect(database, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None)) as connection:
                for pragma in (*PRAGMAS, "foreign_keys = ON"):
                    connection.execute(f"PRAGMA {pragma}")
                connection.execute("BEGIN IMMEDIATE")
                for statement in CREATE_TABLES:
                    connection.execute(statement)
                yield connection
                connection.execute("COMMIT")
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) in DAMAGE_CODES:
                cause = "is damaged. It held the undelivered notifications. Delete it to continue without them."
                raise MolehuntError(cause, path) from error
            raise MolehuntError(f"cannot be used ({error}).", path) from error
