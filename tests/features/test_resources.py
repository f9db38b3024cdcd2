import polars as pl
import pytest
from office import Office, get_workday

import molehunt

ACTIONS = {
    "cloud download": "cloud_downloads",
    "cloud delete": "cloud_deletes",
    "cloud share": "outside_shares",
    "file open": "file_work",
    "file delete": "file_deletes",
    "file print": "prints",
    "web download": "downloads",
    "web upload": "uploads",
}


def count_resources(action, targets):
    times = [f"2024-01-15T10:{index // 60:02}:{index % 60:02}Z" for index in range(len(targets))]
    events = pl.DataFrame({"time": times, "user": "ann@corp.example", "to": "bob@home.example", "target": targets})
    events.write_csv("events.csv")
    source = {"columns": {name: name for name in events.columns}, "action": action}
    settings = molehunt.Settings(sources=[source], mail_domains=["corp.example"])
    return molehunt.features("events.csv", config=settings).table[ACTIONS[action]].item()


@pytest.mark.parametrize("action", ACTIONS)
def test_a_resource_counts_once_and_each_event_without_one_counts(action):
    assert count_resources(action, ["budget.xlsx"] * 600 + ["plan.docx", None, None]) == 4


@pytest.mark.parametrize("url", ["https://files.example/upload", "files.example/upload"])
def test_each_upload_to_one_url_counts(url):
    office = Office()
    for minute in range(3):
        office.add_event("http", "ANN", 0, f"10:0{minute}", url, "WWW Upload", "")
        office.add_event("http", "ANN", 0, f"11:0{minute}", url, "WWW Download", "")
    assert molehunt.features(office.write_logs("logs")).table.select("uploads", "downloads").row(0) == (3, 1)


def test_one_file_copied_repeatedly_to_a_drive_counts_once():
    office = Office(has_distinct_files=False)
    office.add_usb_activity("ANN", 0, files=9, name="tool.exe")
    assert molehunt.features(office.write_logs("logs")).table.select("usb_copies", "program_copies").row(0) == (1, 1)


@pytest.mark.parametrize(
    ("known_host", "hosts", "new_site_count"),
    [
        ("news.example.com", ["cdn1.example.com", "a.b.example.com", "example.com"], 0),
        ("news.example.com", ["a.example.org", "b.example.org"], 1),
        ("shop.example.co.uk", ["mail.example.co.uk", "other.co.uk"], 1),
        ("ann.github.io", ["bob.github.io"], 1),
        ("192.0.2.1", ["198.51.2.1", "192.0.2.1", "intranet", "[2001:db8::1]"], 3),
    ],
)
def test_a_site_is_a_registered_domain(known_host, hosts, new_site_count):
    office = Office()
    for day, host in [(0, known_host), *((20, host) for host in hosts)]:
        office.add_event("http", "ANN", day, "10:00", f"https://{host}/page", "WWW Visit", "")
    table = molehunt.features(office.write_logs("logs")).table
    assert table.filter(day=get_workday(20))["new_sites"].item() == new_site_count


def test_the_watchlist_can_name_one_host_of_a_domain():
    office = Office()
    for host in ("drive.example.com", "mail.example.com"):
        office.add_event("http", "ANN", 0, "10:00", f"https://{host}/", "WWW Visit", "")
    settings = molehunt.Settings(watchlist=["drive.example.com"])
    assert molehunt.features(office.write_logs("logs"), config=settings).table["watchlist_visits"].item() == 1


@pytest.mark.parametrize(
    ("action", "feature"),
    [("file copy", "usb_copies"), ("file print", "prints"), ("file delete", "file_deletes"), ("web upload", "uploads")],
)
def test_a_blocked_action_counts_as_an_attempt_and_not_as_a_success(action, feature):
    events = pl.DataFrame({"target": ["a.docx", "b.docx", "c.docx"], "outcome": ["success", "failure", "failure"]})
    events = events.with_columns(time=pl.lit("2024-01-15T10:00:00Z"), user=pl.lit("ann"), removable=pl.lit("to"))
    source = {"columns": {name: name for name in events.columns}, "action": action}
    table = molehunt.features(events, config=molehunt.Settings(sources=[source])).table
    assert table.select(feature, f"failed_{feature}").row(0) == (1, 2)
