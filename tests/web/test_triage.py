import csv
import shutil
import socket
from pathlib import Path

import pytest
from office import Office, format_user_id, get_workday
from playwright.sync_api import expect
from triage_pages import Client, click_text, give_verdict, open_page, press_key, read_audit_log

import molehunt

MARKUP = "<img src=x onerror=document.title='run'>\"'=1+1;--"
NAMES = ["usr001", "usr002", "quillon"]


def build_office():
    office = Office(people=12, days=45)
    office.add_usb_exfiltration("USR001", 30, name=r"C:\Users\usr001\Quillon review.docx")
    office.add_usb_exfiltration("USR002", 33, name=MARKUP)
    office.add_usb_activity("USR001", 30, times=0, files=20, hour=3)
    office.add_usb_exfiltration("USR001", 40)
    office.add_usb_activity("USR003", 3)
    office.add_workday("USR099", 34)
    return office


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("triage")
    logs = build_office().write_logs(directory / "logs", until=get_workday(35))
    with (logs / "staff.csv").open("w", newline="") as file:
        rows = [
            (format_user_id(index), f"Test {'Quillon' if index == 1 else 'Other'}", "Clerk", "Post")
            for index in range(12)
        ]
        rows[2] = (*rows[2][:3], MARKUP)
        csv.writer(file).writerows([("user", "name", "role", "team"), *rows])
    with (logs / "logon.csv").open("a") as file:
        file.write("{x},soon,USR004,PC-USR004,Logon\n")
    return molehunt.detect(logs, directory / "run")


@pytest.fixture
def server(first_run):
    shutil.copytree(first_run.folder.parent, ".", dirs_exist_ok=True)
    with molehunt.serve("run", port=0, analysts=["ana", "ben"]) as running_server:
        yield running_server


@pytest.fixture
def page(browser, server):
    with open_page(browser, server, "ana") as browser_page:
        yield browser_page


@pytest.fixture
def verdict(first_run):
    return {"act": "harmless", "who": first_run.shown_as["USR001"], "seen": get_workday(30)}


def test_from_login_to_a_verdict_to_the_next_run(page, first_run):
    assert page.locator(".cases .who").all_inner_texts() == [first_run.shown_as[user] for user in ("USR001", "USR002")]
    press_key(page, "Enter")
    expect(page.locator("article")).to_contain_text("Of 11 in the same role at work that day, none reached that figure")
    page.keyboard.press("n")
    page.keyboard.type("A backup, much hurried")
    page.keyboard.press("Escape")
    give_verdict(page, "h")
    expect(page.locator("h2")).to_contain_text(first_run.shown_as["USR002"])
    assert read_audit_log() == [("ana", "harmless", "USR001", "A backup, much hurried")]

    result = molehunt.detect(build_office().write_logs("logs"), "run")
    assert result.new_alerts.is_empty()
    assert result.scores.filter(user="USR001", day=get_workday(40))["score"].item() < -3
    click_text(page, "Learnt")
    expect(page.locator("tr", has_text="connected a USB drive 8 times").first).to_contain_text("ana (case 1)")
    press_key(page, "q")
    assert page.locator(".cases .who").all_inner_texts() == [first_run.shown_as["USR002"]]


def test_keys_move_decide_and_undo_in_the_queue(page):
    page.keyboard.press("j")
    press_key(page, "m")
    expect(page.locator(".cases li")).to_have_count(1)
    press_key(page, "z")
    assert [entry[1:3] for entry in read_audit_log()] == [("malicious", "USR002"), ("undo", "USR002")]
    expect(page.locator("h2 .state")).to_have_text("open")


def test_the_queue_filters_by_day_team_and_state(page, first_run):
    molehunt.judge("run", "USR001", get_workday(30), "unsure")
    for choices, users in [
        ({}, ["USR002"]),
        ({"state": "unsure"}, ["USR001"]),
        ({"state": "all", "team": MARKUP}, ["USR002"]),
        ({"team": "", "day": str(get_workday(30))}, ["USR001"]),
        ({"state": "open"}, []),
    ]:
        for name, value in choices.items():
            page.select_option(f"[name={name}]", value)
        click_text(page, "Show")
        assert page.locator(".cases .who").all_inner_texts() == [first_run.shown_as[user] for user in users]


def test_a_reason_leads_to_its_events_down_to_file_and_line(page):
    press_key(page, "Enter")
    with page.expect_navigation():
        page.locator("li", has_text="Connected a USB drive 4 times").get_by_text("Its events").first.click()
    locations = page.locator("tbody td:last-child").all_inner_texts()
    lines = Path("logs/device.csv").read_text().splitlines()
    connects = [f"device.csv:{index}" for index, line in enumerate(lines, 1) if "USR001,Connect" in line]
    assert [location.strip() for location in locations] == connects


def test_no_page_names_anyone_or_overflows_a_narrow_screen(page, server):
    molehunt.judge("run", "USR001", get_workday(30), "harmless", note="Asked Quillon")
    molehunt.detect("logs", "run")
    page.set_viewport_size({"width": 390, "height": 800})
    for path in ("?state=all", "cases/1", f"cases/1/events?alert={get_workday(30)}", "learnt", "log", "health"):
        assert page.goto(f"http://127.0.0.1:{server.port}/{path}").ok
        assert [name for name in NAMES if name in page.content().lower()] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path


def test_revealing_takes_a_reason_is_logged_and_holds_for_one_analyst_and_case(page, server, verdict):
    assert Client(server, "ana").send_request("/cases/1", verdict | {"act": "reveal", "note": " "}).status == 400
    press_key(page, "Enter")
    page.click("summary")
    page.fill(".reveal [name=note]", "Ticket 12")
    click_text(page, "Reveal for an hour")
    expect(page.locator("h2")).to_contain_text("USR001 (Test Quillon)")
    assert read_audit_log() == [("ana", "reveal", "USR001", "Ticket 12")]
    assert "USR001" not in Client(server, "ben").send_request("/cases/1").text
    assert "USR002" not in Client(server, "ana").send_request("/cases/2").text


