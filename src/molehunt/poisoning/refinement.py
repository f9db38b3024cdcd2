"""A local search from a candidate to its exact pattern: move range bounds, drop conditions and add conditions."""

from collections.abc import Sequence

import numpy as np

from molehunt.core.arrays import Floats, Ints
from molehunt.poisoning.beam_search import DOMINANT_FRACTION, compute_max_group_size
from molehunt.poisoning.likelihood_ratio import compute_binomial_llr, compute_poisson_llr
from molehunt.poisoning.reference_model import ReferenceModel
from molehunt.poisoning.value_index import MIN_PATTERN_ROWS, RankPattern, RankRange

MAX_STEPS = 8
MAX_CONDITIONS = 4
MAX_CANDIDATE_COLUMNS = 4
MAX_RANGE_WIDTH = 0.5  # standard deviations of the column
RANGE_PENALTY = 3  # nats, for choosing a second bound
MIN_CONDITION_LLR = 6  # nats, to add a condition
MIN_PURITY_LLR = 5  # nats, to distinguish a group from a wider one
CANDIDATE_LIFTS = (1.5, 3, 10, 30, 100)
MIN_RETAINED_WEIGHT = 0.4  # the fraction of a small group's weight that a condition must keep


def refine_pattern(reference: ReferenceModel, candidate: RankPattern) -> RankPattern:
    conditions = list(candidate)
    for _ in range(MAX_STEPS):
        previous = conditions
        conditions, llrs = _adjust_ranges(reference, conditions)
        redundant = [
            condition
            for condition in conditions
            if len(conditions) > 1 and _is_redundant(reference, conditions, condition, llrs[condition])
        ]
        if redundant:
            conditions.remove(min(redundant, key=llrs.__getitem__))
            continue
        if len(conditions) < MAX_CONDITIONS:
            conditions = _extend_pattern(reference, conditions)
        if conditions == previous:
            break
    return tuple(sorted(conditions))


def close_pattern(reference: ReferenceModel, pattern: RankPattern) -> RankPattern:
    """Add every value that all low rows of `pattern` hold, unless they could all hold it by chance."""
    index = reference.index
    rows = index.find_rows(pattern)
    rows = rows[reference.is_low[rows]]
    if not len(rows):
        return tuple(sorted(pattern))
    conditions = list(pattern)
    for column in np.flatnonzero(index.exclude_columns(condition.column for condition in pattern)).tolist():
        rank = int(index.ranks[column][rows[0]])
        condition = RankRange(column, rank, rank)
        is_shared = len(index.find_rows([condition], rows)) == len(rows)
        if is_shared and _compute_background_frequency(reference, condition, rows) ** len(rows) < 1e-4:
            conditions.append(condition)
    return tuple(sorted(conditions))


def _adjust_ranges(
    reference: ReferenceModel, pattern: Sequence[RankRange]
) -> tuple[list[RankRange], dict[RankRange, float]]:
    """Run one pass of coordinate ascent. Return the conditions, and the LLR of each given the others."""
    index = reference.index
    conditions = list(pattern)
    llrs = {}
    for position, condition in enumerate(pattern):
        rows = index.find_rows(conditions[:position] + conditions[position + 1 :])
        _, best = _find_densest_range(reference, condition.column, rows)
        overlaps = best.low <= condition.high and best.high >= condition.low
        if overlaps and not _is_purer(reference, index.find_rows([condition], rows), index.find_rows([best], rows)):
            condition = conditions[position] = best
        weights = _scale_to_counts(reference.weight[rows])
        is_match = np.isin(rows, index.find_rows([condition], rows), assume_unique=True, kind="table")
        expected = weights.sum() * _compute_background_frequency(reference, condition, rows)
        llrs[condition] = float(compute_binomial_llr(weights[is_match].sum(), weights.sum(), expected))
    return conditions, llrs


def _extend_pattern(reference: ReferenceModel, conditions: list[RankRange]) -> list[RankRange]:
    """Add the one condition that raises the support LLR most, if any does."""
    rows = reference.index.find_rows(conditions)
    columns = _select_candidate_columns(reference, conditions, rows)
    ranges = (_find_densest_range(reference, column, rows) for column in columns)
    extensions = [[*conditions, condition] for llr, condition in ranges if llr > MIN_CONDITION_LLR]
    return max([conditions, *extensions], key=lambda pattern: _compute_support_llr(reference, pattern))


def _is_redundant(reference: ReferenceModel, conditions: list[RankRange], condition: RankRange, llr: float) -> bool:
    """Return whether `condition` only splits a group into two equally suspect parts.

    A condition with a small `llr` may still be needed, because its value may never occur naturally with the others.
    """
    other_conditions = [other for other in conditions if other != condition]
    wider_rows = reference.index.find_rows(other_conditions)
    narrower_rows = reference.index.find_rows(conditions)
    if len(wider_rows) > compute_max_group_size(reference):
        return False
    if llr < MIN_CONDITION_LLR / 2:
        return not _is_purer(reference, narrower_rows, wider_rows)
    return bool(
        reference.weight[wider_rows].mean() >= DOMINANT_FRACTION * reference.weight[narrower_rows].mean()
        and _compute_support_llr(reference, other_conditions) > _compute_support_llr(reference, conditions)
    )


def _is_purer(reference: ReferenceModel, rows: Ints, other_rows: Ints) -> bool:
    """Return whether `rows` are low significantly more often than `other_rows`."""
    expected = reference.is_low[other_rows].mean() * len(rows)
    return bool(compute_binomial_llr(reference.is_low[rows].sum(), len(rows), expected) > MIN_PURITY_LLR)


