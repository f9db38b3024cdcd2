"""`molehunt forget`."""

from typing import Annotated

from typer import Option

import molehunt
from molehunt.cli.options import RunArgument
from molehunt.cli.output import print_lines


def forget(
    run: RunArgument,
    user: Annotated[str | None, Option(metavar="NAME", help="A user: any account, full name or pseudonym.")] = None,
    before: Annotated[str | None, Option(metavar="DAY", help="The first day to keep.")] = None,
) -> None:
    """Erase a user, or old days, from everything in a run."""
    with molehunt.show_progress():
        result = molehunt.forget(run, user=user, before=before)
    print_lines(f"Erased {result.events:,} events and {result.alerts:,} alerts. What remains has been scored again.")
    if result.untouched:
        paths = ", ".join(map(str, result.untouched))
        print_lines(f"Molehunt did not write these, and has not looked into them: {paths}")
