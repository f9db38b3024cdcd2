"""`molehunt features`."""

from typing import Annotated

from typer import Option

import molehunt
from molehunt.cli.options import ClusterOption, ConfigOption, ExcludeOption, LogsArgument, OutputFileOption
from molehunt.cli.output import print_lines
from molehunt.cli.summaries import print_ingest_summary


def features(
    logs: LogsArgument,
    out: OutputFileOption,
    kind: Annotated[str, Option(metavar="day|week|session|event|windows|profile", help="The table.")] = "day",
    cutoff: Annotated[str | None, Option(metavar="TIME", help="A profile ends before this day or time.")] = None,
    window: Annotated[int | None, Option(metavar="DAYS", help="A profile covers only its last so many days.")] = None,
    exclude: ExcludeOption = None,
    cluster: ClusterOption = None,
    config: ConfigOption = None,
) -> None:
    """Write a feature table for your own models."""
    with molehunt.show_progress():
        result = molehunt.features(
            logs, out, kind=kind, cutoff=cutoff, window=window, exclude=exclude or (), cluster=cluster, config=config
        )
    print_ingest_summary(result.intake)
    print_lines(f"Wrote {result.table.height:,} rows of {result.table.width} columns to {out}")
