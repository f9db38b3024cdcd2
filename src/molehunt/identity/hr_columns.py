"""Reads the HR columns of a user directory file. A value that is ambiguous or inconsistent is reported and not used."""

import re
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import PurePath

import polars as pl
from polars import col

from molehunt.core.settings import DateOrder
from molehunt.formats.cells import strip_cell
from molehunt.formats.dates import DateFormat

DATE_COLUMNS = ("hire_date", "notice_date", "termination_date", "leave_start", "leave_end")
HR_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(DATE_COLUMNS, pl.Date()),
        "status": pl.String(),  # a key of STATUS_PATTERNS
        "export_date": pl.Date(),  # null if the file's name has no date
        "feed": pl.UInt32(),  # equal for the successive exports of one report; null for a file without HR columns
    }
)
# Normalised as in user_directory.HEADERS. docs/people.md lists them.
HR_HEADERS = {
    "hire_date": "rehiredate mostrecenthiredate hiredate employeehiredate dateofhire datehired hiredon joindate "
    "joiningdate dateofjoining datejoined employmentstartdate originalhiredate",
    "notice_date": "noticedate dateofnotice noticegiven noticegivendate noticegivenon noticereceived "
    "noticereceiveddate resignationdate dateofresignation resignationsubmitteddate resignedon",
    "termination_date": "terminationdate dateoftermination dateterminated terminatedon termdate "
    "terminationeffectivedate employeeleavedatetime employmentenddate separationdate exitdate leavingdate "
    "dateofleaving departuredate lastworkingdate lastworkingday lastdayofwork lastdayworked lastday",
    "leave_start": "leavestart leavestartdate leavefrom firstdayofleave leaveofabsencestart leaveofabsencestartdate "
    "loastart loastartdate absencestart absencestartdate",
    "leave_end": "leaveend leaveenddate leaveto leaveuntil lastdayofleave leaveofabsenceend leaveofabsenceenddate "
    "loaend loaenddate absenceend absenceenddate",
    "return_date": "returndate returntoworkdate leavereturndate expectedreturndate",
    "status": "employmentstatus employeestatus workerstatus accountstatus status",
    "enabled": "accountenabled enabled active isactive activestatus",
    "disabled": "accountdisabled disabled suspended blockcredential signinblocked",
    # The meaning of the following depends on the file's other columns.
    "start_date": "startdate",
    "end_date": "enddate",
    "leave_date": "leavedate",
    "leave_type": "leavetype absencetype timeofftype leavereason",
}
IDENTIFYING_ATTRIBUTES = (*DATE_COLUMNS, "leave_date", "leave_type", "enabled", "disabled")
STATUS_PATTERNS = {
    "terminated": r"terminated|separated|former|left|leaver|retired|dismissed",
    "disabled": r"disabled|inactive|suspended|deactivated|deprovisioned|blocked|archived|deleted",
    "leave": r"(on |paid |unpaid )?leave( of absence)?|loa",
    "active": r"active|enabled|employed|current",
}
# What exports write for "no date": words, zeros, and the limits of their date types.
NO_DATE = r"(?i)^(-+|n/?a|none|null|never|tb[cd]|[0./: -]+)$|(^|\D)(9999|4712|0001|1601|1753|1899|1900)(\D|1231|$)"
COMPACT_DATE = r"^(\d{4})(\d\d)(\d\d)(?:\d{6}(?:\.\d+)?Z?)?$"
FILE_NAME_DAY = re.compile(r"(?<!\d)((?:19|2[01])\d\d)[-_. ]?(\d\d)[-_. ]?(\d\d)(?:\d{4}|\d{6})?(?!\d)")
DATE_ORDERS: tuple[DateOrder, ...] = ("day-first", "month-first")
MAX_LISTED_LINES = 5


def parse_export_date(path: str, effective_date: date | None) -> date | None:
    """Return the day in the file's name, or else `effective_date`."""
    if match := FILE_NAME_DAY.search(PurePath(path).name):
        with suppress(ValueError):
            return date(*map(int, match.groups()))
    return effective_date


def read_hr_columns(
    rows: pl.DataFrame, columns: Mapping[str, Sequence[str]], export_date: date | None, date_order: DateOrder | None
) -> tuple[pl.DataFrame, list[str]]:
    """Return HR_SCHEMA for each of `rows`, and a note on each problem. No note quotes a cell, which is personal data.

    `columns` has the file's columns for each key of HR_HEADERS, and `rows` has their `line`.
    """
    if not any(columns.values()):
        return HR_SCHEMA.to_frame().clear(rows.height), []
    columns, notes = _resolve_generic_columns(columns)
    texts = rows.select(
        "line",
        *(_select_date_text(columns[name]).alias(name) for name in (*DATE_COLUMNS, "return_date")),
        status=_select_status(columns),
    )
    dates, date_notes = _parse_dates(texts, date_order)
    entries, order_notes = _drop_inconsistent_dates(dates)
    notes += date_notes + order_notes
    if export_date is None:
        is_undated = (col("status") != "active") & col("termination_date").is_null() & col("leave_start").is_null()
        problem = "a status other than active is not used, as neither the row nor the file's name dates it"
        notes += _describe_rows(entries.filter(is_undated), problem)
    feed = zlib.crc32(repr((sorted(columns.items()), export_date is None)).encode())
    entries = entries.with_columns(export_date=pl.lit(export_date, pl.Date), feed=pl.lit(feed, pl.UInt32))
    return entries.select(HR_SCHEMA.names()), notes


