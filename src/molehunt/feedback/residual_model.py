"""The residual model: any learner, after any augmenter, predicts a term to add to the label-free score."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from molehunt.augment import make_augmenter
from molehunt.core.arrays import Bools, Floats
from molehunt.core.detector_config import FeedbackConfig
from molehunt.core.errors import MolehuntError
from molehunt.feedback.model_inputs import SCORE_COLUMN_INDEX
from molehunt.learners import Learner, make_learner
from molehunt.learners.base_booster import BaseBooster
from molehunt.learners.shapley import estimate_shapley_values
from molehunt.tabular.column_kinds import infer_column_kinds

MIN_PROBABILITY = 1e-3  # a forest's unanimous vote is not certainty
SHAP_BACKGROUND_ROW_COUNT = 100
BOOSTER_PARAMETERS: dict[str, Any] = {"trees": 150, "learning_rate": 0.05, "start_column": SCORE_COLUMN_INDEX}
LEARNER_PARAMETERS: dict[str, dict[str, Any]] = {
    "lightgbm": BOOSTER_PARAMETERS | {"options": {"num_leaves": 16}},
    "xgboost": BOOSTER_PARAMETERS,
}


@dataclass(frozen=True)
class ResidualModel:
    """`augmenter_error` is set if the augmenter failed. The learner was then fitted on the real rows alone.

    The learner sees only the inputs in `is_used`: most signals never occur in a run, and would only slow it down.
    """

    learner: Learner
    shrinkage: float
    shap_background: Floats
    augmenter_error: str | None
    is_used: Bools

    @classmethod
    def fit(
        cls,
        inputs: Floats,
        roles: Floats,
        is_malicious: Bools,
        learner_name: str,
        augmenter_name: str,
        seed: int,
        config: FeedbackConfig,
    ) -> ResidualModel:
        """`inputs` is from `build_model_inputs`, and `roles` from `encode_roles`. Only graph learners use `roles`."""
        is_used = (inputs != inputs[0]).any(axis=0)
        is_used[SCORE_COLUMN_INDEX] = True
        background = np.random.default_rng(seed).choice(inputs[~is_malicious], SHAP_BACKGROUND_ROW_COUNT)
        inputs = inputs[:, is_used]
        learner = make_learner(learner_name, random_state=seed, **LEARNER_PARAMETERS.get(learner_name, {}))
        column_kinds = None
        if hasattr(learner, "role"):
            learner.set_params(role=0)
            column_kinds = ("category", *infer_column_kinds(inputs))
        rows = _prepend_roles(learner, inputs, roles)
        classes = np.where(is_malicious, "malicious", "benign")
        augmenter_error = None
        try:
            augmenter = make_augmenter(
                augmenter_name, kinds=column_kinds, ratio=config.augmentation_ratio, random_state=seed
            )
            rows, classes = augmenter.fit_resample(rows, classes)
        except MolehuntError as error:
            augmenter_error = str(error)
        shrinkage = config.booster_shrinkage if isinstance(learner, BaseBooster) else config.other_learner_shrinkage
        return cls(learner.fit(rows, classes), shrinkage, background[:, is_used], augmenter_error, is_used)

    def predict_residuals(self, inputs: Floats, roles: Floats) -> Floats:
        """Return the shrunk difference between the learner's log odds and the label-free score, for each row."""
        return self._predict_from_used_inputs(inputs[:, self.is_used], roles)

    def _predict_from_used_inputs(self, inputs: Floats, roles: Floats) -> Floats:
        probabilities = self.learner.predict_proba(_prepend_roles(self.learner, inputs, roles))
        smoothing = 1e-300 if isinstance(self.learner, BaseBooster) else MIN_PROBABILITY
        log_benign, log_malicious = np.log(probabilities + smoothing).T
        return self.shrinkage * (log_malicious - log_benign - inputs[:, SCORE_COLUMN_INDEX])

    def compute_shap_values(self, inputs: Floats, role: float) -> Floats:
        """Return each input's contribution to the residual, in the shape of `inputs`, for rows of one role."""
        shap_values = np.zeros(inputs.shape)
        shap_values[:, self.is_used] = self._explain_used_inputs(inputs[:, self.is_used], role)
        return shap_values

    def _explain_used_inputs(self, inputs: Floats, role: float) -> Floats:
        if isinstance(self.learner, BaseBooster):
            return self.shrinkage * self.learner.shap_values(inputs)[:, :, 1]

        def predict_column(rows: Floats) -> Floats:
            return self._predict_from_used_inputs(rows, np.full(len(rows), role))[:, None]

        return estimate_shapley_values(predict_column, inputs, self.shap_background)[:, :, 0]


def _prepend_roles(learner: Learner, inputs: Floats, roles: Floats) -> Floats:
    return np.column_stack([roles, inputs]) if hasattr(learner, "role") else inputs
