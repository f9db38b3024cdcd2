"""Salesforce's event log files, and query results for its real-time events, login history and setup audit trail."""

import polars as pl
from polars import col

from molehunt.ingest.parsers.base import LogParser
from molehunt.ingest.parsers.expressions import (
    EventTypes,
    format_path_segment,
    has_match,
    is_one_of,
    join_parts,
    keep_where,
    lookup_event_type,
    select_first_label,
)

VERSION = 1
FIELDS = {
    "time": ["TIMESTAMP_DERIVED", "TIMESTAMP", "EventDate", "LoginTime", "CreatedDate"],
    "id": ["REQUEST_ID", "EventIdentifier", "Id"],
    "operation": ["EVENT_TYPE", "attributes.type"],
    "user_name": ["USER_NAME", "Username", "CreatedBy.Username"],
    "user_id": ["USER_ID_DERIVED", "USER_ID", "UserId", "CreatedById"],
    "user_type": ["USER_TYPE", "UserType"],
    "address": ["SOURCE_IP", "SourceIp", "CLIENT_IP"],
    "country": ["CountryIso"],
    "login_status": ["LOGIN_STATUS", "Status"],
    "login_type": ["LoginType"],
    "is_user_logout": ["USER_INITIATED_LOGOUT"],
    "policy_outcome": ["PolicyOutcome"],
    "method": ["TRANSACTION_TYPE", "FileAction", "OPERATION_TYPE", "METHOD_NAME", "METHOD", "Operation"],
    "rendering": ["RENDERING_TYPE"],
    "origin": ["ORIGIN"],
    "is_scheduled": ["IsScheduled"],
    "uri": ["URI"],
    "report_id": ["REPORT_ID", "ReportId"],
    "object_name": ["ENTITY_NAME", "ENTITY_TYPE", "PAGE_ENTITY_TYPE", "QueriedEntities"],
    "record_id": ["PAGE_ENTITY_ID"],
    "document_id": ["DOCUMENT_ID", "DocumentId", "ENTITY_ID"],
    "size": ["SIZE_BYTES", "ContentSize"],
    "setup_action": ["Action"],
}
# By log type, without the suffix of a real-time event. Other types, such as Apex executions, are not used.
EVENT_TYPES: EventTypes = {
    "logon": "Login, LoginHistory",
    "logoff": "Logout",
    "cloud open": "Report, ListView, LightningPageView, API, RestApi, ContentTransfer, File",
    "cloud download": "ReportExport, BulkApi, BulkApi2, BulkApiResult, DocumentAttachmentDownloads",
    "cloud use": "SetupAuditTrail, LoginAs, URI, LightningUri, Search, Dashboard, ContentDistribution, PermissionSet",
}
# What the method of a report, a file transfer or an API call makes of it.
METHOD_EVENT_TYPES: EventTypes = {
    "cloud download": """VersionDownloadAction, VersionDownloadApi, UI_DOWNLOAD, API_DOWNLOAD, ReportExported,
        ReportExportedAsynchronously, ReportExportedUsingExcelConnector""",
    "cloud upload": "saveVersion, UPLOAD",
    "cloud write": "insert, create, update, upsert, merge, POST, PUT, PATCH",
    "cloud delete": "delete, hardDelete, DeleteSoft, DeleteHard",
}
EXPORT_RENDERINGS = "C, X, P"  # CSV, Excel and printable
GRANT_ACTIONS = "PermSetAssign, PermSetGroupAssign"
NON_HUMAN_USER_TYPE = r"(?i)automated.?process|integration|guest"
COMPACT_TIME = r"^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d(?:\.\d+)?)$"
SHORT_ID_LENGTH = 15
ID_CHECKSUM_CHARACTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ012345"


