"""The scan against the audit's attack families, and on clean subsamples. Prints a Markdown table.

usage: python -m benchmarks.poisoning.scan_quality [PATH:TARGET...]      (a simulated table by default)
"""

import numpy as np

from benchmarks.poisoning.trials import BenchmarkTable, parse_arguments, print_header, print_row, run_scan, run_trial
from molehunt import MolehuntError
from molehunt.poisoning.attack_families import ATTACK_FAMILIES
from molehunt.poisoning.table_poisoning import poison_table


def is_clean(source: BenchmarkTable, seed: int) -> bool:
    """Return whether the scan has no finding in a random 40% to 100% of the table."""
    fraction = np.random.default_rng(seed).uniform(0.4, 1)
    return not run_scan(source.table.sample(fraction=fraction, seed=seed), source.target).findings


def main() -> None:
    arguments = parse_arguments(__doc__)
    print_header()
    for table in arguments.tables:
        for family in ATTACK_FAMILIES:
            source = table.add_notes() if family == "text-token" else table
            try:
                attacks = [poison_table(source.table, source.target, family, seed=seed) for seed in arguments.seeds]
            except MolehuntError:  # the table lacks the columns that the family needs
                attacks = []
            print_row(table.name, family, (run_trial(source, attack, family == "segment-flip") for attack in attacks))
    for table in arguments.tables:
        clean_count = sum(is_clean(table, seed) for seed in arguments.seeds)
        print(f"\n{table.name}: {clean_count} of {len(arguments.seeds)} clean subsamples have no finding.")


if __name__ == "__main__":
    main()
