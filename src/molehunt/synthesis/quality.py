"""Fidelity and privacy scores of synthetic rows. Shapes and trends are defined as in the SDMetrics documentation."""

from collections.abc import Iterable

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from molehunt.core.arrays import Bools, Floats, Ints
from molehunt.learners import make_learner
from molehunt.tabular.column_kinds import ColumnKinds, build_category_mask
from molehunt.tabular.constraints.model import Constraint, flag_invalid_rows
from molehunt.tabular.correlation import compute_correlations
from molehunt.tabular.scaler import Scaler

BIN_COUNT = 10
STRONG_CORRELATION = 0.5
MAX_PAIRWISE_ROWS = 50_000
MAX_DISCRIMINATOR_ROWS = 5000
MAX_QUERY_ROWS = 1000
FOLD_COUNT = 3


def score_validity(
    real: Floats, synthetic: Floats, kinds: ColumnKinds, constraints: Iterable[Constraint] = ()
) -> float:
    """Return the fraction of cells with a known category, or a number of the right kind within the real range.

    Every cell of a row that violates one of `constraints` is invalid.
    """
    is_valid = (synthetic >= np.fmin.reduce(real)) & (synthetic <= np.fmax.reduce(real))
    for column, kind in enumerate(kinds):
        if kind != "number":
            values = synthetic[:, column]
            is_valid[:, column] &= np.isin(values, real[:, column]) if kind == "category" else values % 1 == 0
    is_valid = np.where(np.isnan(synthetic), np.isnan(real).any(axis=0), is_valid)
    return float((is_valid & ~flag_invalid_rows(synthetic, constraints)[:, None]).mean())


def score_column_shapes(real: Floats, synthetic: Floats, kinds: ColumnKinds) -> Floats:
    """Return 1 minus each column's Kolmogorov-Smirnov distance, or a category's total variation. NaNs are ignored."""
    scores = np.full(len(kinds), np.nan)
    for column, sorted_columns in enumerate(zip(np.sort(real.T), np.sort(synthetic.T), strict=True)):
        samples = [values[~np.isnan(values)] for values in sorted_columns]
        if all(map(len, samples)):
            support = np.union1d(*samples)
            real_cdf, synthetic_cdf = (values.searchsorted(support, "right") / len(values) for values in samples)
            difference = real_cdf - synthetic_cdf
            if kinds[column] == "category":
                scores[column] = 1 - np.abs(np.diff(difference, prepend=0)).sum() / 2
            else:
                scores[column] = 1 - np.abs(difference).max()
    return scores


def score_column_pairs(real: Floats, synthetic: Floats, kinds: ColumnKinds) -> Floats:
    """Return (columns, columns) scores, which are NaN except above the diagonal.

    A numeric pair scores 1 minus half the difference of its correlations. A pair with a category scores 1 minus the
    total variation between its contingency tables, with numbers in BIN_COUNT bins.
    """
    real, synthetic = (subsample_rows(rows, MAX_PAIRWISE_ROWS) for rows in (real, synthetic))
    is_category = build_category_mask(kinds, len(kinds))
    real_correlations, synthetic_correlations = (
        compute_correlations(rows[:, ~is_category]) for rows in (real, synthetic)
    )
    scores = _score_categorical_pairs(real, synthetic, is_category)
    scores[np.ix_(~is_category, ~is_category)] = 1 - np.abs(real_correlations - synthetic_correlations) / 2
    scores[np.tril_indices(len(kinds))] = np.nan
    return scores


def average_pair_scores(pair_scores: Floats, real: Floats, kinds: ColumnKinds) -> tuple[float, float]:
    """Return the mean score of all column pairs, and of the numeric pairs with a strong correlation in `real`."""
    is_numeric = ~build_category_mask(kinds, len(kinds))
    correlations = compute_correlations(subsample_rows(real, MAX_PAIRWISE_ROWS)[:, is_numeric])
    strong_scores = pair_scores[np.ix_(is_numeric, is_numeric)][np.abs(correlations) > STRONG_CORRELATION]
    return average_defined_scores(pair_scores), average_defined_scores(strong_scores)


