"""The report of `compare`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from molehunt.evaluation.experiment_setup import ExperimentSetup
from molehunt.evaluation.grid import MethodResult
from molehunt.evaluation.metrics import METRICS, RANKING_METRICS
from molehunt.evaluation.ranking import RankedMethod, format_comparison_verdict
from molehunt.reports import method_charts
from molehunt.reports.document import write_document

MAX_CURVES = 6
MAX_CLASSES = 20  # in a confusion matrix: the most frequent
SHADES = ("low", "middle", "high")


@dataclass(frozen=True)
class ShapStrip:
    """One column's SHAP values as SVG paths by shade, in a view box from -100 to 100 that is 10 high."""

    column: str
    importance: float
    paths: dict[str, str]


def write_comparison_report(
    path: Path, table: str, setup: ExperimentSetup, ranking: Sequence[RankedMethod], results: Sequence[MethodResult]
) -> None:
    encoded_split = setup.split
    best_results = [entry.result for entry in ranking[:MAX_CURVES]]
    augmented = {result.augmenter: result for result in results if result.rows}
    write_document(
        path,
        "comparison.html",
        table=table,
        setup=setup,
        classes=encoded_split.classes,
        max_class_count=MAX_CLASSES,
        verdict=format_comparison_verdict(ranking, encoded_split.task),
        ranking=ranking,
        value_range=_compute_value_range(ranking),
        failed=[result for result in results if result.note],
        ranking_metric=RANKING_METRICS[encoded_split.task],
        metrics=[name for name in METRICS[encoded_split.task] if name != RANKING_METRICS[encoded_split.task]],
        curves=method_charts.render_ranking_curves(best_results) if encoded_split.classes and best_results else {},
        build_shap_strips=_build_shap_strips,
        augmented=augmented,
        charts=method_charts,
    )


def _compute_value_range(ranking: Sequence[RankedMethod]) -> tuple[float, float]:
    """Return the axis range of the confidence intervals."""
    bounds = [bound for entry in ranking for bound in (entry.low, entry.value, entry.high)] or [0]
    return min(bounds) - 0.005, max(bounds) + 0.005


def _build_shap_strips(result: MethodResult) -> list[ShapStrip]:
    """Draw the hundreds of points as SVG paths, which take a tenth of the bytes of a Vega chart."""
    max_magnitude = max(np.abs(column["values"]).max() for column in result.shap) or 1
    strips = []
    rng = np.random.default_rng(0)
    for column in result.shap:
        paths = dict.fromkeys(("none", *SHADES), "")
        for value, level in zip(column["values"], column["levels"], strict=True):
            shade = "none" if level is None else SHADES[min(int(level * len(SHADES)), len(SHADES) - 1)]
            paths[shade] += f"M{97 * value / max_magnitude:.1f} {rng.uniform(2, 8):.1f}h0"
        strips.append(ShapStrip(column["column"], column["importance"], paths))
    return strips
