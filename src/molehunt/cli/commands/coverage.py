"""`molehunt coverage`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import molehunt
from molehunt.cli.options import RunArgument, SeedOption
from molehunt.cli.output import print_lines, print_table


def coverage(
    run: RunArgument,
    out: Annotated[Path | None, Option(metavar="FILE", help="Also write the attacks: .csv or .parquet.")] = None,
    seed: SeedOption = 0,
) -> None:
    """List the threats that a run's logs can show, and measure from which size each kind of attack is caught."""
    with molehunt.show_progress():
        result = molehunt.measure_coverage(run, out=out, seed=seed)
    print_lines("Visible with these logs:")
    print_lines(*(f"  {name}: {text}" for name, text in result.threats.filter("visible")["threat", "seen_by"].rows()))
    print_lines("", "Not visible, and what would reveal each:")
    print_lines(*(f"  {name}: {text}" for name, text in result.threats.remove("visible")["threat", "missing"].rows()))
    print_lines("")
    if result.attacks.height:
        import polars as pl

        print_table(pl.DataFrame([_format_row(row) for row in result.attacks.iter_rows(named=True)]))
    print_lines(*result.notes)
    if out:
        print_lines(f"Wrote the table to {out}")


def _format_row(row: dict[str, Any]) -> dict[str, str]:
    size = f"{row['days']} day{'s' * (row['days'] != 1)}"
    if row["accesses_per_day"]:
        size = f"{row['accesses_per_day']:,} a day for {size}"
    results = {"caught": f"caught from {size}", "missed": f"missed even at {size}", "not built": "not built"}
    return {
        "channel": row["channel"],
        "attack": row["attack"],
        "result": results[row["outcome"]],
        "trials caught": f"{row['caught']} of {row['trials']}" if row["trials"] else "",
        "first alert": f"day {row['days_to_alert']:g}" if row["days_to_alert"] else "",
    }
