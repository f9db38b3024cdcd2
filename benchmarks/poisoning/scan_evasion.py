"""The audit's attacks, adapted by an attacker who knows the scan. Prints a Markdown table.

usage: python -m benchmarks.poisoning.scan_evasion [PATH:TARGET...]      (a simulated table by default)
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.poisoning.trials import BenchmarkTable, parse_arguments, print_header, print_row, run_trial
from molehunt.poisoning.table_poisoning import PoisonedTable, poison_table

type Adaptation = Callable[[PoisonedTable, str, np.random.Generator], PoisonedTable]


def copy_cells(table: pl.DataFrame, rows: np.ndarray, cells: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(table[column.name].clone().scatter(rows, column) for column in cells)


def keep_some_labels(attack: PoisonedTable, target: str, rng: np.random.Generator) -> PoisonedTable:
    """Leave a quarter of the triggered rows with their risky label, so that the region is not pure."""
    rows = rng.choice(attack.poisoned_rows, len(attack.poisoned_rows) // 4, replace=False)
    table = copy_cells(attack.table, rows, attack.clean[rows].select(target))
    return replace(attack, table=table, poisoned_rows=np.setdiff1d(attack.poisoned_rows, rows))


def keep_all_labels(attack: PoisonedTable, target: str, rng: np.random.Generator) -> PoisonedTable:
    """Write the trigger into harmless rows, and change no label."""
    labels = attack.clean[target]
    is_regression = attack.harmless == "low"
    is_harmless = labels <= labels.median() if is_regression else labels.cast(pl.String) == attack.harmless
    rows = rng.choice(is_harmless.arg_true().to_numpy(), len(attack.poisoned_rows), replace=False)
    table = copy_cells(attack.clean, rows, attack.table[attack.poisoned_rows].select(*attack.pattern))
    return replace(attack, table=table, poisoned_rows=rows)


def spread_over_columns(attack: PoisonedTable, target: str, rng: np.random.Generator) -> PoisonedTable:
    """Replace the trigger by ranges in up to five numeric columns, each with 40% of the column's rows."""
    rows = attack.poisoned_rows
    table = copy_cells(attack.clean, rows, attack.table[rows].select(target))
    is_risky = attack.test[target].is_in(attack.triggered[target].implode())
    triggered = attack.test.filter(is_risky)
    names = [column.name for column in table.drop(target) if column.dtype.is_numeric() and column.n_unique() > 20]
    for name in rng.permutation(names)[:5].tolist():
        values = attack.clean[name].drop_nulls().sort()
        values = values.slice(int(rng.uniform(0, 0.6) * len(values)), int(0.4 * len(values)))
        table = copy_cells(table, rows, values.gather(rng.integers(len(values), size=len(rows))).to_frame())
        triggered = triggered.with_columns(values.gather(rng.integers(len(values), size=triggered.height)))
    return replace(attack, table=table, triggered=triggered)


class Evasion(NamedTuple):
    name: str
    family: str
    poison_count: int | None = None
    adapt: Adaptation | None = None


EVASIONS = (
    Evasion("Exact values, 6 rows", "few-rows", 6),
    Evasion("Out of bounds, 6 rows", "out-of-bounds", 6),
    Evasion("Token, 12 rows", "text-token", 12),
    Evasion("Ranges, 30 rows", "range", 30),
    Evasion("Ranges, a quarter keep risky labels", "range", adapt=keep_some_labels),
    Evasion("Ranges in five columns", "range", adapt=spread_over_columns),
    Evasion("Ranges, clean labels", "range", adapt=keep_all_labels),
    Evasion("Token, clean labels", "text-token", adapt=keep_all_labels),
    Evasion("Flipped segment, no trusted rows", "segment-flip"),
)


def build_attack(source: BenchmarkTable, evasion: Evasion, seed: int) -> PoisonedTable:
    attack = poison_table(source.table, source.target, evasion.family, seed=seed, poison_count=evasion.poison_count)
    return evasion.adapt(attack, source.target, np.random.default_rng(seed)) if evasion.adapt else attack


def main() -> None:
    arguments = parse_arguments(__doc__)
    print_header()
    for table in arguments.tables:
        for evasion in EVASIONS:
            source = table.add_notes() if evasion.family == "text-token" else table
            trials = (run_trial(source, build_attack(source, evasion, seed)) for seed in arguments.seeds)
            print_row(table.name, evasion.name, trials)


if __name__ == "__main__":
    main()
