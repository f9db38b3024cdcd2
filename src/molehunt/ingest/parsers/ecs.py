"""Events in the Elastic Common Schema (ECS), nested or with dotted keys, bare or as the hits of a search.

This parser classifies records by ECS's categories. Those of a known vendor go to that vendor's parser instead.
"""

import polars as pl
from polars import col

from molehunt.identity.service_accounts import BUILT_IN_ACCOUNT
from molehunt.ingest.parsers.base import LogParser
from molehunt.ingest.parsers.expressions import (
    extract_first_item,
    extract_mail_addresses,
    format_grant,
    has_match,
    is_on_removable_mount,
    is_one_of,
    is_unknown_account,
    keep_where,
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

VERSION = 2
FIELDS = {
    "time": ["@timestamp"],
    "id": ["event.id"],
    "origin": ["event.dataset", "data_stream.dataset", "event.module"],
    "record_kind": ["event.kind"],
    "category": ["event.category"],
    "type": ["event.type"],
    "operation": ["event.action"],
    "result": ["event.outcome"],
    "reason": ["event.reason", "message"],
    "error_code": ["error.code"],
    "application": ["service.name", "cloud.service.name", "event.provider"],
    "email": ["user.email", "source.user.email", "client.user.email"],
    "name": ["user.name", "source.user.name", "client.user.name"],
    "domain": ["user.domain"],
    "user_id": ["user.id"],
    "grantee": ["user.target.email", "user.target.name"],
    "group": ["group.name", "user.target.group.name", "user.target.roles", "user.changes.roles"],
    "machine": ["host.name", "host.hostname"],
    "address": ["source.ip", "client.ip"],
    "country": ["source.geo.country_iso_code", "client.geo.country_iso_code"],
    "path": ["file.path", "file.name"],
    "file_bytes": ["file.size"],
    "url_text": ["url.full", "url.original", "url.path"],
    "host": ["url.domain", "destination.domain", "tls.client.server_name"],
    "method": ["http.request.method"],
    "request_bytes": ["http.request.body.bytes"],
    "response_bytes": ["http.response.body.bytes"],
    "response_type": ["http.response.mime_type"],
    "status": ["http.response.status_code"],
    "direction": ["email.direction"],
    "attachment_list": ["email.attachments"],
    "sender": ["email.from.address", "email.sender.address"],
    **{name: [f"email.{name}.address"] for name in ("to", "cc", "bcc")},
}
CLOUD_DATASET = r"^(?:o365|google_workspace|aws\.cloudtrail|okta|azure|gcp)"
GRANT_ACTION = r"(?i)add.*(?:member|group|role)|(?:member|group|role|user).*add|grant|assign|attach|setiampolicy"
NON_GRANT_ACTION = r"(?i)unassign|detach|revoke|remove|delete|(?:^|[^a-z])(?:list|get|describe|read|view)"


def _has_category(categories: str) -> pl.Expr:
    return has_match(col("category"), rf"\b(?:{categories})\b")


def _has_type(types: str) -> pl.Expr:
    return has_match(col("type"), rf"\b(?:{types})\b")


def _has_action(pattern: str) -> pl.Expr:
    return has_match(col("operation"), f"(?i){pattern}")


def _select_event_type() -> pl.Expr:
    is_cloud = has_match(col("origin"), CLOUD_DATASET)
    is_file = _has_category("file")
    is_mail = _has_category("email")
    # ECS also files policy evaluations and token requests under authentication, with the type info.
    is_informational = _has_type("info") & ~_has_type("start") & ~_has_action(r"(?:log(?:ged)?|sign)[-_ ]?[io]n|auth")
    is_logon = (_has_category("authentication") & ~is_informational) | (_has_category("session") & _has_type("start"))
    is_logoff = _has_category("authentication|session") & (
        _has_type("end") | _has_action("log(?:ged)?[-_ ]?o(?:ff|ut)")
    )
    is_grant = _has_category("iam") & has_match(col("operation"), GRANT_ACTION)
    is_grant &= ~has_match(col("operation"), NON_GRANT_ACTION) & pl.coalesce("group", "grantee").is_not_null()
    is_request = _has_category("web|network") & ~is_cloud & pl.coalesce("url_text", "host").is_not_null()
    event_type = select_first_label(
        (is_logoff, "logoff"),
        (is_logon, "logon"),
        (is_grant, "cloud grant"),
        (is_mail & is_one_of(col("direction"), "inbound"), "email receive"),
        (is_mail & ~is_cloud, "email send"),
        (is_file & _has_action("download"), "cloud download"),
        (is_file & _has_action("upload"), "cloud upload"),
        (is_cloud | _has_category("iam|configuration|api|database"), "cloud use"),
        (is_file & _has_type("deletion"), "file delete"),
        (is_file & _has_action("copy|copied"), "file copy"),
        (is_file & _has_type("creation|change"), "file write"),
        (is_file, "file open"),
    )
    request_type = classify_request(col("method"), col("request_bytes"), col("response_type"), col("status"))
    is_event = is_one_of(col("record_kind").fill_null("event"), "event")
    return keep_where(is_event, pl.coalesce(event_type, keep_where(is_request, request_type)))


def _parse_records(records: pl.LazyFrame) -> pl.LazyFrame:
    event_type = col("event_type")
    url = col("url_text")
    is_web = event_type.str.starts_with("web")
    is_logon = event_type == "logon"
    # A name that a web server rejected may be a password.
    is_rejected = is_web & is_one_of(col("status"), "401")
    user = keep_where(
        ~is_rejected, pl.coalesce("email", qualify_account(extract_first_item(col("name")), col("domain")))
    )
    # A file or web event without a user may be attributed by its machine; a logon or a cloud event may not.
    is_anonymous = user.is_null() & (is_logon | event_type.str.starts_with("cloud"))
    reason = pl.concat_str("reason", "error_code", "name", separator=" ", ignore_nulls=True)
    is_unknown = is_unknown_account(keep_where(is_logon & ~is_one_of(col("result"), "success"), reason))
    is_denied = _has_type("denied") | (is_web & is_denied_request(col("status")))
    has_outcome = is_one_of(col("result"), "success, failure") | is_denied
    attachment_count = col("attachment_list").str.count_matches(r'"file"\s*:')
    return records.with_columns(event_type=_select_event_type()).with_columns(
        *(extract_mail_addresses(col(name)) for name in ("sender", "to", "cc", "bcc")),
        user=user,
        is_non_human=is_anonymous | is_unknown | has_match(col("user_id"), BUILT_IN_ACCOUNT),
        is_failure=keep_where(has_outcome, is_one_of(col("result"), "failure") | is_denied),
        background=is_page_asset(col("response_type")),
        machine=keep_where(~has_match(col("origin"), CLOUD_DATASET), col("machine")),
        address=extract_first_item(col("address")),
        url=keep_where(
            is_web, pl.when(url.str.starts_with("/")).then(col("host") + url).otherwise(pl.coalesce(url, "host"))
        ),
        target=pl.when(event_type == "cloud use")
        .then("operation")
        .when(event_type == "cloud grant")
        .then(format_grant(pl.coalesce(extract_first_item(col("group")), "operation"), col("grantee")))
        .when(~is_web)
        .then("path"),
        removable=select_removable_direction(is_on_removable_mount(col("path"))),
        attachments=keep_where(event_type.str.starts_with("email"), attachment_count),
        size=pl.coalesce(select_transfer_size(col("request_bytes"), col("response_bytes")), "file_bytes"),
    )


SIGNATURES = [
    ("@timestamp", name)
    for name in ("event.category", "event.action", "event.kind", "event.dataset", "data_stream.dataset", "ecs.version")
]
PARSERS = (LogParser("ECS", "ecs", VERSION, SIGNATURES, FIELDS, _parse_records),)
