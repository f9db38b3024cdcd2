import pytest
from office import get_workday
from polars import col
from tenant import Tenant, build_settings, format_account

import molehunt

USER_COUNT = 30
ATTACK_DAY = 30


def detect_campaign(tenant, attacker_count, action, times, **cells):
    """Return the scores of the attackers on ATTACK_DAY."""
    for number in range(attacker_count):
        tenant.add_event(format_account(number), ATTACK_DAY, "11:00", action, times, **cells)
    scores = molehunt.detect(tenant.write_logs(), "run", config=build_settings()).scores
    return scores.filter(col("user") < f"USR{attacker_count:03}", day=get_workday(ATTACK_DAY))["score"]


@pytest.mark.parametrize("attacker_count", [1, 4, 12, USER_COUNT])
def test_a_critical_act_scores_high_however_many_users_do_it_on_one_day(attacker_count):
    scores = detect_campaign(Tenant(USER_COUNT, ATTACK_DAY + 1), attacker_count, "forward", 1, to="me@home.example")
    assert scores.len() == attacker_count
    assert scores.min() > 2


@pytest.mark.parametrize("day_count", [1, 5])
def test_a_critical_act_alerts_on_the_first_day_of_the_logs(day_count):
    tenant = Tenant(USER_COUNT, day_count)
    tenant.add_event(format_account(1), 0, "11:00", "forward", to="me@home.example")
    tenant.add_event(format_account(2), 0, "11:00", "forward", to=format_account(3))
    tenant.add_event(format_account(4), 0, "11:00", "grant")
    alerts = molehunt.detect(tenant.write_logs(), "run", config=build_settings()).alerts
    assert alerts["day", "user"].rows() == [(get_workday(0), "USR001")]


def test_a_campaign_is_not_taken_for_the_start_of_a_log():
    tenant = Tenant(USER_COUNT, ATTACK_DAY + 1)
    tenant.rows = [row for row in tenant.rows if row["action"] == "logon" or row["user"] >= format_account(6)]
    assert detect_campaign(tenant, 6, "forward", 1, to="me@home.example").min() > 2


@pytest.mark.parametrize("action", ["download", "delete"])
@pytest.mark.parametrize(("attacker_count", "is_alerted"), [(6, True), (9, True), (20, False)])
def test_extreme_volumes_are_a_campaign_in_a_few_users_and_a_migration_in_many(action, attacker_count, is_alerted):
    scores = detect_campaign(Tenant(USER_COUNT, ATTACK_DAY + 1), attacker_count, action, 300)
    assert (scores > 0).to_list() == [is_alerted] * attacker_count
