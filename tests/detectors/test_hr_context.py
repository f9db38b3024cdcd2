"""HR dates, priority users and sensitive data, through `detect`."""

import json
import re
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from office import get_workday
from polars import col
from run_contents import find_files_matching
from tenant import ACTIONS, COLUMNS, Tenant, build_settings, format_account

import molehunt

ACCOUNT = format_account(5)
USER = "USR005"
DAY_COUNT = 50
TRANSFER_DAY = 40
TRANSFER_COUNT = 12  # ordinary days have up to 5


def write_hr(text, name="hr.csv"):
    Path("logs").mkdir(exist_ok=True)
    Path("logs", name).write_text(text)


def write_dates(notice="", termination="", name="hr.csv", account=ACCOUNT):
    write_hr(f"Work Email,Notice Date,Termination Date\n{account},{notice},{termination}\n", name)


def create_tenant(transfer_count=TRANSFER_COUNT):
    tenant = Tenant(20, DAY_COUNT)
    tenant.add_event(ACCOUNT, TRANSFER_DAY, "11:00", "download", transfer_count)
    return tenant


def remove_activity(tenant, first_day):
    tenant.rows = [row for row in tenant.rows if row["user"] != ACCOUNT or row["time"] < str(get_workday(first_day))]


def run_detect(out="run", **settings):
    return molehunt.detect("logs", out, config=build_settings(**settings))


def get_score(result, day):
    return result.scores.filter(user=USER, day=get_workday(day))["score"].item()


def list_alert_days(result):
    return result.alerts.filter(user=USER)["day"].to_list()


def get_last_reasons(result):
    return result.alerts.filter(user=USER)["reasons"][-1]


@pytest.fixture(scope="module")
def plain_result(tmp_path_factory):
    directory = tmp_path_factory.mktemp("plain")
    result = molehunt.detect(create_tenant().write_logs(directory / "logs"), directory / "run", config=build_settings())
    assert list_alert_days(result) == []
    return result


def test_one_event_after_termination_alerts_at_any_threshold_and_the_last_day_does_not():
    tenant = create_tenant(0)
    remove_activity(tenant, 31)
    tenant.add_event(ACCOUNT, 35, "10:00", "logon", outcome="failure")
    tenant.add_event(ACCOUNT, 45, "10:00", "open")
    tenant.write_logs()
    write_dates(termination=get_workday(30))
    result = run_detect(threshold=20)
    assert list_alert_days(result) == [get_workday(45)]
    assert get_last_reasons(result).startswith("Was active 21 days after their termination, in 1 event, at 10:00.")


def test_activity_after_termination_alerts_without_history():
    tenant = Tenant()
    tenant.add_event(ACCOUNT, 45, "10:00", "logon")
    tenant.write_logs()
    write_dates(termination=get_workday(0))
    assert list_alert_days(run_detect()) == [get_workday(45)]


def test_device_that_still_syncs_after_termination_alerts():
    tenant = Tenant(3, 12)
    remove_activity(tenant, 5)
    tenant.add_event(ACCOUNT, 8, "03:00", "download", 3, background="true")
    tenant.add_event(ACCOUNT, 7, "03:00", "logon", outcome="failure", background="true")
    tenant.write_logs()
    write_dates(termination=get_workday(4))
    result = run_detect()
    assert list_alert_days(result) == [get_workday(8)]
    assert get_last_reasons(result) == "Was active 6 days after their termination, in 3 events, at 03:00."


def test_transfer_in_a_notice_period_alerts_and_no_earlier_or_other_score_changes(plain_result):
    create_tenant().write_logs()
    write_dates(get_workday(37), get_workday(60))
    result = run_detect()
    assert list_alert_days(result) == [get_workday(TRANSFER_DAY)]
    assert re.match(r"Downloaded \d+ files .* Was in their notice period\.", get_last_reasons(result))
    is_unaffected = (col("user") != USER) | (col("day") < get_workday(37))
    assert result.scores.filter(is_unaffected).equals(plain_result.scores.filter(is_unaffected))


@pytest.mark.parametrize("is_absent", [False, True])
def test_notice_reviews_the_previous_days_on_its_own_day(plain_result, is_absent):
    tenant = create_tenant()
    if is_absent:
        remove_activity(tenant, 44)
    tenant.write_logs()
    write_dates(get_workday(46))
    result = run_detect()
    assert list_alert_days(result) == [get_workday(46)]
    assert f"30 days found unusual activity. Earlier, on {get_workday(40)}, downloaded" in get_last_reasons(result)
    assert get_score(result, TRANSFER_DAY) == get_score(plain_result, TRANSFER_DAY)


@pytest.mark.parametrize(("days_later", "expected_count"), [(30, 1), (31, 0)])
def test_review_covers_thirty_days(days_later, expected_count):
    tenant = Tenant(20, 66)
    tenant.add_event(ACCOUNT, TRANSFER_DAY, "11:00", "download", TRANSFER_COUNT)
    tenant.write_logs()
    write_dates(get_workday(TRANSFER_DAY) + timedelta(days=days_later))
    assert len(list_alert_days(run_detect())) == expected_count


def test_facts_alone_change_no_score():
    tenant = create_tenant(0)
    remove_activity(tenant, 0)
    for day in range(DAY_COUNT):
        tenant.add_event(ACCOUNT, day, "10:00", "download", 60)
    tenant.write_logs()
    plain_scores = run_detect("plain").scores
    write_hr(f"Email,Resignation Date,Leave Start\n{ACCOUNT},{get_workday(45)},{get_workday(42)}\n")
    result = run_detect(priority_users=[ACCOUNT])
    is_established = col("day") >= get_workday(20)
    assert result.scores.filter(is_established).equals(plain_scores.filter(is_established))


