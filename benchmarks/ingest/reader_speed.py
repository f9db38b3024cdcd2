"""Each reader's time beside the time that Polars, or the .evtx library, needs to parse the same records.

    python -m benchmarks.ingest.reader_speed DIRECTORY [--records N] [--only NAME ...]

Files of synthetic records are written to DIRECTORY unless they are there. Each side runs in its own process, the
best of up to three runs counts, and memory is the process's peak. Polars parses every field into a frame.
Each pair of figures is Molehunt's, then its peer's.
"""

import argparse
import json
import random
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import polars as pl

from benchmarks.ingest import synthetic_logs
from benchmarks.ingest.synthetic_logs import Activity, Record, build_json_formatter, format_csv_row
from benchmarks.timing import run_in_subprocess
from molehunt.core.settings import Settings
from molehunt.formats.source import Source
from molehunt.ingest.source_reader import read_source

DISTINCT_RECORD_COUNT = 100_000  # more than a block holds, so that repeating them helps no reader
START_EPOCH_SECONDS = 1_709_630_100
MIN_MEASURED_SECONDS = 5
MAPPING = {"files": "mapped*", "columns": {"time": "at", "user": "who", "action": "did", "address": "from"}}
SQUID_FIELDS = r"^(\S+) +(\S+) (\S+) (\S+) (\S+) (\S+) (\S+) (\S+) (\S+) (\S+)"
SYSLOG_FIELDS = r"^(\w+ +\d+ \S+) (\S+) ([^:\[]+)(?:\[(\d+)\])?: (.*)"


class Case(NamedTuple):
    format_record: Callable[[Activity], str]
    peer: Callable[[Path], object]
    header: str = ""
    footer: str = ""


def build_table_case(
    make_record: Callable[[Activity], Record], peer: Callable[[Path], object] = pl.read_csv, separator: str = ","
) -> Case:
    header = format_csv_row(list(make_record(Activity(random.Random(0), START_EPOCH_SECONDS))), separator)
    return Case(lambda activity: format_csv_row(list(make_record(activity).values()), separator), peer, header)


def build_document_case(make_record: Callable[[Activity], Record], header: str, footer: str) -> Case:
    return Case(lambda activity: build_json_formatter(make_record)(activity)[:-1] + ",", pl.read_json, header, footer)


def build_line_splitter(pattern: str) -> Callable[[Path], object]:
    return lambda path: pl.scan_lines(path).select(pl.first().str.extract_groups(pattern)).collect()


def parse_audit_table(path: Path) -> object:
    return pl.read_csv(path)["AuditData"].str.json_decode()


def count_evtx_records(path: Path) -> object:
    from evtx import PyEvtxParser

    return sum(1 for _ in PyEvtxParser(str(path), indent=False).records_json())


JSON_LINES_FORMATS = (
    "microsoft_365",
    "entra",
    "okta",
    "google_workspace",
    "cloudtrail",
    "winlogbeat",
    "osquery",
    "zeek",
    "ecs",
    "ocsf",
)
ZEEK = build_table_case(
    synthetic_logs.make_zeek_record,
    lambda path: pl.read_csv(path, separator="\t", quote_char=None, skip_lines=1, has_header=False),
    "\t",
)
CASES = {
    **{
        f"{name}.jsonl": Case(build_json_formatter(getattr(synthetic_logs, f"make_{name}_record")), pl.read_ndjson)
        for name in JSON_LINES_FORMATS
    },
    "microsoft_365.json": build_document_case(synthetic_logs.make_microsoft_365_record, "[", "]"),
    "cloudtrail.json": build_document_case(synthetic_logs.make_cloudtrail_record, '{"Records":[', "]}"),
    "microsoft_365.csv": build_table_case(
        lambda activity: {
            "UserIds": activity.mail,
            "AuditData": json.dumps(synthetic_logs.make_microsoft_365_record(activity)),
        },
        parse_audit_table,
    ),
    "windows.csv": build_table_case(synthetic_logs.make_windows_table_record),
    "mapped.csv": build_table_case(synthetic_logs.make_mapped_record),
    "zeek.log": ZEEK._replace(header=f"#fields\t{ZEEK.header}"),
    "squid.log": Case(synthetic_logs.format_squid_line, build_line_splitter(SQUID_FIELDS)),
    "auth.log": Case(synthetic_logs.format_auth_log_line, build_line_splitter(SYSLOG_FIELDS)),
}
PEERS = {name: case.peer for name, case in CASES.items()} | {
    "ocsf.parquet": pl.read_parquet,
    "windows.evtx": count_evtx_records,
}


def write_log(path: Path, records: int) -> None:
    rng = random.Random(0)
    activities = [
        Activity(rng, START_EPOCH_SECONDS + index * 0.37) for index in range(min(records, DISTINCT_RECORD_COUNT))
    ]
    if path.suffix == ".parquet":
        pl.concat(
            [pl.DataFrame([synthetic_logs.make_ocsf_record(activity) for activity in activities])]
            * (records // len(activities))
        ).write_parquet(path)
        return
    if path.suffix == ".evtx":
        sys.path.append(str(Path(__file__).parents[2] / "tests"))
        from evtx_files import build_evtx

        system = (
            {"EventID": 4624, "Computer": activity.host, "TimeCreated": {"SystemTime": activity.iso}}
            for activity in activities
        )
        path.write_bytes(
            build_evtx(list(zip(system, map(synthetic_logs.make_windows_data_record, activities), strict=True)))
        )
        return
    case = CASES[path.name]
    text = "".join(map(case.format_record, activities))
    with path.open("w") as file:
        file.writelines([case.header, *[text] * (records // len(activities) - 1), text.removesuffix(","), case.footer])


def read_log(path: Path) -> None:
    settings = Settings.model_validate({"sources": [MAPPING]})
    summary = read_source(Source.from_input(path, ""), settings, lambda _: None).summary
    if not summary.rows or not summary.is_plain:
        raise RuntimeError(summary.outcome)


def measure_reader(path: Path, use_molehunt: bool) -> tuple[float, float, float]:
    """Return wall-clock seconds, CPU seconds and peak megabytes."""
    wall_seconds: list[float] = []
    cpu_seconds: list[float] = []
    while len(wall_seconds) < 3 and sum(wall_seconds) < MIN_MEASURED_SECONDS:
        wall_start = time.perf_counter()
        cpu_start = time.process_time()
        (read_log if use_molehunt else PEERS[path.name])(path)
        wall_seconds.append(time.perf_counter() - wall_start)
        cpu_seconds.append(time.process_time() - cpu_start)
    return min(wall_seconds), min(cpu_seconds), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--only", nargs="+", choices=PEERS, default=list(PEERS))
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    print("| File | MB | Seconds | CPU seconds | CPU ratio | Peak MB |\n|---|---|---|---|---|---|")
    for name in arguments.only:
        if not (path := arguments.directory / name).exists():
            run_in_subprocess(write_log, path, arguments.records)
        peer, molehunt_result = (run_in_subprocess(measure_reader, path, side) for side in (False, True))
        wall_seconds, cpu_seconds = (f"{molehunt_result[index]:.1f} / {peer[index]:.1f}" for index in (0, 1))
        cells = [
            name,
            f"{path.stat().st_size / 1e6:,.0f}",
            wall_seconds,
            cpu_seconds,
            f"{molehunt_result[1] / peer[1]:.1f}",
        ]
        print(f"| {' | '.join(cells)} | {molehunt_result[2]:,.0f} / {peer[2]:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
