"""The poisoned rows of a significant pattern. The test favours a dense core, but removal needs every row."""

import numpy as np

from molehunt.core.arrays import Bools, Ints
from molehunt.poisoning.backdoor import Statistic
from molehunt.poisoning.near_duplicates import flag_near_duplicates
from molehunt.poisoning.reference_model import ReferenceModel
from molehunt.poisoning.significance import PatternEvidence
from molehunt.poisoning.value_index import RankPattern, RankRange, ValueIndex

MIN_NEAR_DUPLICATE_LLR = 20  # nats; above it, near duplicates identify the poisoned rows
LABEL_MARGIN = 0.1  # quantiles of risk above the core's 90th percentile


def select_poisoned_rows(reference: ReferenceModel, evidence: PatternEvidence) -> tuple[RankPattern, Ints]:
    """Return the pattern of `evidence`, widened to its full extent, and its poisoned rows."""
    if Statistic.EXACT_DUPLICATES in evidence.test_statistics:
        return evidence.pattern, evidence.rows
    index = reference.index
    conditions = list(evidence.pattern)
    columns = [condition.column for condition in conditions]
    is_harmless = reference.risk <= np.quantile(reference.risk[evidence.rows], 0.9) + LABEL_MARGIN
    is_near_duplicate = flag_near_duplicates(reference, evidence.rows, columns) & is_harmless
    use_near_duplicates = evidence.test_statistics[Statistic.NEAR_DUPLICATES] > MIN_NEAR_DUPLICATE_LLR
    if use_near_duplicates or reference.is_regression:
        # Many harmless regression labels are naturally low, so without near duplicates every other row counts against.
        is_suspect = is_near_duplicate if use_near_duplicates else reference.is_low & is_harmless
        is_counted = is_harmless if use_near_duplicates else np.ones_like(is_harmless)
        for column in 2 * columns[::-1]:
            conditions = _widen_condition(index, conditions, column, is_suspect, is_counted)
    rows = index.find_rows(conditions)
    rows = rows[is_harmless[rows]]
    expected_count = index.row_count * np.prod([index.compute_frequency(condition) for condition in conditions])
    if use_near_duplicates and np.count_nonzero(~is_near_duplicate[rows]) <= 2 * expected_count + 3:
        rows = rows[is_near_duplicate[rows]]
    return tuple(conditions), rows


def _widen_condition(
    index: ValueIndex, conditions: list[RankRange], column: int, is_suspect: Bools, is_counted: Bools
) -> list[RankRange]:
    """Widen or drop the condition on `column` if that adds more suspect rows than other counted rows."""
    other_conditions = [condition for condition in conditions if condition.column != column]
    if len(other_conditions) == len(conditions):
        return conditions
    ((_, low, high),) = set(conditions) - set(other_conditions)
    values = index.values[column]
    rows = index.find_rows(other_conditions)
    rows = rows[is_counted[rows]]
    gains = np.bincount(index.ranks[column][rows], 2.0 * is_suspect[rows] - 1, len(values))
    if index.is_ordered[column] and not np.isnan(values[high]):
        gains_below, gains_above = (np.cumsum(np.r_[0, side]) for side in (gains[:low][::-1], gains[high + 1 :]))
        gains_above = gains_above[: len(gains_above) - np.isnan(values[-1])]
        widened = RankRange(column, low - int(gains_below.argmax()), high + int(gains_above.argmax()))
        if values[widened.high] - values[widened.low] <= index.stds[column]:
            return sorted([*other_conditions, widened])
    gain_outside = gains.sum() - gains[low : high + 1].sum()
    return other_conditions if other_conditions and gain_outside > 1 else conditions
