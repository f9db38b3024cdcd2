"""Locates registered domains in text. A surname in one names a company, so erasure must keep it as evidence."""

import re

from molehunt.core.domains import get_registered_domain

# A file name such as mueller.zip is also a valid host, so a host needs a context or a common top-level domain.
HOST = re.compile(
    r"(?:(?<=://)|(?<=@))[\w-]+\.[\w.-]+"
    r"|^[\w-]+\.[\w.-]+(?=/|:\d)"
    r"|(?<![\w.-])(?:www\.[\w.-]+|[\w.-]+\.(?:com|org|net)(?![\w-]))",
    re.IGNORECASE,
)


def find_domain_spans(text: str) -> list[tuple[int, int]]:
    """Return the start and end offset of the registered domain of each host in `text`."""
    return [find_registered_domain_span(text, *match.span()) for match in HOST.finditer(text)]


def find_registered_domain_span(text: str, start: int, end: int) -> tuple[int, int]:
    """Return the offsets of the registered domain of the host `text[start:end]`, or an empty span if it has no dot."""
    host = text[start:end].rstrip(".")
    end = start + len(host)
    return (end - len(get_registered_domain(host)) if "." in host else end), end
