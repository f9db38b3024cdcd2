"""Runs `detect` on each built-in rule's matching and non-matching record, with no history.

builtin_records/ has one file for each file of rules. A record holds the fields that differ from its source's template.
It is written `count` times, with {index} and {user} filled in.
"""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml
from exports import make_audit_record, make_okta_record, to_json_lines

import molehunt
from molehunt.detectors.detection_context import DetectionContext
from molehunt.detectors.rules.detector import RuleDetector
from molehunt.pipeline.case_service import CaseService
from molehunt.rules.loader import BUILTIN_DIRECTORY, load_rules
from molehunt.storage.run_store import open_run

RULES = {rule.name: rule for rule in load_rules(()).signal_rules}
CASES = {
    name: case
    for path in sorted(Path(__file__).with_name("builtin_records").glob("*.yml"))
    for name, case in yaml.safe_load(path.read_text()).items()
}
MANUAL = Path(__file__).parents[2] / "docs/built-in-rules.md"
START = datetime(2024, 3, 5, 9, tzinfo=UTC)


def make_record(source, user, time, record_id, fields):
    text = f"{time:%Y-%m-%dT%H:%M:%SZ}"
    if source == "workspace":
        parameters = [{"name": name, "value": value} for name, value in fields.items() if name != "eventName"]
        return {
            "id": {"time": text, "uniqueQualifier": record_id, "applicationName": "admin"},
            "actor": {"email": user},
            "events": [{"name": fields["eventName"], "parameters": parameters}],
        }
    templates = {
        "m365": make_audit_record(CreationTime=text, Id=record_id, UserId=user),
        "entra": {"id": record_id, "activityDateTime": text, "initiatedBy": {"user": {"userPrincipalName": user}}},
        "okta": make_okta_record(uuid=record_id, published=text, actor={"type": "User", "alternateId": user}),
        "aws": {"eventID": record_id, "eventTime": text, "userIdentity": {"type": "IAMUser", "userName": user}},
        "github": {"_document_id": record_id, "@timestamp": int(time.timestamp() * 1000), "actor": user},
        "slack": {"id": record_id, "date_create": int(time.timestamp()), "actor": {"user": {"email": user}}},
        "box": {"event_id": record_id, "created_at": text, "created_by": {"login": user}},
        "salesforce": {"Id": record_id, "CreatedDate": text, "Section": "Users", "CreatedBy": {"Username": user}},
        "windows": {"TimeCreated": text, "Computer": "dc1", "Channel": "Security", "SubjectUserName": user},
    }
    return templates[source] | fields


def get_user(name, variant):
    return (
        "root" if (name, variant) == ("aws-root-key-created", "matching") else f"{variant[0]}.{name}".replace("-", ".")
    )


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    logs = tmp_path_factory.mktemp("logs")
    for name, case in CASES.items():
        source = name.split("-")[0]
        for variant in ("matching", "non_matching"):
            user = f"{get_user(name, variant)}@corp.example"
            template = json.dumps(case[variant]).replace("{user}", user)
            with (logs / f"{source}.jsonl").open("a") as file:
                for index in range(case.get("count", 1)):
                    fields = json.loads(template.replace("{index}", str(index)))
                    time = START + timedelta(seconds=index)
                    file.write(to_json_lines(make_record(source, user, time, f"{user}/{index}", fields)))
    run = tmp_path_factory.mktemp("run") / "run"
    molehunt.detect(logs, run)
    return CaseService.from_run(open_run(run))


@pytest.fixture(scope="module")
def signal_keys(service):
    signals = RuleDetector().detect_signals(DetectionContext(service.view, service.settings))
    return {(user.split("@")[0].lower(), signal_id) for user, signal_id in signals.select("user", "signal_id").rows()}


@pytest.fixture(scope="module")
def reasons(service):
    return {alert.user.split("@")[0].lower(): alert.reasons for alert in service.alerts}


@pytest.mark.parametrize("name", RULES)
def test_rule_matches_only_its_matching_record(name, signal_keys):
    assert (get_user(name, "matching"), f"rule:{name}") in signal_keys
    assert (get_user(name, "non_matching"), f"rule:{name}") not in signal_keys


def test_rules_pass_the_validation_of_a_users_rules():
    assert not load_rules(molehunt.Settings(rules=[BUILTIN_DIRECTORY]).rules).refusals


def test_every_critical_rule_alerts(reasons):
    users = {get_user(name, "matching") for name, rule in RULES.items() if rule.level == "critical"}
    assert users - reasons.keys() == set()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "m365-transport-rule-copies",
            "Set a tenant-wide rule that copies mail containing payment to drop@freemail.example",
        ),
        ("m365-privileged-role-granted", "Granted the role Global Administrator to bob@corp.example"),
        (
            "m365-inbox-rule-forwards",
            "Set an inbox rule that forwards mail containing any text to drop@freemail.example",
        ),
        ("entra-accounts-deleted", "Deleted 25 accounts"),
    ],
)
def test_alert_states_the_deciding_fact_first(name, expected, reasons):
    assert reasons[get_user(name, "matching")][0].summary == expected


def test_consent_names_the_application_and_harmless_grants_do_not_alert():
    def make_consent(user, operation, name, scopes):
        targets = [{"ID": "ServicePrincipal_5f1c", "Type": 2}, {"ID": "Mail Reader", "Type": 1}]
        changes = [{"Name": name, "NewValue": scopes}]
        return make_audit_record(operation, Id=user, UserId=user, Target=targets, ModifiedProperties=changes)

    records = [
        make_consent("ann@corp.example", "Consent to application.", "ConsentAction.Permissions", "Mail.Read"),
        make_consent("bob@corp.example", "Add delegated permission grant.", "DelegatedPermissionGrant.Scope", "openid"),
    ]
    Path("audit.jsonl").write_text(to_json_lines(*records))
    molehunt.detect("audit.jsonl", "run")
    service = CaseService.from_run(open_run(Path("run")))
    assert [alert.reasons[0].summary for alert in service.alerts] == ["Granted Mail Reader the permissions Mail.Read"]
    assert service.view.scan_events("cloud").collect()["action"].to_list() == ["use", "use"]


def test_a_mailbox_grant_without_its_mailbox_and_rights_has_a_readable_reason():
    parameters = [{"Name": "User", "Value": "ann@corp.example"}]
    record = make_audit_record("Add-MailboxPermission", UserId="ann@corp.example", ObjectId=None, Parameters=parameters)
    Path("audit.jsonl").write_text(to_json_lines(record))
    molehunt.detect("audit.jsonl", "run")
    (alert,) = CaseService.from_run(open_run(Path("run"))).alerts
    assert alert.reasons[0].summary == "Granted themselves permissions on the mailbox of an unnamed owner"


def test_every_rule_has_a_technique_a_next_step_and_its_row_in_the_manual():
    rows = re.findall(r"(?m)^\| `([a-z0-9-]+)` \| (\w+) \| (T[\d.]+) \| ([^:|]+)(?::.*)? \|$", MANUAL.read_text())
    assert set(rows) == {(name, rule.level, rule.technique, rule.title) for name, rule in RULES.items()}
    assert all(rule.next_step for rule in RULES.values())
