"""CopulaGAN: CTGAN on the normal scores of the numeric columns."""

import numpy as np
from scipy.special import ndtr

from molehunt.augment.ctgan import CTGAN
from molehunt.augment.marginals import compute_normal_scores
from molehunt.core.arrays import Floats
from molehunt.tabular.column_kinds import build_category_mask


class CopulaGAN(CTGAN):
    def _transform_rows(self, rows: Floats) -> Floats:
        return np.where(build_category_mask(self.kinds_, rows.shape[1]), rows, compute_normal_scores(rows))

    def _invert_transform(self, rows: Floats) -> Floats:
        real = np.vstack(list(self.class_rows_.values()))
        rows = rows.copy()
        for column in np.flatnonzero(~build_category_mask(self.kinds_, rows.shape[1])):
            is_present = ~np.isnan(rows[:, column])
            if len(observed := real[~np.isnan(real[:, column]), column]):
                rows[is_present, column] = np.quantile(observed, ndtr(rows[is_present, column]), method="hazen")
        return rows


AUGMENTER = CopulaGAN
