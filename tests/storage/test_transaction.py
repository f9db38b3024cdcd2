import errno
import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from filelock import FileLock
from office import Office, get_workday
from polars.testing import assert_frame_equal

import molehunt

# Exits without cleanup at the nth rename, remove or mkdir in the run.
KILL_SCRIPT = """
import os, sys, molehunt
import molehunt.api.detect
steps = iter(range(int(sys.argv[1])))
def hook(event, details):
    if event in ("os.rename", "os.remove", "os.mkdir") and "run" in str(details[0]) and next(steps, None) is None:
        os._exit(9)
sys.addaudithook(hook)
molehunt.detect("logs", sys.argv[2])
"""
LABELS = pl.DataFrame({"user": ["USR001"], "day": [get_workday(25)]})


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.fixture
def office():
    office = Office(people=12, days=35)
    office.add_usb_exfiltration("USR001", 25)
    office.add_usb_exfiltration("USR002", 33)
    return office


@pytest.fixture
def expected(office):
    """Write a `run` of the first 30 days and `logs` of all days. Return the expected result of adding the rest."""
    molehunt.detect(office.write_logs("logs", until=get_workday(30)), "run")
    return molehunt.detect(office.write_logs("logs", since=get_workday(28), suffix="-new"), "whole")


def test_a_run_is_readable_by_its_owner_alone(expected):
    molehunt.detect("logs", "run")
    molehunt.evaluate("run", LABELS)
    assert [path for path in [Path("run"), *Path("run").rglob("*")] if path.stat().st_mode & 0o077] == []


def test_a_directory_that_is_not_a_run_is_never_touched(command, office):
    Path("mine").mkdir()
    Path("mine/scores.csv").write_text("mine")
    outcome = command("detect", office.write_logs("logs"), "--out", "mine")
    assert (outcome.status, read_files("mine")) == (2, {Path("scores.csv"): b"mine"})
    assert "not a run directory" in outcome.err


def test_the_users_own_files_in_a_run_stay(expected):
    Path("run/notes.txt").write_text("mine")
    molehunt.detect("logs", "run")
    assert Path("run/notes.txt").read_text() == "mine"


def test_the_demo_replaces_no_run_to_which_real_logs_were_added(command, expected):
    manifest = Path("run/run.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"demo": True}))
    molehunt.detect("logs", "run")
    before = read_files("run")
    assert command("demo", "--out", "run").status == 2
    assert read_files("run") == before


def test_bad_input_leaves_a_run_or_an_empty_directory_as_it_was(command, expected):
    Path("logs/zz.csv").write_text("id,date,user,pc,activity\n" + "1,never,U,PC,Logon\n" * 5)
    Path("empty").mkdir()
    for directory in ("run", "empty"):
        before = read_files(directory)
        assert command("detect", "logs", "--out", directory).status == 2
        assert read_files(directory) == before


def test_a_second_run_at_the_same_time_is_refused(command, expected):
    with FileLock("run/.molehunt.lock"):
        outcomes = [command("detect", "logs", "--out", "run"), command("forget", "run", "--user", "USR001")]
    assert [(outcome.status, "another molehunt command" in outcome.err) for outcome in outcomes] == [(2, True)] * 2
    assert command("detect", "logs", "--out", "run").status == 0


def test_a_newer_format_is_refused(command, expected):
    manifest = Path("run/run.json")
    manifest.write_text(
        json.dumps({"molehunt_run_format": json.loads(manifest.read_text())["molehunt_run_format"] + 1})
    )
    before = read_files("run")
    for arguments in (("detect", "logs", "--out", "run"), ("forget", "run", "--user", "USR001")):
        outcome = command(*arguments)
        assert (outcome.status, "Upgrade" in outcome.err) == (2, True)
    assert read_files("run") == before


def test_a_run_killed_at_any_step_opens_and_the_next_run_is_right(expected, monkeypatch):
    """A copy of the directory taken between two steps is what a kill there would leave."""
    old_row_count = pl.read_csv("run/scores.csv").height
    snapshots = []

    def wrap_with_snapshot(step):
        def snapshot_and_call(*arguments, **options):
            if not in_snapshot:
                in_snapshot.append(True)
                snapshots.append(shutil.copytree("run", f"frozen/{len(snapshots)}"))
                in_snapshot.clear()
            return step(*arguments, **options)

        return snapshot_and_call

    in_snapshot = []
    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, wrap_with_snapshot(getattr(os, name)))
        molehunt.detect("logs", "run")
    states = {}
    for directory in snapshots:
        results = sorted(path.name for path in Path(directory).glob("state/*/*.csv"))
        states[Path(directory, "run.json").read_text(), *results, Path(directory, "state/1").exists()] = directory
    assert len(states) > 6
    for directory in states.values():
        molehunt.evaluate(directory, LABELS)
        row_counts = tuple(pl.read_csv(f"{directory}/{name}.csv").height for name in ("scores", "alerts"))
        assert row_counts in [(old_row_count, 1), (expected.scores.height, 2)]
        result = molehunt.detect("logs", directory)
        assert_frame_equal(result.scores, expected.scores)
        assert_frame_equal(result.alerts, expected.alerts)


def test_a_killed_first_run_leaves_no_run_and_nothing_once_it_is_repeated(expected):
    assert subprocess.run([sys.executable, "-c", KILL_SCRIPT, "30", "first-run"]).returncode == 9
    assert not Path("first-run").exists()
    assert_frame_equal(molehunt.detect("logs", "first-run").scores, expected.scores)
    assert list(Path().glob(".*")) == []


@pytest.mark.parametrize("write_count", [0, 3, 9, 20])
def test_a_full_disk_leaves_the_run_as_it_was(command, expected, monkeypatch, write_count):
    before = read_files("run")
    count = itertools.count()
    write = pl.DataFrame.write_parquet

    def write_until_full(table, path, **options):
        if next(count) >= write_count:
            Path(path).write_bytes(b"PAR1")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(table, path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(pl.DataFrame, "write_parquet", write_until_full)
        outcome = command("detect", "logs", "--out", "run")
    assert (outcome.status, "No space left" in outcome.err) == (2, True)
    assert read_files("run") == before
    assert_frame_equal(molehunt.detect("logs", "run").scores, expected.scores)
