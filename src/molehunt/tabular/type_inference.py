"""Type inference for a table's cells: each column becomes numbers, timestamps or text, with null for missing values."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from molehunt.core.errors import MolehuntError
from molehunt.core.settings import DateOrder
from molehunt.formats.dates import TIME, TIMESTAMP_PATTERN, infer_date_format
from molehunt.formats.table_reader import Table
from molehunt.tabular.categories import build_category_key, fold_text

MISSING_MARKERS = ["", "na", "n/a", "#n/a", "nan", "null", "nat", "<na>", "?", "-"]
# These mean "missing" only in a column of numbers or dates; elsewhere they are categories.
NUMERIC_MISSING_MARKERS = ["none", "missing", "unknown", ".", "--", "#div/0!", "#value!", "#num!", "#ref!"]
# A column in which this fraction of cells parses, with this many distinct values, is not categorical.
MIN_PARSED_FRACTION = 0.95
MIN_DISTINCT_PARSED = 20
DATE_SAMPLE_SIZE = 100

UNIT_PATTERN = r"[$€£¥₹%]|^(?:usd|eur|gbp|chf)|(?:usd|eur|gbp|chf)$"
# The minus sign and the full-width forms. NFKC is not used, because it would turn 10² into 102.
ASCII_EQUIVALENTS = {"\u2212": "-"} | {chr(ord(character) + 0xFEE0): character for character in "0123456789.,+-"}
NUMBER_PATTERNS = {  # by decimal mark
    ".": r"^[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$|^[+-]?inf(?:inity)?$",
    ",": r"^[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?|,\d+)(?:e[+-]?\d+)?$",
}


def parse_columns(table: Table, columns: Iterable[str], date_order: DateOrder | None = None) -> pl.DataFrame:
    """Return `columns` as Float64, Datetime or String.

    Text values with the same `build_category_key` are replaced by the most frequent of them.
    """
    raw_columns = {name: table.cells.get_column(name).alias("text") for name in columns}
    text_columns = {
        name: _TextColumn(table, name, _count_distinct_cells(cells))
        for name, cells in raw_columns.items()
        if cells.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean)
    }
    # A column with an unambiguous decimal mark decides for the ambiguous columns.
    marks = {name: column.find_decimal_marks() for name, column in text_columns.items()}
    proven_marks = {next(iter(candidates)) for candidates in marks.values() if len(candidates) == 1}
    values = {}
    for name, cells in raw_columns.items():
        if column := text_columns.get(name):
            parsed = column.parse_values(marks[name] & proven_marks or marks[name], date_order)
            cells = cells.cast(pl.String)
            cells = cells.replace_strict(column.distinct["text"], parsed, default=None, return_dtype=parsed.dtype)
        elif cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
            raise MolehuntError(f"the column {name} holds {cells.dtype}. Leave it out with --ignore.", table.name)
        values[name] = _normalize_dtype(cells)
    return pl.DataFrame(values)


def _normalize_dtype(cells: pl.Series) -> pl.Series:
    if cells.dtype in (pl.Date, pl.Datetime):
        return cells.cast(TIME)
    if cells.dtype == pl.String:
        return cells
    numbers = (cells.to_physical() if cells.dtype.is_temporal() else cells).cast(pl.Float64)
    return numbers.scatter((~numbers.is_finite()).arg_true(), None)


def _count_distinct_cells(cells: pl.Series) -> pl.DataFrame:
    """Return one row per distinct non-missing cell, most frequent first, so that each is parsed once.

    Columns: text, row_count, first_index, folded (see `fold_text`) and digits (without units and grouping spaces).
    """
    groups = cells.cast(pl.String).to_frame().lazy().with_row_index().group_by("text")
    distinct = groups.agg(row_count=pl.len(), first_index=pl.col("index").min())
    distinct = distinct.sort("row_count", "first_index", descending=[True, False])
    distinct = distinct.with_columns(folded=fold_text(pl.col("text")))
    folded = pl.col("folded")
    digits = folded.str.replace_all(rf"{UNIT_PATTERN}|[\s'\u2019]", "").str.replace_many(ASCII_EQUIVALENTS)
    has_invalid_grouping = folded.str.contains(r"\d[\s'\u2019]+(?:\d{1,2}|\d{4,})(?:\D|$)")  # "1 2" is not 12
    digits = pl.when(~has_invalid_grouping).then(digits.str.replace(r"^\((.*)\)$", "-$1"))
    return distinct.filter(~folded.is_in(MISSING_MARKERS)).with_columns(digits=digits).collect()


@dataclass(frozen=True)
class _TextColumn:
    """A text column of `table`. Each parse method returns one value per row of `distinct`."""

    table: Table
    name: str
    distinct: pl.DataFrame

    def find_decimal_marks(self) -> set[str]:
        """Return the decimal marks under which most cells are numbers; empty if no cell is a number."""
        counts = {
            mark: self.distinct.filter(pl.col("digits").str.contains(pattern))["row_count"].sum()
            for mark, pattern in NUMBER_PATTERNS.items()
        }
        return {mark for mark, count in counts.items() if count == max(counts.values()) > 0}

    def parse_values(self, marks: set[str], date_order: DateOrder | None) -> pl.Series:
        if (numbers := self._try_parse_numbers(marks)) is not None:
            return numbers
        if (timestamps := self._try_parse_dates(date_order)) is not None:
            return timestamps
        text = pl.col("text")
        return self.distinct.select(text.first().over(build_category_key(text)).str.strip_chars()).to_series()

    def _try_parse_numbers(self, marks: set[str]) -> pl.Series | None:
        digits = self.distinct["digits"]
        is_zero_padded = self.distinct["folded"].str.contains(r"^0\d+$").any() and (digits.str.len_chars() > 2).any()
        if not marks or is_zero_padded:  # codes such as 007 are categories
            return None
        with_point = digits.str.replace_all(",", "").cast(pl.Float64, strict=False)
        with_comma = digits.str.replace_all(r"\.", "").str.replace(",", ".").cast(pl.Float64, strict=False)
        numbers = with_point if "." in marks else with_comma
        is_number = digits.str.contains(NUMBER_PATTERNS["." if "." in marks else ","]).fill_null(False)
        numbers = numbers.zip_with(is_number, numbers.clear(1))
        if not self._check_parsed(numbers, "number"):
            return None
        # Programs that write a decimal comma use a semicolon as the separator.
        separator = self.table.separator
        ambiguous = self.distinct.filter(with_point != with_comma, digits.str.contains(",") | (separator == ";"))
        if len(marks) == 2 and separator != "," and ambiguous.height:
            cause = "may have decimals or thousands. Save the table with no thousands marks."
            raise self._build_error(ambiguous, cause)
        return numbers

    def _try_parse_dates(self, date_order: DateOrder | None) -> pl.Series | None:
        sample = self.distinct["folded"].head(DATE_SAMPLE_SIZE)
        if not 2 * sample.str.contains(TIMESTAMP_PATTERN).sum() >= len(sample) > 0:
            return None
        texts = self.distinct["text"]
        dates = pl.DataFrame({"line": self.table.lines.gather(self.distinct["first_index"]), "text": texts})
        timestamps = infer_date_format([dates], self.table.name, date_order).parse_datetimes(texts)
        return timestamps if self._check_parsed(timestamps, "date") else None

    def _check_parsed(self, parsed: pl.Series, type_name: str) -> bool:
        """Return whether every non-missing cell was parsed. Raise if only a few were not, as those are typos."""
        unparsed = self.distinct.filter(parsed.is_null() & ~self.distinct["folded"].is_in(NUMERIC_MISSING_MARKERS))
        max_typo_count = (1 - MIN_PARSED_FRACTION) * float(self.distinct["row_count"].sum())
        if parsed.count() > MIN_DISTINCT_PARSED and 0 < unparsed["row_count"].sum() <= max_typo_count:
            cause = f"is not a {type_name}, as the other cells are. Correct it, or use --ignore when training."
            raise self._build_error(unparsed, cause)
        return unparsed.is_empty() and parsed.count() > 0

    def _build_error(self, invalid_cells: pl.DataFrame, cause: str) -> MolehuntError:
        text, row_index = invalid_cells.sort("first_index").select("text", "first_index").row(0)
        message = f"{text.strip()[:40]!r} in {self.name} {cause}"
        return MolehuntError(message, self.table.name, self.table.lines[row_index])
