"""A self-normalising convolutional network: two convolutions along the columns, then three dense layers."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import nn

from molehunt.learners.base import Classifier
from molehunt.learners.base_network import BaseNetwork
from molehunt.neural.layers import AlphaDropout, ConvolutionStack, build_mlp, initialize_lecun_uniform


@dataclass(kw_only=True, repr=False, eq=False)
class SNNCNNClassifier(Classifier, BaseNetwork):
    channels: Sequence[int] = (16, 16)
    widths: Sequence[int] = (64, 32, 16)
    dropout: float = 0.2

    def _build_layers(self, input_width: int, output_width: int) -> nn.Module:
        convolutions = ConvolutionStack(
            input_width, self.channels, lambda channel_count: [nn.BatchNorm2d(channel_count), nn.SELU(inplace=True)]
        )
        widths = [convolutions.output_width, *self.widths, output_width]
        head = build_mlp(widths, lambda: [nn.SELU(inplace=True), AlphaDropout(self.dropout)])
        return initialize_lecun_uniform(nn.Sequential(convolutions, head))


CLASSIFIER = SNNCNNClassifier
