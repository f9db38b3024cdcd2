import re
import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from leaver import LONG_PATH, MARKUP, OTHER_IDENTITIES, build_office
from office import get_workday
from playwright.sync_api import expect

import molehunt

A4_CONTENT_WIDTH = 703  # CSS pixels: 210 mm less two margins of 12 mm
EVENT_COUNT = sum(row[1] == "USR001" for rows in build_office().rows.values() for row in rows)
COUNT_CLIPPED_ELEMENTS = """() => [...document.querySelectorAll('main *:not(svg *, input, option)')].filter(element =>
    element.getBoundingClientRect().right > innerWidth || element.scrollWidth > element.clientWidth + 1).length"""


@pytest.fixture
def leaver_server(leaver_run):
    shutil.copytree(leaver_run.folder, "run")
    with molehunt.serve("run", port=0, viewers="vic", analysts="ana", investigators=["ivy", "ian"]) as server:
        yield server


@pytest.fixture
def tab(browser, leaver_server):
    with browser.new_context(base_url=f"http://127.0.0.1:{leaver_server.port}") as context:
        page = context.new_page()
        page.goto(leaver_server.links["ivy"])
        yield page


def click_control(tab, role, name):
    with tab.expect_navigation():
        tab.get_by_role(role, name=name).first.click()


def search_user(tab, query, reason="Resigned", names=False):
    tab.goto("/users")
    tab.get_by_label("pseudonym").fill(query)
    tab.get_by_label("Reason").fill(reason)
    if names:
        tab.get_by_label("real names").check()
    click_control(tab, "button", "Search")


def filter_timeline(tab, text):
    tab.get_by_label("Text").fill(text)
    click_control(tab, "button", "Filter")
    return tab.locator("tr.event")


def download_export(tab):
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Export").click()
    download.value.save_as("export.html")
    return Path("export.html").resolve()


def post_form(tab, path, **form):
    origin = tab.evaluate("location.origin")
    return tab.request.post(path, form=form, headers={"Origin": origin}, max_redirects=0)


def read_actions():
    return molehunt.verdicts("run", names=True).select("analyst", "act", "user").rows()


def test_from_a_search_to_a_filtered_timeline(tab):
    click_control(tab, "link", "Users")
    search_user(tab, "lena quillon")
    expect(tab.locator("h2")).to_have_text("Lena Quillon (USR001)")
    expect(tab.locator("#hr")).to_contain_text(f"Gave notice{get_workday(29)}")
    expect(tab.locator("#transfers")).to_contain_text(MARKUP)
    assert [name for name in OTHER_IDENTITIES if name in tab.content().lower()] == []
    assert not re.search("(?i)quillon|usr001", tab.url + tab.title())
    assert tab.locator("main img").count() == 0

    click_control(tab, "link", "All days")
    sources = tab.locator("tr.event td:last-child").all_inner_texts()
    while tab.get_by_role("link", name="Earlier").count():
        click_control(tab, "link", "Earlier")
        sources += tab.locator("tr.event td:last-child").all_inner_texts()
    assert len(set(sources)) == len(sources) == EVENT_COUNT > 200

    click_control(tab, "link", "@freemail.example")
    expect(tab.locator("tr.event")).to_have_text([re.compile("email send.*2 attachments")])
    tab.get_by_label("Channel").select_option("")
    expect(filter_timeline(tab, "APPRAISAL")).to_have_text([re.compile(r"\[name\] appraisal")])
    for masked_text in ("ferrow", "secret.friend"):
        expect(filter_timeline(tab, masked_text)).to_have_count(0)
    tab.get_by_label("Log").select_option("web")
    expect(filter_timeline(tab, "")).to_have_count(5)
    tab.get_by_label("From", exact=True).fill(str(get_workday(31)))
    tab.get_by_label("To", exact=True).fill(str(get_workday(34)))
    click_control(tab, "button", "Show period")
    expect(tab.locator("tr.event")).to_have_text([re.compile("news.example")])

    assert read_actions() == [("ivy", "search", "USR001")]
    click_control(tab, "link", re.compile("^Log$"))
    expect(tab.locator("main")).to_contain_text("searched for the user by name or account")
    assert not re.search("(?i)quillon|usr001", tab.content())


def test_a_failed_search_keeps_the_form_and_logs_nothing(tab):
    for query, reason, message in [
        (MARKUP, "Resigned", "No user matches"),
        ("Ada Twinley", "Resigned", "2 users match"),
        ("USR001", " ", "requires a reason"),
    ]:
        search_user(tab, query, reason)
        expect(tab.get_by_role("alert")).to_contain_text(message)
        expect(tab.get_by_label("pseudonym")).to_have_value(query)
        expect(tab.get_by_label("Reason")).to_have_value(reason)
    assert read_actions() == []


