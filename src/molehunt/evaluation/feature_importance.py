"""Diagnostics of a method: its learner's SHAP summary, and a PCA projection of its augmenter's rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from molehunt.core.arrays import Floats, Ints
from molehunt.evaluation.encoded_split import EncodedSplit
from molehunt.learners import Learner
from molehunt.tabular.column_kinds import ColumnKinds
from molehunt.tabular.scaler import Scaler

MAX_SHAP_ROWS = 80
MAX_SHAP_CELLS = 1 << 21  # rows times columns squared
MAX_SHAP_COLUMNS = 10
MAX_PLOT_POINTS = 150


def summarize_shap_values(learner: Learner, split: EncodedSplit, seed: int) -> list[dict[str, Any]]:
    """Return, for the most important columns, the SHAP values and value quantiles of a sample of test rows.

    The sample is balanced by class. A positive SHAP value moves the prediction away from the majority class.
    """
    row_count = int(np.clip(MAX_SHAP_CELLS // split.test_rows.shape[1] ** 2, 8, MAX_SHAP_ROWS))
    strata = split.test_target if split.classes else np.zeros(len(split.test_rows))
    rows = split.test_rows[_sample_balanced(strata, row_count, np.random.default_rng(seed))]
    shap_values = learner.shap_values(rows, split.training_rows)[:, :, 0] * (-1 if split.classes else 1)
    importance = np.abs(shap_values).mean(axis=0)
    summary = []
    for column in np.argsort(-importance, kind="stable")[:MAX_SHAP_COLUMNS]:
        quantiles = ((rankdata(rows[:, column], nan_policy="omit") - 0.5) / len(rows)).tolist()
        is_ordered = split.encoder.kinds[column] != "category"
        summary.append(
            {
                "column": split.encoder.names[column],
                "importance": float(importance[column]),
                "values": shap_values[:, column].round(5).tolist(),
                "levels": [round(level, 2) if is_ordered and not np.isnan(level) else None for level in quantiles],
            }
        )
    return summary


def project_augmented_rows(split: EncodedSplit, rows: Floats, target: NDArray[Any], seed: int) -> dict[str, Any]:
    """Project samples of the majority, minority and generated `rows` to 2D. The result holds no cell of the table."""
    real_count = len(split.training_rows)
    if len(rows) == real_count:
        return {}
    rng = np.random.default_rng(seed)
    minority_rows = np.flatnonzero(np.isin(split.training_target, target[real_count:]))
    samples = {
        "common": rows[rng.permutation(np.setdiff1d(np.arange(real_count), minority_rows))[:MAX_PLOT_POINTS]],
        "rare": rows[minority_rows[_sample_balanced(target[minority_rows], MAX_PLOT_POINTS, rng)]],
        "new": rows[real_count + _sample_balanced(target[real_count:], MAX_PLOT_POINTS, rng)],
    }
    points = project_on_principal_axes(samples, np.vstack([samples["common"], samples["rare"]]), split.encoder.kinds)
    return {"added": len(rows) - real_count, "points": points}


def project_on_principal_axes(
    samples: dict[str, Floats], real: Floats, kinds: ColumnKinds
) -> dict[str, list[list[float]]]:
    """Project each of `samples` on the first two principal components of `real`."""
    scaler = Scaler.fit(real, kinds)
    centre = scaler.transform(real).mean(axis=0)
    axes = np.linalg.svd(scaler.transform(real) - centre, full_matrices=False)[2][:2]
    axes = np.pad(axes, ((0, 2 - len(axes)), (0, 0)))
    return {
        name: ((scaler.transform(rows) - centre) @ axes.T).astype(float).round(2).tolist()
        for name, rows in samples.items()
    }


def _sample_balanced(classes: NDArray[Any], count: int, rng: np.random.Generator) -> Ints:
    """Return about `count` row indices, divided equally among the classes."""
    codes = np.unique(classes)
    rows_per_class = max(1, count // len(codes))
    return np.concatenate([rng.permutation(np.flatnonzero(classes == code))[:rows_per_class] for code in codes])
