"""Makes control characters visible, so that text from logs cannot forge lines, drive a terminal or reorder a page."""

import re

# C0 and C1 controls, bidirectional controls, line and paragraph separators, invisible characters and surrogates.
# The zero-width joiner and non-joiner are allowed, because Persian, Indic scripts and emoji need them.
_UNSAFE_RANGES = (
    r"\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ud800-\udfff\ufeff\ufff9-\ufffb"
)
_UNSAFE_IN_PARAGRAPH = re.compile(f"[{_UNSAFE_RANGES}]")
_UNSAFE_IN_LINE = re.compile(rf"[{_UNSAFE_RANGES}\t\n]")


def escape_control_characters(text: str, *, keep_newlines: bool = False) -> str:
    r"""Replace each control character with its Python escape sequence, such as `\n` or `\u202e`.

    `keep_newlines` leaves line feeds and tabs as they are.
    """
    pattern = _UNSAFE_IN_PARAGRAPH if keep_newlines else _UNSAFE_IN_LINE
    return pattern.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
