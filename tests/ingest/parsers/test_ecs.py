import pytest
from exports import assert_parsed, make_event


def make_record(category, event=(), **fields):
    return {
        "@timestamp": "2024-03-05T09:15:00.000Z",
        "event": {"category": category, "id": "e1", **dict(event)},
        "user": {"name": "ann"},
        "host": {"name": "ws1"},
        "source": {"ip": "192.0.2.7", "geo": {"country_iso_code": "NO"}},
    } | fields


LOGON = make_event("logon", user="ANN", time="2024-03-05 09:15:00", machine="WS1", country="NO", outcome="success")
DOTTED = {"event.category": "authentication", "event.outcome": "success", "user.name": "ann", "host.name": "ws1"}
CASES = [
    (make_record(["authentication", "session"], {"outcome": "success", "type": ["start"]}), LOGON),
    ({"@timestamp": "2024-03-05T09:15:00Z", "source.geo.country_iso_code": "NO"} | DOTTED, LOGON),
    (make_record("authentication", {"type": "end"}), make_event("logoff")),
    (make_record("authentication", user={"name": "ann", "domain": "other.example"}), {"user": "ANN@OTHER.EXAMPLE"}),
    (make_record("authentication", user={"name": "ann", "domain": "CORP"}), {"user": "CORP\\ANN"}),
    (
        make_record("authentication", {"outcome": "failure"}, message="Failed password for invalid user ann"),
        "non-human",
    ),
    (
        make_record("authentication", {"outcome": "failure", "reason": "Unknown user name or bad password"}),
        {"user": "ANN"},
    ),
    (make_record("file", {"type": ["deletion"]}, file={"path": "/a"}), make_event("file delete", target="/a")),
    (
        make_record(["web", "file"], {"dataset": "o365.audit", "action": "FileDownloaded"}),
        make_event("cloud download", machine=None),
    ),
    (make_record("web", url={"original": "/p", "domain": "a.example"}), make_event("web visit", site="a.example")),
    (
        make_record(
            "email",
            email={"from": {"address": ["a@corp.example"]}, "to": {"address": ["x@out.example", "y@out.example"]}},
        ),
        make_event("email send", sender="a@corp.example", to="x@out.example;y@out.example"),
    ),
    (
        make_record(
            "iam",
            {"action": "added-member-to-group"},
            group={"name": "Admins"},
            user={"name": "ann", "target": {"name": "bo"}},
        ),
        make_event("cloud grant", user="ANN", target="Admins: bo"),
    ),
    (make_record("web", url={"domain": "a.example"}, http={"response": {"status_code": 407}}), "unused"),
    (make_record("authentication", azure={"signinlogs": {"result_type": "50034"}}), "non-human"),
    (
        make_record("authentication", azure={"signinlogs": {"properties": {"is_interactive": False}}}),
        {"background": True},
    ),
    (make_record("process"), "unused"),
    (make_record("authentication", {"kind": "alert"}), "unused"),
    (make_record("authentication", {"type": ["info"], "action": "policy-evaluated"}), "unused"),
    (make_record("iam", {"action": "unassign-role"}, group={"name": "Admins"}), make_event("cloud use")),
    (make_record("iam", {"action": "assign-theme"}), make_event("cloud use")),
    (
        make_record("file", {"type": ["creation"]}, file={"path": "/media/ann/a"}),
        make_event("file write", removable="to"),
    ),
    (make_record("file", {"type": ["access", "denied"]}, file={"path": "/a"}), {"outcome": "failure"}),
    (
        make_record("web", url={"domain": "a.example"}, http={"response": {"mime_type": "image/png"}}),
        {"background": True},
    ),
    (
        make_record("email", email={"attachments": [{"file": {"name": "a"}}, {"file": {"name": "b"}}]}),
        {"attachments": 2},
    ),
]


@pytest.mark.parametrize(("content", "expected"), CASES, ids=range(len(CASES)))
def test_each_event_gives_the_documented_event(content, expected):
    assert_parsed(content, expected)
