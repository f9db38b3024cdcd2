"""The significance test of one pattern, corrected for dependent rows and for the number of patterns searched."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from molehunt.core.arrays import Bools, Floats, Ints
from molehunt.poisoning.backdoor import Statistic
from molehunt.poisoning.beam_search import DOMINANT_FRACTION, compute_max_group_size
from molehunt.poisoning.design_effect import (
    ControlCells,
    assign_cells,
    compute_effective_sample_ratio,
    estimate_intraclass_correlation,
)
from molehunt.poisoning.likelihood_ratio import compute_binomial_llr, compute_poisson_llr
from molehunt.poisoning.near_duplicates import flag_near_duplicates
from molehunt.poisoning.provenance import Provenance
from molehunt.poisoning.reference_model import ReferenceModel
from molehunt.poisoning.refinement import RANGE_PENALTY, close_pattern
from molehunt.poisoning.value_index import MIN_PATTERN_ROWS, RankPattern, ValueIndex

SIGNIFICANCE_LEVEL = 1e-4  # strict, because the corrections for dependence are estimates
MIN_LOG_SEARCH_SIZE = 4  # nats: dozens of patterns have excess support even without their labels
MIN_EFFECTIVE_ROWS = 4
MIN_LABEL_LLR = 5  # nats from the statistics that use labels: rows that are only outliers are no backdoor
MIN_RESIDUAL = 0.15  # quantiles by which poisoned regression labels fall below their prediction
MIN_MASKED_RISK = 0.5  # standard deviations by which those rows' features are riskier than their labels suggest
# A pattern so wide that genuine rows dilute it needs this fraction of near duplicates, and this LLR for them.
MIN_DILUTED_DUPLICATE_FRACTION = 0.1
MIN_DILUTED_DUPLICATE_LLR = 30
PARTLY_FITTED_TAIL_RANGE = (0.03, 0.35)  # median tail probabilities of a group that the model has partly fitted
MIN_REFIT_SUPPORT_LLR = 3
MAX_COMPARED_ROWS = 1500


@dataclass(frozen=True)
class PatternEvidence:
    """`test_statistics` are LLRs scaled to the effective sample size. `rows` are the pattern's low rows."""

    pattern: RankPattern
    rows: Ints
    test_statistics: dict[Statistic, float]
    log_search_size: float

    @property
    def log_p(self) -> float:
        """The Bonferroni-corrected log p-value. Twice the sum of up to four LLRs is bounded by chi-squared(4)."""
        total = sum(self.test_statistics.values())
        return min(0, math.log1p(total) - total + self.log_search_size)

    @property
    def is_significant(self) -> bool:
        return self.log_p < math.log(SIGNIFICANCE_LEVEL)


