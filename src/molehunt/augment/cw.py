"""The Carlini-Wagner L2 attack (2017): gradient descent on the squared perturbation norm plus the weighted margin."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from molehunt.augment.base_attack import AdversarialAugmenter, TargetModel
from molehunt.neural.optimizers import build_adam, minimize_loss


@dataclass(kw_only=True, repr=False, eq=False)
class CarliniWagner(AdversarialAugmenter):
    """Finds each row's margin weight by binary search, in `searches` rounds of `steps` steps.

    Bounds are enforced by projection. The paper's tanh cannot move a value off a bound, and most counts are at 0.
    """

    searches: int = 4
    steps: int = 30
    learning_rate: float = 0.1
    confidence: float = 0.0

    def perturb_rows(self, model: TargetModel, rows: Tensor, classes: Tensor) -> Tensor:
        weights = torch.ones_like(rows[:, 0])
        lower_weights = torch.zeros_like(weights)
        upper_weights = torch.full_like(weights, torch.inf)
        best_rows = rows.clone()
        best_distances = torch.full_like(weights, torch.inf)
        perturbed = nn.Parameter(rows.clone())
        for _ in range(self.searches):
            optimizer = build_adam([perturbed], self.learning_rate)
            has_succeeded = torch.zeros_like(weights, dtype=torch.bool)
            for _ in range(self.steps):
                margins = model.compute_margin(perturbed, classes) + self.confidence
                distances = (perturbed - rows).square().sum(dim=1)
                has_succeeded |= margins < 0
                is_better = (margins < 0) & (distances < best_distances)
                best_rows[is_better] = perturbed.detach()[is_better]
                best_distances[is_better] = distances.detach()[is_better]
                minimize_loss(optimizer, (distances + weights * margins.relu()).sum())
                perturbed.detach().clamp_(model.low, model.high)
            upper_weights = weights.where(has_succeeded, upper_weights)
            lower_weights = lower_weights.where(has_succeeded, weights)
            weights = ((lower_weights + upper_weights) / 2).where(upper_weights.isfinite(), weights * 10)
        return best_rows


AUGMENTER = CarliniWagner