def test_the_export_is_complete_and_fits_a4_and_the_page_fits_a_phone(tab):
    search_user(tab, "USR001")
    click_control(tab, "link", "90 days")
    tab.set_viewport_size({"width": 390, "height": 800})
    assert tab.evaluate(COUNT_CLIPPED_ELEMENTS) == 0
    path = download_export(tab)
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(path.as_uri())
    tab.emulate_media(media="print")
    tab.set_viewport_size({"width": A4_CONTENT_WIDTH, "height": 1000})
    assert tab.evaluate(COUNT_CLIPPED_ELEMENTS) == 0
    expect(tab.locator("tr.event:visible")).to_have_count(EVENT_COUNT)
    expect(tab.locator("#timeline")).to_contain_text(LONG_PATH)
    expect(tab.locator(".note")).to_contain_text(re.compile("Exported by ivy.*Reason: Resigned", re.DOTALL))
    assert re.search(rb"/MediaBox \[0 0 59[45][.\d]* 84[12]", tab.pdf(prefer_css_page_size=True))
    assert requests == [path.as_uri()]
    assert read_actions() == [("ivy", "search", "USR001"), ("ivy", "export_user", "USR001")]


def test_an_export_shows_no_more_than_its_page_did(tab, leaver_run):
    path = f"/users/{leaver_run.shown_as['USR002']}"
    search_user(tab, leaver_run.shown_as["USR002"])
    assert post_form(tab, f"{path}/export", disclosure="subject").status == 403
    other_tab = tab.context.new_page()
    search_user(other_tab, "USR002", names=True)
    expect(other_tab.locator("main")).to_contain_text("team@corp.example")
    assert not re.search("(?i)usr002|ferrow|team@", download_export(tab).read_text())


def test_a_page_requires_the_role_and_a_recent_search_of_ones_own(tab, leaver_server, leaver_run, monkeypatch):
    pseudonym = leaver_run.shown_as["USR002"]
    path = f"/users/{pseudonym}"
    search_user(tab, "Max Ferrow")
    with monkeypatch.context() as patch:
        patch.setattr("molehunt.web.user_pages.REVEAL_TTL", timedelta(0))
        tab.reload()
        expect(tab.locator("h2")).to_have_text("Investigate a user")
        assert post_form(tab, f"{path}/export", disclosure="subject").status == 403
    tab.goto(leaver_server.links["ian"])
    tab.goto(path)
    expect(tab.locator("h2")).to_have_text("Investigate a user")

    tab.goto(leaver_server.links["vic"])
    assert (tab.request.get(path).status, post_form(tab, "/users", query=pseudonym, reason="x").status) == (403, 403)
    tab.goto(leaver_server.links["ana"])
    for form in ({"query": "Max Ferrow"}, {"query": "Nobody"}, {"query": pseudonym, "names": "true"}):
        assert post_form(tab, "/users", reason="x", **form).status == 403

    tab.goto("/")
    click_control(tab, "link", pseudonym)
    click_control(tab, "link", "All activity of this user")
    tab.get_by_label("Reason").fill("Context for the case")
    click_control(tab, "button", "Search")
    expect(tab.locator("#cases")).to_contain_text(str(get_workday(30)))
    assert not re.search("(?i)usr0|ferrow|quillon|clerk|2020-05", tab.content())
    assert [(analyst, action) for analyst, action, _ in read_actions()] == [("ivy", "search"), ("ana", "lookup")]


def test_a_served_page_follows_detect_and_forget(tab):
    def read_new_sites():
        table = tab.locator("#new table", has_text="Sites")
        return sorted(table.locator("td:first-child").all_inner_texts())

    search_user(tab, "USR001")
    assert read_new_sites() == ["drop.example", "wiki.corp.example"]
    office = build_office()
    for site in ("news.example", "later.example"):
        office.add_event("http", "USR001", 41, "10:00", f"http://{site}/", "WWW Visit", "text")
    molehunt.detect(office.write_logs("later", since=get_workday(40)), "run")
    tab.reload()
    assert read_new_sites() == ["drop.example", "later.example", "wiki.corp.example"]
    molehunt.forget("run", user="USR001")
    assert tab.reload().status == 404
    expect(tab.locator("body")).to_contain_text("forgotten")
    assert read_actions() == []


def test_a_format_1_run_is_served_and_missing_scores_affect_only_the_user_page(browser):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format-1/run.zip", "run")
    Path("run/scores.csv").rename("scores.csv")
    with (
        molehunt.serve("run", port=0, investigators="ivy") as server,
        browser.new_page(base_url=f"http://127.0.0.1:{server.port}") as tab,
    ):
        tab.goto(server.links["ivy"])
        search_user(tab, "usr003")
        expect(tab.locator("body")).to_contain_text("scores.csv")
        Path("scores.csv").rename("run/scores.csv")
        tab.reload()
        expect(tab.locator("#transfers")).to_contain_text("Copied to a USB drive: 9 events")
