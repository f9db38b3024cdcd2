"""`molehunt compare`."""

from typing import Annotated

from typer import Context, Option

import molehunt
from molehunt.cli import options
from molehunt.cli.output import print_lines, print_table


def compare(
    context: Context,
    table: options.TableArgument,
    target: options.TargetOption,
    out: options.OutputDirectoryOption,
    learners: Annotated[
        str | None, Option(metavar="A,B", help="Names, or all. Default: random-forest,xgboost,lightgbm.")
    ] = None,
    augmenters: Annotated[str | None, Option(metavar="X,Y", help="Names, or all. Default: none,ros,smote.")] = None,
    time: Annotated[str | None, Option(metavar="COL", help="Test on the latest rows by this column.")] = None,
    group: Annotated[
        str | None, Option(metavar="COL", help="Test on values of this column that training lacks.")
    ] = None,
    ignore: options.IgnoreOption = None,
    task: options.TaskOption = None,
    cluster: options.ClusterOption = None,
    config: options.ConfigOption = None,
    seed: options.SeedOption = 0,
    device: options.DeviceOption = None,
) -> None:
    """Find which learner and augmenter suit a table. Run again, it resumes."""
    import polars as pl

    with molehunt.show_progress():
        result = molehunt.compare(**options.collect_arguments(context))
    print_lines(*result.notes, "")
    with pl.Config(float_precision=3):
        print_table(result.results.filter(pl.col("note").is_null()).drop("note"))
    for learner, augmenter, note in result.results["learner", "augmenter", "note"].drop_nulls().rows():
        print_lines(f"{learner}+{augmenter} could not run. {note}")
    print_lines("", result.verdict, f"Report: {result.report}")
