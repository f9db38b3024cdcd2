from datetime import date
from pathlib import Path

import polars as pl
import pytest
from office import Office, get_workday

import molehunt


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    office = Office(people=20, days=60)
    for user, day in (("USR001", 42), ("USR002", 50)):
        office.add_usb_exfiltration(user, day)
    return molehunt.detect(office.write_logs(tmp_path_factory.mktemp("logs")), tmp_path_factory.mktemp("run"))


LABELS = [
    ("USR001", get_workday(40), "theft"),
    ("USR001", get_workday(42), "theft"),
    ("USR003", get_workday(55), "sabotage"),
]


@pytest.fixture
def labels():
    return pl.DataFrame(LABELS, schema=["user", "day", "scenario"], orient="row")


def test_attacks_false_alerts_and_delay_are_counted_by_scenario(run, labels):
    quality = molehunt.evaluate(run.folder, labels).quality
    assert (quality.attacks, quality.caught, quality.false_alerts, quality.median_delay_days) == (2, 1, 1, 2)
    assert quality.by_scenario.rows() == [("sabotage", 1, 0, None), ("theft", 1, 1, 2)]


def test_ranking_metrics_equal_their_definitions(run, labels):
    malicious = {(user, day) for user, day, _ in LABELS}
    scores = {
        (user, day): score for user, day, score in run.scores.rows() if (user, day) != ("USR001", get_workday(41))
    }
    positives, negatives = (
        [scores[key] for key in malicious],
        [score for key, score in scores.items() if key not in malicious],
    )
    precisions = [
        sum(p >= threshold for p in positives) / sum(s >= threshold for s in scores.values()) for threshold in positives
    ]
    wins = [(p > n) + (p == n) / 2 for p in positives for n in negatives]
    quality = molehunt.evaluate(run.folder, labels).quality
    assert quality.average_precision == pytest.approx(sum(precisions) / len(precisions))
    assert quality.roc_auc == pytest.approx(sum(wins) / len(wins))


def test_only_attacks_that_begin_in_the_period_count(run, labels):
    quality = molehunt.evaluate(run.folder, labels, since=get_workday(41)).quality
    assert (quality.attacks, quality.caught, quality.false_alerts) == (1, 0, 1)
    with pytest.raises(molehunt.MolehuntError, match="No labelled attack begins"):
        molehunt.evaluate(run.folder, labels, since=date(2030, 1, 1))


