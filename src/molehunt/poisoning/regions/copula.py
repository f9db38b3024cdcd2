"""The probability that a row satisfies a condition, given its other columns, from a Gaussian copula."""

from collections.abc import Iterable

import numpy as np
from scipy.special import ndtr, ndtri

from molehunt.core.arrays import Floats, Ints
from molehunt.poisoning.value_index import RankRange, ValueIndex

MAX_INDICATORS = 300
RIDGE_PENALTY = 0.01  # relative to the unit variance of a predictor
MIN_LIFT = 0.05
MIN_RESIDUAL_STD = 0.1


class GaussianCopula:
    """Ridge regression on the normal scores of numeric columns and on indicators of frequent bins, in `sample`."""

    def __init__(self, index: ValueIndex, sample: Ints) -> None:
        self._index = index
        self._sample = sample
        self._cdfs = [np.r_[0, np.cumsum(frequencies)] for frequencies in index.frequencies]
        self._numeric_columns = np.flatnonzero(~index.is_category)
        self._normal_scores = {
            column: np.where(np.isnan(index.values[column]), 0, ndtri(self._cdfs[column][1:] - frequencies / 2))
            for column, frequencies in enumerate(index.frequencies)
            if not index.is_category[column]
        }
        unordered_bins = np.flatnonzero(~index.is_ordered[index.bin_columns])
        self._bins = unordered_bins[np.argsort(-index.bin_frequencies[unordered_bins], kind="stable")[:MAX_INDICATORS]]
        self._predictor_columns = np.r_[self._numeric_columns, index.bin_columns[self._bins]]
        predictors = self._build_predictors(sample)
        self._means = predictors.mean(axis=0)
        self._stds = predictors.std(axis=0).clip(0.05)
        self._predictors = (predictors - self._means) / self._stds
        self._covariance = self._predictors.T @ self._predictors / len(sample)

    def compute_lifts(self, condition: RankRange, rows: Ints, masked_columns: Iterable[int]) -> Floats:
        """Return P(`condition` | columns outside `masked_columns`) / P(`condition`) for each of `rows`."""
        column, low, high = condition
        ranks = self._index.ranks[column][self._sample]
        is_ordered = self._index.is_ordered[column] and not np.isnan(self._index.values[column][low])
        target = self._normal_scores[column][ranks] if is_ordered else 1.0 * ((ranks >= low) & (ranks <= high))
        is_used = self._index.exclude_columns([column, *masked_columns])[self._predictor_columns]
        covariance = self._covariance[np.ix_(is_used, is_used)] + RIDGE_PENALTY * np.eye(is_used.sum())
        coefficients = np.zeros(len(is_used))
        coefficients[is_used] = np.linalg.solve(covariance, (target @ self._predictors)[is_used] / len(target))
        sample_means = target.mean() + self._predictors @ coefficients
        means = target.mean() + (self._build_predictors(rows) - self._means) / self._stds @ coefficients
        means = np.r_[means, sample_means]
        if is_ordered:
            std = max(np.std(target - sample_means), MIN_RESIDUAL_STD)
            lower, upper = ndtri(self._cdfs[column][[low, high + 1]].clip(1e-9, 1 - 1e-9))
            means = ndtr((upper - means) / std) - ndtr((lower - means) / std)
        probabilities, sample_probabilities = np.split(means.clip(1e-12, 1), [len(rows)])
        return np.maximum(probabilities / sample_probabilities.mean(), MIN_LIFT)

    def _build_predictors(self, rows: Ints) -> Floats:
        index = self._index
        scores = [normal_scores[index.ranks[column][rows]] for column, normal_scores in self._normal_scores.items()]
        indicators = index.bins[rows][:, index.bin_columns[self._bins]] == self._bins
        return np.column_stack([*scores, indicators]).astype(np.float64)
