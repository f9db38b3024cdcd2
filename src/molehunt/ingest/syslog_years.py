"""Infers the years of a syslog file whose lines have only a month and a day."""

import calendar
import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from pathlib import Path, PurePath

import polars as pl
from polars import col

from molehunt.core.errors import MolehuntError
from molehunt.formats.blocks import LINE
from molehunt.formats.dates import MONTHS
from molehunt.formats.source import Source
from molehunt.formats.text_lines import LineRecords

DAY_PREFIX = r"^(?:<\d+>)?([A-Z][a-z]{2}) +(\d\d?) "
MIN_ROLLOVER_MONTHS = 6  # a smaller step back is disorder, not a new year
CLOCK_TOLERANCE = timedelta(days=2)  # between the host's clock and the file's date
LEAP_DAY = (2, 29)


def infer_line_years(source: Source, configured_year: int | None) -> tuple[pl.Expr, str | None]:
    """Return each line's year as text, and the assumption made. `configured_year` is the year of the first line.

    Without it, the last line is put in the twelve months up to the date in the file's name, or else up to its
    modification time. A line of 29 February moves the log back to the latest years that have that day.
    """
    days = _read_days(source)
    if not days:
        return pl.lit(None, pl.String), None
    year_offsets = _count_rollovers([month for _, month, _ in days])
    if configured_year:
        first_year, reason = configured_year, "as set"
    else:
        end_date, origin = _find_end_date(source)
        first_year = end_date.year - (days[-1][1:] > (end_date.month, end_date.day)) - year_offsets[-1]
        leap_offset = next(
            (offset for day, offset in zip(days, year_offsets, strict=True) if day[1:] == LEAP_DAY), None
        )
        while leap_offset is not None and not calendar.isleap(first_year + leap_offset):
            first_year -= 1
        reason = f"{origin}{'' if leap_offset is None else ' and its 29 February'}"
        reason += " (set year under [[sources]] in molehunt.toml if not)"
    years = pl.Series([str(first_year + offset) for offset in (0, *year_offsets)])
    first_lines = pl.Series([line for line, _, _ in days], dtype=pl.UInt32)
    index = pl.lit(first_lines).search_sorted(col(LINE), side="right")
    return pl.lit(years).gather(index), f"the year of the first line is {first_year}, {reason}"


def _count_rollovers(months: list[int]) -> list[int]:
    """Return, for each of `months`, the number of years since the first."""
    offsets = [0]
    for previous_month, month in pairwise(months):
        is_new_year = previous_month - month >= MIN_ROLLOVER_MONTHS
        is_late_line = (previous_month, month) == (1, 12)  # written in December, but logged after New Year
        offsets.append(offsets[-1] + is_new_year - is_late_line)
    return offsets


def _read_days(source: Source) -> list[tuple[int, int, int]]:
    """Return the line number, month and day of each line whose day differs from that of the previous line."""
    prefix = col("text").str.head(len("<123>Jan 31 "))
    days: list[tuple[int, int, int]] = []
    # Reading the lines stops at the same error, and reports it.
    with suppress(MolehuntError):
        for batch in LineRecords(source).iter_batches({}):
            changes = batch.parse_rows().select(LINE, prefix).filter(col("text").ne_missing(col("text").shift()))
            matches = changes.select(LINE, col("text").str.extract_groups(DAY_PREFIX).struct.unnest()).drop_nulls()
            is_new_day = pl.struct("1", "2").rle_id().is_first_distinct()
            rows = matches.filter(col("1").str.to_lowercase().is_in(MONTHS), is_new_day).rows()
            days += [(line, MONTHS.index(month.lower()) + 1, int(day)) for line, month, day in rows]
    return days


def _find_end_date(source: Source) -> tuple[date, str]:
    """Return the latest date that the log can reach, and where that date comes from."""
    name = PurePath(source.name).name
    if match := re.search(r"(?<!\d)(20\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?([0-3]\d)(?!\d)", name):
        name_date = date(int(match[1]), int(match[2]), 1) + timedelta(days=int(match[3]) - 1)
        return name_date + CLOCK_TOLERANCE, "from the file's name"
    content = source.content
    modified_time = (
        datetime.fromtimestamp(content.stat().st_mtime, UTC) if isinstance(content, Path) else datetime.now(UTC)
    )
    return modified_time.date() + CLOCK_TOLERANCE, "from the file's last change"
