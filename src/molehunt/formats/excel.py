"""Reading of the cells of an Excel workbook."""

import polars as pl

from molehunt.core.errors import MolehuntError
from molehunt.formats.header import Header, HeaderPredicate, iter_frame_rows, select_header
from molehunt.formats.source import Source

EXCEL_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
MAX_EXACT_INTEGER = 2**53


def read_sheet(source: Source, is_known: HeaderPredicate) -> tuple[Header, pl.DataFrame]:
    """Return the header and the rows below it, from the first sheet with a known header or else the first non-empty."""
    import fastexcel

    try:
        with source.open(as_text=False) as (stream, _):
            workbook = fastexcel.read_excel(stream.read())
        candidates = []
        for name in workbook.sheet_names:
            texts = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            if header := select_header(iter_frame_rows(texts, 1), is_known, require_known=False):
                candidates.append((name, header, texts))
                if header.is_recognized:
                    break
        if not candidates:
            raise MolehuntError("is empty.", source.name)
        name, header, texts = candidates[-1 if candidates[-1][1].is_recognized else 0]
        texts = texts.slice(header.line)
        indices = [index for index, column in enumerate(texts) if _is_numeric(column)]
        if not indices:
            return header, texts
        sheet = workbook.load_sheet(
            name,
            header_row=None,
            skip_rows=header.line,
            schema_sample_rows=None,
            use_columns=lambda column: column.index in indices,
        )
        for index, typed in zip(indices, sheet.to_polars(), strict=True):
            texts.replace_column(index, _restore_numbers(texts.to_series(index), typed))
    except fastexcel.FastExcelError as error:
        cause = f"cannot be read as an Excel workbook: {str(error).splitlines()[0]}"
        raise MolehuntError(cause, source.name) from error
    return header, texts


def _is_numeric(texts: pl.Series) -> bool:
    return texts.cast(pl.Float64, strict=False).count() == texts.count() > 0


def _restore_numbers(texts: pl.Series, typed: pl.Series) -> pl.Series:
    """Keep a column of numeric cells numeric, because their text form is rounded to nine decimals."""
    if not typed.dtype.is_float() or typed.null_count() != texts.null_count():
        return texts
    is_integer = ((typed == typed.round()) & (typed.abs() < MAX_EXACT_INTEGER)).all()
    return typed.cast(pl.Int64 if is_integer else pl.Float64).alias(texts.name)
