import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from office import Office, get_workday, write_directory

import molehunt

AUDIT_LOG_PATH = Path("run/verdicts.sqlite")


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    directory, office = tmp_path_factory.mktemp("verdicts"), Office(people=12, days=40)
    office.add_usb_exfiltration("USR001", 30)
    office.add_usb_exfiltration("USR002", 37)
    users = ("Test Quillon", "USR001", "Clerk", ""), ("Test Other", "USR002", "Clerk", "")
    write_directory(directory / "logs/2023-12.csv", *users)
    return molehunt.detect(office.write_logs(directory / "logs"), directory / "run")


@pytest.fixture
def run(first_run):
    shutil.copytree(first_run.folder.parent, ".", dirs_exist_ok=True)
    return first_run


def read_audit_log(*columns):
    return molehunt.verdicts("run", names=True).select(columns).rows()


def test_the_log_records_analyst_and_action_and_undo_is_a_new_entry(run):
    first = molehunt.judge("run", "usr001@corp.example", get_workday(30), "Harmless", note="A backup", analyst="ana")
    molehunt.judge("run", run.shown_as["USR001"], str(get_workday(30)), "undo", analyst="ben")
    assert read_audit_log("analyst", "act", "user", "note", "undoes") == [
        ("ana", "harmless", "USR001", "A backup", None),
        ("ben", "undo", "USR001", "", first),
    ]
    with pytest.raises(molehunt.MolehuntError, match="no verdict to undo"):
        molehunt.judge("run", "USR001", get_workday(30), "undo")
    assert AUDIT_LOG_PATH.stat().st_mode & 0o777 == 0o600
    with closing(sqlite3.connect(AUDIT_LOG_PATH)) as connection, pytest.raises(sqlite3.Error, match="append-only"):
        connection.execute("DELETE FROM entries")


def test_the_log_uses_pseudonyms_by_default(run):
    molehunt.judge(
        "run", "USR001", get_workday(30), "unsure", note="Asked Quillon, see https://t.example/?a=1 and wait"
    )
    assert molehunt.verdicts("run").select("user", "note").rows() == [
        (run.shown_as["USR001"], "Asked [name], see https://t.example/?a=1 and wait")
    ]


@pytest.mark.parametrize(
    ("user", "day", "verdict", "options", "cause"),
    [
        ("USR001", 31, "harmless", {}, "holds no alert"),
        ("USR005", 30, "harmless", {}, "holds no alert"),
        ("USR001", 30, "fine", {}, "A verdict is"),
        ("USR001", 30, "harmless", {"note": "x" * 4001}, "4,000 characters"),
        ("USR001", 30, "harmless", {"suppression_days": 366}, "from 0 to 365"),
        ("USR001", 30, "malicious", {"suppression_days": 7}, "only to a harmless verdict"),
        ("USR001", 30, "harmless", {"analyst": " "}, "analyst's name"),
    ],
)
def test_a_bad_verdict_is_refused_and_not_logged(run, user, day, verdict, options, cause):
    with pytest.raises(molehunt.MolehuntError, match=cause):
        molehunt.judge("run", user, get_workday(day), verdict, **options)
    assert read_audit_log("act") == []


def test_a_verdict_survives_a_crash_in_the_middle_of_the_next(run):
    molehunt.judge("run", "USR001", get_workday(30), "malicious")
    crash_script = (
        "import os, sqlite3; connection = sqlite3.connect('run/verdicts.sqlite')\n"
        "connection.execute('PRAGMA cache_size = 1')\n"
        "connection.execute(\"INSERT INTO entries VALUES (NULL, '', '', '', '', '', '', zeroblob(999999), NULL, "
        'NULL, NULL)")\n'
        "os._exit(1)"
    )
    subprocess.run([sys.executable, "-c", crash_script], check=False)
    assert Path(f"{AUDIT_LOG_PATH}-journal").exists()
    assert read_audit_log("act") == [("malicious",)]


def test_no_verdict_is_lost_while_detect_runs(run):
    with ThreadPoolExecutor(1) as pool:
        runs, notes = pool.submit(lambda: [molehunt.detect("logs", "run") for _ in range(3)]), []
        while not runs.done() or not notes:
            notes.append(str(len(notes)))
            molehunt.judge("run", "USR001", get_workday(30), "unsure", note=notes[-1])
        runs.result()
    assert [note for (note,) in read_audit_log("note")] == notes


def test_forget_erases_a_users_verdicts_and_their_name_in_other_notes(run):
    molehunt.judge("run", "USR001", get_workday(30), "malicious", note="Zebra " * 600)
    molehunt.judge("run", "USR002", get_workday(37), "unsure", note=f"Like Test Quillon ({run.shown_as['USR001']})")
    assert molehunt.forget("run", user="USR001").untouched == ()
    assert read_audit_log("user", "note") == [("USR002", "Like forgotten (forgotten)")]
    remaining_bytes = b"".join(path.read_bytes() for path in Path("run").glob("verdicts*")).lower()
    assert [word for word in (b"usr001", b"zebra", b"quillon") if word in remaining_bytes] == []


def test_forgetting_old_days_erases_their_verdicts(run):
    molehunt.judge("run", "USR001", get_workday(30), "harmless")
    molehunt.judge("run", "USR002", get_workday(37), "harmless")
    molehunt.forget("run", before=get_workday(33))
    assert read_audit_log("user") == [("USR002",)]


def test_a_damaged_log_stops_detect_and_is_not_modified(run, command):
    AUDIT_LOG_PATH.write_text("not a database, " * 50)
    outcome = command("detect", "logs", "--out", "run")
    assert (outcome.status, "verdicts.sqlite" in outcome.err) == (2, True)
    assert AUDIT_LOG_PATH.read_text() == "not a database, " * 50
