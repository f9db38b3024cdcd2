"""`judge` and `verdicts`: triage from a program, such as a ticket system."""

from dataclasses import asdict, replace
from datetime import date
from pathlib import Path
from typing import Literal

import polars as pl

from molehunt.api.arguments import AnyPath, parse_day
from molehunt.cases.alerts import Alert
from molehunt.cases.case import Case
from molehunt.cases.verdicts import VERDICTS, AuditEntry, Verdict
from molehunt.core.errors import MolehuntError
from molehunt.pipeline.case_service import CaseService, resolve_analyst_name, run_on_latest_generation
from molehunt.privacy.pseudonyms import NameFormatter, Pseudonymizer
from molehunt.storage.run_store import RunStore

AUDIT_ENTRY_SCHEMA = pl.Schema(
    {
        "number": pl.Int64(),
        "at": pl.Datetime("us", "UTC"),
        **dict.fromkeys(("analyst", "act", "user"), pl.String()),
        **dict.fromkeys(("day", "since"), pl.Date()),
        "note": pl.String(),
        "undoes": pl.Int64(),
        "assignee": pl.String(),
        "expires": pl.Date(),
    }
)


def judge(
    run: AnyPath,
    user: str,
    day: date | str,
    verdict: Verdict | Literal["undo"],
    *,
    note: str = "",
    analyst: str | None = None,
    suppression_days: int | None = None,
) -> int:
    """Record a verdict on the alert of `user` on `day`, as in alerts.csv. The next `detect` applies it.

    `user` is any of their accounts, or their pseudonym. "undo" revokes the latest verdict on that alert.
    `suppression_days`, from 0 to 365, replaces the 90 days for which a harmless verdict suppresses the behaviour.
    Returns the number of the new entry in the audit log, once that is on disk.
    """
    action = verdict.strip().lower()
    alert_day = parse_day(day, "day")
    analyst_name = resolve_analyst_name(analyst)
    if action not in (*VERDICTS, "undo"):
        raise MolehuntError(f"A verdict is {', '.join(VERDICTS)} or undo, not {verdict!r}.")
    if suppression_days is not None and action != "harmless":
        raise MolehuntError(f"suppression_days applies only to a harmless verdict, not to {verdict!r}.")

    def record_verdict(store: RunStore) -> AuditEntry:
        service = CaseService.from_run(store)
        case, alert = _find_alert(service, user, alert_day)
        if action in VERDICTS:
            return service.record_verdict(case, alert, analyst_name, action, note, suppression_days=suppression_days)
        if entries := [entry for entry in case.active_verdicts if entry.day == alert_day]:
            return service.undo_verdict(case, entries[-1], analyst_name, note)
        raise MolehuntError(f"The alert on {user!r} on {alert_day} has no verdict to undo.")

    return run_on_latest_generation(Path(run), record_verdict).number


def verdicts(run: AnyPath, *, names: bool = False) -> pl.DataFrame:
    """Return the audit log, oldest first, with every action of the team. Users are under pseudonyms unless `names`."""

    def load_audit_table(store: RunStore) -> pl.DataFrame:
        entries = store.audit_log.load_entries()
        formatter = NameFormatter()
        if not names:
            state = store.load_ingest_state()
            formatter = Pseudonymizer(state.redactor, state.create_view(store.load_configuration().settings).people)
        entries = [
            replace(
                entry, user=entry.user and formatter.format_user(entry.user), note=formatter.format_text(entry.note)
            )
            for entry in entries
        ]
        return pl.DataFrame([asdict(entry) for entry in entries], AUDIT_ENTRY_SCHEMA)

    return run_on_latest_generation(Path(run), load_audit_table)


def _find_alert(service: CaseService, user: str, day: date | None) -> tuple[Case, Alert]:
    name = user.strip().upper()
    user_ids = (name, service.view.people.resolve_user(name))
    pseudonymizer = Pseudonymizer(service.ingest_state.redactor, service.view.people)
    for case in service.load_cases():
        if case.user in user_ids or pseudonymizer.format_user(case.user).upper() == name:
            for alert in case.alerts:
                if alert.day == day:
                    return case, alert
    cause = f"holds no alert on {user!r} on {day}. Give a user and day from alerts.csv."
    raise MolehuntError(cause, service.run.directory)
