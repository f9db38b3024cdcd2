"""Zeek's logs, as TSV or JSON. Most records have an address and no user, and are attributed by that address."""

from collections.abc import Mapping

import polars as pl
from polars import col

from molehunt.ingest.parsers.base import LogParser, RecordParser, SchemaMapping
from molehunt.ingest.parsers.expressions import (
    SYSTEM_SHARE,
    EventTypes,
    extract_first_item,
    extract_mail_addresses,
    has_match,
    is_one_of,
    join_parts,
    keep_where,
    lookup_event_type,
    qualify_account,
    select_first_label,
)
from molehunt.ingest.parsers.web_requests import (
    classify_request,
    is_denied_request,
    is_page_asset,
    select_transfer_size,
)

VERSION = 2
SMB_EVENT_TYPES: EventTypes = {
    "file open": "SMB::FILE_OPEN, SMB::FILE_READ",
    "file write": "SMB::FILE_WRITE, SMB::FILE_RENAME",
    "file delete": "SMB::FILE_DELETE",
}
# The Kerberos errors that only an existing account can get. KDC_ERR_PREAUTH_REQUIRED is a normal step, not one of them.
KERBEROS_FAILURES = "KDC_ERR_PREAUTH_FAILED, KDC_ERR_CLIENT_REVOKED, KDC_ERR_KEY_EXPIRED"
TRUE_VALUES = "T, true"


def _parse_http(records: pl.LazyFrame) -> pl.LazyFrame:
    status = col("status_code")
    uri = col("uri")
    response_type = col("response_type")
    is_denied = is_denied_request(status)
    event_type = classify_request(col("method"), col("request_body_len"), response_type, status)
    has_file = col("orig_filenames").is_not_null() & event_type.is_not_null()
    records = records.with_columns(response_type=extract_first_item(col("resp_mime_types")))
    records = records.with_columns(event_type=select_first_label((has_file, "web upload")).fill_null(event_type))
    return records.with_columns(
        id=join_parts("id", "trans_depth", separator="/"),
        # A name that the server rejected may be a password.
        user=keep_where(status.is_not_null() & ~is_denied, col("username")),
        is_failure=is_denied,
        background=is_page_asset(response_type),
        url=pl.when(uri.is_null() | uri.str.starts_with("/"))
        .then(pl.concat_str(pl.lit("http://"), pl.coalesce("host", "id.resp_h"), uri.fill_null("")))
        .otherwise(uri),
        size=select_transfer_size(col("request_body_len"), col("response_body_len")),
    )


def _parse_ssl(records: pl.LazyFrame) -> pl.LazyFrame:
    host = col("server_name")
    return records.with_columns(event_type=select_first_label((host.is_not_null(), "web visit")), url="https://" + host)


def _parse_kerberos(records: pl.LazyFrame) -> pl.LazyFrame:
    is_success = is_one_of(col("success"), TRUE_VALUES)
    is_logon = col("client").is_not_null() & (is_success | is_one_of(col("error_msg"), KERBEROS_FAILURES))
    user = col("client").str.replace(r"^([^/@]+)/([^/]+)$", "${1}@${2}").str.replace(r"^([^/]+@[^/]+)/.*", "${1}")
    return records.with_columns(
        event_type=select_first_label((is_logon, "logon")),
        user=user,
        is_non_human=user.str.contains("/", literal=True),  # a service principal, such as host/name/REALM
        is_failure=~is_success,
        background=pl.lit(True),
    )


def _parse_ntlm(records: pl.LazyFrame) -> pl.LazyFrame:
    # The log does not say whether a name that failed is an account.
    return records.with_columns(
        event_type=pl.lit("logon"),
        user=qualify_account(col("username"), col("domainname")),
        is_non_human=col("username").is_null() | ~is_one_of(col("success"), TRUE_VALUES),
        is_failure=pl.lit(False),
        background=pl.lit(True),
        machine="hostname",
    )


