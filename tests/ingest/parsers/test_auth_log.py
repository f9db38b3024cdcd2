import os
from datetime import UTC, datetime
from pathlib import Path

import pytest
from exports import assert_parsed, make_event, read_export

ACCEPTED = "sshd[7]: Accepted password for ann from 192.0.2.7 port 5100 ssh2"


def make_line(message, timestamp="2024-03-05T10:15:00.5+01:00"):
    return f"{timestamp} srv1 {message}\n"


CASES = [
    (
        make_line(ACCEPTED),
        make_event("logon", user="ANN", machine="SRV1", address="192.0.2.7", time="2024-03-05 09:15:00.500"),
    ),
    (make_line(ACCEPTED, "2024-03-05T10:15:00+0100"), {"time": "2024-03-05 09:15:00"}),
    (
        "<38>1 2024-03-05T09:15:00Z srv1 sshd 7 - - Accepted password for ann from 192.0.2.7\n",
        make_event("logon", user="ANN"),
    ),
    (
        make_line("sshd-session[7]: Failed password for ann from 192.0.2.7 port 1 ssh2"),
        make_event("logon", outcome="failure"),
    ),
    (make_line("sshd[7]: Failed password for invalid user hunter2 from 192.0.2.7 port 1 ssh2"), "non-human"),
    (
        make_line("sshd[7]: Failed password for invalid user x from 1.1.1.1 port 1 from 192.0.2.7 port 1 ssh2"),
        "non-human",
    ),
    (make_line("sshd[7]: Invalid user sshd: Accepted password for bo from 192.0.2.7"), "unused"),
    (make_line("sshd[7]: pam_unix(sshd:session): session opened for user ann(uid=1000) by (uid=0)"), "unused"),
    (make_line("sshd[7]: pam_unix(sshd:session): session closed for user ann"), make_event("logoff", user="ANN")),
    (
        make_line("gdm-password]: pam_unix(gdm-password:session): session opened for user ann(uid=1000) by (uid=0)"),
        {"user": "ANN"},
    ),
    (
        make_line("login[7]: pam_unix(login:auth): authentication failure; uid=0 ruser= rhost=  user=ann"),
        {"outcome": "failure"},
    ),
    (make_line("CRON[7]: pam_unix(cron:session): session opened for user ann by (uid=0)"), "unused"),
    (
        make_line("sudo:      ann : TTY=pts/0 ; PWD=/ ; USER=root ; COMMAND=/usr/bin/mysql -pzqxjk"),
        make_event("cloud use", user="ANN", target="sudo /usr/bin/mysql"),
    ),
    (make_line("su: pam_unix(su-l:session): session opened for user root(uid=0) by ann(uid=1000)"), {"user": "ANN"}),
    (make_line("usermod[7]: add 'bo' to group 'sudo'"), make_event("cloud grant", user=None, target="sudo: bo")),
    (
        make_line("gdm: pam_unix(gdm-launch-environment:session): session opened for user gdm(uid=9)"),
        "unused",
    ),
    (
        make_line("sddm-helper: pam_unix(sddm-autologin:session): session opened for user ann(uid=1000) by (uid=0)"),
        make_event("logon"),
    ),
    (
        make_line("login[7]: pam_sss(login:auth): received for user ann: 7 (Authentication failure)"),
        make_event("logon", outcome="failure"),
    ),
    (make_line("login[7]: pam_sss(login:auth): received for user hunter2: 10 (User not known)"), "unused"),
    (
        make_line("gpasswd[7]: user bo added by ann to group audit"),
        make_event("cloud grant", user="ANN", target="audit: bo"),
    ),
    (make_line("gpasswd[7]: user bo added by root to group audit"), make_event("cloud grant", user=None)),
    (make_line("sudo: ann : a password is required ; TTY=pts/0 ; USER=root ; COMMAND=/bin/ls"), {"outcome": "failure"}),
    (make_line("sudo: ann : user NOT in sudoers ; TTY=pts/0 ; USER=root ; COMMAND=/bin/ls"), {"outcome": "failure"}),
    (make_line("sudo: ann : PWD=/ ; USER=root ; COMMAND=/bin/ls"), {"outcome": "success", "target": "sudo /bin/ls"}),
    (
        make_line("su[7]: FAILED SU (to root) ann on pts/0"),
        make_event("cloud use", user="ANN", outcome="failure", target="su root"),
    ),
]


@pytest.mark.parametrize(("record", "expected"), CASES, ids=range(len(CASES)))
def test_each_line_gives_the_documented_event(record, expected):
    assert_parsed(record, expected)


def test_a_repeated_message_counts_as_often_as_it_says():
    events, _ = read_export(
        make_line("sshd[7]: message repeated 3 times: [ Failed password for ann from 192.0.2.7 port 1 ssh2]")
    )
    assert [event["outcome"] for event in events] == ["failure"] * 3


NEW_YEAR = "".join(make_line(ACCEPTED, f"{day} 23:30:00") for day in ("Dec 30", "Jan  1", "Dec 31", "Jan  2"))
DAYS = ["2022-12-30", "2023-01-01", "2022-12-31", "2023-01-02"]


def test_the_year_comes_from_the_last_change_and_turns_in_january():
    Path("auth.log").write_text(NEW_YEAR)
    os.utime("auth.log", (0, datetime(2023, 12, 1, tzinfo=UTC).timestamp()))
    events, result = read_export(None, "auth.log")
    assert [event["time"][:10] for event in events] == DAYS
    assert "2022, from the file's last change" in result.summary.assumption


def test_a_date_in_the_name_gives_the_year():
    assert [event["time"][:10] for event in read_export(NEW_YEAR, "secure-20230103")[0]] == DAYS


def test_the_year_and_the_zone_can_be_set():
    Path("molehunt.toml").write_text('[[sources]]\nformat = "auth-log"\nyear = 2022\nzone = "Asia/Tokyo"')
    assert [event["time"] for event in read_export(NEW_YEAR)[0]] == [f"{day} 14:30:00" for day in DAYS]


def test_a_leap_day_moves_the_log_to_a_leap_year():
    content = "".join(make_line(ACCEPTED, f"{day} 08:00:00") for day in ("Dec 20", "Feb 29", "Mar  3"))
    events, _ = read_export(content, "secure-20260601")
    assert [event["time"][:10] for event in events] == ["2023-12-20", "2024-02-29", "2024-03-03"]


def test_remarks_of_journalctl_are_not_bad_rows():
    content = "-- Boot 00ff --\n" + make_line(ACCEPTED) * 3 + "        a second line of a message\n" + "damaged\n"
    summary = read_export(content)[1].summary
    assert (summary.rows, summary.unused, summary.bad_rows) == (3, 2, 1)


@pytest.mark.parametrize(
    ("decision", "outcomes"),
    [
        ("pam_sss(login:auth): authentication success; uid=0 ruser= rhost= user=ann", []),
        ("pam_winbind(login:auth): user 'ann' granted access", []),
        ("pam_krb5(login:auth): user ann authenticated as ann@CORP.EXAMPLE", []),
        ("pam_sss(login:auth): received for user ann: 7 (Authentication failure)", ["failure"]),
        ("pam_sss(login:auth): authentication success; uid=0 ruser= rhost= user=bo", ["failure"]),
    ],
)
def test_a_directory_module_supersedes_the_failure_of_pam_unix(decision, outcomes):
    local_failure = "pam_unix(login:auth): authentication failure; uid=0 ruser= rhost=  user=ann"
    events, _ = read_export(make_line(f"login[7]: {local_failure}") + make_line(f"login[7]: {decision}"))
    assert [event["outcome"] for event in events] == outcomes
