import shutil
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest
from office import MONDAY, Office, get_workday
from polars import col
from polars.testing import assert_frame_equal

import molehunt

EARLY_DAYS = [date(1970, 6, 1), MONDAY - timedelta(days=90)]
FUTURE_DAY = date(2099, 1, 1)


def build_office():
    office = Office(12, 35)
    office.add_usb_exfiltration("USR003", 30)
    for user, day in (("USR001", 3), ("USR001", 20), ("USR002", 22)):
        office.add_mail(user, day, "10:00", f"contact{day}@out.example")
        office.add_event("http", user, day, "10:00", f"https://site{day}.example/", "WWW Visit", "")
    return office


def add_misdated_records(office, user, days):
    for day in days:
        office.add_event("logon", user, day, "03:00", "Logon", pc="PC-USR005")
        office.add_mail(user, day, "03:01", "contact20@out.example")
        office.add_event("http", user, day, "03:02", "https://site20.example/", "WWW Visit", "")
    return office


@pytest.fixture(scope="module")
def clean_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clean")
    return molehunt.detect(build_office().write_logs(directory / "logs"), directory / "run")


@pytest.mark.parametrize("user", ["USR001", "GUEST"])
@pytest.mark.parametrize("days", [EARLY_DAYS[:1], EARLY_DAYS[1:], [FUTURE_DAY], [*EARLY_DAYS, FUTURE_DAY]], ids=str)
def test_misdated_records_change_no_other_score(clean_run, user, days):
    result = molehunt.detect(add_misdated_records(build_office(), user, days).write_logs("logs"), "run")
    assert result.scores.filter(col("day").is_in(days))["user"].to_list() == [user] * len(days)
    assert_frame_equal(result.scores.remove(col("day").is_in(days)), clean_run.scores, check_exact=True)
    assert_frame_equal(result.alerts, clean_run.alerts)


@pytest.mark.parametrize("day_count", [2, 6])
def test_records_a_few_days_before_all_others_change_no_other_score(clean_run, day_count):
    office = add_misdated_records(build_office(), "USR001", [MONDAY - timedelta(days=day_count)])
    assert_frame_equal(molehunt.detect(office.write_logs("logs"), "run").scores[1:], clean_run.scores, check_exact=True)


def test_one_record_of_1970_changes_no_score_in_a_simulated_company(company, company_run):
    shutil.copytree(company.folder, "logs")
    rows = pl.read_csv("logs/logon.csv", infer_schema=False)
    misdated = rows[5000].with_columns(id=pl.lit("{misdated}"), date=pl.lit("06/01/1970 00:00:01"))
    pl.concat([misdated, rows]).write_csv(Path("logs/logon.csv"))
    assert_frame_equal(molehunt.detect("logs", "run").scores[1:], company_run.scores, check_exact=True)


def test_daily_runs_equal_one_run_when_a_gap_appears_and_is_then_filled():
    office = build_office()
    add_misdated_records(Office(), "USR001", [get_workday(0)]).write_logs("first", suffix="-first")
    exports = [
        "first",
        office.write_logs("late", since=get_workday(15)),
        office.write_logs("early", until=get_workday(15)),
    ]
    for count, export in enumerate(exports, 1):
        scores = molehunt.detect(export, "run").scores
        assert_frame_equal(scores, molehunt.detect(exports[:count], f"expected{count}").scores, check_exact=True)
