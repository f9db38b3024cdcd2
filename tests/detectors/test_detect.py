import shutil
import sys
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest
from office import Office, format_user_id, get_workday
from polars.testing import assert_frame_equal

import molehunt

USER_COUNT, DAY_COUNT = 30, 60


@pytest.fixture
def office():
    return Office(USER_COUNT, DAY_COUNT)


def run_detect(office, **options):
    return molehunt.detect(office.write_logs("logs"), "run", **options)


def list_alerts(result):
    return result.alerts.select("user", "day").rows()


def test_an_office_where_nothing_happens_gives_no_alert(office):
    result = run_detect(office)
    assert list_alerts(result) == []
    assert result.scores.height == USER_COUNT * DAY_COUNT
    assert Path("run/alerts.csv").read_text() == "day,rank,user,score,reasons\n"


def test_a_sudden_act_is_alerted_that_day_with_figures_that_can_be_checked(office):
    for day in range(DAY_COUNT):
        office.add_usb_activity("USR009", day, files=1)
    office.add_usb_exfiltration("USR001", 50)
    result = run_detect(office)
    assert list_alerts(result) == [("USR001", get_workday(50))]
    reasons = result.alerts["reasons"][0]
    assert "Connected a USB drive 4 times" in reasons
    assert "from 02:00 to 02:06; never before in 50 working days." in reasons
    assert "Copied 9 files to a USB drive" in reasons


@pytest.mark.parametrize("day", [10, 15, 20, 21, 25])
def test_an_attack_is_detected_on_any_day_of_the_first_weeks(day):
    office = Office(USER_COUNT, day + 1)
    office.add_usb_exfiltration("USR001", day)
    assert list_alerts(run_detect(office)) == [("USR001", get_workday(day))]


def test_a_slow_build_up_is_alerted_although_no_single_day_would_be():
    def build_office_with_increase(days):
        office = Office(USER_COUNT, 90)
        for day in range(90):
            for number in range(USER_COUNT):
                rises = number == 1 and day in days
                office.add_usb_activity(
                    format_user_id(number), day, times=5 if rises else office.random.choice([1, 1, 2, 2, 3, 3, 4])
                )
        return office

    assert list_alerts(molehunt.detect(build_office_with_increase([70]).write_logs("once"), "run-once")) == []
    alerts = list_alerts(molehunt.detect(build_office_with_increase(range(70, 90)).write_logs("often"), "run-often"))
    assert {user for user, _ in alerts} == {"USR001"}
    assert get_workday(70) < alerts[0][1] <= get_workday(80)


def test_evidence_from_two_logs_counts_for_more_than_either(office):
    for user in ("USR001", "USR003"):
        office.add_usb_activity(user, 50, times=3)
    for user in ("USR002", "USR003"):
        office.add_mail(user, 50, "10:00", "someone@out.example", attachments=6)
    scores = dict(run_detect(office).scores.filter(day=get_workday(50)).select("user", "score").rows())
    assert scores["USR003"] > max(scores["USR001"], scores["USR002"])
    assert min(scores["USR001"], scores["USR002"]) > scores["USR004"]


def add_new_users(office):
    for day in range(45, DAY_COUNT):
        for number in range(100, 110):
            office.add_workday(format_user_id(number), day)


def remove_two_weeks(office):
    for rows in office.rows.values():
        rows[:] = [row for row in rows if not get_workday(35) <= row[0].date() < get_workday(45)]


def start_log_late(office):
    for day in range(40, DAY_COUNT):
        for number in range(USER_COUNT):
            office.add_usb_activity(
                format_user_id(number), day, times=office.random.randint(0, 3), files=office.random.randint(0, 4)
            )


def interrupt_log(office):
    office.rows["email"] = [
        row for row in office.rows["email"] if not get_workday(15) <= row[0].date() < get_workday(50)
    ]


def add_late_work_for_all(office):
    for number in range(USER_COUNT):
        office.add_event("logon", format_user_id(number), 50, "23:00", "Logon")
        office.add_mail(format_user_id(number), 50, "23:10", "team@corp.example")


@pytest.mark.parametrize(
    "change", [add_new_users, remove_two_weeks, start_log_late, interrupt_log, add_late_work_for_all]
)
def test_a_change_for_everyone_raises_at_most_one_alert(office, change):
    change(office)
    assert len(list_alerts(run_detect(office, budget=USER_COUNT))) <= 1


