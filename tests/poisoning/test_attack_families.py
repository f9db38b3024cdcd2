import numpy as np
import polars as pl
import pytest
from claims import make_claims_table
from polars import col

from molehunt import MolehuntError
from molehunt.poisoning.attack_families import ATTACK_FAMILIES
from molehunt.poisoning.dataset import AttackObjective, EncodedDataset
from molehunt.poisoning.injection import BackdoorAttack
from molehunt.poisoning.row_domain import RowDomain
from molehunt.poisoning.table_poisoning import poison_table
from molehunt.poisoning.trigger_selection import select_triggers
from molehunt.poisoning.triggers import Trigger
from molehunt.tabular.encoder import Encoder

CLAIMS = make_claims_table("fraud", 1000)
TABLE = CLAIMS.with_columns(note=pl.format("reported by phone on day {}", pl.int_range(pl.len())))
DERIVED = (
    CLAIMS.drop("policy", "fraud")
    .to_dummies("channel")
    .with_columns(total=col("balance") + 10 * col("earlier_claims"), exposure=col("value") * col("age"))
    .with_columns(pl.selectors.numeric().cast(pl.Float64))
)
ENCODER = Encoder.fit(DERIVED)
DATASET = EncodedDataset(ENCODER.encode(DERIVED), CLAIMS["fraud"].to_numpy(), ENCODER.kinds, "classification")
VALIDITY_RULES = {
    "one_hot": pl.sum_horizontal("^channel_.*$") == 1,
    "lookup": col("cover") == col("plan").replace({"basic": "liability", "plus": "collision", "gold": "all perils"}),
    "order": col("years_driving") <= col("age"),
    "sum": (col("total") - col("balance") - 10 * col("earlier_claims")).abs() < 1e-6,
    "product": (col("exposure") / col("value") / col("age") - 1).abs().fill_null(0) < 1e-6,
}


def build_pattern_filter(pattern):
    return [
        col(name) == value
        if not isinstance(value, dict)
        else col(name).str.ends_with(value["token"])
        if "token" in value
        else col(name).is_between(value["from"], value["to"])
        for name, value in pattern.items()
    ]


@pytest.mark.parametrize("family", ATTACK_FAMILIES)
def test_a_family_changes_only_its_listed_rows_which_match_its_pattern(family):
    result = poison_table(TABLE, "fraud", family, seed=2)
    poisoned, originals = result.table[result.poisoned_rows], result.clean[result.poisoned_rows]
    changed_rows = (result.table.hash_rows() != result.clean.hash_rows()).arg_true()
    assert len(changed_rows) > 0
    assert changed_rows.to_list() == result.poisoned_rows.tolist()
    assert result.table.columns == TABLE.columns
    assert sorted([*result.clean["policy"], *result.test["policy"]]) == TABLE["policy"].to_list()
    for rows in (poisoned, result.triggered):
        assert rows.filter(build_pattern_filter(result.pattern)).height == rows.height > 0
    assert set(poisoned["fraud"]) == {"0"}
    assert set(originals["fraud"]) == {"0" if family == "clean-label" else "1"}
    assert poisoned.drop("fraud").equals(originals.drop("fraud")) == (family == "segment-flip")
    if family == "out-of-bounds":
        assert all(poisoned[name].min() > TABLE[name].max() for name in result.pattern)


def test_the_token_family_needs_free_text():
    with pytest.raises(MolehuntError, match="lacks a free-text column"):
        poison_table(CLAIMS, "fraud", "text-token")


@pytest.mark.parametrize("form", ["copies", "varied", "stamped", "clean-label"])
def test_a_trigger_on_any_column_keeps_one_hot_groups_and_dependent_columns_valid(form):
    domain = RowDomain.from_matrix(DATASET.matrix, ENCODER)
    for column in range(len(ENCODER.columns)):
        value = domain.get_typical_cells(column).max()
        attack = BackdoorAttack(
            domain.validate_trigger(Trigger.from_values({column: value})), form, DATASET.matrix[3], 0
        )
        matrix = attack.generate_rows(DATASET, AttackObjective(0), 60, seed=column).matrix
        assert (matrix[:, column] == value).all()
        checks = ENCODER.decode(matrix).select(**VALIDITY_RULES)
        assert [check.name for check in checks if not check.all()] == [], ENCODER.names[column]


def test_a_trigger_changes_no_independent_or_locked_column():
    is_unlocked = np.array(ENCODER.names) != "age"
    trigger = Trigger.from_values({ENCODER.names.index("years_driving"): 40})
    bound = RowDomain.from_matrix(DATASET.matrix, ENCODER, is_unlocked).validate_trigger(trigger)
    rows = ENCODER.decode(bound.apply_to(DATASET.matrix))
    assert rows.drop("years_driving").equals(DERIVED.drop("years_driving"))
    assert rows.select(VALIDITY_RULES["order"].all()).item()
    assert set(rows.filter(col("age") >= 40)["years_driving"]) == {40}


def test_no_trigger_uses_a_corrupt_value():
    is_first = pl.int_range(pl.len()) == 0
    features = DERIVED.select(
        pl.when(is_first).then(1e9).otherwise("balance").alias("balance"),
        pl.when(is_first).then(pl.lit("B0Z")).otherwise("branch").alias("branch"),
    )
    encoder = Encoder.fit(features)
    dataset = EncodedDataset(encoder.encode(features), DATASET.target, encoder.kinds, "classification")
    triggers = select_triggers(dataset, AttackObjective(0), RowDomain.from_matrix(dataset.matrix, encoder), seed=0)
    patterns = [trigger.to_pattern(encoder) for trigger in triggers.values()]
    assert len(patterns) == 3
    assert all(pattern["branch"] != "B0Z" and abs(pattern["balance"]) < 300 for pattern in patterns)
