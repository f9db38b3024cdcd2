"""XGBoost: gradient-boosted trees with depth-wise growth."""

from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from molehunt.core.arrays import Floats
from molehunt.core.parallel import get_thread_count
from molehunt.learners.base import Classifier, ModelState, Regressor
from molehunt.learners.base_booster import MAX_DELTA_STEP, BaseBooster
from molehunt.tabular.column_kinds import build_category_mask

MAX_FLOAT32 = float(np.finfo(np.float32).max)


class _XGBoost(BaseBooster):
    def _fit_model(self, rows: Floats, target: NDArray[Any], seed: int) -> None:
        class_count = self._class_count
        options = {
            "objective": {0: "reg:squarederror", 2: "binary:logistic"}.get(class_count, "multi:softprob"),
            "num_class": class_count if class_count > 2 else 0,
            "max_delta_step": MAX_DELTA_STEP if class_count else 0,
            "learning_rate": self.learning_rate,
            "min_child_weight": 0.1,  # the Hessian of a few rows of a rare class sums to less than the default of 1
            "colsample_bytree": 0.5 if rows.shape[1] > 10 else 1,
            "seed": seed,
            "nthread": get_thread_count(),
            **(self.options or {}),
        }
        data = self._build_dmatrix(rows, target)
        if (base_margin := self._get_base_margin(rows)) is not None:
            data.set_base_margin(base_margin)
            options["base_score"] = 0.5 if class_count else 0  # a zero intercept, so predictions are the trees' sum
        self.booster_ = xgboost.train(options, data, self.trees)

    def _predict_raw(self, rows: Floats, *, contributions: bool) -> NDArray[np.floating]:
        data = self._build_dmatrix(rows)
        return self.booster_.predict(data, output_margin=not contributions, pred_contribs=contributions)

    def _build_dmatrix(self, rows: Floats, target: NDArray[Any] | None = None) -> xgboost.DMatrix:
        types = ["c" if is_category else "q" for is_category in build_category_mask(self.kinds, rows.shape[1])]
        rows = np.clip(rows, -MAX_FLOAT32, MAX_FLOAT32).astype(np.float32)
        return xgboost.DMatrix(rows, target, feature_types=types, enable_categorical=True, nthread=get_thread_count())

    def _get_state(self) -> ModelState:
        return {"booster": np.frombuffer(self.booster_.save_raw("ubj"), np.uint8)}

    def _load_state(self, state: ModelState) -> None:
        self.booster_ = xgboost.Booster(
            {"nthread": get_thread_count()}, model_file=bytearray(state["booster"].tobytes())
        )


class XGBoostClassifier(Classifier, _XGBoost):
    pass


class XGBoostRegressor(Regressor, _XGBoost):
    pass


CLASSIFIER = XGBoostClassifier
REGRESSOR = XGBoostRegressor
