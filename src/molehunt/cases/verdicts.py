"""Verdicts, and the other actions of analysts that the audit log records."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

Verdict = Literal["malicious", "harmless", "unsure"]
UserAction = Literal["lookup", "search", "search_names", "export_user"]  # on the page of a user
AuditAction = Verdict | UserAction | Literal["undo", "reveal", "export", "assign", "comment"]
VERDICTS: tuple[Verdict, ...] = ("malicious", "harmless", "unsure")
# How the pages describe an action. One that is missing here is shown by its name.
ACTION_LABELS: dict[AuditAction, str] = {
    "reveal": "revealed the name",
    "export": "exported",
    "lookup": "opened the user's page under their pseudonym",
    "search": "searched for the user by name or account",
    "search_names": "opened the user's page with everyone's names",
    "export_user": "exported the user's page",
    "comment": "commented",
}
ACTIONS_REQUIRING_REASON: set[AuditAction] = {"reveal", "lookup", "search", "search_names"}


@dataclass(frozen=True)
class AuditEntry:
    """An action on the alert of `user` on `day`. The fields are the columns of `molehunt.verdicts`.

    `at` is the wall-clock time. `since` is the first day that the logs did not yet cover at that time: a verdict
    affects scores from that day on. `undoes` is the `number` of an earlier entry. `assignee` is set by "assign", and
    is None if that removed the assignment. `expires` is the last day of a harmless verdict's suppression, or None for
    the default.
    """

    number: int
    at: datetime
    analyst: str
    act: AuditAction
    user: str
    day: date
    since: date
    note: str
    undoes: int | None
    assignee: str | None = None
    expires: date | None = None
