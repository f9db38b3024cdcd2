"""Keeps text from logs inert in chat and mail.

Apprise escapes plain text for HTML and Markdown, but services find mentions and links in escaped text too. So the
characters that form them are replaced, in the same way for every service.
"""

import re

from molehunt.core.control_characters import escape_control_characters
from molehunt.core.domains import is_top_level_domain

# Tags and mentions (<at>, <!channel>, @everyone), code spans, emphasis and spoilers.
LOOKALIKES = str.maketrans(
    {
        "<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}",
        ">": "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
        "@": "[at]",
        "`": "'",
        "*": "\N{ASTERISK OPERATOR}",
        "|": "\N{BROKEN BAR}",
    }
)
SUBSTITUTIONS = (
    (re.compile(r"(?i):(?=//)|(?<=\bmailto):|(?<=\btel):"), "[:]"),
    (re.compile(r"(?i)(?<=\bwww)\."), "[.]"),
    (re.compile(r"\\(?=\\)"), r"[\\]"),  # a UNC path, which mail clients link
    (re.compile(r"&(?=#?\w+;)"), "[&]"),  # a character reference
    (re.compile(r"~(?=~)"), "[~]"),
    (re.compile(r"\](?=\()"), "] "),  # a Markdown link. It is last, because the others add brackets
)
DOMAIN_DOT = re.compile(r"(?<=\w)[.\u3002\uff0e\uff61](?=(xn--[a-zA-Z\d-]+|[^\W\d_]+))")


def defang_text(text: str) -> str:
    """Return `text` as one line without markup, mentions or links: http://a.com becomes http[:]//a[.]com."""
    text = escape_control_characters(text).translate(LOOKALIKES)
    text = DOMAIN_DOT.sub(lambda match: "[.]" if is_top_level_domain(match[1]) else match[0], text)
    for pattern, replacement in SUBSTITUTIONS:
        text = pattern.sub(replacement, text)
    return text
