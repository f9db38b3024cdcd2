"""A generator's output activation and loss for scaled rows: numeric columns, missing-value flags, one-hot blocks."""

import torch
from torch import Tensor
from torch.nn import functional

from molehunt.neural.layers import add_gumbel_noise
from molehunt.tabular.scaler import Scaler

GUMBEL_TEMPERATURE = 0.3


class RowLayout:
    def __init__(self, scaler: Scaler) -> None:
        self.width = scaler.width
        self.numeric_count = len(scaler.numeric_indices)
        self.category_slices = scaler.one_hot_slices
        self.missing_slice = slice(self.numeric_count, self.numeric_count + len(scaler.nullable_indices))

    def sample_rows(self, outputs: Tensor, *, hard: bool = False) -> Tensor:
        """Keep the numeric columns of `outputs`, and sample the others by Gumbel-softmax.

        With `hard`, samples are exactly 0 or 1, and the straight-through estimator gives their gradients.
        """
        if self.numeric_count == self.width:
            return outputs
        missing_logits = outputs[:, self.missing_slice]
        noisy_logits = add_gumbel_noise(outputs)
        missing = ((missing_logits + torch.rand_like(missing_logits).logit_(1e-7)) / GUMBEL_TEMPERATURE).sigmoid()
        categories = [(noisy_logits[:, block] / GUMBEL_TEMPERATURE).softmax(dim=1) for block in self.category_slices]
        soft = torch.cat([missing, *categories], dim=1)
        if not hard:
            return torch.cat([outputs[:, : self.numeric_count], soft], dim=1)
        flags = torch.cat([missing > 0.5, *(block == block.amax(dim=1, keepdim=True) for block in categories)], dim=1)
        return torch.cat([outputs[:, : self.numeric_count], flags + (soft - soft.detach())], dim=1)

    def compute_discrete_loss(self, outputs: Tensor, rows: Tensor) -> Tensor:
        """Return the summed negative log likelihood of the missing-value flags and categories of `rows`."""
        loss = functional.binary_cross_entropy_with_logits(
            outputs[:, self.missing_slice], rows[:, self.missing_slice], reduction="sum"
        )
        for block in self.category_slices:
            loss = loss + functional.cross_entropy(outputs[:, block], rows[:, block], reduction="sum")
        return loss
