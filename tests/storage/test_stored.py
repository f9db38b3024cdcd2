"""What a release wrote must open in every later one. Add a directory to stored/ for each new format; change none."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from office import Office, format_user_id, get_workday
from polars.testing import assert_frame_equal

import molehunt
from molehunt.ingest.manifest import compute_settings_digest
from molehunt.learners import load_learner

STORED = Path(__file__).parents[1] / "stored"
FORMAT_1_RUN = STORED / "format-1/run.zip"


def build_office():
    """The stored runs read its first 30 days."""
    office = Office(people=12, days=35, has_distinct_files=False)
    office.add_usb_exfiltration(format_user_id(3), 27)
    office.add_usb_exfiltration(format_user_id(8), 33)
    return office


def update_json(path, transform):
    Path(path).write_text(json.dumps(transform(json.loads(Path(path).read_text()))))


@pytest.mark.parametrize("archive", sorted(STORED.glob("*/run.zip")), ids=lambda path: path.parent.name)
def test_a_stored_run_keeps_its_events_and_verdicts_and_takes_more_days(archive):
    shutil.unpack_archive(archive, "run")
    entries = molehunt.verdicts("run", names=True)
    assert entries["user", "act", "note"].rows() == [(format_user_id(3), "unsure", "Asked the manager")]
    result = molehunt.detect(build_office().write_logs("later", since=get_workday(30)), "run")
    assert result.alerts["user"].to_list() == [format_user_id(3), format_user_id(8)]
    assert_frame_equal(result.scores, molehunt.detect(build_office().write_logs("all"), "fresh").scores)
    assert molehunt.verdicts("run").height == 1


def test_a_new_zone_applies_to_a_format_1_run_whose_exports_are_gone():
    shutil.unpack_archive(FORMAT_1_RUN, "run")
    config = molehunt.Settings(sources=[{"zone": "Asia/Tokyo"}])
    result = molehunt.detect(build_office().write_logs("later", since=get_workday(25)), "run", config=config)
    assert_frame_equal(result.scores, molehunt.detect(build_office().write_logs("all"), "fresh", config=config).scores)


def test_a_format_1_run_that_was_made_with_sources_needs_its_config_once():
    """Such a run has the digest of its [[sources]] in files.json, and their zone among its cached tables."""
    shutil.unpack_archive(FORMAT_1_RUN, "run")
    config = molehunt.Settings(sources=[{"zone": "Asia/Tokyo"}])
    digest = compute_settings_digest(config)
    update_json("run/state/1/files.json", lambda records: [record | {"rules": digest} for record in records])
    zones_path = "run/state/1/counts/zones.parquet"
    pl.read_parquet(zones_path).with_columns(zone=pl.lit("Asia/Tokyo")).write_parquet(zones_path)
    molehunt.forget("run", user=format_user_id(0))
    assert json.loads(Path("run/run.json").read_text())["settings"] == {"office_zone": "Asia/Tokyo"}

    logs = build_office().write_logs("later", since=get_workday(30))
    with pytest.raises(molehunt.MolehuntError, match="once with --config"):
        molehunt.detect(logs, "run")
    molehunt.detect(logs, "run", config=config)
    assert all(file.earlier for file in molehunt.detect(logs, "run").intake.files)


def test_a_format_1_erasure_until_a_wrong_date_ends_now():
    shutil.unpack_archive(FORMAT_1_RUN, "run")
    user = dict.fromkeys(("accounts", "ids", "domains", "names", "first_words", "stays"), ())
    update_json(
        "run/state/1/forgotten.json", lambda record: record | {"people": [user | {"until": "2099-01-05T10:00Z"}]}
    )
    molehunt.detect(build_office().write_logs("later", since=get_workday(30)), "run")
    [erased_user] = json.loads(Path("run/state/2/forgotten.json").read_text())["people"]
    assert datetime.fromisoformat(erased_user["until"]) <= datetime.now(UTC)


def test_an_emptied_audit_log_of_format_1_is_reported():
    shutil.unpack_archive(FORMAT_1_RUN, "run")
    Path("run/verdicts.sqlite").write_bytes(b"")
    with pytest.raises(molehunt.MolehuntError, match="missing or damaged"):
        molehunt.verdicts("run")


@pytest.mark.parametrize("model", sorted(STORED.glob("*/*.safetensors")), ids=lambda path: path.stem)
def test_a_stored_model_predicts_as_it_did(model):
    expected = pl.read_csv(model.with_name("predictions.csv"))
    predicted = load_learner(model).predict_proba(expected["a", "b", "c"].to_numpy())[:, 1]
    np.testing.assert_allclose(predicted, expected[model.stem], atol=1e-5)
