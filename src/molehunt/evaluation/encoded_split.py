"""One train-test split of a problem, encoded by an encoder that is fitted on the training rows only."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from molehunt.core.arrays import Bools, Floats, Ints
from molehunt.core.errors import MolehuntError
from molehunt.tabular.column_kinds import Task
from molehunt.tabular.encoder import Encoder
from molehunt.tabular.problem import Problem

MIN_TRAINING_ROWS = 8
MIN_TEST_ROWS = 2


@dataclass(frozen=True)
class EncodedSplit:
    """`groups` has a code for each test row. Rows that are not independent share a code."""

    encoder: Encoder
    classes: tuple[str, ...]
    training_rows: Floats
    training_target: NDArray[Any]
    test_rows: Floats
    test_target: NDArray[Any]
    groups: Ints

    @classmethod
    def from_problem(cls, problem: Problem, training: Bools, test: Bools, groups: Ints | None = None) -> EncodedSplit:
        if training.sum() < MIN_TRAINING_ROWS or test.sum() < MIN_TEST_ROWS:
            raise MolehuntError(
                f"The split leaves {training.sum()} rows for training and {test.sum()} for testing, and "
                f"at least {MIN_TRAINING_ROWS} and {MIN_TEST_ROWS} are needed. Give more rows, or more groups."
            )
        for side, mask in (("training", training), ("test", test)):
            if problem.classes and len(codes := np.unique(problem.target[mask])) < 2:
                raise MolehuntError(
                    f"The {side} rows hold only one class, {problem.classes[int(codes[0])]}. "
                    "Give more rows of the others, or split in another way."
                )
        training_features = problem.features.filter(training)
        encoder = Encoder.fit(training_features)
        return cls(
            encoder,
            problem.classes,
            encoder.encode(training_features),
            problem.target[training],
            encoder.encode(problem.features.filter(test)),
            problem.target[test],
            np.arange(test.sum()) if groups is None else np.unique(groups[test], return_inverse=True)[1],
        )

    @property
    def task(self) -> Task:
        return "classification" if self.classes else "regression"

    @property
    def role_column_index(self) -> int | None:
        """The index of the column named "role". The graph learners connect only rows with the same role."""
        names = [name.strip().lower() for name in self.encoder.names]
        return names.index("role") if "role" in names and len(names) > 1 else None

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.encoder, self.classes)).encode())
        for array in (self.training_rows, self.training_target, self.test_rows, self.test_target, self.groups):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()
