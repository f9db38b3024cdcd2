"""The constraint types. A comparison with a missing value is not a violation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from molehunt.core.arrays import Bools, Floats


@dataclass(frozen=True, eq=False)
class Constraint:
    columns: list[int]

    def flag_violations(self, matrix: Floats) -> Bools:
        raise NotImplementedError

    def repair_cells(self, cells: Floats, real: Floats, rng: np.random.Generator) -> Floats:
        """Return valid values near the violating `cells`. They and `real` hold only `columns`, in that order."""
        raise NotImplementedError

    def format_rule(self, names: Sequence[str]) -> str:
        """Return the constraint as a phrase, given the `names` of all columns of the matrix."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class OneHotConstraint(Constraint):
    """At most one of `columns` holds its entry of `true_codes`, and at least `min_count` do."""

    true_codes: Floats
    min_count: int

    def flag_violations(self, matrix: Floats) -> Bools:
        counts = (matrix[:, self.columns] == self.true_codes).sum(axis=1)
        return (counts < self.min_count) | (counts > 1)

    def repair_cells(self, cells: Floats, real: Floats, rng: np.random.Generator) -> Floats:
        """Keep one of the set columns or, if none is set, draw one by its real frequency (the Gumbel-max trick)."""
        is_set = cells == self.true_codes
        weights = np.where(is_set.any(axis=1, keepdims=True), is_set, (real == self.true_codes).mean(axis=0))
        selected = (weights / rng.exponential(size=cells.shape)).argmax(axis=1)
        return np.where(np.arange(cells.shape[1]) == selected[:, None], self.true_codes, 1 - self.true_codes)

    def format_rule(self, names: Sequence[str]) -> str:
        quantifier = "exactly" if self.min_count else "at most"
        return f"{quantifier} one of {', '.join(names[column] for column in self.columns)} is set"


@dataclass(frozen=True, eq=False)
class PairConstraint(Constraint):
    """Two discrete columns hold one of the observed `pairs` of values, of shape (pairs, 2).

    It is a functional dependency if no two pairs have the same first value.
    """

    pairs: Floats

    def flag_violations(self, matrix: Floats) -> Bools:
        cells = matrix[:, self.columns]
        return ~np.isin(cells @ [1, 1j], self.pairs @ [1, 1j]) & ~np.isnan(cells).any(axis=1)

    def repair_cells(self, cells: Floats, real: Floats, rng: np.random.Generator) -> Floats:
        """Draw a real pair among those with the nearest first value."""
        real = real[~np.isnan(real).any(axis=1)]
        if not len(real):
            return cells
        real = real[real[:, 0].argsort(stable=True)]
        values, starts, counts = np.unique(real[:, 0], return_index=True, return_counts=True)
        nearest = ((values[1:] + values[:-1]) / 2).searchsorted(cells[:, 0])
        return real[starts[nearest] + rng.integers(counts[nearest])]

    def format_rule(self, names: Sequence[str]) -> str:
        first, second = (names[column] for column in self.columns)
        is_functional = len(np.unique(self.pairs[:, 0])) == len(self.pairs)
        return f"{first} determines {second}" if is_functional else f"{first} restricts {second}"


@dataclass(frozen=True, eq=False)
class OrderConstraint(Constraint):
    """The first column does not exceed the second."""

    def flag_violations(self, matrix: Floats) -> Bools:
        return matrix[:, self.columns[0]] > matrix[:, self.columns[1]]

    def repair_cells(self, cells: Floats, real: Floats, rng: np.random.Generator) -> Floats:
        """Swap the two values. Clipping would put a point mass on equality."""
        return cells[:, ::-1]

    def format_rule(self, names: Sequence[str]) -> str:
        return f"{names[self.columns[0]]} <= {names[self.columns[1]]}"


@dataclass(frozen=True, eq=False)
class LinearConstraint(Constraint):
    """The weighted sum of `columns`, or of their logarithms, is within `tolerance` of `total`."""

    weights: Floats
    total: float
    tolerance: float
    is_logarithmic: bool

    def flag_violations(self, matrix: Floats) -> Bools:
        return np.abs(self._compute_residuals(matrix[:, self.columns])) > self.tolerance

    def repair_cells(self, cells: Floats, real: Floats, rng: np.random.Generator) -> Floats:
        """Recompute the last column from the others."""
        correction = -self._compute_residuals(cells) / self.weights[-1]
        derived = cells[:, -1] * np.exp(correction) if self.is_logarithmic else cells[:, -1] + correction
        return np.column_stack([cells[:, :-1], derived])

    def format_rule(self, names: Sequence[str]) -> str:
        *terms, derived = (names[column] for column in self.columns)
        return f"{derived} is {'a product' if self.is_logarithmic else 'a linear function'} of {', '.join(terms)}"

    def _compute_residuals(self, cells: Floats) -> Floats:
        return (take_logarithm(cells) if self.is_logarithmic else cells) @ self.weights - self.total


def take_logarithm(cells: Floats) -> Floats:
    return np.log(np.where(cells > 0, cells, np.nan))


def flag_invalid_rows(matrix: Floats, constraints: Iterable[Constraint]) -> Bools:
    """Flag the rows of `matrix` that violate any of `constraints`."""
    matrix = np.asfortranarray(matrix)
    is_invalid = np.zeros(len(matrix), bool)
    for constraint in constraints:
        is_invalid |= constraint.flag_violations(matrix)
    return is_invalid


def select_constraints(
    constraints: Iterable[Constraint], matrix: Floats, max_violation_fraction: float
) -> list[Constraint]:
    """Return the `constraints` that at most `max_violation_fraction` of the rows of `matrix` violate."""
    matrix = np.asfortranarray(matrix)
    return [other for other in constraints if other.flag_violations(matrix).mean() <= max_violation_fraction]
