from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from office import Office, get_workday
from scipy import signal, stats

import molehunt
from molehunt.features import profiles


def compute_longest_run(flags):
    return max(map(len, "".join("x" if flag else " " for flag in flags).split(" ")))


@given(st.lists(st.sampled_from([0, 1, 5, 10, 40]), min_size=4, max_size=25).filter(lambda x: len(set(x[1:-1])) > 1))
def test_primitives_agree_with_pandas_and_scipy(tmp_path_factory, sizes):
    office, x = Office(), pd.Series(sizes)
    for minute, size in enumerate(sizes):
        office.add_mail("ANN", 0, f"10:{minute:02}", "bob@corp.example", size=size)
    row = molehunt.features(office.write_logs(tmp_path_factory.mktemp("logs")), kind="profile").table.row(0, named=True)
    expected = {
        "AUTO_CORRELATION": x.autocorr(),
        "COUNT_ABOVE_MEAN": (x > x.mean()).sum(),
        "COUNT_GREATER_THAN": (x > 10).sum(),
        "COUNT_INSIDE_RANGE": (x <= 1).sum(),
        "KURTOSIS": stats.kurtosis(x),
        "LAST": sizes[-1],
        "MAX_CONSECUTIVE_ZEROS": compute_longest_run(x == 0),
        "MEDIAN": x.median(),
        "MIN_COUNT": sizes.count(min(sizes)),
        "NUM_CONSECUTIVE_LESS_MEAN": compute_longest_run(x < x.mean()),
        "NUM_PEAKS": len(signal.find_peaks(sizes)[0]),
        "SKEW": x.skew(),
        "STD": x.std(),
    }
    assert {name: row[f"{name}(emails.size)"] for name in expected} == pytest.approx(expected, abs=1e-9)


def test_categories_dates_texts_and_users_without_a_log():
    office = Office()
    for day, time_of_day, pc in [(0, "08:00", "A"), (1, "09:00", "A"), (1, "09:30", "B"), (2, "07:00", "A")]:
        office.add_event("logon", "ANN", day, time_of_day, "Logon", pc=pc)
    office.add_mail("BOB", 0, "10:00", "ann@corp.example")
    ann, bob = molehunt.features(office.write_logs("logs"), kind="profile").table.rows(named=True)
    expected = {
        "COUNT(logons)": 4,
        "ENTROPY(logons.pc)": stats.entropy([3, 1]),
        "AVERAGE_COUNT_PER_UNIQUE(logons.pc)": 2,
        "PERCENT_UNIQUE(logons.HOUR(date))": 0.75,
        "MODE(logons.HOUR(date))": 9,
        "N_MOST_COMMON(logons.HOUR(date))[1]": 7,
        "WEEKDAY(LAST(logons.date))": 2,
        "FIRST(logons.DAY(date))": 15,
        "COUNT(emails)": 0,
        "SUM(emails.size)": 0,
        "MEAN(emails.size)": None,
    }
    assert {name: ann[name] for name in expected} == pytest.approx(expected)
    assert (bob["MEAN(emails.NUM_WORDS(content))"], bob["NUM_CHARACTERS(LAST(emails.content))"]) == (2, 9)


def test_a_cutoff_and_a_window_give_the_profile_of_those_events_alone(command, monkeypatch):
    office = Office(people=6, days=15)
    office.add_event("email", "USR001", 7, "10:00", "a@corp.example", "", "b@corp.example", "c@corp.example", 5, 0, "")
    whole, part = office.write_logs("all"), office.write_logs("part", since=get_workday(5), until=get_workday(12))
    expected = molehunt.features(part, kind="profile").table
    monkeypatch.setattr(profiles, "MAX_BATCH_EVENT_COUNT", 40)
    outcome = command(
        "features", whole, "--kind", "profile", "--cutoff", get_workday(12), "--window", 9, "--out", "p.parquet"
    )
    table = pl.read_parquet("p.parquet")
    assert (outcome.status, table.columns) == (0, expected.columns)
    np.testing.assert_allclose(table.drop("user"), expected.drop("user"), atol=1e-9)
    early = molehunt.features(whole, kind="profile", cutoff=datetime(2024, 1, 15, 9)).table
    assert early["COUNT(logons)"].to_list() == [1] * 6
    assert molehunt.features(whole, kind="profile", window=1).table["COUNT(logons)"].to_list() == [2] * 6


def test_other_sources_have_profiles_too():
    tenant = molehunt.simulate("logs", users=60, days=100, logs="microsoft-365")
    table = molehunt.features(tenant.folder, kind="profile").table
    assert table["COUNT(clouds)"].sum() > 0
    assert table["NUM_UNIQUE(logons.country)"].min() >= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--kind", "profile", "--cutoff", "2020-01-01"], "No user has an event in that period"),
        (["--kind", "profile", "--cutoff", "1/2/2024"], "cutoff must be like"),
        (["--window", "3"], "for profiles alone"),
    ],
)
def test_an_invalid_period_is_rejected(command, options, message):
    outcome = command("features", Office(people=1, days=1).write_logs("logs"), "--out", "p.csv", *options)
    assert (outcome.status, message in outcome.err) == (2, True)


def test_time_windows_total_up_to_each_day():
    office = Office()
    for day, times_of_day in {
        0: ["07:59", "08:00", "08:30", "17:59"],
        1: ["18:00"],
        5: ["09:00"],
        13: ["10:00"],
    }.items():
        for time_of_day in times_of_day:
            office.add_event("logon", "ANN", day, time_of_day, "Logon")
    table = molehunt.features(office.write_logs("logs"), kind="windows").table  # 15, 16 and 22 January, and 1 February
    expected = {
        "logon_events_inside": [3, 0, 1, 1],
        "hr_day_inside": [2, 0, 1, 1],
        "hr_week_outside": [1, 2, 0, 0],
        "hr_year_inside": [2, 2, 3, 4],
        "day_month_inside": [1, 1, 2, 1],
        "week_month_inside": [1, 1, 2, 1],
        "week_year_inside": [1, 1, 2, 3],
        "month_year_inside": [1, 1, 1, 2],
        "web_events_inside": [None] * 4,
    }
    assert table.select(*expected).to_dict(as_series=False) == expected
