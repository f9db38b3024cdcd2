"""The command line: argument parsing and output around the public functions."""

import gc
import signal
import sys
import traceback

from molehunt.cli.app import app
from molehunt.cli.output import print_error
from molehunt.core.control_characters import escape_control_characters
from molehunt.core.errors import MolehuntError

EXIT_BAD_INPUT = 2
EXIT_INTERNAL_ERROR = 3


def main() -> None:
    """Run the command in `sys.argv`, and convert an exception to a message and an exit status."""
    # SIGTERM unwinds the stack as Ctrl-C does, so that staging directories are removed.
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))
    gc.set_threshold(100_000)  # the data is in arrays, so frequent cycle collection only slows the imports
    try:
        app(prog_name="molehunt")
    except (MolehuntError, OSError) as error:
        print_error(*_format_error(error))
        sys.exit(EXIT_BAD_INPUT)
    except Exception:
        print_error(*traceback.format_exc().rstrip().split("\n"))
        print_error("This is a fault in Molehunt, not in your input. Please report it with the lines above.")
        sys.exit(EXIT_INTERNAL_ERROR)


def _format_error(error: Exception) -> list[str]:
    """Return the lines of the message. All but the first are indented, so that none passes for other output."""
    message = str(error)
    if isinstance(error, MolehuntError) and error.file:
        message = message.replace(str(error.file), escape_control_characters(str(error.file)))
    first_line, *other_lines = message.split("\n")
    return [f"Error: {first_line}", *(f"  {line}".rstrip() for line in other_lines)]
