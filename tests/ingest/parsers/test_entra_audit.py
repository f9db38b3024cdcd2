import json
from pathlib import Path

import polars as pl
import pytest
from exports import ANN, assert_parsed, make_event, read_export, to_csv, to_json_lines

import molehunt

TIME = "2024-03-05T09:15:00Z"
BO = "bo@corp.example"
GRANT = make_event("cloud grant", user=ANN.upper(), time="2024-03-05 09:15:00", address="192.0.2.7", outcome="success")
GRANT["target"] = f"Global Administrator: {BO}"


def make_target(name, target_type, principal_name=None, properties=()):
    changes = [{"displayName": key, "oldValue": None, "newValue": json.dumps(value)} for key, value in properties]
    target = {"id": "t1", "displayName": name, "type": target_type, "userPrincipalName": principal_name}
    return target | {"modifiedProperties": changes}


def make_record(activity="Add member to role", **fields):
    properties = [("Role.ObjectID", "r1"), ("Role.DisplayName", "Global Administrator")]
    return {
        "id": "Directory_1",
        "category": "RoleManagement",
        "result": "success",
        "activityDisplayName": activity,
        "activityDateTime": TIME,
        "initiatedBy": {"app": None, "user": {"id": "u1", "userPrincipalName": ANN, "ipAddress": "192.0.2.7"}},
        "targetResources": [make_target(None, "User", BO, properties), make_target(None, "Role")],
    } | fields


def make_diagnostic_record():
    return {"time": TIME, "category": "AuditLogs", "operationName": "Add member to role", "properties": make_record()}


LOG_ANALYTICS_ROW = {"TimeGenerated [UTC]": "2024-03-05T09:17:00Z"} | {
    key[0].upper() + key[1:]: value if isinstance(value, str) else json.dumps(value)
    for key, value in make_record().items()
}
PORTAL_ROW = {
    "Date (UTC)": "2024-03-05T09:15:00.0000000+00:00",
    "Activity": "Add member to role",
    "Result": "Success",
    "ActorType": "User",
    "ActorUserPrincipalName": ANN,
    "IPAddress": "192.0.2.7",
    "Target1DisplayName": "",
    "Target1UserPrincipalName": BO,
    "Target1ModifiedProperty1Name": "Role.ObjectID",
    "Target1ModifiedProperty1NewValue": '"r1"',
    "Target1ModifiedProperty2Name": "Role.DisplayName",
    "Target1ModifiedProperty2NewValue": '"Global Administrator"',
}
PIM_TARGETS = [make_target("Global Administrator", "Role"), make_target("Bo", "User", BO)]
APP_ROLE = [("AppRole.Value", "Mail.Read"), ("ServicePrincipal.DisplayName", "Archiver")]
APPLICATION_ROW = PORTAL_ROW | {"ActorType": "Application", "ActorUserPrincipalName": ""}
CASES = [
    (make_record(), GRANT | {"id": "Directory_1"}),
    (json.dumps({"value": [make_record()]}, indent=2), GRANT),
    ({"records": [make_diagnostic_record()]}, GRANT),
    (LOG_ANALYTICS_ROW, GRANT),
    (to_csv(LOG_ANALYTICS_ROW), GRANT),
    (to_csv(PORTAL_ROW), GRANT),
    (to_csv(PORTAL_ROW).replace("ActorUserPrincipalName", "Actor User Principal Name"), GRANT),
    (make_record("Add eligible member to role in PIM completed (permanent)", targetResources=PIM_TARGETS), GRANT),
    (make_record("Add member to role completed (PIM activation)"), make_event("cloud use")),
    (
        make_record(
            "Add app role assignment to service principal",
            targetResources=[make_target("Microsoft Graph", "ServicePrincipal", None, APP_ROLE)],
        ),
        make_event("cloud grant", target="Mail.Read: Archiver"),
    ),
    (make_record("Delete user"), make_event("cloud use", target="Delete user", background=False)),
    (make_record("Update device"), {"background": True}),
    (make_record(result="failure"), {"outcome": "failure"}),
    (make_record(initiatedBy={"user": None, "app": {"displayName": "MS-PIM"}}), "non-human"),
    (to_csv(APPLICATION_ROW | {"Activity": "Update user"}), "non-human"),
    (to_csv(APPLICATION_ROW), {"user": "SERVICE:UNKNOWN"}),
]


@pytest.mark.parametrize(("record", "expected"), CASES, ids=range(len(CASES)))
def test_each_export_gives_the_documented_event(record, expected):
    assert_parsed(record, expected)


@pytest.mark.parametrize(
    ("audit_count", "sign_in_count", "format_name"), [(2, 1, "Entra ID directory audit"), (1, 2, "Entra ID sign-ins")]
)
def test_a_stream_with_both_categories_loses_neither(audit_count, sign_in_count, format_name):
    sign_in = {"time": TIME, "properties": {"createdDateTime": TIME, "userPrincipalName": ANN}}
    events, result = read_export(to_json_lines(*[make_diagnostic_record()] * audit_count, *[sign_in] * sign_in_count))
    assert [event["action"] for event in events] == ["grant"] * audit_count + ["logon"] * sign_in_count
    assert result.summary.format == format_name


@pytest.mark.parametrize(
    "content",
    [to_json_lines(make_record()), to_csv(LOG_ANALYTICS_ROW), to_csv(PORTAL_ROW)],
    ids=["graph", "log-analytics", "portal"],
)
def test_rules_match_each_export_alike(content):
    Path("audit.log").write_text(content)
    molehunt.detect("audit.log", "run")
    [reasons] = pl.read_csv("run/alerts.csv")["reasons"]
    assert f'"Global Administrator" to {BO}' in reasons
