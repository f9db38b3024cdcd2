import numpy as np
import pytest

from molehunt.augment import make_augmenter
from molehunt.augment.hyperparameter_search import search_hyperparameters


def test_finds_the_common_optimum_of_both_costs_within_the_trial_budget():
    def compute_costs(values):
        point = (np.log10(values) + 1) / 2  # the search space as the unit square
        distance = np.linalg.norm(point - [0.75, 0.25])
        return None if point[1] > 0.9 else (distance, distance**2)

    values, costs = search_hyperparameters(compute_costs, [1, 1], 12, seed=0)
    assert len(values) == 12
    assert costs[0, 0] < 0.1


def test_failed_trials_rank_last():
    values, costs = search_hyperparameters(lambda values: None if values[0] > 0.9 else (1, 1), [1, 1], 6, seed=0)
    has_failed = np.isnan(costs[:, 0]).tolist()
    assert has_failed == (values[:, 0] > 0.9).tolist() == sorted(has_failed)
    assert set(has_failed) == {False, True}


@pytest.mark.parametrize("objectives", ["quality", "losses"])
def test_abwgan_tries_its_own_learning_rates_and_prints_nothing(objectives, capfd):
    X = np.random.default_rng(0).normal(size=(200, 3))
    augmenter = make_augmenter("abwgan", steps=32, trials=4, objectives=objectives)
    augmenter.fit_resample(X, X[:, 0] > 0.5)
    assert augmenter.trials_.shape == (4, 4)
    assert [0.0003, 0.002] in augmenter.trials_[:, :2].tolist()
    assert capfd.readouterr() == ("", "")
