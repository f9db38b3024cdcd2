"""The Jacobian saliency map attack (Papernot et al., 2016): it perturbs the most salient value, one at a time."""

from dataclasses import dataclass

import torch
from torch import Tensor

from molehunt.augment.base_attack import AdversarialAugmenter, TargetModel


@dataclass(kw_only=True, repr=False, eq=False)
class JSMA(AdversarialAugmenter):
    """Each step changes one value by +/- `theta`. At most the fraction `share` of the values change, or just one."""

    theta: float = 1.0
    share: float = 0.2
    steps: int = 50

    def perturb_rows(self, model: TargetModel, rows: Tensor, classes: Tensor) -> Tensor:
        free_counts = (model.low < model.high).expand_as(rows).sum(dim=1, keepdim=True)
        max_changed = (self.share * free_counts).floor().clamp(min=1)
        is_changed = torch.zeros_like(rows, dtype=torch.bool)
        for _ in range(self.steps):
            margins, gradient = model.compute_gradient(lambda perturbed: model.compute_margin(perturbed, classes), rows)
            step = model.clip_rows(rows - self.theta * gradient.sign()) - rows
            saliency = -gradient * step * (is_changed | (is_changed.sum(dim=1, keepdim=True) < max_changed))
            max_saliency, columns = saliency.max(dim=1, keepdim=True)
            is_selected = torch.zeros_like(is_changed).scatter(1, columns, (margins[:, None] >= 0) & (max_saliency > 0))
            if not is_selected.any():
                break
            rows = rows + step * is_selected
            is_changed |= is_selected
        return rows


AUGMENTER = JSMA
