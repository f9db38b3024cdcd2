"""The baseline, which generates no rows."""

import numpy as np

from molehunt.augment.base import Augmenter, RowCounts
from molehunt.core.arrays import Floats, Ints


class NoAugmenter(Augmenter):
    creates_values = False

    def _generate_rows(
        self, rows: Floats, codes: Ints, counts: RowCounts, rng: np.random.Generator
    ) -> dict[int, Floats]:
        return {}


AUGMENTER = NoAugmenter
