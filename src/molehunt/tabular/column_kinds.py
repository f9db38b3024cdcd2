"""Column types of an encoded matrix: the only metadata about a table that learners and augmenters receive."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from molehunt.core.arrays import Bools, Floats

# A category is an integer code from 0. In every kind, a missing value is NaN.
ColumnKind = Literal["number", "whole", "category"]
type ColumnKinds = Sequence[ColumnKind]
Task = Literal["classification", "regression"]


def build_category_mask(kinds: ColumnKinds | None, width: int) -> Bools:
    """Return a (width,) mask of the categorical columns. It is all False if `kinds` is None."""
    if kinds is None:
        return np.zeros(width, bool)
    if len(kinds) != width or not set(kinds) <= set(get_args(ColumnKind)):
        raise ValueError(f"kinds must be one of {', '.join(get_args(ColumnKind))} for each of the {width} columns.")
    return np.array([kind == "category" for kind in kinds])


def infer_column_kinds(matrix: Floats) -> tuple[ColumnKind, ...]:
    """Return "whole" for each column of a numeric matrix that holds only integers, and "number" for the others."""
    return tuple("number" if (np.abs(column - np.rint(column)) > 0).any() else "whole" for column in matrix.T)
