"""A run keeps its settings, options and labels until the user changes them."""

import json
from pathlib import Path

import polars as pl
import pytest
from office import Office, get_workday
from polars.testing import assert_frame_equal

import molehunt

TOKYO = '[[sources]]\nformat = "cert"\nzone = "Asia/Tokyo"\n'


def write_settings(name, text):
    Path(name).write_text(text)
    return name


def get_zone_note(result):
    return result.intake.notes[-1]


@pytest.fixture
def office():
    office = Office(people=4, days=12)
    office.add_usb_exfiltration("USR001", 10)
    office.write_logs("logs")
    return office


def test_a_run_without_the_earlier_config_reads_nothing_again(office):
    first = molehunt.detect("logs", "run", config=write_settings("site.toml", TOKYO))
    Path("site.toml").unlink()
    second = molehunt.detect("logs", "run")
    assert all(file.earlier for file in second.intake.files)
    assert_frame_equal(second.scores, first.scores)
    assert second.new_alerts.is_empty()
    assert "Asia/Tokyo" in get_zone_note(second)
    assert "UTC" in get_zone_note(molehunt.detect("logs", "run", reset=True))


def test_the_default_file_applies_only_to_a_run_that_has_no_other_settings(office):
    write_settings("molehunt.toml", 'office_zone = "Europe/Berlin"')
    molehunt.detect("logs", "default")
    molehunt.detect("logs", "explicit", config=write_settings("site.toml", TOKYO))
    write_settings("molehunt.toml", 'office_zone = "America/Chicago"')
    assert "America/Chicago" in get_zone_note(molehunt.detect("logs", "default"))
    result = molehunt.detect("logs", "explicit")
    assert "Asia/Tokyo" in get_zone_note(result)
    assert any("molehunt.toml was not used" in note for note in result.notes)


def test_labels_and_options_are_kept_but_real_names_are_not(command, office):
    labels = pl.DataFrame({"user": ["USR001"], "day": [get_workday(10)]})
    first = molehunt.detect("logs", "run", labels=labels, budget=3, seed=5, exclude="email*", names=True)
    output = command("detect", "logs", "--out", "run", "--train-until", "2024-03-01").out
    assert "Kept from the previous run: --budget, --seed, --exclude." in output
    assert "Labels played no part" in output
    assert "email.csv" not in output
    assert first.shown_as == {"USR001": "USR001"}
    assert "USR001" not in Path("run/report.html").read_text()
    assert pl.read_parquet("run/state/2/labels.parquet")["user", "day"].equals(labels)
    options = json.loads(Path("run/run.json").read_text())["options"]
    assert (options["budget"], options["seed"], options["train_until"]) == (3, 5, "2024-03-01")

    output = command("detect", "logs", "--out", "run", "--reset").out
    assert "email.csv" in output
    assert "Labels" not in output


def test_forget_keeps_a_zone_that_came_from_sources(office):
    before = molehunt.detect("logs", "run", config=write_settings("site.toml", TOKYO)).scores
    molehunt.forget("run", user="USR000")
    after = pl.read_csv("run/scores.csv", try_parse_dates=True)
    assert_frame_equal(after["user", "day"], before.remove(user="USR000")["user", "day"])
