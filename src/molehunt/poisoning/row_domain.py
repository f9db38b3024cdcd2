"""The rows that an attacker can write: editable columns, typical values, and dependent columns kept consistent."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse.csgraph import connected_components

from molehunt.core.arrays import Bools, Floats, Ints
from molehunt.core.errors import MolehuntError
from molehunt.poisoning.triggers import Condition, Trigger, format_pattern
from molehunt.poisoning.value_index import MAX_UNORDERED_VALUES
from molehunt.tabular.constraints.discovery import find_constraints
from molehunt.tabular.constraints.model import Constraint, OrderConstraint
from molehunt.tabular.constraints.repair import copy_violated_columns
from molehunt.tabular.encoder import Encoder

MIN_TYPICAL_COUNT = 5  # of a category, or of a discrete number
TAIL_FRACTION = 0.01  # of an ordered column at each end, where corrupt values and sentinel codes lie
MIN_CORRUPT_DISTANCE = 10  # from the typical range, in its widths
NEAREST_DONOR_COUNT = 20


@dataclass(frozen=True, eq=False)
class RowDomain:
    """`matrix` holds genuine rows. `is_typical` flags its cells that a trigger may use: no outlier, typo or gap.

    `components` labels each column, equally for those that `constraints` connect.
    """

    matrix: Floats
    encoder: Encoder
    constraints: list[Constraint]
    components: Ints
    is_unlocked: Bools
    is_ordered: Bools
    is_typical: Bools

    @classmethod
    def from_matrix(cls, matrix: Floats, encoder: Encoder, is_unlocked: Bools | None = None) -> RowDomain:
        column_count = matrix.shape[1]
        constraints = find_constraints(matrix, encoder.kinds, include_numeric_pairs=True)
        adjacency = np.zeros((column_count, column_count), bool)
        for constraint in constraints:
            adjacency[constraint.columns[0], constraint.columns] = True
        is_ordered = np.zeros(column_count, bool)
        is_typical = np.zeros(matrix.shape, bool)
        for column, cells in enumerate(matrix.T):
            values, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
            is_ordered[column] = encoder.kinds[column] != "category" and len(values) > MAX_UNORDERED_VALUES
            if is_ordered[column]:
                low = np.nanquantile(cells, TAIL_FRACTION, method="higher")
                high = np.nanquantile(cells, 1 - TAIL_FRACTION, method="lower")
                is_typical[:, column] = (cells >= low) & (cells <= high)
            else:
                is_typical[:, column] = (counts[codes] >= MIN_TYPICAL_COUNT) & ~np.isnan(cells)
        is_unlocked = np.ones(column_count, bool) if is_unlocked is None else is_unlocked
        components = connected_components(adjacency, directed=False)[1]
        return cls(matrix, encoder, constraints, components, is_unlocked, is_ordered, is_typical)

    @property
    def is_editable(self) -> Bools:
        """Flags the unlocked columns that have two typical values, and that no locked column determines."""
        is_editable = self.is_unlocked & [len(set(self.get_typical_cells(c))) > 1 for c in range(len(self.components))]
        for constraint in self.constraints:
            if not isinstance(constraint, OrderConstraint) and not self.is_unlocked[constraint.columns].all():
                is_editable[constraint.columns] = False
        return is_editable

    def get_typical_cells(self, column: int) -> Floats:
        return self.matrix[self.is_typical[:, column], column]

    def build_trigger(self, candidates: Iterable[Condition], max_column_count: int) -> DomainTrigger:
        """Take `candidates` in order, except those that no genuine row combines with a dependent one already taken."""
        conditions: list[Condition] = []
        for candidate in candidates:
            dependent = self.select_dependent_conditions([*conditions, candidate], candidate.column)
            if len(conditions) < max_column_count and flag_matching_rows(self.matrix, dependent).any():
                conditions.append(candidate)
        return DomainTrigger(tuple(conditions), self)

    def validate_trigger(self, trigger: Trigger) -> DomainTrigger:
        """Return a user's `trigger` in this domain. Raise if its values contradict each other or a locked column."""
        bound = DomainTrigger(trigger.conditions, self)
        triggered = bound.apply_to(self.matrix)
        is_valid = flag_matching_rows(triggered, trigger.conditions)
        for constraint in self.constraints:
            if set(constraint.columns) <= set(trigger.columns):
                is_valid &= ~constraint.flag_violations(triggered)
        if not is_valid.any():
            raise MolehuntError(
                f"No valid row has {format_pattern(trigger.to_pattern(self.encoder))}: these columns depend on each "
                "other, or on a locked column. Change the pattern."
            )
        return bound

    def select_dependent_conditions(self, conditions: Sequence[Condition], column: int) -> list[Condition]:
        return [other for other in conditions if self.components[other.column] == self.components[column]]

    def repair_rows(self, rows: Floats, donors: Floats, is_writable: Bools) -> Bools:
        """Repair `rows` in place from `donors`, and return which rows stay invalid."""
        return copy_violated_columns(rows, donors, self.constraints, is_writable)


