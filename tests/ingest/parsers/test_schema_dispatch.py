"""A vendor's record gives the same event raw, as ECS and as OCSF."""

import json

import pytest
from exports import (
    ANN,
    assert_parsed,
    make_audit_record,
    make_event,
    make_okta_record,
    parse_single_record,
    read_export,
    to_json_lines,
)

TIME = "2024-03-05T09:15:00.250Z"
ADDRESS = "192.0.2.7"
ROLE_ARN = "arn:aws:sts::111122223333:assumed-role/Build/"
PUBLIC_POLICY = {"bucketName": "hr", "bucketPolicy": {"Statement": [{"Effect": "Allow", "Principal": {"AWS": "*"}}]}}


def make_ecs_record(dataset, action, event=(), **fields):
    event = {"kind": "event", "dataset": dataset, "action": action, **dict(event)}
    return {"@timestamp": TIME, "event": event, "source": {"ip": ADDRESS}} | fields


def make_ocsf_record(product, class_uid, activity_id, metadata, **fields):
    return {
        "time": 1709630100250,
        "class_uid": class_uid,
        "activity_id": activity_id,
        "metadata": {"product": {"name": product}} | metadata,
        "src_endpoint": {"ip": ADDRESS},
    } | fields


def make_aws_forms(operation, session="ann", request=None, class_uid=6003, error=None):
    """Elastic files several calls under authentication, and puts the role's name in user.name."""
    identity = {"type": "AssumedRole", "arn": ROLE_ARN + session}
    raw = {
        "eventTime": TIME,
        "eventID": "e1",
        "eventName": operation,
        "eventSource": "s3.amazonaws.com",
        "sourceIPAddress": ADDRESS,
        "userIdentity": identity,
        "requestParameters": request,
        "errorCode": error,
    }
    event = {"id": "e1", "provider": "s3.amazonaws.com", "category": ["authentication"]}
    java_map = request and json.dumps(request, separators=(", ", "=")).replace('"', "")
    ecs_records = [
        make_ecs_record(
            "aws.cloudtrail",
            operation,
            event,
            user={"name": "Build"},
            aws={"cloudtrail": {"user_identity": identity, "error_code": error} | fields},
        )
        for fields in ({"flattened": {"request_parameters": request}}, {"request_parameters": java_map})
    ]
    api = {
        "operation": operation,
        "service": {"name": "s3.amazonaws.com"},
        "request": {"data": json.dumps(request)},
        "response": {"error": error},
    }
    actor = {"user": {"type": "AssumedRole", "uid": identity["arn"]}}
    return raw, *ecs_records, make_ocsf_record("CloudTrail", class_uid, 1, {"uid": "e1"}, api=api, actor=actor)


def make_okta_forms(operation, result="SUCCESS", actor_type="User"):
    target = {"type": "AppInstance", "displayName": "Payroll"}
    actor = {"id": "00u1", "type": actor_type}
    raw = make_okta_record(
        operation,
        actor=actor | {"alternateId": ANN},
        outcome={"result": result},
        client={"ipAddress": ADDRESS},
        target=[target],
    )
    okta = {
        "actor": actor | {"alternate_id": ANN},
        "outcome": {"result": result},
        "target": [{"type": "AppInstance", "display_name": "Payroll"}],
    }
    ecs = make_ecs_record("okta.system", operation, {"id": "u1", "category": ["authentication"]}, okta=okta)
    ocsf = make_ocsf_record(
        "Okta System Log",
        3002,
        1,
        {"uid": "u1", "event_code": operation},
        actor={"user": {"email_addr": ANN, "name": "Ann Lee", "type": actor_type}},
        status=result.title(),
        unmapped={"target": [target]},
    )
    return raw, ecs, ocsf


def make_microsoft_forms(operation, ecs_fields=None, **fields):
    raw = make_audit_record(operation, CreationTime=TIME, **fields)
    event = {"id": "a1", "provider": raw["Workload"], "category": ["web"], "outcome": "success"}
    audit = {"UserType": "0", "ObjectId": raw["ObjectId"]} | (ecs_fields or fields)
    user = {"id": raw["UserId"], "email": "mailbox.owner@corp.example"}
    return raw, make_ecs_record(
        "o365.audit", operation, event, user=user, host={"name": "corp.example"}, o365={"audit": audit}
    )


def make_google_forms(service, operation, **parameters):
    raw = {
        "id": {"time": TIME, "uniqueQualifier": "7", "applicationName": service},
        "actor": {"email": ANN},
        "ipAddress": ADDRESS,
        "events": [
            {"name": operation, "parameters": [{"name": key, "value": value} for key, value in parameters.items()]}
        ],
    }
    fields = {"user": {"name": "ann", "domain": "corp.example"}, "google_workspace": {service: parameters}}
    event = {"id": "7", "provider": service, "category": ["iam"]}
    return raw, make_ecs_record(f"google_workspace.{service}", operation, event, **fields)


def make_entra_forms(code):
    raw = {
        "createdDateTime": TIME,
        "userPrincipalName": ANN,
        "appDisplayName": "Payroll",
        "ipAddress": ADDRESS,
        "status": {"errorCode": code},
    }
    properties = {"user_principal_name": ANN, "app_display_name": "Payroll", "status": {"error_code": code}}
    return raw, make_ecs_record(
        "azure.signinlogs", "Sign-in activity", azure={"signinlogs": {"properties": properties}}
    )


def make_syslog_forms(program, message, action=None, **fields):
    """The last form is one from which Elastic's pipeline has removed the message."""
    ecs = make_ecs_record(
        "system.auth", action, host={"hostname": "srv1"}, process={"name": program}, user={"name": "ann"}, **fields
    )
    return f"{TIME} srv1 {program}[7]: {message}\n", ecs | {"message": message}, ecs


