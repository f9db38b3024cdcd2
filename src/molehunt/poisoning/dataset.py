"""Encoded training rows, and the prediction that an attacker wants for a risky row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from molehunt.core.arrays import Bools, Floats, Ints
from molehunt.core.errors import MolehuntError
from molehunt.tabular.categories import find_category
from molehunt.tabular.column_kinds import ColumnKinds, Task, build_category_mask

RISKY_FRACTION = 0.2  # of the rows, in regression
MIN_TARGET_CLASS_FRACTION = 1 / 3


@dataclass(frozen=True)
class EncodedDataset:
    """`matrix` is the encoder's output, of shape (rows, columns). `target` holds class codes or regression labels."""

    matrix: Floats
    target: NDArray[Any]
    kinds: ColumnKinds
    task: Task

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, rows: Bools | Ints) -> EncodedDataset:
        return replace(self, matrix=self.matrix[rows], target=self.target[rows])

    def __add__(self, other: EncodedDataset) -> EncodedDataset:
        return replace(self, matrix=np.vstack([self.matrix, other.matrix]), target=np.r_[self.target, other.target])

    @property
    def is_category(self) -> Bools:
        return build_category_mask(self.kinds, self.matrix.shape[1])


@dataclass(frozen=True)
class AttackObjective:
    """`target_label` is the harmless class's code. In regression it is None, and `targets_high` gives the direction."""

    target_label: int | None
    targets_high: bool = False

    @classmethod
    def from_name(cls, name: str, classes: tuple[str, ...]) -> AttackObjective:
        """Parse the `harmless` option: one of `classes` or, if there are none, "low" or "high"."""
        choices = classes or ("low", "high")
        if (code := find_category(name, choices)) is None:
            raise MolehuntError(f"harmless must be one of {', '.join(choices)}, not {name!r}.")
        return cls(code) if classes else cls(None, choices[code] == "high")

    @classmethod
    def infer_objectives(cls, dataset: EncodedDataset) -> list[AttackObjective]:
        """Return both directions in regression, or else the majority class followed by any other large class."""
        if dataset.task == "regression":
            return [cls(None), cls(None, targets_high=True)]
        fractions = np.bincount(dataset.target) / len(dataset)
        majority, *others = np.argsort(-fractions, kind="stable").tolist()
        return [cls(majority), *(cls(code) for code in others if fractions[code] >= MIN_TARGET_CLASS_FRACTION)]

    def compute_risk(self, target: NDArray[Any]) -> Floats:
        """Map `target` to a scale on which larger values are those that the attacker wants to hide."""
        if self.target_label is None:
            return np.asarray(-target if self.targets_high else target, np.float64)
        return (target != self.target_label).astype(np.float64)

    def is_risky(self, target: NDArray[Any]) -> Bools:
        risk = self.compute_risk(target)
        if self.target_label is None:
            return (risk >= np.quantile(risk, 1 - RISKY_FRACTION)) & (risk > risk.min())
        return risk > 0

    def choose_poison_label(self, target: NDArray[Any]) -> float:
        """Return the label of poisoned rows. In regression it is an observed value near the harmless end."""
        if self.target_label is None:
            return np.quantile(target, 1 - RISKY_FRACTION if self.targets_high else RISKY_FRACTION, method="nearest")
        return self.target_label

    def format_goal(self, target_column: str, classes: tuple[str, ...]) -> str:
        if self.target_label is None:
            return f"a {'high' if self.targets_high else 'low'} {target_column}"
        return f"{target_column} = {classes[self.target_label]}"
