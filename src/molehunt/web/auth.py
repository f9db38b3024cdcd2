"""Authentication and request validation. Every request passes through here before it reaches a page."""

from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from fastapi import HTTPException, Request, Response

from molehunt.core.errors import MolehuntError
from molehunt.web.authenticators import Authenticator
from molehunt.web.error_pages import render_error

LOOPBACK = "127.0.0.1"
MAX_BODY_BYTES = 100_000  # the longest note, with every character percent-encoded
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # with no-referrer, browsers would send "Origin: null" for our own forms
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
DEFAULT_PORTS = {"http": 80, "https": 443}


class AuthMiddleware:
    def __init__(self, origins: list[str], authenticator: Authenticator) -> None:
        self._origins = origins
        self._hosts = {urlsplit(origin).netloc for origin in origins}
        self._authenticator = authenticator

    async def __call__(self, request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            login_response = self._validate_request(request)
        except HTTPException as error:
            response = render_error(request, error)
        else:
            response = login_response or await call_next(request)
        response.headers.update(SECURITY_HEADERS)
        return response

    def _validate_request(self, request: Request) -> Response | None:
        """Return a login redirect, or else set `request.state.member` and return None."""
        headers = request.headers
        if headers.get("host", "").lower() not in self._hosts:
            raise HTTPException(400, "The Host header is not this server's. Behind a proxy, set --url.")
        if request.method != "GET" and headers.get("origin") not in self._origins:
            raise HTTPException(403, "The Origin header is not this server's, so nothing was changed.")
        result = self._authenticator.authenticate_request(request)
        if isinstance(result, Response):
            return result
        request.state.member = result
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise HTTPException(413, f"A request needs a Content-Length of at most {MAX_BODY_BYTES:,} bytes.")
        return None


def list_origins(port: int, url: str | None) -> list[str]:
    """Return the origins of the server, the public one first. `url` is a reverse proxy's."""
    local_origins = [_normalize_origin(f"http://{host}:{port}") for host in (LOOPBACK, "localhost")]
    return [_normalize_origin(url), *local_origins] if url else local_origins


def _normalize_origin(url: str) -> str:
    """Return `url` as a browser writes it in the Origin header."""
    try:
        parts = urlsplit(url.strip().lower())
        if parts.scheme in DEFAULT_PORTS and parts.hostname and not (parts.path.strip("/") or parts.username):
            has_default_port = parts.port == DEFAULT_PORTS[parts.scheme]
            return f"{parts.scheme}://{parts.netloc.rpartition(':')[0] if has_default_port else parts.netloc}"
    except ValueError:
        pass
    raise MolehuntError(f"url must be an address with no path, such as https://molehunt.corp.example, not {url!r}.")
