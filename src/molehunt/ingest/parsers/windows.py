"""Windows Security events: .evtx and its JSON, Winlogbeat, NXLog, Sentinel, Splunk, PowerShell and Event Viewer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl
from polars import col

from molehunt.formats.blocks import PARSE_ERROR
from molehunt.identity.service_accounts import BUILT_IN_ACCOUNT
from molehunt.ingest.parsers.base import LogParser, SchemaMapping
from molehunt.ingest.parsers.expressions import (
    SYSTEM_SHARE,
    EventTypes,
    format_grant,
    has_match,
    is_one_of,
    keep_where,
    lookup_event_type,
    select_first_label,
    select_removable_direction,
)
from molehunt.ingest.parsers.windows_data import DATA_LABELS, extract_data_field

VERSION = 2
EVENT_TYPES: EventTypes = {
    "logon": "4624, 4625, 4768, 4769, 4771, 4776",
    "logoff": "4634, 4647",
    "device connect": "6416",
    "file open": "4663, 5145",
    "cloud grant": "4704, 4717, 4728, 4732, 4756",
    "cloud use": """1102, 4648, 4697, 4698, 4699, 4719, 4720, 4722, 4723, 4724, 4725, 4726, 4727, 4729, 4730, 4731,
        4733, 4734, 4738, 4754, 4757, 4758, 4767, 4781, 5140, 5142""",
}
CONTROLLER_EVENT_IDS = ["4768", "4769", "4771", "4776"]  # a domain controller authenticates a logon elsewhere
INTERACTIVE_LOGON_TYPES = "2, 7, 10, 11, 12, 13"
UNLOCK_LOGON_TYPES = "7, 13"
# The failures that only an existing account can have: a wrong password, a lockout, an expiry or a restriction.
EXISTING_ACCOUNT_STATUSES = [
    0xC000006A, 0xC000006E, 0xC000006F, 0xC0000070, 0xC0000071, 0xC0000072, 0xC000015B, 0xC0000193, 0xC0000224,
    0xC0000234, 0xC0000413, 0xC, 0x12, 0x17, 0x18,
]  # fmt: skip
# The Audit Failure keyword: in hexadecimal, as the signed decimal of NXLog and PowerShell, and as text.
FAILURE_KEYWORD = r"(?i)^0x8010|^-9218868437227405312$|failure"
READ_ACCESS = 0x1
WRITE_ACCESS = 0x6
DELETE_ACCESS = 0x10000
MISSING_ACCOUNT_ERROR = "the event names its account neither in a field nor in an English message"
SYSTEM_FIELDS = (
    *("time", "collector_time", "creation_time", "event_id", "id", "channel"),
    *("machine", "task", "keywords", "message", "payload"),
)


def _parse_number(text: pl.Expr) -> pl.Expr:
    hexadecimal = keep_where(text.str.starts_with("0x") | text.str.starts_with("0X"), text).str.slice(2)
    return pl.coalesce(hexadecimal.str.to_integer(base=16, strict=False), text.cast(pl.Int64, strict=False))


def _add_event_data(records: pl.LazyFrame) -> pl.LazyFrame:
    """Add a provisional `event_type`, the data fields, and the acting account's `name`, `domain` and `sid`."""
    event_id = col("event_id")
    event_type = col("event_type")
    # An id may come with its qualifiers. A collector puts the time of collection in either of its two fields.
    records = records.with_columns(
        event_id=keep_where(event_id.str.starts_with("{"), event_id)
        .str.extract(r'"#text": "?(\d+)')
        .fill_null(event_id),
        time=pl.coalesce("time", pl.min_horizontal("collector_time", "creation_time")),
    )
    # Other channels reuse the same ids.
    is_security = is_one_of(col("channel").fill_null("Security"), "Security, ForwardedEvents")
    records = records.with_columns(event_type=keep_where(is_security, lookup_event_type(event_id, EVENT_TYPES)))
    lacks_data = event_type.is_not_null() & col("SubjectUserName").is_null() & col("TargetUserName").is_null()
    records = records.with_columns(keep_where(lacks_data, col(name)) for name in ("message", "payload"))
    records = records.with_columns(extract_data_field(name) for name in DATA_LABELS)
    # The message of a logoff shows its account as the subject.
    is_target_acting = (event_type == "logon") | ((event_type == "logoff") & col("TargetUserName").is_not_null())
    return records.with_columns(
        pl.when(is_target_acting).then(f"Target{suffix}").otherwise(f"Subject{suffix}").alias(name)
        for name, suffix in (("name", "UserName"), ("domain", "DomainName"), ("sid", "UserSid"))
    )


