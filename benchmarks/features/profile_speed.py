"""Profiles beside featuretools, on simulated logs: processor time, and which features agree.

usage: profile_speed.py PYTHON [USERS [DAYS]]      PYTHON is that of an environment with featuretools and pyarrow
Both start from the CSV files. featuretools gets every primitive of ours that it has.
"""

import re
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import molehunt
from benchmarks import timing
from molehunt.features import primitives


def add_text_columns(directory: Path) -> None:
    """Add `content` and `bcc`, which the simulator leaves empty."""
    rng = np.random.default_rng(0)
    texts = pl.Series([" ".join(rng.choice(["a", "plan", "for", "monday"], words)) for words in range(1, 60)])
    for log in ("http", "email", "file"):
        rows = pl.read_csv(directory / f"{log}.csv", infer_schema=False)
        rows = rows.with_columns(content=texts.gather(rng.integers(len(texts), size=rows.height)))
        if log == "email":
            rows = rows.with_columns(bcc=pl.when(pl.int_range(pl.len()) % 9 == 0).then("from"))
        rows.write_csv(directory / f"{log}.csv")


def main(python: str, users: str = "400", days: str = "140") -> None:
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        logs = timing.run_in_subprocess(molehunt.simulate, Path(scratch, "logs"), users=int(users), days=int(days))
        timing.run_in_subprocess(add_text_columns, logs.folder)
        print(
            "command:",
            timing.measure_molehunt("features", logs.folder, "--kind", "profile", "--out", f"{scratch}/p.csv"),
        )
        build_features = molehunt.features  # resolves the lazy import before timing
        start_time = time.process_time()
        table = build_features(logs.folder, kind="profile").table
        seconds = time.process_time() - start_time
        aggregates = [
            "COUNT",
            *primitives.NUMERIC_PRIMITIVES,
            *primitives.CATEGORICAL_PRIMITIVES,
            *primitives.CALENDAR_PRIMITIVES,
        ]
        names = [
            ",".join(name.lower().split("(")[0] for name in group)
            for group in (aggregates, [*primitives.CALENDAR, *primitives.LENGTHS])
        ]
        peer = timing.run_peer_script(python, "by_featuretools.py", logs.folder, f"{scratch}/theirs.parquet", *names)
        peer_table = pl.read_parquet(f"{scratch}/theirs.parquet")
        print(f"{logs.events:,} events: Molehunt {seconds:.1f} s, featuretools {peer['seconds']:.1f} s")
    shared = [name for name in table.columns if name in peer_table and name != "user"]
    differing = dict[str, list[str]]()
    for name in shared:
        expected = peer_table[name].to_numpy()
        equal = np.isclose(table[name].to_numpy().astype(float), expected, 1e-6, 1e-9, equal_nan=True)
        if not equal.all():
            differing.setdefault(re.split(r"\(", name)[0], []).append(f"{name} {1 - equal.mean():.0%}")
    print(f"{len(shared) - sum(map(len, differing.values()))} of {len(shared)} shared features are equal for everyone")
    for primitive, names in differing.items():
        print(f"{primitive}: {len(names)} differ, for this fraction of users:", *names[:4], sep="  ")


if __name__ == "__main__":
    main(*sys.argv[1:])
