"""A partition ensemble on raw rows. Each member is a function of its own rows alone, from type inference onwards."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
import polars as pl

from molehunt.core.arrays import Floats, Ints
from molehunt.core.errors import MolehuntError
from molehunt.core.progress import track_items
from molehunt.core.settings import DateOrder
from molehunt.formats.table_reader import Table
from molehunt.poisoning.certificates import certify_median, certify_votes, compute_lower_median, count_votes
from molehunt.poisoning.dataset import EncodedDataset
from molehunt.poisoning.learner_choice import LearnerChoice
from molehunt.poisoning.lossless_encoding import LabelledRows, list_input_columns
from molehunt.poisoning.partitions import hash_cells, split_by_hash
from molehunt.poisoning.table_model import TableModel
from molehunt.tabular.alignment import align_columns
from molehunt.tabular.categories import build_category_key, match_categories
from molehunt.tabular.encoder import ColumnEncoder, Encoder
from molehunt.tabular.problem import build_problem
from molehunt.tabular.type_inference import parse_columns

DEFAULT_RELATIVE_TOLERANCE = 0.1
MAX_FAILED_ROWS = 100  # for one member, which then abstains for all rows


@dataclass(frozen=True)
class TableTrainer:
    """Everything that training needs besides the rows. It holds nothing that was estimated from them but `task`."""

    learner: LearnerChoice
    target: str
    ignore: Sequence[str]
    task: str
    date_order: DateOrder | None

    def hash_table(self, table: Table) -> np.ndarray:
        """The target is left out, so that a relabelled row stays in its partition."""
        return hash_cells(table.cells, list_input_columns(table, self.target, self.ignore), self.learner.config.seed)

    def fit(self, table: Table, hashes: np.ndarray) -> TableModel:
        """Fit one model to `table`, with its rows in the order of their `hashes`."""
        labels = parse_columns(table, [self.target], self.date_order).to_series().drop_nulls()
        if self.task == "classification" and labels.n_unique() == 1:
            name = labels[0] if labels.dtype == pl.String else str(labels[0]).removesuffix(".0")
            return TableModel(None, Encoder(()), (name,))
        problem = build_problem(table, self.target, ignore=self.ignore, task=self.task, date_order=self.date_order)
        encoder = Encoder.fit(problem.features)
        dataset = EncodedDataset(encoder.encode(problem.features), problem.target, encoder.kinds, problem.task)
        labelled = LabelledRows(self.target, problem.classes, encoder, dataset, problem.record_indices)
        config, dataset, encoder = self.learner.prepare_training(table, labelled, self.ignore, self.date_order)
        model = config.fit(dataset[np.lexsort((dataset.target, hashes[problem.record_indices]))])
        return TableModel.from_fitted_model(model, encoder, problem.classes, problem.features.width)


@dataclass(frozen=True)
class EnsemblePrediction:
    """`outputs` holds each class's fraction of the votes or, in regression, the median. `winners` indexes classes."""

    outputs: Floats
    winners: Ints
    certified_counts: Ints


