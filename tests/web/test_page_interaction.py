import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest
from office import Office, format_user_id, get_workday
from playwright.sync_api import expect
from triage_pages import Client, click_text, give_verdict, open_page, press_key, read_audit_log

import molehunt
from molehunt.events.source_health import count_missed_workdays
from molehunt.pipeline.run_health import MAX_MISSED_WORKDAYS


@pytest.fixture
def page(browser, team_server):
    with open_page(browser, team_server, "ivy", expected_statuses=(400, 404, 409)) as browser_page:
        yield browser_page


@pytest.fixture
def read_actions(team_run):
    return lambda: [entry[:3] for entry in read_audit_log(team_run.folder)]


def open_path(page, path):
    return page.goto(re.match(r"http://[^/]+", page.url)[0] + path)


def list_queue_users(page, run):
    users = {pseudonym: user for user, pseudonym in run.shown_as.items()}
    return [users[pseudonym] for pseudonym in page.locator(".cases .who").all_inner_texts()]


def test_a_double_click_records_one_verdict_and_undo_reopens_the_case(page, read_actions):
    open_path(page, "/cases/1")
    with page.expect_navigation():
        page.get_by_role("button", name="Harmless").dblclick()
    press_key(page, "z")
    expect(page.locator("h2 .state")).to_have_text("open")
    assert read_actions() == [("ivy", "harmless", "USR001"), ("ivy", "undo", "USR001")]


def test_the_second_click_of_a_double_click_does_not_judge_the_next_case(page, read_actions):
    press_key(page, "Enter")
    button = page.get_by_role("button", name="Harmless")
    with page.expect_navigation():
        button.click()
    button.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.wait_for_timeout(300)
    assert len(read_actions()) == 1


def test_concurrent_submissions_of_one_form_record_one_verdict(team_server, case_form, read_actions):
    client = Client(team_server, "ana")
    form = case_form | {"act": "harmless", "then": "next"}
    with ThreadPoolExecutor(4) as pool:
        responses = list(pool.map(lambda _: client.send_request("/cases/1", form), range(4)))
    assert [response.status for response in responses] == [303] * 4
    assert len({response.headers["location"] for response in responses}) == 1
    assert read_actions() == [("ana", "harmless", "USR001")]


def test_a_key_judges_the_row_under_the_pointer_and_selects_the_next(page, team_run, read_actions):
    users = list_queue_users(page, team_run)
    page.locator(".cases li").nth(4).hover()
    press_key(page, "h")
    expect(page.locator(".cases a:focus .who")).to_have_text(team_run.shown_as[users[5]])
    page.keyboard.press("j")
    press_key(page, "m")
    expect(page.locator(".cases a:focus .who")).to_have_text(team_run.shown_as[users[5]])
    assert read_actions() == [("ivy", "harmless", users[4]), ("ivy", "malicious", users[6])]


@pytest.mark.parametrize("sentence", ["he must have used a hub", "just a backup, hmm", "Checked with him"])
def test_typing_a_sentence_judges_nothing(page, read_actions, sentence):
    """The page's clock is simulated, so that the interval between keys is 300 ms on a busy machine too."""
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    for path in ("/", "/cases/3"):
        open_path(page, path)
        for character in sentence:
            page.keyboard.type(character)
            page.clock.run_for(300)
        page.clock.run_for(5000)
    assert (page.url.endswith("/cases/3"), page.input_value("#note"), read_actions()) == (True, sentence, [])


def test_a_pause_after_the_first_letter_of_a_sentence_judges_nothing(page, read_actions):
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    for number, sentence in enumerate(["must ask", "he left", "unclear"], 1):
        open_path(page, f"/cases/{number}")
        page.keyboard.type(sentence[0])
        page.clock.run_for(60_000)
        expect(page.get_by_role("status")).to_contain_text("Press Enter")
        page.keyboard.type(sentence[1:] + "\n")
        assert (page.input_value("#note"), page.inner_text(".confirmation-hint")) == (sentence + "\n", "")
    open_path(page, "/cases/4")
    for key in ("h", "Escape", "Enter"):
        page.keyboard.press(key)
    give_verdict(page, "u")
    assert read_actions() == [("ivy", "unsure", "USR004")]


def test_a_verdict_on_a_case_that_another_analyst_has_judged_is_a_conflict(page, team_server, case_form, read_actions):
    open_path(page, "/cases/1")
    page.fill("#note", "A backup")
    Client(team_server, "ben").send_request("/cases/1", case_form | {"act": "malicious", "note": "Confirmed by HR"})
    with page.expect_navigation():
        page.get_by_role("button", name="Harmless").click()
    expect(page.locator(".conflict")).to_contain_text(re.compile(r"not recorded.*ben.*Confirmed by HR", re.DOTALL))
    assert (page.input_value("#note"), read_actions()) == ("A backup", [("ben", "malicious", "USR001")])
    give_verdict(page, "h")
    assert read_actions() == [("ben", "malicious", "USR001"), ("ivy", "harmless", "USR001")]


