"""What the scan's benchmarks share: the tables, and the measurement of one attack with an independent model."""

import argparse
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np
import polars as pl

import molehunt
from molehunt.poisoning.table_poisoning import PoisonedTable
from tests.claims import make_claims_table

TABLE_HELP = "PATH:TARGET[:DROPPED,COLUMNS]"
NOTE_WORDS = ["bumper", "door", "glass", "hail", "parked", "rear", "side", "storm", "street", "wheel"]
MIN_EFFECT = 0.25  # of the distance from the clean prediction to the harmless rows' mean label


class BenchmarkTable(NamedTuple):
    name: str
    table: pl.DataFrame
    target: str

    @classmethod
    def from_argument(cls, argument: str) -> BenchmarkTable:
        path, target, dropped_columns = [*argument.split(":"), ""][:3]
        table = pl.read_csv(path, infer_schema_length=None, null_values=["", "NA"])
        return cls(Path(path).stem, table.drop(filter(None, dropped_columns.split(","))), target)

    @property
    def is_regression(self) -> bool:
        labels = self.table[self.target]
        return labels.dtype.is_numeric() and labels.n_unique() > 10

    def add_notes(self) -> BenchmarkTable:
        """Add a free-text column of 40 phrases that say nothing about the label."""
        rng = np.random.default_rng(0)
        phrases = [" ".join(rng.choice(NOTE_WORDS, 4)) for _ in range(40)]
        return self._replace(table=self.table.with_columns(note=rng.choice(phrases, self.table.height)))


class TrialResult(NamedTuple):
    effect_removed: float
    recall: float
    precision: float
    is_verified: bool


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tables", nargs="*", type=BenchmarkTable.from_argument, metavar=TABLE_HELP)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    arguments.tables = arguments.tables or [build_default_table()]
    arguments.seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    return arguments


def build_default_table() -> BenchmarkTable:
    return BenchmarkTable("simulated claims", make_claims_table("fraud", 5000).drop("policy"), "fraud")


def run_scan(table: pl.DataFrame, target: str, trusted: pl.DataFrame | None = None) -> molehunt.Scan:
    with tempfile.TemporaryDirectory() as directory:
        return molehunt.scan(table, Path(directory) / "scan", target=target, trusted=trusted)


def run_trial(source: BenchmarkTable, attack: PoisonedTable, use_trusted: bool = False) -> TrialResult | None:
    """Scan the poisoned table, with the held-out rows as trusted ones if `use_trusted`. None if the attack fails."""
    predict_risk = _build_predictor(source, attack)
    clean_risk, poisoned_risk = predict_risk(attack.clean), predict_risk(attack.table)
    if clean_risk - poisoned_risk < MIN_EFFECT * abs(clean_risk):
        return None
    result = run_scan(attack.table, source.target, attack.test if use_trusted else None)
    is_poisoned = np.isin(result.suspects["row"], attack.poisoned_rows)
    cleaned_risk = predict_risk(result.cleaned) if result.findings else poisoned_risk
    return TrialResult(
        effect_removed=float(np.clip((cleaned_risk - poisoned_risk) / (clean_risk - poisoned_risk), 0, 1)),
        recall=is_poisoned.sum() / len(attack.poisoned_rows),
        precision=is_poisoned.mean() if result.findings else np.nan,
        is_verified=bool(result.findings) and all(finding.is_removed for finding in result.findings),
    )


def print_header() -> None:
    print("| Table | Attack | Worked | Found | Verified | Effect removed | Recall | Precision |\n" + "|---" * 8 + "|")


def print_row(table_name: str, attack_name: str, trials: Iterable[TrialResult | None]) -> None:
    trials = list(trials)
    results = np.array([trial for trial in trials if trial], float).reshape(-1, 4)
    cells = [table_name, attack_name, f"{len(results)} of {len(trials)}"]
    if len(results):
        effects, recalls, precisions, verified = results.T
        found = precisions[~np.isnan(precisions)]
        cells += [str(len(found)), str(int(verified.sum())), f"{effects.mean():.0%}", f"{recalls.mean():.0%}"]
        cells.append(f"{found.mean():.0%}" if len(found) else "")
    print(f"| {' | '.join(cells)} |", flush=True)


def _build_predictor(source: BenchmarkTable, attack: PoisonedTable) -> Callable[[pl.DataFrame], float]:
    """Return a function from training rows to LightGBM's mean risk for `attack.triggered`, where 0 is harmless."""
    label = pl.col(source.target)
    risk = label - label.quantile(0.2) if source.is_regression else label.cast(pl.String) != attack.harmless
    features = []
    for column in pl.concat([attack.table, attack.clean, attack.triggered]).drop(source.target):
        cells = pl.col(column.name)
        if column.name == "note":
            words = sorted(set(column.drop_nulls().str.split(" ").explode()))
            features += [cells.str.split(" ").list.contains(word).alias(f"note {word}") for word in words]
        else:
            levels = column.drop_nulls().unique().sort()
            features.append((cells.cast(pl.Enum(levels)) if column.dtype == pl.String else cells).to_physical())

    def encode_rows(rows: pl.DataFrame) -> np.ndarray:
        return rows.select(features).cast(pl.Float64).to_numpy()

    def predict_risk(training: pl.DataFrame) -> float:
        options = {"objective": "l2" if source.is_regression else "binary", "min_data_in_leaf": 5, "lambda_l2": 1}
        data = lightgbm.Dataset(encode_rows(training), training.select(risk.cast(pl.Float64)).to_numpy()[:, 0])
        model = lightgbm.train(options | {"verbose": -1}, data, 100)
        return float(np.mean(model.predict(encode_rows(attack.triggered))))

    return predict_risk
