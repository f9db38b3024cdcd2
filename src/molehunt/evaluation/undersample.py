"""Undersampling of the majority class. Each function returns a mask of the training rows to keep."""

import numpy as np

from molehunt.core.arrays import Bools
from molehunt.learners import make_learner
from molehunt.tabular.encoder import Encoder
from molehunt.tabular.problem import Problem

MINING_TREE_COUNT = 50


def undersample_randomly(problem: Problem, training: Bools, max_count: int, seed: int) -> Bools:
    """Keep the minority rows of `training`, and `max_count` random majority rows."""
    majority_rows = np.random.default_rng(seed).permutation(np.flatnonzero(training & (problem.target == 0)))
    is_retained = training.copy()
    is_retained[majority_rows[max_count:]] = False
    return is_retained


def undersample_hard_negatives(problem: Problem, training: Bools, max_count: int, seed: int) -> Bools:
    """Like `undersample_randomly`, but choose half of the majority rows by hard-negative mining.

    A random sample lacks the unusual benign rows, which cause a learner's false positives at the true base rate.
    """
    is_retained = undersample_randomly(problem, training, max_count // 2, seed)
    candidates = np.flatnonzero(training & ~is_retained)
    if not len(candidates) or not problem.target[is_retained].any():
        return is_retained
    features = problem.features.filter(is_retained)
    encoder = Encoder.fit(features)
    model = make_learner("lightgbm", trees=MINING_TREE_COUNT, kinds=encoder.kinds, random_state=seed)
    model.fit(encoder.encode(features), problem.target[is_retained] > 0)
    probabilities = model.predict_proba(encoder.encode(problem.features[candidates]))[:, 1]
    is_retained[candidates[np.argsort(-probabilities, kind="stable")[: max_count // 2]]] = True
    return is_retained
