from types import SimpleNamespace

import numpy as np
import pytest

from molehunt.core.detector_config import DEFAULT_CONFIG
from molehunt.scoring.alert_rate import AlertRateCalibrator
from molehunt.scoring.combination import UNCONSTRAINED_INPUTS
from scripts.train_combination_model import Population, build_examples, fit_weights

USER_COUNT, DAY_COUNT = 500, 200


def calibrate_days(log_odds):
    calibrator = AlertRateCalibrator(DEFAULT_CONFIG.scoring, USER_COUNT, DEFAULT_CONFIG.scoring.model_alert_rate)
    day = SimpleNamespace(users=np.arange(USER_COUNT))
    return np.array([calibrator.calibrate_day(day, values) for values in log_odds])


@pytest.mark.parametrize("location", [-5, -2, 3])
def test_a_noisy_organisation_is_held_to_about_the_stated_rate(location):
    log_odds = location + np.random.default_rng(0).exponential(1.1, (DAY_COUNT, USER_COUNT))
    assert (log_odds >= 0).mean() > 0.01
    assert 0.0001 < (calibrate_days(log_odds)[20:] >= 0).mean() < 0.001


def test_a_quiet_organisation_keeps_its_scores_and_a_lasting_attack_does_not_lower_them():
    log_odds = np.random.default_rng(0).normal(-7, 0.5, (DAY_COUNT, USER_COUNT))
    log_odds[50:, :10] = 6
    assert np.array_equal(calibrate_days(log_odds), log_odds)


def test_the_training_script_gives_no_evidence_a_negative_weight():
    weights = fit_weights(build_examples(Population(1, "microsoft-365", 30, 30, 1, 1.0), seed=0))
    assert weights["filter"] > 0
    assert all(weight >= 0 for name, weight in weights.items() if name not in UNCONSTRAINED_INPUTS)
