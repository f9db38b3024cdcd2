"""Conversion of pandas and typed Polars columns, without a round trip through CSV."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

if TYPE_CHECKING:
    import pandas


def convert_pandas_frame(frame: pandas.DataFrame) -> pl.DataFrame:
    """Convert column by column, because `pl.from_pandas` needs PyArrow and rejects mixed types and repeated names."""
    names = deduplicate_names([str(name).strip() for name in frame.columns])
    return pl.DataFrame({name: _convert_pandas_column(frame.iloc[:, index]) for index, name in enumerate(names)})


def deduplicate_names(names: Sequence[str]) -> list[str]:
    """Append its 1-based position to each column name that is empty or repeated."""
    unique_names: dict[str, None] = {}
    for position, name in enumerate(names, start=1):
        unique_name = name
        while not unique_name or unique_name in unique_names:
            unique_name = f"{name or 'column'} {position}"
            position += 1
        unique_names[unique_name] = None
    return list(unique_names)


def format_as_text(value: pl.Expr, dtype: pl.DataType | pl.datatypes.DataTypeClass) -> pl.Expr:
    """Cast `value` to String. Nested values become JSON."""
    if dtype.is_nested():
        text = pl.struct(v=value).struct.json_encode().str.slice(len('{"v":')).str.strip_suffix("}")
        return pl.when(value.is_not_null()).then(text)
    return value.dt.to_string() if dtype == pl.Duration else value.cast(pl.String, strict=False)


def _convert_pandas_column(column: Any) -> pl.Series:  # noqa: ANN401
    import pandas

    if isinstance(column.dtype, pandas.DatetimeTZDtype):
        return _convert_pandas_column(column.dt.tz_convert(None)).dt.replace_time_zone("UTC")
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "M":
        return pl.Series(column.to_numpy("datetime64[us]"))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    return pl.Series(column.astype("string").to_numpy(object, na_value=None).tolist(), dtype=pl.String)
