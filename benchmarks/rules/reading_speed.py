"""CPU time of reading with the built-in rules and those of a SigmaHQ checkout, over that of reading with none.

    python -m benchmarks.rules.reading_speed DIRECTORY SIGMA_DIRECTORY [RECORD_COUNT]

Files of synthetic records are written to DIRECTORY. The best of two runs counts, so loading the rules does not.
"""

import sys
import time
from pathlib import Path
from unittest.mock import patch

from benchmarks.ingest.reader_speed import write_log
from benchmarks.rules.public_rules import list_public_rules
from molehunt.core.settings import RuleSource, Settings
from molehunt.formats.source import Source
from molehunt.ingest import source_reader
from molehunt.rules.loader import load_rules

FILE_NAMES = [
    *(f"{name}.jsonl" for name in ("microsoft_365", "entra", "okta", "google_workspace", "cloudtrail", "winlogbeat")),
    *("microsoft_365.csv", "cloudtrail.json"),
]


def measure_reading(path: Path, settings: Settings) -> float:
    start = time.process_time()
    source_reader.read_source(Source.from_input(path, ""), settings, lambda _: None)
    return time.process_time() - start


def main() -> None:
    directory, sigma_directory = map(Path, sys.argv[1:3])
    directory.mkdir(exist_ok=True)
    files = tuple((path.name, path.read_text("utf-8")) for path in list_public_rules(sigma_directory))
    settings = Settings(rules=(RuleSource(path=str(sigma_directory), files=files),))
    start = time.process_time()
    print(f"{len(load_rules(settings.rules).rules)} rules load in {time.process_time() - start:.1f} s")
    for path in (directory / name for name in FILE_NAMES):
        if not path.exists():
            write_log(path, int(sys.argv[3]) if sys.argv[3:] else 200_000)
        with patch.object(source_reader, "get_record_matcher", return_value=None):
            baseline = min(measure_reading(path, settings) for _ in range(2))
        seconds = min(measure_reading(path, settings) for _ in range(2))
        print(f"{path.name}: {baseline:.2f} s without rules, {seconds:.2f} s with, ratio {seconds / baseline:.2f}")


if __name__ == "__main__":
    main()
