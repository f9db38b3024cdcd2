import io

import polars as pl
import pytest
from exports import assert_parsed, make_event


def make_record(class_uid, activity_id, **fields):
    return {
        "time": 1709630100250,
        "class_uid": class_uid,
        "activity_id": activity_id,
        "status_id": 1,
        "metadata": {"uid": "o1"},
        "actor": {"user": {"name": "ann"}},
        "src_endpoint": {"ip": "192.0.2.7", "location": {"country": "NO"}},
    } | fields


def to_parquet(*records):
    buffer = io.BytesIO()
    pl.DataFrame(records).write_parquet(buffer)
    return buffer.getvalue()


BO = {"user": {"name": "bo"}}
LOGON = make_event("logon", user="BO", time="2024-03-05 09:15:00.250", country="NO", id="o1", outcome="success")
MAIL = make_record(4009, 1, email={"from": "a@corp.example", "to": ["x@out.example"], "size": 9})
CASES = [
    (make_record(3002, 1, **BO), LOGON),
    (to_parquet(make_record(3002, 1, **BO)), LOGON),
    (make_record(3002, 1, time=1709630100), {"time": "2024-03-05 09:15:00", "user": "ANN"}),
    (make_record(3002, 1, logon_type_id=3), {"background": True}),
    (make_record(3002, 1, status_id=2, status_detail="USER_DOES_NOT_EXIST", **BO), "non-human"),
    (make_record(3002, 1, status_id=2, **BO), {"outcome": "failure"}),
    (make_record(3002, 1, user={"name": "backup", "type_id": 3}), "non-human"),
    (make_record(3006, 3, group={"name": "Admins"}, **BO), make_event("cloud grant", user="ANN", target="Admins: bo")),
    (
        make_record(1001, 4, file={"path": "/a"}, device={"hostname": "ws1"}),
        make_event("file delete", target="/a", machine="WS1"),
    ),
    (make_record(6006, 2, file={"name": "a", "size": 9}), make_event("cloud download", size=9)),
    (make_record(6003, 2, api={"operation": "ListUsers"}), make_event("cloud use", target="ListUsers")),
    (make_record(4002, 3, http_request={"url": {"hostname": "a.example"}}), make_event("web visit", site="a.example")),
    (MAIL, make_event("email send", to="x@out.example", size=9)),
    (to_parquet(MAIL), make_event("email send", to="x@out.example", size=9)),
    (make_record(2004, 1), "unused"),
    (
        make_record(1010, 1, peripheral_device={"name": "Stick", "type_id": 1}),
        make_event("device connect", target="Stick"),
    ),
    (make_record(1010, 1, peripheral_device={"name": "Keys", "type_id": 2}), "unused"),
    (make_record(1010, 1, win_resource={"name": "Key"}), "unused"),
    (make_record(1008, 1, activity_name="Clear"), make_event("cloud use", user="ANN")),
    (make_record(3002, 7, **BO), make_event("cloud use", user="ANN")),
    (make_record(3002, 4, device={"hostname": "dc1"}, **BO), make_event("logon", background=True, machine=None)),
    (make_record(3002, 1, status_id=2, unmapped={"SubStatus": "0xC0000064"}, **BO), "non-human"),
    (
        make_record(3002, 1, status_id=2, unmapped={"Failure Information": {"Sub Status": "0xC0000064"}}, **BO),
        "non-human",
    ),
    (make_record(3005, 1, privileges=["Admin"], **BO), make_event("cloud grant", target="Admin: bo")),
    (
        make_record(1001, 1, file={"path": "E:\\a", "drive_type_id": 1}, action_id=2),
        make_event("file write", removable="to", outcome="failure"),
    ),
    (make_record(4002, 3, http_response={"code": 407}), "unused"),
    (
        make_record(4009, 4, direction_id=2, email={"bcc": ["x@out.example"]}),
        make_event("email send", bcc="x@out.example"),
    ),
]


@pytest.mark.parametrize(("content", "expected"), CASES, ids=range(len(CASES)))
def test_each_event_gives_the_documented_event(content, expected):
    assert_parsed(content, expected)