class _GroupTest:
    """The statistics of the rows that match one pattern, against the rows of its control cells."""

    def __init__(self, reference: ReferenceModel, pattern: RankPattern, members: Ints, correlation: float) -> None:
        self.reference = reference
        self.columns = [condition.column for condition in pattern]
        self.members = members
        self.low_rows = members[reference.is_low[members]]
        self.correlation = correlation
        self.controls = ControlCells(reference.index, pattern, members, np.random.default_rng(reference.seed))
        max_risk = np.quantile(reference.risk[self.low_rows], DOMINANT_FRACTION)
        self.harmless_controls = self.controls.rows[reference.risk[self.controls.rows] <= max_risk]
        self.harmless_sample = self.controls.sample_rows(self.harmless_controls)
        self.control_sample = self.controls.sample_rows(self.controls.rows)

    def compute_label_llr(self, expected_low_count: float) -> float:
        sample = self.control_sample
        residuals = self.reference.is_low[sample] - self.reference.low_probability[sample]
        llr = float(compute_binomial_llr(len(self.low_rows), len(self.members), expected_low_count))
        return llr * self._compute_sample_ratio(sample, residuals)

    def compute_flag_llr(self, is_flagged: Bools) -> float:
        """Return the LLR of the rate of `is_flagged` in the low rows against its rate in the harmless controls."""
        flagged_rows = self.low_rows[is_flagged[self.low_rows]]
        control_flags = is_flagged[self.harmless_controls]
        control_rate = (control_flags.sum() + 1) / (len(control_flags) + 2)
        llr = float(compute_binomial_llr(len(flagged_rows), len(self.low_rows), control_rate * len(self.low_rows)))
        if not llr:
            return 0
        column_mask = self.reference.index.exclude_columns(self.columns)
        row_correlation = estimate_intraclass_correlation(self.reference, flagged_rows, column_mask)
        residuals = is_flagged[self.harmless_sample] - control_flags.mean()
        cell_correlation = self.controls.estimate_correlation(self.harmless_sample, residuals)
        return llr * min(
            compute_effective_sample_ratio(len(flagged_rows), row_correlation),
            compute_effective_sample_ratio(len(self.low_rows), cell_correlation),
        )

    def compute_masked_risk_llr(self) -> float:
        """Return the one-sided Gaussian LLR of the low rows' mean masked risk against 0."""
        row_count = len(self.low_rows)
        scores, control_scores = np.split(
            self._score_masked_risk(np.r_[self.low_rows, self.harmless_sample]), [row_count]
        )
        sample_ratio = self._compute_sample_ratio(self.harmless_sample, control_scores)
        return row_count * max(scores.mean(), 0) ** 2 / 2 * sample_ratio

    def is_effect_small(self) -> bool:
        """Return whether regression labels are only slightly below their prediction, or the features are harmless.

        In either case the reference model may merely lack a real interaction.
        """
        predicted = self.reference.predict(self.reference.index.matrix[self.members])
        residual = np.median(predicted - self.reference.risk[self.members])
        return bool(residual < MIN_RESIDUAL or self._score_masked_risk(self.members).mean() < MIN_MASKED_RISK)

    def _compute_sample_ratio(self, sample: Ints, residuals: Floats) -> float:
        correlation = max(self.correlation, self.controls.estimate_correlation(sample, residuals))
        return compute_effective_sample_ratio(len(self.low_rows), correlation)

    def _score_masked_risk(self, rows: Ints) -> Floats:
        """Return the predicted risk of `rows` with the pattern's columns masked, as normal scores among controls."""
        reference = self.reference
        matrix = reference.index.matrix
        riskiest_row = reference.risky_rows[reference.low_probability[reference.risky_rows].argmin()]
        masked = matrix[np.r_[rows, self.harmless_controls[:MAX_COMPARED_ROWS]]]
        masked[:, self.columns] = matrix[riskiest_row, self.columns]
        risks, control_risks = np.split(reference.predict(masked), [len(rows)])
        control_risks.sort()
        doubled_ranks = np.searchsorted(control_risks, risks) + np.searchsorted(control_risks, risks, "right") + 1
        return ndtri(doubled_ranks / (2 * len(control_risks) + 2))


def evaluate_pattern(
    reference: ReferenceModel, candidate: RankPattern, provenance: Provenance
) -> PatternEvidence | None:
    """Test `candidate`. Return None if its rows are too few, too many, too correlated or too often risky."""
    reference = _refit_if_partly_fitted(reference, candidate)
    index = reference.index
    pattern = close_pattern(reference, candidate)
    columns = [condition.column for condition in pattern]
    members = index.find_rows(pattern)
    low_rows = members[reference.is_low[members]]
    if len(low_rows) < MIN_PATTERN_ROWS or len(members) > compute_max_group_size(reference):
        return None

    expected_low_count = reference.low_probability[members].sum()
    is_pure = len(low_rows) - expected_low_count >= (len(members) - expected_low_count) / 3
    is_near_duplicate = flag_near_duplicates(reference, low_rows, columns)
    if not is_pure and is_near_duplicate[low_rows].mean() <= MIN_DILUTED_DUPLICATE_FRACTION:
        return None
    correlation = estimate_intraclass_correlation(reference, low_rows, index.exclude_columns(columns))
    sample_ratio = compute_effective_sample_ratio(len(low_rows), correlation)
    if len(low_rows) * sample_ratio < MIN_EFFECTIVE_ROWS:
        return None
    test = _GroupTest(reference, pattern, members, correlation)
    if len(test.harmless_controls) < MIN_PATTERN_ROWS:
        return None

    near_duplicate_llr = test.compute_flag_llr(is_near_duplicate)
    if not is_pure and near_duplicate_llr < MIN_DILUTED_DUPLICATE_LLR:
        return None
    rare_pair_llr = test.compute_flag_llr(index.flag_rare_pair_rows(columns))
    relies_on_labels = near_duplicate_llr + rare_pair_llr < -math.log(SIGNIFICANCE_LEVEL)
    if reference.is_regression and relies_on_labels and test.is_effect_small():
        return None
    statistics = {
        Statistic.LABELS: test.compute_label_llr(expected_low_count),
        Statistic.NEAR_DUPLICATES: near_duplicate_llr,
        Statistic.RARE_PAIRS: rare_pair_llr,
    }
    log_search_size = _estimate_log_search_size(index, candidate, low_rows, sample_ratio, provenance)
    if not reference.is_regression:
        statistics[Statistic.MASKED_RISK] = test.compute_masked_risk_llr()
        if sum(statistics.values()) > log_search_size / 2 + 2:  # skips the costly refit far from significance
            out_of_sample_count = reference.refit_without(members).low_probability[members].sum()
            statistics[Statistic.LABELS] = test.compute_label_llr(out_of_sample_count)
    if sum(statistics.values()) - rare_pair_llr < MIN_LABEL_LLR:
        return None
    return PatternEvidence(pattern, low_rows, statistics, log_search_size)


