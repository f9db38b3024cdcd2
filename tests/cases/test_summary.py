"""Headlines, severities, next steps and linked cases, in the terminal, the report and the triage pages."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from office import get_workday
from playwright.sync_api import expect
from tenant import Tenant, build_settings, format_account

import molehunt
from molehunt.cases.summary import DEFAULT_NEXT_STEP, Severity, summarize_alert
from molehunt.cli.summaries import print_detection
from molehunt.detectors.registry import get_signal_definitions
from molehunt.reports import detection
from molehunt.storage.run_store import open_run

DEFINITIONS = get_signal_definitions(molehunt.Settings())
FORMAT_1_RUN = Path(__file__).parents[1] / "stored/format-1/run.zip"


def build_tenant():
    """USR001 has two cases. USR002 and USR003 act on one day, so a budget of 1 defers one of them."""
    tenant = Tenant(20, 52)
    tenant.add_event(format_account(1), 24, "11:00", "download", 300)
    tenant.add_event(format_account(2), 30, "11:00", "forward", to="drop@freemail.example")
    tenant.add_event(format_account(3), 30, "11:00", "delete", 200)
    tenant.add_event(format_account(1), 50, "11:00", "delete", 400)
    return tenant


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("summary")
    logs = build_tenant().write_logs(directory / "logs")
    return molehunt.detect(logs, directory / "run", config=build_settings(), budget=1)


@pytest.fixture
def page(browser):
    with browser.new_page() as browser_page:
        yield browser_page


def get_summary(run, user, day):
    return next(item for item in run.new_cases if (item.user, item.event_date) == (user, get_workday(day)))


def test_a_headline_has_the_deciding_fact_and_its_baseline(run):
    downloads = [row for row in build_tenant().rows if (row["user"], row["action"]) == (format_account(1), "download")]
    count = sum(row["time"].startswith(str(get_workday(24))) for row in downloads)
    mean = sum(row["time"] < str(get_workday(24)) for row in downloads) / 24
    expected = f"Downloaded {count} files from the cloud (their average is {mean:.1f})"
    assert get_summary(run, "USR001", 24).headline == expected
    expected = "Set 1 rule to forward mail to an outsider (first time on record)"
    assert get_summary(run, "USR002", 30).headline == expected


def test_every_baseline_and_context_signal_has_a_title_a_technique_and_a_next_step():
    definitions = [item for item in DEFINITIONS.values() if item.is_feature or item.is_log_likelihood_ratio]
    assert len(definitions) > 70
    assert [item.id for item in definitions if not (item.title and item.next_step and item.technique)] == []
    assert all(re.fullmatch(r"T\d{4}(\.\d{3})?", item.technique) for item in definitions)


@pytest.mark.parametrize(
    ("user", "score", "expected"),
    [
        ("USR001", 0.9, "Low"),
        ("USR001", 1.0, "Medium"),
        ("USR001", 4.0, "High"),
        ("USR001", 30.0, "High"),
        ("USR002", 3.9, "Medium"),
        ("USR002", 4.0, "Critical"),
    ],
)
def test_severity_follows_the_score_and_a_critical_act(run, user, score, expected):
    alert = next(alert for alert in open_run(run.folder).load_alerts() if alert.user == user)
    alert = replace(alert, score=score, label_free_score=score)
    assert summarize_alert(alert, DEFINITIONS).severity.label == expected
    assert summarize_alert(replace(alert, is_below_threshold=True), DEFINITIONS).severity is Severity.LOW


def test_an_alert_whose_signals_are_no_longer_defined_keeps_a_headline_and_a_next_step(run):
    summary = summarize_alert(open_run(run.folder).load_alerts()[0], {})
    assert summary.headline.startswith("Downloaded")
    assert summary.next_steps == (DEFAULT_NEXT_STEP,)


def test_the_terminal_prints_two_lines_a_case_with_the_day_of_the_act(run, capsys):
    print_detection(run)
    lines = capsys.readouterr().out.split("Alerts: 4\n")[1].split("\n\n")[0].splitlines()
    assert len(lines) == 8
    assert sorted(line.split()[1] for line in lines[::2]) == [str(get_workday(day)) for day in (24, 30, 30, 50)]
    assert get_workday(31) in run.alerts["day"]
    ranks = [(Severity[line.split()[0].upper()], float(line.split()[6])) for line in lines[::2]]
    assert ranks == sorted(ranks, reverse=True)
    assert "usr0" not in "".join(lines).lower()


def test_the_report_opens_with_the_most_serious_open_case(run, page):
    first, second, *_ = run.new_cases
    page.goto(run.report.absolute().as_uri())
    expect(page.locator("article:visible .headline")).to_have_text(f"{first.headline}.")
    expect(page.locator("article:visible .severity").first).to_have_text(first.severity.label)

    shutil.copytree(run.folder, "run")
    alert = next(alert for alert in open_run(run.folder).load_alerts() if alert.case == first.case)
    molehunt.judge("run", first.user, alert.day, "unsure")
    result = molehunt.detect(run.folder.parent / "logs", "run")
    page.goto(result.report.absolute().as_uri())
    expect(page.locator("article:visible .headline")).to_have_text(f"{second.headline}.")
    expect(page.locator("nav > a").last).to_contain_text(f"case {first.case} · unsure")


def test_the_report_keeps_a_serious_case_that_is_older_than_its_latest_alerts(run, monkeypatch):
    monkeypatch.setattr(detection, "MAX_LATEST_ALERTS", 1)
    monkeypatch.setattr(detection, "MAX_SERIOUS_CASES", 1)
    shutil.copytree(run.folder, "run")
    molehunt.judge("run", "USR001", get_workday(50), "unsure")
    report = molehunt.detect(run.folder.parent / "logs", "run").report.read_text("utf-8")
    assert "This page has 2 of 4 alerts" in report
    assert set(re.findall(r'href="#(alert-[^"]+)"', report)) == set(re.findall(r'id="(alert-[^"]+)"', report))


def test_the_report_links_the_cases_of_one_user_and_titles_its_charts(run, page):
    page.goto(run.report.absolute().as_uri())
    page.locator("nav > a", has_text=str(get_workday(50))).click()
    article = page.locator("article:visible")
    expect(article.locator(".chart-title").first).to_have_text("Cloud items deleted")
    expect(article.locator(".linked-cases li")).to_contain_text([f"same user · {get_workday(24)} · open"])
    article.locator(".linked-cases a").click()
    expect(article.locator(".headline")).to_contain_text("Downloaded")
    assert not re.search(r"[a-z]_[a-z]", "".join(page.locator(".charts").all_text_contents()))


def test_a_chart_of_one_bar_is_a_sentence(run, page):
    page.goto(run.report.absolute().as_uri())
    page.locator("nav > a", has_text="forward mail").click()
    reason = page.locator("article:visible .reasons li").first
    expect(reason).to_contain_text(
        f"Forwarding rules to outsiders: 1 on {get_workday(30)}. None on any other day since {get_workday(0)}."
    )
    expect(reason.locator("svg")).to_have_count(0)


def test_the_queue_opens_with_the_most_serious_case_and_dates_each_by_its_act(run, page):
    with molehunt.serve(run.folder, port=0, analysts=["ana"]) as server:
        page.goto(server.links["ana"])
        rows = page.locator(".cases li")
        expect(rows).to_contain_text([summary.headline for summary in run.new_cases])
        expect(rows).to_contain_text([str(summary.event_date) for summary in run.new_cases])
        expect(rows.locator(".severity")).to_have_text([summary.severity.label for summary in run.new_cases])
        rows.filter(has_text=str(get_workday(50))).locator(".who").click()
        expect(page.locator(".next-steps")).to_contain_text("preserve them before their backup expires")
        page.locator(".linked-cases a").click()
        expect(page.locator(".headline")).to_contain_text("Downloaded")
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.locator(".events").bounding_box()["width"] <= 390


def test_an_alert_of_format_1_has_a_headline_a_severity_and_next_steps(page):
    shutil.unpack_archive(FORMAT_1_RUN, "run")
    with molehunt.serve("run", port=0, analysts=["ana"]) as server:
        page.goto(server.links["ana"])
        page.goto(f"http://127.0.0.1:{server.port}/cases/1")
        expect(page.locator(".headline")).to_have_text(re.compile(r"USB drive.* \(first time on record\)\.$"))
        expect(page.locator(".severity")).to_have_text(re.compile("Medium|High"))
        expect(page.locator(".next-steps")).to_contain_text("whether the drive is the organisation's")
        expect(page.locator("article").first).to_contain_text("T1052.001")


def test_an_hr_fact_joins_the_headline_and_has_no_chart_that_would_date_it(page):
    tenant = Tenant(20, 32)
    account = format_account(5)
    tenant.add_event(account, 30, "11:37", "download", 200)
    Path(tenant.write_logs(), "hr.csv").write_text(f"Email,Notice Date\n{account},{get_workday(28)}\n")
    page.goto(molehunt.detect("logs", "run", config=build_settings()).report.absolute().as_uri())
    expect(page.locator("article:visible .headline")).to_contain_text("; was in their notice period.")
    expect(page.locator("article:visible .reasons li", has_text="notice period").locator(".charts *")).to_have_count(0)