def _compute_support_llr(reference: ReferenceModel, conditions: list[RankRange]) -> float:
    """Return the Poisson LLR of the pattern's weight against the weight expected under independent conditions."""
    rows = reference.index.find_rows(conditions)
    weights = reference.weight[rows]
    frequency = np.prod([_compute_background_frequency(reference, condition, rows) for condition in conditions])
    scale = weights.sum() / max(weights @ weights, 1e-9)
    return float(compute_poisson_llr(weights.sum(), reference.weight.sum() * frequency) * scale)


def _get_backgrounds(reference: ReferenceModel, column: int, rows: Ints) -> list[Floats]:
    """Return the null distributions of `column`: that of all rows and, for a proper subset, that of risky rows.

    Outside its trigger a poisoned row resembles a risky row, so a value that is frequent among those is no trigger.
    """
    is_whole_table = len(rows) == reference.index.row_count
    return [reference.index.frequencies[column], *([] if is_whole_table else [reference.risky_frequencies[column]])]


def _compute_background_frequency(reference: ReferenceModel, condition: RankRange, rows: Ints) -> float:
    backgrounds = _get_backgrounds(reference, condition.column, rows)
    return max(frequencies[condition.low : condition.high + 1].sum() for frequencies in backgrounds)


def _scale_to_counts(weights: Floats) -> Floats:
    """Scale `weights` to sum to their effective sample size, so that the sum has the variance of a count."""
    return weights * (weights.sum() / max(weights @ weights, 1e-9))


def _select_candidate_columns(reference: ReferenceModel, conditions: list[RankRange], rows: Ints) -> list[int]:
    """Return the unused columns in which the weight of `rows` is most concentrated on one value or one bin."""
    index = reference.index
    rows = rows[reference.weight[rows] > 0]
    weights = _scale_to_counts(reference.weight[rows])
    column_llrs = np.zeros(index.column_count)
    for codes, code_columns, background in (
        (index.bins[rows], index.bin_columns, np.maximum(index.bin_frequencies, reference.risky_bin_frequencies)),
        (index.ranks[:, rows].T + index.value_offsets, index.value_columns, reference.background_frequencies),
    ):
        sums = np.bincount(codes.ravel(), weights.repeat(index.column_count))
        frequent_codes = np.flatnonzero(sums >= MIN_PATTERN_ROWS / 2)
        llrs = compute_binomial_llr(sums[frequent_codes], weights.sum(), weights.sum() * background[frequent_codes])
        np.maximum.at(column_llrs, code_columns[frequent_codes], llrs)
    column_llrs[[condition.column for condition in conditions]] = 0
    best_columns = np.argsort(-column_llrs, kind="stable")[:MAX_CANDIDATE_COLUMNS].tolist()
    return [column for column in best_columns if column_llrs[column]]


def _find_densest_range(reference: ReferenceModel, column: int, rows: Ints) -> tuple[float, RankRange]:
    """Return the value or narrow range of `column` in which the weight of `rows` is most concentrated, with its LLR."""
    index = reference.index
    backgrounds = _get_backgrounds(reference, column, rows)
    values = index.values[column]
    weights = np.bincount(index.ranks[column][rows], _scale_to_counts(reference.weight[rows]), len(values))
    total = weights.sum()
    ranks = np.flatnonzero(weights)
    if not len(ranks):
        return 0, RankRange(column, -1, -1)
    min_weight = MIN_RETAINED_WEIGHT * total if len(rows) < compute_max_group_size(reference) / 3 else 0
    expected = total * np.max([frequencies[ranks] for frequencies in backgrounds], axis=0)
    llrs = compute_binomial_llr(weights[ranks], total, expected) * (weights[ranks] >= min_weight)
    rank = int(ranks[llrs.argmax()])
    best_llr, best_range = float(llrs.max()), RankRange(column, rank, rank)
    ranks = ranks[~np.isnan(values[ranks])]
    if not index.is_ordered[column] or len(ranks) < 2:
        return best_llr, best_range

    cumulative_weights, *cdfs = (np.concatenate([[0], np.cumsum(terms)]) for terms in (weights[ranks], *backgrounds))
    for lift in CANDIDATE_LIFTS:
        # For a fixed lift the log-likelihood is a sum over values, so the best range is a maximum subarray.
        penalty = total * (lift - 1) / np.log(lift) * min(1, 1.5 / np.sqrt(lift))
        inclusive_sums = cumulative_weights[1:] - penalty * cdfs[0][ranks + 1]
        exclusive_sums = cumulative_weights[:-1] - penalty * cdfs[0][ranks]
        last = (inclusive_sums - np.minimum.accumulate(exclusive_sums)).argmax()
        first = exclusive_sums[: last + 1].argmin()
        low, high = int(ranks[first]), int(ranks[last])
        range_weight = cumulative_weights[last + 1] - cumulative_weights[first]
        frequency = max(cdf[high + 1] - cdf[low] for cdf in cdfs)
        llr = float(compute_binomial_llr(range_weight, total, total * frequency)) - RANGE_PENALTY
        is_narrow = values[high] - values[low] <= MAX_RANGE_WIDTH * index.stds[column]
        if llr > best_llr and range_weight >= min_weight and is_narrow:
            best_llr, best_range = llr, RankRange(column, low, high)
    return best_llr, best_range
