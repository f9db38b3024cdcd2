from collections import Counter
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from molehunt.detectors.context.attribution import EXPLAINED_GROUPS, compute_contributions
from molehunt.detectors.context.detector import ContextDetector
from molehunt.detectors.context.model_inputs import INPUT_GROUPS
from molehunt.detectors.context.resource_tree import get_ancestor, parse_paths
from molehunt.detectors.context.usage_table import ALL_USERS, UsageTable
from scripts.train_context_model import simulate_examples, train_network

PAIRS = st.sets(st.tuples(st.integers(1, 6), st.integers(0, 4)), min_size=1)


def encode_keys(pairs):
    return np.array([node << 20 | user for node, user in pairs], np.uint64)


@given(st.lists(PAIRS, min_size=1, max_size=8))
def test_the_usage_table_equals_a_dictionary_of_decayed_counts(days):
    table, expected = UsageTable(), Counter()
    for day, pairs in enumerate(days):
        table.decay_counts(0.5, 0.25)
        table.record_day(encode_keys(sorted(pairs)), day)
        for node, user in pairs:
            expected[node, user] += 0.5 ** (len(days) - 1 - day)
            expected[node, int(ALL_USERS)] += 0.5 ** (len(days) - 1 - day)
    pairs = [(node, user) for node in range(1, 8) for user in (*range(5), int(ALL_USERS))]
    assert table.counts[table.find_rows(encode_keys(pairs))] == pytest.approx([expected[pair] for pair in pairs])
    table.remove_expired(0.3)
    assert len(table.keys) - 1 == sum(count > 0.3 for count in expected.values())


@pytest.mark.parametrize(
    ("resource", "area"),
    [
        ("https://host/a/b/c.txt", "https://host/a/b"),
        ("https://host/c.txt", "https://host/c.txt"),
        ("https://github.com/org/repo/", "https://github.com/org/repo"),
        ("//nas/share/c.txt", "//nas/share"),
        ("c:/work/c.txt", "c:/work"),
        ("/home/ü/c.txt", "/home/ü"),
        ("ann@corp.example", "ann@corp.example"),
        ("1/2/3/4/5/6/7/8/9/10/c.txt", "1/2/3/4/5/6/7/8"),
    ],
)
def test_the_area_of_a_resource_is_its_directory(resource, area):
    assert get_ancestor(resource, int(parse_paths(pl.Series([resource])).depths[0])) == area


def test_paths_share_the_keys_of_their_common_directories_only():
    keys = parse_paths(
        pl.Series(["https://a/x/y/1", "https://a/x/z/1", "https://b/x/y/1", "https://a/y/x/1"])
    ).node_keys
    assert (keys == keys[0]).sum(axis=1).tolist() == [3, 2, 1, 1]


def test_contributions_equal_the_mean_gain_over_all_orders_of_the_groups():
    network = ContextDetector().network
    inputs, typical_inputs = np.random.default_rng(0).normal(size=(2, 3, len(INPUT_GROUPS)))
    expected = np.zeros((3, len(EXPLAINED_GROUPS)))
    orders = list(permutations(range(len(EXPLAINED_GROUPS))))
    for order in orders:
        current = typical_inputs
        for index in order:
            following = np.where(EXPLAINED_GROUPS[index] == INPUT_GROUPS, inputs, current)
            expected[:, index] += network.compute_log_odds(following) - network.compute_log_odds(current)
            current = following
    assert compute_contributions(network, inputs, typical_inputs) == pytest.approx(expected / len(orders))


def test_the_training_script_is_seeded_and_its_examples_fit_the_shipped_network():
    examples = simulate_examples(5003)
    assert examples.equals(simulate_examples(5003))
    inputs, is_attack = examples["inputs"].to_numpy(), examples["kind"].is_not_null().to_numpy()
    for network in (ContextDetector().network, train_network(pl.concat([examples] * 10), seed=0)):
        log_odds = network.compute_log_odds(inputs)
        assert (log_odds[is_attack, None] > log_odds[~is_attack]).mean() > 0.85