def _parse_records(records: pl.LazyFrame) -> pl.LazyFrame:
    log_type = col("log_type")
    event_type = col("event_type")
    report_id = pl.coalesce("report_id", col("uri").str.extract(r"/(00O[A-Za-z0-9]{12})"))
    records = records.with_columns(
        log_type=pl.coalesce(col("operation").str.replace("Event(?:Store|Stream)?$", ""), _infer_log_type()),
        report_id=report_id,
    ).with_columns(_convert_to_long_id(name) for name in ("user_id", "report_id", "record_id", "document_id"))
    records = records.with_columns(event_type=lookup_event_type(log_type, EVENT_TYPES), resource=_build_resource_path())
    is_access = event_type.is_in(["cloud open", "cloud download"])
    records = records.with_columns(
        event_type=pl.coalesce(
            select_first_label(
                (is_one_of(col("setup_action"), GRANT_ACTIONS), "cloud grant"),
                (is_access & is_one_of(col("rendering"), EXPORT_RENDERINGS), "cloud download"),
                ((event_type == "cloud open") & col("resource").is_null(), "cloud use"),
            ),
            keep_where(is_access, lookup_event_type(col("method"), METHOD_EVENT_TYPES)),
            event_type,
        )
    )
    user = pl.coalesce("user_name", "user_id")
    is_failed_login = (event_type == "logon") & ~is_one_of(
        col("login_status").fill_null("Success"), "LOGIN_NO_ERROR, Success"
    )
    return records.with_columns(
        time=col("time").cast(pl.String).str.replace(COMPACT_TIME, "${1}-${2}-${3}T${4}:${5}:${6}Z"),
        user=user,
        is_non_human=user.is_null()
        | has_match(col("user_type"), NON_HUMAN_USER_TYPE)
        | (is_failed_login & col("user_id").is_null()),
        is_failure=is_failed_login | is_one_of(col("policy_outcome"), "Block, MeteringBlock"),
        background=is_one_of(col("is_scheduled"), "true")
        | is_one_of(col("origin"), "ReportScheduled, DashboardComponentUpdated")
        | is_one_of(col("is_user_logout"), "0, false")
        | has_match(col("login_status"), r"(?i)CHALLENGE_ISSUED|TWOFACTOR_REQ|(?:multi|two)-factor required"),
        application=pl.lit("Salesforce"),
        target=pl.when(event_type == "cloud use")
        .then(join_parts(log_type, "setup_action", separator=" "))
        .when(event_type == "cloud grant")
        .then("setup_action")
        .when(event_type.str.starts_with("cloud"))
        .then("resource"),
    )


def _infer_log_type() -> pl.Expr:
    """A query result that is saved as CSV does not name its object, so the type follows from its columns."""
    return select_first_label(
        (col("setup_action").is_not_null(), "SetupAuditTrail"),
        (has_match(col("method"), "^Report") | col("report_id").is_not_null(), "Report"),
        (col("document_id").is_not_null(), "File"),
        (col("object_name").is_not_null(), "API"),
        (col("login_type").is_not_null() & col("login_status").is_not_null(), "Login"),
    )


def _convert_to_long_id(name: str) -> pl.Expr:
    """Append the 3 characters that encode the letter case of a 15-character id, which makes it case-insensitive."""
    short_id = keep_where(col(name).str.len_bytes() == SHORT_ID_LENGTH, col(name))
    suffixes = (
        pl.lit(ID_CHECKSUM_CHARACTERS).str.slice(
            pl.sum_horizontal(
                short_id.str.slice(offset + bit, 1).is_between(pl.lit("A"), pl.lit("Z")).cast(pl.Int32) * 2**bit
                for bit in range(5)
            ),
            1,
        )
        for offset in (0, 5, 10)
    )
    return pl.coalesce(pl.concat_str(short_id, *suffixes), name).alias(name)


def _build_resource_path() -> pl.Expr:
    """Each report and each object is a directory of its own. Of several queried objects, the first is taken."""
    object_name = format_path_segment(col("object_name").str.extract(r"^([^,;]+)"))
    return "Salesforce/" + pl.coalesce(
        "reports/" + col("report_id") + "/",
        "files/" + col("document_id"),
        "objects/" + object_name + "/" + col("record_id").fill_null(""),
    )


SIGNATURES = [
    *(("EVENT_TYPE", "ORGANIZATION_ID", "REQUEST_ID", time) for time in ("TIMESTAMP", "TIMESTAMP_DERIVED")),
    *(("EventDate", "EventIdentifier", user) for user in ("Username", "UserId")),
    *(("EventDate", "Username", "SourceIp", name) for name in ("attributes.type", "QueriedEntities", "LoginType")),
    ("LoginTime", "UserId", "SourceIp", "LoginType"),
    *(("CreatedDate", "Action", "Section", user) for user in ("CreatedBy.Username", "CreatedById")),
]
PARSERS = (LogParser("Salesforce events", "salesforce", VERSION, SIGNATURES, FIELDS, _parse_records, in_utc=True),)
