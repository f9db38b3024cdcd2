import re
from pathlib import Path

import polars as pl
import pytest

import molehunt


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def test_detect_reads_the_logs_with_no_settings_and_every_label_matches(command):
    assert command("simulate", "logs", "--logs", "file-access", "--users", 40, "--days", 56).status == 0
    molehunt.detect("logs", "run")
    quality = molehunt.evaluate("run", "logs/answers").quality
    assert (quality.attacks, quality.unmatched_labels) == (6, 0)
    assert set(pl.read_csv("logs/answers/insiders.csv")["scenario"]) == {1, 2, 3, 4, 5, 6}
    users = pl.read_csv("logs/users.csv")
    assert 1 < users["department"].n_unique() < users.height == 40


def test_a_seed_determines_the_files_and_no_name_reveals_an_attack():
    simulation = molehunt.simulate("first", users=60, days=42, attacks=3, logs="file-access", seed=2)
    molehunt.simulate("second", users=60, days=42, attacks=3, logs="file-access", seed=2)
    assert read_files("first") == read_files("second")
    urls = pl.read_ndjson("first/audit/*.jsonl")["ObjectId"]
    assert len(urls) == simulation.events
    assert urls.str.contains(r"/sites/[a-z]+-\d+/Documents(/[A-Z][a-z]+-\d+)*/document-\d{1,8}\.docx$").all()
    assert simulation.insiders["user"].n_unique() == 18


@pytest.mark.parametrize(
    ("users", "days", "message"),
    [(19, 50, "from 20 to 5,000"), (5000, 201, "at most 1,000,000"), (20, 7, "Only 0 of 6 attacks")],
)
def test_an_impossible_size_is_refused_and_writes_nothing(users, days, message):
    with pytest.raises(molehunt.MolehuntError, match=re.escape(message)):
        molehunt.simulate("logs", users=users, days=days, logs="file-access")
    assert not Path("logs").exists()
