"""ROC AUC of every learner, and of LightGBM after every augmenter, on scenarios 1 and 3 of a table of CERT user-days.

usage: python -m benchmarks.learners.learner_quality DAYS.csv      (columns user, day, scenario, and counts)
"""

import sys

import numpy as np
import polars as pl

from molehunt.augment import AUGMENTERS
from molehunt.evaluation.encoded_split import EncodedSplit
from molehunt.evaluation.grid import MethodGrid
from molehunt.evaluation.splits import split_stratified
from molehunt.formats.table_reader import read_table
from molehunt.learners import LEARNERS
from molehunt.tabular.problem import build_problem

BENIGN_ROWS = 5000
SEED_COUNT = 3


def load_split(path: str, seed: int, benign_count: int = BENIGN_ROWS) -> EncodedSplit:
    days = pl.read_csv(path, infer_schema_length=None).drop("user", "day")
    scenario = pl.col("scenario")
    days = pl.concat([days.filter(scenario == 0).sample(benign_count, seed=seed), days.filter(scenario.is_in([1, 3]))])
    problem = build_problem(read_table(days.with_columns(scenario > 0)), "scenario")
    is_test = split_stratified(problem.target, seed)
    return EncodedSplit.from_problem(problem, ~is_test, is_test)


def main(path: str) -> None:
    aucs: dict[str, list[float]] = {}
    for seed in range(SEED_COUNT):
        split = load_split(path, seed)
        for grid in (MethodGrid(list(LEARNERS), ["none"]), MethodGrid(["lightgbm"], list(AUGMENTERS)[1:])):
            for result in grid.evaluate_methods(split, seed):
                aucs.setdefault(result.method, []).append(result.metrics.get("roc_auc", np.nan))
    for method, values in aucs.items():
        print(f"{method:28} mean {np.mean(values):.3f}  min {np.min(values):.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
