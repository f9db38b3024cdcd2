"""`molehunt events`."""

import molehunt
from molehunt.cli.options import ConfigOption, ExcludeOption, LogsArgument, OutputFileOption
from molehunt.cli.output import print_lines, print_table
from molehunt.cli.summaries import print_ingest_summary


def events(
    logs: LogsArgument, out: OutputFileOption, exclude: ExcludeOption = None, config: ConfigOption = None
) -> None:
    """Write the parsed logs, one row for each event."""
    with molehunt.show_progress():
        result = molehunt.events(logs, out, exclude=exclude or (), config=config)
    print_ingest_summary(result.intake)
    print_table(result.counts)
    print_lines(f"Wrote {result.counts['events'].sum():,} events to {out}")
