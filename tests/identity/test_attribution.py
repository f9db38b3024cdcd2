from datetime import timedelta

import pytest
from office import MONDAY, Office
from tenant import Tenant, build_settings

import molehunt
from molehunt import Settings


def attribute_usb_event(*logons, event_hour):
    """Return the user of a USB event that has no account. Each logon is (user, hours since Monday, activity)."""
    office = Office()
    for user, hours, activity in (*logons, ("-", event_hour, "Connect")):
        log = "device" if activity == "Connect" else "logon"
        office.add_event(log, user, MONDAY + timedelta(days=hours // 24), f"{hours % 24:02}:00", activity, pc="PC")
    office.add_event("logon", "elsewhere", 0, "00:00", "Logon")
    return molehunt.events(office.write_logs("logs")).table.filter(kind="device").select("user", "attributed").row(0)


@pytest.mark.parametrize(
    ("logons", "event_hour", "user"),
    [
        ([("ann", 9, "Logon")], 10, "ANN"),
        ([("ann", 9, "Logon")], 8, None),
        ([("ann", 9, "Logon")], 24 * 7 + 8, "ANN"),
        ([("ann", 9, "Logon")], 24 * 7 + 10, None),
        ([("ann", 9, "Logon"), ("ann", 12, "Logoff")], 13, None),
        ([("ann", 9, "Logon"), (r"CORP\ann", 10, "Logon")], 11, "ANN"),
        ([("ann", 9, "Logon"), ("ann", 12, "Logoff"), ("bob", 12, "Logon")], 13, "BOB"),
        ([("ann", 9, "Logon"), ("bob", 10, "Logon")], 11, None),
        ([("ann", 9, "Logon"), ("bob", 10, "Logon"), ("bob", 11, "Logoff")], 12, "ANN"),
        ([("ann", 9, "Logon"), ("bob", 33, "Logon")], 34, "BOB"),
        ([("ann", 9, "Logon"), ("svc-backup", 10, "Logon")], 11, "ANN"),
    ],
)
def test_an_event_goes_to_the_one_user_at_its_machine(logons, event_hour, user):
    assert attribute_usb_event(*logons, event_hour=event_hour) == (user, "machine" if user else None)


def test_attributed_events_are_scored_counted_and_marked_in_the_report():
    office = Office(people=30, days=45)
    office.add_usb_exfiltration("USR003", 44)
    for row in office.rows["device"] + office.rows["file"]:
        row[1] = "-"
    office.add_event("device", "-", 44, "23:00", "Connect", pc="PC-USR003")
    result = molehunt.detect(office.write_logs("logs"), "run", config=Settings(threshold=-3))
    assert result.alerts["user"].to_list() == ["USR003"]
    assert "Connected a USB drive 4 times" in result.alerts["reasons"][0]
    page = result.report.read_text("utf-8")
    assert "they were logged on at this machine" in page
    assert "logged on at their machine or address: 17." in page
    assert "Events with no user: 1." in page


@pytest.mark.parametrize(
    ("logons", "user"),
    [
        ([("ann", "09:00", "logon", {})], "ANN"),
        ([("ann", "09:00", "logon", {"background": True}), ("ann", "09:01", "logoff", {"background": True})], "ANN"),
        ([("ann", "09:00", "logon", {}), ("ann", "12:00", "logoff", {})], None),
        ([("ann", "00:30", "logon", {})], None),
        ([("ann", "09:00", "logon", {"outcome": "failure"})], None),
        ([("ann", "09:00", "logon", {}), ("bob", "10:00", "logon", {})], None),
        ([("ann", "00:30", "logon", {}), ("bob", "10:00", "logon", {})], "BOB"),
    ],
)
def test_an_event_goes_to_the_one_user_at_its_address(logons, user):
    tenant = Tenant()
    for name, time, action, cells in logons:
        tenant.add_event(name, 0, time, action, address="10.0.0.7", **cells)
    tenant.add_event(None, 0, "13:00", "visit", address="10.0.0.7", url="https://site.example/")
    visits = molehunt.events(tenant.write_logs(), config=build_settings()).table.filter(kind="web")
    assert visits.select("user", "attributed").rows() == [(user, "address" if user else None)]


def test_a_network_logon_does_not_put_someone_at_the_machine():
    tenant = Tenant()
    tenant.add_event("ann", 0, "09:00", "logon", machine="SERVER", background=True)
    tenant.add_event(None, 0, "10:00", "visit", machine="SERVER", url="https://site.example/")
    assert molehunt.events(tenant.write_logs(), config=build_settings()).table["user"].to_list() == ["ANN", None]
