"""The conditional GAN (Mirza and Osindero, 2014), with the non-saturating loss. Both networks receive the class."""

from torch import Tensor
from torch.nn.functional import softplus

from molehunt.augment.base_gan import BaseGAN


class CGAN(BaseGAN):
    def _compute_critic_loss(self, real: Tensor, fake: Tensor, classes: Tensor) -> Tensor:
        real_scores, fake_scores = self._score_real_and_fake(real, fake, classes)
        return (softplus(-real_scores) + softplus(fake_scores)).mean()

    def _compute_generator_loss(self, fake: Tensor, classes: Tensor) -> Tensor:
        return softplus(-self._score_rows(fake, classes)).mean()


AUGMENTER = CGAN
