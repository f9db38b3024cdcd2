from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest
from exports import make_audit_record, to_json_lines

import molehunt

FIRST_DAY = date(2024, 1, 1)
SYNC = "FileSyncDownloadedFull"
SYNC_DAY = 30


def make_records(operation, day, site, count=1, user="ann", hour=10, **fields):
    return [
        make_audit_record(
            operation,
            CreationTime=f"{FIRST_DAY + timedelta(days=day)}T{hour:02}:{index // 60 % 60:02}:{index % 60:02}",
            Id=f"{user}-{operation}-{day}-{hour}-{site}-{index}",
            UserId=f"{user}@corp.example",
            ObjectId=f"https://corp.example/sites/{site}/Documents/{day}-{hour}/{index}.docx",
            **fields,
        )
        for index in range(count)
    ]


def make_routine(user="ann", days=range(36), **fields):
    """The user opens files in `team`, and syncs `team` and `handbook` to one device."""
    operations = [("FileAccessed", "team"), (SYNC, "team"), (SYNC, "handbook")]
    return [
        record
        for day in days
        for operation, site in operations
        for record in make_records(operation, day, site, 2, user, MachineId="old", **fields)
    ]


def count_downloads(records):
    Path("audit.jsonl").write_text(to_json_lines(*records))
    molehunt.features("audit.jsonl", out="days.parquet")
    days = pl.read_parquet("days.parquet").filter(pl.col("cloud_downloads") > 0)
    return {(day - FIRST_DAY).days: count for day, count in days.select("day", "cloud_downloads").rows()}


@pytest.mark.parametrize(
    ("site", "fields", "expected_count"),
    [
        ("team", {"MachineId": "old"}, None),
        ("team", {"MachineId": "new"}, None),
        ("TEAM", {"MachineId": "new", "IsManagedDevice": True}, None),
        ("handbook", {"MachineId": "new", "IsManagedDevice": True}, None),
        ("team", {"MachineId": "new", "IsManagedDevice": False}, 50),
        ("team", {"IsManagedDevice": "false"}, 50),
        ("legal", {"MachineId": "old", "IsManagedDevice": True}, 50),
        ("legal", {}, 50),
    ],
)
def test_a_sync_counts_only_for_a_new_library_or_an_unmanaged_device(site, fields, expected_count):
    downloads = count_downloads(make_routine() + make_records(SYNC, SYNC_DAY, site, 50, hour=11, **fields))
    assert downloads == ({SYNC_DAY: expected_count} if expected_count else {})


def test_an_unmanaged_device_that_has_synced_since_the_start_of_the_logs_stays_background():
    assert count_downloads(make_routine(IsManagedDevice=False)) == {}


def test_a_first_sync_counts_past_midnight_and_later_updates_do_not():
    times = [(SYNC_DAY, 23), (SYNC_DAY + 1, 1), (SYNC_DAY + 3, 9)]
    fetches = [record for day, hour in times for record in make_records(SYNC, day, "legal", 5, hour=hour)]
    assert count_downloads(make_routine() + fetches) == {SYNC_DAY: 5, SYNC_DAY + 1: 5}


@pytest.mark.parametrize(("work_days", "counts"), [([29], True), ([20, 25, 29], False), ([31, 32, 33], True)])
def test_a_library_is_familiar_after_three_earlier_days_of_work(work_days, counts):
    work = [record for day in work_days for record in make_records("FileAccessed", day, "legal")]
    downloads = count_downloads(make_routine() + work + make_records(SYNC, SYNC_DAY, "legal", 50))
    assert downloads == ({SYNC_DAY: 50} if counts else {})


def test_syncing_a_foreign_library_alerts_alike_in_daily_runs_and_in_one():
    records = [record for number in range(20) for record in make_routine(f"user{number}")]
    records += make_records(SYNC, SYNC_DAY, "legal", 800, "user3", hour=23, IsManagedDevice=False)
    records += make_records(SYNC, SYNC_DAY + 1, "legal", 700, "user3", hour=1, IsManagedDevice=False)
    records += make_records(SYNC, SYNC_DAY, "team", 800, "user4", hour=11, MachineId="new", IsManagedDevice=True)
    split = str(FIRST_DAY + timedelta(days=SYNC_DAY + 1))
    Path("1.jsonl").write_text(to_json_lines(*(record for record in records if record["CreationTime"] < split)))
    Path("2.jsonl").write_text(to_json_lines(*(record for record in records if record["CreationTime"] >= split)))
    molehunt.detect("1.jsonl", "daily")
    daily = molehunt.detect("2.jsonl", "daily")
    single = molehunt.detect(["1.jsonl", "2.jsonl"], "single")
    assert daily.scores.equals(single.scores)
    assert set(single.alerts["user"]) == {"USER3"}
    assert single.alerts["day"].min() == FIRST_DAY + timedelta(days=SYNC_DAY)