def _is_removable_drive() -> pl.Expr:
    """A drive raises event 6416 for each of its device nodes. This matches one node of each external drive."""
    device_id = col("DeviceId")
    class_name = col("ClassName")
    # Internal and virtual disks are on the SCSI bus, and so is a UAS drive: that is matched by its USB adapter.
    # WPD is the class of phones and cameras.
    is_usb_adapter = is_one_of(class_name, "WPD, SCSIAdapter") & has_match(device_id, r"(?i)^USB\\")
    is_external_disk = is_one_of(class_name, "DiskDrive") & has_match(device_id.fill_null(""), r"(?i)^(?:SD\\|$)")
    return has_match(device_id, r"(?i)^USBSTOR\\") | is_usb_adapter | is_external_disk


def _refine_event_type() -> pl.Expr:
    event_type = col("event_type")
    mask = col("AccessMask")
    # Elastic's pipeline turns the mask into a list of hexadecimal flags.
    flags = keep_where(mask.str.starts_with("["), mask).str.extract_all(r"0[xX][0-9a-fA-F]+")
    access = pl.coalesce(_parse_number(mask), flags.list.eval(_parse_number(pl.element())).list.sum())
    file_type = select_first_label(
        (access & DELETE_ACCESS > 0, "file delete"),
        (access & WRITE_ACCESS > 0, "file write"),
        (access.is_null() | (access & READ_ACCESS > 0), "file open"),
    )
    is_file = is_one_of(col("ObjectType").fill_null("File"), "File") & col("RelativeTargetName").ne_missing("\\")
    return (
        pl.when(has_match(col("ShareName"), SYSTEM_SHARE))
        .then(None)
        .when(event_type == "file open")
        .then(keep_where(is_file, file_type))
        .when((event_type != "device connect") | _is_removable_drive())
        .then(event_type)
    )


def _select_target() -> pl.Expr:
    event_type = col("event_type")
    event_name = "Windows event " + col("event_id")
    member = pl.coalesce(col("MemberName").replace("-", None), "MemberSid")
    return (
        pl.when(event_type == "cloud use")
        .then(event_name)
        .when(event_type == "cloud grant")
        .then(format_grant(col("TargetUserName").fill_null(event_name), member))
        .otherwise(pl.coalesce("DeviceId", "ObjectName", col("ShareName") + "\\" + col("RelativeTargetName")))
    )


def _parse_records(records: pl.LazyFrame) -> pl.LazyFrame:
    event_id = col("event_id")
    event_type = col("event_type")
    name = col("name")
    domain = col("domain")
    status = _parse_number(col("Status"))
    is_controller = event_id.is_in(CONTROLLER_EVENT_IDS)
    is_failed_logon = event_id.is_in(["4625", "4771"]) | (is_controller & (status.fill_null(0) != 0))
    is_existing_account = pl.any_horizontal(
        code.is_in(EXISTING_ACCOUNT_STATUSES).fill_null(False) for code in (status, _parse_number(col("SubStatus")))
    )
    is_system = (
        (name.fill_null("-") == "-") | has_match(name, BUILT_IN_ACCOUNT) | has_match(col("sid"), BUILT_IN_ACCOUNT)
    )
    is_qualified = name.str.contains_any(["@", "\\"]) | (domain.fill_null("-") == "-")
    # Windows itself usually installs a drive, so that event is attributed to whoever is logged on.
    is_drive = event_type.eq_missing("device connect")
    lacks_account = event_type.is_not_null() & name.is_null() & ~is_drive & ~is_failed_logon
    # Unlocking opens a session and closes it at once, while the user's own session continues.
    is_unlock_end = (event_id == "4634") & is_one_of(col("LogonType"), UNLOCK_LOGON_TYPES)
    is_interactive = is_one_of(col("LogonType").fill_null("2"), INTERACTIVE_LOGON_TYPES)
    records = _add_event_data(records).with_columns(event_type=_refine_event_type())
    return records.with_columns(
        pl.coalesce(PARSE_ERROR, select_first_label((lacks_account, MISSING_ACCOUNT_ERROR))),
        user=keep_where(~is_system, pl.when(is_qualified).then(name).otherwise(domain + "\\" + name)),
        is_non_human=(is_system & ~is_drive) | (is_failed_logon & ~is_existing_account),
        is_failure=is_failed_logon | has_match(col("keywords"), FAILURE_KEYWORD),
        background=is_controller | ~is_interactive | is_unlock_end | (event_id == "4648"),
        machine=keep_where(~is_controller, col("machine")),
        address=keep_where(~col("IpAddress").is_in(["127.0.0.1", "::1"]), col("IpAddress")),
        target=_select_target(),
        removable=select_removable_direction(has_match(col("task"), "12812|Removable Storage")),
    )


