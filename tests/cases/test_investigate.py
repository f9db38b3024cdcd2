import re
import shutil
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from leaver import OTHER_IDENTITIES, build_office
from office import get_workday
from run_contents import find_files_matching
from tenant import Tenant, build_settings, format_account

import molehunt


@pytest.fixture
def run(leaver_run):
    return shutil.copytree(leaver_run.folder, "run")


def investigate(user="USR001", **options):
    return molehunt.investigate_user("run", user, "Ticket 7", analyst="ana", **options)


def read_audit_log():
    return molehunt.verdicts("run", names=True).select("analyst", "act", "user", "note").rows()


def list_event_times(user, first_day=date.min, last_day=date.max):
    rows = (row for log_rows in build_office().rows.values() for row in log_rows)
    return sorted(row[0] for row in rows if row[1] == user and first_day <= row[0].date() <= last_day)


@pytest.mark.parametrize(
    ("query", "expected_user"),
    [
        (" usr001 ", "USR001"),
        ("Usr001@Corp.Example", "USR001"),
        ("QUILLON,  Lena", "USR001"),
        ("quillon", "USR001"),
        ("Joerg Mueller", "USR005"),
        ("Ann Kestrel", "USR006"),
        ("Mary Kestrel", "USR007"),
    ],
)
def test_a_search_finds_the_user_and_is_logged(run, query, expected_user):
    assert investigate(query, days=1).user == expected_user
    assert read_audit_log() == [("ana", "search", expected_user, "Ticket 7")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--user", "Nobody Known"], "No user matches 'Nobody Known'"),
        (["--user", "lena@quillon"], "No user matches"),
        (["--user", "person-aaaaaaaa"], "No user matches"),
        (["--user", "ada twinley"], "2 users match 'ada twinley'. Give the account"),
        (["--user", " "], "Give a name, account or pseudonym"),
        (["--reason", " "], "requires a reason"),
        (["--days", "0"], "days must be at least 1, not 0"),
        (["--since", "2024-03-02", "--until", "2024-03-01"], "is after its last day"),
        (["--since", "2024-03-01", "--until", "2024-03-02", "--days", "2"], "at most two"),
        (["--out", "run/report.html"], "is inside the run"),
        (["--out", "page.pdf"], "must end in .html"),
    ],
)
def test_invalid_input_names_its_cause_and_logs_nothing(run, command, arguments, message):
    result = command("investigate", "run", "--user", "USR001", "--reason", "Ticket 7", *arguments)
    assert (result.status, result.out, read_audit_log()) == (2, "", [])
    assert message in result.err


def test_the_timeline_has_exactly_the_events_of_any_period(run):
    @settings(max_examples=8)
    @given(st.integers(-3, 58), st.integers(1, 60))
    def check_period(offset, day_count):
        first_day = get_workday(0) + timedelta(offset)
        expected = list_event_times("USR001", first_day, first_day + timedelta(day_count - 1))
        assert investigate(since=first_day, days=day_count).events["local"].to_list() == expected

    check_period()


def test_the_default_period_ends_on_the_last_active_day(run, leaver_run):
    result = investigate(days=3)
    assert (result.period.first_day, result.period.last_day) == (get_workday(37), get_workday(39))
    expected_scores = leaver_run.scores.filter(user="USR001").sort("day").tail(3)
    assert result.scores["day"].to_list() == expected_scores["day"].to_list()
    assert result.scores["score"].to_list() == pytest.approx(expected_scores["score"].to_list(), abs=1e-3)
    assert investigate(days=10**9).event_count == len(list_event_times("USR001"))


def test_transfers_new_resources_peers_and_hr_dates(run):
    result = investigate(since=get_workday(30), names=True)
    assert result.channels["channel", "event_count", "item_count", "size"].rows() == [
        ("usb", 4, 4, 0),
        ("upload", 1, 1, 0),
        ("mail", 2, 2, 6000),
    ]
    assert result.transfers["channel", "destination", "event_count", "is_new"].rows() == [
        ("usb", "PC-USR001", 4, False),
        ("upload", "drop.example", 1, True),
        ("mail", "secret.friend@freemail.example", 1, True),
        ("mail", "old.client@client.example", 2, False),
    ]
    resources = {name: set(values) for name, values in result.new_resources.group_by("type").agg("resource").rows()}
    assert resources["directory"] == {"D:/board/", "D:/archive/"}
    assert resources["site"] == {"drop.example", "wiki.corp.example"}
    assert resources["recipient"] == {"secret.friend@freemail.example", "usr002@corp.example"}
    assert len(resources["file"]) == 3
    assert (result.peers.is_same_role, result.peers.peer_count) == (True, 7)
    assert result.peers.totals.filter(feature="usb_copies").rows() == [("usb_copies", 4, 0, 9, 1)]
    assert result.hr_dates["type", "day"].rows() == [
        ("hire_date", date(2020, 5, 4)),
        ("notice_date", get_workday(29)),
        ("termination_date", get_workday(45)),
    ]
    assert read_audit_log() == [("ana", "search_names", "USR001", "Ticket 7")]


def test_the_start_of_a_log_makes_no_resource_new(run):
    sites = investigate().new_resources.filter(type="site")["resource"]
    assert sorted(sites) == ["drop.example", "wiki.corp.example"]


