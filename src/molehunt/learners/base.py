"""The base of all learners: input validation, class encoding and SHAP values.

A learner implements `_fit_model`, `_predict_outputs`, `_get_state` and `_load_state`.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from molehunt.core.arrays import Floats
from molehunt.learners.shapley import estimate_shapley_values
from molehunt.tabular.column_kinds import ColumnKinds, build_category_mask

type ModelState = dict[str, NDArray[Any]]


@dataclass(kw_only=True, repr=False, eq=False)
class Learner(BaseEstimator):  # type: ignore[misc]
    """The dataclass fields of a subclass are its parameters. Saved models store them by name.

    `kinds` gives each column's kind. Without it, every column is numeric.
    """

    kinds: ColumnKinds | None = None
    random_state: int | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        is_regression = not is_classifier(self)
        rows, target = validate_data(
            self, X, y, dtype=np.float64, ensure_all_finite="allow-nan", y_numeric=is_regression
        )
        build_category_mask(self.kinds, rows.shape[1])  # validates `kinds`
        if not is_regression:
            check_classification_targets(target)
            self.classes_, target = np.unique(target, return_inverse=True)
            if len(self.classes_) < 2:
                raise ValueError("y contains only one class, and a classifier needs at least two.")
        self._fit_model(rows, target, int(check_random_state(self.random_state).randint(2**31 - 1)))
        return self

    def shap_values(self, X: ArrayLike, background: ArrayLike | None = None) -> Floats:
        """Return each column's contribution to each output, as (rows, columns, outputs), with one output per class.

        Boosted trees give exact TreeSHAP values in log odds. Other learners give sampled Shapley values in probability,
        relative to the `background` rows, which default to `X`.
        """
        rows = self._validate_rows(X)
        return self._compute_shap_values(rows, rows if background is None else self._validate_rows(background))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _class_count(self) -> int:
        """The number of classes, or 0 in regression."""
        return len(self.classes_) if is_classifier(self) else 0

    def _validate_rows(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False)

    def _compute_shap_values(self, rows: Floats, background: Floats) -> Floats:
        return estimate_shapley_values(self._predict_outputs, rows, background)

    def _fit_model(self, rows: Floats, target: NDArray[Any], seed: int) -> None:
        """Fit to `target`, which holds class indices or regression targets."""
        raise NotImplementedError

    def _predict_outputs(self, rows: Floats) -> NDArray[np.floating]:
        """Return probabilities as (rows, classes), or regression predictions as (rows, 1)."""
        raise NotImplementedError

    def _get_state(self) -> ModelState:
        """Return the fitted state as named arrays. The names are part of the saved format."""
        raise NotImplementedError

    def _load_state(self, state: ModelState) -> None:
        raise NotImplementedError


class Classifier(ClassifierMixin, Learner):  # type: ignore[misc]
    def predict_proba(self, X: ArrayLike) -> NDArray[np.floating]:
        return self._predict_outputs(self._validate_rows(X))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]


class Regressor(RegressorMixin, Learner):  # type: ignore[misc]
    def predict(self, X: ArrayLike) -> NDArray[np.floating]:
        return self._predict_outputs(self._validate_rows(X))[:, 0]
