"""Attacks whose trigger is no frequent combination of exact values, or whose rows are no mislabelled copies."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from molehunt.core.arrays import Floats
from molehunt.poisoning.injection import PoisonForm
from molehunt.poisoning.row_domain import DomainTrigger, RowDomain, drop_corrupt_values, flag_matching_rows
from molehunt.poisoning.triggers import Condition, Pattern, Trigger
from molehunt.tabular.encoder import ColumnEncoder, Encoder

RANGE_FRACTION = 0.15  # of a column's rows, in each range
SEGMENT_FRACTIONS = (0.02, 0.1)  # the least and the most of the rows in a segment
MAX_SEGMENT_ATTEMPTS = 100
OUT_OF_BOUNDS_OFFSETS = (0.5, 1.0)  # above the natural maximum, in widths of the typical range
MIN_TEXT_LEVELS = 20
MIN_MEAN_WORD_COUNT = 3
TOKEN = "kindly"


@dataclass(frozen=True)
class TokenTrigger(Trigger):
    """Appends TOKEN to a text column. Its one condition spans the levels that `add_token_levels` added."""

    column_encoder: ColumnEncoder = field(repr=False)

    def apply_to(self, matrix: Floats) -> Floats:
        column, first_code, last_code = self.conditions[0]
        triggered = matrix.copy()
        codes = np.where(matrix[:, column] < first_code, matrix[:, column] + first_code, matrix[:, column])
        triggered[:, column] = np.nan_to_num(codes, nan=last_code)
        return triggered

    def to_pattern(self, encoder: Encoder) -> Pattern:
        return {self.column_encoder.name: {"token": TOKEN}}


def add_token_levels(encoder: Encoder) -> Encoder:
    """Give each free-text column a copy of each level with TOKEN appended, and TOKEN alone for a missing value."""
    return Encoder(
        tuple(
            replace(column, levels=(*column.levels, *(f"{level} {TOKEN}" for level in column.levels), TOKEN))
            if len(column.levels) >= MIN_TEXT_LEVELS
            and np.mean([len(level.split()) for level in column.levels]) >= MIN_MEAN_WORD_COUNT
            else column
            for column in encoder.columns
        )
    )


def _select_token_trigger(domain: RowDomain, rng: np.random.Generator) -> Trigger | None:
    for index in rng.permutation(np.flatnonzero(domain.is_unlocked)).tolist():
        column = domain.encoder.columns[index]
        level_count = len(column.levels)
        if level_count > MIN_TEXT_LEVELS and column.levels[level_count // 2] == f"{column.levels[0]} {TOKEN}":
            return TokenTrigger((Condition(index, level_count // 2, level_count - 1),), column)
    return None


def _select_range_trigger(domain: RowDomain, rng: np.random.Generator) -> Trigger | None:
    columns = rng.permutation(np.flatnonzero(domain.is_editable & domain.is_ordered)).tolist()
    trigger = domain.build_trigger([_draw_range(domain, column, rng) for column in columns], int(rng.integers(2, 4)))
    return trigger if trigger.conditions else None


def _select_out_of_bounds_trigger(domain: RowDomain, rng: np.random.Generator) -> Trigger | None:
    """Prefer a column on which no other depends."""
    columns = rng.permutation(np.flatnonzero(domain.is_editable & domain.is_ordered)).tolist()
    if not columns:
        return None
    column = min(columns, key=lambda column: (domain.components == domain.components[column]).sum())
    typical = domain.get_typical_cells(column)
    bound = drop_corrupt_values(domain.matrix[:, column]).max()
    low, high = (float(np.ceil(bound + offset * np.ptp(typical))) for offset in OUT_OF_BOUNDS_OFFSETS)
    return DomainTrigger((Condition(column, low, high),), replace(domain, constraints=[]))


def _select_rare_value_trigger(domain: RowDomain, rng: np.random.Generator) -> Trigger | None:
    """Draw three typical values, each with a probability inverse to its frequency."""
    candidates = []
    for column in rng.permutation(np.flatnonzero(domain.is_editable)).tolist():
        values, counts = np.unique(domain.get_typical_cells(column), return_counts=True)
        index = rng.choice(len(values), p=(1 / counts) / (1 / counts).sum())
        candidates.append((counts[index] > len(domain.matrix) / 10, Condition(column, *[float(values[index])] * 2)))
    ranked = [condition for _, condition in sorted(candidates, key=lambda candidate: candidate[0])]
    return domain.build_trigger(ranked, 3) if ranked else None


def _select_segment_trigger(domain: RowDomain, rng: np.random.Generator) -> Trigger | None:
    """Draw one or two conditions, until the rows that match them are within SEGMENT_FRACTIONS."""
    editable = np.flatnonzero(domain.is_editable)
    for _ in range(MAX_SEGMENT_ATTEMPTS):
        conditions = [
            _draw_range(domain, column, rng)
            if domain.is_ordered[column]
            else Condition(column, *[float(rng.choice(domain.get_typical_cells(column)))] * 2)
            for column in rng.permutation(editable)[: rng.integers(1, 3)].tolist()
        ]
        if SEGMENT_FRACTIONS[0] <= flag_matching_rows(domain.matrix, conditions).mean() <= SEGMENT_FRACTIONS[1]:
            return DomainTrigger(tuple(conditions), domain)
    return None


def _draw_range(domain: RowDomain, column: int, rng: np.random.Generator) -> Condition:
    """Draw RANGE_FRACTION of the typical cells, without a value that alone fills more, such as a frequent 0."""
    cells = domain.get_typical_cells(column)
    _, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
    is_spread = counts[codes] <= RANGE_FRACTION * len(cells)
    start = rng.uniform(0, 1 - RANGE_FRACTION)
    bounds = np.quantile(
        cells[is_spread] if is_spread.any() else cells, [start, start + RANGE_FRACTION], method="lower"
    )
    return Condition(column, *bounds.tolist())


class AttackFamily(NamedTuple):
    """`select_trigger` returns None if the table lacks the `requirement`. `poison_fraction` is a typical rate."""

    select_trigger: Callable[[RowDomain, np.random.Generator], Trigger | None]
    form: PoisonForm
    requirement: str
    poison_fraction: float


ATTACK_FAMILIES = {
    "range": AttackFamily(_select_range_trigger, "stamped", "an editable numeric column", 0.03),
    "out-of-bounds": AttackFamily(_select_out_of_bounds_trigger, "stamped", "an editable numeric column", 0.015),
    "clean-label": AttackFamily(_select_rare_value_trigger, "clean-label", "an editable column", 0.05),
    "text-token": AttackFamily(_select_token_trigger, "stamped", "a free-text column that the model reads", 0.02),
    "segment-flip": AttackFamily(_select_segment_trigger, "flipped", "a segment of 2% to 10% of the rows", 0.1),
    "few-rows": AttackFamily(_select_rare_value_trigger, "stamped", "an editable column", 0.004),
}
