"""Discovery of derived columns: sums, differences and, on logarithms, products and ratios."""

from collections.abc import Iterator

import numpy as np

from molehunt.core.arrays import Floats
from molehunt.tabular.constraints.model import LinearConstraint, take_logarithm

MIN_SPARE_ROWS = 20  # beyond two for each column
MAX_MISSING_FRACTION = 0.2  # of a column
# The residuals below are fractions of the derived column's standard deviation.
MAX_RESIDUAL = 0.01  # allows for rounding
MIN_INEXACT_RESIDUAL = 1e-4
MIN_TERM_CONTRIBUTION = 1e-8
MIN_TOLERANCE = 1e-9


def find_linear_relations(sample: Floats, columns: list[int], *, is_logarithmic: bool) -> Iterator[LinearConstraint]:
    """Regress each column on the linearly independent columns of lower variance, so that a total is the derived one."""
    cells = take_logarithm(sample) if is_logarithmic else sample
    columns = [column for column in columns if np.isnan(cells[:, column]).mean() <= MAX_MISSING_FRACTION]
    cells = cells[~np.isnan(cells[:, columns]).any(axis=1)]
    if len(cells) < MIN_SPARE_ROWS + 2 * len(columns):
        return
    columns = [column for column in columns if np.ptp(cells[:, column]) > 0]
    columns.sort(key=lambda column: cells[:, column].std())
    deviations = cells[:, columns].std(axis=0)
    scores = (cells[:, columns] - cells[:, columns].mean(axis=0)) / deviations
    correlations = scores.T @ scores / len(scores)
    basis: list[int] = []
    inexact: list[int] = []  # an end time is nearly linear in the start time, and a duration needs both
    for index in range(len(columns)):
        residual = _compute_residual(correlations, basis + inexact, index)
        if residual > MAX_RESIDUAL:
            basis.append(index)
            continue
        candidates = basis if _compute_residual(correlations, basis, index) <= MAX_RESIDUAL else basis + inexact
        terms = _select_terms(scores, correlations, candidates, index)
        if residual > MIN_INEXACT_RESIDUAL:
            inexact.append(index)
        coefficients = np.linalg.lstsq(scores[:, terms], scores[:, index])[0]
        weights = np.r_[coefficients, -1] / deviations[[*terms, index]]
        related = [columns[term] for term in (*terms, index)]
        totals = cells[:, related] @ weights
        if totals.std() <= MAX_RESIDUAL:
            yield LinearConstraint(related, weights, totals.mean(), np.ptp(totals) + MIN_TOLERANCE, is_logarithmic)


def _compute_residual(correlations: Floats, predictors: list[int], index: int) -> float:
    """Return the standard deviation that remains of column `index` after a regression on `predictors`."""
    covariances = correlations[predictors, index]
    explained = covariances @ np.linalg.solve(correlations[np.ix_(predictors, predictors)], covariances)
    return float(np.sqrt(max(1 - explained, 0)))


def _select_terms(scores: Floats, correlations: Floats, candidates: list[int], index: int) -> list[int]:
    """Return those `candidates` without which the residual of column `index` would grow noticeably."""
    gram = correlations[np.ix_(candidates, candidates)]
    coefficients = np.linalg.solve(gram, correlations[candidates, index])
    residual = (scores[:, candidates] @ coefficients - scores[:, index]).std()
    unique_contributions = np.abs(coefficients) / np.sqrt(np.abs(np.linalg.inv(gram).diagonal()))
    is_term = unique_contributions > max(residual / 2, MIN_TERM_CONTRIBUTION)
    return [candidate for candidate, is_selected in zip(candidates, is_term, strict=True) if is_selected]
