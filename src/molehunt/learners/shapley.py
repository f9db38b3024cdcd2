"""Model-agnostic Shapley values, by antithetic permutation sampling."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from molehunt.core.arrays import Floats

PERMUTATIONS_PER_ROW = 2  # each is also used in reverse, which makes pairwise interactions exact
MAX_BATCH_CELLS = 1 << 22


def estimate_shapley_values(
    predict: Callable[[Floats], NDArray[np.floating]], rows: Floats, background: Floats
) -> Floats:
    """Return (rows, columns, outputs): the mean change in `predict` when a column is copied into a background row."""
    rng = np.random.default_rng(0)
    row_count, width = rows.shape
    ranks = rng.random((row_count, PERMUTATIONS_PER_ROW, width)).argsort(axis=2)
    ranks = np.concatenate([ranks, width - 1 - ranks], axis=1)
    baselines = np.tile(rng.integers(len(background), size=(row_count, PERMUTATIONS_PER_ROW)), 2)
    shape = (row_count, 2 * PERMUTATIONS_PER_ROW, width + 1)
    total = int(np.prod(shape))
    batch_size = max(1, MAX_BATCH_CELLS // width)
    predictions = []
    for start in range(0, total, batch_size):
        row, permutation, copied_count = np.unravel_index(np.arange(start, min(start + batch_size, total)), shape)
        is_copied = ranks[row, permutation] < copied_count[:, None]
        predictions.append(predict(np.where(is_copied, rows[row], background[baselines[row, permutation]])))
    values = np.concatenate(predictions).astype(np.float64).reshape(*shape, -1)
    return np.take_along_axis(np.diff(values, axis=2), ranks[..., None], axis=2).mean(axis=1)
