"""SMOTE (Chawla et al., 2002): interpolation between nearest neighbours of a minority class."""

from imblearn import over_sampling
from imblearn.over_sampling.base import BaseOverSampler

from molehunt.augment.base_smote import BaseSMOTE


class SMOTE(BaseSMOTE):
    def _build_sampler(self, neighbour_count: int, row_count: int, **options: object) -> BaseOverSampler:
        return over_sampling.SMOTE(k_neighbors=neighbour_count, **options)


AUGMENTER = SMOTE