@dataclass(frozen=True)
class PartitionEnsemble:
    """`members` lacks the partitions on which training failed: they abstain. `classes` covers those of all members."""

    members: tuple[TableModel, ...]
    partition_count: int
    classes: tuple[str, ...]

    @classmethod
    def fit(cls, table: Table, trainer: TableTrainer, partition_count: int, classes: tuple[str, ...]) -> Self:
        """`classes` only orders and spells the output's columns."""
        hashes = trainer.hash_table(table)
        member_config = trainer.learner.config.adapt_to_partition(trainer.task)
        trainer = replace(trainer, learner=replace(trainer.learner, config=member_config))
        members = []
        errors = []
        for rows in track_items(split_by_hash(hashes, partition_count), "Training partitions"):
            try:
                if len(rows):
                    members.append(trainer.fit(select_table_rows(table, rows), hashes[rows]))
            except MolehuntError as error:
                errors.append(error)
        if len(members) <= partition_count // 2:
            cause = f" The first error: {errors[0]}" if errors else ""
            raise MolehuntError(
                f"Only {len(members)} of the {partition_count} partitions gave a model. Give fewer --partitions.{cause}"
            )
        for member in members:
            classes += tuple(
                name for name in member.classes if name not in classes and _match_classes([name], classes) == [None]
            )
        return cls(tuple(members), partition_count, classes)

    def predict(
        self, table: Table, date_order: DateOrder | None, threshold: float | None = None, tolerance: float | None = None
    ) -> EnsemblePrediction:
        """A member votes for the second class from the probability `threshold`. `tolerance` applies in regression."""
        predictions = self._predict_members(table, date_order)
        if not self.classes:
            outputs = np.array([output[:, 0] for _, output in predictions])
            median = compute_lower_median(outputs)
            margin = DEFAULT_RELATIVE_TOLERANCE * np.abs(median) if tolerance is None else tolerance
            return EnsemblePrediction(median[:, None], np.zeros(len(median), np.int64), certify_median(outputs, margin))
        votes = []
        for member, probabilities in predictions:
            codes = np.array(_match_classes(member.classes, self.classes))
            votes.append(np.where(np.isnan(probabilities[:, 0]), -1, choose_classes(probabilities, codes, threshold)))
        counts = count_votes(np.array(votes), len(self.classes))
        # Ties go by name, because an order by frequency would depend on every row.
        precedence = pl.select(build_category_key(pl.lit(pl.Series(self.classes))).rank("ordinal")).to_series()
        fractions = counts / counts.sum(axis=1, keepdims=True)
        return EnsemblePrediction(fractions, *certify_votes(counts, precedence.to_numpy().astype(np.int64)))

    def _predict_members(self, table: Table, date_order: DateOrder | None) -> list[tuple[TableModel, Floats]]:
        """A member abstains if it cannot read `table`, as when its rows gave a column another type.

        Its output is NaN for each row on which it fails.
        """

        @cache
        def align_group(columns: tuple[ColumnEncoder, ...]) -> list[pl.Series]:
            return align_columns(table, Encoder(columns), "the model", date_order).get_columns() if columns else []

        predictions = []
        errors: list[MolehuntError] = []
        for member in track_items(self.members, "Predicting"):
            # Most members have the same numeric columns, and the same sets of levels, so each is parsed once.
            columns = member.encoder.columns
            groups = [(replace(c, levels=tuple(sorted(c.levels))),) for c in columns if c.kind == "category"]
            numeric = tuple(replace(c, kind="number") for c in columns if c.kind != "category")
            try:
                values = pl.DataFrame([series for group in (*groups, numeric) for series in align_group(group)])
                predictions.append((member, _predict_valid_rows(member, values, table.cells.height, errors)))
            except MolehuntError as error:
                errors.append(error)
        voter_counts = np.sum([~np.isnan(outputs[:, 0]) for _, outputs in predictions], axis=0)
        if errors and np.any(2 * voter_counts <= len(self.members)):
            raise errors[0]
        return predictions


def _predict_valid_rows(
    member: TableModel, values: pl.DataFrame, row_count: int, errors: list[MolehuntError]
) -> Floats:
    """Isolate by bisection the rows on which `member` fails, give them NaN, and append their errors to `errors`.

    Raise if there are over MAX_FAILED_ROWS of them.
    """
    outputs = np.full((row_count, len(member.classes) or 1), np.nan)
    pending = [(0, row_count)]
    failed_count = 0
    while pending:
        start, end = pending.pop()
        try:
            outputs[start:end] = member.predict_values(values[start:end], end - start)
        except MolehuntError as error:
            if end - start > 1:
                pending += [(start, (start + end) // 2), ((start + end) // 2, end)]
                continue
            failed_count += 1
            if failed_count > MAX_FAILED_ROWS:
                raise
            errors.append(error)
    return outputs


def choose_classes(probabilities: Floats, codes: Ints, threshold: float | None) -> Ints:
    """Return one of `codes`, the classes of the columns of `probabilities`, for each row.

    The most probable wins, unless `threshold` gives the probability above which the class of code 1 does.
    """
    weights = 1 if threshold is None else np.where(codes == 1, 1 - threshold, threshold)
    return codes[(probabilities * weights).argmax(axis=1)]


def select_table_rows(table: Table, rows: Ints) -> Table:
    return replace(table, cells=table.cells[rows], lines=table.lines.gather(rows), notes=())


def _match_classes(names: Sequence[str], classes: tuple[str, ...]) -> list[int | None]:
    return match_categories(pl.Series(names, dtype=pl.String), classes).to_list()
