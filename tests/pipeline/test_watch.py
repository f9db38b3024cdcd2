import gzip
import json
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from receivers import start_webhook
from run_contents import read_stored_events

import molehunt
from molehunt.pipeline.watch import critical_notifier, critical_signals
from molehunt.storage.configuration import RunConfiguration
from molehunt.storage.run_store import open_run
from molehunt.storage.transaction import open_transaction

TIMEOUT_SECONDS = 300
LOG_NAME = "osqueryd.results.log"


@pytest.fixture(scope="module")
def workstations(tmp_path_factory):
    return molehunt.simulate(tmp_path_factory.mktemp("osquery") / "logs", users=30, days=56, logs="osquery", seed=1)


@pytest.fixture(scope="module")
def workstation_run(workstations, tmp_path_factory):
    return molehunt.detect(workstations.folder, tmp_path_factory.mktemp("osquery-run") / "run")


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def append_bytes(path, content):
    with Path(path).open("ab") as file:
        file.write(content)


@contextmanager
def start_watch(**options):
    """Yield the lists of its results and of its reasons for waiting."""
    stop = threading.Event()
    results = []
    reasons = []
    with ThreadPoolExecutor(1) as executor:
        callbacks = {"on_detection": results.append, "on_wait": reasons.append}
        future = executor.submit(molehunt.watch_logs, "logs", "run", interval=0, stop=stop, **callbacks, **options)
        try:
            yield results, reasons
        finally:
            stop.set()
            future.result()


def format_audit_record(number, operation="FileAccessed", user="ann", day="2024-03-04", forward_to=None):
    record = {
        "Id": f"00000000-0000-4000-8000-{number:012}",
        "CreationTime": f"{day}T10:00:{number:02}",
        "Operation": "New-InboxRule" if forward_to else operation,
        "Workload": "Exchange" if forward_to else "SharePoint",
        "RecordType": 1 if forward_to else 6,
        "UserType": 0,
        "UserId": f"{user}@corp.example",
        "ObjectId": f"https://corp.sharepoint.example/sites/a/{number}.docx",
        **({"Parameters": [{"Name": "ForwardTo", "Value": forward_to}]} if forward_to else {}),
    }
    return (json.dumps(record) + "\n").encode()


def test_the_usb_copy_alerts_and_all_three_scenarios_score_in_the_top_two_percent(workstations, workstation_run):
    assert [file.bad_rows + file.unused + file.not_people for file in workstation_run.intake.files] == [0, 0]
    labels = pl.read_csv(workstations.folder / "answers/insiders.csv", try_parse_dates=True)
    reasons = dict(labels.join(workstation_run.alerts, on=["user", "day"]).select("scenario", "reasons").rows())
    ranks = workstation_run.scores.with_columns(rank=pl.col("score").rank(descending=True) / pl.len())
    assert labels.join(ranks, on=["user", "day"])["rank"].max() < 0.02
    assert labels.join(ranks, on=["user", "day"]).height == 3
    assert re.search(r"(?i)copied \d+ files to a USB drive", reasons[3])


def test_simulated_records_have_only_columns_that_the_shipped_queries_select(workstations):
    schedule = json.loads((Path(__file__).parents[2] / "deploy/osquery.conf").read_text())["schedule"]
    records = map(json.loads, (workstations.folder / LOG_NAME).read_text().splitlines())
    columns_by_query = {record["name"]: set(record["columns"]) for record in records}
    assert len(columns_by_query) == 3
    for name, columns in columns_by_query.items():
        assert columns <= set(re.match(r"SELECT (.*?) FROM", schedule[name]["query"])[1].split(", "))