def _build_parser(
    signatures: list[tuple[str, ...]],
    data_prefixes: Sequence[str],
    paths: Mapping[str, list[str]],
    *,
    in_utc: bool = False,
) -> LogParser:
    """Build the parser of one export layout. The second of `data_prefixes`, if any, holds only the subject."""
    fields = {name: paths.get(name, []) for name in SYSTEM_FIELDS}
    for name in DATA_LABELS:
        prefixes = data_prefixes if name.startswith("Subject") else data_prefixes[:1]
        fields[name] = [*(prefix + name for prefix in prefixes), *paths.get(name, [])]
    return LogParser(
        "Windows Security",
        "windows",
        VERSION,
        signatures,
        fields,
        _parse_records,
        in_utc=in_utc,
        unnamed_column=("task_category", "message"),
    )


def _build_winlogbeat_parser(prefix: str) -> LogParser:
    """Winlogbeat 7 and later put the fields under the `prefix` "winlog."; earlier releases have no prefix."""
    paths = {
        "time": [f"{prefix}time_created"],
        "collector_time": ["@timestamp"],
        "creation_time": ["event.created"],
        "event_id": [f"{prefix}event_id"],
        "id": [f"{prefix}record_id", f"{prefix}record_number"],
        "channel": [f"{prefix}channel", f"{prefix}log_name"],
        "machine": [f"{prefix}computer_name", "host.name"],
        "task": [f"{prefix}task"],
        "keywords": [f"{prefix}keywords"],
        "IpAddress": ["source.ip"],  # where Elastic's pipeline moves it
    }
    names = ("computer_name", "event_data", "event_data.TargetUserName")
    signatures: list[tuple[str, ...]] = [(f"{prefix}event_id", f"{prefix}{name}") for name in names]
    return _build_parser(signatures, [f"{prefix}event_data.", f"{prefix}user_data."], paths)


EVTX_PATHS = {
    "time": ["System.TimeCreated.#attributes.SystemTime", "System TimeCreated SystemTime", "System.TimeCreated"],
    "event_id": ["System.EventID"],
    "id": ["System.EventRecordID"],
    "channel": ["System.Channel"],
    "machine": ["System.Computer"],
    "task": ["System.Task"],
    "keywords": ["System.Keywords"],
    "payload": ["EventData Data"],
}
FLAT_PATHS = {
    "time": [
        "TimeCreated",
        "EventTime",
        "SystemTime",
        "TimeGenerated",
        "TimeGenerated [UTC]",
        "Date and Time",
        "_time",
    ],
    "collector_time": ["@timestamp"],
    "event_id": ["EventID", "Event ID", "EventCode", " Id"],
    "id": ["EventRecordID", "RecordNumber", " RecordId", " Index"],
    "channel": [" Channel", " LogName"],
    "machine": ["Computer", "ComputerName", " Hostname", " MachineName"],
    "task": ["Task", "Task Category", " TaskCategory", " Category"],
    "keywords": ["Keywords", " EventType", " EntryType"],
    "message": ["Message"],
    "payload": [" Payload", " EventData", " UserData"],
}
FLAT_MARKERS = (
    *("TargetUserName", "SubjectUserName", "Channel", "Task Category"),
    *("ComputerName", "MachineName", "Computer", "Hostname"),
)
FLAT_SIGNATURES: list[tuple[str, ...]] = [
    *((event_id, name) for event_id in ("EventID", "Event ID", "EventCode") for name in FLAT_MARKERS),
    *(("Id", "TimeCreated", name) for name in ("Message", "TargetUserName", "MachineName")),
]
SENTINEL_SIGNATURES: list[tuple[str, ...]] = [
    ("EventID", "Computer", name) for name in ("TenantId", "TimeGenerated [UTC]")
]
NESTED_SIGNATURES: list[tuple[str, ...]] = [("EventID", f"EventData.{role}UserName") for role in ("Target", "Subject")]
NESTED_PREFIXES = ["EventData.", "UserData.LogFileCleared."]

EVTX = _build_parser([("System.EventID", "System.Computer")], NESTED_PREFIXES, EVTX_PATHS, in_utc=True)
WINLOGBEAT = _build_winlogbeat_parser("winlog.")
PARSERS = (
    EVTX,
    replace(
        WINLOGBEAT,
        schema_mappings=[SchemaMapping("ecs", r"^system\.security$", WINLOGBEAT.fields, ["winlog.event_id"])],
    ),
    _build_winlogbeat_parser(""),
    _build_parser(SENTINEL_SIGNATURES, [""], FLAT_PATHS, in_utc=True),
    _build_parser(NESTED_SIGNATURES, NESTED_PREFIXES, FLAT_PATHS | {"payload": []}),
    _build_parser(FLAT_SIGNATURES, [""], FLAT_PATHS),
)