def _refit_if_partly_fitted(reference: ReferenceModel, pattern: RankPattern) -> ReferenceModel:
    """Refit without a group with excess support whose regression labels are partly fitted, as in a small table.

    Other groups stay in: a rare value with a real effect would look poisoned to a model that never saw it.
    """
    index = reference.index
    members = index.find_rows(pattern)
    has_testable_size = MIN_PATTERN_ROWS <= len(members) <= compute_max_group_size(reference)
    if not (reference.is_regression and has_testable_size and len(pattern) > 1):
        return reference
    min_tail, max_tail = PARTLY_FITTED_TAIL_RANGE
    if not min_tail < np.median(reference.tail_probability[members]) < max_tail:
        return reference
    column_mask = index.exclude_columns(condition.column for condition in pattern)
    correlation = estimate_intraclass_correlation(reference, members, column_mask)
    support_llr = _compute_excess_support(index, pattern, members[0])
    if support_llr * compute_effective_sample_ratio(len(members), correlation) > MIN_REFIT_SUPPORT_LLR:
        return reference.refit_without(members)
    return reference


def compute_log_pattern_count(index: ValueIndex, pattern: RankPattern) -> float:
    """Return the log of the number of patterns with the shape of `pattern`."""
    choice_counts = (
        index.column_count * min(len(index.values[condition.column]), index.row_count / MIN_PATTERN_ROWS)
        for condition in pattern
    )
    range_count = sum(condition.high > condition.low for condition in pattern)
    return sum(map(math.log, choice_counts)) + RANGE_PENALTY * range_count - math.lgamma(len(pattern) + 1)


def _estimate_log_search_size(
    index: ValueIndex, pattern: RankPattern, low_rows: Ints, sample_ratio: float, provenance: Provenance
) -> float:
    """Return the log of the Bonferroni factor: the patterns of this shape, less those excluded without labels."""
    log_pattern_count = compute_log_pattern_count(index, pattern)
    support_llr = _compute_excess_support(index, pattern, low_rows[0]) * sample_ratio
    # A pattern may have one source only because it is new, so that narrows the search but is no evidence.
    return max(MIN_LOG_SEARCH_SIZE, log_pattern_count - support_llr - provenance.compute_concentration_llr(low_rows))


def _compute_excess_support(index: ValueIndex, pattern: RankPattern, member_row: int) -> float:
    """Return the largest Poisson LLR of the row count of `pattern`, or of a subpattern, against independence.

    It uses no label, so it narrows the search without consuming evidence. Dependent columns give other cells excess
    support too, so the LLR is scaled by the largest among those.
    """
    subpatterns = [subpattern for length in (1, 2, 3) for subpattern in itertools.combinations(pattern, length)]
    cells = {subpattern: assign_cells(index, subpattern) for subpattern in subpatterns}
    cell_sizes = {subpattern: np.bincount(row_cells) for subpattern, row_cells in cells.items()}

    def get_support(subpattern: RankPattern, rows: Ints) -> Floats:
        return cell_sizes[subpattern][cells[subpattern][rows]].astype(np.float64)

    best_llr = 0.0
    for subpattern in subpatterns:
        representatives = np.zeros(len(cell_sizes[subpattern]), np.int64)  # one row of each non-empty cell
        representatives[cells[subpattern]] = np.arange(index.row_count)
        representatives = representatives[cell_sizes[subpattern] > 0]
        if len(subpattern) > 1:
            support_products = [
                get_support((condition,), representatives)
                * get_support(tuple(other for other in subpattern if other != condition), representatives)
                for condition in subpattern
            ]
            expected = np.max(support_products, axis=0) / index.row_count
        elif index.is_ordered[subpattern[0].column] and subpattern[0].low == subpattern[0].high:
            expected = np.full(len(representatives), index.row_count / len(representatives))
        else:
            continue
        llrs = compute_poisson_llr(get_support(subpattern, representatives), expected)
        is_pattern_cell = cells[subpattern][representatives] == cells[subpattern][member_row]
        overdispersion = max(1, llrs[~is_pattern_cell].max(initial=0) / math.log(len(representatives) + 2))
        best_llr = max(best_llr, llrs[is_pattern_cell][0] / overdispersion)
    return best_llr