def test_a_draft_survives_navigation_until_it_is_recorded(page):
    open_path(page, "/cases/1")
    page.fill("#note", "Half a")
    click_text(page, "Its events")
    click_text(page, "Back to the case")
    assert page.input_value("#note") == "Half a"
    click_text(page, "Its events")
    page.go_back()
    assert page.input_value("#note") == "Half a"
    open_path(page, "/cases/2")
    assert page.input_value("#note") == ""
    open_path(page, "/cases/1")
    give_verdict(page, "u")
    open_path(page, "/cases/1")
    assert (page.input_value("#note"), page.inner_text(".entry-note")) == ("", "Half a")


def test_a_long_paste_is_kept_and_rejected_with_its_length(page, read_actions):
    open_path(page, "/cases/1")
    page.focus("#note")
    page.keyboard.insert_text("x" * 4500)
    page.get_by_role("button", name="Harmless").click()
    expect(page.locator(".verdict .length-error")).to_have_text("This text has 4,500 characters. The limit is 4,000.")
    assert (len(page.input_value("#note")), read_actions()) == (4500, [])


def test_a_case_fits_a_phone_with_its_verdict_buttons_in_view(page):
    page.set_viewport_size({"width": 390, "height": 800})
    open_path(page, "/cases/1")
    for locator in (page.locator(".headline"), *page.locator(".decide button").all()):
        expect(locator).to_be_in_viewport(ratio=1)
    right_edges = page.locator("article :is(p, td)").evaluate_all(
        "all => all.map(e => e.getBoundingClientRect().right)"
    )
    assert max(right_edges) <= 390


def test_a_blank_reason_and_an_unknown_case_get_a_page_with_a_way_back(page, team_run, read_actions):
    open_path(page, "/cases/1")
    page.get_by_text("Reveal the name").click()
    page.fill(".reveal [name=note]", "   ")
    click_text(page, "Reveal for an hour")
    expect(page.get_by_role("alert")).to_contain_text("requires a reason")
    click_text(page, "Back to the previous page")
    expect(page.locator("h2")).to_contain_text(team_run.shown_as["USR001"])
    for path, status in (("/cases/99", 404), ("/cases/first", 400), ("/nowhere", 404)):
        assert open_path(page, path).status == status
        click_text(page, "Back to the queue")
        expect(page.locator(".cases li")).to_have_count(7)
    assert read_actions() == []


def test_health_shows_skipped_files_the_last_run_and_that_all_sources_have_stopped(page, team_run):
    click_text(page, "Health")
    expect(page.locator("tr", has_text="badges.csv")).to_have_count(1)
    text = page.inner_text("article")
    assert "usr009" not in text.lower()
    assert f"All sources have stopped: the last event was on {get_workday(36)}" in text
    last_run = datetime.fromisoformat(re.search(r"Last run: (.{16}) UTC", text)[1]).replace(tzinfo=UTC)
    assert abs(last_run.timestamp() - team_run.report.stat().st_mtime) < 180


@pytest.mark.parametrize(("days_later", "has_stopped"), [(0, False), (3, False), (4, False), (5, True)])
def test_a_weekend_and_one_holiday_are_no_outage(days_later, has_stopped):
    """The last events are on a Friday."""
    volumes = pl.DataFrame({"source": "logon", "day": [get_workday(day) for day in range(20)], "events": 100})
    missed_count = count_missed_workdays(volumes, get_workday(19) + timedelta(days=days_later))
    assert (missed_count > MAX_MISSED_WORKDAYS) == has_stopped


def test_the_learner_states_what_it_waits_for(browser, team_run, team_server):
    shutil.copytree(team_run.folder, "run")
    logs = team_run.folder.parent / "logs"
    with molehunt.serve("run", port=0, analysts="ana") as server, open_page(browser, server, "ana") as page:

        def mark_malicious(numbers):
            for number in numbers:
                molehunt.judge("run", format_user_id(number), get_workday(20 + 2 * number), "malicious")

        def read_learner_state():
            open_path(page, "/learnt")
            return page.inner_text("h3:text('The learner') + p")

        mark_malicious([1, 2])
        assert "2 of the 5" in read_learner_state()
        mark_malicious([3, 4, 5, 6])
        molehunt.detect(logs, "run")
        # The logs start on 15 January and end on 5 March, and a model is fitted every 14 days.
        assert re.search(r"malicious: 6, .* reach 2024-03-11; they end on 2024-03-05", read_learner_state())
        office = Office()
        for number in range(30):
            office.add_workday(format_user_id(number), date(2024, 3, 11))
        molehunt.detect(office.write_logs("later"), "run")
        assert "scores the days from 2024-03-11. It learnt from 6 malicious days" in read_learner_state()
