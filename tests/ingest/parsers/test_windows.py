import csv
import gzip
import io
import json
from pathlib import Path

import pytest
from evtx_files import build_evtx
from exports import assert_parsed, make_event, parse_single_record, read_export

TIME = "2024-03-05T09:15:00.000000Z"
SYSTEM = {"SubjectUserSid": "S-1-5-18", "SubjectUserName": "WS1$", "SubjectDomainName": "CORP"}
BY_ANN = {"SubjectUserSid": "S-1-5-21-1-2-3-1104", "SubjectUserName": "ann", "SubjectDomainName": "CORP"}
TO_ANN = {"TargetUserSid": "S-1-5-21-1-2-3-1104", "TargetUserName": "ann", "TargetDomainName": "CORP"}
LOGON = SYSTEM | TO_ANN | {"LogonType": 10, "IpAddress": "192.0.2.7"}
FAILED = LOGON | {"TargetUserSid": "S-1-0-0", "Status": "0xc000006d"}
FILE = BY_ANN | {"ObjectType": "File", "ObjectName": "E:\\plan.docx"}


def make_flat_record(event, data=LOGON, **fields):
    return {"EventTime": "2024-03-05 09:15:00", "Hostname": "ws1", "EventID": event, "RecordNumber": 7} | data | fields


CASES = [
    (make_flat_record(4624, LogonType=3), make_event("logon", background=True)),
    (make_flat_record(4624, LogonType=2, IpAddress="127.0.0.1"), {"background": False, "address": None}),
    (make_flat_record(4624, TargetUserName="WS2$"), "non-human"),
    (make_flat_record(4624, TargetUserName="Système", TargetUserSid="S-1-5-18"), "non-human"),
    (make_flat_record(4624, TargetUserName="DWM-1", TargetUserSid=None), "non-human"),
    (make_flat_record(4625, FAILED, SubStatus="0xC000006A"), make_event("logon", user="CORP\\ANN", outcome="failure")),
    (make_flat_record(4625, FAILED, SubStatus="0xC0000064", TargetUserName="hunter2"), "non-human"),
    (make_flat_record(4625, FAILED, TargetUserName="hunter2"), "non-human"),
    (make_flat_record(4647, TO_ANN), make_event("logoff", user="CORP\\ANN", background=False)),
    (
        make_flat_record(4768, TO_ANN, Status="0x0", IpAddress="::ffff:192.0.2.7"),
        {"machine": None, "address": "192.0.2.7"},
    ),
    (make_flat_record(4768, TO_ANN, Status="0x6"), "non-human"),
    (make_flat_record(4771, TO_ANN, Status="0x18"), {"outcome": "failure", "background": True}),
    (
        make_flat_record(4663, FILE, AccessMask="0x2", Task=12812),
        make_event("file write", removable="to", target="E:\\plan.docx"),
    ),
    (
        make_flat_record(4663, FILE, AccessMask="0x1", Task=12800),
        make_event("file open", removable=None, user="CORP\\ANN"),
    ),
    (make_flat_record(4663, FILE, AccessMask="0x10000"), make_event("file delete")),
    (make_flat_record(4663, FILE, AccessMask="0x80"), "unused"),
    (make_flat_record(4663, FILE, AccessMask="0x1", ObjectType="Key"), "unused"),
    (
        make_flat_record(6416, SYSTEM, ClassName="DiskDrive", DeviceId="USBSTOR\\Disk"),
        make_event("device connect", user=None, machine="WS1"),
    ),
    (make_flat_record(6416, BY_ANN, ClassName="DiskDrive"), make_event("device connect", user="CORP\\ANN")),
    (make_flat_record(6416, BY_ANN, ClassName="PrintQueue", DeviceId="SWD\\PRINTENUM"), "unused"),
    (
        make_flat_record(4732, BY_ANN, TargetUserName="Administrators", MemberName="bo"),
        make_event("cloud grant", target="Administrators: bo"),
    ),
    (make_flat_record(4672, BY_ANN), "unused"),
    (make_flat_record(4624, {}, Message="Ein Konto wurde erfolgreich angemeldet."), "bad"),
    (make_flat_record(6416, SYSTEM, ClassName="DiskDrive", DeviceId="SCSI\\Disk&Ven_Acme&Prod_SSD"), "unused"),
    (make_flat_record(6416, SYSTEM, ClassName="SCSIAdapter", DeviceId="USB\\VID_0A1B"), make_event("device connect")),
    (make_flat_record(5140, BY_ANN, ShareName="\\\\*\\IPC$"), "unused"),
    (make_flat_record(5140, BY_ANN, ShareName="\\\\*\\NETLOGON"), "unused"),
    (make_flat_record(5140, BY_ANN, ShareName="\\\\*\\sysvol-backup"), make_event("cloud use")),
    (make_flat_record(4663, FILE, AccessMask=["0x2", "0x4"]), make_event("file write")),
    (make_flat_record(4663, FILE, AccessMask="0x1", Keywords=-9218868437227405312), {"outcome": "failure"}),
    (make_flat_record(4634, TO_ANN, LogonType=7), make_event("logoff", background=True)),
    (make_flat_record(1102, {}, Channel="Microsoft-Windows-TerminalServices-RDPClient/Operational"), "unused"),
    (make_flat_record(4776, {}, Message="Logon Account:\tann\nError Code:\t0x0"), make_event("logon", user="ANN")),
]


@pytest.mark.parametrize(("record", "expected"), CASES, ids=range(len(CASES)))
def test_each_event_gives_the_documented_event(record, expected):
    assert_parsed(record, expected)


