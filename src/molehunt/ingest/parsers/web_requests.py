"""Classifies HTTP requests, for the logs that record web traffic."""

import polars as pl

from molehunt.ingest.parsers.expressions import has_match, keep_where, select_first_label

MIN_UPLOAD_BYTES = 10_000  # pages post smaller forms and telemetry all the time
DOCUMENT_TYPE = (
    r"(?i)^application/(?:zip|pdf|msword|gzip|x-(?:7z|rar|tar|gzip|zip|bzip|xz|dosexec|msdownload)"
    r"|vnd\.(?:openxml|oasis|rar|ms-excel|ms-word|ms-powerpoint))"
)
PAGE_ASSET_TYPE = r"(?i)^(?:image|font)/|css|javascript|ocsp|pkix"
DENIED_STATUSES = ["401", "403", "407"]
PROXY_CHALLENGE = "407"  # only asks for a login, and the name in the request may be no account


def classify_request(method: pl.Expr, request_bytes: pl.Expr, response_type: pl.Expr, status: pl.Expr) -> pl.Expr:
    """Return a request's event type, or null for a proxy challenge. If its size is unknown, only a PUT uploads."""
    method = method.str.to_uppercase()
    size = request_bytes.cast(pl.Int64, strict=False)
    is_large_request = method.is_in(["PUT", "POST", "PATCH"]) & (size >= MIN_UPLOAD_BYTES)
    is_upload = pl.when(size.is_null()).then(method == "PUT").otherwise(is_large_request)
    # These responses name the document's type but do not carry it.
    has_no_body = (method == "HEAD").fill_null(False) | has_match(status, "^3")
    is_download = has_match(response_type, DOCUMENT_TYPE) & ~has_no_body
    event_type = select_first_label((is_upload, "web upload"), (is_download, "web download")).fill_null("web visit")
    return keep_where(status.ne_missing(PROXY_CHALLENGE), event_type)


def is_denied_request(status: pl.Expr) -> pl.Expr:
    return status.is_in(DENIED_STATUSES).fill_null(False)


def is_page_asset(response_type: pl.Expr) -> pl.Expr:
    """Return whether a browser fetched the response for a page. An upload is deliberate whatever its response is."""
    return has_match(response_type, PAGE_ASSET_TYPE) & pl.col("event_type").eq_missing("web visit")


def select_transfer_size(request_bytes: pl.Expr, response_bytes: pl.Expr) -> pl.Expr:
    event_type = pl.col("event_type")
    return (
        pl.when(event_type == "web upload").then(request_bytes).when(event_type == "web download").then(response_bytes)
    )
