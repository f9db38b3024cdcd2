"""Two standard label-free detectors on accesses (user, day, hour, resource). Both return user, day and score."""

from datetime import timedelta

import numpy as np
import polars as pl
from polars import col
from sklearn.ensemble import IsolationForest

from molehunt.core.arrays import Floats
from molehunt.simulation.resources.attacks import HISTORY_PERIOD, index_background

REFIT_PERIOD = timedelta(days=7)
RANK, ITERATION_COUNT, REGULARISATION, CONFIDENCE = 10, 6, 1.0, 4.0


def score_with_isolation_forest(accesses: pl.DataFrame) -> pl.DataFrame:
    """Fit on daily counts and their z-scores for each user. It sees all days at once, which favours it."""
    counts = (
        index_background(accesses)
        .group_by("user", "day")
        .agg(
            pl.len(),
            col("resource", "area", "hour").n_unique(),
            night_count=(~col("hour").is_between(7, 19)).sum(),
        )
    )
    counts = counts.sort("day", "user")
    values = pl.exclude("user", "day").log1p()
    z_scores = ((values - values.mean().over("user")) / (values.std(ddof=0).over("user") + 0.1)).name.prefix("z_")
    matrix = counts.select(values, z_scores).to_numpy()
    scores = -IsolationForest(n_estimators=200, random_state=0).fit(matrix).score_samples(matrix)
    return counts.select("user", "day", score=scores)


def score_with_als(accesses: pl.DataFrame) -> pl.DataFrame:
    """Factorise which user used which directory in the last 90 days, each week, by implicit-feedback ALS.

    A day's score is the sum of 1 - affinity over its accesses by a known user to a known directory.
    """
    table = index_background(accesses).select("user", "day", "area", "resource").unique()
    scores = []
    for start in pl.select(
        pl.date_range(table["day"].min() + REFIT_PERIOD, table["day"].max(), REFIT_PERIOD)
    ).to_series():
        history = table.filter(col("day").is_between(start - HISTORY_PERIOD, start, "left"))
        users, areas = (
            history.select(col(name).unique().sort()).with_row_index(f"{name}_index") for name in ("user", "area")
        )
        pairs = history.group_by("user", "area").len().join(users, on="user").join(areas, on="area")
        counts = np.zeros((users.height, areas.height))
        counts[pairs["user_index"], pairs["area_index"]] = pairs["len"]
        week = table.filter(col("day").is_between(start, start + REFIT_PERIOD, "left"))
        week = week.join(users, on="user").join(areas, on="area")
        affinities = _factorise_counts(counts)[week["user_index"], week["area_index"]]
        scores.append(week.with_columns(score=1 - affinities.clip(0, 1)).group_by("user", "day").agg(pl.sum("score")))
    return pl.concat(scores)


def _factorise_counts(counts: Floats) -> Floats:
    confidences, preferences = 1 + CONFIDENCE * np.log1p(counts), counts > 0

    def solve_factors(fixed: Floats, confidences: Floats, preferences: Floats) -> Floats:
        outer_products = (fixed[:, :, None] * fixed[:, None, :]).reshape(len(fixed), -1)
        grams = (confidences @ outer_products).reshape(-1, RANK, RANK) + REGULARISATION * np.eye(RANK)
        return np.linalg.solve(grams, ((confidences * preferences) @ fixed)[..., None])[..., 0]

    area_factors = np.random.default_rng(0).normal(0, 0.1, (counts.shape[1], RANK))
    for _ in range(ITERATION_COUNT):
        user_factors = solve_factors(area_factors, confidences, preferences)
        area_factors = solve_factors(user_factors, confidences.T, preferences.T)
    return user_factors @ area_factors.T