def test_the_budget_holds_and_the_rest_wait_for_a_quieter_day():
    office = Office(50, DAY_COUNT)
    office.add_usb_activity("USR009", 0, files=1)
    for user in ("USR001", "USR002", "USR003"):
        office.add_usb_exfiltration(user, 50)
    alerts = run_detect(office, budget=2).alerts
    assert alerts.select("day", "rank").rows() == [(get_workday(50), 1), (get_workday(50), 2), (get_workday(51), 1)]
    assert set(alerts["user"]) == {"USR001", "USR002", "USR003"}
    assert alerts["reasons"][2].startswith(f"On {get_workday(50)}, when the queue was full")


def test_one_insider_does_not_make_the_next_look_normal(office):
    attacks = [("USR001", 30), ("USR002", 37), ("USR003", 44), ("USR004", 51)]
    for user, day in attacks:
        office.add_usb_exfiltration(user, day)
    assert list_alerts(run_detect(office)) == [(user, get_workday(day)) for user, day in attacks]


def test_an_open_case_uses_a_new_slot_only_for_new_evidence(office):
    for day in (45, 46, 47):
        office.add_usb_exfiltration("USR001", day)
    for minute in range(5):
        office.add_mail("USR001", 52, f"10:0{minute}", "someone@out.example", attachments=9)
    assert list_alerts(run_detect(office)) == [("USR001", get_workday(45)), ("USR001", get_workday(52))]


@pytest.mark.parametrize("log", ["logon", "device", "file", "email", "http"])
def test_any_one_log_is_enough_to_run(company, log):
    result = molehunt.detect(company.folder / f"{log}.csv", "run")
    assert result.scores["score"].is_finite().all()
    assert result.scores.select("user", "day").is_unique().all()
    assert (result.alerts["reasons"] != "").all()


def test_a_single_event_is_scored_with_a_note_on_the_short_history():
    office = Office()
    office.add_event("logon", "USR001", 0, "08:00", "Logon")
    result = run_detect(office)
    assert (result.scores.height, result.alerts.height) == (1, 0)
    assert "only 1 day" in result.notes[0]


def test_the_simulated_attacks_are_caught_and_few_benign_scenarios_alert(company, company_run):
    users = set(company_run.alerts["user"])
    assert len(users & set(company.insiders["user"])) >= 4
    assert len(users & set(company.lookalikes["user"])) <= 2
    assert company_run.alerts.height <= 15


@pytest.mark.parametrize("days", [45, 101])
def test_scores_and_alerts_use_nothing_later_than_their_day(company, company_run, days):
    cutoff = company_run.scores["day"][0] + timedelta(days=days)
    shutil.copytree(company.folder / "LDAP", "logs/LDAP")
    for path in Path("logs/LDAP").iterdir():
        if path.stem >= f"{cutoff - timedelta(days=1):%Y-%m}":
            path.unlink()
    for path in company.folder.glob("*.csv"):
        rows = pl.read_csv(path, infer_schema=False)
        rows.filter(pl.col("date").str.head(10).str.to_date("%m/%d/%Y") < cutoff).write_csv(f"logs/{path.name}")
    early = molehunt.detect("logs", "run")
    assert_frame_equal(early.scores, company_run.scores.filter(pl.col("day") < cutoff), check_exact=True)
    assert_frame_equal(early.alerts, company_run.alerts.filter(pl.col("day") < cutoff))


def test_other_names_domains_and_years_give_the_same_scores(office):
    office.add_usb_exfiltration("USR001", 50)
    office.add_mail("USR002", 52, "10:00", "someone@out.example", attachments=6)
    first, shift = run_detect(office).scores, date(2030, 1, 14) - get_workday(0)
    for rows in office.rows.values():
        for row in rows:
            row[:] = [row[0] + shift, *(str(cell).replace("USR", "Q").replace("corp", "firm") for cell in row[1:])]
    second = molehunt.detect(office.write_logs("other"), "other-run").scores
    assert second["score"].to_list() == first["score"].to_list()


def test_the_answer_key_is_not_opened_without_labels(company):
    opened = []
    sys.addaudithook(lambda event, details: opened is not None and event == "open" and opened.append(str(details[0])))
    molehunt.detect(company.folder, "run")
    seen, opened = opened, None
    assert any(path.endswith("logon.csv") for path in seen)
    assert not any("answers" in Path(path).parts for path in seen)
