"""A self-normalising multi-layer perceptron: SELU, LeCun initialisation and alpha dropout."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import nn

from molehunt.learners.base import Classifier
from molehunt.learners.base_network import BaseNetwork
from molehunt.neural.layers import AlphaDropout, build_mlp, initialize_lecun_uniform


@dataclass(kw_only=True, repr=False, eq=False)
class SNNMLPClassifier(Classifier, BaseNetwork):
    widths: Sequence[int] = (512, 256, 128, 64)
    dropout: float = 0.05
    learning_rate: float = 0.001

    def _build_layers(self, input_width: int, output_width: int) -> nn.Module:
        widths = [input_width, *self.widths, output_width]
        return initialize_lecun_uniform(build_mlp(widths, lambda: [nn.SELU(inplace=True), AlphaDropout(self.dropout)]))


CLASSIFIER = SNNMLPClassifier
