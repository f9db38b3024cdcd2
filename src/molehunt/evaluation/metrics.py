"""Classification and regression metrics. docs/comparing.md defines each."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from molehunt.core.arrays import Bools, Floats, Ints
from molehunt.tabular.column_kinds import Task

METRICS: dict[Task, tuple[str, ...]] = {
    "classification": ("precision", "recall", "f1", "kappa", "mcc", "average_precision", "roc_auc"),
    "regression": ("mae", "rmse", "r2"),
}
RANKING_METRICS: dict[Task, str] = {"classification": "average_precision", "regression": "r2"}
BOOTSTRAP_DRAW_COUNT = 400
CURVE_POINT_COUNT = 60


def select_scored_classes(y_true: Ints, class_count: int) -> list[int]:
    """Return the minority class of two, which has code 1, or else every class in `y_true`."""
    return [1] if class_count == 2 else np.unique(y_true).tolist()


def compute_confusion_matrix(y_true: Ints, probabilities: Floats) -> Ints:
    """Return counts with a row for each true class and a column for each predicted class."""
    class_count = probabilities.shape[1]
    cells = y_true * class_count + probabilities.argmax(axis=1)
    return np.bincount(cells, minlength=class_count**2).reshape(class_count, -1)


def compute_classification_metrics(y_true: Ints, probabilities: Floats) -> dict[str, float]:
    counts = compute_confusion_matrix(y_true, probabilities).astype(np.float64)
    codes = select_scored_classes(y_true, probabilities.shape[1])
    correct = counts.diagonal()
    actual = counts.sum(axis=1)
    predicted = counts.sum(axis=0)
    row_count = len(y_true)
    covariance = correct.sum() * row_count - actual @ predicted
    std_product = np.sqrt((row_count**2 - predicted @ predicted) * (row_count**2 - actual @ actual))
    rankings = _rank_by_class(y_true, probabilities)
    values = {
        "precision": (correct / np.maximum(predicted, 1))[codes].mean(),
        "recall": (correct[codes] / actual[codes]).mean(),
        "f1": (2 * correct[codes] / (actual + predicted)[codes]).mean(),
        "kappa": covariance / (row_count**2 - actual @ predicted),
        "mcc": covariance / std_product if std_product else 0,
        "average_precision": np.mean([ranking.compute_average_precision() for ranking in rankings]),
        "roc_auc": np.mean([ranking.compute_roc_auc() for ranking in rankings]),
    }
    return {name: float(value) for name, value in values.items()}


def compute_detection_metrics(y_true: Ints, probabilities: Floats) -> dict[str, float]:
    """Return the binary classification metrics, and those that papers on intrusion detection add."""
    negatives, positives = compute_confusion_matrix(y_true, probabilities).tolist()
    true_negatives, false_positives = negatives
    false_negatives, true_positives = positives
    return compute_classification_metrics(y_true, probabilities) | {
        "accuracy": (true_negatives + true_positives) / len(y_true),
        "false_positive_rate": false_positives / sum(negatives),
        "false_negative_rate": false_negatives / sum(positives),
        "recall_at_2_percent": ScoreRanking(y_true == 1, probabilities[:, 1]).compute_recall_at_fpr(0.02),
    }


def compute_regression_metrics(y_true: Floats, y_pred: Floats) -> dict[str, float]:
    return {
        "mae": float(metrics.mean_absolute_error(y_true, y_pred)),
        "rmse": float(metrics.root_mean_squared_error(y_true, y_pred)),
        "r2": float(metrics.r2_score(y_true, y_pred)),
    }


class ScoreRanking:
    """Rows binned once by descending score, because a bootstrap needs the average precision of hundreds of draws."""

    def __init__(self, is_positive: Bools, scores: Floats) -> None:
        thresholds = np.unique(-scores[is_positive])
        # Each distinct score of a positive row makes two bins: the rows above it, and the rows equal to it.
        bins = np.searchsorted(thresholds, -scores, "left") + np.searchsorted(thresholds, -scores, "right")
        self._cells = 2 * bins + is_positive
        self._bin_count = 2 * len(thresholds) + 1

    def _accumulate_counts(self, weights: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the cumulative false positives and true positives at each bin, starting with 0."""
        counts = np.bincount(self._cells + 2, weights, 2 * self._bin_count + 2).reshape(-1, 2)
        totals = counts.cumsum(axis=0, dtype=float)
        return totals[:, 0], totals[:, 1]

    def compute_average_precision(self, weights: Floats | None = None) -> float:
        false_positives, true_positives = self._accumulate_counts(weights)
        precision = true_positives / np.maximum(true_positives + false_positives, 1e-300)
        return float(np.diff(true_positives) @ precision[1:] / true_positives[-1])

    def compute_roc_auc(self) -> float:
        false_positives, true_positives = self._accumulate_counts()
        return float(np.trapezoid(true_positives, false_positives) / (true_positives[-1] * false_positives[-1]))

    def compute_recall_at_fpr(self, max_false_positive_rate: float) -> float:
        """Return the highest recall of any threshold within `max_false_positive_rate`."""
        false_positives, true_positives = self._accumulate_counts()
        is_allowed = false_positives <= max_false_positive_rate * false_positives[-1]
        return float(true_positives[is_allowed].max() / true_positives[-1])

    def compute_curves(self) -> dict[str, list[float]]:
        """Return the false positive rate and the precision at evenly spaced values of recall."""
        false_positives, true_positives = self._accumulate_counts()
        recall = np.linspace(0, 1, CURVE_POINT_COUNT + 1)[1:]
        bins = np.searchsorted(true_positives, recall * true_positives[-1] - 1e-9)
        return {
            "recall": recall.tolist(),
            "false_rate": (false_positives[bins] / false_positives[-1]).tolist(),
            "precision": (true_positives[bins] / (true_positives + false_positives)[bins]).tolist(),
        }