def score_pair_trends(real: Floats, synthetic: Floats, kinds: ColumnKinds) -> tuple[float, float]:
    return average_pair_scores(score_column_pairs(real, synthetic, kinds), real, kinds)


def compute_discriminator_auc(real: Floats, synthetic: Floats, kinds: ColumnKinds, seed: int) -> float:
    """Run a classifier two-sample test: LightGBM's cross-validated ROC AUC on equal samples. Chance is 0.5."""
    count = min(len(real), len(synthetic), MAX_DISCRIMINATOR_ROWS)
    if count < FOLD_COUNT:
        return np.nan
    rows = np.vstack([subsample_rows(real, count), subsample_rows(synthetic, count)])
    is_synthetic = np.arange(2 * count) >= count
    discriminator = make_learner(
        "lightgbm", trees=30, kinds=kinds, random_state=seed, options={"max_bin": 31, "num_leaves": 15}
    )
    folds = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=seed)
    probabilities = cross_val_predict(discriminator, rows, is_synthetic, cv=folds, method="predict_proba")
    return float(roc_auc_score(is_synthetic, probabilities[:, 1]))


def compute_distance_ratio(real: Floats, synthetic: Floats, kinds: ColumnKinds) -> float:
    """Return the median distance to the closest real record of synthetic rows, divided by that of held-out real rows.

    A ratio well below 1 means that the synthetic rows disclose real ones.
    """
    real = subsample_rows(real, MAX_PAIRWISE_ROWS)
    scaler = Scaler.fit(real, kinds)
    distinct_rows = np.random.default_rng(0).permutation(np.unique(scaler.transform(real), axis=0))
    held_out, reference_rows = np.split(distinct_rows, [min(MAX_QUERY_ROWS, max(1, len(distinct_rows) // 10))])
    real_distance, synthetic_distance = (
        np.median(pairwise_distances_argmin_min(queries, reference_rows)[1])
        for queries in (held_out, scaler.transform(subsample_rows(synthetic, MAX_QUERY_ROWS)))
    )
    return float(synthetic_distance / real_distance)


def subsample_rows(rows: Floats, max_count: int) -> Floats:
    return rows if len(rows) <= max_count else np.random.default_rng(0).choice(rows, max_count, replace=False)


def average_defined_scores(scores: Floats) -> float:
    """Return the mean of the `scores` that are not NaN, or NaN if there is none."""
    return float(np.nanmean(scores)) if np.isfinite(scores).any() else np.nan


def _score_categorical_pairs(real: Floats, synthetic: Floats, is_category: Bools) -> Floats:
    """Return symmetric (columns, columns) scores, NaN for two numbers."""
    scores = np.full((len(is_category), len(is_category)), np.nan)
    if not is_category.any():
        return scores
    codes = _bin_columns(np.vstack([real, synthetic]), real, is_category)
    signed_weights = np.r_[np.full(len(real), 1 / len(real)), np.full(len(synthetic), -1 / len(synthetic))]
    for column in np.flatnonzero(is_category):
        level_count = codes[column].max() + 1
        other_columns = np.flatnonzero(~is_category | (np.arange(len(codes)) > column))
        distances = [
            np.abs(np.bincount(codes[other] * level_count + codes[column], signed_weights)).sum()
            for other in other_columns
        ]
        scores[column, other_columns] = scores[other_columns, column] = 1 - np.array(distances) / 2
    return scores


def _bin_columns(rows: Floats, real: Floats, is_category: Bools) -> Ints:
    """Return integer codes of shape (columns, rows), with bin edges from `real`. A missing value has code 0."""
    codes = np.empty(rows.shape[::-1], np.int64)
    for column, values in enumerate(rows.T):
        if not is_category[column]:
            edges = np.histogram_bin_edges(real[~np.isnan(real[:, column]), column], BIN_COUNT)
            values = np.where(np.isnan(values), np.nan, np.digitize(values, edges))
        codes[column] = np.nan_to_num(values + 1)
    return codes
