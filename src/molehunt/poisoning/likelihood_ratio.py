"""One-sided log-likelihood ratios (LLR) of counts, in nats. By the Chernoff bound, p-value <= exp(-LLR)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

from molehunt.core.arrays import Floats

EPSILON = 1e-9
MAX_POOLED_RATE = 0.95
MIXTURE_FRACTIONS = np.array([0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.99])


def compute_binomial_llr(observed: ArrayLike, total: ArrayLike, expected: ArrayLike) -> Floats:
    """Return the LLR of `observed` successes in `total` trials against the mean `expected`, or 0 if not above it."""
    successes = np.asarray(observed, np.float64)
    trials = np.maximum(np.asarray(total, np.float64), EPSILON)
    mean = np.clip(expected, trials * EPSILON, trials * (1 - EPSILON))
    failures = np.maximum(trials - successes, 0)
    llr = xlogy(successes, successes / mean) + xlogy(failures, failures / (trials - mean))
    return np.where(successes > mean, llr, 0)


def compute_poisson_llr(observed: ArrayLike, expected: ArrayLike) -> Floats:
    """Return the LLR of the count `observed` against the Poisson mean `expected`, or 0 if not above it."""
    count = np.asarray(observed, np.float64)
    mean = np.maximum(expected, EPSILON)
    return np.where(count > mean, xlogy(count, count / mean) - count + mean, 0)


def compute_contrast_llr(
    count: Floats,
    risky: Floats,
    expected_risky: Floats,
    control_count: Floats,
    control_risky: Floats,
    control_expected_risky: Floats,
) -> Floats:
    """Return the two-sample LLR that a group has a lower ratio of risky to expected risky rows than its controls."""
    pooled_ratio = (risky + control_risky) / np.maximum(expected_risky + control_expected_risky, EPSILON)
    pooled_risky = np.minimum(pooled_ratio * expected_risky, MAX_POOLED_RATE * count)
    group_llr = compute_binomial_llr(count - risky, count, count - pooled_risky)
    return group_llr + compute_binomial_llr(control_risky, control_count, pooled_ratio * control_expected_risky)


def compute_mixture_llr(likelihood_ratios: Floats) -> float:
    """Return the LLR that some fraction of the rows is from the alternative, given each row's likelihood ratio."""
    fractions = MIXTURE_FRACTIONS[:, None]
    return max(0.0, float(np.log(1 - fractions + fractions * likelihood_ratios).sum(axis=1).max()))
