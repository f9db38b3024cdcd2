"""Erases users from the text of Sigma rules, without changing what the rules match for anyone else."""

import re
from collections.abc import Iterator

import yaml

from molehunt.privacy.normalization import Replacement, apply_replacements
from molehunt.privacy.redaction import REDACTED, Redactor

PROSE_KEYS = {"author", "description", "falsepositives", "references", "next_step"}
PERSON_FIELD = re.compile(
    r"(?i)user|actor|account|owner|mail|login|member|principal|subject|trustee|identity|sender|recipient|objectid"
    r"|alternateid|initiatedby|^(?:to|cc|bcc|target)$|forward|path"
)

type Span = tuple[int, int]


def redact_rule_text(text: str, redactor: Redactor) -> str:
    """Return the YAML `text` without erased users.

    A name of one word can also be a keyword, a field or an operation, such as "Grant". So it is erased only from
    comments, prose, email addresses and the values of fields that hold persons.
    """
    spans = redactor.find_name_spans(text)
    if not spans:
        return text
    syntax_spans = [
        span for node in yaml.compose_all(text, yaml.SafeLoader) for span in _iter_syntax_spans(node, set())
    ]

    def is_syntax(start: int, end: int) -> bool:
        is_word = text[start:end].isalpha() and text[end : end + 1] != "@"
        return is_word and any(first <= start < last for first, last in syntax_spans)

    return apply_replacements(text, (Replacement(*span, REDACTED) for span in spans if not is_syntax(*span)))


def _iter_syntax_spans(node: yaml.Node, visited_ids: set[int], keys: tuple[str, ...] = ()) -> Iterator[Span]:
    """Yield the spans of the scalars on which a rule's meaning depends. `keys` lead from the root to `node`."""
    if id(node) in visited_ids:  # an alias
        return
    visited_ids.add(id(node))
    if isinstance(node, yaml.MappingNode):
        # A title identifies a rule only if it has no other identifier.
        has_identifier = not keys and any(key.value in ("name", "id") for key, _ in node.value)
        for key, value in node.value:
            yield key.start_mark.index, key.end_mark.index
            if not (has_identifier and key.value == "title"):
                yield from _iter_syntax_spans(value, visited_ids, (*keys, str(key.value)))
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _iter_syntax_spans(item, visited_ids, keys)
    elif keys and keys[-1] not in PROSE_KEYS:
        is_field_value = keys[0] == "detection" and len(keys) > 2
        if not (is_field_value and PERSON_FIELD.search(keys[-1].partition("|")[0])):
            yield node.start_mark.index, node.end_mark.index
