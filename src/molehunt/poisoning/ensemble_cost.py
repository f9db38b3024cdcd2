"""What a partition ensemble costs in accuracy, and what it certifies, on held-out rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from molehunt.core.arrays import Floats, Ints
from molehunt.evaluation.metrics import ScoreRanking, compute_regression_metrics
from molehunt.evaluation.splits import TEST_FRACTION
from molehunt.formats.table_reader import Table
from molehunt.poisoning.partition_ensemble import PartitionEnsemble, TableTrainer, choose_classes, select_table_rows
from molehunt.tabular.alignment import align_columns
from molehunt.tabular.categories import match_categories

MAX_PRINTED_RADII = 4
BASE_RATE_METRIC = "balanced_accuracy_at_base_rate"
METRIC_NAMES = {"balanced_accuracy": "balanced accuracy", "roc_auc": "ROC AUC", "r2": "R²", "mae": "MAE"}


@dataclass(frozen=True)
class EnsembleCost:
    """`single` and `ensemble` hold metrics by name, of one model and of the ensemble.

    `certified[n]` is the fraction of the test rows that are certified against `n` poisoned rows and, in
    classification, also correct. `base_rate` is the rarer of two classes' fraction of the training rows.
    """

    test_row_count: int
    single: dict[str, float]
    ensemble: dict[str, float]
    certified: list[float]
    base_rate: float | None

    def format_lines(self) -> list[str]:
        names = METRIC_NAMES | {BASE_RATE_METRIC: f"and with --threshold {self.base_rate}, balanced accuracy"}
        metrics = "; ".join(
            f"{names.get(name, name)} {value:,.3f} against {self.single[name]:,.3f}"
            for name, value in self.ensemble.items()
        )
        lines = [f"On {self.test_row_count:,} held-out rows, the ensemble against one model: {metrics}."]
        radii = np.unique(np.geomspace(1, max(1, len(self.certified) - 1), MAX_PRINTED_RADII).round().astype(int))
        fractions = ", ".join(f"{self.certified[n]:.0%} against {n}" for n in radii if n < len(self.certified))
        subject = "Certified to within a tenth" if "r2" in self.ensemble else "Correct and certified"
        return [*lines, f"{subject}, by the number of poisoned rows: {fractions or 'none'}."]


def measure_ensemble_cost(
    table: Table, target: NDArray[Any], classes: tuple[str, ...], trainer: TableTrainer, partition_count: int
) -> EnsembleCost:
    """Train one model and an ensemble on four fifths of `table`, whose labels are `target`, and test on the rest."""
    hashes = trainer.hash_table(table)
    # The high bits are independent of the partition, and keep duplicate rows on one side.
    is_test = hashes / 2.0**64 < TEST_FRACTION
    training, test = (select_table_rows(table, np.flatnonzero(mask)) for mask in (~is_test, is_test))
    base_rate = float(f"{target[~is_test].mean():.2g}") if len(classes) == 2 else None
    target = target[is_test]
    model = trainer.fit(training, hashes[~is_test])
    outputs = model.predict_values(align_columns(test, model.encoder, "the model", trainer.date_order), len(target))
    if classes:
        outputs = outputs @ np.eye(len(classes))[match_categories(pl.Series(model.classes), classes).to_numpy()]
    ensemble = PartitionEnsemble.fit(training, trainer, partition_count, classes)
    prediction = ensemble.predict(test, trainer.date_order)
    single_metrics = _compute_metrics(target, outputs, outputs.argmax(axis=1), len(classes))
    ensemble_metrics = _compute_metrics(target, prediction.outputs, prediction.winners, len(classes))
    radii = prediction.certified_counts[prediction.winners == target] if classes else prediction.certified_counts
    certified = [float((radii >= radius).sum() / len(target)) for radius in range(radii.max(initial=0) + 1)]
    if base_rate:
        votes = ensemble.predict(test, trainer.date_order, base_rate).winners
        single_metrics[BASE_RATE_METRIC] = _compute_balanced_accuracy(
            target, choose_classes(outputs, np.arange(2), base_rate)
        )
        ensemble_metrics[BASE_RATE_METRIC] = _compute_balanced_accuracy(target, votes)
    return EnsembleCost(len(target), single_metrics, ensemble_metrics, certified, base_rate)


def _compute_balanced_accuracy(target: Ints, winners: Ints) -> float:
    return float(np.mean([(winners[target == code] == code).mean() for code in np.unique(target)]))


def _compute_metrics(target: NDArray[Any], outputs: Floats, winners: Ints, class_count: int) -> dict[str, float]:
    if not class_count:
        metrics = compute_regression_metrics(target, outputs[:, 0])
        return {name: float(metrics[name]) for name in ("r2", "mae")}
    metrics = {
        "accuracy": float((winners == target).mean()),
        "balanced_accuracy": _compute_balanced_accuracy(target, winners),
    }
    if class_count == len(np.unique(target)) == 2:
        metrics["roc_auc"] = float(ScoreRanking(target == 1, outputs[:, 1]).compute_roc_auc())
    return metrics
