"""Kill `detect` at random moments. The run must still open, and the next run must give the correct result.

usage: python -m benchmarks.storage.kill_recovery [KILLS]
"""

import multiprocessing
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from multiprocessing.context import ForkServerProcess
from pathlib import Path

import polars as pl

import molehunt

FIRST_RUN_INTERVAL = 5  # every fifth kill is of a first run, and the others of result that adds days


def start_detect(logs: Path, run: Path) -> ForkServerProcess:
    """Start with the libraries already imported, so that every kill interrupts `detect` itself."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["molehunt.api.detect"])
    process = context.Process(target=molehunt.detect, args=(logs, run))
    process.start()
    return process


def main(kill_count: int, directory: Path) -> None:
    logs = molehunt.simulate(directory / "logs", users=40, days=70).folder
    early = [pl.read_csv(path, infer_schema=False).filter(pl.col("date") < "03") for path in logs.glob("*.csv")]
    old, new = molehunt.detect([*early, logs / "LDAP"], directory / "old"), molehunt.detect(logs, directory / "new")
    rng = random.Random(0)
    outcomes = Counter[str]()
    max_delay = 3.0
    while outcomes.total() < kill_count:
        run = Path(tempfile.mkdtemp(dir=directory), "run")
        is_first = outcomes.total() % FIRST_RUN_INTERVAL == 0
        if not is_first:
            shutil.copytree(old.folder, run)
        process = start_detect(logs, run)
        start_time = time.perf_counter()
        process.join(rng.uniform(0, max_delay))
        process.kill()
        process.join()
        if process.exitcode == 0:  # it had finished, so limit later delays to its duration
            max_delay = 1.1 * (time.perf_counter() - start_time)
            continue
        state = "no run"
        if run.exists():
            molehunt.evaluate(run, old.scores.head(1))
            row_counts = pl.read_csv(run / "scores.csv").height, pl.read_csv(run / "alerts.csv").height
            state = {(result.scores.height, result.alerts.height): result.folder.name for result in (old, new)}.get(
                row_counts, "MIXED"
            )
        after = molehunt.detect(logs, run)
        is_correct = after.scores.equals(new.scores) and after.alerts.equals(new.alerts)
        outcomes[f"left {state}; the next run was {'right' if is_correct else 'WRONG'}"] += 1
    for outcome, count in outcomes.most_common():
        print(f"{count} {outcome}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(int(sys.argv[1]) if sys.argv[1:] else 100, Path(temporary_directory))