def test_markup_stays_text_in_pages_and_in_the_export(page, browser):
    molehunt.judge("run", "USR002", get_workday(33), "unsure", note=MARKUP, analyst=MARKUP)
    page.goto(page.url + "cases/2")
    with page.expect_download() as download:
        page.get_by_text("Export with pseudonyms").click()
    download.value.save_as("case.html")
    with browser.new_page(offline=True) as export:
        export.goto(Path("case.html").absolute().as_uri())
        for document in (page, export):
            assert (document.locator("img").count(), document.title() == "run") == (0, False)
            assert document.locator(".entry-note", has_text=MARKUP).count() == 1
            assert document.locator("td", has_text=MARKUP).count() == 9
    assert "usr002" not in Path("case.html").read_text().lower()
    assert read_audit_log()[-1] == ("ana", "export", "USR002", "With pseudonyms")


def test_an_export_has_the_names_that_its_button_states(page, server, verdict):
    def export_case(button):
        with page.expect_download() as download:
            page.get_by_text(button).click()
        return download.value.path().read_text()

    other_tab = Client(server, "ana")
    assert other_tab.send_request("/cases/1", verdict | {"act": "export", "real_names": "true"}).status == 403
    page.goto(page.url + "cases/1")
    other_tab.send_request("/cases/1", verdict | {"act": "reveal", "note": "Ticket 12"})
    export = export_case("Export with pseudonyms").lower()
    assert [name for name in NAMES if name in export] == []
    page.reload()
    assert "USR001 (Test Quillon)" in export_case("Export with real names")
    assert [note for *_, note in read_audit_log()] == ["Ticket 12", "With pseudonyms", "With names"]


def test_pages_show_control_characters_as_escapes_and_keep_the_lines_of_a_note(server):
    molehunt.judge("run", "USR001", get_workday(30), "unsure", note="first\nsecond\u202ethird")
    for path in ("/cases/1", "/log"):
        assert "first\nsecond\\u202ethird" in Client(server, "ana").send_request(path).text


def test_health_shows_sources_skipped_rows_and_newcomers(page):
    click_text(page, "Health")
    connects = len(Path("logs/device.csv").read_text().splitlines()) - 1
    expect(page.locator(".sources p", has_text="(device)")).to_contain_text(f"{connects} in all")
    expect(page.locator("tr", has_text="logon.csv")).to_have_count(1)
    expect(page.locator("article")).to_contain_text("1 of the 13 seen")


def test_nothing_is_served_without_the_link(server, verdict):
    client = Client(server)
    for path in ("/", "/cases/1", "/health", "/assets/triage.css", "/docs", "/login", "/login?token=%C3%A9"):
        assert client.send_request(path).status == 401
    assert client.send_request("/cases/1", verdict, Cookie=f"molehunt-{server.port}=").status == 401
    assert read_audit_log() == []


@pytest.mark.parametrize(
    ("change", "headers", "status"),
    [
        ({}, {"Origin": "http://other.example"}, 403),
        ({}, {"Origin": "http://127.0.0.1:1"}, 403),
        ({}, {"Origin": "null"}, 403),
        ({}, {"Origin": None}, 403),
        ({}, {"Host": "other.example"}, 400),
        ({"who": "person-aaaaaaaa"}, {}, 409),
        ({"act": "fine"}, {}, 400),
        ({"act": "undo", "entry": 1}, {}, 409),
        ({"seen": get_workday(3)}, {}, 404),
        ({"note": "x" * 4001}, {}, 400),
        ({}, {"Content-Length": "999999"}, 413),
    ],
)
def test_a_forged_or_stale_request_changes_nothing(server, verdict, change, headers, status):
    response = Client(server, "ana").send_request("/cases/1", verdict | change, **headers)
    assert (response.status, read_audit_log()) == (status, [])
    assert "default-src 'none'" in response.headers["content-security-policy"]


def test_behind_a_proxy_its_name_is_accepted_and_the_cookie_is_secure(server, verdict):
    with molehunt.serve("run", port=0, analysts="cy", url="https://Hunt.corp.example:443/") as proxied:
        assert proxied.links["cy"].startswith("https://hunt.corp.example/login?token=")
        client = Client(proxied, "cy")
        assert {"Secure", "HttpOnly"} <= set(client.set_cookie.split("; "))
        assert (
            client.send_request(
                "/cases/1", verdict, Host="hunt.corp.example", Origin="https://hunt.corp.example"
            ).status
            == 303
        )
    assert read_audit_log() == [("cy", "harmless", "USR001", "")]


def test_the_pages_follow_forget_to_an_empty_run(server):
    client = Client(server, "ana")
    molehunt.forget("run", user="USR001")
    assert [client.send_request(path).status for path in ("/cases/1", "/cases/2")] == [404, 200]
    molehunt.forget("run", before=get_workday(99))
    assert [client.send_request(path).status for path in ("/", "/learnt", "/log", "/health")] == [200] * 4


def test_a_busy_port_a_bad_url_and_a_directory_that_is_no_run_exit_with_the_cause(first_run, command):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        for arguments, cause in [
            ([first_run.folder, "--port", busy.getsockname()[1]], "cannot be used"),
            ([first_run.folder, "--port", 70000], "cannot be used"),
            ([first_run.folder, "--port", 0, "--url", "https://corp.example/hunt"], "no path"),
            (["."], "is not a run"),
        ]:
            result = command("serve", *arguments)
            assert (result.status, cause in result.err) == (2, True)
