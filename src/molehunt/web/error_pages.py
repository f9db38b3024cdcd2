"""Error responses. They read nothing from the run, because the error may be that the run is damaged."""

from http import HTTPStatus

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, PlainTextResponse
from starlette.exceptions import HTTPException

from molehunt.reports.document import create_environment
from molehunt.web.snapshot import TEMPLATE_PACKAGE

STATIC_ENVIRONMENT = create_environment([TEMPLATE_PACKAGE])


def render_error(request: Request, error: Exception) -> Response:
    """Return a page with a way back. An unauthenticated client can follow no link, so it gets plain text."""
    status, message = HTTPStatus.BAD_REQUEST, str(error)
    if isinstance(error, HTTPException):
        status, message = HTTPStatus(error.status_code), error.detail
    elif isinstance(error, RequestValidationError):
        message = "; ".join(f"{item['loc'][-1]}: {item['msg']}" for item in error.errors())
    if not hasattr(request.state, "member"):
        return PlainTextResponse(message, status)
    html = STATIC_ENVIRONMENT.get_template("error.html").render(
        title=status.phrase.capitalize(),
        message="There is no such page." if message == HTTPStatus.NOT_FOUND.phrase else message,
        previous_url=_get_previous_url(request),
    )
    return HTMLResponse(html, status)


def _get_previous_url(request: Request) -> str | None:
    """Return the Referer header if it is a page of this server."""
    referer = request.headers.get("referer", "")
    prefixes = tuple(f"{scheme}://{request.headers['host']}/" for scheme in ("http", "https"))
    return referer if referer.startswith(prefixes) else None
