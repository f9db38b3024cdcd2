import json
import subprocess
import sys

RULE = """
title: Contract downloaded
level: critical
logsource: {product: m365, service: audit}
detection:
  selection: {Operation: FileDownloaded}
  condition: selection
molehunt:
  reason: "downloaded {file}"
  fields: {file: ObjectId}
"""


def test_detect_counts_one_user_and_prints_a_long_url_on_one_line(tmp_path):
    url = "https://files.corp.example/sites/" + "contracts-1/" * 8 + "document-3.docx"
    record = {
        "CreationTime": "2024-05-02T10:00:00",
        "Id": "1",
        "Operation": "FileDownloaded",
        "RecordType": 6,
        "Workload": "SharePoint",
        "UserId": "ann@corp.example",
        "ObjectId": url,
    }
    (tmp_path / "audit.jsonl").write_text(json.dumps(record) + "\n")
    (tmp_path / "rule.yml").write_text(RULE)
    command = [sys.executable, "-m", "molehunt", "detect", "audit.jsonl", "--out", "run", "--rules", "rule.yml"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "Scored 1 user from" in output
    assert url in output
