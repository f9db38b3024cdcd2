import re
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from office import Office, format_user_id, get_workday
from polars.testing import assert_frame_equal

import molehunt
from molehunt.core.detector_config import DEFAULT_CONFIG

# Each user mails three recipients on three days: too weak a signal to raise an alert without labels.
ATTACKS = {format_user_id(number): range(20 + 4 * number, 23 + 4 * number) for number in range(16)}
UNTIL = get_workday(70)


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    office = Office(people=40, days=90)
    for user, days in ATTACKS.items():
        for day in days:
            office.add_mail(user, day, "10:00", ";".join(f"usr{number:03}@corp.example" for number in range(3)))
    for day in range(10, 90):
        office.add_event("logon", format_user_id(20 + day % 20), day, "22:00", "Logon")
    office.add_usb_exfiltration("USR039", 85)
    return office.write_logs(tmp_path_factory.mktemp("logs"))


@pytest.fixture(scope="module")
def labels():
    rows = [(user, get_workday(day)) for user, days in ATTACKS.items() for day in days]
    return pl.DataFrame(rows, schema=["user", "day"], orient="row")


@pytest.fixture(scope="module")
def labelled_run(logs, labels, tmp_path_factory):
    return molehunt.detect(logs, tmp_path_factory.mktemp("run"), labels=labels, train_until=UNTIL)


@pytest.fixture(scope="module")
def label_free_run(logs, tmp_path_factory):
    return molehunt.detect(logs, tmp_path_factory.mktemp("run"))


@pytest.fixture
def single_fit(monkeypatch):
    """Only the fit on the day of `train_until` is left."""
    monkeypatch.setitem(vars(DEFAULT_CONFIG.feedback), "refit_interval", timedelta(days=999))


def test_labels_raise_the_scores_of_later_days_of_the_same_kind(labels, labelled_run, label_free_run):
    before, after = (
        molehunt.evaluate(run.folder, labels, since=UNTIL).quality for run in (label_free_run, labelled_run)
    )
    assert after.average_precision > before.average_precision + 0.1
    assert after.caught >= before.caught


@pytest.mark.parametrize(
    ("learner", "augmenter"), [("XGBoost", "ros"), ("random-forest", "smote"), ("mlp", "fgsm"), ("hogpnn", "none")]
)
@pytest.mark.usefixtures("single_fit")
def test_any_learner_and_augmenter_raises_the_scores_and_is_explained(
    command, logs, labels, label_free_run, learner, augmenter
):
    labels.filter(pl.col("day") > get_workday(50)).write_csv("labels.csv")
    Path("molehunt.toml").write_text("threshold = -3")
    method = ["--learner", learner, "--augmenter", augmenter]
    assert (
        command("detect", logs, "--out", "run", "--labels", "labels.csv", "--train-until", UNTIL, *method).status == 0
    )
    before, after = (molehunt.evaluate(run, labels, since=UNTIL).quality for run in (label_free_run.folder, "run"))
    # This is the average precision when only the unlabelled USB theft ranks above the nine labelled days.
    expected = sum(rank / (rank + 1) for rank in range(1, 10)) / 9
    assert after.average_precision >= expected - 1e-9 > before.average_precision
    assert re.search(r"3 recipients.*Labelled attacks looked like this", Path("run/alerts.csv").read_text())


def test_a_failing_augmenter_is_skipped_with_a_note(logs, labels, monkeypatch, single_fit):
    def raise_error(*_):
        raise molehunt.MolehuntError("No neighbours.")

    monkeypatch.setattr("molehunt.augment.adasyn.ADASYN._generate_rows", raise_error)
    run = molehunt.detect(logs, "run", labels=labels.head(6), train_until=UNTIL, augmenter="adasyn")
    assert "models learnt without new rows. No neighbours." in run.notes[-1]


def test_an_unknown_learner_or_one_without_labels_is_rejected(command, logs):
    for name, cause in (("oracle", "Choose from random-forest, "), ("xgboost", "no labels were given")):
        outcome = command("detect", logs, "--out", "run", "--learner", name)
        assert (outcome.status, cause in outcome.err) == (2, True)


def test_a_kind_of_attack_that_was_never_labelled_is_still_alerted(labelled_run):
    assert ("USR039", get_workday(85)) in labelled_run.alerts.select("user", "day").rows()


def test_labels_from_train_until_on_change_nothing(logs, labels, labelled_run):
    early = molehunt.detect(logs, "run", labels=labels.filter(pl.col("day") < UNTIL), train_until=str(UNTIL))
    assert_frame_equal(early.scores, labelled_run.scores, check_exact=True)


def test_a_day_is_scored_only_by_earlier_labels_and_the_model_is_refitted(logs, labels):
    cutoff = get_workday(50)
    complete = molehunt.detect(logs, "whole", labels=labels).scores
    truncated = molehunt.detect(logs, "part", labels=labels.filter(pl.col("day") < cutoff)).scores
    assert_frame_equal(*(scores.filter(pl.col("day") <= cutoff) for scores in (complete, truncated)), check_exact=True)
    assert not complete.filter(pl.col("day") > cutoff + timedelta(days=14)).equals(
        truncated.filter(pl.col("day") > cutoff + timedelta(days=14))
    )


def test_a_reason_states_the_contribution_of_the_labels(logs, labels, single_fit):
    low_threshold = molehunt.Settings(threshold=-2)
    alerts = molehunt.detect(logs, "run", labels=labels, train_until=UNTIL, config=low_threshold).alerts
    reasons = alerts.filter(pl.col("day") >= UNTIL, pl.col("user").is_in(list(ATTACKS)))["reasons"]
    assert reasons.str.contains(r"Sent one mail to 3 recipients.*Labelled attacks looked like this \(\+").any()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("user,day\nNOBODY,2024-03-01\n", "no label matches"),
        ("user,day\nUSR001,2019-03-01\n", "no label matches"),
        ("user,day\nUSR001,2024-03-01\nUSR001,soon\n", "line 3: the day is not a date"),
        ("who,when\nUSR001,2024-03-01\n", "the columns user and day"),
    ],
)
def test_invalid_labels_are_rejected_with_the_cause(command, logs, text, cause):
    Path("labels.csv").write_text(text)
    outcome = command("detect", logs, "--out", "run", "--labels", "labels.csv")
    assert outcome.status == 2
    assert cause in outcome.err
    assert not Path("run").exists()