def _resolve_generic_columns(columns: Mapping[str, Sequence[str]]) -> tuple[dict[str, Sequence[str]], list[str]]:
    """Assign Start Date, End Date and Leave Date to the dates that they mean in this file."""
    resolved = dict(columns)
    has_employment_columns = any(columns[name] for name in ("hire_date", "termination_date", "leave_start"))
    is_absence_report = columns["leave_type"] and not has_employment_columns
    start, end = ("leave_start", "leave_end") if is_absence_report else ("hire_date", "termination_date")
    resolved[start] = columns[start] or columns["start_date"]
    resolved[end] = columns[end] or columns["end_date"]
    if not columns["leave_date"] or resolved["leave_start"]:
        return resolved, []
    if any(resolved[name] for name in ("termination_date", "leave_end", "return_date", "leave_type")):
        return resolved | {"leave_start": columns["leave_date"]}, []
    return resolved, ["the column Leave Date is ambiguous and not used: rename it Termination Date or Leave Start"]


def _select_date_text(columns: Sequence[str]) -> pl.Expr:
    texts = (pl.when(~strip_cell(name).str.contains(NO_DATE)).then(strip_cell(name)) for name in columns)
    return pl.coalesce(*texts, pl.lit(None, pl.String)).str.replace(COMPACT_DATE, "$1-$2-$3")


def _select_status(columns: Mapping[str, Sequence[str]]) -> pl.Expr:
    """Return the first key of STATUS_PATTERNS that any column gives."""
    patterns = [(status, "status", pattern) for status, pattern in STATUS_PATTERNS.items()]
    patterns.insert(1, ("disabled", "enabled", "false|no|n|0|inactive"))
    patterns.insert(1, ("disabled", "disabled", "true|yes|y|1"))
    statuses = (
        pl.when(strip_cell(name).str.contains(f"(?i)^({pattern})$")).then(pl.lit(status))
        for status, attribute, pattern in patterns
        for name in columns[attribute]
    )
    return pl.coalesce(*statuses, pl.lit(None, pl.String))


def _parse_dates(texts: pl.DataFrame, date_order: DateOrder | None) -> tuple[pl.DataFrame, list[str]]:
    """Parse the date columns of `texts` in the day-month order that the file proves, or else in `date_order`."""
    names = (*DATE_COLUMNS, "return_date")
    values = pl.concat([texts[name] for name in names]).drop_nulls().unique()
    parsed = pl.DataFrame({order: DateFormat(order).parse_dates(values) for order in DATE_ORDERS})
    any_order = pl.coalesce(DATE_ORDERS)
    proven_orders = [order for order in DATE_ORDERS if parsed[order].count() > parsed.drop_nulls().height]
    order = proven_orders[0] if len(proven_orders) == 1 else date_order
    is_ambiguous = (col("day-first") != col("month-first")).fill_null(False)
    dates = parsed.select(pl.when(is_ambiguous).then(order).otherwise(any_order)).to_series()
    problems = {
        "is ambiguous and not used: write it as year-month-day, or set date_order in molehunt.toml": (
            parsed.select(is_ambiguous).to_series() & dates.is_null()
        ),
        "is not a date": parsed.select(any_order.is_null()).to_series(),
    }
    notes = [
        note
        for problem, mask in problems.items()
        for name in names
        for note in _describe_rows(
            texts.filter(col(name).is_in(values.filter(mask).implode())), f"the {_format_name(name)} {problem}"
        )
    ]
    has_end_text = pl.any_horizontal(col("leave_end", "return_date").is_not_null())
    entries = texts.with_columns(
        col(names).replace_strict(values, dates, default=None, return_dtype=pl.Date), has_end_text=has_end_text
    )
    entries = entries.with_columns(leave_end=pl.coalesce("leave_end", col("return_date").dt.offset_by("-1d")))
    # A leave whose end is unusable would otherwise never end.
    has_usable_end = col("leave_end").is_not_null() | ~col("has_end_text")
    return entries.with_columns(pl.when(has_usable_end).then("leave_start")), notes


def _drop_inconsistent_dates(entries: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    # Each is (the earlier date, the later date, the dates that are dropped if the two are in the wrong order).
    constraints = (
        ("hire_date", "termination_date", ["termination_date"]),
        ("hire_date", "notice_date", ["notice_date"]),
        ("hire_date", "leave_start", ["leave_start", "leave_end"]),
        ("notice_date", "termination_date", ["notice_date"]),
        ("leave_start", "leave_end", ["leave_start", "leave_end"]),
    )
    notes = []
    for earlier, later, dropped in constraints:
        is_inconsistent = (col(later) < col(earlier)).fill_null(False)
        problem = f"the {_format_name(later)} is before the {_format_name(earlier)}"
        notes += _describe_rows(
            entries.filter(is_inconsistent), f"{problem}, so the {_format_name(dropped[0])} is not used"
        )
        entries = entries.with_columns(pl.when(~is_inconsistent).then(name) for name in dropped)
    return entries, notes


def _describe_rows(rows: pl.DataFrame, problem: str) -> list[str]:
    """Return one note with the lines of `rows`, or none if there are no rows."""
    lines = ", ".join(map(str, rows["line"].sort().head(MAX_LISTED_LINES)))
    omitted = f" and {rows.height - MAX_LISTED_LINES:,} more" if rows.height > MAX_LISTED_LINES else ""
    return [f"line{'s' * (rows.height > 1)} {lines}{omitted}: {problem}"] if rows.height else []


def _format_name(column: str) -> str:
    return column.replace("_", " ")
