"""Continues the training of a fitted learner on trusted rows."""

from copy import deepcopy
from typing import Any

import lightgbm
import numpy as np
import xgboost
from numpy.typing import NDArray
from sklearn.base import clone

from molehunt.core.arrays import Floats
from molehunt.core.errors import MolehuntError
from molehunt.learners import Learner
from molehunt.tabular.column_kinds import build_category_mask

ADDED_TREE_FRACTION = 0.25  # of the fitted booster's trees
EPOCH_COUNT = 10
LEARNING_RATE_DIVISOR = 3


def fine_tune_learner(name: str, fitted: Learner, rows: Floats, target: NDArray[Any], seed: int) -> Learner:
    """Return a copy of `fitted` with more trees or, for a network, a few more epochs at a lower learning rate."""
    learner: Any = deepcopy(fitted)
    if hasattr(learner, "classes_"):
        if not np.array_equal(np.unique(target), learner.classes_):
            raise MolehuntError("Fine-tuning needs trusted rows of every class that the table has.")
        target = np.searchsorted(learner.classes_, target)
    if name == "random-forest":
        learner.trees_ += clone(fitted).fit(rows, target).trees_
    elif name in ("lightgbm", "xgboost"):
        learner.booster_ = _continue_boosting(name, fitted, rows, target)
    else:
        _continue_training(learner, rows, target, seed)
    return learner


def _continue_boosting(name: str, fitted: Learner, rows: Floats, target: NDArray[Any]) -> object:
    round_count = max(1, round(ADDED_TREE_FRACTION * fitted.trees))
    if name == "xgboost":
        return xgboost.train({}, fitted._build_dmatrix(rows, target), round_count, xgb_model=fitted.booster_)
    categories = np.flatnonzero(build_category_mask(fitted.kinds, rows.shape[1])).tolist()
    data = lightgbm.Dataset(rows, target, categorical_feature=categories)
    return lightgbm.train(fitted.booster_.params | {"num_iterations": round_count}, data, init_model=fitted.booster_)


def _continue_training(learner: Learner, rows: Floats, target: NDArray[Any], seed: int) -> None:
    import torch

    from molehunt.neural.optimizers import build_adam, minimize_loss
    from molehunt.neural.runtime import use_seed
    from molehunt.neural.training import train_network

    if not hasattr(learner, "classes_"):
        target = ((target - learner.prior_[0]) / learner.prior_[1]).astype(np.float32)
    data = [torch.from_numpy(array).to(learner.offset_.device) for array in (learner._transform_inputs(rows), target)]
    with use_seed(seed, learner.offset_.device):
        optimizer = build_adam(learner.network_.parameters(), learner.learning_rate / LEARNING_RATE_DIVISOR)
        train_network(
            learner.network_,
            lambda *batch: {"fine-tuning": minimize_loss(optimizer, learner._compute_loss(*batch))},
            data,
            epochs=EPOCH_COUNT,
            batch_size=learner.batch_size,
        )
