"""Fills in the placeholders of a rule, such as `%domain_controllers%` under the modifier `expand`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from molehunt.rules.yaml_documents import Document

type Placeholders = Mapping[str, Sequence[str]]

PLACEHOLDER = re.compile(r"(?<!\\)%([^%\s]+)%")
MODIFIER = "expand"
MAX_EXPANDED_VALUES = 100_000


def expand_placeholders(document: Document, placeholders: Placeholders) -> Document:
    """Return `document` with values for the items whose placeholders are all defined. The other items are unchanged."""
    content = document.content
    if not placeholders or not isinstance(content, dict) or not isinstance(content.get("detection"), dict):
        return document

    def expand_text(text: object) -> list[object]:
        if not isinstance(text, str):
            return [text]
        texts = [""]
        for index, part in enumerate(PLACEHOLDER.split(text)):
            values = placeholders[part] if index % 2 else [part]
            if len(texts) * len(values) > MAX_EXPANDED_VALUES:
                raise document.build_error(f"its placeholders give over {MAX_EXPANDED_VALUES:,} values", "detection")
            texts = [start + value for start in texts for value in values]
        return [*texts]

    def expand_item(key: object, value: object) -> tuple[object, object]:
        if MODIFIER not in str(key).split("|")[1:]:
            return key, expand_node(value)
        try:
            values = [item for text in (value if isinstance(value, list) else [value]) for item in expand_text(text)]
        except KeyError:
            return key, value
        return key, values

    def expand_node(node: object) -> object:
        if isinstance(node, dict):
            return dict(expand_item(*item) for item in node.items())
        return list(map(expand_node, node)) if isinstance(node, list) else node

    return replace(document, content=content | {"detection": expand_node(content["detection"])})
