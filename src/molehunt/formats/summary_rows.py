"""Detection of the total, subtotal and footer rows that reports and spreadsheets add to a table."""

import re

import numpy as np
import polars as pl
import polars.selectors as cs

from molehunt.core.arrays import Floats

TOTAL_WORDS = r"totals?|totale|totaal|sub-?\s?totals?|sum|summe|zwischensumme|gesamt(?:summe|ergebnis)?|somme|suma"
STATISTIC_WORDS = r"average|avg|mean|median|min(?:imum)?|max(?:imum)?|count|mittelwert|durchschnitt|moyenne"
TOTAL_LABEL = rf"(?i)^\W*(?:(?:\S+\s+){{0,3}}(?:{TOTAL_WORDS})|(?:{TOTAL_WORDS})\b.{{0,40}})\W*$"
STATISTIC_LABEL = rf"(?i)^\W*(?:{STATISTIC_WORDS})\W*$"
BARE_TOTAL_LABEL = rf"(?i)^\W*(?:grand |overall )?(?:{TOTAL_WORDS})\W*$"
FOOTER = (
    r"(?i)^\W*(?:[\d,.]+ (?:rows?|records?)\b|(?:report )?(?:generated|exported|printed|created) \S|(?:source|notes?):"
    r"|end of (?:report|file|data)|page \d)"
)
# No letters, other than in a currency code, an exponent or a missing-value marker.
NUMBER = r"(?i)^\s*(?:usd|eur|gbp|chf|n/?a|nan|null|\de[+-]?\d|\P{L})*$"
MAX_CANDIDATE_ROWS = 2000
MIN_UNLABELLED_BODY_ROWS = 5
PRECHECK_ROWS = 25
ROUNDING_TOLERANCE = 0.005
RELATIVE_TOLERANCE = 0.002  # displayed aggregates are rounded


def find_summary_rows(cells: pl.DataFrame) -> list[int]:
    """Return the sorted indices of the rows that summarise other rows. Column names must not be Polars patterns.

    A label such as "Total" is not enough, because it may be a category. Its row must have no other words, and the
    row's layout or numbers must show an aggregate.
    """
    footer_indices = _find_footer_rows(cells)
    cells = cells.head(cells.height - len(footer_indices))
    indices = _confirm_labelled_rows(cells, _find_labelled_rows(cells.select(cs.string())))
    if not indices and _is_unlabelled_total(cells):
        indices.append(cells.height - 1)
    return indices + footer_indices


def _confirm_labelled_rows(cells: pl.DataFrame, label_columns: dict[int, str]) -> list[int]:
    """Return the rows of `label_columns` whose label marks an aggregate wherever it occurs."""
    if not 0 < len(label_columns) <= cells.height / 2:
        return []
    is_body = np.ones(cells.height, bool)
    is_body[list(label_columns)] = False
    body_texts = cells.select(cs.string()).filter(is_body)
    word_columns = [column.name for column in body_texts if not _is_number(column).any()]
    number_columns = [
        column.name for column in body_texts if _is_number(column).all() and 2 * column.count() > len(column)
    ]
    numbers = _parse_numbers(cells)
    body_numbers = numbers[is_body]
    category_labels = set()
    section_start = 0
    for index, name in label_columns.items():
        label = cells[name][index]
        is_outermost = index in (0, cells.height - 1)
        has_summary_layout = (
            name in number_columns
            or any(not (cells[other][index] or "").strip() for other in word_columns)
            or (is_outermost and cells.width > 2 and _count_filled_cells(cells, index) == 1)
        )
        sections = [numbers[section_start:index], body_numbers]
        if label not in category_labels and not (
            has_summary_layout or _is_aggregate(label, numbers[index], sections, is_outermost)
        ):
            category_labels.add(label)
        section_start = index + 1
    return [index for index, name in label_columns.items() if cells[name][index] not in category_labels]


def _count_filled_cells(cells: pl.DataFrame, index: int) -> int:
    return sum(value is not None and bool(str(value).strip()) for value in cells.row(index))


def _is_number(texts: pl.Series) -> pl.Series:
    """True for blank cells too, and for dates, which have no letters."""
    return texts.str.contains(NUMBER).fill_null(True)


