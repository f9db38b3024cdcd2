"""`molehunt synthesize`."""

from typing import Annotated

from typer import Option

import molehunt
from molehunt.cli.options import ConfigOption, DeviceOption, OutputFileOption, SeedOption, TableArgument
from molehunt.cli.output import print_lines

MAX_PRINTED_RULES = 10


def synthesize(
    table: TableArgument,
    out: OutputFileOption,
    method: Annotated[
        str, Option(metavar="NAME", help="gaussian-copula, cart, tvae, ctgan or copula-gan.")
    ] = "gaussian-copula",
    rows: Annotated[int | None, Option(metavar="N", help="Default: as many as the table has.")] = None,
    target: Annotated[str | None, Option(metavar="COL", help="Fit each class of this column separately.")] = None,
    of_class: Annotated[
        str | None, Option("--class", metavar="VALUE", help="Sample only this class of --target.")
    ] = None,
    config: ConfigOption = None,
    seed: SeedOption = 0,
    device: DeviceOption = None,
) -> None:
    """Write synthetic rows like those of a table, and measure their similarity."""
    with molehunt.show_progress():
        result = molehunt.synthesize(
            table, out, method=method, rows=rows, target=target, of_class=of_class, config=config, seed=seed
        )
    scores = (f"{name:14}{description}" for name, description in result.describe_scores().items())
    summary = f"Wrote {result.table.height:,} rows to {out}"
    pairs = ["", "The pairs of columns that differ most:", *(f"  {pair}" for pair in result.worst_pairs)]
    rules = ["", f"Rules of the real table: {len(result.rules):,}", *(f"  {rule}" for rule in result.rules)]
    details = [*(pairs if result.worst_pairs else []), *rules[: MAX_PRINTED_RULES + 2]]
    print_lines(*result.notes, result.verdict, "", *scores, *details, "", summary, f"Report: {result.report}")
