from datetime import date, timedelta

import polars as pl
import pytest

from molehunt.events.source_health import MissingPeriod, find_active_period, find_missing_periods, find_silent_sources

MONDAY = date(2024, 1, 1)
WORKDAYS = [MONDAY + timedelta(days=offset) for offset in range(84) if offset % 7 < 5]


def build_volumes(*extra_rows, **days_by_source):
    rows = [(source, day, 100) for source, days in days_by_source.items() for day in days]
    return pl.DataFrame([*rows, *extra_rows], ["source", "day", "events"], orient="row")


@pytest.mark.parametrize("source", ["mail", "logon"])
@pytest.mark.parametrize(
    ("day", "count"),
    [
        (date(1970, 1, 1), 1),
        (date(1970, 1, 1), 10**6),
        (date(2023, 10, 1), 1),
        (date(2024, 6, 3), 1),
        (date(2099, 1, 1), 10**6),
    ],
)
def test_an_outlying_date_changes_no_finding(source, day, count):
    volumes = build_volumes((source, day, count), logon=WORKDAYS, mail=WORKDAYS[:-5])
    assert find_active_period(volumes) == (WORKDAYS[0], WORKDAYS[-1])
    assert find_silent_sources(volumes) == [("mail", WORKDAYS[-6])]
    assert find_missing_periods(volumes) == []


def test_a_week_that_is_missing_from_one_source_or_all_is_found():
    without_week = WORKDAYS[:20] + WORKDAYS[25:]
    first_day, last_day = date(2024, 1, 27), date(2024, 2, 4)
    volumes = build_volumes(("mail", WORKDAYS[22], 1), logon=WORKDAYS, mail=without_week)
    assert find_missing_periods(volumes) == [MissingPeriod(first_day, last_day, ("mail",))]
    volumes = build_volumes(logon=without_week, mail=without_week)
    assert find_missing_periods(volumes) == [MissingPeriod(first_day, last_day, ("logon", "mail"))]


def test_weekends_public_holidays_and_sparse_sources_are_not_missing_periods():
    without_holidays = WORKDAYS[:24] + WORKDAYS[26:]
    assert find_missing_periods(build_volumes(logon=without_holidays, usb=WORKDAYS[::7], once=WORKDAYS[:1])) == []


def test_logs_that_resume_after_months_are_within_the_active_period():
    later_day = WORKDAYS[-1] + timedelta(days=90)
    volumes = build_volumes(logon=[*WORKDAYS, later_day])
    assert find_active_period(volumes) == (WORKDAYS[0], later_day)
    assert [period.last_day for period in find_missing_periods(volumes)] == [later_day - timedelta(days=1)]
