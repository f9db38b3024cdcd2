"""`molehunt simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import molehunt
from molehunt.cli.options import SeedOption
from molehunt.cli.output import print_lines


def simulate(
    out: Annotated[Path, Argument(metavar="OUT", help="A new or empty directory.")],
    users: Annotated[int, Option(metavar="N", help="The number of users.")] = 200,
    days: Annotated[int, Option(metavar="N", help="The number of calendar days.")] = 140,
    attacks: Annotated[
        int | None, Option(metavar="N", help="Attacks of each scenario. Default: one for each 500 users.")
    ] = None,
    logs: Annotated[str, Option(metavar="cert|microsoft-365|file-access|osquery", help="The log format.")] = "cert",
    seed: SeedOption = 0,
) -> None:
    """Write labelled logs of an invented organisation."""
    with molehunt.show_progress():
        result = molehunt.simulate(out, users=users, days=days, attacks=attacks, logs=logs, seed=seed)
    print_lines(f"Wrote {result.events:,} events with {result.insiders.height} attacks to {out}")
