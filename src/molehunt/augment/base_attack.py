"""The base of the adversarial augmenters: minority rows, perturbed to fool a surrogate model, keep their class."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from molehunt.augment.base import Augmenter, RowCounts
from molehunt.core.arrays import Bools, Floats, Ints
from molehunt.core.errors import MolehuntError
from molehunt.neural.layers import build_mlp
from molehunt.neural.optimizers import build_adam, minimize_loss
from molehunt.neural.runtime import resolve_device, use_seed
from molehunt.neural.training import train_network
from molehunt.tabular.scaler import Scaler

SURROGATE_ROWS = 8192
SURROGATE_EPOCHS = 10
SURROGATE_WIDTHS = (64, 32)
MAX_ATTACKS_PER_CLASS = 1000  # unless the class has more rows; further rows are copies
JITTER_STD = 0.05  # makes repeated attacks on one row differ


@dataclass(frozen=True)
class TargetModel:
    """The attacked model and the bounds of each input value. A value whose `low` equals its `high` is fixed."""

    compute_logits: Callable[[Tensor], Tensor]
    low: Tensor
    high: Tensor

    def clip_rows(self, rows: Tensor) -> Tensor:
        return rows.clamp(self.low, self.high)

    def compute_margin(self, rows: Tensor, classes: Tensor) -> Tensor:
        """Return each row's true-class logit minus its highest other logit. It is negative if misclassified."""
        logits = self.compute_logits(rows)
        indices = classes[:, None]
        return logits.gather(1, indices)[:, 0] - logits.scatter(1, indices, -torch.inf).amax(dim=1)

    def compute_gradient(self, objective: Callable[[Tensor], Tensor], rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the per-row `objective` and its gradient, which is set to 0 where descent would cross a bound."""
        rows = rows.detach().requires_grad_()
        values = objective(rows)
        (gradient,) = torch.autograd.grad(values.sum(), rows)
        return values.detach(), gradient * torch.where(gradient > 0, rows > self.low, rows < self.high)


@dataclass(kw_only=True, repr=False, eq=False)
class AdversarialAugmenter(Augmenter):
    """Perturbs numeric values only, in units of their standard deviation. Categories and missing values are fixed."""

    device: str | None = None

    def perturb_rows(self, model: TargetModel, rows: Tensor, classes: Tensor) -> Tensor:
        """Return `rows`, perturbed within the attack's budget so that `model` does not predict their `classes`."""
        raise NotImplementedError

    def _get_reference_rows(self, rows: Floats, is_in_class: Bools) -> Floats:
        return rows  # adversarial rows are meant to leave their class's range

    def _generate_rows(
        self, rows: Floats, codes: Ints, counts: RowCounts, rng: np.random.Generator
    ) -> dict[int, Floats]:
        scaler = Scaler.fit(rows, self.kinds_, apply_asinh=False)
        device = resolve_device(self.device)
        numeric_count = len(scaler.numeric_indices)
        if not numeric_count:
            raise MolehuntError("Adversarial augmenters perturb numeric columns, and all columns are categories.")
        scaled = torch.from_numpy(scaler.transform(rows)).to(device)
        generated = {}
        with use_seed(int(rng.integers(2**31)), device):
            surrogate = self._train_surrogate(scaled, codes, rng)
            for code, count in counts.items():
                members = rng.permutation(np.flatnonzero(codes == code))
                sources = np.resize(members, min(count, max(MAX_ATTACKS_PER_CLASS, len(members))))
                class_rows = rows[sources]
                start = scaled[torch.from_numpy(sources)]
                is_free = torch.zeros_like(start, dtype=torch.bool)
                is_free[:, :numeric_count] = torch.from_numpy(~np.isnan(class_rows[:, scaler.numeric_indices]))
                low, high = (bound.where(is_free, start) for bound in scaled.aminmax(dim=0))
                model = TargetModel(surrogate, low, high)
                is_repeat = torch.arange(len(start), device=device)[:, None] >= len(members)
                jittered = model.clip_rows(start + JITTER_STD * is_repeat * torch.randn_like(start))
                perturbation = self.perturb_rows(model, jittered, torch.full([len(start)], code, device=device)) - start
                class_rows[:, scaler.numeric_indices] += perturbation[:, :numeric_count].cpu().numpy() * scaler.stds
                generated[code] = class_rows[np.arange(count) % len(class_rows)]
        return generated

    def _train_surrogate(self, scaled: Tensor, codes: Ints, rng: np.random.Generator) -> nn.Module:
        """Return a small MLP that is trained on a class-balanced sample."""
        class_count = len(self.classes_)
        class_size = SURROGATE_ROWS // class_count + 1
        indices = np.concatenate([rng.choice(np.flatnonzero(codes == code), class_size) for code in range(class_count)])
        network = build_mlp([scaled.shape[1], *SURROGATE_WIDTHS, class_count], lambda: [nn.ReLU()]).to(scaled.device)
        optimizer = build_adam(network.parameters(), 0.003)

        def train_batch(rows: Tensor, target: Tensor) -> dict[str, Tensor]:
            # Label smoothing keeps the logits, and so the attacks' step sizes, on the same scale for every table.
            loss = functional.cross_entropy(network(rows), target, label_smoothing=0.01)
            return {"surrogate": minimize_loss(optimizer, loss)}

        data = [scaled[torch.from_numpy(indices)], torch.from_numpy(codes[indices]).to(scaled.device)]
        self.losses_ = train_network(network, train_batch, data, epochs=SURROGATE_EPOCHS, batch_size=256)
        return network.requires_grad_(False)
