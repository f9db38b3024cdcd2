"""A table as a supervised learning problem: the target, the feature columns, and notes on what was excluded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from molehunt.core.arrays import Ints
from molehunt.core.errors import MolehuntError
from molehunt.core.settings import DateOrder
from molehunt.formats.dates import TIME
from molehunt.formats.table_reader import Table
from molehunt.tabular.column_kinds import Task
from molehunt.tabular.encoder import diagnose_unusable_column
from molehunt.tabular.type_inference import parse_columns

MAX_NUMERIC_CLASS_COUNT = 10
MAX_CLASS_COUNT = 100
MAX_LISTED_COLUMNS = 12


@dataclass(frozen=True)
class Problem:
    """`target` holds regression values, or indices into `classes` (most frequent first; empty in regression).

    `record_indices` maps each row to its row in the table. `split_columns` are used only to split the rows.
    """

    features: pl.DataFrame
    target: NDArray[Any]
    classes: tuple[str, ...]
    record_indices: Ints
    split_columns: pl.DataFrame
    notes: tuple[str, ...] = ()

    @property
    def task(self) -> Task:
        return "classification" if self.classes else "regression"


def build_problem(
    table: Table,
    target: str,
    *,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    split_columns: Sequence[str] = (),
    task: str | None = None,
    date_order: DateOrder | None = None,
) -> Problem:
    """Without `task`, a numeric target with over MAX_NUMERIC_CLASS_COUNT distinct values means regression.

    The columns in `keep` stay features even if they are constant or id-like.
    """
    if task not in (None, "classification", "regression"):
        raise MolehuntError(f"task must be classification or regression, not {task!r}.")
    target = table.resolve_column(target, "the target")
    if target in split_columns:
        raise MolehuntError(f"{target} is the target, so the rows cannot be split by it.", table.name)
    ignored = {table.resolve_column(name, "--ignore") for name in ignore} - {target, *split_columns}
    values = parse_columns(table, (name for name in table.cells.columns if name not in ignored), date_order)
    has_target = values.get_column(target).alias("").is_not_null()
    notes = list(table.notes)
    if not has_target.all():
        notes.append(f"Rows left out for having no {target}: {(~has_target).sum():,}.")
    values = values.filter(has_target)
    encoded_target, classes = encode_target(values.get_column(target), task, table.name)

    candidates = [column for column in values if column.name not in (target, *split_columns)]
    exclusions = {
        column.name: reason
        for column in candidates
        if column.name not in keep and (reason := diagnose_unusable_column(column))
    }
    notes += _describe_exclusions(exclusions)
    features = pl.DataFrame([column for column in candidates if column.name not in exclusions])
    if not features.width:
        raise MolehuntError(" ".join([f"has no column from which to learn {target}.", *notes]), table.name)
    split_values = pl.DataFrame([values.get_column(name) for name in dict.fromkeys(split_columns)])
    record_indices = has_target.arg_true().to_numpy().astype(np.int64)
    return Problem(features, encoded_target, classes, record_indices, split_values, tuple(notes))


def encode_target(values: pl.Series, task: str | None, file: str) -> tuple[NDArray[Any], tuple[str, ...]]:
    """Return class indices and class names, or for regression the values and an empty tuple."""
    name = values.name
    distinct_count = values.n_unique()
    is_numeric = values.dtype.is_numeric()
    values = values.alias("class")
    if values.dtype == TIME:
        raise MolehuntError(f"the target {name} holds dates. Name a column of classes or numbers.", file)
    if distinct_count < 2:
        content = f"only one class, {_format_class(values[0])}" if distinct_count else "no values"
        raise MolehuntError(f"the target {name} has {content}. A model needs rows of two classes at least.", file)
    if task == "regression" and not is_numeric:
        raise MolehuntError(f"the target {name} is not numbers, as regression needs. Use --task classification.", file)
    if task == "regression" or (task is None and is_numeric and distinct_count > MAX_NUMERIC_CLASS_COUNT):
        return values.to_numpy(), ()
    if distinct_count > MAX_CLASS_COUNT:
        remedy = "Use --task regression." if is_numeric else "Name another column, or merge classes."
        raise MolehuntError(
            f"the target {name} has {distinct_count:,} classes, and the limit is {MAX_CLASS_COUNT}. {remedy}", file
        )
    classes = values.value_counts().sort("count", "class", descending=[True, False])["class"]
    codes = values.replace_strict(classes, range(distinct_count), return_dtype=pl.Int64)
    return codes.to_numpy(), tuple(_format_class(value) for value in classes)


def _describe_exclusions(exclusions: Mapping[str, str]) -> list[str]:
    notes = []
    for reason in sorted(set(exclusions.values())):
        names = [name for name in exclusions if exclusions[name] == reason]
        suffix = f" and {len(names) - MAX_LISTED_COLUMNS:,} more" if len(names) > MAX_LISTED_COLUMNS else ""
        notes.append(f"Left out as {reason}: {', '.join(names[:MAX_LISTED_COLUMNS])}{suffix}.")
    return notes


def _format_class(value: str | float) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else value
