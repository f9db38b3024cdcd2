"""`molehunt forged`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import molehunt
from molehunt.cli.options import ConfigOption, OutputFileOption, SeedOption
from molehunt.cli.output import print_lines


def forged(
    real: Annotated[Path, Argument(metavar="REAL", help="A table of rows that are known to be real.")],
    suspect: Annotated[Path, Argument(metavar="SUSPECT", help="A table of the same columns.")],
    out: OutputFileOption,
    config: ConfigOption = None,
    seed: SeedOption = 0,
) -> None:
    """Score each row of SUSPECT for being machine-made."""
    with molehunt.show_progress():
        result = molehunt.forged(real, suspect, out, config=config, seed=seed)
    print_lines(result.verdict, f"Scores: {out}")
