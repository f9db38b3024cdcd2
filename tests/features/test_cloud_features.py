from datetime import timedelta

import pytest
from office import get_workday, write_directory
from tenant import Tenant, build_settings, format_account

import molehunt

ANN, TODAY = format_account(0), 15


@pytest.fixture
def tenant():
    return Tenant(people=5, days=TODAY)


def build_user_table(tenant, kind="day"):
    return molehunt.features(tenant.write_logs(), kind=kind, config=build_settings()).table.filter(user="USR000")


def get_today_features(tenant, *features):
    return build_user_table(tenant).filter(day=get_workday(TODAY)).select(features).row(0)


def test_background_and_failed_sign_ins_are_not_activity(tenant):
    saturday = get_workday(4) + timedelta(days=1)
    before = build_user_table(tenant), build_user_table(tenant, "session")
    for day in (saturday, get_workday(7)):
        tenant.add_event(ANN, day, "03:00", "logon", 5, background=True, country="BR", application="Phone")
        tenant.add_event(ANN, day, "04:00", "logon", 9, "failure", country="BR")
        tenant.add_event(ANN, day, "05:00", "download", 500, background=True)
    assert build_user_table(tenant).equals(before[0])
    assert build_user_table(tenant, "session").equals(before[1])


def test_a_sign_in_begins_a_session_though_it_names_no_machine(tenant):
    tenant.add_event(ANN, TODAY, "09:00", "logon")
    tenant.add_event(ANN, TODAY, "10:00", "download", 7)
    assert build_user_table(tenant, "session").select("machine", "logons", "cloud_downloads").row(-1) == (None, 1, 7)


def test_failures_count_only_in_the_hour_before_a_success(tenant):
    for time_of_day, times in (("06:30", 2), ("08:30", 3), ("09:10", 4)):
        tenant.add_event(ANN, TODAY, time_of_day, "logon", times, "failure", country="GB")
    tenant.add_event(ANN, TODAY, "09:00", "logon", country="GB")
    assert get_today_features(tenant, "failures_before_success", "logons", "first_minute", "new_country_failures") == (
        3,
        1,
        540,
        0,
    )


@pytest.mark.parametrize(("failures", "counted"), [(4, 0), (5, 5)])
def test_a_few_failures_from_a_new_country_are_not_password_guessing(tenant, failures, counted):
    tenant.add_event(ANN, TODAY, "09:00", "logon", failures, "failure", country="BR")
    tenant.add_event(ANN, TODAY, "09:10", "logon", country="BR")
    assert get_today_features(tenant, "failures_before_success", "new_country_failures") == (failures, counted)


def test_a_country_or_application_is_new_once_and_only_after_the_warmup_period(tenant):
    tenant.add_event(ANN, 3, "10:00", "logon", country="FR", application="Chat")
    for number in (1, 2, 3):
        tenant.add_event(format_account(number), 12, "10:00", "logon", country="DE", application="Wiki")
    for day in (TODAY, TODAY + 1):
        for country, application in (("FR", "Chat"), ("DE", "Wiki"), ("BR", "Shell")):
            tenant.add_event(ANN, day, "10:00", "logon", country=country, application=application)
    features = "new_country_logons", "obscure_country_logons", "new_applications", "obscure_applications"
    assert get_today_features(tenant, *features) == (2, 1, 2, 1)
    assert build_user_table(tenant).select(features).sum().row(0) == (2, 1, 2, 1)


def test_recipients_are_classified_with_no_mail_log_or_directory(tenant):
    tenant.add_event(ANN, 2, "10:00", "share", to="known@client.example")
    for to in ("bob@eu.corp.example", "known@client.example", "bob@corp.example;new@home.example", "anyone", None):
        tenant.add_event(ANN, TODAY, "10:00", "share", to=to)
    for to in ("bob@corp.example", "me@home.example"):
        tenant.add_event(ANN, TODAY, "10:00", "forward", to=to)
    assert get_today_features(tenant, "shares", "outside_shares", "new_outside_shares", "anonymous_links") == (
        5,
        3,
        1,
        1,
    )
    assert get_today_features(tenant, "forwarding_rules", "outside_forwarding") == (2, 1)


def test_refused_acts_count_only_as_refusals(tenant):
    for action in ("download", "delete", "grant"):
        tenant.add_event(ANN, TODAY, "10:00", action, 2)
        tenant.add_event(ANN, TODAY, "10:00", action, 3, "failure")
    assert get_today_features(tenant, "cloud_downloads", "cloud_deletes", "grants", "cloud_refusals") == (2, 2, 2, 9)


def test_first_grants_count_only_after_the_warmup_period(tenant):
    tenant.add_event(format_account(1), 2, "10:00", "grant")
    for day in (TODAY, TODAY + 1):
        for user in (ANN, format_account(1)):
            tenant.add_event(user, day, "10:00", "grant")
    days = molehunt.features(tenant.write_logs(), config=build_settings()).table
    assert days.filter(first_grants=1).select("user", "day").rows() == [("USR000", get_workday(TODAY))]


def test_an_administrators_first_grant_is_not_a_first_grant(tenant):
    for number in (0, 1):
        tenant.add_event(format_account(number), TODAY, "10:00", "grant")
    write_directory("logs/staff.csv", ("A A", "USR000", "Buyer", ""), ("B B", "USR001", "IT Admin", ""))
    days = molehunt.features(tenant.write_logs(), config=build_settings()).table
    assert days.filter(first_grants=1)["user"].to_list() == ["USR000"]
