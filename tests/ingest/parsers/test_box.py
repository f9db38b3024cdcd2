import json

import pytest
from exports import ANN, assert_parsed, make_event, to_csv

PARENT = {"type": "folder", "name": "Finance", "id": "11"}
FILE = {"item_type": "file", "item_id": "21", "item_name": "plan.xlsx", "parent": PARENT}
FILE_PATH = "Box/Finance (11)/plan.xlsx"
FOLDER = {"item_type": "folder", "item_id": "11", "item_name": "Finance", "parent": {"name": "All Files", "id": "0"}}
COLLABORATION = {"folder_id": "11", "folder_name": "Finance", "parent": {"name": "All Files", "id": "0"}}
UNKNOWN_USER = {"type": "user", "id": "2", "name": "Unknown User", "login": ""}
ACCOUNT = {"type": "user", "id": "8", "name": "Bo", "login": "bo@corp.example"}
OUTSIDER = "drop@freemail.example"


def make_record(event_type="DOWNLOAD", source=FILE, **fields):
    return {
        "source": source,
        "created_by": {"type": "user", "id": "7", "name": "Ann", "login": ANN},
        "created_at": "2024-03-05T01:15:00-08:00",
        "event_id": "b1",
        "event_type": event_type,
        "ip_address": "192.0.2.7",
        "type": "event",
        "additional_details": {"size": 2048},
    } | fields


def make_report(action, details="", date="3/25/2024 9:15:00"):
    return to_csv(
        {"Date": date, "User Name": "Ann", "User Email": ANN, "IP Address": "Unknown IP", "Action": action}
        | {"Affected": "plan.xlsx", "Affected ID": "21", "Size": "2 KB", "Parent Folder": "Finance", "Details": details}
    )


DOWNLOAD = make_event("cloud download", user=ANN.upper(), time="2024-03-05 09:15:00", target=FILE_PATH, size=2048)
CASES = [
    (make_record(), DOWNLOAD | {"address": "192.0.2.7", "id": "b1"}),
    (json.dumps({"chunk_size": 1, "next_stream_position": "9", "entries": [make_record()]}, indent=2), DOWNLOAD),
    (make_record(source=FOLDER), {"target": "Box/Finance (11)/"}),
    (make_record(source=FILE | {"classification": {"name": "Confidential"}}), {"sensitivity_label": "Confidential"}),
    (make_record("PREVIEW"), make_event("cloud open", background=False)),
    (make_record("CONTENT_ACCESS"), make_event("cloud open", background=True)),
    (make_record("UPLOAD"), make_event("cloud upload", target=FILE_PATH)),
    (make_record("DELETE"), make_event("cloud delete", target=FILE_PATH)),
    (
        make_record("COLLABORATION_INVITE", COLLABORATION, accessible_by={"type": "user", "login": OUTSIDER}),
        make_event("cloud share", target="Box/Finance (11)/", to=OUTSIDER),
    ),
    (make_record("COLLABORATION_INVITE", COLLABORATION | {"user_email": OUTSIDER}), {"to": OUTSIDER}),
    (make_record("SHARE"), make_event("cloud share", to=None)),
    (make_record("SHARE", additional_details={"access_level": "open"}), {"to": "anyone"}),
    (make_record("CHANGE_ADMIN_ROLE", ACCOUNT), make_event("cloud grant", target="CHANGE_ADMIN_ROLE: bo@corp.example")),
    (make_record("LOGIN", ACCOUNT), make_event("logon", outcome="success", target=None)),
    (make_record("FAILED_LOGIN", ACCOUNT, created_by=UNKNOWN_USER), {"outcome": "failure", "user": "BO@CORP.EXAMPLE"}),
    (make_record("FAILED_LOGIN", None, created_by=UNKNOWN_USER), "non-human"),
    (make_record(created_by=UNKNOWN_USER), "non-human"),
    (make_record(created_by=ACCOUNT | {"login": "AutomationUser_1_x@boxdevedition.com"}), "non-human"),
    (make_record("NEW_USER", ACCOUNT), make_event("cloud use", target="NEW_USER")),
    (
        make_report("Downloaded"),
        make_event("cloud download", time="2024-03-25 09:15:00", target="Box/Finance/plan.xlsx", address=None),
    ),
    (make_report("Previewed", date="25-Mar-2024 09:15:00"), make_event("cloud open", time="2024-03-25 09:15:00")),
    (make_report("Invited Collaborator", f"Invited {OUTSIDER} as Editor"), make_event("cloud share", to=OUTSIDER)),
]


@pytest.mark.parametrize(("record", "expected"), CASES, ids=range(len(CASES)))
def test_each_event_type_gives_the_documented_event(record, expected):
    assert_parsed(record, expected)
