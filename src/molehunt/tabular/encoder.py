"""Reversible encoding of a table's values as a float matrix, the input of all learners and augmenters.

Polars treats a column name such as * or ^a$ as a pattern, so each series is renamed before any operation.
"""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from molehunt.core.arrays import Floats
from molehunt.formats.dates import TIME
from molehunt.tabular.column_kinds import ColumnKind

MICROSECONDS_PER_DAY = 86_400e6
MAX_CATEGORY_LEVELS = 1000  # per column; rarer levels are encoded as missing

MIN_DISTINCT_IDS = 20
MIN_ID_UNIQUE_FRACTION = 0.9
ID_NAME_PATTERN = r"(?:^|_)(?:id|uuid|guid)$|^(?:user|user_?name|user_?id|employee|account|e_?mail|index|unnamed_0)$"


@dataclass(frozen=True)
class ColumnEncoder:
    """A category is encoded as its index in `levels` (most frequent first), and a time as days since 1970."""

    name: str
    kind: ColumnKind
    levels: tuple[str, ...] = ()
    is_time: bool = False

    @classmethod
    def fit(cls, values: pl.Series) -> ColumnEncoder:
        if values.dtype == pl.String:
            counts = values.alias("level").drop_nulls().value_counts().sort("count", "level", descending=[True, False])
            return cls(values.name, "category", tuple(counts["level"].head(MAX_CATEGORY_LEVELS)))
        numbers = _to_floats(values)
        return cls(values.name, "whole" if (numbers == numbers.round()).all() else "number", (), values.dtype == TIME)

    def encode(self, values: pl.Series) -> pl.Series:
        if self.kind != "category":
            return _to_floats(values)
        return values.alias("").cast(pl.Enum(self.levels), strict=False).to_physical().cast(pl.Float64)

    def decode(self, numbers: Floats) -> pl.Series:
        values = pl.Series(numbers, nan_to_null=True)
        if self.kind == "category":
            values = pl.Series(self.levels, dtype=pl.String).gather(values.cast(pl.Int64))
        return (_to_timestamps(values) if self.is_time else values).alias(self.name)


@dataclass(frozen=True)
class Encoder:
    """Fit it on training rows only. A level that they lack is then encoded as missing, as it is at prediction time."""

    columns: tuple[ColumnEncoder, ...]

    @classmethod
    def fit(cls, values: pl.DataFrame) -> Encoder:
        return cls(tuple(ColumnEncoder.fit(column) for column in values))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def kinds(self) -> tuple[ColumnKind, ...]:
        return tuple(column.kind for column in self.columns)

    def encode(self, values: pl.DataFrame) -> Floats:
        """Return a (rows, columns) matrix."""
        encoded = {
            str(index): column.encode(values.get_column(column.name)) for index, column in enumerate(self.columns)
        }
        return pl.DataFrame(encoded).to_numpy(order="c", writable=True)

    def decode(self, matrix: Floats) -> pl.DataFrame:
        return pl.DataFrame([column.decode(np.array(matrix[:, index])) for index, column in enumerate(self.columns)])


def diagnose_unusable_column(values: pl.Series) -> str | None:
    """Return "constant", "id-like" (a model would memorise rows by it), or None for a usable feature."""
    present = values.alias("").drop_nulls()
    distinct_count = present.n_unique()
    if distinct_count + values.has_nulls() < 2:
        return "constant"
    is_integer = values.dtype.is_numeric() and (present == present.round()).all()
    if distinct_count < MIN_DISTINCT_IDS or not (is_integer or values.dtype == pl.String):
        return None
    name = convert_to_snake_case(values.name)
    if re.search(ID_NAME_PATTERN, name):
        return "id-like"
    if not is_integer:
        return "id-like" if distinct_count > MIN_ID_UNIQUE_FRACTION * len(present) else None
    if distinct_count < len(present):
        return None
    # A row counter's values are dense; those of a sample of its rows are still sorted.
    is_counter = np.ptp(present.to_numpy()) < 2 * distinct_count or present.is_sorted()
    return "id-like" if is_counter or re.search(r"_(?:no|nr|number|key)$", name) else None


def convert_to_snake_case(name: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).lower().strip("_")


def _to_floats(values: pl.Series) -> pl.Series:
    values = values.alias("")
    return values.to_physical() / MICROSECONDS_PER_DAY if values.dtype == TIME else values.cast(pl.Float64)


def _to_timestamps(days: pl.Series) -> pl.Series:
    """Round to milliseconds, the precision of a float64 number of days."""
    return ((days * (MICROSECONDS_PER_DAY / 1000)).round().cast(pl.Int64) * 1000).cast(TIME)