def test_labels_as_a_spreadsheet_saves_them_give_the_same_metrics(run, labels):
    rows = [f"{day:%d.%m.%Y};{user.lower()};{scenario};Yes" for user, day, scenario in LABELS]
    lines = ["Confirmed cases", "Day;User;Scenario;Malicious", *rows, ";;;", f"{get_workday(50):%d.%m.%Y};usr002;;No"]
    Path("labels.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    saved, clean = (molehunt.evaluate(run.folder, labels_input).quality for labels_input in ("labels.csv", labels))
    assert saved.by_attack.equals(clean.by_attack)
    assert saved.average_precision == clean.average_precision


def test_an_answer_key_gives_its_attacks_of_this_release_only(run, command):
    Path("answers/r4.2-1").mkdir(parents=True)
    Path("answers/insiders.csv").write_text(
        "dataset,scenario,details,user,start,end\n"
        "4.2,1,r4.2-1-USR001.csv,USR001,3/20/2024 1:00:00,3/20/2024 2:00:00\n"
        "4.2,3,r4.2-3.csv,USR003,/26/2024 9:00:00,3/26/2024 9:00:00\n"
        "6.2,2,r6.2-2.csv,OTHER,1/1/2011 1:00:00,1/2/2011 1:00:00\n"
    )
    Path("answers/r4.2-1/r4.2-1-USR001.csv").write_text("logon,{A},03/20/2024 01:00:00,USR001,PC-1,Logon\n")
    Path("answers/r4.2-3.csv").write_text(
        '"logon","{B}","03/26/2024 09:00:00","USR003","PC-2","Logon"\n'
        'email,{C},03/25/2024 10:00:00,USR002,PC-2,a@corp.example,,,b@corp.example,1,0,"some, text"\n'
    )
    # The first alert precedes its label by a week, and the second is on the supervisor's account.
    result = command("evaluate", run.folder, "--labels", "answers")
    assert "Attacks caught: 2 of 2\nFalse alerts: 0 of 2" in result.out
    plots = {path.name: path.read_text() for path in (run.folder / "evaluation").glob("*.svg")}
    assert {"precision-recall.svg", "roc.svg"} <= set(plots)
    assert all(text.startswith("<svg") for text in plots.values())


def test_unmatched_labels_are_counted_and_listed_with_their_reason(run, labels, command):
    scored_days = set(run.scores.filter(user="USR003")["day"])
    idle_day = next(
        day for day in pl.date_range(get_workday(52), get_workday(59), eager=True) if day not in scored_days
    )
    unmatched = [
        ("USR003", idle_day, "sabotage"),
        ("USR005", date(2031, 1, 6), "theft"),
        ("USR999", get_workday(44), "theft"),
        ("USR999", get_workday(45), "theft"),
    ]
    pl.concat([labels, pl.DataFrame(unmatched, labels.schema, orient="row")]).write_csv("labels.csv")
    result = command("evaluate", run.folder, "--labels", "labels.csv")
    assert "Attacks caught: 1 of 2\nLabels that match no scored user-day: 4," in result.out
    assert "none of their labels matches: 2\n" in result.out
    listed = pl.read_csv(run.folder / "evaluation/unmatched.csv", try_parse_dates=True)
    assert listed["user", "day", "scenario"].rows() == unmatched
    assert listed["reason"].to_list() == [
        "the user has no score on that day",
        "the day is outside the logs' period",
        *["the user is not in the logs"] * 2,
    ]
    summary = pl.read_csv(run.folder / "evaluation/summary.csv")
    assert summary["unmatched_labels", "unmatched_attacks"].row(0) == (4, 2)

    quality = molehunt.evaluate(run.folder, "labels.csv", until=get_workday(45)).quality
    assert (quality.unmatched_labels, quality.unmatched_attacks) == (1, 1)
    labels.write_csv("labels.csv")
    assert "match no scored" not in command("evaluate", run.folder, "--labels", "labels.csv").out


def test_an_answer_key_reports_the_absent_insiders_of_this_release_only(run):
    Path("insiders.csv").write_text(
        "dataset,scenario,details,user\n4.2,2,present.csv,USR001\n4.2,2,absent.csv,ABSENT\n6.2,2,other.csv,OTHER\n"
    )
    Path("present.csv").write_text(f"logon,A,{get_workday(42):%m/%d/%Y} 01:00:00,USR001,PC-1,Logon\n")
    quality = molehunt.evaluate(run.folder, "insiders.csv").quality
    assert (quality.attacks, quality.unmatched_attacks) == (1, 1)
    assert quality.unmatched.rows() == [("absent", "2", "ABSENT", None, "the user is not in the logs")]


@pytest.mark.parametrize("column", ["scenario", "attack"])
def test_a_respelled_name_does_not_split_an_attack(run, labels, column):
    respelled = labels.with_columns(pl.Series(column, ["Data theft", "DATA  THEFT.", "sabotage"]))
    quality = molehunt.evaluate(run.folder, respelled).quality
    assert (quality.attacks, quality.caught, quality.median_delay_days) == (2, 1, 2)


def test_detect_reports_the_number_of_unmatched_labels(labels):
    misspelled = labels.with_columns(pl.col("user").replace("USR001", "USR0001"))
    result = molehunt.detect(Office(people=20, days=60).write_logs(Path("logs")), "run", labels=misspelled)
    assert "Labels that match no scored user-day: 2. molehunt evaluate lists them." in result.notes
