"""Bayesian optimisation of two costs, by Optuna's Gaussian-process sampler with expected hypervolume improvement."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution

from molehunt.core.arrays import Floats
from molehunt.neural.runtime import limit_threads

SEARCH_FACTOR = 10
STARTUP_TRIAL_COUNT = 3
REFERENCE_COST = 1.1  # the hypervolume's reference point, with each cost scaled to [0, 1]


def search_hyperparameters(
    compute_costs: Callable[[Sequence[float]], tuple[float, float] | None],
    initial_values: Sequence[float],
    trial_count: int,
    seed: int,
) -> tuple[Floats, Floats]:
    """Return the values (trials, parameters) and costs (trials, 2) of all trials, by descending hypervolume.

    The first trial uses `initial_values`. The others sample each value log-uniformly within SEARCH_FACTOR of those.
    `compute_costs` returns None for a failed trial, whose costs are NaN and which ranks last.
    """
    initial = {str(index): value for index, value in enumerate(initial_values)}
    search_space: dict[str, BaseDistribution] = {
        name: FloatDistribution(value / SEARCH_FACTOR, value * SEARCH_FACTOR, log=True)
        for name, value in initial.items()
    }
    values = np.empty((trial_count, len(initial)))
    costs = np.full((trial_count, 2), np.nan)
    with _suppress_optuna_output(), limit_threads():
        sampler = optuna.samplers.GPSampler(seed=seed, n_startup_trials=STARTUP_TRIAL_COUNT)
        study = optuna.create_study(directions=["minimize", "minimize"], sampler=sampler)
        study.enqueue_trial(initial)
        for index in range(trial_count):
            trial = study.ask(search_space)
            values[index] = [trial.params[name] for name in initial]
            if (trial_costs := compute_costs(values[index].tolist())) is not None:
                costs[index] = trial_costs
            # The sampler ignores failed trials and would retry their region. It clips infinity to the worst cost.
            study.tell(trial, trial_costs or (np.inf, np.inf))
    order = np.argsort(-_compute_hypervolumes(costs), kind="stable")
    return values[order], costs[order]


def _compute_hypervolumes(costs: Floats) -> Floats:
    """Return the area that each row of `costs` dominates on its own, or 0 for a failed trial."""
    minima = np.fmin.reduce(costs)
    ranges = np.maximum(np.fmax.reduce(costs) - minima, 1e-12)
    return np.nan_to_num((REFERENCE_COST - (costs - minima) / ranges).prod(axis=1))


@contextmanager
def _suppress_optuna_output() -> Iterator[None]:
    previous_verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Clip non-finite values")
            yield
    finally:
        optuna.logging.set_verbosity(previous_verbosity)
