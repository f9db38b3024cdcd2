import numpy as np
import polars as pl
import pytest
from claims import make_claims_table
from polars import col

import molehunt

NOISE = pl.Series(np.random.default_rng(1).random(300))
IS_FRAUD = col("fraud") == 1


def list_leakage_notes(table, target):
    result = molehunt.compare(table, "out", target=target, learners="lightgbm", augmenters="none")
    return [note for note in result.notes if "perfectly" in note], result


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        ("fraud", pl.when(IS_FRAUD).then(pl.lit("refused")).otherwise(col("channel"))),
        ("fraud", col("fraud") + pl.lit(NOISE)),
        ("fraud", pl.when(~IS_FRAUD).then(pl.lit(NOISE))),
        ("cost", -col("cost").log()),
    ],
    ids=["category", "threshold", "missing value", "monotonic function"],
)
def test_a_column_that_determines_the_target_is_named(target, leak):
    notes, result = list_leakage_notes(make_claims_table(target, 300).with_columns(outcome=leak), target)
    assert len(notes) == 1
    assert notes[0].startswith(f"The column outcome alone predicts {target} perfectly.")
    assert notes[0] in result.report.read_text()


@pytest.mark.parametrize("target", ["fraud", "cost"])
def test_a_strong_column_and_one_of_distinct_values_are_not_named(target):
    strong = col(target) * (1 + pl.lit(NOISE)) + 2 * pl.lit(NOISE.reverse())
    assert list_leakage_notes(make_claims_table(target, 300).with_columns(strong=strong, noise=NOISE), target)[0] == []
