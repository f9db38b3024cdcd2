"""Events in the Open Cybersecurity Schema Framework (OCSF) 1.x, as JSON or as Security Lake's Parquet.

This parser classifies records by class and activity. Those of a known vendor go to that vendor's parser instead.
"""

import polars as pl
from polars import col

from molehunt.core.event_schema import ANYONE
from molehunt.identity.service_accounts import BUILT_IN_ACCOUNT
from molehunt.ingest.parsers import cloudtrail
from molehunt.ingest.parsers.base import LogParser
from molehunt.ingest.parsers.expressions import (
    EventTypes,
    extract_first_item,
    extract_json_value,
    extract_mail_addresses,
    format_grant,
    has_match,
    is_on_removable_mount,
    is_one_of,
    is_unknown_account,
    join_parts,
    keep_where,
    lookup_event_type,
    qualify_account,
    select_first_label,
    select_removable_direction,
)
from molehunt.ingest.parsers.web_requests import (
    classify_request,
    is_denied_request,
    is_page_asset,
    select_transfer_size,
)
from molehunt.ingest.parsers.windows import INTERACTIVE_LOGON_TYPES

VERSION = 2
USER_ATTRIBUTES = ("email_addr", "name", "domain", "uid", "type", "type_id")
FIELDS = {
    "time": ["time", "time_dt"],
    "id": ["metadata.uid"],
    "origin": ["metadata.product.name", "api.service.name"],
    "class": ["class_uid"],
    "activity": ["activity_id"],
    "operation": ["api.operation", "activity_name"],
    "status_id": ["status_id"],
    "status": ["status"],
    "action_id": ["action_id"],
    "disposition_id": ["disposition_id"],
    "reason": ["status_detail"],
    "status_code": ["status_code"],
    # Windows tells an unknown account from a wrong password only by this code.
    "sub_status": [
        f"unmapped.{path}" for path in ("SubStatus", "EventData.SubStatus", "Failure Information.Sub Status")
    ],
    "message": ["message"],
    "logon_type": ["logon_type_id"],
    **{f"user_{name}": [f"user.{name}"] for name in USER_ATTRIBUTES},
    **{f"actor_{name}": [f"actor.user.{name}"] for name in USER_ATTRIBUTES},
    "privilege": ["group.name", "policy.name", "iam_role.name", "privileges"],
    "device": ["device.hostname", "device.name"],
    "source_host": ["src_endpoint.hostname"],
    "destination_host": ["dst_endpoint.hostname"],
    "address": ["src_endpoint.ip"],
    "country": ["src_endpoint.location.country"],
    "application": ["service.name", "api.service.name", "dst_endpoint.svc_name", "metadata.product.name"],
    "path": ["file.path", "file.name", "peripheral_device.name", "peripheral_device.model"],
    "web_resources": ["web_resources"],
    "peripheral_type": ["peripheral_device.type_id"],
    "file_bytes": ["file.size", "email.size"],
    "drive_type": ["file.drive_type_id"],
    "share_type": ["share_type"],
    "url_text": ["http_request.url.url_string", "http_request.url.path"],
    "host": ["http_request.url.hostname"],
    "method": ["http_request.http_method", "activity_name"],
    "request_bytes": ["http_request.body_length", "http_request.length"],
    "response_bytes": ["http_response.body_length", "http_response.length"],
    "response_type": ["http_response.content_type"],
    "http_status": ["http_response.code", "http_status"],
    "direction": ["direction_id"],
    "sender": ["email.from", "email.smtp_from", "from"],
    "to": ["email.to", "email.smtp_to", "to"],
    "cc": ["email.cc"],
    "bcc": ["email.bcc"],
    "attachment_list": ["email.files"],
}
# Each entry is class_uid/activity_id. 4010 was the class of hosted files before 6006.
EVENT_TYPES: EventTypes = {
    "logon": "3002/0, 3002/1, 3002/3, 3002/4, 3002/5, 3002/6, 3002/99",
    "logoff": "3002/2",
    "device connect": "1010/1",
    "device disconnect": "1010/2, 1010/5",
    "file open": "1001/2, 1001/14, 4006/2, 4006/4",
    "file write": "1001/1, 1001/3, 1001/5, 1001/10, 4006/1, 4006/3, 4006/5, 4006/6",
    "file delete": "1001/4",
    "email send": "4009/1",
    "email receive": "4009/2",
    "cloud open": "6006/9, 6006/14, 4010/9, 4010/14, 6001/2",
    "cloud write": "6006/3, 6006/5, 6006/6, 6006/7, 6006/8, 4010/3, 4010/5, 4010/6, 4010/7, 4010/8, 6001/1, 6001/3",
    "cloud download": "6006/2, 6006/15, 4010/2, 4010/15, 6001/7",
    "cloud upload": "6006/1, 4010/1, 6001/6",
    "cloud delete": "6006/4, 4010/4, 6001/4",
    "cloud share": "6006/12, 4010/12, 6001/8",
    "cloud grant": """3001/7, 3005/1, 3005/3, 3006/1, 3006/3, 3006/10, 3006/12, 3007/10, 3007/14, 3007/16, 3008/4,
        3008/8""",
    "cloud use": "1008/1, 1008/2, 1008/10, 3002/7",  # an event log cleared or disabled; su and sudo
}
PERIPHERAL_CLASS = "1010"
AUTHENTICATION_CLASS = "3002"
HTTP_CLASS = "4002"
API_CLASS = "6003"
MAIL_TRACE = "4009/4"
SERVICE_CLASSES = ["3001", "3004", "3005", "3006", "3007", "3008", "4010", "6001", "6003", "6004", "6005", "6006"]
TICKET_ACTIVITIES = ["3002/3", "3002/4", "3002/5", "3002/6"]
SYNC_ACTIVITIES = ["6006/15", "4010/15"]
STORAGE_PERIPHERAL_TYPES = "0, 1"  # unknown, and external storage
REMOVABLE_DRIVE_TYPE = "1"


