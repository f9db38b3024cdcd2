"""A small convolutional network: two convolutions along the columns, then one dense layer."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import nn

from molehunt.learners.base import Classifier
from molehunt.learners.base_network import BaseNetwork
from molehunt.neural.layers import ConvolutionStack, build_mlp


@dataclass(kw_only=True, repr=False, eq=False)
class CNNClassifier(Classifier, BaseNetwork):
    channels: Sequence[int] = (16, 32)
    widths: Sequence[int] = (64,)

    def _build_layers(self, input_width: int, output_width: int) -> nn.Module:
        convolutions = ConvolutionStack(input_width, self.channels, lambda _: [nn.ReLU()])
        head = build_mlp([convolutions.output_width, *self.widths, output_width], lambda: [nn.ReLU(inplace=True)])
        return nn.Sequential(convolutions, head)


CLASSIFIER = CNNClassifier
