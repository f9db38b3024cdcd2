"""Borderline-SMOTE (Han et al., 2005): SMOTE from only the rows whose neighbours are mostly of other classes."""

from imblearn import over_sampling
from imblearn.over_sampling.base import BaseOverSampler

from molehunt.augment.base_smote import BaseSMOTE

BORDER_NEIGHBOUR_COUNT = 10


class BorderlineSMOTE(BaseSMOTE):
    no_samples_message = (
        "No minority row is on a class border: each one's neighbours are all of other classes, or mostly of its own."
    )

    def _build_sampler(self, neighbour_count: int, row_count: int, **options: object) -> BaseOverSampler:
        border_count = min(BORDER_NEIGHBOUR_COUNT, row_count - 1)
        return over_sampling.BorderlineSMOTE(k_neighbors=neighbour_count, m_neighbors=border_count, **options)


AUGMENTER = BorderlineSMOTE
