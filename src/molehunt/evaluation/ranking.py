"""Ranks methods by their metric, with bootstrap intervals and paired comparisons against the best."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from molehunt.evaluation.grid import MethodResult
from molehunt.evaluation.metrics import METRICS, RANKING_METRICS
from molehunt.tabular.column_kinds import Task

TAIL_PROBABILITY = 0.025


@dataclass(frozen=True)
class RankedMethod:
    """`low` to `high` is the 95% interval of `value`. `is_tied` is False if the best is significantly better."""

    result: MethodResult
    value: float
    low: float
    high: float
    is_tied: bool


def rank_methods(results: Sequence[MethodResult], task: Task) -> list[RankedMethod]:
    """Rank the methods that ran, the best first. Their bootstrap draws are paired, so they are compared by draw."""
    metric = RANKING_METRICS[task]
    completed = sorted((result for result in results if not result.note), key=lambda result: -result.metrics[metric])
    ranking = []
    for result in completed:
        low, high = np.quantile(result.resampled, [TAIL_PROBABILITY, 1 - TAIL_PROBABILITY]).tolist()
        min_difference = np.quantile(np.subtract(completed[0].resampled, result.resampled), TAIL_PROBABILITY)
        ranking.append(RankedMethod(result, result.metrics[metric], low, high, bool(min_difference <= 0)))
    return ranking


def build_results_table(results: Sequence[MethodResult], task: Task) -> pl.DataFrame:
    """Build results.csv: a row for each method, the best first."""
    schema = {
        **dict.fromkeys(("learner", "augmenter"), pl.String),
        **dict.fromkeys((*METRICS[task], "seconds"), pl.Float64),
        "note": pl.String,
    }
    rows = [
        (result.learner, result.augmenter, *map(result.metrics.get, METRICS[task]), result.seconds, result.note)
        for result in results
    ]
    table = pl.DataFrame(rows, schema, orient="row")
    table = table.sort(RANKING_METRICS[task], descending=True, nulls_last=True, maintain_order=True)
    return table.with_columns(pl.col("seconds").round(3))


def format_comparison_verdict(ranking: Sequence[RankedMethod], task: Task) -> str:
    if not ranking:
        return "No pair could run."
    best, *others = ranking
    metric_name = "R²" if task == "regression" else "average precision"
    estimate = f"{metric_name} {best.value:.3f} (95% interval {best.low:.3f} to {best.high:.3f})."
    if not others:
        return f"{best.result.method} has {estimate}"
    comparison = "It clearly beats the rest."
    if tie_count := sum(method.is_tied for method in others):
        comparison = f"{tie_count} other pair{'s are' if tie_count > 1 else ' is'} too close to tell apart from it."
    return f"{best.result.method} ranks first, with {estimate} {comparison}"
