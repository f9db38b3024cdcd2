import pytest
from exports import assert_parsed, make_event, read_export, to_json_lines

LOGIN = {"username": "ann", "tty": "pts/0", "pid": "41", "type": "7", "time": "1709630100", "host": "192.0.2.7"}
SESSION = {"user": "ann", "tty": "pts/0", "pid": 41, "type": "user", "time": 1709630100, "host": "192.0.2.7"}
USB_DRIVE = {"usb_port": "2", "vendor": "Acme", "vendor_id": "0a1b", "model": "Stick", "class": "8", "removable": "1"}
FILE = {"target_path": "/media/ann/plan", "action": "CREATED", "time": "1709630100", "uid": "1000", "size": "9"}
POLL = {"name": "q", "hostIdentifier": "ws1", "unixTime": 1709640000, "counter": 3, "decorations": {"username": "bo"}}


def make_row(columns, action="added", **fields):
    return POLL | {"columns": columns, "action": action} | fields


CASES = [
    (make_row(LOGIN), make_event("logon", user="ANN", time="2024-03-05 09:15:00", machine="WS1", address="192.0.2.7")),
    (make_row(LOGIN | {"type": "8", "username": "", "host": ""}), make_event("logoff", user=None, machine="WS1")),
    (make_row(LOGIN | {"type": "2", "username": "reboot"}), "unused"),
    (make_row(SESSION, "removed"), "unused"),
    (
        make_row({"user": "ann", "logon_domain": "CORP", "logon_type": "Network", "logon_time": "1709630100"}),
        make_event("logon", user="CORP\\ANN", background=True),
    ),
    (make_row(USB_DRIVE), make_event("device connect", user=None, time="2024-03-05 12:00:00", target="Acme Stick")),
    (make_row(USB_DRIVE, "removed"), make_event("device disconnect")),
    (make_row(USB_DRIVE, counter=0), "unused"),
    (POLL | {"action": "snapshot", "snapshot": [USB_DRIVE]}, "unused"),
    (POLL | {"diffResults": {"added": "", "removed": [USB_DRIVE]}}, make_event("device disconnect")),
    (POLL | {"diffResults": {"added": [], "removed": ""}}, "unused"),
    (make_row(USB_DRIVE | {"class": "9"}), "unused"),
    (
        make_row(USB_DRIVE | {"action": "remove", "type": "usb_device", "time": "1709630100"}),
        make_event("device disconnect"),
    ),
    (make_row(FILE), make_event("file write", removable="to", size=9, user=None)),
    (make_row(FILE | {"uid": "0"}), "non-human"),
    (make_row({"pid": "7", "name": "sh", "path": "/bin/sh", "username": "ann"}), "unused"),
    (
        make_row({"action": "add", "path": "/tmp/a.dmg", "ejectable": "1", "vendor": "Apple", "time": "1709630100"}),
        "unused",
    ),
    (
        make_row({"operation": "open+truncate", "path": "/media/ann/a", "time": "1709630100"}),
        make_event("file write", removable="to"),
    ),
    (
        make_row({"operation": "rename", "path": "/a", "dest_path": "/media/ann/a", "time": "1709630100"}),
        {"removable": "to"},
    ),
    (
        make_row({"event_type": "create", "path": "/bin/cp", "filename": "/Volumes/U/a", "time": "1709630100"}),
        make_event("file write", target="/Volumes/U/a"),
    ),
    (make_row(FILE | {"target_path": "/Volumes/Macintosh HD/Users/ann/a"}), {"removable": None}),
]


@pytest.mark.parametrize(("record", "expected"), CASES, ids=range(len(CASES)))
def test_a_table_is_told_by_its_columns(record, expected):
    assert_parsed(record, expected)


def test_a_login_reported_again_is_the_same_event():
    snapshot = POLL | {"unixTime": 1709650000, "action": "snapshot", "snapshot": [LOGIN, SESSION]}
    events, _ = read_export(
        to_json_lines(make_row(LOGIN), snapshot, POLL | {"diffResults": {"added": [SESSION], "removed": ""}})
    )
    assert [event.pop("line") for event in events] == [1, 2, 2, 3]
    assert "id" in events[0]
    assert events == [events[0]] * 4
