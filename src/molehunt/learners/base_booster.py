"""The base of the gradient-boosted tree learners."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from molehunt.core.arrays import Floats
from molehunt.learners.base import Learner

# With a rare class, an unbounded Newton step in a nearly pure leaf saturates the log odds, and boosting never recovers.
MAX_DELTA_STEP = 2.0


@dataclass(kw_only=True, repr=False, eq=False)
class BaseBooster(Learner):
    """`options` are passed to the booster unchanged, and override the other parameters.

    `start_column` is the index of a column with the base margin, whose residual the trees fit: regression predictions,
    or the log odds of the second of two classes.
    """

    trees: int = 200
    learning_rate: float = 0.1
    options: dict[str, Any] | None = None
    start_column: int | None = None

    def _get_base_margin(self, rows: Floats) -> Floats | None:
        if self.start_column is None:
            return None
        if self._class_count > 2:
            raise ValueError(f"start_column requires two classes, and y has {self._class_count}.")
        return np.nan_to_num(rows[:, self.start_column])

    def _predict_raw(self, rows: Floats, *, contributions: bool) -> NDArray[np.floating]:
        """Return the sum of the trees' outputs, or with `contributions` its TreeSHAP decomposition."""
        raise NotImplementedError

    def _predict_outputs(self, rows: Floats) -> Floats:
        outputs = self._predict_raw(rows, contributions=False).reshape(len(rows), -1).astype(np.float64)
        if (base_margin := self._get_base_margin(rows)) is not None:
            outputs += base_margin[:, None]
        if self._class_count == 2:
            return expit(np.hstack([-outputs, outputs]))
        return softmax(outputs, axis=1) if self._class_count else outputs

    def _compute_shap_values(self, rows: Floats, background: Floats) -> Floats:
        values = self._predict_raw(rows, contributions=True).reshape(len(rows), -1, rows.shape[1] + 1)
        values = values[:, :, :-1].transpose(0, 2, 1).astype(np.float64)
        return np.concatenate([-values, values], axis=2) if self._class_count == 2 else values
