"""Encodes the end of a short interval as its length: a generator cannot resolve two nearly equal timestamps."""

from collections.abc import Iterable
from dataclasses import dataclass
from graphlib import TopologicalSorter

import numpy as np

from molehunt.core.arrays import Floats
from molehunt.tabular.column_kinds import ColumnKinds
from molehunt.tabular.constraints.model import Constraint, OrderConstraint

MAX_LENGTH_DEVIATION = 0.3  # the standard deviation of the length, as a fraction of that of the end column


@dataclass(frozen=True)
class IntervalEncoding:
    """`start_columns` maps each end column to its start column, which may itself be an end."""

    start_columns: dict[int, int]

    @classmethod
    def fit(cls, rows: Floats, kinds: ColumnKinds, constraints: Iterable[Constraint]) -> IntervalEncoding:
        candidates = []
        for start, end in (other.columns for other in constraints if isinstance(other, OrderConstraint)):
            ends = rows[~np.isnan(rows[:, end]), end]
            lengths = ends - rows[~np.isnan(rows[:, end]), start]
            # Both comparisons are false if a start is missing. A positive mean length excludes cycles.
            is_short = lengths.mean() > 0 and lengths.std() < MAX_LENGTH_DEVIATION * ends.std()
            if is_short and (kinds[end] == "number" or kinds[start] == "whole"):
                candidates.append((lengths.std(), end, start))
        return cls({end: start for _, end, start in sorted(candidates, reverse=True)})  # the shortest is written last

    def encode_rows(self, rows: Floats) -> Floats:
        encoded = rows.copy()
        encoded[:, list(self.start_columns)] -= rows[:, list(self.start_columns.values())]
        return encoded

    def decode_rows(self, encoded: Floats) -> Floats:
        rows = encoded.copy()
        for column in TopologicalSorter({end: [start] for end, start in self.start_columns.items()}).static_order():
            if column in self.start_columns:
                rows[:, column] += rows[:, self.start_columns[column]]
        return rows
