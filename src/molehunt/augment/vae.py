"""A conditional variational autoencoder."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from molehunt.augment.base_generator import ConditionalGenerator
from molehunt.neural.layers import build_mlp
from molehunt.neural.optimizers import build_adam, minimize_loss
from molehunt.neural.row_layout import RowLayout
from molehunt.neural.training import TrainingStep

MIN_LOG_NOISE = -3.0  # otherwise the likelihood of a constant column is unbounded


class _Autoencoder(nn.Module):
    def __init__(self, layout: RowLayout, class_count: int, widths: Sequence[int], latent_width: int) -> None:
        super().__init__()
        self.encoder = build_mlp([layout.width + class_count, *widths, 2 * latent_width], lambda: [nn.ReLU()])
        self.decoder = build_mlp([latent_width + class_count, *reversed(widths), layout.width], lambda: [nn.ReLU()])
        self.log_noise = nn.Parameter(torch.full([layout.numeric_count], -1.0))


@dataclass(kw_only=True, repr=False, eq=False)
class VAE(ConditionalGenerator):
    """Observation noise is learnt per column and sampled too, since the decoded means have too low a variance."""

    widths: Sequence[int] = (128, 64)
    latent: int = 16
    learning_rate: float = 0.003

    def _build_networks(self, layout: RowLayout, class_count: int) -> nn.Module:
        self.autoencoder_ = _Autoencoder(layout, class_count, self.widths, self.latent)
        return self.autoencoder_

    def _build_training_step(self) -> TrainingStep:
        network = self.autoencoder_
        optimizer = build_adam(network.parameters(), self.learning_rate)

        def train_batch(rows: Tensor, classes: Tensor) -> dict[str, Tensor]:
            mean, log_std = network.encoder(torch.cat([rows, classes], dim=1)).chunk(2, dim=1)
            std = log_std.exp()
            log_noise = network.log_noise.clamp(min=MIN_LOG_NOISE)
            outputs = network.decoder(torch.cat([mean + std * torch.randn_like(mean), classes], dim=1))
            residuals = (outputs - rows)[:, : self.layout_.numeric_count] / log_noise.exp()
            total_error = residuals.square().sum() / 2 + self.layout_.compute_discrete_loss(outputs, rows)
            reconstruction = total_error / len(rows) + log_noise.sum()
            divergence = ((mean.square() + std.square() - 1) / 2 - log_std).sum() / len(rows)
            minimize_loss(optimizer, reconstruction + divergence)
            return {"reconstruction": reconstruction.detach(), "divergence": divergence.detach()}

        return train_batch

    def _sample_batch(self, classes: Tensor) -> Tensor:
        latent = torch.randn(len(classes), self.latent, device=classes.device)
        outputs = self.autoencoder_.decoder(torch.cat([latent, classes], dim=1))
        numeric = outputs[:, : self.layout_.numeric_count]
        numeric += torch.randn_like(numeric) * self.autoencoder_.log_noise.clamp(min=MIN_LOG_NOISE).exp()
        return self.layout_.sample_rows(outputs)


AUGMENTER = VAE
