"""The training configuration of a user's estimator: which columns it gets, and in which format."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from sklearn.base import clone

from molehunt.core.errors import MolehuntError
from molehunt.poisoning.dataset import EncodedDataset
from molehunt.poisoning.estimator_adapter import Estimator, EstimatorAdapter, InputFormat, list_components
from molehunt.poisoning.models import FittedModel, ModelConfig, mask_columns
from molehunt.tabular.encoder import Encoder

# An estimator with one of these parameters chooses its columns itself: ColumnTransformer, FunctionTransformer.
COLUMN_SELECTION_PARAMETERS = {"transformers", "func"}
SMALL_TREE_PARAMETERS = {"max_depth": 3, "num_leaves": 8, "min_child_samples": 100}


@dataclass(frozen=True, kw_only=True)
class EstimatorConfig(ModelConfig):
    """`learner` is only a name. Training uses the first of `input_formats` that `estimator` accepts."""

    estimator: Estimator
    encoder: Encoder = field(repr=False)
    classes: tuple[str, ...]
    input_formats: tuple[InputFormat, ...]

    def fit(self, dataset: EncodedDataset, masked_columns: tuple[int, ...] = ()) -> FittedModel:
        estimator = clone(self.estimator)
        # An unseeded estimator would differ between runs, which voids both the audit's control and a certificate.
        unseeded = [name for name, value in estimator.get_params().items() if value is None]
        estimator.set_params(**{name: self.seed for name in unseeded if name.split("__")[-1] == "random_state"})
        matrix = mask_columns(dataset.matrix, masked_columns)
        errors = []
        for input_format in self.input_formats:
            try:
                adapter = EstimatorAdapter.fit(
                    estimator, self.encoder, input_format, matrix, dataset.target, self.classes
                )
                return FittedModel(adapter, masked_columns)
            except MolehuntError as error:
                errors.append(error)
        # Only the error for raw columns helps with a pipeline. Any other estimator fails on them for their text.
        raise errors[0] if hasattr(estimator, "steps") or _selects_columns(estimator) else errors[-1]

    def pin_input_format(self, dataset: EncodedDataset) -> EstimatorConfig:
        """Keep only the format that suits all of `dataset`, so that models of its subsets are comparable."""
        adapter = self.fit(dataset).learner
        assert isinstance(adapter, EstimatorAdapter)
        return replace(self, input_formats=(adapter.input_format,))

    def reduce_capacity(self, dataset: EncodedDataset) -> EstimatorConfig:
        overrides = {
            name: (max if parameter == "min_child_samples" else min)(value, limit) if value and value > 0 else limit
            for name, value in self.estimator.get_params().items()
            if (limit := SMALL_TREE_PARAMETERS.get(parameter := name.split("__")[-1]))
        }
        if not overrides:
            raise MolehuntError(f"{self.learner} has no max_depth to reduce.")
        return replace(self, estimator=clone(self.estimator).set_params(**overrides))


def list_input_formats(
    estimator: Estimator, encoder: Encoder, feature_count: int, table_columns: Sequence[str], categorical: Sequence[str]
) -> tuple[InputFormat, ...]:
    """Return the formats to try, from the rawest. Their columns are in the order of `table_columns`.

    The columns of `encoder` after the first `feature_count` are constant, id-like or free text, and go only to an
    estimator that may select them. `categorical` names the columns that the user's frame stores as categories.
    """
    all_columns = tuple(name for name in table_columns if name in encoder.names)
    features = tuple(name for name in all_columns if name in encoder.names[:feature_count])
    text_columns = tuple(np.array(encoder.names)[np.array(encoder.kinds) == "category"].tolist())
    formats = [InputFormat("raw", features, tuple(categorical))]
    if _selects_columns(estimator):
        formats.insert(0, InputFormat("raw", all_columns, tuple(categorical)))
    if features:
        formats += [InputFormat("categorical", features, text_columns), InputFormat("numeric", features)]
    return tuple(dict.fromkeys(formats))


def _selects_columns(estimator: Estimator) -> bool:
    """A pipeline whose first step is the user's own class may also select columns."""
    components = list_components(estimator).values()
    return any(
        COLUMN_SELECTION_PARAMETERS & set(component.get_params(deep=False))
        or (hasattr(component, "transform") and not type(component).__module__.startswith(("sklearn", "imblearn")))
        for component in components
    )
