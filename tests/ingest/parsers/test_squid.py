import pytest
from exports import assert_parsed, make_event


def make_line(request="GET http://a.example/p", user="ann", result="TCP_MISS/200", response_type="text/html"):
    return f"1709630100.250     12 192.0.2.7 {result} 5120 {request} {user} HIER_DIRECT/198.51.100.1 {response_type}\n"


VISIT = make_event("web visit", user="ANN", address="192.0.2.7", site="a.example", size=None)
CASES = [
    (make_line(), VISIT | {"time": "2024-03-05 09:15:00.250", "outcome": "success"}),
    (make_line("CONNECT a.example:443", response_type="-"), VISIT),
    (make_line("POST http://a.example/"), VISIT),
    (make_line("PUT http://bo:zqxjk@a.example/f"), make_event("web upload", size=None, target="http://a.example/f")),
    (make_line(response_type="application/zip"), make_event("web download", size=5120)),
    (make_line(user="-"), {"user": None, "address": "192.0.2.7"}),
    (make_line(user="CORP%5cann"), {"user": "CORP\\ANN"}),
    (make_line(user="hunter2", result="TCP_DENIED/407"), "unused"),
    (make_line(result="TCP_DENIED/403"), {"outcome": "failure"}),
    (
        '192.0.2.7 - ann [05/Mar/2024:10:15:00 +0100] "GET http://a.example/ HTTP/1.1" 200 9 "-" "x" TCP_HIT:NONE\n',
        VISIT | {"time": "2024-03-05 09:15:00"},
    ),
    (make_line(user="j%C3%B6rg"), {"user": "JÖRG"}),
    (make_line(result="TCP_REFRESH_UNMODIFIED/304", response_type="application/pdf"), make_event("web visit")),
    (make_line("HEAD http://a.example/f", response_type="application/pdf"), make_event("web visit")),
    (make_line("PUT http://a.example/f", response_type="image/png"), make_event("web upload", background=False)),
]


@pytest.mark.parametrize(("record", "expected"), CASES, ids=range(len(CASES)))
def test_each_line_gives_the_documented_event(record, expected):
    assert_parsed(record, expected)
