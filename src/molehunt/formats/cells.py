"""Normalisation of cell text and of column names."""

import re
from collections.abc import Sequence
from functools import lru_cache

import polars as pl


def strip_cell(name: str) -> pl.Expr:
    """Return the column `name` without surrounding whitespace, and null where that leaves nothing."""
    text = pl.col(name).str.strip_chars()
    return pl.when(text != "").then(text)


def strip_cells(texts: pl.Series) -> pl.Series:
    """Apply `strip_cell` to a series, without copying one that has no padding."""
    text = pl.first()
    has_padding = texts.to_frame().select(((text < "!") | text.str.ends_with(" ")).any()).item()
    return texts.to_frame().select(strip_cell(texts.name)).to_series() if has_padding else texts


def collapse_whitespace(text: pl.Expr) -> pl.Expr:
    return text.str.replace_all(r"\s+", " ")


def normalize_label(text: pl.Expr) -> pl.Expr:
    """Apply NFKC and remove final full stops. Do not use it on numbers: 10² would become 102."""
    return text.str.normalize("NFKC").str.strip_chars_end(".")


@lru_cache(maxsize=4096)
def normalize_field_name(name: str) -> str:
    """Return `name` in lower case, with _ between words."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def normalize_header(cells: Sequence[str]) -> tuple[str, ...]:
    """Normalise each name. An empty or repeated one becomes "#" and its index."""
    names: dict[str, None] = {}
    for index, cell in enumerate(cells):
        name = normalize_field_name(cell)
        names[name if name and name not in names else f"#{index}"] = None
    return tuple(names)