def compute_mean_curves(y_true: Ints, probabilities: Floats) -> dict[str, list[float]]:
    class_curves = [ranking.compute_curves() for ranking in _rank_by_class(y_true, probabilities)]
    return {name: np.mean([curves[name] for curves in class_curves], axis=0).tolist() for name in class_curves[0]}


def bootstrap_ranking_metric(task: Task, y_true: NDArray[Any], outputs: Floats, groups: Ints, seed: int) -> list[float]:
    """Return draws of the ranking metric under the Bayesian bootstrap, whose weights never empty a rare class.

    The rows of a group share a weight. One `seed` gives every method the same weights, so the draws are paired.
    """
    compute_metric: Callable[[Floats], float]
    if task == "regression":
        compute_metric = partial(_compute_weighted_r2, y_true, (y_true - outputs[:, 0]) ** 2)
    else:
        compute_metric = partial(_compute_weighted_average_precision, _rank_by_class(y_true, outputs))
    rng = np.random.default_rng(seed)
    group_count = groups.max() + 1
    return [compute_metric(rng.standard_exponential(group_count)[groups]) for _ in range(BOOTSTRAP_DRAW_COUNT)]


def _rank_by_class(y_true: Ints, probabilities: Floats) -> list[ScoreRanking]:
    """Return a one-vs-rest ranking for each scored class."""
    codes = select_scored_classes(y_true, probabilities.shape[1])
    return [ScoreRanking(y_true == code, probabilities[:, code]) for code in codes]


def _compute_weighted_r2(y_true: Floats, squared_errors: Floats, weights: Floats) -> float:
    total_squares = weights @ (y_true - np.average(y_true, weights=weights)) ** 2
    return float(1 - weights @ squared_errors / total_squares) if total_squares else 0.0


def _compute_weighted_average_precision(rankings: list[ScoreRanking], weights: Floats) -> float:
    return float(np.mean([ranking.compute_average_precision(weights) for ranking in rankings]))
