"""Attacks on a linear model, for which the minimal perturbation has a closed form."""

import numpy as np
import pytest
import torch

from molehunt.augment import make_augmenter
from molehunt.augment.base_attack import TargetModel

NORMAL = torch.tensor([3.0, -4, 0, 0.5, 0.5, 0, 0, 0, 0, 0])


def compute_logits(rows):
    """Predict class 1 where rows @ NORMAL > 0, and never class 2."""
    return torch.stack([0 * rows[:, 0], rows @ NORMAL, rows[:, 2] - 50], dim=1)


@pytest.fixture
def rows():
    samples = torch.randn(400, 10, generator=torch.Generator().manual_seed(0))
    return samples[(samples @ NORMAL > 0.5) & (samples @ NORMAL < 6)]


def run_attack(name, rows, **parameters):
    model = TargetModel(compute_logits, rows - 9, rows + 9)
    perturbed = make_augmenter(name, **parameters).perturb_rows(model, rows, torch.ones(len(rows), dtype=torch.long))
    return perturbed - rows, perturbed @ NORMAL < 0


def test_fgsm_flips_exactly_the_rows_within_epsilon_of_the_boundary(rows):
    perturbation, is_flipped = run_attack("fgsm", rows, epsilon=0.4)
    assert perturbation.abs().max() <= 0.4 + 1e-6
    assert is_flipped.equal(rows @ NORMAL < 0.4 * NORMAL.abs().sum())
    assert 0 < is_flipped.sum() < len(rows)


@pytest.mark.parametrize(("name", "tolerance"), [("deepfool", 0.001), ("cw", 0.1)])
def test_finds_the_minimal_perturbation(rows, name, tolerance):
    perturbation, is_flipped = run_attack(name, rows)
    assert is_flipped.all()
    assert (perturbation.norm(dim=1) <= 1.02 * (rows @ NORMAL) / NORMAL.norm() + tolerance).all()


def test_jsma_perturbs_only_the_most_salient_column(rows):
    perturbation, is_flipped = run_attack("jsma", rows, share=0.1)
    assert is_flipped.all()
    assert (perturbation != 0).any(dim=0).nonzero().flatten().tolist() == [1]


@pytest.mark.parametrize("name", ["deepfool", "cw", "jsma"])
def test_respects_a_bound_and_perturbs_other_columns(rows, name):
    model = TargetModel(compute_logits, rows - 9, rows + 9 * (torch.arange(10) != 1))
    perturbed = make_augmenter(name).perturb_rows(model, rows, torch.ones(len(rows), dtype=torch.long))
    assert (perturbed @ NORMAL < 0).all()
    assert (perturbed[:, 1] <= rows[:, 1]).all()


@pytest.mark.parametrize("name", ["deepfool", "cw", "jsma"])
def test_generated_rows_reach_the_true_boundary(name):
    X = np.random.default_rng(0).normal(size=(1500, 3))
    y = X[:, 0] > 0.5
    generated = make_augmenter(name).fit_resample(X, y)[0][len(X) :]
    assert X[y, 0].mean() > 1.1
    assert np.quantile(generated[:, 0], 0.95) < 0.65
