"""Standardisation and one-hot encoding of an encoded matrix, for neural networks and nearest-neighbour searches."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from molehunt.core.arrays import Floats, Floats32, Ints
from molehunt.tabular.column_kinds import ColumnKinds, build_category_mask

MAX_ONE_HOT_LEVELS = 50  # per category; rarer levels share one column
MAX_Z_SCORE = 1e6  # keeps every value finite in float32
MAX_SINH_ARGUMENT = 50

# Field name to tensor name in saved models.
STORED_NAMES = {
    "numeric_indices": "numbers",
    "means": "centre",
    "stds": "spread",
    "nullable_indices": "gappy",
    "category_indices": "categories",
    "levels": "levels",
    "level_counts": "counts",
    "apply_asinh": "squash",
}


@dataclass(frozen=True)
class Scaler:
    """Outputs z-scores, then a missing-value indicator per nullable column, then a one-hot block per category.

    A block has a column for each frequent level, missing included, and a last one for the rare levels. An unseen level
    is all zeros. `apply_asinh` compresses the z-scores, so that one huge count cannot dominate the other inputs.
    """

    numeric_indices: Ints
    means: Floats
    stds: Floats
    nullable_indices: Ints  # into numeric_indices
    category_indices: Ints
    levels: Floats  # the codes of all categories, concatenated; most frequent first within each
    level_counts: Ints
    apply_asinh: bool

    @classmethod
    def fit(cls, matrix: Floats, kinds: ColumnKinds | None, *, apply_asinh: bool = True) -> Scaler:
        is_category = build_category_mask(kinds, matrix.shape[1])
        values = matrix[:, ~is_category]
        is_present = ~np.isnan(values)
        value_counts = np.maximum(is_present.sum(axis=0), 1)
        means = np.sum(values, axis=0, where=is_present) / value_counts
        stds = np.sqrt(np.sum((values - means) ** 2, axis=0, where=is_present) / value_counts)
        stds[stds <= 1e-12 * np.abs(means)] = 1
        levels = [_sort_by_frequency(column) for column in matrix[:, is_category].T]
        return cls(
            np.flatnonzero(~is_category),
            means,
            stds,
            np.flatnonzero(~is_present.all(axis=0)),
            np.flatnonzero(is_category),
            np.concatenate([np.empty(0), *levels]),
            np.array([len(column_levels) for column_levels in levels], np.int64),
            apply_asinh,
        )

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[Any]]) -> Scaler:
        fields: dict[str, Any] = {name: arrays[stored_name] for name, stored_name in STORED_NAMES.items()}
        fields["apply_asinh"] = bool(fields["apply_asinh"].item())
        return cls(**fields)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {stored_name: np.array(getattr(self, name), ndmin=1) for name, stored_name in STORED_NAMES.items()}

    @property
    def one_hot_slices(self) -> list[slice]:
        """The output columns of each category."""
        boundaries = np.cumsum([self._missing_slice.stop, *self._block_widths]).tolist()
        return [slice(start, end) for start, end in pairwise(boundaries)]

    @property
    def width(self) -> int:
        return len(self.numeric_indices) + len(self.nullable_indices) + int(self._block_widths.sum())

    def transform(self, matrix: Floats) -> Floats32:
        """Map (rows, columns) to (rows, width)."""
        scaled = np.zeros((len(matrix), self.width), np.float32)
        values = matrix.take(self.numeric_indices, axis=1)
        values -= self.means
        values /= self.stds
        is_missing = np.isnan(values)
        values[is_missing] = 0
        np.clip(values, -MAX_Z_SCORE, MAX_Z_SCORE, out=values)
        # arcsinh runs in float64: the float32 kernels round differently on each CPU, which would reorder neighbours.
        scaled[:, : len(self.numeric_indices)] = np.arcsinh(values, out=values) if self.apply_asinh else values
        scaled[:, self._missing_slice] = is_missing[:, self.nullable_indices]
        for column_index, levels, block in self._list_categories():
            codes = matrix[:, column_index]
            order = np.argsort(levels)
            ranks = order[np.minimum(np.searchsorted(levels[order], codes), len(levels) - 1)]
            seen_rows = np.flatnonzero((levels[ranks] == codes) | (np.isnan(levels[ranks]) & np.isnan(codes)))
            scaled[seen_rows, block.start + np.minimum(ranks[seen_rows], MAX_ONE_HOT_LEVELS)] = 1
        return scaled

    def inverse_transform(self, scaled: Floats32, rng: np.random.Generator) -> Floats:
        """Map (rows, width) to (rows, columns). A block takes its argmax; the shared column samples a rare level."""
        matrix = np.empty((len(scaled), len(self.numeric_indices) + len(self.category_indices)))
        values = scaled[:, : len(self.numeric_indices)].astype(np.float64)
        if self.apply_asinh:
            values = np.sinh(np.clip(values, -MAX_SINH_ARGUMENT, MAX_SINH_ARGUMENT))
        values = values * self.stds + self.means
        is_missing = scaled[:, self._missing_slice] > 0.5
        values[:, self.nullable_indices] = np.where(is_missing, np.nan, values[:, self.nullable_indices])
        matrix[:, self.numeric_indices] = values
        for column_index, levels, block in self._list_categories():
            ranks = scaled[:, block].argmax(axis=1)
            if len(levels) > MAX_ONE_HOT_LEVELS:
                rare_ranks = rng.integers(MAX_ONE_HOT_LEVELS, len(levels), len(ranks))
                ranks = np.where(ranks < MAX_ONE_HOT_LEVELS, ranks, rare_ranks)
            matrix[:, column_index] = levels[ranks]
        return matrix

    def sum_by_source_column(self, weights: Floats32) -> Floats:
        """Sum (rows, width) `weights`, such as attention, to (rows, columns) by the input column of each output."""
        source_indices = [
            self.numeric_indices,
            self.numeric_indices[self.nullable_indices],
            self.category_indices.repeat(self._block_widths),
        ]
        return weights @ np.eye(len(self.numeric_indices) + len(self.category_indices))[np.concatenate(source_indices)]

    @property
    def _missing_slice(self) -> slice:
        return slice(len(self.numeric_indices), len(self.numeric_indices) + len(self.nullable_indices))

    @property
    def _block_widths(self) -> Ints:
        return np.minimum(self.level_counts, MAX_ONE_HOT_LEVELS + 1)

    def _list_categories(self) -> list[tuple[int, Floats, slice]]:
        levels = np.split(self.levels, np.cumsum(self.level_counts))[:-1]
        return list(zip(self.category_indices.tolist(), levels, self.one_hot_slices, strict=True))


def _sort_by_frequency(codes: Floats) -> Floats:
    levels, counts = np.unique(codes, return_counts=True)
    return levels[np.argsort(-counts, kind="stable")]
