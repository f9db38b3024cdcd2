"""The auxiliary-classifier GAN (Odena et al., 2017): the critic predicts the class instead of receiving it."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, softplus

from molehunt.augment.base_gan import BaseGAN


class ACGAN(BaseGAN):
    def _get_critic_shape(self, width: int, class_count: int) -> tuple[int, int]:
        return width, 1 + class_count

    def _compute_critic_loss(self, real: Tensor, fake: Tensor, classes: Tensor) -> Tensor:
        real_outputs, fake_outputs = self.critic_(torch.cat([real, fake])).chunk(2)
        adversarial_loss = (softplus(-real_outputs[:, 0]) + softplus(fake_outputs[:, 0])).mean()
        # The classifier trains on real rows only. Otherwise both networks can converge on permuted classes.
        return adversarial_loss + cross_entropy(real_outputs[:, 1:], classes)

    def _compute_generator_loss(self, fake: Tensor, classes: Tensor) -> Tensor:
        outputs = self.critic_(fake)
        return softplus(-outputs[:, 0]).mean() + cross_entropy(outputs[:, 1:], classes)


AUGMENTER = ACGAN
