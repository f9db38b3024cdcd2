"""Users whose alerts share an external address or a destination, in findings, the report and the case page."""

import json
import re
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path
from uuid import uuid4

import pytest
from exports import make_audit_record, to_json_lines
from playwright.sync_api import expect

import molehunt

START = datetime(2024, 3, 4, 9)
OFFICE = "192.0.2.1"
# The user, day, address and destination of each forwarding rule.
RULES = [
    ("chain1", 10, "203.0.113.1", "first@freemail.example"),
    ("chain2", 12, "203.0.113.2", "First@freemail.example"),
    ("chain3", 13, "203.0.113.2", "second@freemail.example"),
    ("late", 17, "203.0.113.2", "third@freemail.example"),
    *((f"wide{index}", 20, "198.51.100.7", f"wide{index}@freemail.example") for index in range(4)),
    *((f"office{index}", 14, OFFICE, f"office{index}@freemail.example") for index in range(2)),
    *((f"private{index}", 15, "10.1.2.3", f"private{index}@freemail.example") for index in range(2)),
    *((f"relay{index}", 16, "104.28.1.1", f"relay{index}@freemail.example") for index in range(2)),
]


def make_record(operation, user, day, address, **fields):
    time = (START + timedelta(days=day)).isoformat()
    return make_audit_record(
        operation, Id=str(uuid4()), UserId=f"{user}@corp.example", CreationTime=time, ClientIP=address, **fields
    )


@pytest.fixture(scope="module")
def detection(tmp_path_factory):
    directory = tmp_path_factory.mktemp("incidents")
    records = [make_record("FileAccessed", user, day, OFFICE) for user, *_ in RULES for day in range(21)]
    records += [
        make_record("New-InboxRule", user, day, address, Parameters=[{"Name": "ForwardTo", "Value": destination}])
        for user, day, address, destination in RULES
    ]
    (directory / "audit.jsonl").write_text(to_json_lines(*records))
    return molehunt.detect(directory / "audit.jsonl", directory / "run", budget=20)


def get_pseudonym(detection, name):
    return next(pseudonym for user, pseudonym in detection.shown_as.items() if user.lower().startswith(name))


def test_findings_link_only_users_who_share_an_uncommon_external_value_within_days(detection):
    names = {pseudonym: user.lower().partition("@")[0] for user, pseudonym in detection.shown_as.items()}
    assert len(names) == len(RULES)
    incidents = defaultdict(list)
    for line in (detection.folder / "alerts.ocsf.jsonl").read_text().splitlines():
        finding = json.loads(line)
        incidents[finding["metadata"].get("correlation_uid")].append(finding)
    del incidents[None]
    assert [sorted(names[item["observables"][0]["value"]] for item in items) for items in incidents.values()] == [
        ["chain1", "chain2", "chain3"],
        ["wide0", "wide1", "wide2", "wide3"],
    ]
    for correlation_uid, (first, *others) in incidents.items():
        assert correlation_uid == first["finding_info"]["uid"]
        related_uids = [event["uid"] for event in first["finding_info"]["related_events"]]
        assert related_uids == [other["finding_info"]["uid"] for other in others]


def test_the_report_links_the_alerts_of_an_incident_under_pseudonyms(detection):
    report = Path(detection.report).read_text()
    article = next(text for text in report.split("<article") if f"<h2>{get_pseudonym(detection, 'chain1')}" in text)
    assert "Incident 1, of 3 users" in article
    assert re.search(r"Linked by address-\w{8}@freemail.example, ip-\w{8}\.", article)
    assert get_pseudonym(detection, "chain3") in article
    assert 'href="#alert-2024-03-17-1"' in article
    assert not re.search(r"(?i)chain\d|203\.0\.113|first@", report)


def test_a_reveal_on_the_case_page_keeps_the_linked_users_pseudonymous(detection, browser):
    with molehunt.serve(detection.folder, port=0, analysts=["ana"]) as server, browser.new_page() as page:
        page.goto(server.links["ana"])
        page.get_by_text(get_pseudonym(detection, "chain1")).first.click()
        page.get_by_text("Reveal the name").click()
        page.locator("details input[name=note]").fill("Escalation")
        page.get_by_text("Reveal for an hour").click()
        expect(page.locator("article h2")).to_contain_text("chain1", ignore_case=True)
        assert not re.search("(?i)chain[23]", page.content())
        pseudonym = get_pseudonym(detection, "chain2")
        page.locator(".linked-cases li", has_text=pseudonym).get_by_role("link").click()
        expect(page.locator("article h2")).to_contain_text(pseudonym)
        page.get_by_role("link", name="Health").click()
        expect(page.get_by_role("row", name="USB copies")).to_contain_text("a log of USB connections")