def _parse_smb_files(records: pl.LazyFrame) -> pl.LazyFrame:
    is_user_file = ~has_match(col("path"), SYSTEM_SHARE) & col("name").ne_missing("<share_root>")
    return records.with_columns(
        event_type=keep_where(is_user_file, lookup_event_type(col("action"), SMB_EVENT_TYPES)),
        target=join_parts("path", "name", separator="\\"),
    )


def _parse_smtp(records: pl.LazyFrame) -> pl.LazyFrame:
    sender = extract_mail_addresses(col("mailfrom"))
    return records.with_columns(
        event_type=select_first_label((sender.is_not_null(), "email send")),
        id=join_parts("id", "trans_depth", separator="/"),
        sender=sender,
        to=extract_mail_addresses(col("rcptto")),
    )


def _parse_unused_log(records: pl.LazyFrame) -> pl.LazyFrame:
    return records.with_columns(event_type=pl.lit(None, pl.String))


def _build_parser(
    log_name: str, parse_records: RecordParser, signatures: str, ecs_paths: Mapping[str, str]
) -> LogParser:
    """Build the parser of a log that has at least one of the fields in `signatures`, separated by spaces.

    JSON omits unset fields, so `signatures` includes one that every record has. `ecs_paths` maps each field that is
    read to its path in ECS, where a leading dot stands for the log's own namespace.
    """
    fields = {"time": ["ts"], "id": ["uid"], "address": ["id.orig_h"]} | {name: [name] for name in ecs_paths}
    own_paths = {name: [f"zeek.{log_name}{path}"] for name, path in ecs_paths.items() if path.startswith(".")}
    ecs_fields = {"id": ["event.id"], "address": ["source.ip"]} | {name: [path] for name, path in ecs_paths.items()}
    marker_paths = [path for [path] in own_paths.values()]
    mapping = SchemaMapping("ecs", rf"^zeek\.{log_name}$", ecs_fields | own_paths, marker_paths)
    signature_fields = [("ts", "id.orig_h", name) for name in signatures.split()]
    return LogParser(
        f"Zeek {log_name}",
        "zeek",
        VERSION,
        signature_fields,
        fields,
        parse_records,
        in_utc=True,
        schema_mappings=[mapping],
    )


HTTP_FIELDS = {
    "status_code": "http.response.status_code",
    "request_body_len": "http.request.body.bytes",
    "response_body_len": "http.response.body.bytes",
    "method": "http.request.method",
    "host": "url.domain",
    "uri": "url.path",
    "username": "user.name",
    "id.resp_h": "destination.ip",
    **{name: f".{name}" for name in ("trans_depth", "resp_mime_types", "orig_filenames")},
}
SMTP_FIELDS = {"mailfrom": ".mail_from", "rcptto": ".rcpt_to", "trans_depth": ".transaction_depth"}
KERBEROS_FIELDS = {"client": ".client", "success": ".success", "error_msg": ".error.msg"}
NTLM_FIELDS = {"domainname": ".domain", "username": ".username", "hostname": ".hostname", "success": ".success"}
SMB_FIELDS = {"action": ".action", "path": ".path", "name": ".name", "size": "file.size"}
OTHER_SIGNATURES = [("ts", name) for name in ("id.orig_h", "fuid", "uids")]
PARSERS = (
    _build_parser("smtp", _parse_smtp, "mailfrom rcptto helo", SMTP_FIELDS),
    _build_parser("http", _parse_http, "status_code response_body_len request_body_len", HTTP_FIELDS),
    _build_parser("ssl", _parse_ssl, "server_name resumed", {"server_name": ".server.name"}),
    _build_parser("kerberos", _parse_kerberos, "request_type", KERBEROS_FIELDS),
    _build_parser("ntlm", _parse_ntlm, "domainname server_nb_computer_name", NTLM_FIELDS),
    _build_parser("smb_files", _parse_smb_files, "times.modified prev_name", SMB_FIELDS),
    LogParser(
        "Zeek", "zeek", VERSION, OTHER_SIGNATURES, {"time": ["ts"], "address": []}, _parse_unused_log, in_utc=True
    ),
)
