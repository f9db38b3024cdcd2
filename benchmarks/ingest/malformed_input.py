"""CPU time and peak memory of `molehunt events` on files with huge lines or millions of bad ones.

usage: python -m benchmarks.ingest.malformed_input [CASE ...]

Each file has 3,000 good records before the malformed part and 3,000 after it.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

GOOD_RECORD_COUNT = 3000
MEGABYTE = 1_000_000


class Case(NamedTuple):
    """The malformed part is `opening`, then `chunk` repeated `repeat_count` times, then `closing`."""

    format_record: Callable[[int], str]
    chunk: bytes
    repeat_count: int
    header: str = ""
    opening: bytes = b""
    closing: bytes = b""
    footer: str = ""


def format_json(index: int) -> str:
    record = {"CreationTime": "2024-03-05T09:15:00", "Id": str(index), "Operation": "FileAccessed", "UserType": 0}
    return json.dumps(record | {"Workload": "SharePoint", "UserId": "ann@corp.example"}) + "\n"


def format_cert(index: int) -> str:
    return f"{index},01/15/2024 08:00:00,ANN,PC,Logon\n"


def format_syslog(index: int) -> str:
    return f"Mar  5 09:15:00 host sshd[{index}]: Accepted password for ann from 192.0.2.7 port {index} ssh2\n"


def format_windows(index: int) -> str:
    return f"2024-03-05T09:15:00Z,4624,user{index},2\n"


CERT_HEADER = "id,date,user,pc,activity\n"
WINDOWS_HEADER = "TimeCreated,EventID,TargetUserName,LogonType\n"
CASES = {
    "bad-lines.jsonl.gz": Case(format_json, b"x\n" * MEGABYTE, 20),
    "open-braces.jsonl.gz": Case(format_json, b"{\n" * MEGABYTE, 20),
    "empty-objects.jsonl.gz": Case(format_json, b"{}\n" * MEGABYTE, 20),
    "invalid-bytes.jsonl.gz": Case(format_json, b"\xfc\n" * MEGABYTE, 20),
    "bad-lines-cert.csv.gz": Case(format_cert, b"x\n" * MEGABYTE, 20, CERT_HEADER),
    "bad-lines-windows.csv.gz": Case(format_windows, b"x\n" * MEGABYTE, 20, WINDOWS_HEADER),
    "bad-lines-windows.csv": Case(format_windows, b"x\n" * MEGABYTE, 20, WINDOWS_HEADER),
    "quotes-windows.csv.gz": Case(format_windows, b'"\n' * MEGABYTE, 20, WINDOWS_HEADER),
    "bad-lines-auth.log.gz": Case(format_syslog, b"x\n" * MEGABYTE, 20),
    "long-line.csv": Case(format_cert, b"x" * MEGABYTE, 200, CERT_HEADER, closing=b"\n"),
    "long-line.jsonl": Case(format_json, b"x" * MEGABYTE, 20, opening=b'{"Id":"', closing=b'"}\n'),
    "long-record.json": Case(
        lambda index: format_json(index) + ",", b"x" * MEGABYTE, 200, "[", b'{"Id":"', b'"},', format_json(-1) + "]"
    ),
}


def write_case(case: Case, path: Path) -> None:
    def format_records(indices: Iterable[int]) -> bytes:
        return "".join(map(case.format_record, indices)).encode()

    with gzip.open(path, "wb") if path.suffix == ".gz" else path.open("wb") as file:
        file.write(case.header.encode() + format_records(range(GOOD_RECORD_COUNT)) + case.opening)
        file.writelines([case.chunk] * case.repeat_count)
        file.write(case.closing + format_records(range(GOOD_RECORD_COUNT, 2 * GOOD_RECORD_COUNT)))
        file.write(case.footer.encode())


def main(*names: str) -> None:
    print("| File | Exit status | CPU seconds | Peak MB | Summary |\n|---|---|---|---|---|")
    for name in names or CASES:
        with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryFile("w+") as output:
            write_case(CASES[name], Path(directory, name))
            command = [sys.executable, "-m", "molehunt", "events", name, "--out", "events.parquet"]
            process = subprocess.Popen(command, cwd=directory, stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            lines = output.read().splitlines()
            summary = next((line for line in lines if name in line), lines[-1])
            cpu_seconds = usage.ru_utime + usage.ru_stime
            cells = [name, process.returncode, f"{cpu_seconds:.1f}", f"{usage.ru_maxrss / 1024:.0f}", summary]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
