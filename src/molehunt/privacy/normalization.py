"""Text normalisation for name matching, with a mapping back to offsets in the original text."""

import html
import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from anyascii import anyascii

MAX_DECODING_PASSES = 3  # a URL inside another URL's query is percent-encoded twice
ESCAPE_SEQUENCE = re.compile(
    r"(?P<percent>%[cd][\da-f]%[89ab][\da-f]|%e[\da-f](?:%[89ab][\da-f]){2}|%f[0-4](?:%[89ab][\da-f]){3}|%[\da-f]{2})"
    r"|_x(?P<sharepoint>[\da-f]{4})_|&#?\w{2,8};",
    re.IGNORECASE | re.ASCII,
)


class Replacement(NamedTuple):
    """`text` replaces the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


class _FoldingTable(dict[int, str]):
    """A `str.translate` table that is filled on demand."""

    def __missing__(self, code_point: int) -> str:
        character = chr(code_point)
        if unicodedata.category(character) in ("Mn", "Mc", "Me", "Cf"):  # combining marks and invisible characters
            folded = ""
        elif character.isalnum():
            base_characters = filter(str.isalnum, unicodedata.normalize("NFKD", character))
            folded = "".join(filter(str.isalnum, anyascii("".join(base_characters)))).lower()
        else:
            folded = " "
        self[code_point] = folded
        return folded


_FOLDING_TABLE = _FoldingTable()


def fold_words(text: str) -> list[str]:
    """Return the words of `text`, transliterated to lower-case ASCII letters and digits."""
    return text.translate(_FOLDING_TABLE).split()


class NormalizedText:
    """Two views of `original`.

    `decoded` has percent-encoding, SharePoint's `_x0020_` escapes and HTML entities decoded. `folded` is
    `fold_words(decoded)`, joined by single spaces.
    """

    def __init__(self, original: str) -> None:
        self.decoded = original
        self._original_offsets: list[int] | range = range(len(original) + 1)
        for _ in range(MAX_DECODING_PASSES):
            if not ESCAPE_SEQUENCE.search(self.decoded):
                break
            self._decode_escapes()
        self.folded = " ".join(fold_words(self.decoded))

    def get_original_span(self, start: int, end: int) -> tuple[int, int]:
        """Convert a span of `decoded` to a span of the original text."""
        return self._original_offsets[start], self._original_offsets[end]

    def get_decoded_span(self, start: int, end: int) -> tuple[int, int]:
        """Convert a span of `folded` to a span of `decoded`, including trailing combining marks."""
        decoded_end = self._decoded_offsets[end - 1] + 1
        while decoded_end < len(self.decoded) and unicodedata.category(self.decoded[decoded_end]).startswith("M"):
            decoded_end += 1
        return self._decoded_offsets[start], decoded_end

    def is_word_boundary(self, index: int) -> bool:
        return index in (0, len(self.folded)) or " " in self.folded[index - 1 : index + 1]

    def is_token_boundary(self, index: int) -> bool:
        """Return whether a word, a camel-case component, a number or an ideograph starts at `index` of `folded`."""
        if self.is_word_boundary(index):
            return True
        previous_offset, offset = self._decoded_offsets[index - 1 : index + 1]
        previous, current = self.decoded[previous_offset], self.decoded[offset]
        following = self.decoded[offset + 1 : offset + 2]
        return previous_offset != offset and (
            previous.isdigit() != current.isdigit()
            or (current.isupper() and (not previous.isupper() or following.islower()))
            or "W" in map(unicodedata.east_asian_width, (previous, current))
        )

    def _decode_escapes(self) -> None:
        characters: list[str] = []
        offsets: list[int] = []
        position = 0
        for match in ESCAPE_SEQUENCE.finditer(self.decoded):
            character = _decode_escape(match)
            if len(character) == 1:
                characters += [self.decoded[position : match.start()], character]
                offsets += self._original_offsets[position : match.start() + 1]
                position = match.end()
        self.decoded = "".join(characters) + self.decoded[position:]
        self._original_offsets = [*offsets, *self._original_offsets[position:]]

    @cached_property
    def _decoded_offsets(self) -> list[int]:
        """For each character of `folded`, the offset in `decoded` of the character that produced it."""
        offsets: list[int] = []
        follows_space = True
        for offset, character in enumerate(self.decoded):
            folded = _FOLDING_TABLE[ord(character)]
            if folded and not (follows_space and folded == " "):
                offsets += [offset] * len(folded)
                follows_space = folded == " "
        return offsets


def apply_replacements(text: str, replacements: Iterable[Replacement]) -> str:
    """Apply `replacements` to `text`. Overlapping ones are merged, with the text of the leftmost and longest."""
    parts = []
    position = 0
    for start, end, new_text in sorted(replacements, key=lambda replacement: (replacement.start, -replacement.end)):
        if start >= position:
            parts += [text[position:start], new_text]
        position = max(position, end)
    return "".join(parts) + text[position:]


def _decode_escape(match: re.Match[str]) -> str:
    if match["percent"]:
        encoded = bytes.fromhex(match["percent"].replace("%", ""))
        # A single byte above 0x7F is not UTF-8. Old clients percent-encode ISO 8859-1.
        return encoded.decode("latin-1" if len(encoded) == 1 else "utf-8", "replace")
    return chr(int(match["sharepoint"], 16)) if match["sharepoint"] else html.unescape(match[0])
