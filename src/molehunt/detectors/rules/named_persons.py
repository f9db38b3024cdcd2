"""Finds the persons that grants and rule matches name, who may be in no directory and have no account in the logs."""

import re

from polars import col

from molehunt.core.event_schema import ADDRESS_SEPARATOR, EVENT_KINDS
from molehunt.core.settings import Settings
from molehunt.events.view import EventView
from molehunt.rules.loader import load_rules
from molehunt.rules.stored_matches import KEY_LENGTH, MATCHES, VALUE_SEPARATOR, extract_value, split_matches

# A distinguished name escapes a comma in a name: "CN=Brandt\, Walter,OU=Sales".
LIST_SEPARATOR = re.compile(rf"(?<!\\){VALUE_SEPARATOR}|{ADDRESS_SEPARATOR}")
COMMON_NAME = re.compile(r"(?i)CN=((?:\\.|[^,\\])+)")


def find_named_persons(view: EventView, settings: Settings) -> frozenset[str]:
    """Return the names in the rules' `person_fields`, over all stored matches, and the grantees of all grants."""
    rule_set = load_rules(settings.rules)
    paths_by_key: dict[str, set[str]] = {}
    for rule in rule_set.signal_rules:
        for name in rule.presentation.person_fields:
            for base in rule_set.get_base_rules(rule):
                paths_by_key.setdefault(base.key, set()).update(rule.presentation.fields[name])
    names = _find_grantees(view)
    for kind in EVENT_KINDS:
        if not view.store.get_part_paths([kind], view.weeks):
            continue
        stored = view.store.scan_events(kind, view.weeks).select(col(MATCHES).drop_nulls().unique())
        matches = stored.select(split_matches(col(MATCHES))).explode(MATCHES).collect()
        for (key,), rows in matches.group_by(key=col(MATCHES).str.head(KEY_LENGTH)):
            for path in paths_by_key.get(key, ()):
                for text in rows.select(extract_value(col(MATCHES), path).drop_nulls().unique()).to_series():
                    names.update(map(_extract_name, LIST_SEPARATOR.split(text)))
    return frozenset(name for name in names if "@" not in name)  # an email address always gets a pseudonym


def _find_grantees(view: EventView) -> set[str]:
    """The target of a grant is "privilege: grantee". Rules without `fields` of their own show it."""
    if not view.store.get_part_paths(["cloud"], view.weeks):
        return set()
    grants = view.store.scan_events("cloud", view.weeks).filter(action="grant")
    grantees = grants.select(col("target").str.extract(r": (.+)").drop_nulls().unique()).collect().to_series()
    return {_extract_name(grantee) for grantee in grantees if "://" not in grantee}


def _extract_name(value: str) -> str:
    """Remove the domain, organisational unit, ARN prefix or mail folder from `value`."""
    if match := COMMON_NAME.match(value):
        return match[1]
    return re.split(r"[\\/]", value.partition(":\\")[0])[-1]
