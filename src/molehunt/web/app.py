"""The routes and error handlers of the web application. Only a POST request changes anything."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from molehunt.core.errors import MolehuntError
from molehunt.web import pages, user_pages
from molehunt.web.actions import handle_case_form
from molehunt.web.auth import AuthMiddleware
from molehunt.web.error_pages import render_error
from molehunt.web.permissions import Permission, Role
from molehunt.web.snapshot import SnapshotCache
from molehunt.web.summary_page import show_monthly_summary


@dataclass(frozen=True)
class Route:
    """A member who lacks `permission` gets status 403, and `handler` is not called."""

    method: Literal["GET", "POST"]
    path: str
    handler: Callable[..., Response]
    permission: Permission

    def authorize_request(self, request: Request) -> None:
        request.state.member.require_permission(self.permission)


ROUTES = (
    Route("GET", "/", pages.show_queue, Permission.VIEW),
    Route("GET", "/cases/{number}", pages.show_case, Permission.VIEW),
    Route("POST", "/cases/{number}", handle_case_form, Permission.TRIAGE),
    Route("GET", "/cases/{number}/events", pages.show_events, Permission.VIEW),
    Route("GET", "/cases/{number}/days/{day}", pages.show_unalerted_day, Permission.VIEW),
    Route("GET", "/users", user_pages.show_search, Permission.TRIAGE),
    Route("POST", "/users", user_pages.handle_search, Permission.TRIAGE),
    Route("GET", "/users/{pseudonym}", user_pages.show_user, Permission.TRIAGE),
    Route("POST", "/users/{pseudonym}/export", user_pages.export_user, Permission.TRIAGE),
    Route("GET", "/learnt", pages.show_feedback, Permission.VIEW),
    Route("GET", "/log", pages.show_audit_log, Permission.VIEW),
    Route("GET", "/health", pages.show_health, Permission.VIEW),
    Route("GET", "/summary", show_monthly_summary, Permission.VIEW),
    Route("GET", "/assets/{name}", pages.serve_asset, Permission.VIEW),
)


def create_app(snapshots: SnapshotCache, auth: AuthMiddleware, roles: Mapping[str, Role]) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.snapshots = snapshots
    app.state.roles = roles
    app.middleware("http")(auth)
    for route in ROUTES:
        dependencies = [Depends(route.authorize_request)]
        app.add_api_route(route.path, route.handler, methods=[route.method], dependencies=dependencies)
    for error_type in (MolehuntError, HTTPException, RequestValidationError):
        app.exception_handler(error_type)(render_error)
    return app