def to_csv(*rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


MESSAGE = """An account was successfully logged on.

Subject:
\tSecurity ID:\t\tS-1-5-18
\tAccount Name:\t\tWS1$
\tAccount Domain:\t\tCORP

Logon Information:
\tLogon Type:\t\t10

New Logon:
\tSecurity ID:\t\tCORP\\ann
\tAccount Name:\t\tann
\tAccount Domain:\t\tCORP
\tNetwork Account Name:\t-

Network Information:
\tSource Network Address:\t192.0.2.7
""".replace("\n", "\r\n")
SYSTEM_FIELDS = {"EventID": 4624, "EventRecordID": 7, "Computer": "ws1"}
WINLOG = {"event_id": "4624", "record_id": 7, "computer_name": "ws1", "event_data": LOGON}
PAYLOAD = json.dumps({"EventData": {"Data": [{"@Name": name, "#text": str(value)} for name, value in LOGON.items()]}})
EXPORTS = {
    "evtx": build_evtx([(SYSTEM_FIELDS | {"TimeCreated": {"SystemTime": TIME}}, LOGON)]),
    "gzipped evtx": gzip.compress(build_evtx([(SYSTEM_FIELDS | {"TimeCreated": {"SystemTime": TIME}}, LOGON)])),
    "evtx as JSON": {
        "Event": {"System": SYSTEM_FIELDS | {"TimeCreated": {"#attributes": {"SystemTime": TIME}}}, "EventData": LOGON}
    },
    "winlogbeat": {"@timestamp": TIME, "event": {"created": "2024-03-05T09:19:00.000Z"}, "winlog": WINLOG},
    "winlogbeat read late": {"@timestamp": "2024-03-09T00:00:00.000Z", "event": {"created": TIME}, "winlog": WINLOG},
    "winlogbeat 6": {"@timestamp": TIME} | WINLOG,
    "search hits": {"hits": {"total": {"value": 1}, "hits": [{"_source": {"@timestamp": TIME, "winlog": WINLOG}}]}},
    "nxlog": make_flat_record(4624) | {"@timestamp": "2024-03-09T00:00:00.000Z"},
    "sentinel": to_csv(
        ["TenantId", "TimeGenerated", *SYSTEM_FIELDS, *LOGON], ["t", TIME, *SYSTEM_FIELDS.values(), *LOGON.values()]
    ),
    "powershell JSON": json.dumps(
        {"Id": 4624, "RecordId": 7, "MachineName": "ws1", "TimeCreated": "/Date(1709630100000)/", "Message": MESSAGE},
        indent=4,
    ).encode("utf-16"),
    "powershell CSV": "#TYPE EventLogRecord\r\n"
    + to_csv(
        ["Message", "Id", "RecordId", "MachineName", "TimeCreated"], [MESSAGE, 4624, 7, "ws1", "05.03.2024 09:15:00"]
    ),
    "EvtxECmd": to_csv(
        ["TimeCreated", "EventId", "EventRecordId", "Computer", "Payload"], [TIME, *SYSTEM_FIELDS.values(), PAYLOAD]
    ),
}
COMPLETE_EVENT = make_event(
    "logon", time="2024-03-05 09:15:00", user="CORP\\ANN", address="192.0.2.7", background=False
)


@pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)
def test_every_export_of_a_logon_gives_the_same_event(export):
    Path("molehunt.toml").write_text('date_order = "day-first"')
    assert_parsed(export, COMPLETE_EVENT | {"machine": "WS1", "id": "7", "outcome": "success"})


def test_event_viewer_leaves_the_message_without_a_heading():
    header = ["Keywords", "Date and Time", "Source", "Event ID", "Task Category"]
    row = ["Audit Success", "3/25/2024 9:15:00 PM", "Microsoft-Windows-Security-Auditing", 4624, "Logon", MESSAGE]
    events, _ = read_export(to_csv(header, row, row))
    assert [event["line"] for event in events] == [2, 3 + MESSAGE.count("\n")]
    assert (
        parse_single_record(to_csv(header, row)).items() >= (COMPLETE_EVENT | {"time": "2024-03-25 21:15:00"}).items()
    )


def test_a_damaged_evtx_file_is_read_as_far_as_it_can_be():
    content = build_evtx([(SYSTEM_FIELDS | {"TimeCreated": {"SystemTime": TIME}}, LOGON)] * 36)
    events, result = read_export(content[:69632] + b"?" * 600 + content[70232:])
    assert (len(events), result.summary.bad_rows) == (24, 1)
    events, result = read_export(content[:100_000])
    assert (len(events), result.summary.is_plain) == (12, False)
    assert "cut or damaged" in read_export(content[:50])[1].summary.note


CLEARED = SYSTEM_FIELDS | {"EventID": 1102}
USER_DATA = {"LogFileCleared": BY_ANN}
CLEARED_EXPORTS = {
    "evtx as JSON": {"Event": {"System": CLEARED | {"TimeCreated": TIME}, "UserData": USER_DATA}},
    "winlogbeat": {"@timestamp": TIME, "winlog": {"event_id": "1102", "computer_name": "ws1", "user_data": BY_ANN}},
    "EvtxECmd": CLEARED | {"TimeCreated": TIME, "Payload": json.dumps({"UserData": USER_DATA})},
    "sentinel": CLEARED
    | {
        "TenantId": "t",
        "TimeGenerated": TIME,
        "EventData": "".join(f"<{key}>{value}</{key}>" for key, value in BY_ANN.items()),
    },
    "message": CLEARED
    | {"TimeCreated": TIME, "Message": "Cleared.\nSubject:\n\tAccount Name:\tann\n\tDomain Name:\tCORP"},
}


@pytest.mark.parametrize("export", CLEARED_EXPORTS.values(), ids=CLEARED_EXPORTS)
def test_every_export_names_who_cleared_the_audit_log(export):
    assert_parsed(export, make_event("cloud use", user="CORP\\ANN", target="Windows event 1102"))
