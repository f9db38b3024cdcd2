"""A hardened model, which takes raw rows."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from molehunt.core.arrays import Floats
from molehunt.core.errors import MolehuntError
from molehunt.core.settings import DateOrder
from molehunt.formats.source import PathOrFrame
from molehunt.formats.table_reader import MAX_LISTED_COLUMNS, Table, read_table
from molehunt.poisoning.ensemble_cost import EnsembleCost
from molehunt.poisoning.estimator_adapter import Estimator, EstimatorAdapter
from molehunt.poisoning.partition_ensemble import PartitionEnsemble, choose_classes
from molehunt.poisoning.table_model import TableModel
from molehunt.poisoning.unknown_values import warn_of_unknown_values
from molehunt.tabular.alignment import align_columns
from molehunt.tabular.encoder import Encoder

RESULT_COLUMNS = ("row", "prediction", "certified_rows")


@dataclass(frozen=True)
class Hardened:
    """A fitted model of `columns`, the number of rows that its defences removed, and the columns that they masked.

    `unused_columns` are the training table's others. Only a partition ensemble has a `cost`.
    """

    model: TableModel | PartitionEnsemble = field(repr=False)
    columns: tuple[str, ...]
    unused_columns: tuple[str, ...] = field(default=(), repr=False)
    removed_rows: int = 0
    dropped_columns: tuple[str, ...] = ()
    cost: EnsembleCost | None = None
    notes: tuple[str, ...] = ()
    date_order: DateOrder | None = field(default=None, repr=False)
    encoding: str | None = field(default=None, repr=False)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.classes

    @property
    def learner(self) -> Estimator:
        """The fitted learner, or the fitted clone of the user's estimator. None for a partition ensemble."""
        if isinstance(self.model, PartitionEnsemble) or self.model.model is None:
            return None
        learner = self.model.model.learner
        return learner.estimator if isinstance(learner, EstimatorAdapter) else learner

    @property
    def encoder(self) -> Encoder | None:
        """None for a partition ensemble, each of whose members has its own."""
        return None if isinstance(self.model, PartitionEnsemble) else self.model.encoder

    def predict(
        self, table: PathOrFrame, *, threshold: float | None = None, tolerance: float | None = None
    ) -> pl.DataFrame:
        """Return a column of probabilities for each class or, in regression, the column `prediction`.

        A partition ensemble returns fractions of its votes, then `prediction` and `certified_rows`. With two classes,
        `threshold` is the probability of the rarer above which a model predicts it, and adds `prediction` for a
        single model too. In regression a certificate allows a change of `tolerance`, by default a tenth.
        """
        self._check_options(threshold, tolerance)
        source = read_table(table, self.columns[0] if self.columns else None, self.encoding)
        self._check_columns(source)
        if not self.columns:
            source = self._rename_by_position(source)
        members = self.model.members if isinstance(self.model, PartitionEnsemble) else (self.model,)
        warn_of_unknown_values(source, self.columns, [member.encoder for member in members])
        if isinstance(self.model, PartitionEnsemble):
            result = self.model.predict(source, self.date_order, threshold, tolerance)
            frame = self._build_frame(result.outputs, result.winners if self.classes else None)
            return frame.with_columns(certified_rows=pl.Series(result.certified_counts))
        values = align_columns(source, self.model.encoder, "the model", self.date_order)
        outputs = self.model.predict_values(values, values.height)
        return self._build_frame(outputs, choose_classes(outputs, np.arange(2), threshold) if threshold else None)

    def _build_frame(self, outputs: Floats, winners: np.ndarray | None) -> pl.DataFrame:
        names = [f"class {name}" if name in RESULT_COLUMNS else name for name in self.classes]
        frame = pl.DataFrame(outputs, names or ["prediction"], orient="row")
        return frame if winners is None else frame.with_columns(prediction=pl.Series(self.classes).gather(winners))

    def _rename_by_position(self, table: Table) -> Table:
        """A learner of format 1 that was fitted on an array has no column names."""
        names = self.encoder.names if self.encoder else ()
        if table.cells.width != len(names):
            raise MolehuntError(
                f"has the {table.cells.width} columns {_format_names(table.cells.columns)}, and the model takes "
                f"{len(names)} numeric columns by position.",
                table.name,
            )
        return replace(table, cells=table.cells.rename(dict(zip(table.cells.columns, names, strict=True))))

    def _check_options(self, threshold: float | None, tolerance: float | None) -> None:
        if threshold is not None and not (0 < threshold < 1 and len(self.classes) == 2):
            raise MolehuntError(f"threshold needs a model of two classes and a value between 0 and 1, not {threshold}.")
        is_certified_regression = isinstance(self.model, PartitionEnsemble) and not self.classes
        if tolerance is not None and not (tolerance >= 0 and is_certified_regression):
            raise MolehuntError(
                f"tolerance needs a partition ensemble for regression and a value of at least 0, not {tolerance}."
            )

    def _check_columns(self, table: Table) -> None:
        """Raise unless `table` has every column of the model. Further columns are allowed."""
        matches = {name: table.find_column(name) for name in (*self.columns, *self.unused_columns)}
        if missing := [name for name in self.columns if matches[name] is None]:
            unknown = [name for name in table.cells.columns if name not in matches.values()]
            extra = f" It has these, which the model's table did not: {_format_names(unknown)}." if unknown else ""
            raise MolehuntError(f"lacks columns that the model needs: {_format_names(missing)}.{extra}", table.name)


def _format_names(names: list[str]) -> str:
    omitted_count = len(names) - MAX_LISTED_COLUMNS
    return ", ".join(names[:MAX_LISTED_COLUMNS]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")
