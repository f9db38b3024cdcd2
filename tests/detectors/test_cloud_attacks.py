import re

import polars as pl
import pytest
from office import get_workday
from tenant import Tenant, build_settings, format_account

import molehunt

USER_COUNT, DAY_COUNT = 30, 45


def guess_password(tenant, user, day):
    tenant.add_event(
        user, day, "11:00", "logon", 8, "failure", country="BR", application="Shell", address="203.0.113.9"
    )
    tenant.add_event(user, day, "11:05", "logon", country="BR", application="Shell", address="203.0.113.9")


def build_attack(action, times, **cells):
    return lambda tenant, user, day: tenant.add_event(user, day, "11:00", action, times, **cells)


ATTACKS = {
    r"Downloaded 1\d\d files from the cloud": build_attack("download", 100),
    r"Deleted 10\d items in the cloud": build_attack("delete", 100),
    r"Shared 3\d items with outsiders": build_attack("share", 30, to="me@home.example"),
    r"Made 15 links that anyone can open": build_attack("share", 15, to="anyone"),
    r"Set 1 rule to forward mail to an outsider, at 11:00; never before": build_attack(
        "forward", 1, to="me@home.example"
    ),
    r"Granted a privilege once": build_attack("grant", 1),
    r"Failed to log on 8 times from a new country": guess_password,
}


@pytest.fixture(scope="module")
def attacked(tmp_path_factory):
    """Each attack is by its own user, on its own day."""
    tenant, directory = Tenant(USER_COUNT, DAY_COUNT), tmp_path_factory.mktemp("attacked")
    for number, attack in enumerate(ATTACKS.values()):
        attack(tenant, format_account(number), 30 + 2 * number)
    return tenant, molehunt.detect(tenant.write_logs(directory / "logs"), directory / "run", config=build_settings())


@pytest.mark.parametrize(("number", "reason"), list(enumerate(ATTACKS)))
def test_one_act_is_enough_in_a_small_organisation(attacked, number, reason):
    alerts = attacked[1].alerts.filter(user=f"USR{number:03}")
    assert alerts["day"].to_list() == [get_workday(30 + 2 * number)]
    assert re.search(reason, alerts["reasons"][0])


def test_no_other_user_is_alerted_and_later_days_change_nothing(attacked):
    tenant, full_run = attacked
    assert full_run.alerts.height == len(ATTACKS)
    early = molehunt.detect(tenant.write_logs(until=get_workday(37)), "run", config=build_settings())
    assert early.scores.equals(full_run.scores.head(early.scores.height))


def test_runs_that_add_days_give_what_one_run_gives(attacked):
    tenant, full_run = attacked
    for day in (12, 31, 35, 39, 41, DAY_COUNT):
        added = molehunt.detect(tenant.write_logs(until=get_workday(day)), "run", config=build_settings())
    assert added.scores.equals(full_run.scores)
    assert added.alerts.equals(full_run.alerts)


def test_labels_may_name_any_account_of_a_user(attacked):
    labels = pl.DataFrame({"user": [format_account(0), r"CORP\usr001"], "day": [get_workday(30), get_workday(32)]})
    assert molehunt.evaluate(attacked[1].folder, labels).quality.caught == 2


def test_the_report_shows_cloud_events_without_accounts_or_addresses(attacked):
    page = attacked[1].report.read_text("utf-8")
    assert not re.search(r"(?i)usr0\d\d|203\.0\.113|\bme@", page)
    assert all(text in page for text in ("<em>failed</em>", "in Shell · from BR", "<td>ip-", "to anyone"))


def test_a_low_and_slow_transfer_alerts_although_no_day_reaches_the_bulk_threshold():
    tenant = Tenant(USER_COUNT, DAY_COUNT)
    for number, day in ((0, 32), (2, 33), (3, 30), (4, 34)):
        tenant.add_event(format_account(number), day, "10:00", "download", 14)
    for day in range(36, 42):
        tenant.add_event(format_account(1), day, "10:00", "download", 14)
    assert set(molehunt.detect(tenant.write_logs(), "run", config=build_settings()).alerts["user"]) == {"USR001"}


def test_benign_scenarios_raise_no_case():
    tenant = Tenant(USER_COUNT, DAY_COUNT)
    for day in range(0, DAY_COUNT, 5):
        tenant.add_event(format_account(0), day, "10:00", "download", 100 + day)
        tenant.add_event(format_account(1), day, "10:00", "grant")
    tenant.add_event(format_account(2), 35, "10:00", "download", 900, background=True)
    tenant.add_event(format_account(3), 36, "10:00", "forward", to=format_account(4))
    tenant.add_event(format_account(5), 37, "07:55", "logon", 7, "failure", country="GB")
    tenant.add_event(format_account(5), 37, "08:00", "logon", country="GB")
    tenant.add_event(format_account(6), 38, "09:00", "logon", 2, country="FR", application="Mail")
    for number in range(USER_COUNT):  # a new application, and then a move to new storage
        tenant.add_event(format_account(number), 39, "10:00", "logon", country="GB", application="Wiki")
        tenant.add_event(format_account(number), 41, "10:00", "download", 120)
    assert molehunt.detect(tenant.write_logs(), "run", config=build_settings()).alerts.rows() == []
