"""The handlers of GET requests."""

from datetime import date

from fastapi import HTTPException, Response

from molehunt.cases.case import OPEN, Case
from molehunt.cases.links import LinkIndex
from molehunt.cases.verdicts import VERDICTS
from molehunt.core.detector_config import DEFAULT_CONFIG
from molehunt.web.case_form import CaseForm
from molehunt.web.context import Dispatcher, RequestContext, get_alert
from molehunt.web.error_pages import STATIC_ENVIRONMENT
from molehunt.web.filters import ALL_STATES, PAGE_SIZE, UNASSIGNED, Page

ASSET_MEDIA_TYPES = {"triage.css": "text/css", "triage.js": "text/javascript"}


def show_queue(dispatcher: Dispatcher, page: int = 1, focus: int | None = None) -> Response:
    """`focus` is the number of the case to select. Its page replaces `page`."""

    def render_queue(context: RequestContext) -> Response:
        cases = context.select_cases()
        focus_pages = (index // PAGE_SIZE + 1 for index, case in enumerate(cases) if case.number == focus)
        current_page = Page.from_row_count(len(cases), next(focus_pages, page))
        assignees = {*context.assignable_names, *(case.assignee for case in context.cases if case.assignee)}
        return context.render_page(
            "queue",
            cases=cases[current_page.rows],
            page=current_page,
            deferred_days=[day for day in context.snapshot.case_service.unalerted_days if day.is_deferred],
            focus=focus,
            assignees={UNASSIGNED: "nobody"} | {name: name for name in sorted(assignees)},
            states=(OPEN, *VERDICTS, ALL_STATES),
            teams=sorted({context.snapshot.format_team(case) for case in context.cases} - {""}),
            days=sorted({str(alert.event_date) for alert in context.snapshot.case_service.alerts}, reverse=True),
        )

    return dispatcher.call_handler(render_queue)


def show_case(dispatcher: Dispatcher, number: int, alert: date | None = None) -> Response:
    return dispatcher.call_handler(lambda context: render_case(context, context.get_case(number), alert))


def render_case(
    context: RequestContext, case: Case, alert_day: date | None = None, rejected_form: CaseForm | None = None
) -> Response:
    """`rejected_form` has a verdict that conflicted with another decision. The page says so, and keeps its note."""
    selected_alert = get_alert(case, alert_day)
    numbers = [listed_case.number for listed_case in context.select_cases()]
    index = numbers.index(case.number) if case.number in numbers else -1
    return context.render_page(
        "case",
        real_names=context.is_revealed(case),
        case=case,
        alert=selected_alert,
        peers=context.snapshot.compare_with_peers(selected_alert),
        links=LinkIndex(context.cases, context.snapshot.incidents).find_links(case),
        previous_number=numbers[index - 1] if index > 0 else None,
        next_number=numbers[index + 1] if index + 1 < len(numbers) else None,
        rejected_form=rejected_form,
    )


def show_events(dispatcher: Dispatcher, number: int, alert: date, reason: int | None = None, page: int = 1) -> Response:
    def render_events(context: RequestContext) -> Response:
        case = context.get_case(number)
        selected_alert = get_alert(case, alert)
        if reason is not None and not 0 < reason <= len(selected_alert.reasons):
            raise HTTPException(404, f"That alert has no reason {reason}.")
        events = context.snapshot.load_reason_events(selected_alert, reason) if reason else selected_alert.events
        return context.render_page(
            "events",
            real_names=context.is_revealed(case),
            case=case,
            alert=selected_alert,
            reason_number=reason,
            events=events,
            page=Page.from_row_count(events.height, page),
        )

    return dispatcher.call_handler(render_events)


def show_unalerted_day(dispatcher: Dispatcher, number: int, day: date, page: int = 1) -> Response:
    def render_day(context: RequestContext) -> Response:
        case = context.get_case(number)
        selected_day = next((item for item in case.unalerted_days if item.day == day), None)
        if selected_day is None:
            raise HTTPException(404, f"That case has no day {day} without an alert.")
        events = context.snapshot.load_day_events(selected_day)
        return context.render_page(
            "day",
            real_names=context.is_revealed(case),
            case=case,
            day=selected_day,
            events=events,
            page=Page.from_row_count(events.height, page),
        )

    return dispatcher.call_handler(render_day)


def show_feedback(dispatcher: Dispatcher) -> Response:
    def render_feedback(context: RequestContext) -> Response:
        entries = {entry.number: (case, entry) for case in context.cases for entry in case.entries}
        pending_count = sum(
            number > context.snapshot.feedback.last_entry and entry.act in (*VERDICTS, "undo")
            for number, (_, entry) in entries.items()
        )
        malicious_days = {
            (case.user, verdict.alert.event_date)
            for case in context.cases
            for verdict in case.effective_verdicts
            if verdict.entry.act == "malicious"
        }
        return context.render_page(
            "feedback",
            entries_by_number=entries,
            pending_count=pending_count,
            signals=context.snapshot.signal_definitions,
            malicious_day_count=len(malicious_days),
            has_labels=bool(context.snapshot.run.manifest.get("has_labels")),
            config=DEFAULT_CONFIG.feedback,
        )

    return dispatcher.call_handler(render_feedback)


def show_audit_log(dispatcher: Dispatcher, page: int = 1) -> Response:
    def render_audit_log(context: RequestContext) -> Response:
        entries = context.snapshot.run.audit_log.load_entries()[::-1]
        case_numbers = {entry.number: case.number for case in context.cases for entry in case.entries}
        current_page = Page.from_row_count(len(entries), page)
        return context.render_page(
            "log", entries=entries[current_page.rows], case_numbers=case_numbers, page=current_page
        )

    return dispatcher.call_handler(render_audit_log)


def show_health(dispatcher: Dispatcher, page: int = 1) -> Response:
    def render_health(context: RequestContext) -> Response:
        current_page = Page.from_row_count(context.snapshot.health.new_users.height, page)
        return context.render_page(
            "health", page=current_page, min_baseline_days=DEFAULT_CONFIG.baseline.min_lagged_history_days
        )

    return dispatcher.call_handler(render_health)


def serve_asset(name: str) -> Response:
    if name not in ASSET_MEDIA_TYPES:
        raise HTTPException(404, "There is no such page.")
    return Response(STATIC_ENVIRONMENT.get_template(name).render(), media_type=ASSET_MEDIA_TYPES[name])
