import csv
import io
import json

import pytest
from exports import assert_parsed, make_audit_record, make_event, read_export, to_json_lines


def make_parameters(**values):
    return [{"Name": name, "Value": value} for name, value in values.items()]


ROLE = [{"Name": "Role.DisplayName", "NewValue": "Global Administrator", "OldValue": ""}]
MAIL = {"Subject": "zqxjk", "SizeInBytes": 900, "Attachments": "a.pdf (12b); b.pdf (7b)"}


def make_endpoint_record(operation, **fields):
    device = {"Workload": "Endpoint", "RecordType": 63, "DeviceName": "lt-4", "ObjectId": "D:\\pay.csv", "FileSize": 70}
    return make_audit_record(operation, **device | fields)


def make_outlook_rule(rule_operation):
    actions = json.dumps([{"ActionType": "Forward", "Recipients": ["x@out.example"]}])
    properties = make_parameters(RuleOperation=rule_operation, RuleActions=actions)
    return make_audit_record("UpdateInboxRules", OperationProperties=properties)


ON_DEVICE = {"machine": "LT-4", "target": "D:\\pay.csv", "size": 70, "outcome": "success"}
FORWARD = make_event("cloud forward", to="x@out.example")
RECIPIENTS = [{"Name": "Bo [HR] boss@corp.example", "Address": "bo@corp.example"}, {"Address": "x@out.example"}]
CASES = [
    (
        make_audit_record(),
        make_event("cloud open", user="ANN@CORP.EXAMPLE", time="2024-03-05 09:15:00", id="a1", background=False),
    ),
    (
        make_audit_record("FileDownloaded", FileSizeBytes=12),
        make_event("cloud download", size=12, application="SharePoint"),
    ),
    (make_audit_record("FileSyncDownloadedFull"), make_event("cloud download", background=True)),
    (make_audit_record("FileRecycled"), make_event("cloud delete", target="https://corp.example/plan.docx")),
    (make_audit_record("TeamCreated"), make_event("cloud use", target="TeamCreated")),
    (make_audit_record("AnonymousLinkCreated"), make_event("cloud share", to="anyone")),
    (
        make_audit_record("SharingSet", TargetUserOrGroupName="b_o_out.example#EXT#@corp.example"),
        {"to": "b_o@out.example"},
    ),
    (make_audit_record("SharingSet", TargetUserOrGroupName="Plan Members"), make_event("cloud share", to=None)),
    (
        make_audit_record(
            "New-InboxRule",
            Parameters=make_parameters(From="boss@corp.example", Name="a\\", RedirectTo='"X" [SMTP:X@out.example]'),
        ),
        make_event("cloud forward", to="x@out.example"),
    ),
    (
        make_audit_record("Set-Mailbox", Parameters=[{"Value": "smtp:x@out.example", "Name": "ForwardingSmtpAddress"}]),
        make_event("cloud forward", to="x@out.example"),
    ),
    (
        make_audit_record(
            "Set-Mailbox", Parameters=make_parameters(Identity="bo@corp.example", ForwardingSmtpAddress="")
        ),
        make_event("cloud use"),
    ),
    (make_audit_record("New-InboxRule", Parameters="-Name x"), make_event("cloud use")),
    (
        make_audit_record("Add member to role.", ObjectId="bo@corp.example", ModifiedProperties=ROLE),
        make_event("cloud grant", target="Global Administrator: bo@corp.example"),
    ),
    (
        make_audit_record("Send", Item=MAIL),
        make_event("email send", sender="ann@corp.example", size=900, attachments=2),
    ),
    (
        make_audit_record("MailItemsAccessed", OperationProperties=make_parameters(MailAccessType="Sync")),
        make_event("email view", background=True),
    ),
    (make_audit_record("UserLoggedIn", ErrorNumber="0"), make_event("logon", outcome="success", target=None)),
    (
        make_audit_record("UserLoginFailed", ResultStatus="Success", LogonError="InvalidUserNameOrPassword"),
        {"outcome": "failure"},
    ),
    (make_audit_record("UserLoginFailed", ErrorNumber="50074"), {"background": True}),
    (
        make_audit_record("UserLoginFailed", UserId="hunter2@corp.example", LogonError="UserAccountNotFound"),
        "non-human",
    ),
    (make_audit_record(UserType=4), "non-human"),
    (make_audit_record(UserId="app@sharepoint"), "non-human"),
    (make_audit_record(UserId="NT AUTHORITY\\SYSTEM (Microsoft.Exchange.ServiceHost)"), "non-human"),
    (make_audit_record(UserId="i:0#.f|membership|ann@corp.example"), {"user": "ANN@CORP.EXAMPLE"}),
    (make_audit_record(CreationTime="soon"), "bad"),
    (make_audit_record(ClientIP="192.0.2.7:5100"), {"address": "192.0.2.7"}),
    (make_audit_record(ClientIP="[2001:DB8:0::1]:443"), {"address": "2001:db8::1"}),
    (make_audit_record(ClientIP="2001:db8::12"), {"address": "2001:db8::12"}),
    (make_audit_record(ClientIP="[::ffff:192.0.2.7]:1"), {"address": "192.0.2.7"}),
    (make_audit_record(ClientIP="<null>"), {"address": None}),
    (make_audit_record(ClientIP="0.0.0.0"), {"address": None}),
    (make_endpoint_record("FileCopiedToRemovableMedia"), make_event("file copy", removable="to", **ON_DEVICE)),
    (make_endpoint_record("FileCreatedOnRemovableMedia"), make_event("file write", removable="to", **ON_DEVICE)),
    (make_endpoint_record("FileCopiedToNetworkShare"), make_event("file copy", removable=None)),
    (
        make_endpoint_record("FileUploadedToCloud", TargetDomain="Box.example"),
        make_event("web upload", site="box.example", **ON_DEVICE),
    ),
    (make_endpoint_record("FileDownloadedFromBrowser"), make_event("web download", **ON_DEVICE)),
    (make_endpoint_record("FilePrinted", EnforcementMode=3), make_event("file print", **ON_DEVICE)),
    (make_endpoint_record("FilePrinted", EnforcementMode="4"), {"outcome": "failure"}),
    (make_endpoint_record("FileDeleted"), make_event("file delete", **ON_DEVICE)),
    (make_endpoint_record("FileRenamed", Workload=None), make_event("file write")),
    (make_endpoint_record("RemovableMediaMount"), make_event("device connect", removable=None)),
    (make_audit_record("Send", Item=MAIL, recipientList=RECIPIENTS), {"to": "bo@corp.example;x@out.example"}),
    (
        make_audit_record("Send", Item={"Recipients": RECIPIENTS, "Subject": "y@out.example"}),
        {"to": "bo@corp.example;x@out.example"},
    ),
    (make_outlook_rule("AddMailboxRule"), FORWARD),
    (make_outlook_rule("RemoveMailboxRule"), make_event("cloud use", to=None)),
    (
        make_audit_record(
            "Set-Mailbox", Parameters='-Identity "bo@corp.example" -ForwardingSmtpAddress "smtp:x@out.example"'
        ),
        FORWARD,
    ),
    (make_audit_record("New-InboxRule", Parameters='-ForwardTo ("x@out.example") -From "bo@corp.example"'), FORWARD),
    (
        make_audit_record("Set-Mailbox", Parameters='-ForwardingSmtpAddress $null -Identity "bo@corp.example"'),
        make_event("cloud use"),
    ),
    (
        make_audit_record("Set-Mailbox", Parameters=make_parameters(ForwardingAddress="Outside contact")),
        FORWARD | {"to": None},
    ),
    (make_audit_record("New-JournalRule", Parameters=make_parameters(JournalEmailAddress="x@out.example")), FORWARD),
    (make_audit_record("SharingSet", TargetUserOrGroupName="urn:spo:guest#x@out.example"), {"to": "x@out.example"}),
    (
        make_audit_record("SharingSet", TargetUserOrGroupName="i:0#.f|membership|urn%3Aspo%3Aguest#x@out.example"),
        {"to": "x@out.example"},
    ),
    (
        make_audit_record("AddedToGroup", TargetUserOrGroupType="Guest", TargetUserOrGroupName="x@out.example"),
        make_event("cloud share", to="x@out.example"),
    ),
    (
        make_audit_record("AddedToGroup", TargetUserOrGroupType="Member", TargetUserOrGroupName="bo@corp.example"),
        make_event("cloud use"),
    ),
    (
        make_audit_record("MemberAdded", Members=[{"UPN": "x_out.example#EXT#@corp.example"}]),
        make_event("cloud share", to="x@out.example"),
    ),
    (make_audit_record("SharingLinkCreated", SharingLinkScope="Anyone"), make_event("cloud share", to="anyone")),
    (make_audit_record(" FileDownloaded "), make_event("cloud download")),
    (make_audit_record("DlpRuleMatch"), {"background": True}),
    (make_audit_record(UserId="urn%3aspo%3aguest#x@out.example"), {"user": "X@OUT.EXAMPLE"}),
    (
        'TimeGenerated [UTC],OfficeWorkload,Operation,UserId\n"3/25/2024, 9:15:00.000 PM",OneDrive,FileAccessed,ann\n',
        {"time": "2024-03-25 21:15:00"},
    ),
]


