"""Random oversampling: real rows, sampled with replacement."""

import numpy as np

from molehunt.augment.base import Augmenter, RowCounts
from molehunt.core.arrays import Floats, Ints


class RandomOversampler(Augmenter):
    creates_values = False

    def _generate_rows(
        self, rows: Floats, codes: Ints, counts: RowCounts, rng: np.random.Generator
    ) -> dict[int, Floats]:
        return {code: rng.choice(rows[codes == code], count) for code, count in counts.items()}


AUGMENTER = RandomOversampler
