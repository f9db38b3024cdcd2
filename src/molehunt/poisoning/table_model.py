"""A fitted model together with its encoder and class names, which predicts parsed rows."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from molehunt.core.arrays import Floats
from molehunt.poisoning.estimator_adapter import EstimatorAdapter
from molehunt.poisoning.models import FittedModel
from molehunt.tabular.encoder import Encoder


@dataclass(frozen=True)
class TableModel:
    """`model` is None if the training rows had only one class. `classes` is empty in regression."""

    model: FittedModel | None
    encoder: Encoder = field(repr=False)
    classes: tuple[str, ...]

    @classmethod
    def from_fitted_model(
        cls, model: FittedModel, encoder: Encoder, classes: tuple[str, ...], feature_count: int
    ) -> Self:
        """Keep only the columns of `encoder` that a user's estimator gets.

        Those after the first `feature_count` are ids and free text, and lose their levels, which are private.
        """
        if not isinstance(adapter := model.learner, EstimatorAdapter):
            return cls(model, encoder, classes)
        columns = [
            replace(column, levels=())
            if index >= feature_count
            and len(column.levels) > 1
            and column.name not in adapter.input_format.categorical_columns
            else column
            for index, column in enumerate(encoder.columns)
        ]
        used = Encoder(tuple(column for column in columns if column.name in adapter.input_format.columns))
        masked_columns = tuple(used.names.index(encoder.names[column]) for column in model.masked_columns)
        learner = EstimatorAdapter(adapter.estimator, used, adapter.input_format, adapter.classes_)
        return cls(FittedModel(learner, masked_columns), used, classes)

    def predict_values(self, values: pl.DataFrame, row_count: int) -> Floats:
        """Return (rows, classes) probabilities or (rows, 1) regression outputs, for the result of `align_columns`."""
        if self.model is None:
            return np.ones((row_count, 1))
        if not isinstance(adapter := self.model.learner, EstimatorAdapter):
            return self.model.predict_outputs(self.encoder.encode(values), len(self.classes))
        # The values bypass the matrix, which cannot hold text that training lacks.
        masked = (self.encoder.columns[column].decode(np.zeros(row_count)) for column in self.model.masked_columns)
        return adapter.predict_values(values.with_columns(masked), len(self.classes))
