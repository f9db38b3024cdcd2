"""The fast gradient sign method (Goodfellow et al., 2015): one step of equal size in every numeric column."""

from dataclasses import dataclass

from torch import Tensor

from molehunt.augment.base_attack import AdversarialAugmenter, TargetModel


@dataclass(kw_only=True, repr=False, eq=False)
class FGSM(AdversarialAugmenter):
    """`epsilon` bounds the change of each value."""

    epsilon: float = 0.3

    def perturb_rows(self, model: TargetModel, rows: Tensor, classes: Tensor) -> Tensor:
        def compute_log_odds(perturbed: Tensor) -> Tensor:
            # Its gradient has the direction of the log likelihood's, but does not vanish where the model is confident.
            logits = model.compute_logits(perturbed)
            indices = classes[:, None]
            return logits.gather(1, indices)[:, 0] - logits.scatter(1, indices, -float("inf")).logsumexp(dim=1)

        return model.clip_rows(rows - self.epsilon * model.compute_gradient(compute_log_odds, rows)[1].sign())


AUGMENTER = FGSM
