import re

import pytest
from tenant import Tenant, build_settings, format_account

import molehunt

DAY = 40


def read_event_rows(tenant):
    """Return the rows of the only alert's event table in the report."""
    result = molehunt.detect(tenant.write_logs(), "run", config=build_settings(), names=True)
    assert result.alerts.height == 1
    table = re.search(r'<table class="events">.*?<tbody>(.*?)</tbody>', result.report.read_text("utf-8"), re.DOTALL)
    return table[1].split("<tr")[1:]


def count_omitted_events(rows):
    return sum(int(match[1].replace(",", "")) for row in rows if (match := re.search(r"([\d,]+) events? omitted", row)))


def count_day_events(tenant):
    return sum(row["user"] == format_account(1) and row["time"].startswith("2024-03-11") for row in tenant.rows)


@pytest.mark.parametrize("intrusion_hour", ["07", "11", "20"])
def test_an_intruders_events_survive_the_limit_before_during_or_after_a_busy_morning(intrusion_hour):
    tenant = Tenant(30, 45)
    user = format_account(1)
    for day in range(45):
        for clock in ("09:00", "10:00", "11:06", "12:00"):
            tenant.add_event(user, day, clock, "open", 50, address="192.0.2.1", country="GB")
    intruder = {"address": "203.0.113.9", "country": "BR"}
    tenant.add_event(user, DAY, f"{intrusion_hour}:00", "logon", 8, "failure", application="Shell", **intruder)
    tenant.add_event(user, DAY, f"{intrusion_hour}:05", "logon", application="Shell", **intruder)
    tenant.add_event(user, DAY, f"{intrusion_hour}:40", "open", 30, **intruder)
    tenant.add_event(user, DAY, f"{intrusion_hour}:50", "delete", **intruder)
    rows = read_event_rows(tenant)
    assert sum("203.0.113.9" in row for row in rows) == 40
    assert sum("omitted" not in row for row in rows) == 100
    assert count_omitted_events(rows) == count_day_events(tenant) - 100


def test_a_reason_with_too_many_events_keeps_its_first_and_last_and_hides_no_other_reason():
    tenant = Tenant(30, 45)
    user = format_account(1)
    for clock in ("06:00", "12:00", "19:00"):
        tenant.add_event(user, DAY, clock, "download", 300)
    tenant.add_event(user, DAY, "13:00", "forward", to="me@home.example")
    rows = read_event_rows(tenant)
    assert "06:00:00" in rows[0]
    assert "19:00:59" in rows[-1]
    assert sum("cloud forward" in row for row in rows) == 1
    assert count_omitted_events(rows) == count_day_events(tenant) - 100
    assert any("behind a reason" in row for row in rows if "omitted" in row)
