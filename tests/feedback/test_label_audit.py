import polars as pl
import pytest
from office import Office, format_user_id, get_workday

import molehunt
from molehunt.feedback import label_audit

# A mail to three recipients is too weak a signal to raise an alert without labels.
RECIPIENTS = ";".join(f"usr{number:03}@corp.example" for number in range(3))
ATTACKS = {format_user_id(number): range(20 + 3 * number, 23 + 3 * number) for number in range(12)}
INSIDER = "USR030"
COVER_DAYS = range(25, 68, 3)
THEFT_DAY = 80


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    office = Office(people=40, days=85)
    for user, days in (ATTACKS | {INSIDER: [*COVER_DAYS, THEFT_DAY]}).items():
        for day in days:
            office.add_mail(user, day, "10:00", RECIPIENTS, attachments=2 * (user == INSIDER))
    return office.write_logs(tmp_path_factory.mktemp("logs"))


def detect_with_labels(logs, insider_label, **options):
    rows = [(user, get_workday(day), "malicious") for user, days in ATTACKS.items() for day in days]
    rows += [(INSIDER, get_workday(day), insider_label) for day in COVER_DAYS]
    labels = pl.DataFrame(rows, schema=["user", "day", "label"], orient="row")
    return molehunt.detect(logs, "run", labels=labels, train_until=get_workday(70), **options)


def get_theft_score(run):
    return run.scores.filter(user=INSIDER, day=get_workday(THEFT_DAY))["score"].item()


def test_an_insider_who_marks_their_own_pattern_benign_is_named_and_still_caught(logs, monkeypatch):
    audited = detect_with_labels(logs, "benign", names=True)
    (note,) = (note for note in audited.notes if "scan of the labels" in note)
    # Later cover days score like ordinary ones, so they are not among the training rows in the first place.
    assert f" days of {INSIDER}, from {get_workday(COVER_DAYS[0])} to " in note
    assert note in audited.report.read_text().replace("&#39;", "'")
    assert audited.scores.filter(day=get_workday(THEFT_DAY)).top_k(1, by="score")["user"].item() == INSIDER
    monkeypatch.setattr(label_audit, "scan_labels", lambda *_: [])
    assert get_theft_score(audited) > get_theft_score(detect_with_labels(logs, "benign")) + 2


def test_the_note_uses_the_pseudonym_and_correct_labels_are_not_excluded(logs):
    run = detect_with_labels(logs, "benign")
    assert "scan of the labels left out" in (text := " ".join(run.notes))
    assert INSIDER not in text + run.report.read_text()
    assert "scan of the labels" not in " ".join(detect_with_labels(logs, "malicious").notes)
