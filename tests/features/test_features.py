import csv
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from office import Office, get_workday, write_directory

import molehunt


def get_day_features(office, user, day, **options):
    table = molehunt.features(office.write_logs("logs"), **options).table
    return table.filter(user=user, day=day if isinstance(day, date) else get_workday(day)).row(0, named=True)


@pytest.fixture
def office():
    return Office(people=4, days=21)


@pytest.mark.parametrize("kind", ["day", "week"])
def test_counts_equal_those_computed_row_by_row(company, kind):
    counters = {
        "logons": ("logon", lambda row: row["activity"] == "Logon"),
        "usb_connects": ("device", lambda row: row["activity"] == "Connect"),
        "usb_copies": ("file", lambda row: row["to_removable_media"] == "true" and row["activity"] != "File Open"),
        "attachments": ("email", lambda row: row["attachments"].count("(")),
        "mail_bytes": ("email", lambda row: int(row["size"])),
        "uploads": ("http", lambda row: row["activity"] == "WWW Upload"),
    }
    table = molehunt.features(company.folder, kind=kind).table
    for name, (log, count) in counters.items():
        expected = Counter()
        seen_files = set()
        for row in csv.DictReader((company.folder / f"{log}.csv").read_text().splitlines()):
            if amount := count(row):
                day = date(int(row["date"][6:10]), int(row["date"][:2]), int(row["date"][3:5]))
                key = row["user"], day - timedelta(days=day.weekday() * (kind == "week"))
                if log != "file" or (key, row["filename"]) not in seen_files:
                    expected[key] += amount
                seen_files.add((key, row.get("filename")))
        assert expected
        assert {(user, day): value for user, day, value in table.select("user", kind, name).rows() if value} == expected


def test_usual_hours_are_each_users_own(office):
    for day in range(21):
        office.add_event("logon", "NIGHT", day, "02:00", "Logon")
    office.add_event("logon", "USR001", 20, "02:00", "Logon")
    assert get_day_features(office, "NIGHT", 20)["odd_hour_logons"] == 0
    assert get_day_features(office, "USR001", 20)["odd_hour_logons"] == 1


def test_a_weekend_is_a_day_off_only_for_those_who_do_not_work_it(office):
    saturdays = [get_workday(day) + timedelta(days=1) for day in (4, 9, 14, 19)]
    for saturday in saturdays:
        office.add_workday("USR002", saturday)
    office.add_workday("USR001", saturdays[-1])
    assert [get_day_features(office, user, saturdays[-1])["day_off_logons"] for user in ("USR001", "USR002")] == [1, 0]


def test_machines_are_classified_by_owner(office):
    write_directory(
        "logs/2023-12.csv", ("Clerk One", "USR001", "Clerk", "Boss Two"), ("Boss Two", "USR002", "Boss", "")
    )
    for machine in ("PC-USR002", "PC-USR003", "PC-SPARE"):
        office.add_event("logon", "USR001", 20, "12:00", "Logon", pc=machine)
    row = get_day_features(office, "USR001", 20)
    assert [row[name] for name in ("machines", "other_machines", "colleague_logons", "supervisor_logons")] == [
        4,
        3,
        2,
        1,
    ]


def test_a_months_directory_counts_only_from_the_next_month(office):
    write_directory(
        "logs/2024-02.csv", ("Clerk One", "USR001", "Clerk", "Boss Two"), ("Boss Two", "USR002", "Boss", "")
    )
    for day in (date(2024, 2, 29), date(2024, 3, 1)):
        office.add_event("logon", "USR001", day, "12:00", "Logon", pc="PC-USR002")
    assert get_day_features(office, "USR001", date(2024, 2, 29))["supervisor_logons"] == 0
    assert get_day_features(office, "USR001", date(2024, 3, 1))["supervisor_logons"] == 1


