"""The resolution of an encoded column: the grid that all its values lie on."""

import numpy as np

from molehunt.core.arrays import Floats

MAX_DECIMALS = 8
TIME_DIVISIONS = (24, 1440, 86_400)  # a time is encoded in days
MAX_TIME_ERROR = 1e-5  # of one division

type Grid = tuple[int, int] | None  # the step between values, as a numerator and a denominator


def compute_granularity(values: Floats) -> int:
    """Return the greatest common divisor of the whole `values`."""
    return max(1, int(np.gcd.reduce(values[np.abs(values) < 2**53].astype(np.int64))))


def find_grid(values: Floats) -> Grid:
    """Return the coarsest decimal or time grid that `values` lie on, or None."""
    values = values[~np.isnan(values)]
    for decimal_count in range(MAX_DECIMALS + 1):
        if np.array_equal(values.round(decimal_count), values):
            return (1, 10**decimal_count) if decimal_count else (compute_granularity(values), 1)
    for division in TIME_DIVISIONS:
        if (np.abs(values * division - np.rint(values * division)) < MAX_TIME_ERROR).all():
            return 1, division
    return None


def round_to_grid(values: Floats, grid: Grid) -> Floats:
    if grid is None:
        return values
    numerator, denominator = grid
    return np.rint(values * denominator / numerator) * numerator / denominator
