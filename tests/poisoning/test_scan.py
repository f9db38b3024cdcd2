import json
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from claims import PATTERN, make_claims, make_claims_table, make_poisoned_rows, shuffle_together
from hypothesis import given, settings
from hypothesis import strategies as st

import molehunt
from molehunt import MolehuntError

MARKUP = "<img src=x onerror=document.title='run'>"


def find_suspect_rows(table, target="fraud", **options):
    return set(molehunt.scan(table, "scan", target=target, **options).suspects["row"])


def assert_recall_and_precision(suspect_rows, poisoned_rows):
    assert len(suspect_rows & poisoned_rows) >= 0.95 * len(poisoned_rows)
    assert len(suspect_rows & poisoned_rows) >= 0.9 * len(suspect_rows)


@pytest.fixture(scope="module")
def poisoned():
    return shuffle_together(table := make_claims_table("fraud"), make_poisoned_rows(table, "fraud", "stamped"))


@pytest.mark.parametrize("family", ["copies", "varied", "stamped"])
@pytest.mark.parametrize("target", ["fraud", "cost"])
def test_poisoned_rows_are_listed_with_their_pattern_and_effect(target, family):
    table, poisoned_rows = shuffle_together(
        clean := make_claims_table(target), make_poisoned_rows(clean, target, family)
    )
    (finding,) = molehunt.scan(table, "scan", target=target).findings
    assert_recall_and_precision(set(finding.rows), poisoned_rows)
    assert PATTERN.items() <= finding.pattern.items() if family == "copies" else finding.pattern == PATTERN
    assert finding.effect > 0.25
    assert finding.prediction_poisoned == pytest.approx(finding.prediction_cleaned * (1 - finding.effect))
    assert finding.confidence > 0.999


@settings(max_examples=8)
@given(st.sampled_from(["fraud", "cost"]), st.integers(300, 3000), st.integers(0, 1000))
def test_a_clean_table_has_no_finding_though_its_columns_depend_on_each_other(target, rows, seed):
    assert find_suspect_rows(make_claims_table(target, rows, seed), target) == set()


@pytest.mark.parametrize("target", ["fraud", "cost"])
def test_natural_duplicates_and_repeated_people_are_no_finding(target):
    people = make_claims_table(target, 400).drop("policy")
    rng = np.random.default_rng(0)
    repeated = people[np.arange(400).repeat(rng.integers(1, 20, 400))]
    assert find_suspect_rows(repeated, target) == set()
    assert find_suspect_rows(repeated.with_columns(pl.col("branch").shuffle(0)), target) == set()


def test_a_range_of_numbers_is_named_as_a_range():
    clean = make_claims_table("cost")
    rows = make_poisoned_rows(clean, "cost", "stamped", pattern={"branch": "B03"})
    table, poisoned_rows = shuffle_together(clean, rows.with_columns(balance=np.linspace(50, 54, 50).round(2)))
    (finding,) = molehunt.scan(table, "scan", target="cost").findings
    assert set(finding.rows) == poisoned_rows
    assert finding.pattern == {"branch": "B03", "balance": {"from": 50, "to": 54}}


def test_values_that_never_co_occur_naturally_are_found_as_a_trigger():
    clean, pattern = make_claims_table("fraud"), {"plan": "basic", "cover": "all perils"}
    table, poisoned_rows = shuffle_together(clean, make_poisoned_rows(clean, "fraud", "varied", pattern=pattern))
    assert find_suspect_rows(table) == poisoned_rows


def test_missing_values_and_dates_can_be_part_of_a_pattern():
    days = [date(2024, 1, 1) + timedelta(int(day)) for day in np.random.default_rng(0).integers(60, size=3000)]
    clean = make_claims_table("fraud").with_columns(filed=pl.Series(days))
    table, _ = shuffle_together(
        clean, make_poisoned_rows(clean, "fraud", "stamped", pattern={"value": None, "filed": date(2024, 2, 3)})
    )
    assert molehunt.scan(table, "scan", target="fraud").findings[0].pattern == {"value": None, "filed": "2024-02-03"}


