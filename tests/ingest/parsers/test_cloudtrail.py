import json

import pytest
from exports import assert_parsed, make_event


def make_call(name="ListBuckets", identity=None, **fields):
    return {
        "eventTime": "2024-03-05T09:15:00Z",
        "eventID": "e1",
        "eventName": name,
        "eventSource": "s3.amazonaws.com",
        "sourceIPAddress": "192.0.2.7",
        "userIdentity": identity or {"type": "IAMUser", "userName": "ann"},
        "responseElements": None,
    } | fields


def make_session(session, name="Admin"):
    return {"type": "AssumedRole", "arn": f"arn:aws:sts::111122223333:assumed-role/{name}/{session}"}


USE = make_event(
    "cloud use", user="ANN", time="2024-03-05 09:15:00", target="ListBuckets", id="e1", address="192.0.2.7"
)
OBJECT = {
    "requestParameters": {"bucketName": "hr", "key": "pay.csv"},
    "additionalEventData": {"bytesTransferredOut": 9.0},
}


def make_policy_call(principal, effect="Allow", **fields):
    statement = {"Principal": principal, "Action": "s3:*", "Effect": effect} | fields
    request = {"bucketName": "hr", "bucketPolicy": {"Statement": [{"Effect": "Deny", "Principal": "*"}, statement]}}
    return make_call("PutBucketPolicy", requestParameters=request, recipientAccountId="111122223333")


def make_sign_in(name, result, user_name="ann"):
    identity = {"type": "IdentityCenterUser", "onBehalfOf": {"userId": "0a0a0a0a-0000-4000-8000-000000000001"}}
    details = {"additionalEventData": {"UserName": user_name}, "serviceEventDetails": {name: result}}
    return make_call(name, identity, eventSource="signin.amazonaws.com", **details)