def _select_event_type() -> pl.Expr:
    event_class = col("class")
    is_trace = col("activity_key") == MAIL_TRACE
    request_type = classify_request(col("method"), col("request_bytes"), col("response_type"), col("http_status"))
    event_type = pl.coalesce(
        lookup_event_type(col("activity_key"), EVENT_TYPES),
        keep_where(event_class == HTTP_CLASS, request_type),
        lookup_event_type(keep_where(event_class == API_CLASS, col("operation")), cloudtrail.EVENT_TYPES),
        select_first_label(
            (is_trace & is_one_of(col("direction"), "2, 3"), "email send"),
            (is_trace & is_one_of(col("direction"), "1"), "email receive"),
            (event_class.is_in(SERVICE_CLASSES), "cloud use"),
        ),
    )
    # Before Peripheral Activity, class 1010 described Windows resources, and those records name no device.
    has_device = pl.coalesce("peripheral_type", "path").is_not_null()
    is_drive = has_device & is_one_of(col("peripheral_type").fill_null("0"), STORAGE_PERIPHERAL_TYPES)
    return keep_where((event_class != PERIPHERAL_CLASS) | is_drive, event_type)


def _add_user(records: pl.LazyFrame) -> pl.LazyFrame:
    """Add `user` and `is_non_human`. In a logon or logoff OCSF's `user` acts; elsewhere `actor.user` does."""
    event_type = col("event_type")
    is_session = event_type.is_in(["logon", "logoff"])
    has_user = is_session & pl.coalesce("user_name", "user_email_addr", "user_uid").is_not_null()
    records = records.with_columns(
        **{name: pl.when(has_user).then(f"user_{name}").otherwise(f"actor_{name}") for name in USER_ATTRIBUTES}
    )
    user = pl.coalesce("email_addr", qualify_account(col("name"), col("domain")))
    reason = join_parts("reason", "status", "status_code", "sub_status", "message", "name", separator=" ")
    is_system = is_one_of(col("type_id"), "3, 4") | is_one_of(col("type"), "System, Service, AWSService")
    return records.with_columns(
        user=pl.coalesce(user, extract_mail_addresses(keep_where(event_type == "email send", col("sender")))),
        is_non_human=(user.is_null() & (is_session | event_type.str.starts_with("cloud")))
        | is_system
        | has_match(col("uid"), BUILT_IN_ACCOUNT)
        | user.eq_missing(cloudtrail.HIDDEN_USER_NAME)
        | is_unknown_account(keep_where(is_session & col("is_failure"), reason)),
    )


def _parse_records(records: pl.LazyFrame) -> pl.LazyFrame:
    event_type = col("event_type")
    url = col("url_text")
    is_http = col("class") == HTTP_CLASS
    is_ticket = col("activity_key").is_in(TICKET_ACTIVITIES)
    has_failure_status = (
        pl.when(col("status_id").is_in(["1", "2"]))
        .then(col("status_id") == "2")
        .otherwise(has_match(col("status"), "(?i)^fail"))
    )
    # A security control's verdict: denied; blocked, dropped, rejected or unauthorised.
    is_blocked = is_one_of(col("action_id"), "2") | is_one_of(col("disposition_id"), "2, 6, 25, 26")
    records = records.with_columns(activity_key=col("class") + "/" + col("activity").fill_null("0")).with_columns(
        event_type=_select_event_type(),
        is_failure=has_failure_status | is_blocked | (is_http & is_denied_request(col("http_status"))),
    )
    is_public = (event_type == "cloud share") & has_match(col("share_type"), "(?i)anonymous|public|anyone")
    host = pl.coalesce("host", "destination_host")
    logon_host = keep_where(col("class") == AUTHENTICATION_CLASS, col("destination_host"))
    privilege = pl.coalesce(extract_first_item(col("privilege")), "operation")
    return _add_user(records).with_columns(
        *(extract_mail_addresses(col(name)) for name in ("sender", "cc", "bcc")),
        to=pl.coalesce(extract_mail_addresses(col("to")), select_first_label((is_public, ANYONE))),
        background=is_ticket
        | col("activity_key").is_in(SYNC_ACTIVITIES)
        | ~is_one_of(col("logon_type").fill_null("0"), f"0, 99, {INTERACTIVE_LOGON_TYPES}")
        | is_page_asset(col("response_type")),
        # A ticket's device is the domain controller, not the user's machine.
        machine=pl.when(is_http).then("source_host").when(~is_ticket).then(pl.coalesce("device", logon_host)),
        url=keep_where(is_http, pl.when(url.str.starts_with("/")).then(host + url).otherwise(pl.coalesce(url, host))),
        target=pl.when(event_type == "cloud use")
        .then("operation")
        .when(event_type == "cloud grant")
        .then(format_grant(privilege, pl.coalesce("user_email_addr", "user_name")))
        .otherwise(pl.coalesce("path", extract_json_value(col("web_resources"), "name"))),
        size=pl.coalesce(select_transfer_size(col("request_bytes"), col("response_bytes")), "file_bytes"),
        attachments=col("attachment_list").str.count_matches(r'"name"\s*:'),
        removable=select_removable_direction(
            is_one_of(col("drive_type"), REMOVABLE_DRIVE_TYPE) | is_on_removable_mount(col("path"))
        ),
    )


SIGNATURES = [("class_uid", "time"), ("class_uid", "time_dt")]
PARSERS = (LogParser("OCSF", "ocsf", VERSION, SIGNATURES, FIELDS, _parse_records, in_utc=True),)
