"""The two ways to establish who sent a request: a login link, or the header of a reverse proxy."""

import hmac
import os
import re
import secrets
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from fastapi import HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from molehunt.core.errors import MolehuntError
from molehunt.web.permissions import Member, Role

LOGIN_PATH = "/login"
PROXY_SECRET_HEADER = "X-Molehunt-Proxy-Secret"
PROXY_SECRET_PATTERN = re.compile(rb"[!-~]{32,1024}")
HEADER_NAME_PATTERN = re.compile(r"[A-Za-z0-9_-]+")


class Authenticator(Protocol):
    """`links` has the address at which each member starts."""

    links: dict[str, str]

    def authenticate_request(self, request: Request) -> Member | Response:
        """Return the sender, or the response that completes a login. Raise HTTPException for anyone else."""


class LinkAuthenticator:
    """Gives each member a login link and a session cookie, valid until the server stops."""

    def __init__(self, roles: Mapping[str, Role], origin: str, port: int) -> None:
        self._roles = roles
        self._is_https = origin.startswith("https:")
        self._cookie_name = f"molehunt-{port}"  # browsers share cookies between ports
        self._tokens = {name: secrets.token_urlsafe(32) for name in roles}
        self._sessions = {name: secrets.token_urlsafe(32) for name in roles}
        self.links = {name: f"{origin}{LOGIN_PATH}?token={token}" for name, token in self._tokens.items()}

    def authenticate_request(self, request: Request) -> Member | Response:
        if request.url.path == LOGIN_PATH:
            if name := _find_name(self._tokens, request.query_params.get("token")):
                return self._start_session(name)
        elif name := _find_name(self._sessions, request.cookies.get(self._cookie_name)):
            return Member(name, self._roles[name])
        raise HTTPException(401, "Open the login link that molehunt serve printed when it last started.")

    def _start_session(self, name: str) -> Response:
        response = RedirectResponse("/", 303)
        session = self._sessions[name]
        # SameSite=Lax, so that a login link works from an email. No GET request changes anything.
        response.set_cookie(self._cookie_name, session, httponly=True, secure=self._is_https, samesite="lax")
        return response


class ProxyAuthenticator:
    """Trusts `identity_header` only in a request that also has the secret in `secret_file`.

    Every local process connects from loopback, as the proxy does, so the peer address does not identify the proxy.
    """

    def __init__(self, roles: Mapping[str, Role], origin: str, identity_header: str, secret_file: Path) -> None:
        if not HEADER_NAME_PATTERN.fullmatch(identity_header):
            cause = f"identity_header must be a header name, such as X-Forwarded-User, not {identity_header!r}."
            raise MolehuntError(cause)
        self._roles = roles
        self._identity_header = identity_header
        self._secret = _read_proxy_secret(secret_file)
        self.links = dict.fromkeys(roles, f"{origin}/")

    def authenticate_request(self, request: Request) -> Member:
        if not hmac.compare_digest(_get_single_header(request, PROXY_SECRET_HEADER), self._secret):
            raise HTTPException(401, f"The request lacks the reverse proxy's {PROXY_SECRET_HEADER} header.")
        name = _get_single_header(request, self._identity_header).decode(errors="replace")
        if not name:
            raise HTTPException(401, f"The reverse proxy must send exactly one {self._identity_header} header.")
        if name not in self._roles:
            raise HTTPException(403, f"{name!r} has no role on this server.")
        return Member(name, self._roles[name])


def _find_name(secrets_by_name: dict[str, str], candidate: str | None) -> str | None:
    encoded = (candidate or "").encode(errors="replace")
    matches = (name for name, secret in secrets_by_name.items() if hmac.compare_digest(secret.encode(), encoded))
    return next(matches, None)


def _get_single_header(request: Request, name: str) -> bytes:
    """Return b"" for a missing header, and for a repeated one, of which the client may have written either value."""
    values = request.headers.getlist(name)
    return values[0].encode("latin-1") if len(values) == 1 else b""


def _read_proxy_secret(path: Path) -> bytes:
    try:
        secret = path.read_bytes().strip()
        mode = path.stat().st_mode
    except OSError as error:
        raise MolehuntError(f"cannot be read as proxy_secret_file: {error.strerror}.", path) from error
    if os.name == "posix" and mode & stat.S_IRWXO:
        raise MolehuntError(
            "holds the proxy's secret, but every local user has access to it. Run chmod o= on it.", path
        )
    if not PROXY_SECRET_PATTERN.fullmatch(secret):
        cause = "must hold 32 to 1,024 ASCII characters without spaces. Generate them with: openssl rand -hex 32"
        raise MolehuntError(cause, path)
    return secret
