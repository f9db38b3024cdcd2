"""Any other log, read through the columns that a [[sources]] table names."""

from functools import partial
from typing import get_args

import polars as pl
from polars import col

from molehunt.core.event_schema import ANYONE
from molehunt.core.settings import EventType, SourceSettings
from molehunt.ingest.parsers.base import LogParser
from molehunt.ingest.parsers.expressions import (
    extract_mail_addresses,
    is_one_of,
    is_unknown_account,
    keep_where,
    select_first_label,
)

FORMAT_NAME = "mapped columns"
VERSION = 1
DEFAULT_FAILURES = "failure, failed, fail, false, denied, deny, rejected, error, blocked, no"
TRUE_VALUES = "true, yes, 1"
DEFAULT_ACTIONS = {
    **{event_type: event_type for event_type in get_args(EventType)},
    **dict.fromkeys(("login", "log in", "log on", "signin", "sign in", "sign-in"), "logon"),
    **dict.fromkeys(("logout", "log out", "log off", "signout", "sign out", "sign-out"), "logoff"),
}


def build_mapped_parser(table: SourceSettings) -> LogParser:
    fields = {str(name): [path] for name, path in table.columns.items()}
    # JSON omits empty fields, so a file that `files` selects needs only its time. Any other must have all columns.
    signature = [table.columns["time"]] if table.files else list(table.columns.values())
    return LogParser(FORMAT_NAME, None, VERSION, [signature], fields, partial(_parse_records, table))


def _select_event_type(table: SourceSettings) -> pl.Expr:
    if "action" not in table.columns:
        return pl.lit(table.action, pl.String)
    actions = DEFAULT_ACTIONS | {action.strip().lower(): event_type for action, event_type in table.actions.items()}
    return col("action").str.to_lowercase().replace_strict(actions, default=table.action, return_dtype=pl.String)


def _parse_records(table: SourceSettings, records: pl.LazyFrame) -> pl.LazyFrame:
    names: set[str] = set(table.columns)
    event_type = col("event_type")
    columns: dict[str, pl.Expr] = {}
    if "action" in names and "target" not in names:
        columns["target"] = keep_where(event_type == "cloud use", col("action"))
    if "outcome" in names:
        failures = ", ".join(table.failures) or DEFAULT_FAILURES
        columns["is_failure"] = keep_where(col("outcome").is_not_null(), is_one_of(col("outcome"), failures))
    reason_names = ("reason", "outcome", "action") if table.action == "logon" else ("reason", "outcome")
    if reasons := [keep_where(event_type == "logon", col(name)) for name in reason_names if name in names]:
        columns["is_non_human"] = pl.any_horizontal(map(is_unknown_account, reasons))
    if "background" in names:
        columns["background"] = is_one_of(col("background"), TRUE_VALUES)
    if "removable" in names:
        direction = col("removable")
        columns["removable"] = select_first_label(
            (is_one_of(direction, f"to, {TRUE_VALUES}"), "to"), (is_one_of(direction, "from"), "from")
        )
    for name in names & {"sender", "to", "cc", "bcc"}:
        anyone = select_first_label((is_one_of(col(name), ANYONE), ANYONE))
        columns[name] = pl.coalesce(extract_mail_addresses(col(name)), anyone)
    return records.with_columns(event_type=_select_event_type(table)).with_columns(**columns)