def test_scores_equal_one_detect_after_a_kill_and_rotations(workstations, workstation_run):
    content = (workstations.folder / LOG_NAME).read_bytes()
    first, second, third = (content.index(b"\n", len(content) * percent // 100) + 1 for percent in (80, 90, 99))
    path = Path("logs", LOG_NAME)
    path.parent.mkdir()
    shutil.copy(workstations.folder / "users.csv", "logs")
    path.write_bytes(content[: first - 30])
    command = [sys.executable, "-m", "molehunt", "watch", "logs", "--out", "run", "--interval", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.startswith("Watching") for line in process.stdout)
            append_bytes(path, content[first - 30 : second])
            wait_until(lambda: len(list(Path("run/state").glob("[0-9]*"))) > 1)  # a transaction is open
        finally:
            process.send_signal(signal.SIGKILL)
    Path(f"{path}.2.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
    path.write_bytes(content[second : third - 30])
    with start_watch() as (results, _):
        wait_until(lambda: results)
        append_bytes(path, content[third - 30 : third])
        path.rename(f"{path}.1")
        path.write_bytes(content[third:].rstrip())
    assert_frame_equal(results[-1].scores, workstation_run.scores, check_exact=True)
    assert read_stored_events().height == workstations.events
    assert Path("run/bad-rows.csv").read_text().count("\n") == 1


def test_a_critical_rule_is_notified_under_a_pseudonym_while_scoring_waits(monkeypatch):
    evaluated_counts = []
    build_notifications = critical_notifier.build_critical_notifications

    def count_evaluations(events, *arguments):
        notifications = build_notifications(events, *arguments)
        evaluated_counts.append(events.height)
        return notifications

    monkeypatch.setattr(critical_notifier, "build_critical_notifications", count_evaluations)
    path = Path("logs/audit.jsonl")
    path.parent.mkdir()
    path.write_bytes(format_audit_record(1) + format_audit_record(2, user="bob"))
    molehunt.detect("logs", "run")
    append_bytes(path, format_audit_record(3, user="bob", forward_to="ann@corp.example"))
    append_bytes(path, format_audit_record(4, day="2024-03-01", user="bob", forward_to="old@freemail.example"))
    with (
        start_webhook() as inbox,
        open_transaction(Path("run")),
        pytest.raises(molehunt.MolehuntError, match="is being changed"),  # from the last cycle
        start_watch(config=molehunt.Settings(notifications=[{"url": inbox.url}])) as (results, reasons),
    ):
        wait_until(lambda: evaluated_counts and reasons)
        assert inbox.messages == []
        append_bytes(path, format_audit_record(5, forward_to="thief@freemail.example"))
        wait_until(lambda: inbox.messages)
        append_bytes(path, format_audit_record(6, user="bob", forward_to="ann@corp.example"))
        wait_until(lambda: len(evaluated_counts) == 3)
        [message] = inbox.messages
    assert results == []
    assert re.fullmatch(r"Molehunt: critical rule matched on \S+, 2024-03-04", message["title"])
    assert "forward" in message["message"]
    assert not re.search(r"(?i)\bann\b|thief", json.dumps(message))


def test_notified_critical_matches_do_not_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr(critical_signals, "MAX_RECENT_ALERTS", 1)
    path = Path("logs/audit.jsonl")
    path.parent.mkdir()
    path.write_bytes(format_audit_record(1) + format_audit_record(2, user="bob"))
    with start_webhook() as inbox:
        settings = molehunt.Settings(notifications=[inbox.url])
        molehunt.detect("logs", "run")
        notifier = critical_notifier.CriticalNotifier([path], open_run(Path("run")))
        for number, user in enumerate(["ann", "bob"], 3):
            append_bytes(path, format_audit_record(number, user=user, forward_to="thief@freemail.example"))
            notifier.notify_new_matches(RunConfiguration(settings=settings))
    assert len({message["title"] for message in inbox.messages}) == 2


def test_an_empty_directory_is_watched_until_it_has_events():
    Path("logs").mkdir()
    with start_watch() as (results, reasons):
        wait_until(lambda: reasons)
        assert reasons[0].startswith("No events found.")
        Path("logs/audit.jsonl").write_bytes(format_audit_record(1))
    assert results[-1].scores["user"].to_list() == ["ANN"]


@pytest.mark.parametrize(
    ("arguments", "message"), [(["missing"], "no such file"), ([".", "--interval", "-1"], "interval must be")]
)
def test_bad_arguments_are_refused(command, arguments, message):
    result = command("watch", *arguments, "--out", "run")
    assert (result.status, message in result.err, Path("run").exists()) == (2, True, False)
