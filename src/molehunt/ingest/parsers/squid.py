"""Squid's access.log, in its native, common or combined format."""

from urllib.parse import unquote

import polars as pl
from polars import col

from molehunt.ingest.parsers.base import LogParser, SchemaMapping
from molehunt.ingest.parsers.expressions import has_match, join_parts, keep_where
from molehunt.ingest.parsers.web_requests import classify_request, is_denied_request, is_page_asset

VERSION = 2
NATIVE_FIELDS = ("duration", "address", "result", "response_bytes", "method", "url", "user", "peer", "response_type")
NATIVE_LINE = r"\d{9,10}\.\d+ +-?\d+ \S+ [A-Z_]+/\d+ \d+ \S+ \S+ "
COMMON_LINE = (
    r"^(?P<address>\S+) \S+ (?P<user>\S+) \[(?P<day>[^:\]]+):(?P<time_of_day>[^\]]+)\] "
    r'"(?P<method>\S+) (?P<url>\S+)[^"]*" (?P<status>\d+) (?P<response_bytes>\S+) .*?(?P<result>[A-Z_]+):[A-Z_]+'
)
ECS_FIELDS = {
    "address": ["source.ip"],
    "user": ["source.user.name", "user.name"],
    "method": ["http.request.method"],
    "url": ["url.original", "url.full", "url.domain"],
    "result": ["squid.result_code"],
    "status": ["squid.status_code", "http.response.status_code"],
    "response_bytes": ["destination.bytes", "http.response.bytes"],
    "response_type": ["squid.content_type", "http.response.mime_type"],
}


def _parse_native_lines(lines: pl.LazyFrame) -> pl.LazyFrame:
    # Only the second field, the duration, is padded.
    parts = col("parts").struct
    fields = parts[1].str.strip_chars_start().str.split_exact(" ", len(NATIVE_FIELDS) - 1)
    records = lines.with_columns(parts=col("text").str.splitn(" ", 2))
    records = records.with_columns(time=parts[0], parts=fields.struct.rename_fields(NATIVE_FIELDS)).unnest("parts")
    # A line in a custom format has its result in another field, and is reported as invalid.
    time = keep_where(col("user").is_not_null() & col("result").str.contains("/", literal=True), col("time"))
    return _parse_requests(records.with_columns(time=time, status=col("result").str.tail(3)))


def _parse_common_lines(lines: pl.LazyFrame) -> pl.LazyFrame:
    records = lines.with_columns(col("text").str.extract_groups(COMMON_LINE)).unnest("text")
    time = join_parts("day", "time_of_day", separator=" ")
    return _parse_requests(records.with_columns(time=time, response_type=pl.lit(None, pl.String)))


def _parse_requests(records: pl.LazyFrame) -> pl.LazyFrame:
    # Squid logs the size of the response only.
    event_type = classify_request(col("method"), pl.lit(None, pl.String), col("response_type"), col("status"))
    records = records.with_columns(
        event_type=keep_where(~col("url").str.starts_with("error:"), event_type),
        user=col("user").str.replace_many(["%5c", "%5C", "%40", "%20"], ["\\", "\\", "@", " "]),
    )
    # Other escapes are rare, so Python decodes them.
    decoded_user = keep_where(col("user").str.contains("%", literal=True), col("user")).map_elements(unquote, pl.String)
    return records.with_columns(
        user=pl.coalesce(decoded_user, "user"),
        is_failure=has_match(col("result"), "DENIED") | is_denied_request(col("status")),
        background=is_page_asset(col("response_type")),
        size=keep_where(col("event_type") == "web download", col("response_bytes")),
    )


ECS_MAPPING = SchemaMapping("ecs", r"^squid\b", ECS_FIELDS, ECS_FIELDS["result"], _parse_requests)
PARSERS = (
    LogParser("Squid", "squid", VERSION, [], {}, _parse_native_lines, in_utc=True, line_pattern=NATIVE_LINE),
    LogParser(
        "Squid", "squid", VERSION, [], {}, _parse_common_lines, line_pattern=COMMON_LINE, schema_mappings=[ECS_MAPPING]
    ),
)
