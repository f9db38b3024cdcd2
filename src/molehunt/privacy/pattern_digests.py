"""Replaces an erased user's name in a stored file pattern with a digest, so that it still selects the same files."""

import hashlib
import re
from collections.abc import Iterator

from molehunt.privacy.normalization import Replacement, apply_replacements
from molehunt.privacy.redaction import REDACTED, Redactor

# The groups are the length of the replaced text, the salt and the digest.
PLACEHOLDER = re.compile(rf"<{REDACTED}:(\d+):([\da-f]{{16}}):([\da-f]{{24}})>")
LITERAL = re.compile(r"\[[^\]]*\]|([^*?/\[\]]+)")  # the group is text outside wildcards and character classes


def redact_pattern(pattern: str, redactor: Redactor) -> str:
    """Return the glob `pattern` with a PLACEHOLDER for each literal part of an erased name. It is idempotent."""
    salt = hashlib.blake2b(redactor.key, digest_size=8, person=b"file pattern").hexdigest()
    unredacted_text = PLACEHOLDER.sub(lambda match: "*" * len(match[0]), pattern)
    literal_spans = [match.span() for match in LITERAL.finditer(unredacted_text) if match[1]]

    def iter_replacements() -> Iterator[Replacement]:
        for name_start, name_end in redactor.find_name_spans(unredacted_text):
            for literal_start, literal_end in literal_spans:
                start, end = max(name_start, literal_start), min(name_end, literal_end)
                if text := pattern[start:end].lower():
                    yield Replacement(start, end, f"<{REDACTED}:{len(text)}:{salt}:{_compute_digest(salt, text)}>")

    return apply_replacements(pattern, iter_replacements())


def resolve_placeholders(pattern: str, path: str) -> str:
    """Return `pattern` with each PLACEHOLDER replaced by its text, if the lower-case `path` contains that text."""

    def find_text(match: re.Match[str]) -> str:
        length, salt, digest = int(match[1]), match[2], match[3]
        substrings = (path[start : start + length] for start in range(len(path) - length + 1))
        return next((text for text in substrings if _compute_digest(salt, text) == digest), match[0])

    return PLACEHOLDER.sub(find_text, pattern)


def _compute_digest(salt: str, text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=12, salt=salt.encode()).hexdigest()
