"""User-days at the threshold that have no alert: the further days of a case, and those that the budget deferred."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from molehunt.cases.queue import UnalertedRow
from molehunt.cases.reasons import TIE_BREAK_WEIGHT, capitalize_sentence
from molehunt.core.arrays import Floats
from molehunt.detectors.contract import Signal
from molehunt.scoring.result import ScoringResult

UNALERTED_DAY_SCHEMA = pl.Schema(
    {
        "user": pl.String,
        "day": pl.Date,
        "score": pl.Float64,
        "case": pl.Int64,
        "is_deferred": pl.Boolean,
        "signal_id": pl.String,
        "value": pl.Int64,
        "summary": pl.String,
        "resource": pl.String,
        "details": pl.String,
    }
)
DEFERRED_SCHEMA = pl.Schema({"day": pl.Date, "user": pl.String, "score": pl.Float64, "reason": pl.String})


@dataclass(frozen=True)
class UnalertedDay:
    """A row of UNALERTED_DAY_SCHEMA. `summary` states the day's strongest signal, and `details` is a JSON object.

    `case` is None if the user has no alert. `is_deferred` marks the day that a larger budget would have alerted.
    """

    user: str
    day: date
    score: float
    case: int | None
    is_deferred: bool
    signal_id: str
    value: int
    summary: str
    resource: str | None
    details: str | None

    def to_signal(self) -> Signal:
        return Signal(self.user, self.day, self.signal_id, self.value, self.resource, json.loads(self.details or "{}"))


def build_deferred_table(days: Sequence[UnalertedDay]) -> pl.DataFrame:
    rows = [(day.day, day.user, day.score, day.summary) for day in days if day.is_deferred]
    return pl.DataFrame(rows, DEFERRED_SCHEMA, orient="row")


def build_unalerted_days(
    unalerted_rows: Sequence[UnalertedRow], scoring: ScoringResult, priorities: Floats
) -> list[UnalertedDay]:
    """Describe each row by the signal with the most evidence. No event is read."""
    signal_set = scoring.signal_set
    rows = np.array([item.row for item in unalerted_rows], np.int64)
    surprisals = scoring.get_surprisals(rows)
    signal_indices = np.argmax(signal_set.compute_evidence(surprisals) + TIE_BREAK_WEIGHT * surprisals, axis=0)
    values = scoring.signals.get_values(rows)[signal_indices, np.arange(len(rows))]
    annotations = scoring.signals.annotations.select("row", "signal_index", "resource", "details")
    keys = pl.DataFrame({"row": rows, "signal_index": signal_indices}).cast(annotations[:, :2].schema)
    annotations = keys.join(annotations, on=keys.columns, how="left", maintain_order="left")
    user_days = scoring.signals.user_days.select("user", "day")[rows].rows()
    days = []
    for item, (user, day), value, (_, signal_index, resource, details) in zip(
        unalerted_rows, user_days, values.tolist(), annotations.rows(), strict=True
    ):
        definition = signal_set.definitions[signal_index]
        summary = capitalize_sentence(definition.format_value(value, resource, json.loads(details or "{}")))
        score = float(priorities[item.row])
        days.append(
            UnalertedDay(
                user, day, score, item.case, item.is_deferred, definition.id, value, summary, resource, details
            )
        )
    return days
