"""Loads the cases of one generation of a run, and records analysts' actions on them."""

import getpass
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from polars import col
from polars.exceptions import PolarsError

from molehunt.cases.alerts import Alert
from molehunt.cases.case import Case, build_cases
from molehunt.cases.unalerted import UnalertedDay
from molehunt.cases.verdicts import ACTIONS_REQUIRING_REASON, AuditAction, AuditEntry, Verdict
from molehunt.core.errors import MolehuntError
from molehunt.core.settings import Settings
from molehunt.events.source_health import find_active_period
from molehunt.events.view import EventView
from molehunt.ingest.state import IngestState
from molehunt.storage.run_store import RunStore, open_run

MAX_NOTE_LENGTH = 4000
MAX_ANALYST_NAME_LENGTH = 100
MAX_SUPPRESSION_DAYS = 365
NON_TEXT_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


class VerdictConflictError(MolehuntError):
    """`case` has decisions that the analyst has not seen."""

    def __init__(self, case: Case) -> None:
        super().__init__(f"Case {case.number} has changed since its page was shown, so nothing was recorded.")
        self.case = case


@dataclass(frozen=True)
class CaseService:
    """`last_day` is the last scored day, apart from outlying dates."""

    run: RunStore
    settings: Settings
    ingest_state: IngestState
    view: EventView
    alerts: list[Alert]
    unalerted_days: list[UnalertedDay]
    last_day: date | None

    @classmethod
    def from_run(cls, run: RunStore) -> CaseService:
        settings = run.load_configuration().settings
        state = run.load_ingest_state()
        view = state.create_view(settings)
        return cls(run, settings, state, view, run.load_alerts(), run.load_unalerted_days(), _find_last_day(run, state))

    def load_cases(self) -> list[Case]:
        entries = self.run.audit_log.load_entries()
        return build_cases(self.alerts, entries, self.view.people.resolve_user, self.unalerted_days)

    def record_action(
        self, alert: Alert, analyst: str, action: AuditAction, note: str = "", undoes: int | None = None
    ) -> AuditEntry:
        note = _normalize_note(note, action)
        since = self._compute_since(alert)
        return self.run.audit_log.append_entry(analyst, action, alert.user, alert.day, since, note, undoes)

    def record_verdict(
        self,
        case: Case,
        alert: Alert,
        analyst: str,
        verdict: Verdict,
        note: str = "",
        *,
        suppression_days: int | None = None,
        expected_revision: int | None = None,
    ) -> AuditEntry:
        """Raise VerdictConflictError if `expected_revision` is given and is not the current revision of `case`.

        A harmless verdict's suppression lasts for `suppression_days` from the first day that the verdict affects.
        """

        def check_revision(entries: list[AuditEntry]) -> None:
            (current_case,) = build_cases(case.alerts, entries, self.view.people.resolve_user)
            if current_case.revision != expected_revision:
                raise VerdictConflictError(current_case)

        since = self._compute_since(alert)
        if suppression_days not in (None, *range(MAX_SUPPRESSION_DAYS + 1)):
            cause = f"suppression_days must be an integer from 0 to {MAX_SUPPRESSION_DAYS}, not {suppression_days!r}."
            raise MolehuntError(cause)
        return self.run.audit_log.append_entry(
            analyst,
            verdict,
            alert.user,
            alert.day,
            since,
            _normalize_note(note, verdict),
            expires=None if suppression_days is None else since + timedelta(days=suppression_days - 1),
            check_entries=None if expected_revision is None else check_revision,
        )

    def assign_case(self, alert: Alert, analyst: str, assignee: str | None) -> AuditEntry:
        """Assign the case of `alert`. None removes its assignment."""
        since = self._compute_since(alert)
        return self.run.audit_log.append_entry(analyst, "assign", alert.user, alert.day, since, "", assignee=assignee)

    def record_user_action(self, user: str, analyst: str, action: AuditAction, note: str = "") -> AuditEntry:
        """Record an action that concerns no alert, under today's date. `user` is empty if it concerns no user."""
        today = date.today()
        return self.run.audit_log.append_entry(analyst, action, user, today, today, _normalize_note(note, action))

    def undo_verdict(self, case: Case, entry: AuditEntry, analyst: str, note: str = "") -> AuditEntry:
        alert = next(alert for alert in case.alerts if alert.day == entry.day)
        return self.record_action(alert, analyst, "undo", note, entry.number)

    def _compute_since(self, alert: Alert) -> date:
        return max(alert.day, min(self.last_day or date.min, date.today())) + timedelta(days=1)


def run_on_latest_generation[T](run_directory: Path, function: Callable[[RunStore], T]) -> T:
    """Call `function` on the latest generation, and retry if it fails because a newer one has replaced that."""
    while True:
        run = open_run(run_directory)
        try:
            return function(run)
        except MolehuntError, OSError, PolarsError:
            if open_run(run_directory).generation == run.generation:
                raise


def resolve_analyst_name(name: str | None) -> str:
    """Validate `name`. None stands for the operating-system user."""
    try:
        name = " ".join((getpass.getuser() if name is None else name).split())
    except KeyError, OSError:  # a container's user may have no name
        name = "analyst"
    if not 0 < len(name) <= MAX_ANALYST_NAME_LENGTH or not name.isprintable():
        cause = f"An analyst's name has 1 to {MAX_ANALYST_NAME_LENGTH} printable characters, unlike {name[:200]!r}."
        raise MolehuntError(cause)
    return name


def _normalize_note(note: str, action: AuditAction) -> str:
    note = NON_TEXT_CHARACTER.sub("\ufffd", note.replace("\r\n", "\n").strip())
    if len(note) > MAX_NOTE_LENGTH:
        raise MolehuntError(f"A note may have {MAX_NOTE_LENGTH:,} characters, and this one has {len(note):,}.")
    if action in ACTIONS_REQUIRING_REASON and not note:
        raise MolehuntError(f"The action {action!r} requires a reason, which is logged.")
    if action == "comment" and not note:
        raise MolehuntError("A comment requires text.")
    return note


def _find_last_day(run: RunStore, state: IngestState) -> date | None:
    user_days = run.load_user_days(["day"])
    period = find_active_period(state.store.count_daily_events())
    if period is None:
        return None
    latest_local_day = period[1] + timedelta(days=1)
    return user_days.select(col("day").filter(col("day") <= latest_local_day).max()).item()
