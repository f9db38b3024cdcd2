"""Train the resource-context detector's network on simulated organisations. It reads no data.

usage: python -m scripts.train_context_model [--out FILE] [--seed N]
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from joblib import Parallel, delayed
from polars import col

from molehunt.core.detector_config import DEFAULT_CONFIG
from molehunt.detectors.context.detector import MODEL_PATH
from molehunt.detectors.context.model_inputs import FEATURE_NAMES
from molehunt.detectors.context.perceptron import Perceptron
from molehunt.detectors.context.tracker import ChannelTracker
from molehunt.simulation.resources.activity import simulate_accesses
from molehunt.simulation.resources.attacks import AttackKind, inject_attacks
from molehunt.simulation.resources.organisation import draw_organisation
from molehunt.simulation.resources.tree import Layout, draw_log_uniform
from scripts.perceptron_training import TrainingSet, train_perceptron

ORGANISATION_COUNT = 400
LAYOUT_PROBABILITIES = {Layout.FLAT: 0.3, Layout.FILES: 0.55, Layout.TICKETS: 0.15}
HIDDEN_WIDTHS = (64, 32)
EPOCH_COUNT = 10
ORDINARY_DAY_SAMPLING_RATE = 0.1  # the others are all kept; sampled days weigh more, so the odds stay calibrated
UNUSUAL_DEVIATION = 1.6
AFTERMATH_DAYS, AFTERMATH_WEIGHT = 14, 0.2  # the days after an attack are benign, but their trends still show it
MAX_VISIBLE_ATTACK_FRACTION = 0.4
TAKEOVER_WEIGHT = 4.0  # the hardest kind to learn


def observe_accesses(accesses: pl.DataFrame, labels: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Return user, day and `inputs`. Half of all users attack, so most attacks are kept out of the organisation's
    moments, which would otherwise never look like those of a quiet organisation."""
    attackers = labels["user"].unique().sort()
    hidden_attackers = attackers.filter(rng.random(len(attackers)) > MAX_VISIBLE_ATTACK_FRACTION * rng.random())
    hidden_days = set(labels.filter(col("user").is_in(hidden_attackers.implode())).select("user", "day").rows())
    days = []
    for day in ChannelTracker().observe_days(accesses, DEFAULT_CONFIG.context):
        users = day.user_names.gather(day.accesses.users)
        day.user_weights[[(user, day.day) in hidden_days for user in users]] = 0
        days.append(pl.DataFrame({"user": users, "day": day.day, "inputs": day.inputs.astype(np.float32)}))
    return pl.concat(days)


def simulate_examples(seed: int) -> pl.DataFrame:
    """Return sampled user-days of one organisation: `inputs`, `weight`, and the attack's `kind` or null."""
    rng = np.random.default_rng(seed)
    user_count = int(draw_log_uniform(rng, 20, 140))
    day_count = int(rng.integers(40, 180))
    layout = Layout(rng.choice(list(LAYOUT_PROBABILITIES), p=list(LAYOUT_PROBABILITIES.values())))
    accesses = simulate_accesses(draw_organisation(user_count, day_count, layout, rng), rng)
    kinds = [AttackKind(kind) for kind in rng.choice([*AttackKind, AttackKind.TAKEOVER], user_count // 2)]
    accesses, labels = inject_attacks(accesses, kinds, rng)
    if layout is not Layout.FLAT:  # real paths often begin with directories that all users share
        accesses = accesses.with_columns(resource="shared/" * int(rng.choice([0, 0, 1, 2])) + col("resource"))
    user_days = observe_accesses(accesses, labels, rng).join(
        labels, on=["user", "day"], how="left", maintain_order="left"
    )

    is_attack = col("kind").is_not_null()
    days_since_attack = (col("day") - col("day").filter(is_attack).max().over("user")).dt.total_days()
    weight = (
        pl.when(is_attack)
        .then(
            pl.when(kind=AttackKind.TAKEOVER).then(TAKEOVER_WEIGHT).otherwise(1) / is_attack.sum().over("user").sqrt()
        )
        .when(days_since_attack.is_between(1, AFTERMATH_DAYS))
        .then(AFTERMATH_WEIGHT)
        .otherwise(1)
    )
    deviations = col("inputs").arr.slice(len(FEATURE_NAMES), len(FEATURE_NAMES) - 2)
    is_unusual = is_attack | (deviations.list.max() > UNUSUAL_DEVIATION)
    sampling_rate = pl.when(is_unusual).then(1).otherwise(ORDINARY_DAY_SAMPLING_RATE)
    is_sampled = pl.Series(rng.random(user_days.height)) < sampling_rate
    return user_days.with_columns(weight=weight / sampling_rate).filter(is_sampled).select("inputs", "weight", "kind")


def simulate_training_table(seed: int) -> pl.DataFrame:
    seeds = range(seed * ORGANISATION_COUNT, (seed + 1) * ORGANISATION_COUNT)
    return pl.concat(Parallel(n_jobs=-1)(delayed(simulate_examples)(seed) for seed in seeds))


def train_network(table: pl.DataFrame, seed: int) -> Perceptron:
    labels = table["kind"].is_not_null().to_numpy()
    examples = TrainingSet(table["inputs"].to_numpy(), labels, table["weight"].to_numpy())
    return train_perceptron(examples, HIDDEN_WIDTHS, EPOCH_COUNT, seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=MODEL_PATH)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    train_network(simulate_training_table(arguments.seed), arguments.seed).save_file(arguments.out)


if __name__ == "__main__":
    main()
