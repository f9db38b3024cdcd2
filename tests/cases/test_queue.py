import re
from pathlib import Path

import pytest
from office import Office, get_workday
from polars.testing import assert_frame_equal
from tenant import ACTIONS, COLUMNS, Tenant, build_settings, format_account

import molehunt

USER_COUNT = 30
DAY_COUNT = 45
LAST_DAY = DAY_COUNT - 1


@pytest.fixture
def tenant():
    return Tenant(USER_COUNT, DAY_COUNT)


def run_detection(tenant, output_directory="run", **options):
    return molehunt.detect(tenant.write_logs(), output_directory, config=build_settings(), names=True, **options)


def list_alerts(result):
    return result.alerts.select("user", "day").rows()


def add_downloads(tenant, user_number, day, count):
    tenant.add_event(format_account(user_number), day, "11:00", "download", count)


def add_deletions(tenant, user_number, day, count):
    tenant.add_event(format_account(user_number), day, "11:00", "delete", count)


def add_forwarding_rule(tenant, user_number, day):
    tenant.add_event(format_account(user_number), day, "11:00", "forward", to="me@home.example")


FIRST_ACTS = {
    "few downloads": lambda tenant, day: add_downloads(tenant, 1, day, 40),
    "many downloads": lambda tenant, day: add_downloads(tenant, 1, day, 150),
    "links": lambda tenant, day: tenant.add_event(format_account(1), day, "11:00", "share", 15, to="anyone"),
    "forwarding": lambda tenant, day: add_forwarding_rule(tenant, 1, day),
}


@pytest.mark.parametrize("first_act", FIRST_ACTS)
def test_an_open_case_alerts_again_for_a_mass_download(tenant, first_act):
    FIRST_ACTS[first_act](tenant, 35)
    add_downloads(tenant, 1, 39, 2000)
    result = run_detection(tenant)
    assert list_alerts(result) == [("USR001", get_workday(35)), ("USR001", get_workday(39))]
    assert re.match(r"Downloaded 2,00\d files", result.alerts["reasons"][1])


def test_an_open_case_alerts_again_for_a_critical_act_in_the_same_log(tenant):
    add_downloads(tenant, 1, 35, 2000)
    add_forwarding_rule(tenant, 1, 39)
    assert list_alerts(run_detection(tenant)) == [("USR001", get_workday(35)), ("USR001", get_workday(39))]


def test_a_gradual_escalation_alerts_again_although_no_step_is_large(tenant):
    for step in range(8):
        add_downloads(tenant, 1, 35 + step, int(60 * 1.6**step))
    days = run_detection(tenant).alerts["day"]
    assert days[0] == get_workday(35)
    assert 1 < len(days) < 5


def test_a_larger_value_alerts_again_although_its_surprisal_has_saturated():
    office = Office(30, 50)
    office.add_usb_exfiltration("USR001", 40)
    for hour in range(3, 6):
        office.add_usb_activity("USR001", 44, times=1, files=50, hour=hour, name=f"plan{hour}.docx")
    result = molehunt.detect(office.write_logs("logs"), "run")
    assert list_alerts(result) == [("USR001", get_workday(40)), ("USR001", get_workday(44))]


def test_repeated_behaviour_raises_no_further_alert_but_is_shown_in_its_case(tenant):
    for day, count in ((35, 300), (36, 200), (39, 400)):
        add_downloads(tenant, 1, day, count)
    result = run_detection(tenant)
    assert list_alerts(result) == [("USR001", get_workday(35))]
    assert result.deferred.is_empty()
    report = result.report.read_text("utf-8")
    assert re.search(rf"{get_workday(36)}.*Downloaded 20\d files", report)
    assert re.search(rf"{get_workday(39)}.*Downloaded 40\d files", report)


def add_four_attacks(tenant):
    for user_number in (1, 2, 3):
        add_deletions(tenant, user_number, LAST_DAY, 200 * user_number)
    add_forwarding_rule(tenant, 4, LAST_DAY)


