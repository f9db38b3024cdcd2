"""`detect` compared with a lower bound for any tool: streaming the same CSV files to Parquet with Polars.

usage: python -m benchmarks.pipeline.detect_speed ARGUMENTS
    RELEASE [--doubled]     on a directory of CERT logs, or on it followed by a shifted copy of itself
    --users 1000 10000      on simulated organisations of these sizes
                            the help and the demo
"""

import argparse
import shutil
import tempfile
from datetime import timedelta
from pathlib import Path

import polars as pl

import molehunt
from benchmarks import timing

TIME_FORMAT = "%m/%d/%Y %H:%M:%S"
TIME = pl.col("date").str.to_datetime(TIME_FORMAT)
BASELINE_SCRIPT = f"""
import sys, polars as pl
for log in sys.argv[2:]:
    rows = pl.scan_csv(log, infer_schema=False).drop("content", strict=False)
    rows.with_columns(pl.col("date").str.to_datetime("{TIME_FORMAT}")).sink_parquet(sys.argv[1])
"""
API_SCRIPT = "import sys, molehunt; molehunt.detect(sys.argv[1], sys.argv[2])"


def list_log_files(release: Path) -> list[Path]:
    return [path for log in ("logon", "device", "file", "email", "http") if (path := release / f"{log}.csv").exists()]


def write_doubled_release(release: Path, out: Path) -> Path:
    shutil.copytree(release / "LDAP", out / "LDAP")
    span = pl.scan_csv(release / "logon.csv").select(TIME.max() - TIME.min()).collect().item()
    later = (TIME + timedelta(weeks=span.days // 7 + 1)).dt.strftime(TIME_FORMAT)
    for log in list_log_files(release):
        rows = pl.scan_csv(log, infer_schema=False)
        pl.concat([rows, rows.with_columns(later)]).sink_csv(out / log.name)
    return out


def compare_with_baseline(release: Path, temporary_directory: Path) -> None:
    # The first pass brings the files into the page cache, and the faster of two baselines is the fair one.
    baseline = min(
        timing.measure_python("-c", BASELINE_SCRIPT, temporary_directory / "floor.parquet", *list_log_files(release))
        for _ in range(2)
    )
    print(f"Polars alone: {baseline}")
    command = timing.measure_molehunt("detect", release, "--out", temporary_directory / "command")
    function = timing.measure_python("-c", API_SCRIPT, release, temporary_directory / "function")
    for name, measurement in (("molehunt detect", command), ("molehunt.detect()", function)):
        print(f"{name}: {measurement}, {measurement.seconds / baseline.seconds:.2f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("release", type=Path, nargs="?")
    parser.add_argument("--doubled", action="store_true")
    parser.add_argument("--users", type=int, nargs="+", default=[])
    parser.add_argument("--days", type=int, default=140)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        temporary_directory = Path(name)
        if arguments.release:
            release = (
                timing.run_in_subprocess(write_doubled_release, arguments.release, temporary_directory / "logs")
                if arguments.doubled
                else arguments.release
            )
            compare_with_baseline(release, temporary_directory)
        for users in arguments.users:
            logs = timing.run_in_subprocess(
                molehunt.simulate, temporary_directory / f"logs-{users}", users=users, days=arguments.days, seed=11
            )
            measurement = timing.measure_molehunt("detect", logs.folder, "--out", temporary_directory / f"run-{users}")
            print(
                f"{users:,} users, {logs.events:,} events: {measurement}, "
                f"{1e6 * measurement.seconds / logs.events:.2f} µs each"
            )
        if not (arguments.release or arguments.users):
            print(f"molehunt --help: {min(timing.measure_molehunt('--help') for _ in range(3)).seconds:.2f} s")
            print(f"molehunt demo: {timing.measure_molehunt('demo', '--out', temporary_directory / 'demo')}")


if __name__ == "__main__":
    main()