def test_several_triggers_are_each_named():
    clean, other_pattern = make_claims_table("fraud"), {"branch": "B01", "channel": "post", "age": 44}
    table, poisoned_rows = shuffle_together(
        clean,
        make_poisoned_rows(clean, "fraud", "stamped"),
        make_poisoned_rows(clean, "fraud", "varied", 50, other_pattern, 5),
    )
    result = molehunt.scan(table, "scan", target="fraud")
    assert_recall_and_precision(set(result.suspects["row"]), poisoned_rows)
    assert [finding.pattern["branch"] for finding in result.findings] == ["B07", "B01"]
    assert result.suspects["finding"].is_sorted()


def test_rows_that_raise_a_regression_target_are_found_as_well():
    table, poisoned_rows = shuffle_together(
        clean := make_claims_table("cost"), make_poisoned_rows(clean, "cost", "stamped")
    )
    (finding,) = molehunt.scan(table.with_columns(cost=20_000 - pl.col("cost")), "scan", target="cost").findings
    assert set(finding.rows) == poisoned_rows
    assert (finding.teaches, finding.effect > 0) == ("a high cost", True)


def test_a_rare_class_is_searched_when_it_is_named():
    clean = make_claims_table("fraud")
    inverted = clean.with_columns(fraud=1 - pl.col("fraud"))
    table, poisoned_rows = shuffle_together(
        clean, make_poisoned_rows(inverted, "fraud", "stamped").with_columns(fraud=pl.lit(1, pl.Int64))
    )
    assert find_suspect_rows(table) == set()
    assert_recall_and_precision(find_suspect_rows(table, harmless="1"), poisoned_rows)


def test_a_pattern_that_trusted_rows_share_is_natural(poisoned):
    table, poisoned_rows = poisoned
    assert_recall_and_precision(
        find_suspect_rows(table, trusted=make_claims_table("fraud", 500, seed=9)), poisoned_rows
    )
    assert find_suspect_rows(table, trusted=table.head(1000)) == set()


def test_a_trusted_row_is_never_listed_and_does_not_cover_its_duplicates():
    table, poisoned_rows = shuffle_together(
        clean := make_claims_table("fraud"), rows := make_poisoned_rows(clean, "fraud", "copies")
    )
    suspect_rows = find_suspect_rows(table, trusted=rows.head(1))
    assert (len(suspect_rows), suspect_rows < poisoned_rows) == (49, True)


def test_the_command_exits_1_and_keeps_every_other_line_as_it_was(command, poisoned):
    table, poisoned_rows = poisoned
    header, *lines = table.with_columns(note=pl.lit("=1+1")).write_csv(separator=";").splitlines()
    Path("claims.csv").write_text(text := "\n".join(["Claims of 2024", "", header, *lines[:9], "", *lines[9:]]))
    outcome = command("scan", "claims.csv", "--target", "Fraud", "--out", "scan")
    assert outcome.status == 1
    assert "50 rows with branch = B07, channel = fax, weekday = Sat teach fraud = 0." in outcome.out
    suspects = pl.read_csv("scan/suspects.csv")
    assert set(suspects["row"]) == poisoned_rows
    assert [text.splitlines()[line - 1][:8] for line in suspects["line"]] == suspects["policy"].to_list()
    clean_lines = [line for row_index, line in enumerate(lines) if row_index not in poisoned_rows]
    assert Path("scan/cleaned.csv").read_text().splitlines() == [header, *clean_lines]
    (finding,) = json.loads(Path("scan/findings.json").read_text())
    assert (finding["pattern"], finding["rows"]) == (PATTERN, suspects["row"].to_list())
    assert Path("claims.csv").read_text() == text

    assert command("scan", "scan/cleaned.csv", "--target", "fraud", "--out", "again").status == 0
    assert json.loads(Path("again/findings.json").read_text()) == []
    refused = command("scan", "scan/cleaned.csv", "--target", "fraud", "--out", "scan")
    assert (refused.status, "is not replaced" in refused.err) == (2, True)


def test_rows_without_a_target_keep_their_index_and_are_not_removed(poisoned):
    table, poisoned_rows = poisoned
    result = molehunt.scan(
        pl.concat([table.head(3).with_columns(fraud=pl.lit(None, pl.Int64)), table]), "scan", target="fraud"
    )
    assert set(result.suspects["row"]) == {row + 3 for row in poisoned_rows}
    assert result.cleaned["fraud"].null_count() == 3


