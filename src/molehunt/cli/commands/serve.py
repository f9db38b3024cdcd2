"""`molehunt serve`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

import molehunt
from molehunt.cli.options import RunArgument
from molehunt.cli.output import print_lines


def serve(
    run: RunArgument,
    port: Annotated[int, Option(metavar="N", help="The port on 127.0.0.1. 0 takes any free one.")] = 8642,
    viewer: Annotated[list[str] | None, Option(metavar="NAME", help="Who may read. Repeatable.")] = None,
    analyst: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Who may also triage, and reveal names if no other role is used. Default: you."),
    ] = None,
    investigator: Annotated[list[str] | None, Option(metavar="NAME", help="Who may also reveal names.")] = None,
    url: Annotated[str | None, Option(metavar="ADDRESS", help="The public URL of a reverse proxy.")] = None,
    identity_header: Annotated[
        str | None, Option(metavar="NAME", help="The proxy's header with the authenticated name, instead of links.")
    ] = None,
    proxy_secret_file: Annotated[
        Path | None, Option(metavar="FILE", help="The secret that the proxy sends as X-Molehunt-Proxy-Secret.")
    ] = None,
) -> None:
    """Triage a run's cases in the browser."""
    with (
        molehunt.serve(
            run,
            port=port,
            viewers=viewer or (),
            analysts=analyst or (),
            investigators=investigator or (),
            url=url,
            identity_header=identity_header,
            proxy_secret_file=proxy_secret_file,
        ) as server,
        suppress(KeyboardInterrupt),
    ):
        if identity_header:
            print_lines(f"Listening on port {server.port} for the proxy at {url}.")
        else:
            for name, link in server.links.items():
                print_lines(f"Login link for {name}: {link}")
            print_lines("Whoever has a link can see the cases.")
        roles = ", ".join(f"{name} ({role})" for name, role in server.roles.items())
        print_lines(f"Roles: {roles}. Press Ctrl-C to stop.")
        server.wait()
