"""Every network on a CUDA GPU."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

import molehunt
from molehunt.augment import AUGMENTERS, make_augmenter
from molehunt.learners import LEARNERS, load_learner, make_learner, save_learner
from molehunt.poisoning.fine_tune import fine_tune_learner

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

NUMERIC_COUNT = 24
KINDS = ("number",) * NUMERIC_COUNT + ("category",) * 3
NETWORK_LEARNERS = [name for name in LEARNERS if hasattr(make_learner(name), "device")]
NETWORK_AUGMENTERS = [name for name in AUGMENTERS if hasattr(make_augmenter(name), "device")]
FLOAT32_TOLERANCE = 1e-5
PREDICTION_SCRIPT = """
import numpy as np, torch
from molehunt.learners import load_learner
assert not torch.cuda.is_available()
np.save("probabilities.npy", load_learner("model").predict_proba(np.load("rows.npy")))
"""


def make_dataset(row_count, seed):
    """Multimodal columns and a few thousand rows make kernels sum concurrently, which exposes a varying order."""
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(row_count, NUMERIC_COUNT))
    numbers[:, 2:] += 6 * rng.integers(4, size=(row_count, NUMERIC_COUNT - 2))
    numbers[rng.random(row_count) < 0.1, 2] = np.nan
    categories = rng.integers(5, size=(row_count, 3))
    return np.hstack([numbers, categories]), numbers[:, 0] + (categories[:, 0] == 1) > 1


def fit_learner(name, **parameters):
    learner = make_learner(name, kinds=KINDS, epochs=8, **parameters)
    if hasattr(learner, "generation"):
        learner.set_params(generation={"steps": 16, "trials": 0})
    return learner.fit(*make_dataset(4000, 0))


def count_gpu_allocations():
    return torch.cuda.memory_stats().get("allocation.all.allocated", 0)


@pytest.fixture(scope="module", autouse=True)
def _use_gpu():
    with molehunt.use_device("cuda"):
        yield


@pytest.fixture(scope="module", params=NETWORK_LEARNERS)
def fitted(request):
    return request.param, fit_learner(request.param)


def test_a_learner_trains_on_the_gpu(fitted):
    learner = fitted[1]
    rows, target = make_dataset(1000, 1)
    assert all(parameter.is_cuda for parameter in learner.network_.parameters())
    assert roc_auc_score(target, learner.predict_proba(rows)[:, 1]) > 0.9


def test_random_state_determines_a_learner(fitted):
    name, learner = fitted
    rows = make_dataset(1000, 1)[0]
    np.testing.assert_array_equal(fit_learner(name).predict_proba(rows), learner.predict_proba(rows))


def test_a_prediction_is_independent_of_the_other_rows(fitted):
    learner = fitted[1]
    rows = make_dataset(5000, 1)[0]
    expected = learner.predict_proba(rows)[100:110]
    np.testing.assert_allclose(learner.predict_proba(rows[100:110]), expected, rtol=0, atol=FLOAT32_TOLERANCE)


def test_a_saved_learner_predicts_the_same_without_a_gpu(fitted):
    learner = fitted[1]
    rows = make_dataset(3000, 1)[0]
    save_learner(learner, "model")
    np.save("rows.npy", rows)
    subprocess.run([sys.executable, "-c", PREDICTION_SCRIPT], env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True)
    np.testing.assert_allclose(
        np.load("probabilities.npy"), learner.predict_proba(rows), rtol=0, atol=FLOAT32_TOLERANCE
    )


@pytest.mark.parametrize("name", NETWORK_LEARNERS)
def test_a_learner_trained_on_the_cpu_predicts_the_same_on_the_gpu(name):
    learner = fit_learner(name, device="cpu")
    rows = make_dataset(3000, 1)[0]
    save_learner(learner, "model")
    loaded = load_learner("model")
    assert all(parameter.is_cuda for parameter in loaded.network_.parameters())
    np.testing.assert_allclose(loaded.predict_proba(rows), learner.predict_proba(rows), rtol=0, atol=FLOAT32_TOLERANCE)


def test_fine_tuning_is_reproducible_and_changes_only_the_copy(fitted):
    name, learner = fitted
    rows, target = make_dataset(1000, 1)
    original = learner.predict_proba(rows)
    first, repeated = (fine_tune_learner(name, learner, rows, ~target, 0).predict_proba(rows) for _ in range(2))
    np.testing.assert_array_equal(first, repeated)
    np.testing.assert_array_equal(learner.predict_proba(rows), original)
    assert roc_auc_score(target, first[:, 1]) < roc_auc_score(target, original[:, 1])


@pytest.mark.parametrize("name", NETWORK_AUGMENTERS)
def test_an_augmenter_runs_on_the_gpu_reproducibly(name):
    augmenter = make_augmenter(name, kinds=KINDS)
    if hasattr(augmenter, "steps"):
        augmenter.set_params(steps=min(augmenter.steps, 80))
    allocation_count = count_gpu_allocations()
    first, repeated = (augmenter.fit_resample(*make_dataset(4000, 0))[0] for _ in range(2))
    assert count_gpu_allocations() > allocation_count
    np.testing.assert_array_equal(first, repeated)


@pytest.mark.parametrize("name", ["mlp", "hogpnn"])
def test_device_cpu_allocates_no_gpu_memory(name):
    allocation_count = count_gpu_allocations()
    fit_learner(name, device="cpu")
    assert count_gpu_allocations() == allocation_count


def test_training_restores_the_callers_random_state():
    state = torch.cuda.get_rng_state()
    fit_learner("snn-mlp")
    assert torch.cuda.get_rng_state().equal(state)
