"""The unconditional GAN (Goodfellow et al., 2014), trained separately for each class."""

import numpy as np

from molehunt.augment.base import RowCounts
from molehunt.augment.cgan import CGAN
from molehunt.core.arrays import Floats, Ints


class PerClassGAN(CGAN):
    """`losses_` has the curves of the last class."""

    def _generate_rows(
        self, rows: Floats, codes: Ints, counts: RowCounts, rng: np.random.Generator
    ) -> dict[int, Floats]:
        generate_rows = super()._generate_rows
        return {code: generate_rows(rows, codes, {code: count}, rng)[code] for code, count in counts.items()}


AUGMENTER = PerClassGAN
