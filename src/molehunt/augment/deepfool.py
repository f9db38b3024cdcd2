"""DeepFool (Moosavi-Dezfooli et al., 2016): repeated projection onto the nearest linearised decision boundary."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from molehunt.augment.base_attack import AdversarialAugmenter, TargetModel


@dataclass(kw_only=True, repr=False, eq=False)
class DeepFool(AdversarialAugmenter):
    """Each step passes the boundary by the fraction `overshoot`. Distances are Euclidean."""

    steps: int = 30
    overshoot: float = 0.02

    def perturb_rows(self, model: TargetModel, rows: Tensor, classes: Tensor) -> Tensor:
        def compute_class_margin(other_class: int, perturbed: Tensor) -> Tensor:
            logits = model.compute_logits(perturbed)
            return logits.gather(1, classes[:, None])[:, 0] - logits[:, other_class]

        for _ in range(self.steps):
            is_correct = model.compute_margin(rows, classes) >= 0
            if not is_correct.any():
                break
            min_distances = torch.full_like(rows[:, 0], torch.inf)
            step = torch.zeros_like(rows)
            for other_class in range(model.compute_logits(rows[:1]).shape[1]):
                margins, gradient = model.compute_gradient(partial(compute_class_margin, other_class), rows)
                norms = torch.linalg.vector_norm(gradient, dim=1)
                distances = (margins + 1e-4) / norms
                is_nearer = is_correct & (norms > 1e-9) & (distances < min_distances)
                min_distances = distances.where(is_nearer, min_distances)
                step = (gradient * (distances / norms)[:, None]).where(is_nearer[:, None], step)
            rows = model.clip_rows(rows - (1 + self.overshoot) * step)
        return rows


AUGMENTER = DeepFool
