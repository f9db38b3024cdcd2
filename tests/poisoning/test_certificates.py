from itertools import combinations, permutations, product
from statistics import median_low

import numpy as np
import polars as pl
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import molehunt
from molehunt.poisoning.certificates import certify_median, certify_votes, count_votes

RNG = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {"size": RNG.integers(1, 6, 200), "colour": RNG.choice(["red", "blue", "green"], 200)}
).with_columns(weight=RNG.random(200).round(3))
TABLE = TABLE.with_columns(
    label=pl.when(pl.col("weight") + RNG.normal(0, 0.3, 200) > 0.5).then(pl.lit("a")).otherwise(pl.lit("b"))
)
TEXT_TABLE = TABLE.cast(pl.String)


def find_robustness_by_search(outputs, replacements, is_unchanged):
    """Return the most members whose outputs can be replaced in any way while `is_unchanged` holds."""
    for count in range(1, len(outputs) + 1):
        for members in combinations(range(len(outputs)), count):
            kept = [output for member, output in enumerate(outputs) if member not in members]
            if not all(is_unchanged([*kept, *new]) for new in product(replacements, repeat=count)):
                return count - 1
    raise AssertionError("replacing every member changed nothing")


@pytest.mark.parametrize("precedence", list(permutations(range(3)))[::2])
@pytest.mark.parametrize("member_count", [4, 5])
def test_a_vote_certificate_equals_an_exhaustive_search(precedence, member_count):
    """Class 3 is one that the attacker introduces, and None is an abstention."""

    def find_winner(votes):
        return max(range(4), key=lambda code: (votes.count(code), -(*precedence, -1)[code]))

    ballots = [list(votes) for votes in product(range(3), repeat=member_count) if list(votes) == sorted(votes)]
    winners, certified = certify_votes(count_votes(np.array(ballots).T, 3), np.array(precedence))
    assert winners.tolist() == [find_winner(votes) for votes in ballots]
    assert certified.tolist() == [
        find_robustness_by_search(votes, [0, 1, 2, 3, None], lambda new, winner=winner: find_winner(new) == winner)
        for votes, winner in zip(ballots, winners, strict=True)
    ]


@pytest.mark.parametrize("member_count", [5, 6])
def test_a_median_certificate_equals_an_exhaustive_search(member_count):
    samples = np.random.default_rng(member_count).integers(0, 5, (40, member_count)).tolist()
    expected = [
        find_robustness_by_search(
            outputs, [-99, 99], lambda new, old=outputs: abs(median_low(new) - median_low(old)) <= 1
        )
        for outputs in samples
    ]
    assert certify_median(np.array(samples, float).T, 1).tolist() == expected
    assert len(set(expected)) > 1


def train_ensemble(table, learner=None):
    return molehunt.harden(
        table, target="label", learner=learner or DecisionTreeClassifier(max_features=1), partitions=5
    )


def count_changed_members(first, second):
    fingerprints = [
        [
            (member.encoder, member.classes, member.model.learner.estimator[-1].tree_.value.tobytes())
            for member in model.model.members
        ]
        for model in (first, second)
    ]
    return sum(fingerprint not in fingerprints[1] for fingerprint in fingerprints[0])


@pytest.fixture(scope="module")
def ensemble():
    return train_ensemble(TABLE)


def append_row(**cells):
    return pl.concat([pl.DataFrame(TEXT_TABLE.row(0, named=True) | cells), TEXT_TABLE])


@pytest.mark.parametrize(
    "attacked",
    [
        append_row(size="large"),
        append_row(colour="aqua", weight="1e12"),
        append_row(label="A new class"),
        pl.concat([append_row(label="b")[[0] * 150], TEXT_TABLE]),
        TEXT_TABLE.with_columns(TEXT_TABLE["label"].scatter(0, "ab".replace(TABLE["label"][0], ""))),
        TEXT_TABLE.vstack(TEXT_TABLE.head(1)).reverse(),
    ],
    ids=["column type", "new level", "new class", "copies that change the majority", "relabelled", "reordered"],
)
def test_one_row_changes_one_member_and_no_certified_prediction(ensemble, attacked):
    poisoned = train_ensemble(attacked)
    assert count_changed_members(ensemble, poisoned) == 1
    before, after = ensemble.predict(TABLE), poisoned.predict(TABLE)
    is_certified = before["certified_rows"] >= 1
    assert 50 < is_certified.sum() < 200
    assert before["prediction"].filter(is_certified).equals(after["prediction"].filter(is_certified))


def test_the_cost_is_measured_against_one_model_on_held_out_rows():
    table = TABLE.with_columns(label=pl.Series(["a"] * 160 + ["b"] * 40))
    cost = train_ensemble(table, DummyClassifier()).cost
    assert 20 < cost.test_row_count < 60
    assert cost.ensemble == cost.single
    assert cost.ensemble["balanced_accuracy"] == 0.5
    assert cost.certified == [cost.ensemble["accuracy"]] * 3


def test_a_regression_certificate_holds_against_extreme_labels():
    table = TABLE.with_columns(label=10 * pl.col("weight"))
    attack = table.head(1).with_columns(label=1e9)
    before, after = (
        train_ensemble(rows, DecisionTreeRegressor(max_depth=2)).predict(table, tolerance=0.5)
        for rows in (table, table.vstack(attack))
    )
    changes = (before["prediction"] - after["prediction"]).abs()
    assert changes.filter(before["certified_rows"] >= 1).max() <= 0.5 < changes.max()


def test_a_filter_before_the_ensemble_is_named_in_the_scope_of_the_certificate():
    options = {"target": "label", "learner": DummyClassifier(), "partitions": 3}
    model = molehunt.harden(TABLE.vstack(TABLE.head(7)), defences="deduplicate", **options)
    assert model.removed_rows >= 7
    assert "the rows that remain after deduplicate, and not to the table" in " ".join(model.notes)
    with pytest.raises(molehunt.MolehuntError, match="combines only with"):
        molehunt.harden(TABLE, defences="gan", **options)
