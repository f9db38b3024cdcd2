import csv
import re
from pathlib import Path

import pytest
from office import Office, write_directory

import molehunt

MARKUP = "<img src=x onerror=document.title='run'><script>document.title='run'</script>"


@pytest.fixture
def page(browser):
    with browser.new_page() as browser_page:
        yield browser_page


@pytest.fixture
def logs():
    office = Office(people=12, days=40)
    office.add_usb_exfiltration("USR001", 30, name=r"C:\Users\usr001\Quillon review.docx")
    office.add_mail("USR001", 30, "02:10", "quillon.home@out.example;usr002@corp.example", attachments=4)
    office.add_usb_exfiltration("USR002", 37)
    write_directory("logs/2023-12.csv", ("Test Quillon", "USR001", "Clerk", ""), ("Test Other", "USR002", "Clerk", ""))
    return office.write_logs("logs")


def test_the_queue_leads_to_each_cases_reasons_chart_and_events_offline(page, logs):
    result = molehunt.detect(logs, "run")
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(result.report.absolute().as_uri())
    assert page.locator("article:visible h2").inner_text().startswith(result.shown_as[result.new_cases[0].user])
    page.click(f"nav a:has-text('{result.shown_as['USR001']}')")
    case = page.locator("article:visible")
    assert "Connected a USB drive 4 times" in case.inner_text()
    assert "USB drive connections: 4 on" in case.inner_text()
    assert case.locator(".timeline svg").first.bounding_box()["width"] > 100
    assert case.locator("tr:has-text('device connect')").count() == 4
    assert all(url.startswith("file:") for url in requested_urls)


def test_the_page_fits_a_narrow_screen(page, logs):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(molehunt.detect(logs, "run").report.absolute().as_uri())
    page.click("nav > a")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_no_user_is_named_without_the_names_option(command, logs):
    result = command("detect", logs, "--out", "run")
    assert not re.search("usr0|quillon", Path("run/report.html").read_text() + result.out, re.IGNORECASE)
    command("detect", logs, "--out", "run", "--names")
    assert "quillon.home@out.example" in Path("run/report.html").read_text()


def test_pseudonyms_stay_within_a_run_and_differ_between_runs(logs):
    first, again, other = (molehunt.detect(logs, out).shown_as["USR001"] for out in ("run", "run", "other"))
    assert first == again != other


@pytest.mark.parametrize("names", [False, True])
def test_markup_in_logs_stays_text(page, names):
    office = Office(people=12, days=40)
    for day in range(40):
        office.add_workday(MARKUP, day)
    office.add_usb_exfiltration(MARKUP, 35, name=MARKUP)
    result = molehunt.detect(office.write_logs("<i>logs"), "run", names=names)
    page.goto(result.report.absolute().as_uri())
    assert page.locator("img, script").count() == 0
    assert "<" in page.locator("article:visible table").inner_text()


@pytest.mark.parametrize("formula", ["=1+1", "+SUM(A1)", "-2+3", "@SUM(A1)"])
def test_csv_output_escapes_spreadsheet_formulas(formula):
    office = Office(people=12, days=40)
    for day in range(40):
        office.add_workday(formula, day)
    office.add_usb_exfiltration(formula, 35, name=formula)
    molehunt.detect(office.write_logs("logs"), "run")
    molehunt.events("logs", "events.csv")
    molehunt.features("logs", "days.csv")
    for path in ("run/scores.csv", "run/alerts.csv", "events.csv", "days.csv"):
        cells = {cell for row in csv.reader(Path(path).read_text().splitlines()) for cell in row}
        assert f"'{formula}" in cells
        assert formula not in cells
