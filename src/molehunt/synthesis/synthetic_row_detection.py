"""Detects synthetic rows, whichever generator made them.

Real rows satisfy relations that generators only approximate: a total is the sum of its parts, and two counts are
correlated. Each column is therefore regressed on the others, and a classifier learns to separate the residuals of real
rows from those of cheap synthetic negatives. Cross-fitting makes each real row's residuals and score out of sample.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from molehunt.augment.base import constrain_rows
from molehunt.augment.cart import CART
from molehunt.augment.gaussian_copula import GaussianCopula
from molehunt.core.arrays import Floats, Floats32
from molehunt.core.errors import MolehuntError
from molehunt.core.progress import track_items
from molehunt.learners import make_learner
from molehunt.synthesis.quality import subsample_rows
from molehunt.synthesis.sampler import sample_shuffled_rows
from molehunt.synthesis.table_codec import TableCodec
from molehunt.tabular.column_kinds import ColumnKinds
from molehunt.tabular.scaler import Scaler

MIN_DISTINCT_ROWS = 100
MAX_REAL_ROWS = 10_000
PROBE_ROW_COUNT = 500  # of each generator
BATCH_SIZE = 10_000
FOLD_COUNT = 4
RIDGE_PENALTIES = (1e-7, 1e-2)
RESIDUAL_QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 1)
MAX_FEATURE_COLUMNS = 60  # the other columns of a wider table reach the classifier only through the quantiles
SWAP_PROBABILITY = 0.2
JITTER_STD = 0.1
CLASSIFIER_PARAMETERS = {"trees": 80, "options": {"num_leaves": 15, "max_bin": 63, "feature_fraction": 0.5}}


@dataclass(frozen=True)
class _ColumnRegressions:
    """Ridge regressions of each column on all others, in two views: the scaled values and their normal scores.

    `weights[view][penalty]` maps a row with an intercept to its residuals.
    """

    scaler: Scaler
    sorted_columns: Floats32
    weights: list[list[Floats]]

    @classmethod
    def fit(cls, rows: Floats, scaler: Scaler) -> _ColumnRegressions:
        regressions = cls(scaler, np.sort(scaler.transform(rows).T), [])
        for view in regressions._iter_views(rows):
            gram = view.T @ view / len(view)
            precisions = (np.linalg.inv(gram + penalty * np.eye(len(gram))) for penalty in RIDGE_PENALTIES)
            regressions.weights.append([(precision / precision.diagonal())[:, :-1] for precision in precisions])
        return regressions

    def _iter_views(self, rows: Floats) -> Iterator[Floats]:
        scaled = self.scaler.transform(rows)
        doubled_ranks = [
            sorted_values.searchsorted(values) + sorted_values.searchsorted(values, "right")
            for sorted_values, values in zip(self.sorted_columns, scaled.T, strict=True)
        ]
        normal_scores = ndtri((np.transpose(doubled_ranks) + 1) / (2 * self.sorted_columns.shape[1] + 2))
        for view in (scaled, normal_scores):
            yield np.column_stack([view, np.ones(len(view))])

    def compute_log_residuals(self, rows: Floats) -> Floats:
        """Return the log absolute residuals, of shape (rows, regressions, columns)."""
        residuals = [
            view @ weights
            for view, view_weights in zip(self._iter_views(rows), self.weights, strict=True)
            for weights in view_weights
        ]
        return np.log(np.abs(np.stack(residuals, axis=1)) + 1e-9)


def score_synthetic_rows(codec: TableCodec, suspects: Floats, seed: int) -> Floats:
    """Return, for each of `suspects`, the fraction of held-out real rows with a lower classifier probability."""
    rng = np.random.default_rng(seed)
    kinds = codec.encoder.kinds
    real = subsample_rows(codec.matrix, MAX_REAL_ROWS)
    negatives = codec.round_rows(_generate_negatives(real, kinds, rng))
    negatives = negatives[~codec.flag_copies(negatives)]
    groups = np.unique(np.nan_to_num(real, nan=np.inf), axis=0, return_inverse=True)[1].ravel()
    if groups.max() + 1 < MIN_DISTINCT_ROWS or len(negatives) < MIN_DISTINCT_ROWS:
        message = f"has too few different rows to score others against. At least {MIN_DISTINCT_ROWS} are needed."
        raise MolehuntError(message, codec.table.name)
    real_folds = rng.permutation(groups.max() + 1)[groups] % FOLD_COUNT  # duplicates share a fold
    folds = np.r_[real_folds, rng.permutation(len(negatives)) % FOLD_COUNT]
    raw_columns = np.sort(rng.permutation(len(kinds))[:MAX_FEATURE_COLUMNS])
    scaler = Scaler.fit(real, kinds, apply_asinh=False)
    regressions = [_ColumnRegressions.fit(real[real_folds != fold], scaler) for fold in range(FOLD_COUNT)]
    fold_medians = [
        np.median(regression.compute_log_residuals(real[real_folds == fold]), axis=0)
        for fold, regression in enumerate(regressions)
    ]
    median_residuals = np.mean(fold_medians, axis=0)

    def build_features(rows: Floats, fold: int) -> Floats:
        residuals = regressions[fold].compute_log_residuals(rows)
        quantiles = [
            np.quantile(values, RESIDUAL_QUANTILES, axis=2) for values in (residuals, residuals - median_residuals)
        ]
        column_residuals = residuals[:, ::2, :MAX_FEATURE_COLUMNS].reshape(len(rows), -1)
        return np.column_stack([rows[:, raw_columns], *np.concatenate(quantiles), column_residuals])

    rows = np.vstack([real, negatives])
    features = np.vstack([build_features(rows[folds == fold], fold) for fold in range(FOLD_COUNT)])
    order = folds.argsort(stable=True)
    is_synthetic = order >= len(real)
    folds = folds[order]
    feature_kinds = [kinds[column] for column in raw_columns] + ["number"] * (features.shape[1] - len(raw_columns))
    scores = np.empty((FOLD_COUNT, len(suspects)))
    for fold in track_items(range(FOLD_COUNT), "Scoring"):
        classifier = make_learner("lightgbm", kinds=feature_kinds, random_state=seed)
        classifier.set_params(**CLASSIFIER_PARAMETERS).fit(features[folds != fold], is_synthetic[folds != fold])
        calibration = np.sort(classifier.predict_proba(features[(folds == fold) & ~is_synthetic])[:, 1])
        for start in range(0, len(suspects), BATCH_SIZE):
            batch = slice(start, start + BATCH_SIZE)
            probabilities = classifier.predict_proba(build_features(suspects[batch], fold))[:, 1]
            # Adding the probability breaks ties among the rows that exceed every real one.
            scores[fold, batch] = (calibration.searchsorted(probabilities) + probabilities) / (len(calibration) + 1)
    return scores.mean(axis=0)


def sample_probe_rows(codec: TableCodec, seed: int) -> dict[str, Floats]:
    """Return fresh imitations of the real rows by generator name. The classifier is trained on none of them."""
    rng = np.random.default_rng([seed, 1])
    real = subsample_rows(codec.matrix, MAX_REAL_ROWS)
    codes = np.zeros(len(real), np.int64)
    probes = {"shuffled columns": sample_shuffled_rows(real, PROBE_ROW_COUNT, rng)}
    for name, synthesizer_class in (("gaussian-copula", GaussianCopula), ("cart", CART)):
        sample_rows = synthesizer_class(kinds=codec.encoder.kinds).fit_sampler(real, codes, rng)
        probes[name] = codec.round_rows(sample_rows(0, PROBE_ROW_COUNT))
    return probes


def _generate_negatives(real: Floats, kinds: ColumnKinds, rng: np.random.Generator) -> Floats:
    """Return Gaussian copula samples, interpolations of two real rows, and real rows with swap noise or jitter."""
    count = len(real) // 3
    codes = np.zeros(len(real), np.int64)
    copula = GaussianCopula(kinds=kinds)
    # Only some generators keep a table's constraints, so the classifier sees both kinds.
    copula_rows = [fit(real, codes, rng)(0, len(real) // 2) for fit in (copula.fit_raw_sampler, copula.fit_sampler)]
    bases, donors = (rng.choice(real, (3, count)) for _ in range(2))
    differences = np.nan_to_num(donors - bases) * np.not_equal(kinds, "category")
    interpolated = bases[0] + differences[0] * rng.uniform(0.1, 0.5, (count, 1))
    swapped = np.where(rng.random(bases[1].shape) < SWAP_PROBABILITY, donors[1], bases[1])
    jittered = bases[2] + differences[2] * rng.normal(0, JITTER_STD, bases[2].shape)
    return np.vstack([*copula_rows, constrain_rows(np.vstack([interpolated, swapped, jittered]), real, kinds, real)])