@dataclass(frozen=True)
class DomainTrigger(Trigger):
    """A trigger that leaves each row valid in `domain`, and writes a range as a different value in each row."""

    domain: RowDomain = field(repr=False, compare=False)

    def apply_to(self, matrix: Floats) -> Floats:
        """Return a copy of `matrix` with the trigger. A row whose locked columns contradict it is left unchanged."""
        domain = self.domain
        rng = np.random.default_rng(0)
        triggered = matrix.copy()
        is_invalid = np.zeros(len(matrix), bool)
        for component in np.unique(domain.components[self.columns]):
            conditions = [other for other in self.conditions if domain.components[other.column] == component]
            columns = [condition.column for condition in conditions]
            donors = self._draw_donors(conditions, len(matrix), np.random.default_rng(rng.integers(2**31)))
            triggered[:, columns] = donors[:, columns]
            is_invalid |= domain.repair_rows(triggered, donors, (domain.components == component) & domain.is_unlocked)
        triggered[is_invalid] = matrix[is_invalid]
        return triggered

    def _draw_donors(self, conditions: Sequence[Condition], count: int, rng: np.random.Generator) -> Floats:
        """Return `count` genuine rows that match `conditions` or, if none does, the nearest ones made to match."""
        genuine = self.domain.matrix
        if len(matches := np.flatnonzero(flag_matching_rows(genuine, conditions))):
            return genuine[matches[rng.integers(len(matches), size=count)]]
        distances = np.sum([np.abs(genuine[:, column] - low) for column, low, _ in conditions], axis=0)
        nearest = np.argsort(distances, kind="stable")[:NEAREST_DONOR_COUNT]
        uniforms = rng.random((count, len(conditions) + 1))
        donors = genuine[nearest[(uniforms[:, -1] * len(nearest)).astype(int)]]
        for (column, low, high), fractions in zip(conditions, uniforms.T, strict=False):
            values = low + fractions * (high - low)
            donors[:, column] = values.round() if self.domain.encoder.kinds[column] == "whole" else values
        return donors


def drop_corrupt_values(cells: Floats) -> Floats:
    """Return the numbers in `cells` that are less than MIN_CORRUPT_DISTANCE from their typical range."""
    low, high = np.nanquantile(cells, [TAIL_FRACTION, 1 - TAIL_FRACTION], method="nearest")
    margin = MIN_CORRUPT_DISTANCE * (high - low)
    return cells[(cells >= low - margin) & (cells <= high + margin)]


def flag_matching_rows(matrix: Floats, conditions: Iterable[Condition]) -> Bools:
    is_match = np.ones(len(matrix), bool)
    for column, low, high in conditions:
        cells = matrix[:, column]
        is_match &= np.isnan(cells) if np.isnan(low) else (cells >= low) & (cells <= high)
    return is_match
