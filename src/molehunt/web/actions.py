"""The handler of POST requests on a case: verdicts, undos, comments, assignments, reveals and exports."""

from dataclasses import replace
from typing import Annotated

from fastapi import Form, HTTPException, Response
from fastapi.responses import RedirectResponse

from molehunt.cases.case import Case
from molehunt.cases.verdicts import AuditEntry, Verdict
from molehunt.pipeline.case_service import VerdictConflictError
from molehunt.web.case_form import CaseForm
from molehunt.web.context import Dispatcher, RequestContext, get_alert
from molehunt.web.pages import render_case
from molehunt.web.permissions import Permission


def handle_case_form(dispatcher: Dispatcher, number: int, form: Annotated[CaseForm, Form()]) -> Response:
    def apply_form(context: RequestContext) -> Response:
        if form.act == "reveal" or form.real_names:
            context.member.require_permission(Permission.REVEAL)
        case = context.get_case(number)
        # After `forget`, the number may belong to another user's case.
        if context.snapshot.pseudonymizer.format_user(case.user) != form.who:
            raise HTTPException(409, "That case has changed since its page was shown, so nothing was recorded.")
        match form.act:
            case "undo":
                return _undo_verdict(context, case, form)
            case "export":
                return _export_case(context, case, form)
            case "assign":
                return _assign_case(context, case, form)
            case "reveal" | "comment":
                alert = get_alert(case, form.seen)
                entry = context.snapshot.case_service.record_action(alert, context.analyst, form.act, form.note)
                return _redirect_to_case(context, case, done=entry.number)
            case _:
                return _record_verdict(context, case, form, form.act)

    return dispatcher.call_handler(apply_form)


def _record_verdict(context: RequestContext, case: Case, form: CaseForm, verdict: Verdict) -> Response:
    is_custom = verdict == "harmless" and form.suppression_days != ""
    try:
        entry = context.snapshot.case_service.record_verdict(
            case,
            get_alert(case, form.seen),
            context.analyst,
            verdict,
            form.note,
            suppression_days=int(form.suppression_days) if is_custom else None,
            expected_revision=form.revision,
        )
    except VerdictConflictError as error:
        current_case = replace(case, entries=error.case.entries)
        unseen_entries = [entry for entry in current_case.decisions if entry.number > form.revision]
        if len(unseen_entries) != 1 or not _is_repetition(unseen_entries[0], context.analyst, form):
            response = render_case(context, current_case, rejected_form=form)
            response.status_code = 409
            return response
        entry = unseen_entries[0]
    return _redirect_after_verdict(context, case, form, entry)


def _is_repetition(entry: AuditEntry, analyst: str, form: CaseForm) -> bool:
    """Return whether `entry` came from an earlier submission of `form`, as after a double click."""
    suppression_days = (entry.expires - entry.since).days + 1 if entry.expires else ""
    return (
        (entry.analyst, entry.act, entry.day) == (analyst, form.act, form.seen)
        and entry.note.split() == form.note.split()
        and (entry.act != "harmless" or suppression_days == form.suppression_days)
    )


def _redirect_after_verdict(context: RequestContext, case: Case, form: CaseForm, entry: AuditEntry) -> Response:
    # The order is that of the submitted page, even if an earlier submission of `form` has already closed `case`.
    shown_case = replace(case, entries=[item for item in case.entries if item.number < entry.number])
    shown_cases = [shown_case if item is case else item for item in context.cases]
    numbers = [item.number for item in context.filters.select_cases(shown_cases, context.snapshot)]
    index = numbers.index(case.number) if case.number in numbers else -1
    following = numbers[index + 1 :]
    if form.then == "case":
        return _redirect_to_case(context, case, done=entry.number)
    if form.then == "next" and following:
        return RedirectResponse(context.filters.build_url(f"/cases/{following[0]}", done=entry.number), 303)
    neighbours = following or numbers[:index][::-1] or [case.number]
    return RedirectResponse(context.filters.build_url("/", done=entry.number, focus=neighbours[0]), 303)


def _redirect_to_case(context: RequestContext, case: Case, **parameters: object) -> Response:
    return RedirectResponse(context.filters.build_url(f"/cases/{case.number}", **parameters), 303)


def _undo_verdict(context: RequestContext, case: Case, form: CaseForm) -> Response:
    verdict = next((entry for entry in case.active_verdicts if entry.number == form.entry), None)
    if verdict is None:
        raise HTTPException(409, "That verdict has been undone already.")
    context.snapshot.case_service.undo_verdict(case, verdict, context.analyst, form.note)
    return _redirect_to_case(context, case)


def _assign_case(context: RequestContext, case: Case, form: CaseForm) -> Response:
    assignee = form.assignee or None
    if assignee != case.assignee:
        if assignee and assignee not in context.assignable_names:
            raise HTTPException(400, f"The assignee must be an analyst or investigator, and {assignee!r} is neither.")
        context.snapshot.case_service.assign_case(get_alert(case, form.seen), context.analyst, assignee)
    return _redirect_to_case(context, case)


def _export_case(context: RequestContext, case: Case, form: CaseForm) -> Response:
    """The form decides between pseudonyms and names, because another tab may have revealed them since it was shown."""
    if form.real_names and not context.is_revealed(case):
        raise HTTPException(403, "An export with real names needs a current reveal. Reload the case and reveal it.")
    snapshot = context.snapshot
    seen_alert = get_alert(case, form.seen)
    earlier_events = {
        (alert.day, number): snapshot.load_reason_events(alert, number)
        for alert in case.alerts
        for number, reason in enumerate(alert.reasons, 1)
        if reason.day != alert.event_date
    }
    peers = {alert.day: snapshot.compare_with_peers(alert) for alert in case.alerts}
    note = "With names" if form.real_names else "With pseudonyms"
    entry = snapshot.case_service.record_action(seen_alert, context.analyst, "export", note)
    response = context.render_page(
        "export", real_names=form.real_names, case=case, earlier_events=earlier_events, peers=peers, export_entry=entry
    )
    response.headers["Content-Disposition"] = f'attachment; filename="case-{case.number}.html"'
    return response
