"""Marginal distributions. A synthesizer supplies the rank order of each column, and quantile mapping the values."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from molehunt.core.arrays import Bools, Floats

MIN_RANKED_ROWS = 500  # ranks are computed among at least this many samples, however few are requested


def compute_normal_scores(values: Floats) -> Floats:
    """Return the rank-based inverse normal transform of each column. NaN is preserved."""
    return ndtri((rankdata(values, axis=0, nan_policy="omit") - 0.5) / np.maximum((~np.isnan(values)).sum(axis=0), 1))


def match_marginals(
    scores: Floats, missing_scores: Floats, real: Floats, is_discrete: Bools, rng: np.random.Generator
) -> Floats:
    """Return rows shaped like `scores` and ranked like them, with each column's distribution and NaN rate from `real`.

    The rows with the highest `missing_scores` become NaN. Quantiles are interpolated unless a column `is_discrete`.
    """
    columns = np.full(scores.shape[::-1], np.nan)
    for column, values in enumerate(np.sort(real.T)):
        observed = values[~np.isnan(values)]
        rows = np.arange(len(scores))
        if len(observed) < len(values):
            observed_count = int(len(scores) * len(observed) / len(values) + rng.random())
            rows = np.argsort(missing_scores[:, column])[:observed_count]
        if len(rows):
            positions = (np.arange(len(rows)) + rng.random(len(rows))) * len(observed) / len(rows)
            if is_discrete[column]:
                quantiles = observed[positions.astype(int)]
            else:
                quantiles = np.interp(positions - 0.5, range(len(observed)), observed)
            columns[column, rows[np.argsort(scores[rows, column])]] = quantiles
    return columns.T
