"""Latency and memory of `molehunt watch`, from a record's append to its notification at a webhook on loopback.

The load is Microsoft 365 file accesses: each user works in 300 files of their team. Every --probe-seconds, one user
forwards their mail (a critical rule), and another downloads files of a site that nobody uses (a baseline alert).
--backlog puts events in the current day beforehand, so 17,000,000 measures the end of an hour at 5,000 a second.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from polars import col

from molehunt.privacy.pseudonyms import Pseudonymizer
from molehunt.storage.run_store import open_run

CURRENT_DAY = datetime(2024, 3, 6, 10)
SITES_URL = "https://corp.sharepoint.example/sites"
FILES_PER_TEAM = 300
HISTORY_EVENTS_PER_USER_DAY = 40
BACKLOG_BATCH_ROWS = 1_000_000
TICK_SECONDS = 0.5
DRAIN_TIMEOUT_SECONDS = 300
PROBE_KINDS = ("critical rule", "baseline alert")


class LogGenerator:
    def __init__(self, user_count: int) -> None:
        self._user_count = user_count
        self._rng = np.random.default_rng(0)
        self._record_count = 0

    def append_accesses(self, path: Path, count: int, start: datetime, seconds: float) -> None:
        users = pl.Series(self._rng.integers(self._user_count, size=count))
        files = pl.Series(self._rng.integers(FILES_PER_TEAM, size=count))
        offsets = pl.Series((np.linspace(0, seconds, count, endpoint=False) * 1e6).astype(np.int64))
        records = pl.select(time=start + pl.duration(microseconds=offsets), user=users, file=files)
        target = pl.format(f"{SITES_URL}/team{{}}/docs/{{}}.docx", col("user") // 10, "file")
        self._append_records(path, records, "FileAccessed", ObjectId=target)

    def append_probe(self, path: Path, kind: str, user: int, now: datetime) -> None:
        if kind == "critical rule":
            parameters = pl.concat_list(pl.struct(Name=pl.lit("ForwardTo"), Value=pl.lit("someone@freemail.example")))
            records = pl.select(time=now, user=user)
            self._append_records(path, records, "New-InboxRule", "Exchange", Parameters=parameters)
        else:
            records = pl.select(file=pl.int_range(300), time=now, user=user)
            target = pl.format(f"{SITES_URL}/archive{user}/docs/{{}}.docx", "file")
            self._append_records(path, records, "FileDownloaded", ObjectId=target)

    def _append_records(
        self, path: Path, records: pl.DataFrame, operation: str, workload: str = "SharePoint", **fields: pl.Expr
    ) -> None:
        records = records.select(
            Id=(pl.int_range(pl.len()) + self._record_count).cast(pl.String).str.zfill(16),
            CreationTime=col("time").dt.strftime("%Y-%m-%dT%H:%M:%S"),
            Operation=pl.lit(operation),
            Workload=pl.lit(workload),
            RecordType=6 if workload == "SharePoint" else 1,
            UserType=0,
            UserId=pl.format("user{}@corp.example", "user"),
            **fields,
        )
        self._record_count += records.height
        with path.open("ab") as file:
            records.write_ndjson(file)


def start_receiver(arrival_times: dict[tuple[str, str], float]) -> ThreadingHTTPServer:
    """Record the time of the first notification of each probe kind and pseudonym. Any is in time for a rule."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            title = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["title"]
            if match := re.search(r"(alert|matched) on (\S+),", title):
                for kind in PROBE_KINDS if match[1] == "alert" else PROBE_KINDS[:1]:
                    arrival_times.setdefault((kind, match[2]), time.monotonic())
            self.send_response(200)
            self.end_headers()

        def log_message(self, *arguments: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def write_history(generator: LogGenerator, log_directory: Path, options: argparse.Namespace) -> None:
    log_directory.mkdir()
    for offset in range(options.history_days, 0, -1):
        count = options.users * HISTORY_EVENTS_PER_USER_DAY
        generator.append_accesses(log_directory / "history.jsonl", count, CURRENT_DAY - timedelta(offset), 8 * 3600)
    for first in range(0, max(options.backlog, options.rate), BACKLOG_BATCH_ROWS):
        count = min(BACKLOG_BATCH_ROWS, max(options.backlog, options.rate) - first)
        start = CURRENT_DAY + timedelta(seconds=first / options.rate)
        generator.append_accesses(log_directory / "live.jsonl", count, start, count / options.rate)


def measure_watch(directory: Path, options: argparse.Namespace) -> None:
    generator = LogGenerator(options.users)
    log_path = directory / "logs/live.jsonl"
    run_directory = directory / "run"
    write_history(generator, log_path.parent, options)
    arrival_times: dict[tuple[str, str], float] = {}
    server = start_receiver(arrival_times)
    config = directory / "settings.toml"
    config.write_text(f'[[notifications]]\nurl = "json://127.0.0.1:{server.server_port}"\n')
    command = [sys.executable, "-m", "molehunt"]
    arguments = [log_path.parent, "--out", run_directory, "--config", config]
    subprocess.run([*command, "detect", *arguments], stdout=subprocess.DEVNULL, check=True)
    run = open_run(run_directory)
    state = run.load_ingest_state()
    pseudonymizer = Pseudonymizer(state.redactor, state.create_view(run.load_configuration().settings).people)
    arrival_times.clear()
    append_times: dict[tuple[str, str], float] = {}
    memory_samples: list[tuple[float, float]] = []
    with psutil.Popen([*command, "watch", *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stdout if line.startswith("Watching"))
            threading.Thread(target=process.stdout.read, daemon=True).start()
            first_generation = open_run(run_directory).generation
            first_cpu_seconds = sum(process.cpu_times()[:2])
            start = time.monotonic()
            for tick in range(int((options.seconds + DRAIN_TIMEOUT_SECONDS) / TICK_SECONDS)):
                elapsed = tick * TICK_SECONDS
                if elapsed >= options.seconds and append_times.keys() <= arrival_times.keys():
                    break
                time.sleep(max(0, start + elapsed - time.monotonic()))
                now = CURRENT_DAY + timedelta(seconds=max(1, options.backlog / options.rate) + elapsed)
                generator.append_accesses(log_path, int(options.rate * TICK_SECONDS), now, TICK_SECONDS)
                if elapsed < options.seconds and elapsed >= len(append_times) / 2 * options.probe_seconds:
                    for kind in PROBE_KINDS:
                        user = len(append_times)
                        generator.append_probe(log_path, kind, user, now)
                        append_times[kind, pseudonymizer.format_user(f"USER{user}")] = time.monotonic()
                memory_samples.append((elapsed, process.memory_info().rss / 2**20))
            cpu_seconds = sum(process.cpu_times()[:2]) - first_cpu_seconds
            cycle_count = open_run(run_directory).generation - first_generation
        finally:
            process.terminate()
    print(f"{options.rate:,} events a second on {options.users:,} users, after a backlog of {options.backlog:,}")
    print_latencies(append_times, arrival_times)
    peaks = (f"{samples[:, 1].max():,.0f}" for samples in np.array_split(np.array(memory_samples), 6))
    print(f"Peak memory in each sixth of {memory_samples[-1][0]:.0f} s: {', '.join(peaks)} MB")
    print(f"Cycles: {cycle_count}, with {cpu_seconds / max(cycle_count, 1):.1f} CPU seconds each, for both loops")
    print(f"Event files: {len(list(run_directory.glob('events/*/*.parquet'))):,}")


def print_latencies(append_times: dict[tuple[str, str], float], arrival_times: dict[tuple[str, str], float]) -> None:
    for kind in PROBE_KINDS:
        keys = [key for key in append_times if key[0] == kind]
        latencies = [arrival_times[key] - append_times[key] for key in keys if key in arrival_times]
        figures = f", median {statistics.median(latencies):.1f} s, maximum {max(latencies):.1f} s" if latencies else ""
        print(f"{kind}: {len(latencies)} of {len(keys)} notified{figures}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--rate", type=int, default=5000, help="events a second")
    parser.add_argument("--users", type=int, default=1000)
    parser.add_argument("--backlog", type=int, default=0, help="events in the current day at the start")
    parser.add_argument("--history-days", type=int, default=35)
    parser.add_argument("--probe-seconds", type=float, default=23)
    parser.add_argument("--directory", type=Path, help="where to write; a million events take 250 MB")
    options = parser.parse_args()
    if 2 * (options.seconds / options.probe_seconds + 1) > options.users:
        parser.error("each probe needs a user of its own: raise --probe-seconds or --users")
    with tempfile.TemporaryDirectory(dir=options.directory) as directory:
        measure_watch(Path(directory), options)


if __name__ == "__main__":
    main()