def test_the_default_budget_defers_nothing_critical_or_far_above_the_threshold(tenant):
    add_four_attacks(tenant)
    result = run_detection(tenant)
    assert sorted(list_alerts(result)) == [(f"USR00{number}", get_workday(LAST_DAY)) for number in (1, 2, 3, 4)]
    assert result.deferred.is_empty()


def test_the_default_budget_defers_a_marginal_score_unless_it_is_critical(tenant):
    add_downloads(tenant, 1, 40, 3000)
    add_downloads(tenant, 2, 40, 60)
    add_forwarding_rule(tenant, 3, 40)
    scores = dict(run_detection(tenant).scores.filter(day=get_workday(40)).select("user", "score").rows())

    def find_alert_day(user):
        settings = build_settings(threshold=scores[user] - 0.1)
        return molehunt.detect("logs", f"run-{user}", config=settings).alerts.filter(user=user)["day"].item()

    assert find_alert_day("USR002") == get_workday(41)
    assert find_alert_day("USR003") == get_workday(40)


def test_an_explicit_budget_is_a_hard_limit_and_lists_what_it_defers(tenant, command):
    add_four_attacks(tenant)
    result = run_detection(tenant, budget=1)
    assert result.alerts.height == 1
    assert {*result.alerts["user"], *result.deferred["user"]} == {"USR001", "USR002", "USR003", "USR004"}
    columns = ", ".join(f'{name} = "{name}"' for name in COLUMNS)
    actions = ", ".join(f'{name} = "{event_type}"' for name, event_type in ACTIONS.items())
    Path("molehunt.toml").write_text(f"[[sources]]\ncolumns = {{ {columns} }}\nactions = {{ {actions} }}")
    output = command("detect", "logs", "--out", "run", "--budget", 1, "--names").out
    for user, reason in result.deferred.select("user", "reason").rows():
        assert re.match(r"Deleted \d+ items|Set 1 rule to forward", reason)
        assert re.search(f"{user}.*{reason}", output)
        assert re.search(f"{user}.*{reason}", result.report.read_text("utf-8"))


def test_deferred_users_appear_under_pseudonyms_by_default(tenant):
    add_four_attacks(tenant)
    result = molehunt.detect(tenant.write_logs(), "run", config=build_settings(), budget=1)
    report = result.report.read_text("utf-8")
    assert all(result.shown_as[user] in report and user not in report for user in result.deferred["user"])


def test_a_budget_queues_a_severe_escalation_before_a_marginal_new_case(tenant):
    add_downloads(tenant, 1, 35, 40)
    add_downloads(tenant, 1, 39, 2000)
    add_downloads(tenant, 2, 39, 40)
    assert run_detection(tenant, budget=1).alerts.filter(day=get_workday(39))["user"].to_list() == ["USR001"]


def test_a_larger_budget_does_not_repeat_a_deferred_alert(tenant):
    for user_number in (1, 2):
        add_deletions(tenant, user_number, 40, 300)
    alerts = run_detection(tenant, budget=1).alerts
    assert alerts["day"].to_list() == [get_workday(40), get_workday(41)]
    assert_frame_equal(run_detection(tenant, budget=5).alerts, alerts)


@pytest.mark.parametrize("budget", [None, 1])
def test_daily_runs_escalate_and_defer_as_one_run_does(tenant, budget):
    for user_number, day, count in ((1, 38, 60), (2, 40, 300), (3, 40, 400), (1, 40, 2000), (2, 41, 350)):
        add_downloads(tenant, user_number, day, count)
    for day in (39, 41, 42, DAY_COUNT):
        daily = molehunt.detect(
            tenant.write_logs(until=get_workday(day)), "daily", config=build_settings(), budget=budget
        )
    assert daily.alerts.height == 4
    assert_frame_equal(daily.alerts, run_detection(tenant, budget=budget).alerts)
