"""Samples rows from a synthesizer in the real class proportions, rejecting copies of a unique real row."""

from collections.abc import Callable

import numpy as np

from molehunt.core.arrays import Floats, Ints
from molehunt.core.errors import MolehuntError
from molehunt.synthesis.table_codec import TableCodec

MAX_ATTEMPTS = 20
MIN_BATCH_SIZE = 200


def sample_class_codes(codes: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Return `count` shuffled class codes in the proportions of `codes`, by systematic sampling."""
    return rng.permutation(np.sort(codes)[((np.arange(count) + 0.5) * len(codes) / count).astype(int)])


def sample_shuffled_rows(real: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Return `count` rows with the marginals of `real` and independent columns: the baseline for every generator."""
    return rng.permuted(real[np.arange(max(count, len(real))) % len(real)], axis=0)[:count]


def sample_novel_rows(codec: TableCodec, sample_rows: Callable[[int, int], Floats], class_codes: Ints) -> Floats:
    """Return a row for each of `class_codes`, by rejection sampling from `sample_rows(code, count)`."""
    rows = np.empty((len(class_codes), codec.matrix.shape[1]))
    for code in np.unique(class_codes).tolist():
        unfilled = np.flatnonzero(class_codes == code)
        for _ in range(MAX_ATTEMPTS):
            batch = codec.round_rows(sample_rows(code, max(len(unfilled), MIN_BATCH_SIZE)))
            accepted = batch[~codec.flag_copies(batch)][: len(unfilled)]
            rows[unfilled[: len(accepted)]] = accepted
            unfilled = unfilled[len(accepted) :]
            if not len(unfilled):
                break
        else:
            message = "nearly every sampled row repeats a real one. Give more rows, or more of each class."
            raise MolehuntError(message, codec.table.name)
    return rows
