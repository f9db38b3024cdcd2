"""ADASYN (He et al., 2008): SMOTE that weights each row by the fraction of its neighbours in other classes."""

from imblearn import over_sampling
from imblearn.over_sampling.base import BaseOverSampler

from molehunt.augment.base_smote import BaseSMOTE


class ADASYN(BaseSMOTE):
    no_samples_message = (
        "ADASYN generated no rows: the minority classes have no neighbours in another class, or need too few rows."
    )

    def _build_sampler(self, neighbour_count: int, row_count: int, **options: object) -> BaseOverSampler:
        return over_sampling.ADASYN(n_neighbors=neighbour_count, **options)


AUGMENTER = ADASYN
