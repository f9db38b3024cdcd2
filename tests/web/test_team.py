import re
import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from office import get_workday
from playwright.sync_api import expect
from run_contents import find_files_matching
from triage_pages import Client, click_text, open_page, read_audit_log

import molehunt

FORMAT_1_RUN = Path(__file__).parents[1] / "stored/format-1/run.zip"
TRIAGE_FORMS = [
    {"act": "harmless"},
    {"act": "undo", "entry": 1},
    {"act": "comment", "note": "Seen"},
    {"act": "assign", "assignee": "ana"},
    {"act": "export"},
]
REVEAL_FORMS = [{"act": "reveal", "note": "Ticket 12"}, {"act": "export", "real_names": "true"}]


def click_button(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).click()


@pytest.mark.parametrize(("name", "forms"), [("vic", TRIAGE_FORMS + REVEAL_FORMS), ("ana", REVEAL_FORMS)])
def test_a_role_without_the_permission_changes_and_sees_nothing(team_run, team_server, case_form, name, forms):
    client = Client(team_server, name)
    for form in forms:
        response = client.send_request("/cases/1", case_form | form)
        assert (response.status, "usr001" in response.text.lower()) == (403, False)
    assert read_audit_log(team_run.folder) == []


@pytest.mark.parametrize(
    ("name", "expected_actions"),
    [
        ("vic", ""),
        ("ana", "malicious harmless unsure comment assign export undo"),
        ("ivy", "malicious harmless unsure comment assign export undo reveal"),
    ],
)
def test_a_page_offers_only_what_the_role_permits(team_server, case_form, name, expected_actions):
    Client(team_server, "ben").send_request("/cases/1", case_form | {"act": "unsure"})
    client = Client(team_server, name)
    html = client.send_request("/cases/1?done=1").text + client.send_request("/").text
    assert set(re.findall(r'name="act" value="(\w+)"', html)) == set(expected_actions.split())


def test_only_investigators_read_the_reason_for_a_reveal_or_a_search_by_name(team_server, case_form):
    investigator = Client(team_server, "ivy")
    investigator.send_request("/cases/1", case_form | {"act": "reveal", "note": "Resigned today"})
    for names in ("false", "true"):
        investigator.send_request("/users", {"query": "usr001", "reason": "Resigned today", "names": names})
    assert investigator.send_request("/log").text.count("Resigned today") == 3
    viewer, analyst = Client(team_server, "vic"), Client(team_server, "ana")
    responses = [client.send_request(path) for client in (viewer, analyst) for path in ("/log", "/cases/1")]
    for response in [*responses, analyst.send_request("/cases/1", case_form | {"act": "export"})]:
        assert "revealed the name" in response.text
        assert "Resigned" not in response.text


def test_a_reveal_ends_with_the_role(team_run, team_server, case_form):
    client = Client(team_server, "ivy")
    client.send_request("/cases/1", case_form | REVEAL_FORMS[0])
    assert "USR001" in client.send_request("/cases/1").text
    with molehunt.serve(team_run.folder, port=0, analysts="ivy", investigators="ana") as server:
        assert server.roles == {"ivy": "analyst", "ana": "investigator"}
        for path in ("/cases/1", f"/cases/1/events?alert={get_workday(22)}"):
            response = Client(server, "ivy").send_request(path)
            assert (response.status, "usr001" in response.text.lower()) == (200, False)


def test_a_case_is_assigned_commented_on_and_judged_with_an_expiry(browser, team_run, team_server):
    with open_page(browser, team_server, "ana") as page:
        origin = page.url
        page.goto(origin + "cases/2")
        assert page.locator("[name=assignee] option").all_inner_texts() == ["nobody", "ana", "ben", "ivy"]
        page.select_option("[name=assignee]", "ben")
        click_button(page, "Assign")
        page.fill("#note", "Ask usr002's manager")
        click_button(page, "Post as comment")
        expect(page.locator(".entry-note")).to_have_text("Ask [name]'s manager")
        assert (page.input_value("#note"), page.inner_text("h2 .state")) == ("", "open")
        page.goto(origin)
        for label, expected_count in (("nobody", 6), ("ana", 0), ("ben", 1)):
            page.select_option("[name=assignee]", label=label)
            click_button(page, "Show")
            expect(page.locator(".cases li")).to_have_count(expected_count)
        click_text(page, "assigned to ben")
        page.select_option("[name=suppression_days]", "7")
        click_button(page, "Harmless")
        page.goto(origin + "log")
        expires = get_workday(36) + timedelta(days=7)
        expect(page.locator("tbody tr").first).to_contain_text(f"harmless, suppressed until {expires}")
    assert molehunt.verdicts(team_run.folder)["act", "assignee", "expires"].rows() == [
        ("assign", "ben", None),
        ("comment", None, None),
        ("harmless", None, expires),
    ]


@pytest.mark.parametrize(
    "form",
    [
        {"act": "assign", "assignee": "vic"},
        {"act": "assign", "assignee": "eve"},
        {"act": "comment", "note": " "},
        {"act": "harmless", "suppression_days": -1},
    ],
)
def test_an_invalid_assignment_comment_or_expiry_is_rejected(team_run, team_server, case_form, form):
    response = Client(team_server, "ana").send_request("/cases/1", case_form | form)
    assert (response.status, read_audit_log(team_run.folder)) == (400, [])


def test_forget_erases_comments_assignments_and_skipped_file_names(team_run, team_server, case_form):
    shutil.copytree(team_run.folder, "run")
    other_form = {"who": team_run.shown_as["USR002"], "seen": get_workday(24)}
    with molehunt.serve("run", port=0, analysts=["ana", "usr001"]) as server:
        client = Client(server, "ana")
        for path, form in (
            ("/cases/1", case_form | {"note": "Zebra"}),
            ("/cases/2", other_form | {"note": "As usr001"}),
        ):
            client.send_request(path, form | {"act": "comment"})
            client.send_request(path, form | {"act": "assign", "assignee": "usr001"})
    assert len(read_audit_log()) == 4
    for user in ("USR001", "USR009"):
        molehunt.forget("run", user=user)
    assert molehunt.verdicts("run", names=True)["user", "note", "assignee"].rows() == [
        ("USR002", "As forgotten", None),
        ("USR002", "", "forgotten"),
    ]
    assert find_files_matching(re.compile("usr001|usr009|zebra", re.IGNORECASE)) == []
    assert "forgotten-badges.csv" in Path("run/run.json").read_text()


def test_a_format_1_log_is_unchanged_by_reading_and_keeps_its_entries_after_an_assignment():
    shutil.unpack_archive(FORMAT_1_RUN, "run")
    stored_bytes = Path("run/verdicts.sqlite").read_bytes()
    stored_entries = molehunt.verdicts("run")
    with molehunt.serve("run", port=0, analysts="ana") as server:
        client = Client(server, "ana")
        assert [client.send_request(path).status for path in ("/", "/health", "/learnt", "/log")] == [200] * 4
        form = dict(re.findall(r'name="(who|seen)" value="([^"]*)"', client.send_request("/cases/1").text))
        assert Path("run/verdicts.sqlite").read_bytes() == stored_bytes
        client.send_request("/cases/1", form | {"act": "assign", "assignee": "ana"})
    entries = molehunt.verdicts("run")
    assert entries.head(1).equals(stored_entries)
    assert entries["act", "assignee"].rows() == [("unsure", None), ("assign", "ana")]
