from pathlib import Path

import polars as pl

import molehunt


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in Path(directory).rglob("*.csv")}


def test_the_output_depends_only_on_the_seed():
    for name, seed in (("first", 1), ("again", 1), ("other", 2)):
        molehunt.simulate(name, users=20, days=30, seed=seed)
    assert read_files("first") == read_files("again") != read_files("other")


def test_every_scenario_and_lookalike_is_assigned(company):
    assert sorted(company.insiders["scenario"]) == [1, 2, 3, 4, 5]
    parts = {"night shift", "administrator", "deadline week", "change of role", "new joiner"}
    assert set(company.lookalikes["part"]) >= parts


def test_each_row_of_the_answer_key_is_in_its_log(company):
    logs = {path.stem: set(path.read_text().splitlines()) for path in company.folder.glob("*.csv")}
    ids = {log: {tuple(line.split(",")[:4]) for line in lines} for log, lines in logs.items()}
    rows = [
        line.split(",") for path in company.folder.glob("answers/*/*.csv") for line in path.read_text().splitlines()
    ]
    assert len(rows) > 50
    assert all(tuple(row[1:5]) in ids[row[0]] for row in rows)


def test_daily_volumes_are_heavy_tailed(company):
    mails = pl.read_csv(company.folder / "email.csv").group_by("user", pl.col("date").str.head(10)).len()
    ratios = mails.group_by("user").agg(ratio=pl.col("len").max() / pl.col("len").median())
    assert ratios["ratio"].median() > 3


def test_a_non_empty_directory_is_not_modified(command):
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("mine")
    assert command("simulate", "mine").status == 2
    assert [path.name for path in Path("mine").iterdir()] == ["notes.txt"]
