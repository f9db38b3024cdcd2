"""Time and peak memory of `detect` on many users and distinct paths.

usage: python -m benchmarks.detectors.context_scale SCRATCH [--users N] [--paths N] [--days N]
"""

import argparse
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import measure_molehunt, run_in_subprocess

TEAM_SIZE, DIRECTORIES_PER_TEAM = 10, 50
REVISIT_RATIO = 0.5  # accesses to earlier files, for each access to a new one
SETTINGS = """[[sources]]
columns = { time = "time", user = "user", action = "action", target = "target" }
actions = { open = "cloud open" }
"""


def write_logs(directory: Path, user_count: int, path_count: int, day_count: int) -> None:
    """Write one file a day. A file's number decides its team and its directory."""
    rng = np.random.default_rng(0)
    team_count, daily_count = user_count // TEAM_SIZE, path_count // day_count
    (directory / "logs").mkdir()
    (directory / "molehunt.toml").write_text(SETTINGS)
    for day in range(day_count):
        end = (day + 1) * daily_count
        files = np.concatenate(
            [np.arange(end - daily_count, end), rng.integers(end, size=int(REVISIT_RATIO * daily_count))]
        )
        teams = files % team_count
        columns = {
            "second": rng.integers(8 * 3600, 18 * 3600, len(files)),
            "user": teams * TEAM_SIZE + rng.integers(TEAM_SIZE, size=len(files)),
            "team": teams,
            "directory": files // team_count % DIRECTORIES_PER_TEAM,
            "file": files,
        }
        pl.DataFrame(columns).select(
            time=datetime(2024, 1, 1) + timedelta(days=day) + pl.duration(seconds="second"),
            user=pl.format("user{}", "user"),
            action=pl.lit("open"),
            target=pl.format("https://files.corp.example/sites/team{}/d{}/f{}.docx", "team", "directory", "file"),
        ).write_csv(directory / "logs" / f"{day:03}.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--users", type=int, default=10_000)
    parser.add_argument("--paths", type=int, default=5_000_000)
    parser.add_argument("--days", type=int, default=50)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as name:
        directory = Path(name)
        run_in_subprocess(write_logs, directory, arguments.users, arguments.paths, arguments.days)
        print(
            measure_molehunt(
                "detect", directory / "logs", "--out", directory / "run", "--config", directory / "molehunt.toml"
            )
        )


if __name__ == "__main__":
    main()
