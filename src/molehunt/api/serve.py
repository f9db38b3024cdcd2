"""`serve`: triage in the browser."""

import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from molehunt.api.arguments import AnyPath
from molehunt.core.errors import MolehuntError, require_extra


@dataclass(frozen=True)
class Server:
    """`links` gives each member's login link, and `roles` their role. `wait` blocks for as long as the server runs."""

    port: int
    links: dict[str, str]
    wait: Callable[[], None]
    roles: dict[str, str]


@contextmanager
def serve(
    run: AnyPath,
    *,
    port: int = 8642,
    viewers: str | Sequence[str] = (),
    analysts: str | Sequence[str] = (),
    investigators: str | Sequence[str] = (),
    url: str | None = None,
    identity_header: str | None = None,
    proxy_secret_file: AnyPath | None = None,
) -> Iterator[Server]:
    """Serve a run's triage pages on 127.0.0.1 for as long as the block lasts. Port 0 takes any free one.

    `viewers` read, `analysts` also triage, and `investigators` also reveal names. Each gets a login link, and the log
    names them. If only `analysts` are given, and no `identity_header`, all of them are investigators.

    `url` is where a reverse proxy shows the pages. With `identity_header`, that header replaces the login links, in
    requests whose X-Molehunt-Proxy-Secret header equals the content of `proxy_secret_file`.
    """
    with require_extra("serve"):
        from molehunt.web.app import create_app
        from molehunt.web.auth import LOOPBACK, AuthMiddleware, list_origins
        from molehunt.web.authenticators import Authenticator, LinkAuthenticator, ProxyAuthenticator
        from molehunt.web.permissions import assign_roles
        from molehunt.web.server import run_server
        from molehunt.web.snapshot import SnapshotCache

    has_proxy_identity = identity_header is not None or proxy_secret_file is not None
    if has_proxy_identity and not (identity_header and proxy_secret_file and url):
        raise MolehuntError("Identity from a reverse proxy requires --identity-header, --proxy-secret-file and --url.")
    name_lists = ([names] if isinstance(names, str) else names for names in (viewers, analysts, investigators))
    roles = assign_roles(*name_lists, has_proxy_identity=has_proxy_identity)
    snapshots = SnapshotCache(Path(run))
    if port not in range(2**16):
        raise MolehuntError(f"Port {port} cannot be used. Choose one from 0 to 65535.")
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise MolehuntError(f"Port {port} cannot be used: {error}. Choose another with --port.") from error
    with listener:
        bound_port = listener.getsockname()[1]
        origins = list_origins(bound_port, url)
        authenticator: Authenticator = (
            ProxyAuthenticator(roles, origins[0], identity_header, Path(proxy_secret_file))
            if identity_header and proxy_secret_file
            else LinkAuthenticator(roles, origins[0], bound_port)
        )
        app = create_app(snapshots, AuthMiddleware(origins, authenticator), roles)
        with run_server(snapshots, app, listener) as wait:
            yield Server(bound_port, authenticator.links, wait, {name: role.value for name, role in roles.items()})
