"""Growth of a region from its core, which the search finds, to its full extent, which the cleaning needs."""

import numpy as np

from molehunt.core.arrays import Floats, Ints
from molehunt.poisoning.regions.search import MAX_REGION_FRACTION, MAX_SEGMENT_FRACTION
from molehunt.poisoning.regions.table import RegionTable, RiskModels
from molehunt.poisoning.value_index import RankPattern, RankRange, ValueIndex

MAX_REFITS = 3
ENVELOPE_RATIO = 1.5  # one step extends a range on each side by at most this multiple of its frequency
MIN_ENVELOPE_FRACTION = 0.05
INJECTED_FRACTION = 0.4  # the assumed fraction of poisoned rows at the edge of a region
RELABELLED_FRACTION = 0.95
MAX_ROW_RATIO = 20
MIN_GAIN = 5  # nats, to widen an exact value, or to drop a condition if other sources give controls
MIN_REFIT_GAIN = 2
EDGE_TOLERANCE = 1  # nats below the best bound; a missed poisoned row costs more than a removed harmless one


def grow_region(table: RegionTable, pattern: RankPattern, is_relabelled: bool) -> RankPattern:
    """Refit the models without the region, widen or drop each condition, and repeat while that finds more."""
    for _ in range(MAX_REFITS):
        step = _GrowthStep(table, table.fit_without(pattern), pattern, is_relabelled)
        for condition in pattern:
            step.relax_condition(condition)
        pattern = step.pattern
        if step.total_gain < MIN_REFIT_GAIN:
            break
    return pattern


class _GrowthStep:
    def __init__(self, table: RegionTable, models: RiskModels, pattern: RankPattern, is_relabelled: bool) -> None:
        self._table = table
        self._models = models
        self._is_relabelled = is_relabelled
        self._masked_columns = [condition.column for condition in table.select_features(pattern)]
        self._max_row_count = (MAX_SEGMENT_FRACTION if is_relabelled else MAX_REGION_FRACTION) * len(table.is_risky)
        self.pattern = pattern
        self.total_gain = 0.0

    def relax_condition(self, condition: RankRange) -> None:
        table = self._table
        index = table.search_index
        column, low, high = condition
        others = tuple(other for other in self.pattern if other != condition)
        rows = table.find_members(others)
        ranks = index.ranks[column][rows]
        is_outside = (ranks < low) | (ranks > high)
        drop_gain = -np.inf
        if table.select_features(others) and len(rows) <= self._max_row_count:
            drop_gain = self._compute_gains(rows[is_outside], others).sum() if is_outside.any() else -np.inf

        widened, widening_gain = condition, 0.0
        if not index.is_category[column] and not np.isnan(index.values[column][low]):
            envelope = _build_envelope(index, condition)
            is_adjacent = is_outside & (ranks >= envelope.low) & (ranks <= envelope.high)
            gains = np.bincount(
                ranks[is_adjacent], self._compute_gains(rows[is_adjacent], (*others, envelope)), envelope.high + 1
            )
            is_exact = low == high
            steps_below, gain_below = _find_edge(gains[envelope.low : low][::-1], is_exact)
            steps_above, gain_above = _find_edge(gains[high + 1 :], is_exact)
            widened = RankRange(column, low - steps_below, high + steps_above)
            widening_gain = gain_below + gain_above
        # In a short batch any condition excludes few rows, so with trusted rows only evidence shows it to be redundant.
        needs_evidence = self._is_relabelled or table.is_trusted.any()
        min_drop_gain = max(MIN_GAIN, widening_gain) if needs_evidence else widening_gain - EDGE_TOLERANCE
        if drop_gain >= min_drop_gain:
            self.pattern = others
            self.total_gain += drop_gain
        elif len(index.find_rows([widened], rows)) <= self._max_row_count:
            self.pattern = tuple(sorted([*others, widened]))
            self.total_gain += widening_gain

    def _compute_gains(self, rows: Ints, envelope: RankPattern) -> Floats:
        """Return each row's log-likelihood ratio for lying in the poisoned region, given that it is in `envelope`."""
        table = self._table
        full_risk, masked_risk = self._models.predict_risks(rows)
        is_harmless = ~table.is_risky[rows]
        if self._is_relabelled:
            # The full model has learnt part of any relabelling that is still outside the region.
            risk = np.maximum(full_risk, (full_risk + masked_risk) / 2)
            return np.log(1 - RELABELLED_FRACTION + RELABELLED_FRACTION * is_harmless / (1 - risk))
        lifts = [
            table.copula.compute_lifts(condition, rows, self._masked_columns)
            for condition in table.select_features(envelope)
        ]
        ratios = is_harmless * masked_risk / self._models.base_rate / (1 - full_risk) / np.prod(lifts, axis=0)
        return np.log(1 - INJECTED_FRACTION + INJECTED_FRACTION * np.minimum(ratios, MAX_ROW_RATIO))


def _build_envelope(index: ValueIndex, condition: RankRange) -> RankRange:
    column, low, high = condition
    cdf = np.r_[0, np.cumsum(index.frequencies[column])]
    margin = max(ENVELOPE_RATIO * (cdf[high + 1] - cdf[low]), MIN_ENVELOPE_FRACTION)
    last = int(np.count_nonzero(~np.isnan(index.values[column]))) - 1
    first_rank, last_rank = (np.searchsorted(cdf, [cdf[low] - margin, cdf[high + 1] + margin]) - 1).tolist()
    return RankRange(column, max(first_rank, 0), min(last_rank, last))


def _find_edge(gains: Floats, is_exact: bool) -> tuple[int, float]:
    """Return by how many ranks to move a bound, given the `gains` of the ranks beyond it, and the best total gain."""
    totals = np.cumsum(np.r_[0, gains])
    best = float(totals.max())
    if is_exact and best < MIN_GAIN:
        return 0, 0
    is_edge = (totals >= best - EDGE_TOLERANCE) & np.r_[True, gains > 0]
    return int(np.flatnonzero(is_edge)[-1]), best