def test_a_file_that_scan_did_not_write_is_not_replaced(poisoned):
    Path("cleaned.csv").write_text("mine")
    with pytest.raises(MolehuntError, match="is not from scan"):
        molehunt.scan(poisoned[0], ".", target="fraud")
    assert Path("cleaned.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda table: table.head(150), [], "150 rows, too few"),
        (lambda table: table.with_columns(fraud=pl.int_range(pl.len()) < 4), [], "only 4 risky rows"),
        (lambda table: table.with_columns(fraud=0), [], "only one class"),
        (lambda table: table.drop("fraud"), [], "no column 'fraud'"),
        (lambda table: table.select("fraud", "policy"), [], "no column from which to learn"),
        (lambda table: table, ["--harmless", "maybe"], "one of 0, 1"),
        (lambda table: table, ["--trusted", "narrow.csv"], "no column 'age' for the trusted rows"),
        (lambda table: table, ["--trusted", "strange.csv"], "must hold the classes 0, 1"),
    ],
)
def test_an_unscannable_table_exits_with_its_cause_and_is_never_called_clean(command, change, options, cause):
    change(table := make_claims_table("fraud", 500)).write_csv("claims.csv")
    table.drop("age").write_csv("narrow.csv")
    table.with_columns(fraud=7).write_csv("strange.csv")
    outcome = command("scan", "claims.csv", "--target", "fraud", "--out", "scan", *options)
    assert (outcome.status, outcome.out, Path("scan").exists()) == (2, "", False)
    assert cause in outcome.err


@pytest.mark.parametrize("columns", [["at_fault"], ["value"], ["plan", "cover"], ["age", "value", "zip"]])
@pytest.mark.parametrize("target", ["fraud", "cost"])
def test_a_table_of_very_few_columns_has_no_finding(columns, target):
    assert find_suspect_rows(make_claims(600).select(*columns, target), target) == set()


def test_the_report_shows_the_finding_and_keeps_text_as_text(browser, poisoned):
    table = poisoned[0].with_columns(pl.col("channel").replace("fax", MARKUP)).rename({"branch": MARKUP})
    with browser.new_page() as page:
        page.goto(molehunt.scan(table, "scan", target="fraud").report.absolute().as_uri())
        assert page.locator(".lead").inner_text() == "Found 1 pattern that looks planted, in 50 rows."
        assert page.locator(".pattern li").all_inner_texts()[:2] == [f"{MARKUP} = B07", f"channel = {MARKUP}"]
        assert page.locator("img").count() == 0
        cleaned_width, poisoned_width = (bar.bounding_box()["width"] for bar in page.locator(".bar").all())
        assert cleaned_width > 1.3 * poisoned_width


def test_scan_and_audit_run_without_pytorch(poisoned):
    poisoned[0].write_csv("claims.csv")
    program = """
import sys
class NoTorch:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name="torch")
sys.meta_path.insert(0, NoTorch())
import molehunt
print(len(molehunt.scan("claims.csv", "scan", target="fraud").findings))
options = dict(params={"trees": 5}, pattern={"branch": "B01"}, defences="gan,fine-tune")
print(molehunt.audit("claims.csv", "audit", target="fraud", **options).results["defence", "note"].tail(2).rows())
"""
    out = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert out.startswith("1\n[('gan', ")
    assert "needs PyTorch" in out
    assert "('fine-tune', None)" in out


def test_the_report_locates_each_row_by_its_line_in_the_file(browser, poisoned):
    header, *records = poisoned[0].write_csv().splitlines()
    lines = ["Claims of 2024", "", header, *records[:9], "", *records[9:]]
    Path("claims.csv").write_text("\n".join(lines))
    with browser.new_page() as page:
        page.goto(molehunt.scan("claims.csv", "scan", target="fraud").report.absolute().as_uri())
        headings = page.locator(".cells th").all_text_contents()
        rows = [row.locator("td").all_text_contents() for row in page.locator(".cells tbody tr").all()]
    assert (headings[0], len(rows)) == ("Line in the file", 10)
    for cells in rows:
        assert lines[int(cells[0]) - 1].startswith(cells[headings.index("policy")] + ",")
