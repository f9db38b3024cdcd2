"""`molehunt notify`."""

from typing import Annotated

from typer import Exit, Option

import molehunt
from molehunt.cli.options import ConfigOption, RunArgument
from molehunt.cli.output import print_error, print_lines


def notify(
    run: RunArgument,
    config: ConfigOption = None,
    test: Annotated[bool, Option("--test", help="Send a test notification to each receiver instead.")] = False,
) -> None:
    """Send the notifications that a run has not delivered yet."""
    delivery = molehunt.notify(run, config=config, test=test)
    print_lines(f"Notifications sent: {delivery.sent_count:,}.")
    print_error(*delivery.notes)
    if delivery.notes:
        raise Exit(1)
