"""The tabular variational autoencoder (Xu et al., 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.mixture import GaussianMixture
from torch import Tensor, nn

from molehunt.augment.base_mode_normalized import ModeNormalizedSynthesizer
from molehunt.neural.layers import build_mlp
from molehunt.neural.optimizers import build_adam, minimize_loss
from molehunt.neural.runtime import create_autocast
from molehunt.neural.training import TrainingStep

MIN_LOG_NOISE = -2.0
MIXTURE_SAMPLE_SIZE = 4000
ROWS_PER_COMPONENT = 50
MAX_COMPONENTS = 20


@dataclass(kw_only=True, repr=False, eq=False)
class TVAE(ModeNormalizedSynthesizer):
    """`faithfulness` weights the reconstruction loss against the KL divergence. At 1, weak dependencies are not learnt.

    The aggregate posterior does not cover the prior, so latent vectors come from a Gaussian mixture fitted to it.
    """

    widths: Sequence[int] = (128, 128)
    latent: int = 32
    faithfulness: float = 2.0

    def _build_networks(self, rows: Tensor, classes: Tensor) -> tuple[nn.Module, TrainingStep]:
        normalizer = self.normalizer_
        class_count = classes.shape[1]
        self.encoded_rows_ = rows
        self.one_hot_classes_ = classes
        self.encoder_ = build_mlp([normalizer.width + class_count, *self.widths, 2 * self.latent], lambda: [nn.ReLU()])
        decoder_widths = [self.latent + class_count, *reversed(self.widths), normalizer.width]
        self.decoder_ = build_mlp(decoder_widths, lambda: [nn.ReLU()])
        noise = nn.ParameterList([torch.full([normalizer.numeric_count], -0.5)])
        networks = nn.ModuleList([self.encoder_, self.decoder_, noise]).to(rows.device)
        self.log_noise_ = noise[0]
        optimizer = build_adam(networks.parameters(), self.learning_rate)
        autocast = create_autocast(networks, rows.device)

        def train_batch(indices: Tensor) -> dict[str, Tensor]:
            reconstruction, divergence = self._compute_losses(rows[indices], classes[indices], autocast)
            minimize_loss(optimizer, self.faithfulness * reconstruction + divergence)
            return {"reconstruction": reconstruction.detach(), "divergence": divergence.detach()}

        return networks, train_batch

    def _compute_losses(self, rows: Tensor, classes: Tensor, autocast: torch.autocast) -> tuple[Tensor, Tensor]:
        """Return the mean reconstruction loss and the mean KL divergence."""
        numeric_count = self.normalizer_.numeric_count
        with autocast:
            latent, mean, std = self._sample_posterior(rows, classes)
            outputs = self.decoder_(torch.cat([latent, classes], dim=1)).float()
        log_noise = self.log_noise_.clamp(min=MIN_LOG_NOISE)
        residuals = (outputs - rows)[:, :numeric_count] / log_noise.exp()
        flag_log_likelihood = (self.normalizer_.compute_log_probabilities(outputs) * rows[:, numeric_count:]).sum()
        reconstruction = (residuals.square().sum() / 2 - flag_log_likelihood) / len(rows) + log_noise.sum()
        return reconstruction, ((mean.square() + std.square() - 1) / 2 - std.log()).sum() / len(rows)

    def _sample_posterior(self, rows: Tensor, classes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return a latent sample for each row, and the posterior's mean and standard deviation."""
        mean, log_std = self.encoder_(torch.cat([rows, classes], dim=1)).float().chunk(2, dim=1)
        std = log_std.clamp(max=2).exp()
        return mean + std * torch.randn_like(mean), mean, std

    def _sample_batch(self, classes: Tensor) -> Tensor:
        members = (self.one_hot_classes_ @ classes[0]).nonzero()[:, 0]
        indices = members[torch.randint(len(members), (MIXTURE_SAMPLE_SIZE,), device=members.device)]
        posterior = self._sample_posterior(self.encoded_rows_[indices], self.one_hot_classes_[indices])[0]
        component_count = int(np.clip(len(members) // ROWS_PER_COMPONENT, 1, MAX_COMPONENTS))
        mixture = GaussianMixture(component_count, tol=0.1, reg_covar=1e-4, random_state=int(torch.randint(2**31, ())))
        mixture.fit(posterior.double().cpu().numpy())
        latent = torch.from_numpy(mixture.sample(len(classes))[0])[torch.randperm(len(classes))]
        outputs = self.decoder_(torch.cat([latent.to(classes), classes], dim=1))
        offsets = outputs[:, : self.normalizer_.numeric_count]
        offsets += torch.randn_like(offsets) * self.log_noise_.clamp(min=MIN_LOG_NOISE).exp()
        return outputs


AUGMENTER = TVAE
