"""A Gaussian copula for each class, with empirical marginals."""

import numpy as np
from numpy.polynomial import hermite_e
from scipy.special import factorial, ndtri

from molehunt.augment.base import Synthesizer
from molehunt.augment.marginals import MIN_RANKED_ROWS, match_marginals
from molehunt.core.arrays import Floats, Ints
from molehunt.tabular.column_kinds import build_category_mask
from molehunt.tabular.correlation import compute_correlations

HERMITE_TERM_COUNT = 8
BISECTION_STEPS = 9
MIN_EIGENVALUE = 1e-4  # otherwise a class with few rows yields only linear combinations of them


class GaussianCopula(Synthesizer):
    """Each nullable column adds a missing-value indicator to the copula. Category levels are ordered by their codes."""

    def _fit_generator(self, rows: Floats, codes: Ints, rng: np.random.Generator) -> None:
        self.class_rows_ = {int(code): rows[codes == code] for code in np.unique(codes)}
        self.is_nullable_ = np.isnan(rows).any(axis=0)
        self.factors_ = {
            code: _fit_correlation_factor(np.hstack([real, np.isnan(real[:, self.is_nullable_])]))
            for code, real in self.class_rows_.items()
        }

    def _sample_rows(self, code: int, count: int, rng: np.random.Generator) -> Floats:
        factor = self.factors_[code]
        real = self.class_rows_[code]
        width = real.shape[1]
        latent = rng.standard_normal((max(count, MIN_RANKED_ROWS), len(factor))) @ factor.T
        missing_scores = np.zeros((len(latent), width))
        missing_scores[:, self.is_nullable_] = latent[:, width:]
        is_category = build_category_mask(self.kinds_, width)
        return match_marginals(latent[:, :width], missing_scores, real, is_category, rng)[:count]


def _fit_correlation_factor(values: Floats) -> Floats:
    """Return a square root of the latent correlation matrix that reproduces the Pearson correlations of `values`.

    With each column expanded in Hermite polynomials of its latent variable, the correlation of two columns is a power
    series in their latent correlation (Mehler's formula). Bisection solves it for all pairs at once. Unlike normal
    scores, this is unbiased when a column has ties, such as many zeros.
    """
    coefficients = np.array(
        [_compute_hermite_coefficients(column[~np.isnan(column)]) for column in np.sort(values.T)], np.float32
    )
    target = np.nan_to_num(compute_correlations(values))
    latent = np.zeros(target.shape, np.float32)
    for step in range(1, BISECTION_STEPS + 1):
        implied = np.zeros_like(latent)
        for term in coefficients.T[::-1]:
            implied += np.outer(term, term)
            implied *= latent
        latent += np.sign(target - implied) / 2**step
    np.fill_diagonal(latent, 1)
    eigenvalues, eigenvectors = np.linalg.eigh(latent)
    return (eigenvectors * np.sqrt(np.maximum(eigenvalues, MIN_EIGENVALUE))).astype(np.float64)


def _compute_hermite_coefficients(sorted_values: Floats) -> Floats:
    """Return the expansion of a column as a step function of a standard normal variable, scaled to variance 1."""
    jumps = np.diff(sorted_values)
    jump_indices = np.flatnonzero(jumps)
    edges = ndtri((jump_indices + 1) / len(sorted_values))
    coefficients = (jumps[jump_indices] * np.exp(-(edges**2) / 2)) @ hermite_e.hermevander(
        edges, HERMITE_TERM_COUNT - 1
    )
    coefficients /= np.sqrt(factorial(np.arange(1, HERMITE_TERM_COUNT + 1)))
    return coefficients / (np.linalg.norm(coefficients) or 1)


AUGMENTER = GaussianCopula