def test_cloud_transfers_in_local_days_without_failures_or_background_events():
    tenant = Tenant(people=3, days=3)
    user = format_account(9)
    sunday = date(2024, 1, 21)  # 20:00 UTC is Monday in Tokyo, in the next week
    tenant.add_event(user, sunday, "20:00", "download", 2, address="203.0.113.9", url="https://x.example/a.pdf")
    tenant.add_event(user, sunday, "20:01", "download", outcome="failure", address="203.0.113.9")
    tenant.add_event(user, sunday, "20:02", "download", background=True, address="203.0.113.9")
    tenant.add_event(user, sunday, "20:03", "share", to="anyone")
    tenant.add_event(user, sunday, "20:04", "share", to=format_account(1))
    tenant.add_event(user, sunday, "20:05", "forward", to="me@freemail.example")
    tenant.add_event(user, sunday, "14:00", "forward", to="earlier@freemail.example")
    tenant.add_event(user, date(2024, 1, 23), "09:00", "download", background=True)
    molehunt.detect(tenant.write_logs(), "run", config=build_settings(office_zone="Asia/Tokyo"))
    result = investigate(user, since="2024-01-22", days=1, names=True)
    assert result.event_count == 7
    assert result.transfers["channel", "destination", "event_count", "failed_count"].rows() == [
        ("forward", "me@freemail.example", 1, 0),
        ("share", "anyone", 1, 0),
        ("download", "203.0.113.9", 2, 1),
    ]
    result = investigate(user, out="page.html")
    assert result.event_count == 9  # the last day has only a background event, and so no score
    assert "203.0.113.9" not in result.report.read_text()


def test_a_share_with_an_old_correspondent_is_new_and_the_mail_is_not(command):
    tenant = Tenant(people=3, days=20)
    user = format_account(1)
    tenant.add_event(user, 18, "10:00", "share", to="friend@client.example")
    tenant.add_event(user, 19, "23:00", "download", background=True)
    logs = tenant.write_logs()
    mails = [
        f"{index},{get_workday(index):%m/%d/%Y} 10:00:00,{user},PC-1,friend@client.example,,,{user},9,0,x"
        for index in (0, 18)
    ]
    Path(logs, "email.csv").write_text(
        "\n".join(["id,date,user,pc,to,cc,bcc,from,size,attachments,content", *mails, ""])
    )
    molehunt.detect(logs, "run", config=build_settings())
    transfers = investigate(user, names=True).transfers.filter(destination="friend@client.example")
    assert transfers["channel", "is_new"].rows() == [("share", True), ("mail", False)]

    lines = command("investigate", "run", "--user", user, "--reason", "Ticket 7").out.splitlines()
    assert [" 23:00:00 " in line for line in lines if "done by a program" in line] == [True]


def test_output_names_only_the_investigated_user(run, command):
    arguments = ["investigate", "run", "--user", "Lena Quillon", "--reason", "Asked by Max Ferrow"]
    terminal = command(*arguments).out
    assert command(*arguments, "--out", "page.html").status == 0
    for text in (terminal, Path("page.html").read_text()):
        assert [name for name in OTHER_IDENTITIES if name in text.lower()] == []
        assert all(fact in text for fact in ("Lena Quillon", "@freemail.example", "drop.example", "Gave notice"))
    assert Path("page.html").stat().st_mode & 0o777 == 0o600
    assert [action for _, action, _, _ in read_audit_log()] == ["search", "search", "export_user"]
    with pl.Config(fmt_str_lengths=1000, tbl_rows=-1, tbl_cols=-1, tbl_width_chars=-1):
        result_text = repr(investigate()).lower()
    assert [name for name in OTHER_IDENTITIES if name in result_text] == []


def test_a_search_by_pseudonym_reveals_nobody_and_lists_cases_of_any_period(run, leaver_run):
    molehunt.judge("run", "USR002", get_workday(30), "harmless", note="Max Ferrow made a backup")
    result = investigate(leaver_run.shown_as["USR002"].upper(), days=2, out="page.html")
    assert result.cases["state", "first_day", "note"].rows() == [("harmless", get_workday(30), "[name] made a backup")]
    assert not re.search(r"(?i)usr0|ferrow|clerk", result.report.read_text())
    assert read_audit_log()[1] == ("ana", "lookup", "USR002", "Ticket 7")


def test_a_user_without_events_has_a_page(run):
    assert "This user has no event in this period" in investigate("Ida Idle", out="page.html").report.read_text()


def test_forget_erases_the_searches_for_a_user(run):
    molehunt.investigate_user("run", "Ann Kestrel", "Erasable reason", out="page.html")
    molehunt.investigate_user("run", "USR001", "Worked with USR006", analyst="ana")
    molehunt.forget("run", user="USR006")
    assert read_audit_log() == [("ana", "search", "USR001", "Worked with forgotten")]
    assert find_files_matching(re.compile("(?i)usr006|erasable")) == []
    for query in ("usr006@corp.example", "Ann Kestrel"):
        with pytest.raises(molehunt.MolehuntError, match="has been forgotten"):
            investigate(query)
    molehunt.forget("run", before="2025-01-01")
    assert "Days before 2025-01-01 have been forgotten." in investigate(since="2024-01-01", out="page.html").notes


def test_a_format_1_run_can_be_investigated():
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format-1/run.zip", "run")
    result = investigate("usr003", out="page.html")
    assert result.channels["channel", "event_count"].rows() == [("usb", 9)]
    assert result.cases["state", "note"].rows() == [("unsure", "Asked the manager")]
    assert result.peers.totals.filter(feature="usb_connects")["value"].to_list() == [4]
    assert [action for _, action, _, _ in read_audit_log()] == ["unsure", "search", "export_user"]
