"""The metrics against scikit-learn's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from molehunt.evaluation.metrics import ScoreRanking, bootstrap_ranking_metric, compute_classification_metrics


@given(st.integers(0, 1000), st.integers(2, 4))
def test_every_metric_equals_that_of_scikit_learn_even_with_ties(seed, class_count):
    rng = np.random.default_rng(seed)
    y_true = np.concatenate([np.arange(class_count), rng.integers(class_count, size=40)])
    votes = rng.integers(1, 4, (len(y_true), class_count))
    probabilities = votes / votes.sum(axis=1, keepdims=True)
    y_pred, one_hot = probabilities.argmax(axis=1), np.eye(class_count)[y_true]
    scored_classes = slice(1, 2) if class_count == 2 else slice(None)
    class_metrics = metrics.precision_recall_fscore_support(y_true, y_pred, zero_division=0)
    expected = {
        name: values[scored_classes].mean()
        for name, values in zip(("precision", "recall", "f1"), class_metrics, strict=False)
    }
    expected |= {
        "kappa": metrics.cohen_kappa_score(y_true, y_pred),
        "mcc": metrics.matthews_corrcoef(y_true, y_pred),
        "average_precision": metrics.average_precision_score(one_hot, probabilities, average=None)[
            scored_classes
        ].mean(),
        "roc_auc": metrics.roc_auc_score(one_hot, probabilities, average=None)[scored_classes].mean(),
    }
    assert compute_classification_metrics(y_true, probabilities) == pytest.approx(expected)
    weights = rng.random(len(y_true))
    assert ScoreRanking(y_true == 1, probabilities[:, 1]).compute_average_precision(weights) == pytest.approx(
        metrics.average_precision_score(y_true == 1, probabilities[:, 1], sample_weight=weights)
    )


def test_the_interval_matches_the_sampling_error_despite_duplicates_in_a_group():
    rng, y_true = np.random.default_rng(0), np.arange(500) % 5 // 4
    samples = [rng.normal(1.5 * y_true) for _ in range(200)]
    std = np.std([metrics.average_precision_score(y_true, scores) for scores in samples])
    outputs = np.column_stack([-samples[0], samples[0]])
    draws = bootstrap_ranking_metric(
        "classification", y_true.repeat(4), outputs.repeat(4, axis=0), np.arange(500).repeat(4), 0
    )
    assert np.std(draws) == pytest.approx(std, rel=0.3)
