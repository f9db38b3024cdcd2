"""The search for a user, their page, and its export. The page opens only to whoever has logged a search for them."""

from datetime import UTC, date, datetime
from functools import partial
from math import ceil
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import Form, HTTPException, Query, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import BaseModel, BeforeValidator, Field

from molehunt.cases.disclosure import Disclosure
from molehunt.cases.investigation import EVENTS_PER_PAGE, InvestigationQuery, resolve_period
from molehunt.cases.user_search import UserSearchError
from molehunt.cases.user_timeline import TimelineFilter
from molehunt.cases.verdicts import AuditEntry
from molehunt.core.event_schema import EVENT_KINDS, EventKind
from molehunt.pipeline.investigation_service import get_disclosure
from molehunt.reports.user_report import build_template_values
from molehunt.web.context import Dispatcher, RequestContext
from molehunt.web.filters import Page
from molehunt.web.permissions import Permission
from molehunt.web.snapshot import REVEAL_TTL

DEFAULT_PAGE_DAY_COUNT = 30  # the time to read a period grows with its length
DEFAULT_GROUP_ROWS = 5
GROUP_ROWS_FACTOR = 10  # of each click on "Show more"
SHORTCUT_DAY_COUNTS = (7, 30, 90)
DISCLOSURES_BY_ACTION = {disclosure.audit_action: disclosure for disclosure in Disclosure}

OptionalDay = Annotated[date | None, BeforeValidator(lambda value: value or None)]  # an empty date field sends ""


class SearchForm(BaseModel):
    query: str = ""
    reason: str = ""
    names: bool = False


class TimelineParameters(BaseModel):
    since: OptionalDay = None
    until: OptionalDay = None
    kind: EventKind | Literal[""] = ""
    channel: str = ""
    text: str = ""


class PageParameters(TimelineParameters):
    page: int = 1
    rows: int = Field(default=DEFAULT_GROUP_ROWS, ge=1, le=10**9)


class ExportForm(TimelineParameters):
    """`disclosure` is that of the page shown, because another tab may have revealed more since."""

    disclosure: Disclosure


def show_search(dispatcher: Dispatcher) -> Response:
    return dispatcher.call_handler(lambda context: _render_search(context, SearchForm()))


def handle_search(dispatcher: Dispatcher, form: Annotated[SearchForm, Form()]) -> Response:
    def search_user(context: RequestContext) -> Response:
        # Before the search, whose errors show whether a name exists.
        if form.query.strip() and get_disclosure(form.query, names=form.names) is not Disclosure.NONE:
            context.member.require_permission(Permission.REVEAL)
        snapshot = context.snapshot
        try:
            user, _ = snapshot.investigations.record_search(form.query, context.analyst, form.reason, names=form.names)
        except UserSearchError as error:
            return _render_search(context, form, str(error), 400)
        return RedirectResponse(f"/users/{snapshot.pseudonymizer.format_user(user)}", 303)

    return dispatcher.call_handler(search_user)


def show_user(dispatcher: Dispatcher, pseudonym: str, parameters: Annotated[PageParameters, Query()]) -> Response:
    def render_user(context: RequestContext) -> Response:
        user = _get_user(context, pseudonym)
        search_entry = _find_search_entry(context, user)
        if search_entry is None:
            return _render_search(context, SearchForm(query=pseudonym))
        service = context.snapshot.investigations
        disclosure = DISCLOSURES_BY_ACTION[search_entry.act]
        query = _build_query(context, user, disclosure, parameters, parameters.page, parameters.rows)
        investigation = service.build_investigation(query, context.cases)
        page_count = max(1, ceil(investigation.match_count / EVENTS_PER_PAGE))
        active_period = service.get_active_period(user)
        shortcuts = {
            f"{count} days": resolve_period(count, None, None, active_period.last_day) for count in SHORTCUT_DAY_COUNTS
        }
        path = f"/users/{pseudonym}"
        link_parameters = parameters.model_dump(include=set(TimelineParameters.model_fields))
        link_parameters |= {"since": query.period.first_day, "until": query.period.last_day}
        build_user_url = partial(_build_url, path, **link_parameters)
        return context.render_page(
            "user_page",
            real_names=False,  # the investigation is already formatted
            path=path,
            parameters=link_parameters,
            build_user_url=build_user_url,
            more_rows_url=build_user_url(rows=parameters.rows * GROUP_ROWS_FACTOR),
            period_shortcuts=shortcuts | {"All days": active_period},
            kind_options=[(kind, kind) for kind in EVENT_KINDS],
            page=Page(min(max(parameters.page, 1), page_count), page_count),
            **build_template_values(investigation),
        )

    return dispatcher.call_handler(render_user)


def export_user(dispatcher: Dispatcher, pseudonym: str, form: Annotated[ExportForm, Form()]) -> Response:
    def render_export(context: RequestContext) -> Response:
        user = _get_user(context, pseudonym)
        search_entry = _find_search_entry(context, user)
        if search_entry is None or not DISCLOSURES_BY_ACTION[search_entry.act].includes_level(form.disclosure):
            raise HTTPException(403, "This export requires a search within the last hour. Search for the user again.")
        service = context.snapshot.investigations
        query = _build_query(context, user, form.disclosure, form)
        investigation = service.build_investigation(query, context.cases)
        html = service.export_investigation(query, investigation, context.analyst, search_entry.note)
        file_name = f"user-{query.period.first_day}-{query.period.last_day}.html"
        return HTMLResponse(html, headers={"Content-Disposition": f'attachment; filename="{file_name}"'})

    return dispatcher.call_handler(render_export)


def _render_search(context: RequestContext, form: SearchForm, error: str = "", status_code: int = 200) -> Response:
    response = context.render_page("user_search", form=form, error=error)
    response.status_code = status_code
    return response


def _get_user(context: RequestContext, pseudonym: str) -> str:
    user = context.snapshot.investigations.search.get_user(pseudonym)
    if user is None:
        raise HTTPException(404, "No user has that pseudonym. They may have been forgotten.")
    return user


def _find_search_entry(context: RequestContext, user: str) -> AuditEntry | None:
    """Return the analyst's latest search for `user` within REVEAL_TTL, among those that their role still permits."""
    may_reveal = context.member.has_permission(Permission.REVEAL)
    actions = DISCLOSURES_BY_ACTION.keys() if may_reveal else {Disclosure.NONE.audit_action}
    earliest = datetime.now(UTC) - REVEAL_TTL
    matches = (
        entry
        for entry in reversed(context.snapshot.run.audit_log.load_entries())
        if (entry.analyst, entry.user) == (context.analyst, user) and entry.act in actions and entry.at > earliest
    )
    return next(matches, None)


def _build_query(
    context: RequestContext,
    user: str,
    disclosure: Disclosure,
    parameters: TimelineParameters,
    page: int | None = None,
    max_group_rows: int | None = None,
) -> InvestigationQuery:
    last_day = context.snapshot.investigations.get_active_period(user).last_day
    day_count = None if parameters.since else DEFAULT_PAGE_DAY_COUNT
    period = resolve_period(day_count, parameters.since, parameters.until, last_day)
    timeline_filter = TimelineFilter(parameters.kind, parameters.channel, parameters.text)
    return InvestigationQuery(user, disclosure, period, timeline_filter, page, max_group_rows)


def _build_url(path: str, **parameters: object) -> str:
    return f"{path}?{urlencode({name: value for name, value in parameters.items() if value})}"
