import html
import unicodedata
from urllib.parse import quote

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from molehunt.privacy.name_keys import build_keys
from molehunt.privacy.name_matcher import NameIndex, NameMatcher
from molehunt.privacy.normalization import NormalizedText, Replacement, apply_replacements

NAMES = ["Ann Lee", "Jörg Müller", "Søren Åberg", "Łukasz Żółć", "Seán O'Brien", "Андрей Соколов", "Nguyễn Thảo"]
ENCODINGS = [
    str,
    str.upper,
    str.lower,
    quote,
    lambda text: quote(quote(text)),
    lambda text: unicodedata.normalize("NFD", text),
    lambda text: quote(unicodedata.normalize("NFD", text)),
    lambda text: html.escape(text).encode("ascii", "xmlcharrefreplace").decode(),
]


def create_matcher(name, account="u4711"):
    return NameMatcher(NameIndex.from_keys(build_keys([account], [name])))


def mask_text(matcher, text):
    matches = matcher.find_matches(NormalizedText(text))
    return apply_replacements(text, (Replacement(match.start, match.end, "*") for match in matches))


@settings(max_examples=300)
@given(
    name=st.sampled_from(NAMES),
    is_reversed=st.booleans(),
    separator=st.sampled_from(["", " ", ".", "_", "+", ", ", "_x0020_", "\u200b"]),
    encode=st.sampled_from(ENCODINGS),
    prefix=st.sampled_from(["", "C:\\Ünterlagen\\", "50%25%20", "2024"]),
    suffix=st.sampled_from(["", ".docx", "2024", "%20Review"]),
)
def test_exactly_the_name_is_matched_in_any_encoding(name, is_reversed, separator, encode, prefix, suffix):
    words = name.split()[:: -1 if is_reversed else 1]
    text = prefix + encode(separator.join(words)) + suffix
    matcher = create_matcher(name)
    assert mask_text(matcher, text) == f"{prefix}*{suffix}"
    assert matcher.select_candidates(pl.Series([text, "report"])).to_list() == [text]


@given(st.text("%C3B6_x&#;ö\u0308ßİ王 annLee", max_size=30))
def test_the_prefilter_passes_every_text_that_has_a_match(text):
    matcher = create_matcher("Ann Lee")
    assert matcher.select_candidates(pl.Series([text])).len() or mask_text(matcher, text) == text


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("Ann Lee", "AnnLeeReview annlee2024 ANNLEEREVIEW", "*Review *2024 *REVIEW"),
        ("Ann Lee", "annual fleet planning", "annual fleet planning"),
        ("Joerg Mueller", "Müller, Muller and Jörg", "*, * and *"),
        ("Søren Åberg", "Soeren Aaberg, Soren Aberg", "*, *"),
        ("Anna Weiß", "Weiss", "*"),
        ("Андрей Соколов", "Andrey Sokolov, Andrei Sokolov", "*, *"),
        ("王伟", "王伟的文件", "*的文件"),
        ("Mary-Jane Smith", "MaryJane Smith, mary_smith", "*, *"),
        ("Ann Price", "at a price, said A. Price", "at a price, said A. *"),
        ("Sam Hall", "We shall meet in the hall", "We shall meet in the hall"),
        ("Li Wu", "Wu, in a3li9x", "*, in a3li9x"),
        ("Ann Lee", "PC-U4711 and xu4711y", "PC-* and x*y"),
    ],
)
def test_names_are_matched_and_other_words_are_not(name, text, expected):
    assert mask_text(create_matcher(name), text) == expected


def test_an_account_that_is_a_common_word_matches_only_as_a_path_segment():
    assert mask_text(create_matcher("", "mark"), "/srv/mark/mark scheme.doc") == "/srv/*/mark scheme.doc"
