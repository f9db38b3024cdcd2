import json
import logging
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from office import Office, format_user_id, get_workday
from receivers import SECRET, start_webhook
from run_contents import find_files_matching

import molehunt
from molehunt.storage import outbox, transaction

SETTINGS = molehunt.Settings(notifications=[{"url_env": "HOOK_URL"}])


class Crash(BaseException):
    pass


def crash(*arguments, **options):
    raise Crash


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """A run of 30 quiet days, and logs that add two attacks. The second names the first insider."""
    directory = tmp_path_factory.mktemp("template")
    office = Office(people=12, days=32)
    office.add_usb_exfiltration("USR003", 30)
    office.add_usb_exfiltration("USR004", 31, name="usr003 review.docx")
    office.write_logs(directory / "logs")
    molehunt.detect(office.write_logs(directory / "early", until=get_workday(30)), directory / "run", config=SETTINGS)
    return directory


@pytest.fixture
def webhook(monkeypatch):
    with start_webhook() as inbox:
        monkeypatch.setenv("HOOK_URL", inbox.url)
        yield inbox


@pytest.fixture
def logs(template):
    shutil.copytree(template / "run", "run")
    return template / "logs"


@pytest.fixture(scope="module")
def undelivered(template):
    """The result of a run whose receiver had no URL."""
    return molehunt.detect(template / "logs", shutil.copytree(template / "run", template / "undelivered"))


@pytest.fixture
def pending(undelivered):
    shutil.copytree(undelivered.folder, "run")
    return undelivered


def read_finding_ids():
    lines = Path("run/alerts.ocsf.jsonl").read_text().splitlines()
    return sorted(json.loads(line)["finding_info"]["uid"] for line in lines)


def list_ids(inbox):
    return sorted(message["id"] for message in inbox.messages)


def test_each_alert_is_sent_once_after_the_commit_under_its_pseudonym(logs, webhook, undelivered):
    webhook.get_status = lambda payload: 200 if payload["id"] in read_finding_ids() else 500
    result = molehunt.detect(logs, "run", names=True)
    assert result.delivery == molehunt.Delivery(sent_count=2)
    assert list_ids(webhook) == read_finding_ids()
    message = next(item for item in webhook.messages if undelivered.shown_as["USR003"] in item["title"])
    assert str(get_workday(30)) in message["title"]
    assert "9 files to a USB drive" in message["message"]
    assert not re.search(r"(?i)usr\d", json.dumps(webhook.messages))
    assert molehunt.notify("run") == molehunt.Delivery()


@pytest.mark.parametrize("status", [None, 500, 302])
def test_a_receiver_that_fails_gets_everything_later(pending, webhook, command, monkeypatch, status):
    assert "HOOK_URL is not set" in pending.notes[-1]
    monkeypatch.setenv("HOOK_URL", f"{webhook.url}?optional=yes")
    webhook.get_status = lambda payload: status
    failed = command("notify", "run")
    assert (failed.status, webhook.messages) == (1, [])
    assert "kept for it: 2" in failed.err
    webhook.get_status = lambda payload: 200
    assert command("notify", "run").status == 0
    assert list_ids(webhook) == read_finding_ids()


def test_receivers_are_independent_and_a_rejected_notification_blocks_no_other(pending, webhook):
    rejected_id, other_id = read_finding_ids()
    with start_webhook() as strict:
        strict.get_status = lambda payload: 400 if payload["id"] == rejected_id else 200
        settings = molehunt.Settings(notifications=[strict.url, {"url_env": "HOOK_URL"}])
        assert molehunt.notify("run", config=settings).pending_count == 1
        assert list_ids(strict) == [other_id]
        strict.get_status = lambda payload: 200
        molehunt.notify("run", config=settings)
    assert list_ids(strict) == list_ids(webhook) == [rejected_id, other_id]


