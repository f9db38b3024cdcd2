"""osquery's results: single changes, batches of changes and snapshots.

Operators name their own queries, so a table is identified by its columns.
"""

import polars as pl
from polars import col

from molehunt.formats.records import Fields, ListField
from molehunt.ingest.parsers.base import LogParser
from molehunt.ingest.parsers.expressions import (
    EventTypes,
    has_match,
    is_on_removable_mount,
    is_one_of,
    join_parts,
    keep_where,
    lookup_event_type,
    qualify_account,
    select_first_label,
    select_removable_direction,
)

VERSION = 2
COLUMNS = (
    *("time", "user", "username", "uid", "auid", "type", "tty", "host", "pid", "action", "operation", "eid"),
    *("target_path", "dest_path", "path", "filename", "dest_filename", "event_type", "size"),
    *("vendor", "vendor_id", "model", "class", "removable", "driver", "logon_time", "logon_type", "logon_domain"),
)
ROW = pl.Struct(dict.fromkeys(COLUMNS, pl.String))
ROW_LISTS = {"snapshot": "snapshot", "added": "diffResults.added", "removed": "diffResults.removed"}
FIELDS: Fields = {
    "poll_time": ["unixTime"],
    "machine": ["decorations.hostname", "hostIdentifier", "hostname"],
    "change": ["action"],
    "counter": ["counter"],
    **{name: [f"columns.{name}"] for name in COLUMNS},
    **{name: ListField(path, ROW) for name, path in ROW_LISTS.items()},
}
SESSION_EVENT_TYPES: EventTypes = {
    "logon": "7, user, user-process, active, disconnected",
    "logoff": "8, dead, dead-process",
}
FILE_EVENT_TYPES: EventTypes = {
    "file open": "accessed, opened, open, read",
    "file write": """created, updated, moved_to, write, create, rename, open+truncate, truncate, FileCreation,
        FileWrite, FileOverwrite, FileTruncation, FileRename_NewName""",
    "file delete": "deleted, unlink, FileDeletion",
}
DEVICE_EVENT_TYPES: EventTypes = {
    "device connect": "add, added, attach",
    "device disconnect": "remove, removed, detach",
}
# USB class codes, in decimal and hexadecimal: audio, communications, HID, printer, hub, smart card, video, wireless.
NON_STORAGE_CLASSES = "1, 01, 2, 02, 3, 03, 7, 07, 9, 09, 11, 0b, 14, 0e, 224, e0, 239, ef"
NON_STORAGE_MODEL = (
    r"(?i)keyboard|mouse|trackpad|\bhub\b|cam(?:era)?\b|headset|audio|bluetooth|receiver|yubikey|controller"
)
MIN_PERSONAL_UID = 500
OVERFLOW_UID = 65534
UNSET_AUDIT_UIDS = ["-1", "4294967295"]


def _split_rows(records: pl.LazyFrame) -> pl.LazyFrame:
    """Return one row for each row of a query's result, whichever of the three shapes held it."""
    has_rows = {name: col(name).list.len().fill_null(0) > 0 for name in ROW_LISTS}
    parts = [records.remove(pl.any_horizontal(has_rows.values())).drop(*ROW_LISTS)]
    for name in ROW_LISTS:
        lists = records.filter(has_rows[name]).select(pl.exclude(*COLUMNS, *ROW_LISTS), name)
        rows = lists.explode(name, empty_as_null=False).unnest(name)
        parts.append(rows.with_columns(col(COLUMNS).replace("", None), change=pl.lit(name)))
    return pl.concat(parts, how="diagonal")


def _select_event_type() -> pl.Expr:
    """`disk_events` matches nothing here: it reports mounted disk images, not drives."""
    change = col("change")
    is_terminal = col("tty").is_not_null() & col("type").is_null() & col("name").is_not_null()
    session_type = select_first_label((is_terminal | col("logon_type").is_not_null(), "logon"))
    session_type = session_type.fill_null(lookup_event_type(col("type"), SESSION_EVENT_TYPES))
    file_type = lookup_event_type(pl.coalesce("action", "operation", "event_type"), FILE_EVENT_TYPES)
    is_usb = pl.coalesce("vendor_id", keep_where(col("removable").is_not_null(), col("model"))).is_not_null()
    is_other_device = (
        is_one_of(col("class"), NON_STORAGE_CLASSES)
        | has_match(col("model"), NON_STORAGE_MODEL)
        | is_one_of(col("removable"), "0")
    )
    is_drive = is_usb & (is_one_of(col("class"), "8, 08") | ~is_other_device)
    is_whole_device = has_match(col("type").fill_null("usb"), r"(?i)^(?:io)?usb(?:_?(?:host)?device)?$")
    timed_type = pl.coalesce(
        keep_where(pl.coalesce("tty", "name").is_not_null(), session_type),
        keep_where(col("path").is_not_null(), file_type),
        keep_where(is_drive & is_whole_device, lookup_event_type(col("action"), DEVICE_EVENT_TYPES)),
    )
    # A row with its own time is an event when it first appears, but not when it later leaves the table.
    is_timed = col("time").is_not_null() & (change != "removed")
    # An inventory has no times. Only a change after its first result means that a device was plugged in or out.
    is_inventory_change = col("time").is_null() & col("counter").ne_missing("0") & col("driver").is_null()
    inventory_type = keep_where(is_inventory_change & is_drive, lookup_event_type(change, DEVICE_EVENT_TYPES))
    return pl.coalesce(keep_where(is_timed, timed_type), inventory_type)


def _parse_records(records: pl.LazyFrame) -> pl.LazyFrame:
    event_type = col("event_type")
    time = col("time")
    rows = _split_rows(records).with_columns(
        time=pl.coalesce("time", "logon_time").replace("0", None),
        name=pl.coalesce("username", "user"),
        # A rename's file is its destination. In es_process_file_events, `path` is the program.
        path=pl.coalesce("target_path", "dest_path", "dest_filename", "filename", "path"),
    )
    is_session = event_type.is_in(["logon", "logoff"])
    is_file = event_type.str.starts_with("file")
    uid = pl.coalesce(col("auid").replace(UNSET_AUDIT_UIDS, None), "uid").cast(pl.Int64, strict=False)
    is_system = (uid < MIN_PERSONAL_UID) | (uid == OVERFLOW_UID)
    return rows.with_columns(event_type=_select_event_type()).with_columns(
        time=pl.coalesce(keep_where(event_type.is_not_null(), time), "poll_time"),
        user=keep_where(is_session | is_file, qualify_account(col("name"), col("logon_domain"))),
        is_non_human=(is_file & is_system)
        | ((event_type == "logon") & col("name").is_null())
        | (col("name") == "LOGIN"),
        # The same login recurs in every snapshot, and in two tables.
        id=pl.when(is_session)
        .then(join_parts(time, "tty", separator=" "))
        .otherwise(pl.coalesce("eid", keep_where(col("change") == "snapshot", time))),
        is_failure=keep_where(is_session, pl.lit(False)),
        background=has_match(col("logon_type"), "Network|Batch|Service|NewCredentials|Proxy|Undefined"),
        address=keep_where(is_session, col("host")),
        target=pl.when(is_file).then("path").when(~is_session).then(join_parts("vendor", "model", separator=" ")),
        size=keep_where(is_file, col("size")),
        removable=select_removable_direction(is_on_removable_mount(keep_where(is_file, col("path")))),
    )


SIGNATURES = [("unixTime", name) for name in ("columns", "snapshot", "diffResults")]
PARSERS = (LogParser("osquery results", "osquery", VERSION, SIGNATURES, FIELDS, _parse_records, in_utc=True),)
