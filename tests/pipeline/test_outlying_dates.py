"""Records with wrong dates, and missing periods, as `detect` and `forget` report and treat them."""

import json
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import polars as pl
from office import Office, get_workday

import molehunt

FUTURE_DAY = date(2099, 1, 5)


def test_detect_reports_a_silent_source_a_missing_week_and_a_wrong_date():
    office = Office(people=4, days=30)
    for number in range(4):
        office.add_workday(f"USR00{number}", 30, mails=0)
    office.add_mail("USR000", FUTURE_DAY, "10:00", "team@corp.example")
    office.write_logs("logs", until=get_workday(10))
    office.write_logs("logs", since=get_workday(15), suffix="-later")
    notes = molehunt.detect("logs", "run").notes
    assert f"CERT email (email) has fallen silent: its last event was on {get_workday(29)}." in notes
    assert any(note.startswith("Events are missing from 2024-01-27 to 2024-02-04 in CERT email") for note in notes)
    assert any(note.startswith(f"Events dated far from all others: 1, on {FUTURE_DAY}") for note in notes)


def test_a_future_record_does_not_hide_a_forgotten_users_new_activity():
    office = Office(people=3, days=5)
    office.add_event("logon", "USR001", FUTURE_DAY, "10:00", "Logon")
    molehunt.detect(office.write_logs("logs"), "run")
    molehunt.forget("run", user="USR001")
    [erased_user] = json.loads(Path("run/state/2/forgotten.json").read_text())["people"]
    assert datetime.fromisoformat(erased_user["until"]) <= datetime.now(UTC)

    new_day = datetime.now(UTC).date() + timedelta(days=1)
    office.add_event("logon", "USR001", new_day, "23:00", "Logon")
    scores = molehunt.detect(office.write_logs("again"), "run").scores
    assert scores.filter(pl.col("user") == "USR001")["day"].to_list() == [new_day]
