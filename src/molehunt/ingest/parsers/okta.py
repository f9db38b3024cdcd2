"""The Okta System Log, from its API, a log stream or the console's CSV."""

import polars as pl
from polars import col

from molehunt.formats.records import Fields, ListField
from molehunt.identity.relays import RELAY_ASNS
from molehunt.ingest.parsers.base import LogParser, SchemaMapping
from molehunt.ingest.parsers.expressions import (
    EventTypes,
    find_list_value,
    format_grant,
    has_match,
    is_one_of,
    is_unknown_account,
    keep_where,
    lookup_event_type,
    select_first_label,
)

VERSION = 3
TARGET_KEYS = ("type", "alternateId", "displayName")
TARGET = pl.Struct(dict.fromkeys(TARGET_KEYS, pl.String))
FIELDS: Fields = {
    "time": ["published", "timestamp"],
    "id": ["uuid"],
    "operation": ["eventType", "event type"],
    "user": ["actor.alternateId", "actor alternate id"],
    "actor_id": ["actor.id"],
    "actor_type": ["actor.type"],
    "result": ["outcome.result"],
    "reason": ["outcome.reason"],
    "address": ["client.ipAddress", "client ip address"],
    "country": ["client.geographicalContext.country", "client geographical context country"],
    "asn": ["securityContext.asNumber"],
    "is_proxy": ["securityContext.isProxy"],
    "privilege": ["debugContext.debugData.privilegeGranted"],
    "targets": ListField("target", TARGET),
    "first_target": ["target0 display name"],
}
ECS_FIELDS: Fields = {
    "id": ["okta.uuid", "event.id"],
    "operation": ["okta.event_type", "event.action"],
    "user": ["okta.actor.alternate_id", "user.email", "user.name"],
    "actor_id": ["okta.actor.id"],
    "actor_type": ["okta.actor.type"],
    "result": ["okta.outcome.result", "event.outcome"],
    "reason": ["okta.outcome.reason", "event.reason"],
    "address": ["okta.client.ip", "client.ip", "source.ip"],
    "country": ["client.geo.country_name", "client.geo.country_iso_code", "source.geo.country_iso_code"],
    "privilege": [
        f"okta.debug_context.debug_data.{key}" for key in ("privilege_granted", "flattened.privilegeGranted")
    ],
    "targets": ListField("okta.target", pl.Struct(dict.fromkeys(("type", "alternate_id", "display_name"), pl.String))),
    "first_target": ["user.target.email", "user.target.name"],
}
OCSF_FIELDS: Fields = {
    "id": ["metadata.uid"],
    "operation": ["metadata.event_code", "unmapped.eventType", "api.operation"],
    "user": ["actor.user.email_addr", "actor.user.name", "user.email_addr", "user.name"],
    "actor_id": ["actor.user.uid"],
    "actor_type": ["actor.user.type"],
    "result": ["unmapped.outcome.result", "status"],
    "status_id": ["status_id"],
    "reason": ["status_detail", "unmapped.outcome.reason"],
    "address": ["src_endpoint.ip"],
    "country": ["src_endpoint.location.country"],
    "privilege": ["unmapped.debugContext.debugData.privilegeGranted"],
    "targets": ListField("unmapped.target", TARGET),
    "first_target": ["service.name", "user.email_addr", "group.name"],
}
EVENT_TYPES: EventTypes = {
    "logon": "user.session.start, user.authentication.sso",
    "logoff": "user.session.end, user.authentication.slo, user.authentication.universal_logout",
    "cloud grant": "user.account.privilege.grant, group.privilege.grant, iam.resourceset.bindings.add",
}
AUTHENTICATION_STEP = r"^user\.authentication\.(?:auth|verify)"
AUTOMATIC_OPERATION = (
    r"^(?:policy\.(?:evaluate|auth_reevaluate|continuous_access|entity_risk)|app\.oauth2\.(?:as\.)?(?:authorize|token)"
    r"|system\.(?:push|sms|email|voice)|security\.(?:threat\.detected|request|session|attack|breached)"
    r"|user\.(?:risk|session\.context|session\.expire|account\.lock))"
)
DENIED_RESULTS = "FAILURE, DENY, RATE_LIMIT, UNANSWERED"
# The action did not complete, but Okta rejected nothing.
INCOMPLETE_RESULTS = "CHALLENGE, ABANDONED, SKIPPED, DEFERRED, SCHEDULED, UNKNOWN"


def _parse_records(records: pl.LazyFrame) -> pl.LazyFrame:
    operation = col("operation")
    event_type = col("event_type")
    targets = col("targets")
    is_step = has_match(operation, AUTHENTICATION_STEP)
    is_denied = is_one_of(col("result"), DENIED_RESULTS)
    is_incomplete = is_one_of(col("result"), INCOMPLETE_RESULTS)
    application = pl.coalesce(
        find_list_value(targets, "type", ["AppInstance"], "displayName"),
        keep_where(operation == "user.authentication.sso", col("first_target")),
        pl.lit("Okta"),
    )
    grantee = pl.coalesce(
        find_list_value(targets, "type", ["User"], "alternateId"),
        find_list_value(targets, "type", ["UserGroup"], "displayName"),
        "first_target",
    )
    records = records.with_columns(
        event_type=select_first_label((is_step, "logon")).fill_null(
            lookup_event_type(operation, EVENT_TYPES, "cloud use")
        )
    )
    return records.with_columns(
        is_non_human=~is_one_of(col("actor_type").fill_null("User"), "User")
        | is_one_of(col("user").fill_null("unknown"), "unknown")
        | is_one_of(col("actor_id"), "unknown")
        | is_unknown_account(keep_where(is_denied, col("reason"))),
        is_failure=is_denied | is_incomplete,
        background=(is_step & ~is_denied) | is_incomplete | has_match(operation, AUTOMATIC_OPERATION),
        is_relay=col("asn").is_in(RELAY_ASNS) | is_one_of(col("is_proxy"), "true"),
        application=application,
        target=pl.coalesce(
            keep_where(event_type == "cloud use", operation),
            keep_where(event_type == "cloud grant", format_grant(pl.coalesce("privilege", operation), grantee)),
        ),
    )


def _parse_ecs_records(records: pl.LazyFrame) -> pl.LazyFrame:
    return _parse_records(
        records.with_columns(col("targets").list.eval(pl.element().struct.rename_fields(TARGET_KEYS)))
    )


def _parse_ocsf_records(records: pl.LazyFrame) -> pl.LazyFrame:
    result = pl.coalesce("result", select_first_label((col("status_id") == "2", "FAILURE")))
    return _parse_records(records.with_columns(result=result))


SIGNATURES = [
    ("eventType", "published", "actor"),
    ("eventType", "published", "actor.type"),
    ("event type", "actor alternate id", "uuid"),
]
SCHEMA_MAPPINGS = [
    SchemaMapping("ecs", r"^okta(?:\.system)?$", ECS_FIELDS, ["okta.event_type"], _parse_ecs_records),
    SchemaMapping("ocsf", r"(?i)\bokta\b", OCSF_FIELDS, parse_records=_parse_ocsf_records),
]
PARSERS = (
    LogParser(
        "Okta System Log",
        "okta",
        VERSION,
        SIGNATURES,
        FIELDS,
        _parse_records,
        in_utc=True,
        schema_mappings=SCHEMA_MAPPINGS,
    ),
)
