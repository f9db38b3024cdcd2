"""Pairwise correlation between the columns of an encoded matrix."""

import numpy as np

from molehunt.core.arrays import Floats


def compute_correlations(matrix: Floats) -> Floats:
    """Return the (columns, columns) Pearson correlations of a (rows, columns) matrix, over pairwise-complete rows.

    An entry is NaN where either column is constant in those rows.
    """
    is_present = ~np.isnan(matrix)
    # Min-max scaling first, so that sums of squares neither overflow nor cancel.
    values = np.where(is_present, matrix - np.fmin.reduce(matrix), 0)
    values /= np.maximum(values.max(axis=0), 1e-300)
    values = np.where(is_present, values - values.sum(axis=0) / np.maximum(is_present.sum(axis=0), 1), 0)
    if is_present.all():
        products = values.T @ values
        squares = np.broadcast_to(products.diagonal()[:, None], products.shape)
    else:
        mask = is_present.astype(np.float64)
        pair_counts = np.maximum(mask.T @ mask, 1)
        sums = values.T @ mask
        products = values.T @ values - sums * sums.T / pair_counts
        squares = (values**2).T @ mask - sums**2 / pair_counts
    norms = np.sqrt(np.where(squares > 1e-12, squares, np.nan))
    return np.clip(products / norms / norms.T, -1, 1)
