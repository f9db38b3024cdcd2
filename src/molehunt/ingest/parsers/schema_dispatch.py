"""Routes each ECS or OCSF record to its vendor's parser, so that a record gives one event in every schema."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import polars as pl
from polars import col

from molehunt.formats.blocks import LINE, PARSE_ERROR
from molehunt.formats.records import ListField
from molehunt.ingest.parsers.base import OUTPUT_COLUMNS, LogParser, RecordParser, SchemaMapping
from molehunt.ingest.parsers.expressions import has_match

type Route = tuple[LogParser, SchemaMapping]

ROUTE_INDEX = "#route"


def add_vendor_routes(parser: LogParser, vendor_parsers: Sequence[LogParser]) -> LogParser:
    """Return `parser` extended by the `vendor_parsers` that have a mapping for its schema, if there are any."""
    routes = [
        (vendor, mapping)
        for vendor in vendor_parsers
        for mapping in vendor.schema_mappings
        if mapping.schema == parser.key
    ]
    if not routes:
        return parser
    return replace(
        parser,
        version=parser.version + sum(vendor.version for vendor, _ in routes),
        fields={**parser.fields, **dict(field for _, mapping in routes for field in _iter_path_fields(mapping))},
        parse_records=partial(_dispatch_records, parser.parse_records, routes),
    )


def _get_column_name(path: str) -> str:
    """Each path is read once, into a column whose name no parser uses."""
    return f"/{path}"


def _iter_path_fields(mapping: SchemaMapping) -> Iterator[tuple[str, Sequence[str] | ListField]]:
    for field in (*mapping.fields.values(), mapping.marker_paths):
        if isinstance(field, ListField):
            yield _get_column_name(field.path), field
        else:
            yield from ((_get_column_name(path), [path]) for path in field)


def _dispatch_records(parse_generic: RecordParser, routes: Sequence[Route], records: pl.LazyFrame) -> pl.LazyFrame:
    route_index = pl.coalesce(pl.when(_is_routed(mapping)).then(index) for index, (_, mapping) in enumerate(routes))
    table = records.with_columns(route_index.alias(ROUTE_INDEX)).collect()
    results = []
    for index in table[ROUTE_INDEX].unique().to_list() or [None]:
        part = table.lazy().filter(col(ROUTE_INDEX).eq_missing(index))
        result = parse_generic(part) if index is None else _parse_as_vendor(part, *routes[index])
        names = result.collect_schema().names()
        results.append(result.select(LINE, PARSE_ERROR, *(name for name in OUTPUT_COLUMNS if name in names)))
    return pl.concat(results, how="diagonal_relaxed").sort(LINE, maintain_order=True)


def _is_routed(mapping: SchemaMapping) -> pl.Expr:
    has_markers = (col(_get_column_name(path)).is_not_null() for path in mapping.marker_paths)
    is_from_vendor = pl.any_horizontal(has_match(col("origin"), mapping.origin_pattern), *has_markers)
    # Without the vendor's name for the operation, only the schema's own classification says what happened.
    if isinstance(paths := mapping.fields.get("operation"), list):
        return is_from_vendor & pl.coalesce(map(_get_column_name, paths)).is_not_null()
    return is_from_vendor


def _parse_as_vendor(records: pl.LazyFrame, vendor: LogParser, mapping: SchemaMapping) -> pl.LazyFrame:
    columns = {
        name: pl.lit(None, pl.List(field.item) if isinstance(field, ListField) else pl.String)
        for name, field in vendor.fields.items()
    }
    columns["time"] = col("time")
    for name, field in mapping.fields.items():
        if paths := [field.path] if isinstance(field, ListField) else field:
            columns[name] = pl.coalesce(map(_get_column_name, paths))
    parse_records = mapping.parse_records or vendor.parse_records
    return parse_records(records.select(LINE, PARSE_ERROR, "source", **columns))
