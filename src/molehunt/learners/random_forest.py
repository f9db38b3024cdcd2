"""scikit-learn's random forest, serialised as node arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble

from molehunt.core.arrays import Floats, Floats32, Ints
from molehunt.core.parallel import get_thread_count, map_in_threads
from molehunt.learners.base import Classifier, Learner, ModelState, Regressor

NODE_ARRAYS = ("children_left", "children_right", "feature", "threshold", "missing_go_to_left", "value")
MAX_INPUT_MAGNITUDE = 1e30  # scikit-learn's trees sum their input in float32


@dataclass(frozen=True)
class _SavedTree:
    """The prediction interface of scikit-learn's Tree, which has no bounds checks and no stable memory layout."""

    children_left: Ints
    children_right: Ints
    feature: Ints
    threshold: Floats
    missing_go_to_left: NDArray[np.uint8]
    value: Floats

    def __post_init__(self) -> None:
        inner_nodes = np.flatnonzero(self.children_left >= 0)
        if (np.minimum(self.children_left, self.children_right)[inner_nodes] <= inner_nodes).any():
            raise ValueError("a tree has a loop")

    def apply(self, rows: Floats32) -> Ints:
        """Return the index of each row's leaf."""
        nodes = np.zeros(len(rows), np.int64)
        active_rows = np.arange(len(rows))
        while len(active_rows := active_rows[self.children_left[nodes[active_rows]] >= 0]):
            current = nodes[active_rows]
            values = rows[active_rows, self.feature[current]]
            is_left = np.where(np.isnan(values), self.missing_go_to_left[current], values <= self.threshold[current])
            nodes[active_rows] = np.where(is_left, self.children_left[current], self.children_right[current])
        return nodes


@dataclass(kw_only=True, repr=False, eq=False)
class _RandomForest(Learner):
    """`options` are passed to scikit-learn's forest unchanged."""

    trees: int = 100
    options: dict[str, Any] | None = None

    def _fit_model(self, rows: Floats, target: NDArray[Any], seed: int) -> None:
        forest = ensemble.RandomForestClassifier if self._class_count else ensemble.RandomForestRegressor
        options = {
            "n_estimators": self.trees,
            "n_jobs": get_thread_count(),
            "random_state": seed,
            **(self.options or {}),
        }
        self.trees_ = [tree.tree_ for tree in forest(**options).fit(_to_float32(rows), target).estimators_]

    def _predict_outputs(self, rows: Floats) -> Floats:
        inputs = _to_float32(rows)
        outputs = map_in_threads(lambda tree: tree.value[tree.apply(inputs), 0], self.trees_)
        return sum(outputs, np.zeros(1)) / len(self.trees_)

    def _get_state(self) -> ModelState:
        nodes = {name: np.concatenate([getattr(tree, name) for tree in self.trees_]) for name in NODE_ARRAYS}
        return {"sizes": np.array([len(tree.feature) for tree in self.trees_])} | nodes

    def _load_state(self, state: ModelState) -> None:
        split_arrays = (np.split(state[name], np.cumsum(state["sizes"])[:-1]) for name in NODE_ARRAYS)
        self.trees_ = [_SavedTree(*arrays) for arrays in zip(*split_arrays, strict=True)]


def _to_float32(rows: Floats) -> Floats32:
    return np.ascontiguousarray(np.clip(rows, -MAX_INPUT_MAGNITUDE, MAX_INPUT_MAGNITUDE), np.float32)


class RandomForestClassifier(Classifier, _RandomForest):
    pass


class RandomForestRegressor(Regressor, _RandomForest):
    pass


CLASSIFIER = RandomForestClassifier
REGRESSOR = RandomForestRegressor
