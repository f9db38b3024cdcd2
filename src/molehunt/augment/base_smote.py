"""The base of the SMOTE family. imbalanced-learn interpolates on a scaled, imputed and one-hot encoded copy."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from imblearn.over_sampling.base import BaseOverSampler
from sklearn.metrics import pairwise_distances_argmin

from molehunt.augment.base import Augmenter, RowCounts
from molehunt.core.arrays import Floats, Floats32, Ints
from molehunt.core.errors import MolehuntError
from molehunt.tabular.scaler import Scaler


@dataclass(kw_only=True, repr=False, eq=False)
class BaseSMOTE(Augmenter):
    """Interpolates between a row and one of its `neighbours` nearest rows of the same class, or fewer in a small class.

    Categories and missing values are copied from the nearest real row of the class.
    """

    neighbours: int = 5

    no_samples_message: ClassVar[str] = ""

    def _build_sampler(self, neighbour_count: int, row_count: int, **options: object) -> BaseOverSampler:
        raise NotImplementedError

    def _generate_rows(
        self, rows: Floats, codes: Ints, counts: RowCounts, rng: np.random.Generator
    ) -> dict[int, Floats]:
        self._require_class_size(2, codes, counts)
        scaler = Scaler.fit(rows, self.kinds_, apply_asinh=False)
        scaled = scaler.transform(rows)
        generated = {}
        for code, count in counts.items():
            members = np.flatnonzero(codes == code)
            options = {"sampling_strategy": {code: len(members) + count}, "random_state": rng.integers(2**31)}
            sampler = self._build_sampler(min(self.neighbours, len(members) - 1), len(rows), **options)
            samples = _run_sampler(sampler, scaled, codes)
            if not len(samples):
                continue
            generated[code] = scaler.inverse_transform(samples, rng)
            if len(scaler.category_indices) or len(scaler.nullable_indices):
                nearest = rows[members[pairwise_distances_argmin(samples, scaled[members])]]
                is_copied = np.isnan(nearest) | np.isnan(generated[code]) | np.equal(self.kinds_, "category")
                generated[code] = np.where(is_copied, nearest, generated[code])
        if not generated:
            raise MolehuntError(f"{self.no_samples_message} Try smote.")
        return generated


def _run_sampler(sampler: BaseOverSampler, scaled: Floats32, codes: Ints) -> Floats32:
    """Return only the new rows. ADASYN raises either of two errors when it has none to generate."""
    try:
        return sampler.fit_resample(scaled, codes)[0][len(scaled) :]
    except RuntimeError:
        return scaled[:0]
    except ValueError as error:
        if "No samples will be generated" not in str(error):
            raise
        return scaled[:0]
