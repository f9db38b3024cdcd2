"""Alerts as four tables and back: alerts, their reasons, the reasons' histories, and the alerts' events."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import astuple

import numpy as np
import polars as pl

from molehunt.cases.alerts import ALERT_EVENT_SCHEMA, Alert
from molehunt.cases.reasons import Reason
from molehunt.cases.unalerted import UNALERTED_DAY_SCHEMA, UnalertedDay

STORED_ALERT_SCHEMA = pl.Schema(
    {
        "day": pl.Date,
        "rank": pl.Int64,
        "case": pl.Int64,
        "user": pl.String,
        "happened": pl.Date,
        "score": pl.Float64,
        "label_free_score": pl.Float64,
        "usual_hours": pl.Int64,
        "lapsed": pl.Boolean,
    }
)
STORED_REASON_SCHEMA = pl.Schema(
    {
        "alert": pl.UInt32,
        "feature": pl.String,
        "day": pl.Date,
        "did": pl.String,
        "text": pl.String,
        "usual": pl.Float64,
        "resource": pl.String,  # this column and the next are absent from the first release's tables
        "details": pl.String,
    }
)
HISTORY_SCHEMA = pl.Schema({"day": pl.Date, "value": pl.Int64, "unusual": pl.Boolean})
ALERT_ATTRIBUTE_BY_COLUMN = {"happened": "event_date", "lapsed": "is_below_threshold"}


def encode_alerts(alerts: Sequence[Alert]) -> dict[str, pl.DataFrame]:
    """Return the tables by name. The columns `alert` and `reason` are row indices of the tables of those names."""
    attributes = [ALERT_ATTRIBUTE_BY_COLUMN.get(name, name) for name in STORED_ALERT_SCHEMA]
    alert_rows = [tuple(getattr(alert, name) for name in attributes) for alert in alerts]
    reasons = [(index, reason) for index, alert in enumerate(alerts) for reason in alert.reasons]
    reason_rows = [
        (index, item.signal_id, item.day, item.summary, item.text, item.usual, item.resource, json.dumps(item.details))
        for index, item in reasons
    ]
    return {
        "alerts": pl.DataFrame(alert_rows, STORED_ALERT_SCHEMA, orient="row"),
        "reasons": pl.DataFrame(reason_rows, STORED_REASON_SCHEMA, orient="row"),
        "histories": _concat_with_index([reason.history for _, reason in reasons], "reason", HISTORY_SCHEMA),
        "alert-events": _concat_with_index([alert.events for alert in alerts], "alert", ALERT_EVENT_SCHEMA),
    }


def decode_alerts(read_table: Callable[[str], pl.DataFrame]) -> list[Alert]:
    """The inverse of `encode_alerts`."""
    histories = _split_by_index(read_table("histories"), "reason")
    events = _split_by_index(_upgrade_event_table(read_table("alert-events")), "alert")
    reasons: dict[int, list[Reason]] = defaultdict(list)
    for index, row in enumerate(read_table("reasons").to_dicts()):
        reason = Reason(
            signal_id=row["feature"],
            day=row["day"],
            summary=row["did"],
            text=row["text"],
            usual=row["usual"],
            history=histories[index],
            resource=row.get("resource"),
            details=json.loads(row.get("details") or "{}"),
        )
        reasons[row["alert"]].append(reason)
    return [
        Alert(**row, reasons=reasons[index], events=events.get(index, ALERT_EVENT_SCHEMA.to_frame()))
        for index, row in enumerate(read_table("alerts").rename(ALERT_ATTRIBUTE_BY_COLUMN).to_dicts())
    ]


def encode_unalerted_days(days: Sequence[UnalertedDay]) -> pl.DataFrame:
    return pl.DataFrame(map(astuple, days), UNALERTED_DAY_SCHEMA, orient="row")


def decode_unalerted_days(table: pl.DataFrame) -> list[UnalertedDay]:
    return [UnalertedDay(**row) for row in table.to_dicts()]


def _upgrade_event_table(events: pl.DataFrame) -> pl.DataFrame:
    """The first release stored only the first of an event's reasons, in the column `reason`, and fewer columns."""
    if "reasons" not in events:
        events = events.with_columns(reasons=pl.concat_list("reason").list.drop_nulls()).drop("reason")
    return pl.concat([ALERT_EVENT_SCHEMA.to_frame(), events], how="diagonal")


def _concat_with_index(tables: list[pl.DataFrame], index_column: str, schema: pl.Schema) -> pl.DataFrame:
    indices = np.repeat(np.arange(len(tables)), [table.height for table in tables])
    concatenated = pl.concat([schema.to_frame(), *tables], how="diagonal")
    return concatenated.with_columns(pl.Series(index_column, indices, pl.UInt32))


def _split_by_index(table: pl.DataFrame, index_column: str) -> dict[int, pl.DataFrame]:
    return {index: rows for (index,), rows in table.partition_by(index_column, as_dict=True, include_key=False).items()}
