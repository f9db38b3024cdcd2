"""Train-test splits. Each `split_*` function returns a mask of the test rows."""

import numpy as np
import polars as pl

from molehunt.core.arrays import Bools, Ints
from molehunt.core.errors import MolehuntError
from molehunt.tabular.categories import build_category_key

TEST_FRACTION = 0.2


def split_stratified(classes: Ints, seed: int, fraction: float = TEST_FRACTION) -> Bools:
    """Hold out a random `fraction` of each class. A class is on both sides unless it has a single row."""
    rng = np.random.default_rng(seed)
    is_test = np.zeros(len(classes), bool)
    for code in np.unique(classes):
        if len(rows := np.flatnonzero(classes == code)) > 1:
            is_test[rng.choice(rows, max(1, round(fraction * len(rows))), replace=False)] = True
    return is_test


def encode_groups(groups: pl.Series) -> Ints:
    """Return a code for each group name, matched as categories are. A row with no name is a group by itself."""
    key = build_category_key(pl.col("group").cast(pl.String, strict=False))
    names = groups.to_frame("group").select(key).to_series().replace("", None)
    ranks = names.rank("dense").fill_null(0).to_numpy().astype(np.int64)
    if (ranks == 1).all():
        raise MolehuntError(f"All rows have the same {groups.name}, so they cannot be split by it.")
    return np.where(ranks > 0, ranks, -np.arange(len(ranks)))


def split_by_group(groups: Ints, classes: Ints, seed: int, fraction: float = TEST_FRACTION) -> Bools:
    """Hold out a `fraction` of the groups, stratified by the rarest class in each."""
    codes = np.unique(groups, return_inverse=True)[1]
    rarest_classes = np.zeros(codes.max() + 1, np.int64)
    np.maximum.at(rarest_classes, codes, classes)  # class codes are in descending order of frequency
    return split_stratified(rarest_classes, seed, fraction)[codes]


def split_by_time(times: pl.Series, fraction: float = TEST_FRACTION) -> Bools:
    """Hold out the latest `fraction` of the rows. Rows with equal `times` stay on one side."""
    if times.dtype == pl.String:
        raise MolehuntError(f"The column {times.name} holds neither dates nor numbers, so it cannot order the rows.")
    if times.has_nulls():
        raise MolehuntError(f"The column {times.name} is empty in {times.null_count():,} rows. Fill or remove them.")
    _, ranks, counts = np.unique(times.to_physical().to_numpy(), return_inverse=True, return_counts=True)
    if len(counts) < 2:
        raise MolehuntError(f"All rows have the same {times.name}, so they cannot be split by it.")
    return ranks > np.abs(np.cumsum(counts)[:-1] - (1 - fraction) * len(times)).argmin()
