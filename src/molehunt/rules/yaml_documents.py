"""Reads the YAML documents of a rule file, with the line of each key."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from molehunt.core.errors import MolehuntError

MAX_NESTING = 32
MAX_ALIAS_NODES = 100_000


@dataclass(frozen=True)
class Document:
    file_name: str
    content: Any
    node: yaml.Node

    def find_line(self, *keys: str | int) -> int:
        """Return the line of the deepest of the nested `keys` that the document has."""
        node = self.node
        line = node.start_mark.line
        for key in keys:
            if isinstance(node, yaml.MappingNode):
                pairs = [pair for pair in node.value if pair[0].value == key]
            else:
                pairs = [(item, item) for index, item in enumerate(node.value) if index == key]
            if not pairs:
                break
            line = pairs[0][0].start_mark.line
            node = pairs[0][1]
        return line + 1

    def build_error(self, cause: str, *keys: str | int) -> MolehuntError:
        return MolehuntError(f"the rule is invalid: {cause.rstrip('.')}.", self.file_name, self.find_line(*keys))


def iter_documents(file_name: str, text: str) -> Iterator[Document]:
    """Yield the non-empty documents. The safe loader constructs no object, so a file can run no code."""
    loader = yaml.CSafeLoader(text)
    line = None
    try:
        _check_size(file_name, text)
        while loader.check_node():
            if node := loader.get_node():
                line = node.start_mark.line + 1
                if (content := loader.construct_document(node)) is not None:
                    yield Document(file_name, content, node)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else line
        raise MolehuntError(f"is not valid YAML: {error.problem}.", file_name, line) from error
    except (yaml.YAMLError, ValueError) as error:  # a control character, or a date that does not exist
        raise MolehuntError(f"is not valid YAML: {str(error).splitlines()[0]}.", file_name, line or 1) from error


def _check_size(file_name: str, text: str) -> None:
    """Refuse deep nesting, and aliases that multiply a document, before either is built."""
    sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    node_count = 0
    alias_node_count = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, node_count))
            sizes[event.anchor] = MAX_ALIAS_NODES + 1  # an alias inside its own anchor never ends
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            sizes[anchor] = node_count - start
        elif isinstance(event, yaml.AliasEvent):
            node_count += sizes.get(event.anchor, 1)
            alias_node_count += sizes.get(event.anchor, 1)
        node_count += 1
        if len(open_collections) > MAX_NESTING or alias_node_count > MAX_ALIAS_NODES:
            cause = f"nests deeper than {MAX_NESTING} levels, or its aliases repeat over {MAX_ALIAS_NODES:,} values."
            raise MolehuntError(cause, file_name, event.start_mark.line + 1 if event.start_mark else None)
