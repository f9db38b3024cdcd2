"""The input matrix of the residual model. Signals are in the order of their ids, so catalog order has no effect."""

import zlib

import numpy as np
import polars as pl

from molehunt.core.arrays import Floats, Ints
from molehunt.scoring.evidence import SignalSet
from molehunt.scoring.result import ScoringResult

SIGNAL_BLOCK_COUNT = 3  # the first columns are one block each of values, deviations and surprisals
SCORE_COLUMN_INDEX = -1


def build_model_inputs(scoring: ScoringResult, rows: Ints) -> Floats:
    """Return shape (len(rows), inputs): the signal blocks, aggregates over signals, and the label-free score.

    The aggregates let a few labelled attacks generalise to other signals.
    """
    signal_set = scoring.signal_set
    surprisals = scoring.get_surprisals(rows)
    activations = scoring.get_activations(rows)
    signal_blocks = (scoring.signals.get_values(rows), scoring.signals.get_deviations(rows), surprisals)
    columns = [
        *(block[signal_set.id_order] for block in signal_blocks),
        signal_set.compute_kind_maxima(surprisals),
        signal_set.compute_kind_maxima(activations),
        signal_set.combine_evidence(signal_set.compute_evidence(surprisals)),
        signal_set.sum_signals(activations * surprisals),
        (surprisals * ~signal_set.decays).max(axis=0),
        np.log(scoring.attack_probability[rows]),
        scoring.score[rows],
    ]
    return np.ascontiguousarray(np.vstack(columns).T)


def sum_by_signal(input_values: Floats, signal_set: SignalSet) -> Floats:
    """Sum one number per input, such as its SHAP value, into one per signal, in the order of `signal_set`."""
    signal_count = len(signal_set.ids)
    sums = np.zeros(signal_count)
    sums[signal_set.id_order] = input_values[: SIGNAL_BLOCK_COUNT * signal_count].reshape(-1, signal_count).sum(axis=0)
    return sums


def encode_roles(user_days: pl.DataFrame, rows: Ints) -> Floats:
    """Return a hash of each row's role, so that a role that appears later changes no earlier code."""
    roles = user_days["role"].gather(rows).fill_null("")
    codes = {role: zlib.crc32(role.encode()) for role in roles.unique()}
    return roles.replace_strict(codes, return_dtype=pl.Float64).to_numpy()
