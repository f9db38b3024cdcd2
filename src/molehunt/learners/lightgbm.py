"""LightGBM: gradient-boosted trees with leaf-wise growth."""

from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

from molehunt.core.arrays import Floats
from molehunt.core.parallel import get_thread_count
from molehunt.learners.base import Classifier, ModelState, Regressor
from molehunt.learners.base_booster import MAX_DELTA_STEP, BaseBooster
from molehunt.tabular.column_kinds import build_category_mask

DETERMINISTIC_OPTIONS = {"deterministic": True, "force_col_wise": True, "verbose": -1}


class _LightGBM(BaseBooster):
    def _fit_model(self, rows: Floats, target: NDArray[Any], seed: int) -> None:
        class_count = self._class_count
        options = {
            **DETERMINISTIC_OPTIONS,
            "objective": {0: "regression", 2: "binary"}.get(class_count, "multiclass"),
            "num_class": class_count if class_count > 2 else 1,
            "max_delta_step": MAX_DELTA_STEP if class_count else 0,
            "learning_rate": self.learning_rate,
            "min_data_in_leaf": int(np.clip(len(rows) // 20, 1, 20)),
            "min_data_in_bin": 1,
            "lambda_l2": 1.0,
            "feature_fraction": 0.5 if rows.shape[1] > 10 else 1,
            "seed": seed,
            "num_threads": get_thread_count(),
            **(self.options or {}),
        }
        categories = np.flatnonzero(build_category_mask(self.kinds, rows.shape[1])).tolist()
        data = lightgbm.Dataset(rows, target, init_score=self._get_base_margin(rows), categorical_feature=categories)
        self.booster_ = lightgbm.train(options, data, self.trees)

    def _predict_raw(self, rows: Floats, *, contributions: bool) -> Floats:
        return np.asarray(
            self.booster_.predict(rows, raw_score=True, pred_contrib=contributions, num_threads=get_thread_count())
        )

    def _get_state(self) -> ModelState:
        return {"booster": np.frombuffer(self.booster_.model_to_string().encode(), np.uint8)}

    def _load_state(self, state: ModelState) -> None:
        try:
            self.booster_ = lightgbm.Booster(model_str=state["booster"].tobytes().decode())
        except lightgbm.basic.LightGBMError as error:
            raise ValueError(error) from error


class LightGBMClassifier(Classifier, _LightGBM):
    pass


class LightGBMRegressor(Regressor, _LightGBM):
    pass


CLASSIFIER = LightGBMClassifier
REGRESSOR = LightGBMRegressor
