import pytest
from exports import assert_parsed, make_event, read_export, to_json_lines

START = {"ts": 1709630100.25, "uid": "C1", "id.orig_h": "192.0.2.7"}
HTTP = START | {"trans_depth": 1, "method": "GET", "host": "WWW.a.example", "uri": "/p?key=zqxjk", "status_code": 200}


def to_tsv(*records):
    text = "#separator \\x09\n#unset_field\t-\n"
    for record in records:
        text += "\t".join(["#fields", *record]) + "\n#types\n" + "\t".join(map(str, record.values())) + "\n#close\n"
    return text


VISIT = make_event(
    "web visit", time="2024-03-05 09:15:00.250", user=None, address="192.0.2.7", site="a.example", id="C1/1"
)
CASES = [
    (HTTP, VISIT | {"target": "http://WWW.a.example/p"}),
    (to_tsv(HTTP | {"username": "-", "orig_filenames": "(empty)"}), VISIT),
    (HTTP | {"ts": "2024-03-05T09:15:00.250000Z"}, VISIT),
    (HTTP | {"method": "POST", "request_body_len": 50_000}, make_event("web upload", size=50_000)),
    (HTTP | {"method": "POST", "request_body_len": 50}, make_event("web visit")),
    (HTTP | {"resp_mime_types": ["application/pdf"], "response_body_len": 7}, make_event("web download", size=7)),
    (HTTP | {"resp_mime_types": ["image/png"]}, {"background": True}),
    (HTTP | {"username": "ann"}, {"user": "ANN"}),
    (HTTP | {"username": "hunter2", "status_code": 401}, {"user": None, "outcome": "failure"}),
    (START | {"server_name": "a.example"}, make_event("web visit", site="a.example")),
    (
        START | {"request_type": "AS", "client": "ann/CORP.EXAMPLE", "success": True},
        make_event("logon", user="ANN@CORP.EXAMPLE"),
    ),
    (START | {"request_type": "TGS", "client": "WS1$/CORP.EXAMPLE", "success": True}, "non-human"),
    (START | {"request_type": "AS", "client": "hunter2/CORP", "error_msg": "KDC_ERR_C_PRINCIPAL_UNKNOWN"}, "unused"),
    (to_tsv(START | {"username": "ann", "domainname": "CORP", "success": "T"}), make_event("logon", user="CORP\\ANN")),
    (
        START | {"action": "SMB::FILE_DELETE", "path": "\\\\fs\\hr", "name": "a", "times.modified": 1},
        make_event("file delete"),
    ),
    (START | {"mailfrom": "a@corp.example", "rcptto": ["x@out.example"]}, make_event("email send", to="x@out.example")),
    (to_tsv(START | {"proto": "tcp"}), "unused"),
    (to_tsv(HTTP).replace("\t200", ""), "bad"),
    (
        START | {"request_type": "AS", "client": "ann/CORP", "error_msg": "KDC_ERR_CLIENT_REVOKED"},
        {"outcome": "failure"},
    ),
    (START | {"action": "SMB::FILE_OPEN", "path": "\\\\dc\\sysvol", "name": "gpt.ini", "times.modified": 1}, "unused"),
]


@pytest.mark.parametrize(("record", "expected"), CASES, ids=range(len(CASES)))
def test_each_record_gives_the_documented_event(record, expected):
    assert_parsed(record, expected)


def test_joined_logs_may_order_their_columns_differently():
    events, _ = read_export(to_tsv(HTTP, dict(reversed(HTTP.items()))))
    assert [event.pop("line") for event in events] == [5, 9]
    assert events[0] == events[1]


def test_a_json_log_is_recognised_although_most_records_omit_a_field():
    handshake = START | {"resumed": False}
    events, _ = read_export(to_json_lines(handshake, handshake, handshake | {"server_name": "a.example"}))
    assert [event["site"] for event in events] == ["a.example"]
