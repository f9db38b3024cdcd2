"""Layers that several networks share."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

SELU_SATURATION = -1.7580993408473766  # the limit of SELU at negative infinity
MASK_STRIDE = 3  # at stride 1 PyTorch returns a column-major result, which slows every later operation


def build_mlp(widths: Sequence[int], build_activation: Callable[[], list[nn.Module]]) -> nn.Sequential:
    """Return linear layers from `widths[0]` to `widths[-1]`, with the layers of `build_activation` between them."""
    layers: list[nn.Module] = []
    for input_width, output_width in pairwise(widths):
        if layers:
            layers += build_activation()
        layers.append(nn.Linear(input_width, output_width))
    return nn.Sequential(*layers)


class AlphaDropout(nn.Module):
    """Alpha dropout whose per-row masks are sliding windows on one random vector.

    This needs about a hundredth of the random numbers that `nn.AlphaDropout` draws.
    """

    def __init__(self, probability: float) -> None:
        super().__init__()
        self.probability = probability
        self.gain = ((1 - probability) * (1 + probability * SELU_SATURATION**2)) ** -0.5

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        row_count, width = values.shape
        uniform = torch.rand((row_count - 1) * MASK_STRIDE + width, device=values.device)
        scale = (uniform >= self.probability) * self.gain
        shift = SELU_SATURATION * (self.gain * (1 - self.probability) - scale)
        shift, scale = (vector.to(values.dtype).unfold(0, width, MASK_STRIDE) for vector in (shift, scale))
        return torch.addcmul(shift, values, scale)


class ConvolutionStack(nn.Module):
    """Blocks of a 1-D convolution, max pooling by 2 and `build_activation`. The output is (rows, `output_width`).

    A row is treated as a channels-last image of height 1, for which PyTorch has much faster kernels than for Conv1d.
    """

    def __init__(self, width: int, channels: Sequence[int], build_activation: Callable[[int], list[nn.Module]]) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for input_channels, output_channels in pairwise([1, *channels]):
            convolution = nn.Conv2d(input_channels, output_channels, (1, 3), padding=(0, 1))
            layers += [convolution, nn.MaxPool2d((1, 2), ceil_mode=True), *build_activation(output_channels)]
            width = (width + 1) // 2
        self.layers = nn.Sequential(*layers).to(memory_format=torch.channels_last)
        self.output_width = width * channels[-1]

    def forward(self, rows: Tensor) -> Tensor:
        return self.layers(rows[:, None, :, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1)


def initialize_lecun_uniform(network: nn.Module) -> nn.Module:
    """Set weights to variance 1 / fan-in and biases to 0, which SELU layers need to stay normalised."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="linear")
            nn.init.zeros_(layer.bias)
    return network


def compute_sparsemax(scores: Tensor) -> Tensor:
    """Return the Euclidean projection of each row of `scores` onto the probability simplex.

    The threshold is raised until the support stops shrinking (Michelot's algorithm): exact, and faster than sorting.
    """
    with torch.no_grad():
        threshold = scores.amax(dim=1, keepdim=True) - 1
        previous_total = -1.0
        while True:
            excess = (scores - threshold).relu_()
            support = excess.sign()
            support_size = support.sum(dim=1, keepdim=True)
            total = support_size.sum().item()
            if previous_total >= 0 and not total < previous_total:
                break
            previous_total = total
            threshold += ((excess.sum(dim=1, keepdim=True) - 1) / support_size).relu_()
    supported = scores * support
    return (supported - support * ((supported.sum(dim=1, keepdim=True) - 1) / support_size)).relu()


def add_gumbel_noise(logits: Tensor) -> Tensor:
    """Return `logits` plus standard Gumbel noise. The argmax of the result is a sample from their softmax."""
    return logits - torch.rand_like(logits).clamp_(1e-10, 1 - 1e-7).log_().neg_().log_()