@pytest.mark.parametrize(("record", "expected"), CASES, ids=range(len(CASES)))
def test_each_record_gives_the_documented_event(record, expected):
    assert_parsed(record, expected)


def test_every_export_of_a_record_gives_the_same_event():
    record = make_audit_record(ObjectId='C:\\a "b", é')
    table = io.StringIO()
    table.write("#TYPE Deserialized.UnifiedAuditLogEvent\r\n")
    csv.writer(table).writerows(
        [["CreationDate", "UserIds", "AuditData"], ["3/5/2024", "x", json.dumps(record, indent=1)]]
    )
    exports = [
        table.getvalue(),
        table.getvalue().encode("utf-16"),
        to_json_lines({"Operations": "x", "AuditData": json.dumps(record)}),
        json.dumps([{"RecordType": "x", "AuditData": record}], indent=2),
        json.dumps({"value": [{"id": "q", "auditData": record}]}),
    ]
    [expected], _ = read_export(to_json_lines(record))
    assert expected["target"] == record["ObjectId"]
    for export in exports:
        assert [event | {"line": 1} for event in read_export(export)[0]] == [expected]


def test_an_export_with_only_a_header_has_no_records():
    summary = read_export("CreationDate,UserIds,Operations,AuditData\n")[1].summary
    assert summary.format == "Microsoft 365 audit"
    assert "no records" in summary.note
