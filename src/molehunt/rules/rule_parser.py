"""Builds a rule from its YAML document, without pySigma, so that logs which no rule applies to never import it."""

import math
import re
from collections.abc import Mapping
from typing import Any, cast, get_args

from pydantic import ValidationError

from molehunt.core.event_schema import EVENT_KINDS, EventKind
from molehunt.rules.log_sources import NORMALIZED_PRODUCT, LogSource, find_log_source
from molehunt.rules.rule import Correlation, Level, Presentation, Rule, UnsupportedRuleError
from molehunt.rules.yaml_documents import Document

TECHNIQUE_TAG = re.compile(r"attack\.(t\d{4}(?:\.\d{3})?)", re.IGNORECASE)
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "M": 2_629_746, "y": 31_556_952}
MAX_TIMESPAN_SECONDS = 10 * UNIT_SECONDS["y"]
CORRELATION_TYPES = ("event_count", "value_count", "value_sum", "value_avg", "temporal", "temporal_ordered")
# What a reason shows for a rule with no template of its own. Not the machine: only events show it under a pseudonym.
DEFAULT_FIELDS = {"subject": ("molehunt.target", "molehunt.application", "molehunt.action")}


def get_rule_name(content: Mapping[str, Any]) -> str:
    return str(content.get("name") or content.get("id") or content.get("title"))


def get_base_references(content: Mapping[str, Any]) -> list[str]:
    """Return the names or ids of the rules that a correlation refers to."""
    references = content["correlation"]["rules"]
    return [references] if isinstance(references, str) else [str(reference) for reference in references]


def parse_rule(document: Document, rules_by_reference: Mapping[str, Rule], *, is_builtin: bool) -> Rule:
    """`rules_by_reference` has the rules that a correlation can refer to, by name and by id."""
    content = document.content
    level = str(content.get("level") or "medium").lower()
    if level not in get_args(Level):
        raise document.build_error(f"level is {level!r}, which is none of {', '.join(get_args(Level))}", "level")
    tags = (TECHNIQUE_TAG.fullmatch(str(tag)) for tag in content.get("tags") or ())
    is_correlation = "correlation" in content
    log_source, event_kinds = (None, ()) if is_correlation else parse_log_source(document)
    return Rule(
        name=get_rule_name(content),
        title=" ".join(content["title"].split()),
        level=cast(Level, level),
        technique=next((tag[1].upper() for tag in tags if tag), None),
        presentation=_parse_presentation(document),
        document=content,
        is_builtin=is_builtin,
        log_source=log_source,
        event_kinds=event_kinds,
        correlation=_parse_correlation(document, rules_by_reference) if is_correlation else None,
    )


def parse_log_source(document: Document) -> tuple[LogSource | None, tuple[EventKind, ...]]:
    """Return the source of the raw records that the rule matches, or else the kinds of events that it matches."""
    attributes = document.content.get("logsource")
    if not isinstance(attributes, dict) or not attributes:
        raise document.build_error("logsource must name a product", "logsource")
    product, service, category = (str(attributes.get(key) or "").lower() for key in ("product", "service", "category"))
    if product == NORMALIZED_PRODUCT:
        if kinds := tuple(kind for kind in EVENT_KINDS if category in ("", kind)):
            return None, kinds
        raise document.build_error(f"category must be one of {', '.join(EVENT_KINDS)}", "logsource", "category")
    if log_source := find_log_source(product, service):
        return log_source, ()
    name = "/".join(filter(None, (product, service, category)))
    raise UnsupportedRuleError(f"Molehunt does not match rules against the log source {name}")


def _parse_presentation(document: Document) -> Presentation:
    try:
        presentation = Presentation.model_validate(document.content.get("molehunt") or {})
    except ValidationError as error:
        detail = error.errors()[0]
        location = ".".join(map(str, ("molehunt", *detail["loc"])))
        raise document.build_error(f"{location}: {detail['msg']}", "molehunt", *detail["loc"]) from error
    if presentation.reason:
        return presentation
    title = " ".join(document.content["title"].split()).replace("{", "{{").replace("}", "}}")
    count = "with a count of {value}" if "correlation" in document.content else "{times}"
    reason = f'matched the rule "{title}" {count} ({{subject}})'
    return presentation.model_copy(update={"reason": reason, "fields": DEFAULT_FIELDS | presentation.fields})


def _parse_correlation(document: Document, rules_by_reference: Mapping[str, Rule]) -> Correlation:
    correlation = document.content["correlation"]
    correlation_type = correlation["type"].lower()
    if correlation_type not in CORRELATION_TYPES:
        raise UnsupportedRuleError(f"correlations of the type {correlation_type} are not supported")
    references = get_base_references(document.content)
    if unknown := [reference for reference in references if reference not in rules_by_reference]:
        raise document.build_error(f"no rule has the name or id {unknown[0]!r}", "correlation", "rules")
    rules = [rules_by_reference[reference] for reference in references]
    condition = correlation.get("condition") or {"gte": len(set(rules))}
    if not rules or not condition.keys() & {"gt", "gte", "eq"}:
        raise UnsupportedRuleError("a correlation needs rules, and a condition with gt, gte or eq")

    def resolve_paths(rule: Rule, names: str | list[str] | None) -> tuple[str, ...]:
        aliases = correlation.get("aliases") or {}
        keys = (rule.name, rule.document.get("id"))
        return tuple(
            str(next((path for key, path in aliases.get(name, {}).items() if key in keys), name))
            for name in ([names] if isinstance(names, str) else names or ())
        )

    timespan = correlation["timespan"]
    min_value = math.nextafter(float(condition["gt"]), math.inf) if "gt" in condition else -math.inf
    return Correlation(
        type=correlation_type,
        rule_names=tuple(rule.name for rule in rules),
        timespan_seconds=min(int(timespan[:-1]) * UNIT_SECONDS[timespan[-1]], MAX_TIMESPAN_SECONDS),
        min_value=float(condition.get("gte", condition.get("eq", min_value))),
        max_value=float(condition.get("eq", condition.get("lte", math.inf))),
        group_paths={rule.name: resolve_paths(rule, correlation.get("group-by")) for rule in rules},
        value_paths={rule.name: resolve_paths(rule, condition.get("field")) for rule in rules},
        generates_signals=bool(correlation.get("generate") or document.content.get("generate")),
    )