PUBLIC = make_event("cloud share", to="anyone", target="hr")
PRIVATE = make_event("cloud use", to=None)
UNATTRIBUTED = make_event("cloud use", user=None, address="192.0.2.7")
CASES = [
    ({"Records": [make_call()]}, USE),
    ({"Events": [{"EventTime": "2024-03-05 20:15:00+11:00", "CloudTrailEvent": json.dumps(make_call())}]}, USE),
    ({"detail-type": "AWS API Call via CloudTrail", "detail": make_call()}, USE),
    (make_call("GetObject", **OBJECT), make_event("cloud download", target="hr/pay.csv", size=9)),
    (
        make_call("ConsoleLogin", responseElements={"ConsoleLogin": "Failure"}),
        make_event("logon", outcome="failure", target=None),
    ),
    (make_call("ConsoleLogin", {"type": "IAMUser", "userName": "HIDDEN_DUE_TO_SECURITY_REASONS"}), "non-human"),
    (
        make_call("AttachUserPolicy", requestParameters={"userName": "bo", "policyArn": "arn:aws:iam::aws:policy/All"}),
        make_event("cloud grant", target="arn:aws:iam::aws:policy/All: bo"),
    ),
    (
        make_call("PutBucketAcl", requestParameters={"x-amz-acl": ["public-read"]}),
        make_event("cloud share", to="anyone"),
    ),
    (make_call("PutBucketAcl", requestParameters={"x-amz-acl": ["private"]}), make_event("cloud use")),
    (make_call(errorCode="AccessDenied"), {"outcome": "failure"}),
    (make_call(identity={"type": "Root", "arn": "arn:aws:iam::111122223333:root"}), {"user": "ROOT"}),
    (make_call(identity=make_session("ann@corp.example")), {"user": "ANN@CORP.EXAMPLE"}),
    (make_call(identity=make_session("i-0abc12345678")), "non-human"),
    (make_call(identity=make_session("Check", "AWSServiceRoleForConfig")), "non-human"),
    (make_call(identity={"type": "AWSService", "invokedBy": "s3.amazonaws.com"}), "non-human"),
    (
        make_call(identity=make_session("ann") | {"invokedBy": "AWS Internal"}, sourceIPAddress="AWS Internal"),
        {"background": True, "address": None},
    ),
    (make_policy_call("*"), PUBLIC),
    (make_policy_call({"AWS": ["*"]}, Sid='a \\ "b"'), PUBLIC),
    (make_policy_call("*", "Deny"), PRIVATE),
    (make_policy_call({"Service": "logging.s3.amazonaws.com"}), PRIVATE),
    (make_policy_call({"AWS": "arn:aws:iam::111122223333:role/Reader"}), PRIVATE),
    (make_policy_call({"AWS": "arn:aws:iam::999988887777:root"}), PUBLIC | {"to": "999988887777"}),
    (make_policy_call("*", Condition={"StringEquals": {"aws:SourceVpce": "vpce-1"}}), PRIVATE),
    (make_policy_call("*", Condition={"IpAddress": {"aws:SourceIp": "192.0.2.0/24"}}), PRIVATE),
    (make_policy_call("*", Condition={"IpAddress": {"aws:SourceIp": ["0.0.0.0/0"]}}), PUBLIC),
    (make_policy_call("*", Condition={"StringNotEquals": {"aws:PrincipalOrgID": "o-1"}}), PUBLIC),
    (make_policy_call("*", Condition={"Bool": {"aws:SecureTransport": "true"}}), PUBLIC),
    (
        make_call(
            "PutBucketAcl",
            requestParameters={
                "bucketName": "hr",
                "Grant": {"URI": "http://acs.amazonaws.com/groups/global/AuthenticatedUsers"},
            },
        ),
        PUBLIC,
    ),
    (
        make_call(
            "ModifyDBSnapshotAttribute", requestParameters={"dBSnapshotIdentifier": "hr", "valuesToAdd": ["all"]}
        ),
        PUBLIC,
    ),
    (make_call("ModifyDBClusterSnapshotAttribute", requestParameters={"valuesToRemove": ["all"]}), PRIVATE),
    (
        make_call(
            "ModifyImageAttribute",
            requestParameters={
                "imageId": "ami-1",
                "launchPermission": {"add": {"items": [{"userId": "999988887777"}]}},
            },
        ),
        make_event("cloud share", to="999988887777", target="ami-1"),
    ),
    (
        make_call(
            "ModifySnapshotAttribute",
            requestParameters={"createVolumePermission": {"add": {}, "remove": {"items": [{"group": "all"}]}}},
        ),
        PRIVATE,
    ),
    (
        make_call("AttachGroupPolicy", requestParameters={"groupName": "ops", "policyArn": "All"}),
        {"target": "All: ops"},
    ),
    (make_call("AddUserToGroup", requestParameters={"groupName": "ops", "userName": "bo"}), {"target": "ops: bo"}),
    (make_call("UploadPart"), {"background": True}),
    (
        make_sign_in("CredentialVerification", "Failure"),
        make_event("logon", user="ANN", outcome="failure", background=False),
    ),
    (make_sign_in("CredentialVerification", "Success"), make_event("logon", background=True)),
    (
        make_sign_in("UserAuthentication", "Success"),
        make_event("logon", user="ANN", outcome="success", background=False),
    ),
    (make_sign_in("CredentialVerification", "Failure", "HIDDEN_DUE_TO_SECURITY_REASONS"), "non-human"),
    (make_call(identity={"type": "IdentityCenterUser", "onBehalfOf": {"userId": "0a0a"}}), UNATTRIBUTED),
    (make_call(identity=make_session("botocore-session-1709630100")), UNATTRIBUTED),
    (make_call(identity=make_session("1709630100123456789")), UNATTRIBUTED),
    (make_call(identity=make_session("7000000042", "AWSReservedSSO_Admin_00ff")), {"user": "7000000042"}),
    (
        make_call(identity=make_session("botocore-session-1") | {"sessionContext": {"sourceIdentity": "bo"}}),
        {"user": "BO"},
    ),
    (make_call(identity=make_session("resize"), userAgent="Boto3 exec-env/AWS_Lambda_python3.13"), "non-human"),
    (make_call(identity={"type": "Root", "userName": "corp-alias"}), {"user": "ROOT"}),
    (make_call(identity={"type": "WebIdentityUser", "userName": "system:serviceaccount:ci:build"}), "non-human"),
]


@pytest.mark.parametrize(("record", "expected"), CASES, ids=range(len(CASES)))
def test_each_call_gives_the_documented_event(record, expected):
    assert_parsed(record, expected)
