"""Simulated time. A `day` or a `second` is an integer offset from START_TIME, in the user's local time."""

from datetime import date, datetime, timedelta

START_TIME = datetime(2024, 1, 1)  # a Monday
SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 86_400


def to_date(day: int) -> date:
    return START_TIME.date() + timedelta(days=day)


def is_workday(day: int) -> bool:
    """Monday to Friday, except for a public holiday on every seventh Monday."""
    return day % 7 < 5 and day % 49 != 42


def list_workdays(day_count: int) -> list[int]:
    return [day for day in range(day_count) if is_workday(day)]
