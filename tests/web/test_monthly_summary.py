import re
import shutil
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest
from office import get_workday
from playwright.sync_api import expect
from tenant import Tenant, build_settings, format_account

import molehunt
from molehunt.cases.statistics import compute_case_statistics
from molehunt.pipeline.case_service import CaseService
from molehunt.storage.run_store import open_run

FEBRUARY = (date(2024, 2, 1), date(2024, 2, 29))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """January has one case and February three. No logon is recorded after 2024-02-16."""
    directory = tmp_path_factory.mktemp("monthly")
    tenant = Tenant(20, 34)
    tenant.rows = [row for row in tenant.rows if row["action"] != "logon" or row["time"] < "2024-02-17"]
    for user_number, day, action in ((1, 12, "download"), (2, 26, "download"), (3, 30, "delete"), (4, 32, "download")):
        tenant.add_event(format_account(user_number), day, "11:00", action, 300)
    result = molehunt.detect(tenant.write_logs(directory / "logs"), directory / "run", config=build_settings())
    molehunt.judge(result.folder, "USR002", get_workday(26), "malicious", note="Reported by Quillon", analyst="ben")
    molehunt.judge(result.folder, "USR003", get_workday(30), "harmless", analyst="ben")
    return result


@pytest.fixture(scope="module")
def server(run):
    with molehunt.serve(run.folder, port=0, analysts=["ana"]) as running_server:
        yield running_server


@pytest.fixture
def page(browser, server):
    with browser.new_page() as browser_page:
        browser_page.goto(server.links["ana"])
        browser_page.get_by_role("link", name="Summary").click()
        expect(browser_page.locator("article h2")).to_have_text("Insider risk in February 2024")
        yield browser_page


def read_rows(page, section):
    rows = page.locator(f"#{section} tbody tr").all_inner_texts()
    return {first: rest for first, *rest in (row.strip().split("\t") for row in rows)}


def test_the_summary_counts_the_month_beside_the_month_before(page):
    expect(page.locator(".headline")).to_have_text(
        "3 new cases among 20 users: 1 malicious, 1 harmless, 1 still open. Logs were missing from 1 of 2 sources."
    )
    counts = read_rows(page, "counts")
    assert counts["New cases"] == ["3", "1"]
    assert counts["New cases with a verdict"] == ["2", "0"]
    assert counts["Median days to verdict"][1] == "\N{EN DASH}"
    assert read_rows(page, "outcomes")["All"] == ["1", "1", "0", "1"]
    assert {row[-1] for row in read_rows(page, "open-cases").values()} == {str(get_workday(day)) for day in (12, 32)}
    assert [row[1:] for row in read_rows(page, "sources").values()] == [
        ["12", "Silent after 2024-02-16"],
        ["21", "No gap found"],
    ]
    expect(page.locator("#signals")).to_contain_text("Cloud downloads (2); Cloud items deleted (1)")
    expect(page.locator("#blind-spots")).to_contain_text("USB copies")


def test_an_earlier_month_omits_later_cases_and_gaps(page):
    page.get_by_label("Month").select_option("2024-01")
    page.get_by_role("button", name="Show").click()
    expect(page.locator(".headline")).to_have_text("1 new case among 20 users: 1 still open.")
    assert len(read_rows(page, "open-cases")) == 1


def test_the_summary_has_no_name_pseudonym_or_note(page):
    assert not re.search(r"(?i)usr0|person-|quillon|\bben\b|\bana\b", page.locator("article").inner_html())


def test_the_summary_fits_a_phone_and_one_sheet_of_a4_with_full_tables(page):
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for section, row_count in (("open-cases", 5), ("sources", 8)):
        page.locator(f"#{section} tbody").evaluate(
            "(body, count) => { while (body.rows.length < count) body.append(body.rows[0].cloneNode(true)) }", row_count
        )
    document = page.pdf(prefer_css_page_size=True)
    assert len(re.findall(rb"/Type /Page\b", document)) == 1
    assert re.search(rb"/MediaBox \[0 0 59[45]\.?\d* 84[12]", document)


@pytest.mark.parametrize("month", ["2023-12", "2024-13", "February"])
def test_a_month_without_logs_is_refused_with_the_format(page, server, month):
    assert page.goto(f"http://127.0.0.1:{server.port}/summary?month={month}").status == 404
    expect(page.locator("body")).to_contain_text("A month is written as 2024-03")


def test_time_to_verdict_runs_from_the_first_alert_to_the_first_verdict_in_force(run):
    cases = {case.user: case for case in CaseService.from_run(open_run(run.folder)).load_cases()}
    (entry,) = cases["USR002"].entries

    def add_entries(user, *acts_and_delays):
        day = cases[user].alerts[0].day
        start = datetime(day.year, day.month, day.day, 12, tzinfo=UTC)
        entries = [
            replace(entry, number=number, act=act, day=day, at=start + timedelta(days=delay), undoes=undoes)
            for number, (act, delay, undoes) in enumerate(acts_and_delays, 1)
        ]
        return replace(cases[user], entries=entries)

    statistics = compute_case_statistics(
        [
            add_entries("USR001", ("harmless", 50, None)),
            add_entries("USR002", ("harmless", 0, None), ("undo", 1, 1), ("malicious", 7, None)),
            add_entries("USR003", ("reveal", 0, None), ("unsure", 2, None), ("harmless", 9, None)),
            cases["USR004"],
        ],
        *FEBRUARY,
    )
    assert (statistics.median_delay, statistics.max_delay) == (4.5, 7)


def test_a_run_of_format_1_has_a_summary(browser):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format-1/run.zip", "run")
    with molehunt.serve("run", port=0, analysts=["ana"]) as server, browser.new_page() as page:
        page.goto(server.links["ana"])
        page.get_by_role("link", name="Summary").click()
        expect(page.locator(".headline")).to_have_text("1 new case among 12 users: 1 unsure.")