def test_an_unresponsive_receiver_delays_no_other(pending, webhook):
    other_has_received = threading.Event()
    webhook.get_status = lambda payload: other_has_received.set() or 200
    with start_webhook() as slow:
        slow.get_status = lambda payload: 200 if other_has_received.wait(30) else 500
        settings = molehunt.Settings(notifications=[slow.url, {"url_env": "HOOK_URL"}])
        assert molehunt.notify("run", config=settings) == molehunt.Delivery(sent_count=4)
    assert logging.root.manager.disable == logging.NOTSET


def test_an_alert_is_sent_again_when_its_severity_reaches_min_severity(webhook):
    settings = molehunt.Settings(notifications=[{"url_env": "HOOK_URL", "min_severity": "medium"}])
    office = Office(people=12, days=31)
    office.add_usb_exfiltration("USR003", 30)
    copies = office.rows["file"]
    office.rows["file"] = [row for row in copies if row[0].date() < get_workday(30)]
    first = molehunt.detect(office.write_logs("logs"), "run", config=settings)
    assert (first.alerts.filter(user="USR003", day=get_workday(30)).height, webhook.messages) == (1, [])
    office.rows["file"] = copies
    second = molehunt.detect(office.write_logs("logs"), "run")
    molehunt.detect("logs", "run")
    [message] = (item for item in webhook.messages if "silent" not in item["title"])
    assert second.new_alerts.is_empty()
    assert f"alert on {second.shown_as['USR003']}" in message["title"]
    assert re.search(r"severity of alert (\w+) has risen", message["message"])[1] in read_finding_ids()