def test_unusual_activity_on_leave_weighs_more(plain_result):
    create_tenant().write_logs()
    write_hr(f"Email,Leave Start,Leave End\n{ACCOUNT},{get_workday(38)},{get_workday(TRANSFER_DAY)}\n")
    assert "Was on leave." in get_last_reasons(run_detect())


def test_termination_date_without_a_notice_is_not_known_in_advance(plain_result):
    create_tenant().write_logs()
    write_dates(termination=get_workday(DAY_COUNT + 2))
    assert run_detect().scores.equals(plain_result.scores)


def test_backdated_termination_alerts_on_the_day_of_the_export_that_first_has_it():
    tenant = create_tenant(0)
    remove_activity(tenant, 31)
    tenant.add_event(ACCOUNT, 35, "10:00", "open", 2)
    tenant.write_logs()
    write_dates(name=f"hr-{get_workday(37)}.csv")
    write_dates(termination=get_workday(30), name=f"hr-{get_workday(42)}.csv")
    result = run_detect()
    assert list_alert_days(result) == [get_workday(42)]
    assert "up to 7 days after their termination, in 2 events" in get_last_reasons(result)


def test_daily_runs_equal_one_run():
    tenant = create_tenant()
    remove_activity(tenant, 43)
    tenant.add_event(ACCOUNT, 48, "10:00", "open")
    for day in (42, 45, 49):
        tenant.write_logs(until=get_workday(day + 1))
        dates = (get_workday(44), get_workday(46)) if day >= 44 else ()
        write_dates(*dates, name=f"hr-{get_workday(day)}.csv")
        daily = run_detect("daily")
    single = run_detect("single")
    assert list_alert_days(daily) == [get_workday(44), get_workday(48)]
    assert daily.scores.equals(single.scores)
    assert daily.alerts.equals(single.alerts)


def test_priority_user_weighs_more_and_an_unknown_one_is_counted(plain_result):
    create_tenant().write_logs()
    result = run_detect(priority_users=[ACCOUNT.title(), "nobody"])
    assert get_score(result, TRANSFER_DAY) > get_score(plain_result, TRANSFER_DAY) + 0.5
    assert "Entries of priority_users that match no account in the logs: 1." in result.notes


@pytest.mark.parametrize(
    ("settings", "transfer_label", "default_label", "is_sensitive"),
    [
        ({"sensitive_paths": ["\\Sites\\Board Papers\\"]}, None, None, True),
        ({"sensitive_paths": ["/sites/*/f*.docx"]}, None, None, True),
        ({"sensitive_paths": ["/sites/board", "(a+)+$"]}, None, None, False),
        ({}, "1f3c", "9a2e", True),
        ({}, "9a2e", "9a2e", False),
        ({}, "Public", None, False),
        ({"sensitive_labels": ["9A2E"]}, "9a2e", "9a2e", True),
        ({"sensitive_labels": ["9a2e"]}, "1f3c", None, False),
    ],
)
def test_sensitive_data_weighs_more(settings, transfer_label, default_label, is_sensitive):
    tenant = create_tenant()
    for index, row in enumerate(tenant.rows):
        is_transfer = index >= len(tenant.rows) - TRANSFER_COUNT
        row["target"] = f"https://files.example/sites/board%20papers/f{index}.docx" if is_transfer else None
        row["sensitivity_label"] = transfer_label if is_transfer else default_label
    events = pl.DataFrame(tenant.rows, infer_schema_length=None)

    def score_transfer(columns, out, **overrides):
        mapping = {name: name for name in columns if name in events}
        config = molehunt.Settings(sources=[{"columns": mapping, "actions": ACTIONS}], **overrides)
        return get_score(molehunt.detect(events, out, config=config), TRANSFER_DAY)

    score = score_transfer([*COLUMNS, "target", "sensitivity_label"], "run", **settings)
    gain = score - score_transfer([*COLUMNS, "target"], "plain")
    assert gain > 1 if is_sensitive else gain == 0


def test_microsoft_365_records_give_their_label():
    record = {"CreationTime": "2024-03-01T10:00:00", "UserId": ACCOUNT, "Workload": "SharePoint"}
    records = [
        record | {"Operation": "FileDownloaded", "SensitivityLabelId": "1f3c"},
        record | {"Operation": "FilePrinted", "SensitivityLabelEventData": {"SensitivityLabelId": "9a2e"}},
    ]
    Path("audit.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert sorted(molehunt.events("audit.jsonl").table["sensitivity_label"]) == ["1f3c", "9a2e"]


def test_report_has_no_name_and_forget_erases_the_facts():
    create_tenant().write_logs()
    write_dates(get_workday(37), "2031-07-19")
    result = run_detect(priority_users=[ACCOUNT], sensitive_paths=["/home/usr005"])
    traces = re.compile(r"(?i)usr005|2031-07-19")
    assert "notice period" in result.report.read_text()
    assert not traces.search(result.report.read_text())
    assert find_files_matching(re.compile("2031-07-19"))
    molehunt.forget("run", user=ACCOUNT)
    assert find_files_matching(traces) == []
    molehunt.detect("logs", "run")
    assert find_files_matching(traces) == []


@pytest.mark.parametrize(("verdict", "expected_days"), [("unsure", [40, 46]), ("harmless", [40])])
def test_review_reopens_an_alert_unless_it_was_judged_harmless(verdict, expected_days):
    tenant = create_tenant(60)
    tenant.write_logs(until=get_workday(42))
    run_detect()
    molehunt.judge("run", USER, get_workday(TRANSFER_DAY), verdict)
    tenant.write_logs()
    write_dates(get_workday(46))
    assert list_alert_days(run_detect()) == list(map(get_workday, expected_days))
