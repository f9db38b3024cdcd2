"""The detector's quality on simulated Microsoft 365 tenants, with default settings, summed over seeds.

usage: detect_cloud.py SCRATCH [--users N] [--days N] [--seeds N...]
"""

import argparse
import tempfile
from pathlib import Path
from statistics import mean

import polars as pl

import molehunt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scratch", type=Path, help="a directory with space for one tenant's logs")
    parser.add_argument("--users", type=int, default=200)
    parser.add_argument("--days", type=int, default=140)
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(201, 211)))
    arguments = parser.parse_args()
    qualities = []
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as directory:
            logs = Path(directory, "logs")
            run = Path(directory, "run")
            molehunt.simulate(logs, users=arguments.users, days=arguments.days, logs="microsoft-365", seed=seed)
            molehunt.detect(logs, run)
            qualities.append(molehunt.evaluate(run, logs / "answers").quality)
    scenarios = pl.concat(quality.by_scenario.select("scenario", "caught", "attacks") for quality in qualities)
    for scenario, caught, attacks in scenarios.group_by("scenario").sum().sort("scenario").rows():
        print(f"Scenario {scenario}: {caught} of {attacks}")
    print(f"False alerts a run: {mean(quality.false_alerts for quality in qualities):.1f}")
    print(f"Average precision: {mean(quality.average_precision for quality in qualities):.2f}")


if __name__ == "__main__":
    main()
