"""Exact Shapley values of the feature groups: how much each adds to a day's log odds over a typical day's."""

from itertools import product
from math import comb

import numpy as np

from molehunt.core.arrays import Floats
from molehunt.detectors.context.model_inputs import INPUT_GROUPS, FeatureGroup
from molehunt.detectors.context.perceptron import Perceptron

EXPLAINED_GROUPS = tuple(group for group in FeatureGroup if group is not FeatureGroup.HISTORY)

_GROUP_COUNT = len(EXPLAINED_GROUPS)
_COALITIONS = np.array(list(product([False, True], repeat=_GROUP_COUNT)))
_INPUT_MASKS = _COALITIONS @ np.array([group == INPUT_GROUPS for group in EXPLAINED_GROUPS])
_SIZE_WEIGHTS = np.array([1 / (_GROUP_COUNT * comb(_GROUP_COUNT - 1, size)) for size in range(_GROUP_COUNT)])
_COEFFICIENTS = np.where(_COALITIONS, 1, -1) * _SIZE_WEIGHTS[_COALITIONS.sum(axis=1, keepdims=True) - _COALITIONS]


def compute_contributions(network: Perceptron, inputs: Floats, typical_inputs: Floats) -> Floats:
    """Return shape (len(inputs), len(EXPLAINED_GROUPS)). A row sums to the difference of the two inputs' log odds."""
    mixed_inputs = np.where(_INPUT_MASKS, inputs[:, None], typical_inputs[:, None])
    log_odds = network.compute_log_odds(mixed_inputs.reshape(-1, inputs.shape[1]))
    return log_odds.reshape(len(inputs), len(_COALITIONS)) @ _COEFFICIENTS
