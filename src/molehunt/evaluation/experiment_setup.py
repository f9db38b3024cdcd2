"""Builds the train-test split on which methods are compared, with notes on rare classes and leakage."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from molehunt.core.arrays import Floats
from molehunt.core.errors import MolehuntError
from molehunt.core.settings import DateOrder
from molehunt.evaluation.encoded_split import EncodedSplit
from molehunt.evaluation.splits import encode_groups, split_by_group, split_by_time, split_stratified
from molehunt.evaluation.target_leakage import describe_target_leakage
from molehunt.formats.table_reader import Table
from molehunt.tabular.problem import build_problem

MIN_RELIABLE_TEST_ROWS = 20  # of one class
MAX_DUPLICATE_FRACTION = 0.05  # of the test rows


@dataclass(frozen=True)
class ExperimentSetup:
    target: str
    split: EncodedSplit
    split_description: str
    notes: tuple[str, ...]

    @property
    def summary(self) -> str:
        classes = self.split.classes
        row_count, column_count = self.split.training_rows.shape
        text = (
            f"Trained on {row_count:,} rows of {column_count:,} column{'s' * (column_count > 1)}, "
            f"and tested on {len(self.split.test_rows):,}: {self.split_description}."
        )
        if len(classes) == 2:
            return f"{text} Metrics are for the rarer class, {self.target} = {classes[1]}."
        return f"{text} Metrics are means over the classes." if classes else text


def build_experiment_setup(
    table: Table,
    target: str,
    *,
    time: str | None,
    group: str | None,
    ignore: Sequence[str],
    task: str | None,
    date_order: DateOrder | None,
    seed: int,
) -> ExperimentSetup:
    """Split `table`. The columns `time` and `group` only determine the split, and are not features."""
    target = table.resolve_column(target, "the target")
    time_columns = [] if time is None else [table.resolve_column(time, "--time")]
    group = None if group is None else table.resolve_column(group, "--group")
    if group == target:
        raise MolehuntError(f"{target} is the target, so the rows cannot be split by it.", table.name)
    ignore = [*ignore, *([group] if group else [])]
    problem = build_problem(table, target, ignore=ignore, split_columns=time_columns, task=task, date_order=date_order)
    strata = problem.target if problem.classes else np.zeros(len(problem.target), np.int64)
    groups = encode_groups(table.cells.get_column(group).gather(problem.record_indices)) if group else None
    if time_columns:
        is_test = split_by_time(problem.split_columns.to_series())
        description = f"the latest fifth by {time_columns[0]}"
    elif groups is not None:
        is_test = split_by_group(groups, strata, seed)
        description = f"a fifth of the {group} values, which training never sees"
    else:
        is_test = split_stratified(strata, seed)
        description = f"a random fifth{' of each class' if problem.classes else ''}"
    is_training = ~is_test
    if time_columns and groups is not None:
        test_groups = groups[is_test][split_by_group(groups[is_test], strata[is_test], seed, 0.5)]
        is_training &= ~np.isin(groups, test_groups)
        is_test &= np.isin(groups, test_groups)
        description += f", for half of the {group} values, which training never sees"
    split = EncodedSplit.from_problem(problem, is_training, is_test, groups)
    leakage_notes = [] if time_columns or group else _describe_leakage(split)
    notes = (*describe_target_leakage(problem, target), *problem.notes, *_describe_rare_classes(split), *leakage_notes)
    return ExperimentSetup(target, split, description, notes)


def _describe_rare_classes(split: EncodedSplit) -> list[str]:
    if not split.classes:
        return []
    training_counts, test_counts = (
        np.bincount(target, minlength=len(split.classes)) for target in (split.training_target, split.test_target)
    )
    is_rare = (test_counts > 0) & (test_counts < MIN_RELIABLE_TEST_ROWS)
    masks = {
        "No training row has these classes, so no learner can predict them": (training_counts == 0) & (test_counts > 0),
        "No test row has these classes, so they count in no metric": test_counts == 0,
        f"Under {MIN_RELIABLE_TEST_ROWS} test rows have these classes, so metrics are imprecise": is_rare,
    }
    return [f"{text}: {', '.join(np.array(split.classes)[mask])}." for text, mask in masks.items() if mask.any()]


def _describe_leakage(split: EncodedSplit) -> list[str]:
    """Return notes on what makes a random split overestimate quality: a time column, and duplicate rows."""
    notes = [
        f"Rows were split at random. If the model is to predict later rows, give --time {column.name}."
        for column in split.encoder.columns
        if column.is_time
    ][:1]
    duplicate_count = _hash_rows(split.test_rows).is_in(_hash_rows(split.training_rows).implode()).sum()
    if duplicate_count > MAX_DUPLICATE_FRACTION * len(split.test_rows):
        notes.append(
            f"{duplicate_count:,} test rows equal a training row. If they are repeated records, remove the repeats."
        )
    return notes


def _hash_rows(matrix: Floats) -> pl.Series:
    return pl.DataFrame(matrix, orient="row").hash_rows()
