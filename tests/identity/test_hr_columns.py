"""The HR columns of a directory file, and the periods that they give."""

from datetime import date
from pathlib import Path

import pytest

from molehunt import Settings
from molehunt.core.detector_config import HrConfig
from molehunt.identity.hr_context import build_hr_periods, select_reviews
from molehunt.ingest.discovery import find_sources
from molehunt.ingest.loader import read_logs

LOGON = "id,date,user,pc,activity\n1,01/25/2024 08:00:00,ANN,PC-1,Logon\n"


def read_periods(files, **settings):
    """Return the periods, and the text of the summary."""
    Path("logs").mkdir()
    for name, text in {"logon.csv": LOGON, **files}.items():
        Path("logs", name).write_text(text + "\n")
    ingested = read_logs(find_sources(["logs"], ()), Path("events"), Settings(**settings))
    return build_hr_periods(ingested.view.user_directory, HrConfig()), "\n".join(ingested.summary.format_lines(10))


def list_intervals(periods, period_type):
    rows = periods.filter(user="ANN", type=period_type).select("known_from", "end").rows()
    return [(str(start), None if end.year == 9999 else str(end)) for start, end in rows]


@pytest.mark.parametrize(
    "text",
    [
        "User,Termination Date\nann,2024-03-04",
        "userPrincipalName,employeeLeaveDateTime\nann,2024-03-04T23:59:59Z",
        "Leavers\n\nUSERNAME;LAST WORKING DAY\nAnn; 4 March 2024 ",
        "User,Hire Date,Exit Date\nann,25/01/2020,04/03/2024",
        "User,Date of Hire,Term Date\nann,1/25/20,3/4/24",
        "User,Separation Date\nann,20240304",
        "User,Department,Start Date,End Date\nann,Sales,2020-01-01,2024-03-04",
    ],
)
def test_termination_is_read_under_usual_headings_and_spellings(text):
    periods, _ = read_periods({"hr.csv": text})
    assert list_intervals(periods, "terminated") == [("2024-03-05", None)]


@pytest.mark.parametrize(
    ("text", "expected_note"),
    [
        ("User,Termination Date\nann,04/03/2024", "line 2: the termination date is ambiguous"),
        ("User,Exit Date\nbob,\nann,04.03.2024", "line 3: the termination date is ambiguous"),
        (
            "User,Hire Date,Exit Date\nann,25/01/2020,04/03/2024\nbob,01/25/2020,",
            "line 2: the termination date is ambig",
        ),
        ("User,Termination Date\nann,2024-02-30", "line 2: the termination date is not a date"),
        ("User,Hire Date,Exit Date\nann,2024-01-01,2023-01-01", "the termination date is before the hire date"),
        ("User,Hire Date,Notice Date\nann,2024-01-01,2023-01-01", "the notice date is before the hire date"),
        ("User,Leave Start,Leave End\nann,2024-02-01,2024-01-01", "the leave end is before the leave start"),
        ("User,Leave Start,Leave End\nann,2024-02-01,soon", "the leave end is not a date"),
        ("User,Leave Date\nann,2024-03-04", "Leave Date is ambiguous"),
        ("User,Account Status\nann,Disabled", "line 2: a status other than active is not used"),
    ],
)
def test_unusable_value_is_reported_and_not_used(text, expected_note):
    periods, summary = read_periods({"hr.csv": text})
    assert periods.is_empty()
    assert expected_note in summary


@pytest.mark.parametrize(("order", "expected"), [("day-first", "2024-03-05"), ("month-first", "2024-04-04")])
def test_date_order_settles_an_ambiguous_date(order, expected):
    periods, _ = read_periods({"hr.csv": "User,Termination Date\nann,04/03/2024"}, date_order=order)
    assert list_intervals(periods, "terminated") == [(expected, None)]