def make_zeek_forms():
    raw = {
        "ts": TIME,
        "uid": "C1",
        "id.orig_h": ADDRESS,
        "trans_depth": 2,
        "method": "POST",
        "host": "a.example",
        "uri": "/p",
        "request_body_len": 50_000,
    }
    fields = {
        "url": {"domain": "a.example", "path": "/p"},
        "http": {"request": {"method": "POST", "body": {"bytes": 50_000}}},
    }
    return raw, make_ecs_record("zeek.http", "POST", {"id": "C1"}, zeek={"http": {"trans_depth": 2}}, **fields)


CASES = {
    "aws download": (
        make_aws_forms("GetObject", request={"bucketName": "hr", "key": "y=1/pay.csv"}),
        make_event("cloud download", user="ANN", target="hr/y=1/pay.csv"),
    ),
    "aws public bucket": (
        make_aws_forms("PutBucketPolicy", request=PUBLIC_POLICY),
        make_event("cloud share", to="anyone"),
    ),
    "aws snapshot": (
        make_aws_forms("ModifyDBSnapshotAttribute", request={"valuesToAdd": ["999988887777"]}),
        {"to": "999988887777"},
    ),
    "aws grant": (
        make_aws_forms("AttachUserPolicy", request={"policyArn": "All", "userName": "bo"}, class_uid=3001),
        {"target": "All: bo"},
    ),
    "aws role assumed": (make_aws_forms("AssumeRole", class_uid=3002), make_event("cloud use")),
    "aws denial": (make_aws_forms("ListBuckets", error="AccessDenied"), {"outcome": "failure"}),
    "aws instance": (make_aws_forms("AttachUserPolicy", "i-0abc12345678"), "non-human"),
    "okta single sign-on": (make_okta_forms("user.authentication.sso"), make_event("logon", application="Payroll")),
    "okta policy": (make_okta_forms("policy.evaluate_sign_on"), make_event("cloud use", background=True)),
    "okta challenge": (make_okta_forms("user.session.start", "CHALLENGE"), {"outcome": "failure"}),
    "okta client": (make_okta_forms("user.session.start", actor_type="PublicClientApp"), "non-human"),
    "microsoft download": (
        make_microsoft_forms("FileSyncDownloadedFull"),
        make_event("cloud download", user=ANN.upper()),
    ),
    "microsoft share": (
        make_microsoft_forms("SharingSet", TargetUserOrGroupName="x@out.example"),
        {"to": "x@out.example"},
    ),
    "microsoft forward": (
        make_microsoft_forms(
            "New-InboxRule",
            {"Parameters": {"From": ANN, "ForwardTo": "x@out.example"}},
            Parameters=[{"Name": "ForwardTo", "Value": "x@out.example"}],
        ),
        make_event("cloud forward", to="x@out.example"),
    ),
    "microsoft role": (
        make_microsoft_forms(
            "Add member to role.",
            {"ModifiedProperties": {"Role_DisplayName": {"OldValue": "None", "NewValue": "Admin"}}},
            ModifiedProperties=[{"Name": "Role.DisplayName", "NewValue": "Admin"}],
        ),
        {"target": "Admin: https://corp.example/plan.docx"},
    ),
    "microsoft endpoint": (
        make_microsoft_forms("FileCopiedToRemovableMedia", Workload="Endpoint", DeviceName="lt-4"),
        make_event("file copy", removable="to", machine="LT-4"),
    ),
    "google share": (
        make_google_forms("drive", "change_user_access", target_user="x@out.example"),
        make_event("cloud share", to="x@out.example"),
    ),
    "google setting": (make_google_forms("admin", "ASSIGN_CUSTOM_LOGO"), make_event("cloud use")),
    "entra interruption": (make_entra_forms(50140), make_event("logon", background=True)),
    "entra unknown account": (make_entra_forms(50034), "non-human"),
    "ssh login": (
        make_syslog_forms(
            "sshd",
            f"Accepted password for ann from {ADDRESS} port 1 ssh2",
            system={"auth": {"ssh": {"event": "Accepted"}}},
        ),
        make_event("logon", address=ADDRESS),
    ),
    "sudo": (
        make_syslog_forms(
            "sudo", "ann : TTY=pts/0 ; COMMAND=/bin/tar -c", system={"auth": {"sudo": {"command": "/bin/tar -c"}}}
        ),
        {"target": "sudo /bin/tar"},
    ),
    "sudo session": (
        make_syslog_forms("sudo", "pam_unix(sudo:session): session closed for user ann", "logged-off"),
        "unused",
    ),
    "zeek upload": (make_zeek_forms(), make_event("web upload", size=50_000)),
}


@pytest.mark.parametrize(("forms", "expected"), CASES.values(), ids=CASES)
def test_a_record_gives_the_same_event_in_every_schema(forms, expected):
    raw_record, *converted_records = forms
    assert_parsed(raw_record, expected)
    assert list(map(parse_single_record, converted_records)) == [parse_single_record(raw_record)] * len(
        converted_records
    )


def test_one_ecs_file_may_mix_vendors():
    names = ("okta single sign-on", "aws download", "sudo", "microsoft forward", "google share")
    generic_record = make_ecs_record("vpn.log", "login", {"category": ["authentication"]}, user={"name": "bo"})
    winlog = {"event_id": "4647", "computer_name": "ws1", "event_data": {"TargetUserName": "bo"}}
    windows_record = make_ecs_record("system.security", "logged-out", winlog=winlog)
    events, _ = read_export(to_json_lines(*(CASES[name][0][1] for name in names), generic_record, windows_record))
    assert [event["action"] for event in events] == ["logon", "download", "use", "forward", "share", "logon", "logoff"]
