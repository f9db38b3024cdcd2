from datetime import date, timedelta
from pathlib import Path

from exports import make_audit_record, to_json_lines

import molehunt

DAY_COUNT = 45
EXFILTRATIONS = {
    "FileCopiedToRemovableMedia": "Copied 200 files to removable media",
    "FileUploadedToCloud": "Uploaded 200 files",
    "FilePrinted": "Printed 200 files",
}


def make_records(user, day_index, operation, count):
    day = date(2024, 1, 1) + timedelta(days=day_index)
    fields = {"Workload": "Endpoint", "UserId": user, "DeviceName": f"pc-{user}", "TargetDomain": "box.example"}
    return [
        make_audit_record(
            operation, CreationTime=f"{day}T10:{index // 60:02}:{index % 60:02}", ObjectId=f"{index}.docx"
        )
        | fields
        for index in range(count)
    ]


def test_bulk_exfiltration_from_a_device_raises_an_alert():
    records = [
        record
        for day_index in range(DAY_COUNT)
        for user_index in range(30)
        for record in make_records(f"u{user_index}", day_index, "FileModified", 3 + (day_index * user_index) % 5)
    ]
    for user_index, operation in enumerate(EXFILTRATIONS):
        records += make_records(f"u{user_index}", DAY_COUNT - 1, operation, 200)
    Path("audit.jsonl").write_text(to_json_lines(*records))
    reasons = dict(molehunt.detect("audit.jsonl", "run").alerts.select("user", "reasons").rows())
    assert reasons.keys() == {"U0", "U1", "U2"}
    for user_index, expected in enumerate(EXFILTRATIONS.values()):
        assert expected in reasons[f"U{user_index}"]
