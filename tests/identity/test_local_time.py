from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from office import Office, format_user_id, get_workday

import molehunt
from molehunt import MolehuntError, Settings

ZONES = ["Australia/Lord_Howe", "America/St_Johns", "Asia/Kathmandu", "Europe/Berlin", "Pacific/Kiritimati", "UTC"]


def write_logons(*moments):
    office = Office()
    for user, moment in moments:
        office.add_event("logon", user, moment.date(), moment.time().isoformat(), "Logon")
    return office.write_logs("logs")


def convert_to_utc(office, get_zone):
    """Interpret the times of `office` in each user's zone, and convert them to UTC."""
    for rows in office.rows.values():
        for row in rows:
            row[0] = row[0].replace(tzinfo=ZoneInfo(get_zone(row[1]))).astimezone(UTC).replace(tzinfo=None)
    return office


@given(st.sampled_from([date(2024, 3, 9), date(2024, 3, 30), date(2024, 4, 5), date(2024, 10, 26)]), st.integers(0, 29))
def test_days_and_hours_agree_with_zoneinfo_around_clock_changes(first, minute):
    start = datetime(first.year, first.month, first.day, 0, minute, tzinfo=UTC)
    moments = [start + timedelta(minutes=30 * step) for step in range(100)]
    users = {
        f"U{index}-{step}": (zone, moment) for index, zone in enumerate(ZONES) for step, moment in enumerate(moments)
    }
    directory = write_logons(*((user, moment) for user, (_, moment) in users.items()))
    (directory / "staff.csv").write_text("user,timezone\n" + "".join(f"{u},{zone}\n" for u, (zone, _) in users.items()))
    local = {user: moment.astimezone(ZoneInfo(zone)) for user, (zone, moment) in users.items()}
    expected = {(user, time.date(), time.hour * 60 + time.minute) for user, time in local.items()}
    assert set(molehunt.features(directory).table.select("user", "day", "first_minute").rows()) == expected


@pytest.mark.parametrize(
    ("heading", "value", "zone"),
    [
        ("timezone", "europe/berlin", "Europe/Berlin"),
        ("Time Zone", "Pacific Standard Time", "America/Los_Angeles"),
        ("timezone", "(GMT-08:00) Pacific Standard Time (America/Los_Angeles)", "America/Los_Angeles"),
        ("timezone", "GMT+01:00 Central European Time (Berlin)", "Europe/Berlin"),
        ("timezone", "UTC+5:30", "UTC+05:30"),
        ("country", "Germany", "Europe/Berlin"),
        ("usageLocation", "US", "Europe/London"),
        ("city", "Sydney", "Australia/Sydney"),
        ("office", "Plant 2", "America/Chicago"),
        ("timezone", "Mars/Olympus", "Europe/London"),
    ],
)
def test_a_zone_comes_from_the_directory_or_else_the_settings(heading, value, zone):
    directory = write_logons(("ann", datetime(2024, 1, 15, 9)))
    (directory / "staff.csv").write_text(f"user,role,{heading}\nann,clerk,{value}\n")
    result = molehunt.events(
        directory, config=Settings(office_zone="Europe/London", zones={"plant 2": "America/Chicago"})
    )
    assert result.table["zone"].to_list() == [zone]
    assert any("not known: Mars/Olympus" in note for note in result.intake.notes) == (value == "Mars/Olympus")


def test_a_users_own_setting_comes_first_and_time_stays_utc():
    directory = write_logons((r"CORP\ann", datetime(2024, 1, 15, 2)))
    (directory / "staff.csv").write_text("user,timezone\nann,Asia/Tokyo\n")
    molehunt.events(directory, "events.csv", config=Settings(zones={"ann": "UTC-03:30"}))
    row = Path("events.csv").read_text().splitlines()[1]
    assert row.startswith("2024-01-15T02:00:00Z,ANN,")
    assert row.endswith(r"CORP\ANN,,UTC-03:30,2024-01-14")


def test_a_later_directory_moves_a_user_from_then_on():
    directory = write_logons(*(("ann", datetime(2024, month, 15, 20)) for month in (1, 3, 4)))
    (directory / "2024-01.csv").write_text("user,timezone\nann,Asia/Tokyo\n")
    (directory / "2024-03.csv").write_text("user,timezone\nann,UTC\n")
    assert [day.day for day in molehunt.events(directory).table["day"]] == [16, 16, 15]


def test_an_unknown_zone_in_the_settings_is_an_error():
    with pytest.raises(MolehuntError, match="'Berln' in the settings is no time zone"):
        molehunt.events(write_logons(("ann", datetime(2024, 1, 15))), config=Settings(office_zone="Berln"))


def test_offices_with_known_zones_get_the_scores_and_reasons_of_one_office():
    def build_office():
        office = Office(people=30, days=62)
        office.add_usb_exfiltration(
            format_user_id(1), 60
        )  # in Sydney that Monday's night is still the week before in UTC
        return office

    zones = {
        format_user_id(index): ("America/Los_Angeles", "Australia/Sydney", "Europe/Berlin")[index % 3]
        for index in range(30)
    }
    utc_run = molehunt.detect(build_office().write_logs("one"), "run-one", config=Settings(threshold=-2))
    multi_zone_run = molehunt.detect(
        convert_to_utc(build_office(), zones.get).write_logs("all"), "run", config=Settings(threshold=-2, zones=zones)
    )
    assert utc_run.alerts.select("user", "day").rows() == [(format_user_id(1), get_workday(60))]
    assert multi_zone_run.scores.equals(utc_run.scores)
    assert multi_zone_run.alerts.equals(utc_run.alerts)
    page = multi_zone_run.report.read_text("utf-8")
    assert "in Australia/Sydney" in page
    assert "<td>01:50:00<td>" in page


def test_a_second_office_and_a_clock_change_raise_no_case_without_zones():
    zones = {format_user_id(index): "Europe/London" for index in range(100)}
    zones |= {
        format_user_id(index): ("America/Los_Angeles", "Australia/Adelaide", "America/Denver")[index % 3]
        for index in range(9)
    }
    result = molehunt.detect(convert_to_utc(Office(people=100, days=75), zones.get).write_logs("logs"), "run")
    assert result.alerts.is_empty()
    assert result.scores["score"].max() < -3
