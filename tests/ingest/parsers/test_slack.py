import json

import pytest
from exports import ANN, assert_parsed, make_event

FILE = {"type": "file", "file": {"id": "F01", "name": "q1/plan.pdf", "filetype": "pdf", "title": "Plan"}}
FILE_PATH = "Slack/corp/files/F01 q1_plan.pdf"
CHANNEL = {"type": "channel", "channel": {"id": "C01", "name": "mergers", "privacy": "public"}}
MEMBER = {"type": "user", "user": {"id": "W02", "email": "bo@corp.example"}}
WORKSPACE = {"type": "workspace", "workspace": {"id": "T01", "name": "Corp"}}


def make_record(action="file_downloaded", entity=FILE, **fields):
    return {
        "id": "s1",
        "date_create": 1709630100,
        "action": action,
        "actor": {"type": "user", "user": {"id": "W01", "name": "Ann", "email": ANN}},
        "entity": entity,
        "context": {"location": {"type": "workspace", "id": "T01", "domain": "corp"}, "ip_address": "192.0.2.7"},
    } | fields


DOWNLOAD = make_event("cloud download", user=ANN.upper(), time="2024-03-05 09:15:00", target=FILE_PATH, id="s1")
CASES = [
    (make_record(), DOWNLOAD | {"address": "192.0.2.7", "outcome": "success"}),
    (json.dumps({"entries": [make_record()], "response_metadata": {"next_cursor": ""}}, indent=2), DOWNLOAD),
    (make_record("file_downloaded_blocked"), make_event("cloud download", outcome="failure")),
    (make_record("file_uploaded"), make_event("cloud upload", target=FILE_PATH)),
    (make_record("file_public_link_created"), make_event("cloud share", target=FILE_PATH, to="anyone")),
    (make_record(actor={"type": " user ", "user": {"id": "W01", "email": ANN}}), DOWNLOAD),
    (make_record("file_shared"), make_event("cloud share", to=None)),
    (make_record("public_channel_preview", CHANNEL), make_event("cloud open", target="Slack/corp/channels/mergers/")),
    (
        make_record("manual_export_downloaded", WORKSPACE),
        make_event("cloud download", target="Slack/corp/exports/manual_export_downloaded"),
    ),
    (make_record("role_change_to_owner", MEMBER), make_event("cloud grant", target="owner: bo@corp.example")),
    (make_record("user_login", MEMBER), make_event("logon", outcome="success", application="Slack", target=None)),
    (make_record("user_login_failed", MEMBER), make_event("logon", outcome="failure")),
    (make_record("user_logout", MEMBER), make_event("logoff")),
    (make_record("app_installed", WORKSPACE), make_event("cloud use", target="app_installed", background=False)),
    (make_record("anomaly", MEMBER), {"background": True}),
    (make_record(actor={"type": "user", "user": {"id": "USLACKUSER", "name": "Slack", "email": ""}}), "non-human"),
    (make_record(actor={"type": "app", "app": {"id": "A01"}}), "non-human"),
]


@pytest.mark.parametrize(("record", "expected"), CASES, ids=range(len(CASES)))
def test_each_action_gives_the_documented_event(record, expected):
    assert_parsed(record, expected)
