"""A multi-layer perceptron with ReLU activations."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import nn

from molehunt.learners.base import Classifier, Regressor
from molehunt.learners.base_network import BaseNetwork
from molehunt.neural.layers import build_mlp


@dataclass(kw_only=True, repr=False, eq=False)
class _MLP(BaseNetwork):
    widths: Sequence[int] = (128, 64)

    def _build_layers(self, input_width: int, output_width: int) -> nn.Module:
        return build_mlp([input_width, *self.widths, output_width], lambda: [nn.ReLU(inplace=True)])


class MLPClassifier(Classifier, _MLP):
    pass


class MLPRegressor(Regressor, _MLP):
    pass


CLASSIFIER = MLPClassifier
REGRESSOR = MLPRegressor
