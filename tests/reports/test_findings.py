"""The technique, next step and observables of an alert, in OCSF findings and the report."""

import json
import re
from pathlib import Path

from exports import make_audit_record, to_json_lines

import molehunt

DESTINATION = "drop.box@freemail.example"
ADDRESS = "203.0.113.50"


def detect_finding(**options):
    record = make_audit_record(
        "New-InboxRule",
        UserId="usr1@corp.example",
        ClientIP=f"{ADDRESS}:443",
        Workload="Exchange",
        Parameters=[{"Name": "ForwardTo", "Value": DESTINATION}],
    )
    Path("audit.jsonl").write_text(to_json_lines(record))
    molehunt.detect("audit.jsonl", "run", **options)
    return json.loads(Path("run/alerts.ocsf.jsonl").read_text())


def test_a_finding_has_the_technique_and_the_observables():
    finding = detect_finding(names=True)
    assert finding["finding_info"]["attacks"] == [
        {"technique": {"uid": "T1114"}, "sub_technique": {"uid": "T1114.003"}}
    ]
    assert "remove the forwarding" in finding["remediation"]["desc"]
    assert [(item["name"], item["type_id"], item["value"]) for item in finding["observables"][1:]] == [
        ("evidences[0].data.email[0]", 5, DESTINATION),
        ("evidences[0].data.ip[0]", 2, ADDRESS),
    ]
    assert finding["evidences"][0]["data"] == {"email": [DESTINATION], "ip": [ADDRESS]}


def test_observables_have_the_reports_pseudonyms_by_default():
    finding = detect_finding()
    assert not re.search(f"usr1|drop.box|{ADDRESS}", json.dumps(finding), re.IGNORECASE)
    user, destination, address = (item["value"] for item in finding["observables"])
    assert re.fullmatch(r"address-\w{8}@freemail.example", destination)
    report = Path("run/report.html").read_text()
    assert all(value in report for value in (user, destination, address))


def test_the_report_shows_the_technique_and_the_next_step():
    detect_finding()
    report = Path("run/report.html").read_text()
    assert "ATT&amp;CK T1114.003" in report
    assert re.search(r"Check next</h3>\s.*remove the forwarding", report)