def test_a_crash_before_the_commit_sends_nothing_and_loses_nothing(logs, webhook, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(transaction.RunTransaction, "commit_generation", crash)
        molehunt.detect(logs, "run")
    molehunt.notify("run")
    molehunt.forget("run", before="2020-01-01")  # commits the generation that the crashed run had staged
    molehunt.notify("run")
    assert webhook.messages == []
    molehunt.detect(logs, "run")
    assert list_ids(webhook) == read_finding_ids() != []


def test_a_crash_after_a_send_repeats_it_with_the_same_id(pending, webhook, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(outbox.Outbox, "record_attempt", crash)
        molehunt.notify("run")
    molehunt.notify("run")
    assert webhook.messages[0] == webhook.messages[1]
    assert sorted(message["id"] for message in webhook.messages[1:]) == read_finding_ids()


def test_concurrent_senders_send_once(pending, webhook):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(molehunt.notify, ["run"] * 3))
    assert list_ids(webhook) == read_finding_ids()


def test_the_url_is_in_no_file_output_or_log(logs, webhook, command, caplog):
    caplog.set_level(logging.NOTSET)
    statuses = iter([500, 200, 200])
    webhook.get_status = lambda payload: next(statuses)
    Path("hook.toml").write_text(f'[[notifications]]\nurl = "{webhook.url}"')
    results = [command("detect", logs, "--out", "run", "--config", "hook.toml"), command("notify", "run")]
    assert "does not store url" in results[1].err
    results.append(command("notify", "run", "--config", "hook.toml"))
    assert list_ids(webhook) == read_finding_ids()
    assert SECRET not in f"{results} {caplog.text}"
    assert find_files_matching(re.compile(SECRET)) == []


@pytest.mark.parametrize(
    "table",
    [
        'url = "unknown://{0}"',
        'url = "{0}"',
        'url = ["json://{0}"]',
        'url_env = "json://127.0.0.1/{0}"',
        'url_file = "json://127.0.0.1/{0}"',
        'name = "json://127.0.0.1/{0}"',
        'uri = "json://127.0.0.1/{0}"',
        'url = "unknown://{0}"\nurl_env = "HOOK_URL"',
        'url = "unknown://{0}',
    ],
)
def test_a_wrong_receiver_is_reported_without_its_url(pending, command, caplog, table):
    caplog.set_level(logging.NOTSET)
    Path("hook.toml").write_text(f"[[notifications]]\n{table.format(SECRET)}")
    result = command("notify", "run", "--config", "hook.toml")
    assert result.status in (1, 2)
    assert SECRET not in f"{result} {caplog.text}"


def test_settings_do_not_show_the_url():
    assert SECRET not in repr(molehunt.Settings(notifications=[f"unknown://{SECRET}"]))
    with pytest.raises(ValueError, match="two receivers are named 'unknown'") as error:
        molehunt.Settings(notifications=[f"unknown://{SECRET}"] * 2)
    assert SECRET not in str(error.value)


def test_a_url_file_is_relative_to_the_settings(pending, webhook, command):
    Path("etc").mkdir()
    Path("etc/hook.url").write_text(f"{webhook.url}\r\n", "utf-8-sig")
    Path("etc/hook.toml").write_text('[[notifications]]\nurl_file = "hook.url"')
    assert command("notify", "run", "--config", "etc/hook.toml", "--test").status == 0
    assert [message["title"] for message in webhook.messages] == ["Molehunt: test notification"]


def test_forget_erases_from_the_outbox(pending, webhook):
    molehunt.forget("run", user="USR003")
    assert find_files_matching(re.compile(f"(?i)usr003|{pending.shown_as['USR003']}")) == []
    molehunt.notify("run")
    assert [pending.shown_as["USR004"] in message["title"] for message in webhook.messages] == [True]


def test_failed_runs_notify_once_without_their_message(logs, webhook, command):
    webhook.get_status = lambda payload: 500
    assert command("detect", "ann-smith.csv", "--out", "run").status == 2
    webhook.get_status = lambda payload: 200
    Path("broken.toml").write_text("threshold = ")
    for _ in range(2):
        assert command("detect", logs, "--out", "run", "--config", "broken.toml").status == 2
    assert [message["title"] for message in webhook.messages] == ["Molehunt: a run has failed"]
    assert "smith" not in str(webhook.messages)


def test_a_failed_first_run_notifies(webhook):
    with pytest.raises(molehunt.MolehuntError):
        molehunt.detect("missing.csv", "run", config=SETTINGS)
    assert [message["title"] for message in webhook.messages] == ["Molehunt: a run has failed"]
    assert list(Path().iterdir()) == []


def test_a_corrupt_outbox_stops_the_run_and_notifies(logs, webhook):
    Path("run/state/outbox.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(molehunt.MolehuntError, match=r"outbox\.sqlite: is damaged"):
        molehunt.detect(logs, "run")
    assert [message["title"] for message in webhook.messages] == ["Molehunt: a run has failed"]


def test_each_silence_notifies_once(webhook):
    office = Office(people=5, days=20)
    office.rows["email"] = [row for row in office.rows["email"] if row[0].date() <= get_workday(14)]
    logs = office.write_logs("logs")
    counts = [molehunt.detect(logs, "run", config=SETTINGS).delivery.sent_count for _ in range(3)]
    assert counts == [1, 1, 0]
    first, second = (message["message"] for message in webhook.messages)
    assert f"(email) has fallen silent: its last event was on {get_workday(14)}" in first
    assert f"Every source has fallen silent: its last event was on {get_workday(19)}" in second


def test_a_first_run_sends_five_alerts_and_counts_the_rest(webhook):
    office = Office(people=40, days=70)
    for number in range(9):
        office.add_usb_exfiltration(format_user_id(number), 29 + 5 * number)
    with start_webhook() as pager:
        settings = molehunt.Settings(
            notifications=[{"url_env": "HOOK_URL"}, {"url": pager.url, "min_severity": "Critical"}]
        )
        result = molehunt.detect(office.write_logs("logs"), "run", config=settings)
    titles = [message["title"] for message in webhook.messages]
    assert result.alerts.height > 6
    assert titles[5:] == [f"Molehunt: {result.alerts.height - 5} more alerts"]
    assert sum(str(get_workday(69)) in title for title in titles) == 1
    critical = [message for message in webhook.messages if "critical" in message["title"] + message["message"]]
    assert pager.messages == critical != webhook.messages