@pytest.mark.parametrize("placeholder", ["", "N/A", "-", "9999-12-31", "12/31/9999", "1900-01-01", "0000-00-00"])
def test_placeholder_is_no_date(placeholder):
    periods, summary = read_periods({"hr.csv": f"User,Termination Date\nann,{placeholder}"})
    assert periods.is_empty()
    assert "line" not in summary


@pytest.mark.parametrize(
    ("files", "period_type", "expected"),
    [
        pytest.param(
            {"hr.csv": "User,Hire Date,Exit Date\nann,2020-01-01,2024-03-04\nann,2024-06-01,"},
            "terminated",
            [("2024-03-05", "2024-06-01")],
            id="rehire",
        ),
        pytest.param(
            {"hr.csv": "User,Hire Date,Exit Date\nann,2020-01-01,2024-03-04\nann,2023-06-01,"},
            "terminated",
            [],
            id="second position",
        ),
        pytest.param(
            {"hr.csv": "User,Exit Date\nann,2024-03-04", "users-2024-05.csv": "User,employeeLeaveDateTime\nann,"},
            "terminated",
            [("2024-03-05", None)],
            id="blank in another report",
        ),
        pytest.param(
            {"hr-2024-03-01.csv": "User,Exit Date\nann,2024-03-04", "hr-2024-03-02.csv": "User,Exit Date\nann,"},
            "terminated",
            [],
            id="retracted",
        ),
        pytest.param(
            {"hr-2024-03.csv": "User,Exit Date\nann,2024-03-04", "hr-2024-04.csv": "User,Exit Date\nbob,"},
            "terminated",
            [("2024-03-05", None)],
            id="omitted later",
        ),
        pytest.param(
            {"hr.csv": "Employee ID,Exit Date\n1042,2024-03-04", "users.csv": "User,Employee ID,Role\nann,1042,Clerk"},
            "terminated",
            [("2024-03-05", None)],
            id="staff number",
        ),
        pytest.param(
            {"hr-2024-03-01.csv": "User,Employment Status\nann,Terminated"},
            "terminated",
            [("2024-03-02", None)],
            id="status",
        ),
        pytest.param(
            {"ad-2024-03-01.csv": "User,Enabled\nann,False", "ad-2024-03-08.csv": "User,Enabled\nann,True"},
            "disabled",
            [("2024-03-02", "2024-03-08")],
            id="enabled again",
        ),
        pytest.param(
            {"hr.csv": "User,Leave Type,Start Date,End Date\nann,Annual,2024-03-04,2024-03-08"},
            "leave",
            [("2024-03-04", "2024-03-09")],
            id="absence report",
        ),
        pytest.param(
            {"hr.csv": "User,Leave Date,Return Date\nann,2024-03-04,2024-03-11"},
            "leave",
            [("2024-03-04", "2024-03-11")],
            id="return date",
        ),
        pytest.param(
            {"hr-2024-03-01.csv": "User,Hire Date\nann,2024-04-01"},
            "before_hire",
            [("2024-03-01", "2024-04-01")],
            id="future hire",
        ),
        pytest.param(
            {"hr-2024-01-01.csv": "User,Exit Date\nann,2024-05-31"},
            "notice",
            [("2024-05-01", "2024-06-01")],
            id="end of a contract",
        ),
    ],
)
def test_period_runs_from_when_it_was_known(files, period_type, expected):
    periods, _ = read_periods(files)
    assert list_intervals(periods, period_type) == expected


def test_changed_termination_date_starts_no_second_review():
    header = "User,Notice Date,Exit Date\n"
    files = {"hr-2024-03-01.csv": header + "ann,2024-03-01,", "hr-2024-03-08.csv": header + "ann,2024-03-01,2024-04-30"}
    periods, _ = read_periods(files)
    assert select_reviews(periods, HrConfig())["day"].to_list() == [date(2024, 3, 1)]
    assert list_intervals(periods, "notice") == [("2024-03-01", "2024-05-01")]
