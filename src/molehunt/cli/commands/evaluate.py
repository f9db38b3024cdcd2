"""`molehunt evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import molehunt
from molehunt.cli.options import LABELS_OPTION, ConfigOption, RunArgument
from molehunt.cli.output import print_lines, print_table


def evaluate(
    run: RunArgument,
    labels: Annotated[Path, LABELS_OPTION],
    since: Annotated[str | None, Option(metavar="DAY", help="The first day to evaluate.")] = None,
    until: Annotated[str | None, Option(metavar="DAY", help="Evaluate only the days before this one.")] = None,
    config: ConfigOption = None,
) -> None:
    """Measure a run against labels."""
    result = molehunt.evaluate(run, labels, since=since, until=until, config=config)
    quality = result.quality
    print_lines(f"Attacks caught: {quality.caught} of {quality.attacks}")
    if quality.unmatched_labels:
        print_lines(
            f"Labels that match no scored user-day: {quality.unmatched_labels:,}, listed in unmatched.csv",
            f"Attacks not counted, because none of their labels matches: {quality.unmatched_attacks:,}",
        )
    print_lines(f"False alerts: {quality.false_alerts} of {quality.alerts} alerts")
    if quality.median_delay_days is not None:
        print_lines(f"Median delay: {quality.median_delay_days:g} days")
    print_lines(f"Average precision: {quality.average_precision:.4f}")
    print_lines(f"ROC AUC: {quality.roc_auc:.4f}, over {quality.user_days:,} user-days", "")
    print_table(quality.by_scenario)
    print_lines("", f"Tables and plots: {result.folder}")