def test_outsiders_are_inferred_from_the_traffic_or_the_settings(office):
    office.add_mail("USR001", 12, "10:00", "old@out.example")
    office.add_mail("USR001", 20, "10:00", "old@out.example", attachments=2)
    office.add_mail(
        "USR001", 20, "10:01", "new@out.example;new@notcorp.example", attachments=3, cc="usr002@corp.example"
    )
    office.add_mail("USR001", 20, "10:02", "branch@eu.corp.example", attachments=5)
    row = get_day_features(office, "USR001", 20)
    names = ("outside_mails", "outside_attachments", "new_contacts", "private_attachments", "largest_audience")
    assert [row[name] for name in names] == [2, 5, 2, 2, 3]
    settings = molehunt.Settings(mail_domains=["corp.example", "out.example"])
    assert get_day_features(office, "USR001", 20, config=settings)["outside_mails"] == 1


def test_a_site_is_new_once_and_watched_only_on_request(office):
    for day, site in ((0, "news"), (20, "news"), (19, "jobs"), (20, "jobs"), (20, "up.leaks"), (20, "noleaks")):
        office.add_event("http", "USR001", day, "10:00", f"https://{site}.example/a", "WWW Visit", "")
    row = get_day_features(office, "USR001", 20)
    assert [row[name] for name in ("web_requests", "new_sites", "recent_sites", "watchlist_visits")] == [4, 2, 3, 0]
    watched = get_day_features(office, "USR001", 20, config=molehunt.Settings(watchlist=["leaks.example"]))
    assert watched["watchlist_visits"] == 1


def test_a_log_that_was_not_given_is_empty_and_not_zero(office):
    office.add_usb_activity("USR002", 3)
    row = get_day_features(office, "USR001", 20)
    assert (row["usb_connects"], row["web_requests"]) == (0, None)


def test_a_session_runs_from_logon_to_logoff_even_into_a_new_week():
    office, sunday, monday = Office(), date(2024, 1, 21), date(2024, 1, 22)
    office.add_event("logon", "USR001", sunday, "22:00", "Logon")
    office.add_usb_activity("USR001", sunday, hour=23)
    office.add_usb_activity("USR001", monday, hour=1, times=2)
    office.add_event("logon", "USR001", monday, "02:00", "Logoff")
    office.add_usb_activity("USR001", monday, hour=3)
    office.add_event("logon", "USR001", monday, "09:00", "Logon")
    office.add_usb_activity("USR001", monday, hour=10)
    table = molehunt.features(office.write_logs("logs"), kind="session").table
    assert table.select("start", "end", "usb_connects").rows() == [
        (datetime(2024, 1, 21, 22, tzinfo=UTC), datetime(2024, 1, 22, 2, tzinfo=UTC), 3),
        (datetime(2024, 1, 22, 9, tzinfo=UTC), datetime(2024, 1, 23, 9, tzinfo=UTC), 1),
    ]


@given(st.lists(st.tuples(st.sampled_from("AB"), st.integers(0, 12), st.integers(0, 23)), min_size=1, max_size=30))
def test_every_logon_is_in_one_day_one_week_and_one_session(logons):
    office = Office()
    for minute, (user, day, hour) in enumerate(logons):
        office.add_event("logon", user, day, f"{hour:02}:{minute:02}", "Logon")
    for kind in ("day", "week", "session"):
        assert molehunt.features(office.write_logs("logs"), kind=kind).table["logons"].sum() == len(logons)


def test_the_command_writes_csv_or_parquet_by_the_suffix(command, office):
    for name in ("days.csv", "days.parquet"):
        assert command("features", office.write_logs("logs"), "--out", name).status == 0
    csv_table, parquet_table = pl.read_csv("days.csv", try_parse_dates=True), pl.read_parquet("days.parquet")
    assert csv_table.columns[0] == "user"
    assert csv_table.rows() == parquet_table.rows()
    assert len(csv_table) == 4 * 21


def test_a_log_is_never_replaced_by_a_table(command, office):
    before = (office.write_logs("logs") / "logon.csv").read_bytes()
    assert command("features", "logs", "--out", "logs/logon.csv").status == 2
    assert Path("logs/logon.csv").read_bytes() == before