def _find_footer_rows(cells: pl.DataFrame) -> list[int]:
    """Return the trailing rows whose only cell is a note such as "500 rows" or "Generated on ..."."""
    start = cells.height
    while start > 1 and cells.width > 1 and _count_filled_cells(cells, start - 1) == 1:
        if not any(isinstance(value, str) and re.match(FOOTER, value) for value in cells.row(start - 1)):
            break
        start -= 1
    return list(range(start, cells.height))


def _find_labelled_rows(texts: pl.DataFrame) -> dict[int, str]:
    """Map each row that has a summary label and no other words to the name of the label's column.

    A label that also occurs in a row with other words is a category, and does not count.
    """
    labels: dict[int, str] = {}
    pattern = f"{TOTAL_LABEL}|{STATISTIC_LABEL}"
    for column in texts:
        is_label = column.str.contains(pattern).fill_null(False)
        if not 0 < is_label.sum() <= MAX_CANDIDATE_ROWS:
            continue
        candidates = texts.with_row_index("#index").filter(is_label)
        cell = cs.string().as_expr()
        has_no_words = pl.all_horizontal((cell.str.contains(NUMBER) | cell.str.contains(pattern)).fill_null(True))
        indices = candidates.filter(has_no_words.all().over(column.name))["#index"]
        labels |= dict.fromkeys(indices, column.name)
    return dict(sorted(labels.items()))


def _parse_numbers(cells: pl.DataFrame) -> Floats:
    """Return a (rows, columns) matrix, NaN where a cell is no number. It is only precise enough to check sums."""
    columns = []
    for column in cells:
        if column.dtype == pl.String:
            digits = column.zip_with(_is_number(column), column.clear(1)).str.replace_all(r"[^\d.,:/-]", "")
            has_decimal_comma = digits.str.contains(r",(?:\d{1,2}|\d{4,})$").any()
            digits = digits.str.replace_all(r"\." if has_decimal_comma else ",", "").str.replace(",", ".")
            columns.append(digits.cast(pl.Float64, strict=False).to_numpy())
        elif column.dtype.is_numeric():
            columns.append(column.cast(pl.Float64).to_numpy())
    return np.column_stack(columns)


def _is_aggregate(label: str, row: Floats, sections: list[Floats], is_outermost: bool) -> bool:
    """Whether the numbers in `row` are the statistic that `label` names, over one of the `sections`."""
    labels = pl.Series([label])
    is_present = np.isfinite(row)
    for section in sections:
        if len(section) < 2 or not is_present.any():
            continue
        body = pl.DataFrame(section[:, is_present], orient="row").fill_nan(None)
        values = row[is_present]
        sums = body.sum().to_numpy()[0]
        if labels.str.contains(TOTAL_LABEL).item():
            magnitudes = np.nan_to_num(np.abs(section[:, is_present])).max(axis=0)
            # A filtered or stale total is not the sum, but still lies far outside the data.
            factor = 2 if is_outermost and labels.str.contains(BARE_TOTAL_LABEL).item() else np.inf
            is_sum = np.isclose(values, sums, RELATIVE_TOLERANCE) & (np.abs(values) > magnitudes)
            if is_sum.any() or (np.abs(values) / factor > magnitudes)[magnitudes > 0].any():
                return True
        else:
            statistics = (body.mean(), body.median(), body.min(), body.max(), body.count())
            if any(
                np.allclose(values, frame.to_numpy()[0], RELATIVE_TOLERANCE, ROUNDING_TOLERANCE) for frame in statistics
            ):
                return True
    return False


def _is_unlabelled_total(cells: pl.DataFrame) -> bool:
    """Whether the last row has no words, and each of its numbers is the sum of its column."""
    texts = cells.select(cs.string())
    if cells.height <= MIN_UNLABELLED_BODY_ROWS or not all(_is_number(column.tail(1)).item() for column in texts):
        return False
    if not texts.width and not cells.select(cs.numeric()).width:
        return False
    # Almost every table fails this test on its last rows, which spares parsing all of them.
    for row_count in (PRECHECK_ROWS, cells.height):
        numbers = _parse_numbers(cells.tail(row_count))
        is_present = np.isfinite(numbers[-1])
        row = numbers[-1, is_present]
        body = np.nan_to_num(numbers[:-1, is_present])
        if not (np.abs(row) > np.abs(body).max(axis=0, initial=0)).any():
            return False
    has_addends = (np.count_nonzero(body, axis=0) >= MIN_UNLABELLED_BODY_ROWS).any()
    return bool(has_addends and np.allclose(row, body.sum(axis=0), RELATIVE_TOLERANCE))
