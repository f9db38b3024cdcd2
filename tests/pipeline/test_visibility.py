"""The threats that a run's logs can show: in `coverage`, in the summary of `detect`, and on the Health page."""

from pathlib import Path

from exports import make_audit_record, to_json_lines

import molehunt
from molehunt.cli.commands.coverage import coverage
from molehunt.cli.summaries import print_detection
from molehunt.detectors.context.channels import CHANNELS
from molehunt.pipeline.coverage.threats import THREATS
from molehunt.rules.loader import load_rules

SIGN_IN = {
    "id": "1",
    "createdDateTime": "2024-03-04T09:00:00Z",
    "userPrincipalName": "usr1@corp.example",
    "appDisplayName": "Mail",
    "ipAddress": "192.0.2.1",
    "status": {"errorCode": 0},
}


def detect_threats(name, *records):
    Path(f"{name}.jsonl").write_text(to_json_lines(*records))
    molehunt.detect(f"{name}.jsonl", "run")
    return {row["threat"]: row for row in molehunt.measure_coverage("run").threats.to_dicts()}


def test_every_built_in_rule_belongs_to_one_threat():
    techniques = [technique for threat in THREATS for technique in threat.techniques]
    assert sorted(techniques) == sorted({rule.technique for rule in load_rules(()).signal_rules})
    assert {name for threat in THREATS for name in threat.channels} <= {channel.name for channel in CHANNELS}


def test_a_missing_field_is_named_and_reveals_the_threat_once_exported():
    threats = detect_threats("first", SIGN_IN)
    assert threats["password guessing"]["visible"]
    assert not threats["impossible travel"]["visible"]
    assert threats["impossible travel"]["missing"] == "the field country in logon events"
    threats = detect_threats("second", SIGN_IN | {"id": "2", "location": {"countryOrRegion": "GB"}})
    assert threats["impossible travel"]["visible"]


def test_a_missing_export_is_named_and_reveals_the_threat_once_added():
    threats = detect_threats("sign-ins", SIGN_IN)
    assert not threats["privilege grants"]["visible"]
    assert "Entra ID directory audit" in threats["privilege grants"]["missing"]
    assert threats["mail forwarding"]["missing"] == "Microsoft 365 audit; Google Workspace"
    threats = detect_threats("files", make_audit_record("FileDownloaded", Workload="SharePoint"))
    assert not threats["mail forwarding"]["visible"]
    assert "Microsoft 365 audit with the workload Exchange" in threats["mail forwarding"]["missing"]
    threats = detect_threats("mail", make_audit_record("MailItemsAccessed", Id="mail", Workload="Exchange"))
    assert threats["mail forwarding"]["visible"]
    assert threats["mail forwarding"]["missing"] == "Google Workspace"


def test_a_source_that_has_fallen_silent_reveals_nothing():
    old_record = make_audit_record("Add user.", CreationTime="2023-09-04T09:00:00", Workload="AzureActiveDirectory")
    assert detect_threats("audit", old_record)["bulk account creation or deletion"]["visible"]
    assert not detect_threats("sign-ins", SIGN_IN)["bulk account creation or deletion"]["visible"]


def test_endpoint_rules_count_only_with_endpoint_records():
    assert not detect_threats("audit", make_audit_record("FileDownloaded"))["USB copies"]["visible"]
    copy = make_audit_record("FileCopiedToRemovableMedia", Id="copy", Workload="Endpoint")
    assert "Microsoft 365 audit (1 rule)" in detect_threats("endpoint", copy)["USB copies"]["seen_by"]


def test_both_commands_print_the_blind_spots(capsys):
    Path("sign-ins.jsonl").write_text(to_json_lines(SIGN_IN))
    print_detection(molehunt.detect("sign-ins.jsonl", "run"))
    assert "Blind spots: bulk downloads, USB copies, uploads to outside sites and " in capsys.readouterr().out
    coverage(Path("run"))
    visible, blind = capsys.readouterr().out.split("Not visible")
    assert "password guessing" in visible
    assert "mail forwarding: Microsoft 365 audit" in blind


def test_termination_dates_reveal_activity_after_termination():
    assert "termination_date" in detect_threats("first", SIGN_IN)["activity after termination"]["missing"]
    Path("staff.csv").write_text("user,email,department,Termination Date\nusr1,usr1@corp.example,Sales,2024-02-20\n")
    blind_spots = molehunt.detect(["first.jsonl", "staff.csv"], "run").blind_spots
    assert "activity after termination" not in blind_spots
    assert "data theft around a notice" in blind_spots
