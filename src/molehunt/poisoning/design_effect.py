"""The effective sample size of a group of rows. Rows of one person, location or batch are not independent."""

from collections.abc import Iterable

import numpy as np

from molehunt.core.arrays import Bools, Floats, Ints
from molehunt.poisoning.reference_model import ReferenceModel
from molehunt.poisoning.value_index import RankPattern, ValueIndex

NEAR_SIMILARITY = 0.7  # rows more similar than this count as one observation
MAX_COMPARED_ROWS = 60
MAX_CONTROL_ROWS = 5000


def compute_effective_sample_ratio(row_count: int, correlation: float) -> float:
    """Return the effective sample size divided by `row_count`: the reciprocal of Kish's design effect."""
    return 1 / (1 + (row_count - 1) * max(correlation, 0))


def estimate_intraclass_correlation(
    reference: ReferenceModel, rows: Ints, column_mask: Bools, max_compared_rows: int = MAX_COMPARED_ROWS
) -> float:
    """Estimate how much more similar `rows` are, in the columns of `column_mask`, than risky rows or all rows."""
    if len(rows) < 2 or not column_mask.any():
        return 1
    index = reference.index
    backgrounds = (reference.risky_bin_frequencies, index.bin_frequencies)
    return max(
        estimate_overdispersion(index, rows, column_mask, backgrounds),
        estimate_near_pair_excess(index, rows, reference.risky_rows, column_mask, max_compared_rows),
    )


def estimate_overdispersion(index: ValueIndex, rows: Ints, column_mask: Bools, backgrounds: Iterable[Floats]) -> float:
    """Return the correlation implied by the distance of the bin frequencies of `rows` from the nearest background."""
    bin_mask = column_mask[index.bin_columns]
    frequencies = index.compute_bin_frequencies(rows)[bin_mask]
    sampling_variance = (frequencies * (1 - frequencies)).sum() / max(len(rows) - 1, 1)
    overdispersion = min(
        (((frequencies - background) ** 2).sum() - sampling_variance) / max((background * (1 - background)).sum(), 1e-9)
        for background in (background[bin_mask] for background in backgrounds)
    )
    return max(overdispersion, 0)


def estimate_near_pair_excess(
    index: ValueIndex, rows: Ints, background_rows: Ints, column_mask: Bools, max_rows: int = MAX_COMPARED_ROWS
) -> float:
    """Return the fraction of the pairs of `rows` that are near duplicates, less twice that of `background_rows`.

    In a table of few columns many pairs are near by chance.
    """
    near_fraction = _compute_near_pair_fraction(index, rows, column_mask, max_rows)
    return max(near_fraction - 2 * _compute_near_pair_fraction(index, background_rows, column_mask, max_rows), 0)


def _compute_near_pair_fraction(index: ValueIndex, rows: Ints, column_mask: Bools, max_rows: int) -> float:
    sample = subsample_evenly(rows, max_rows)
    near_count = (index.compute_similarity(sample[:, None], sample, column_mask) > NEAR_SIMILARITY).sum() - len(sample)
    return near_count / max(len(sample) * (len(sample) - 1), 1)


def subsample_evenly(rows: Ints, max_rows: int) -> Ints:
    """Return every n-th of `rows`, with the smallest n that gives at most `max_rows`."""
    return rows[:: -(-len(rows) // max_rows)]


def assign_cells(index: ValueIndex, pattern: RankPattern) -> Ints:
    """Return each row's cell in a grid over the columns of `pattern`, in which `pattern` is exactly one cell."""
    cells = np.zeros(index.row_count, np.int64)
    for column, low, high in pattern:
        intervals = (index.ranks[column] - low) // (high - low + 1)
        intervals -= intervals.min()
        cells = cells * (intervals.max() + 1) + intervals
        if cells.max() > 4 * index.row_count:
            cells = np.unique(cells, return_inverse=True)[1]
    return cells


class ControlCells:
    """The other cells of a pattern's grid, as a control: they show the correlation that sharing a cell causes."""

    def __init__(self, index: ValueIndex, pattern: RankPattern, members: Ints, rng: np.random.Generator) -> None:
        self._index = index
        self._member_count = len(members)
        self._column_mask = index.exclude_columns(condition.column for condition in pattern)
        cells = assign_cells(index, pattern)
        self._cells = rng.permutation(cells.max() + 1)[cells]
        self.rows = rng.permutation(np.delete(np.arange(index.row_count), members))

    def sample_rows(self, rows: Ints) -> Ints:
        """Sample `rows` by cell. A cell gives at most as many rows as the pattern has, and none if it has only one."""
        rows = rows[np.argsort(self._cells[rows], kind="stable")]
        _, starts, sizes = np.unique(self._cells[rows], return_index=True, return_counts=True)
        offsets = np.arange(len(rows)) - starts.repeat(sizes)
        return rows[(offsets < self._member_count) & (sizes.repeat(sizes) > 1)][:MAX_CONTROL_ROWS]

    def estimate_correlation(self, sample: Ints, residuals: Floats) -> float:
        """Estimate the correlation between the `residuals` of two rows of `sample` that share a cell."""
        cells = np.unique(self._cells[sample], return_inverse=True)[1]
        sums = np.bincount(cells, residuals)
        squares = np.bincount(cells, residuals**2)
        sizes = np.bincount(cells)
        all_pairs_correlation = ((sums**2 - squares) / np.maximum(sizes - 1, 1)).sum() / max(squares.sum(), 1e-9)

        # `estimate_intraclass_correlation` already accounts for near duplicates, so this estimate excludes them.
        pair_starts = np.flatnonzero(np.diff(cells) == 0)
        similarity = self._index.compute_similarity(sample[pair_starts], sample[pair_starts + 1], self._column_mask)
        pair_starts = pair_starts[similarity <= NEAR_SIMILARITY]
        products = np.bincount(cells[pair_starts], residuals[pair_starts] * residuals[pair_starts + 1])
        variance = (residuals[pair_starts] ** 2 + residuals[pair_starts + 1] ** 2).sum() / 2
        distant_pairs_correlation = (products.sum() - np.sqrt(products @ products)) / max(variance, 1e-9)
        return float(max(0, min(all_pairs_correlation, distant_pairs_correlation)))
