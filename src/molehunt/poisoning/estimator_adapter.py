"""A user's scikit-learn estimator or pipeline, behind the interface of a learner on the encoded matrix."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas
import polars as pl
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

from molehunt.core.arrays import Floats, Ints
from molehunt.core.errors import MolehuntError
from molehunt.tabular.categories import find_category
from molehunt.tabular.encoder import ColumnEncoder, Encoder

type Estimator = Any  # scikit-learn has no type annotations

MAX_ONE_HOT_LEVELS = 100
MAX_MESSAGE_LENGTH = 300
INPUT_DESCRIPTIONS = {
    "raw": "raw columns",
    "categorical": "text as pandas categories, and dates as days since 1970",
    "numeric": "one-hot categories, medians for missing numbers, and dates as days since 1970",
}


@dataclass(frozen=True)
class InputFormat:
    """The pandas frame that an estimator gets. `kind` is a key of INPUT_DESCRIPTIONS."""

    kind: str
    columns: tuple[str, ...]
    categorical_columns: tuple[str, ...] = ()

    def describe(self, feature_names: Sequence[str]) -> str:
        """Return a note for the user. `feature_names` are the columns that a built-in learner would get."""
        others = ", ".join(name for name in self.columns if name not in feature_names)
        suffix = f", also those that the scan leaves out: {others}" if others else ""
        return f"The estimator gets {INPUT_DESCRIPTIONS[self.kind]}{suffix}."

    def build_frame(self, values: pl.DataFrame, encoder: Encoder) -> pandas.DataFrame:
        columns = {column.name: column for column in encoder.columns}
        return pandas.DataFrame(
            {name: self._convert_cells(values.get_column(name), columns[name]) for name in self.columns}
        )

    def _convert_cells(self, cells: pl.Series, column: ColumnEncoder) -> object:
        cells = cells.alias("")
        if column.is_time and self.kind == "raw":
            return cells.cast(pl.Datetime("us")).to_numpy()
        if column.kind != "category":
            numbers = column.encode(cells).to_numpy()
            is_integer = column.kind == "whole" and self.kind == "raw" and (np.abs(numbers) < 2**53).all()
            return numbers.astype(np.int64) if is_integer and not (numbers % 1).any() else numbers
        if column.name in self.categorical_columns:
            codes = column.encode(cells).fill_null(-1).cast(pl.Int64).to_numpy()
            return pandas.Categorical.from_codes(codes, list(column.levels))
        if self.kind == "raw" and column.levels and {level.lower() for level in column.levels} <= {"true", "false"}:
            return (cells.str.to_lowercase() == "true").cast(pl.Float64 if cells.has_nulls() else pl.Boolean).to_numpy()
        return pandas.array(cells.to_list(), dtype="str")


@dataclass(frozen=True)
class EstimatorAdapter:
    """`estimator` is fitted on frames of `input_format`. `encoder` decodes a matrix to such a frame's columns.

    `classes_` holds the class code of each of the estimator's classes, and is empty in regression.
    """

    estimator: Estimator
    encoder: Encoder
    input_format: InputFormat
    classes_: Ints

    @classmethod
    def fit(
        cls,
        estimator: Estimator,
        encoder: Encoder,
        input_format: InputFormat,
        matrix: Floats,
        target: NDArray[Any],
        classes: tuple[str, ...],
    ) -> Self:
        """Fit a clone of `estimator`. `target` holds indices into `classes`, or regression targets."""
        estimator = clone(estimator)
        codes = np.empty(0, np.int64)
        if classes:
            target, codes = _convert_labels(estimator, target, classes)
        if input_format.kind == "numeric":
            estimator = Pipeline([("encoder", _build_numeric_encoder(input_format, encoder)), ("model", estimator)])
        frame = input_format.build_frame(encoder.decode(matrix), encoder)
        with convert_estimator_errors("cannot train on this table"):
            estimator.fit(frame, target)
        return cls(estimator, encoder, input_format, codes)

    def predict_values(self, values: pl.DataFrame, class_count: int) -> Floats:
        """Return (rows, `class_count`) probabilities, or (rows, 1) regression outputs, for parsed `values`."""
        estimator = self.estimator
        frame = self.input_format.build_frame(values, self.encoder)
        with convert_estimator_errors("cannot predict these rows"):
            if not class_count:
                return np.asarray(estimator.predict(frame), np.float64).reshape(-1, 1)
            if hasattr(estimator, "predict_proba"):
                scores = estimator.predict_proba(frame)
            elif hasattr(estimator, "decision_function"):
                margins = estimator.decision_function(frame)
                scores = expit(np.column_stack([-margins, margins])) if margins.ndim == 1 else softmax(margins, axis=1)
            else:
                scores = np.asarray(estimator.predict(frame))[:, None] == estimator.classes_
            probabilities = np.zeros((len(frame), class_count))
            probabilities[:, self.classes_] = scores
        return probabilities


@contextmanager
def convert_estimator_errors(failure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the user's code, and each library, raises its own exception types
        message = " ".join(str(error).split())[:MAX_MESSAGE_LENGTH]
        raise MolehuntError(f"The estimator {failure}. {type(error).__name__}: {message}") from error


def list_components(estimator: Estimator) -> dict[str, Estimator]:
    """Return `estimator` and each estimator inside it, by the prefix of its parameters' names."""
    nested = {f"{name}__": value for name, value in estimator.get_params().items() if hasattr(value, "get_params")}
    return {"": estimator} | nested


def _convert_labels(estimator: Estimator, codes: Ints, classes: tuple[str, ...]) -> tuple[NDArray[Any], Ints]:
    """Return the table's own labels, and the class codes in their sorted order. Match `class_weight` keys to them."""
    names = pl.Series(classes)
    integers = names.cast(pl.Int64, strict=False)
    labels = names.to_numpy() if integers.has_nulls() or integers.is_duplicated().any() else integers.to_numpy()
    present_codes = np.unique(codes)
    sorted_codes = present_codes[np.argsort(labels[present_codes])]
    components = list_components(estimator)
    if any(type(component).__module__.startswith("xgboost") for component in components.values()):
        # XGBoost accepts only the labels 0 to n - 1. Among names, the rarer class is positive, for scale_pos_weight.
        sorted_codes = present_codes if labels.dtype == object else sorted_codes
        labels = np.zeros(len(classes), np.int64)
        labels[sorted_codes] = np.arange(len(sorted_codes))
    for component in components.values():
        if isinstance(weights := component.get_params(deep=False).get("class_weight"), Mapping):
            matches = {key: find_category(key, classes) for key in weights}
            values = labels.tolist()
            component.set_params(
                class_weight={key if code is None else values[code]: weights[key] for key, code in matches.items()}
            )
    return labels[codes], sorted_codes


def _build_numeric_encoder(input_format: InputFormat, encoder: Encoder) -> Estimator:
    kinds = dict(zip(encoder.names, encoder.kinds, strict=True))
    is_category = [kinds[name] == "category" for name in input_format.columns]
    one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=MAX_ONE_HOT_LEVELS, sparse_output=False)
    imputer = SimpleImputer(strategy="median", keep_empty_features=True)
    return ColumnTransformer([("categories", one_hot, is_category)], remainder=imputer)
