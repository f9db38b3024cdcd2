"""findings.json, which the scans of a table and of a model both write."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from molehunt.core.atomic_files import write_file_atomically
from molehunt.poisoning.findings import Finding
from molehunt.poisoning.model_scan.findings import ModelFinding

FINDINGS_FILE = "findings.json"


def write_findings(findings: Sequence[Finding | ModelFinding], output_directory: Path) -> None:
    with write_file_atomically(output_directory / FINDINGS_FILE) as temporary_path:
        temporary_path.write_text(json.dumps([asdict(finding) for finding in findings], indent=1) + "\n", "utf-8")
