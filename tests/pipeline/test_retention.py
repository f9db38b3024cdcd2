import shutil
from datetime import UTC, datetime

import pytest
from office import Office, get_workday
from polars.testing import assert_frame_equal
from run_contents import read_stored_events

import molehunt


def keep_from(day):
    return molehunt.Settings(retention_days=(datetime.now(UTC).date() - day).days)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    directory = tmp_path_factory.mktemp("retention")
    office = Office(people=12, days=60)
    office.add_usb_exfiltration("USR003", 24)
    office.add_usb_exfiltration("USR004", 58)
    return molehunt.detect(office.write_logs(directory / "logs"), directory / "run")


def test_retention_erases_what_forget_erases(original):
    logs = original.folder.with_name("logs")
    for name in ("run", "forgotten"):
        shutil.copytree(original.folder, name)
    molehunt.judge("run", "USR003", get_workday(24), "malicious", note="expired note")
    result = molehunt.detect(logs, "run", config=keep_from(get_workday(26)))
    erasure = molehunt.forget("forgotten", before=get_workday(26))
    assert (original.alerts["user"].to_list(), result.alerts["user"].to_list()) == (["USR003", "USR004"], ["USR004"])
    assert read_stored_events()["time"].min().date() == get_workday(26)
    assert f"retention_days: erased {erasure.events:,} events before {get_workday(26)}." in result.notes
    assert molehunt.verdicts("run").is_empty()
    assert_frame_equal(result.scores, molehunt.detect(logs, "forgotten").scores)
    assert_frame_equal(result.scores, molehunt.detect(shutil.copytree(logs, "again"), "run", reset=True).scores)


def test_retention_that_would_leave_nothing_erases_nothing(original):
    shutil.copytree(original.folder, "run")
    with pytest.raises(molehunt.MolehuntError, match=f"last event was on {get_workday(59)}"):
        molehunt.detect(original.folder.with_name("logs"), "run", config=molehunt.Settings(retention_days=30))
    assert read_stored_events().height == read_stored_events(original.folder).height
