"""TabNet (Arik and Pfister, 2021): each decision step selects columns with a sparse attention mask."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from molehunt.core.arrays import Floats
from molehunt.learners.base import Classifier
from molehunt.learners.base_network import BaseNetwork
from molehunt.neural.layers import compute_sparsemax
from molehunt.neural.runtime import predict_in_batches

RESIDUAL_SCALE = math.sqrt(0.5)  # preserves the variance of a sum of two terms
INITIAL_MASK_SCALE = 0.1  # masks start dense: a column that is masked out at initialisation gets no gradient


class _FeatureTransformer(nn.Module):
    """Gated linear units with residual connections: the layers shared by all steps, then one step-specific layer."""

    def __init__(self, shared: list[nn.Linear], width: int) -> None:
        super().__init__()
        self.linears = nn.ModuleList([*shared, nn.Linear(width, 2 * width, bias=False)])
        self.norms = nn.ModuleList(nn.BatchNorm1d(2 * width) for _ in self.linears)

    def forward(self, values: Tensor) -> Tensor:
        for depth, (linear, norm) in enumerate(zip(self.linears, self.norms, strict=True)):
            gated = functional.glu(norm(linear(values)))
            values = (values + gated) * RESIDUAL_SCALE if depth else gated
        return values


def _build_attentive_transformer(width: int, column_count: int) -> nn.Module:
    norm = nn.BatchNorm1d(column_count)
    nn.init.constant_(norm.weight, INITIAL_MASK_SCALE)
    return nn.Sequential(nn.Linear(width, column_count, bias=False), norm)


class _TabNet(nn.Module):
    def __init__(self, input_width: int, output_width: int, width: int, steps: int, relaxation: float) -> None:
        super().__init__()
        shared = [nn.Linear(input_width, 4 * width, bias=False)]
        self.transformers = nn.ModuleList(_FeatureTransformer(shared, 2 * width) for _ in range(steps + 1))
        self.attenders = nn.ModuleList(_build_attentive_transformer(width, input_width) for _ in range(steps))
        self.head = nn.Linear(width, output_width)
        self.relaxation = relaxation

    def run_steps(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the decisions as (rows, steps, width) and the masks as (rows, steps, columns)."""
        initial_transformer, *step_transformers = self.transformers
        attention = initial_transformer(rows).chunk(2, dim=1)[1]
        prior_scale = rows.new_ones(1)
        decisions = []
        masks = []
        for attender, transformer in zip(self.attenders, step_transformers, strict=True):
            masks.append(compute_sparsemax(attender(attention) * prior_scale))
            prior_scale = prior_scale * (self.relaxation - masks[-1])
            decision, attention = transformer(masks[-1] * rows).chunk(2, dim=1)
            decisions.append(decision)
        return torch.stack(decisions, dim=1).relu(), torch.stack(masks, dim=1)

    def forward(self, rows: Tensor) -> Tensor:
        return self.head(self.run_steps(rows)[0].sum(dim=1))


@dataclass(kw_only=True, repr=False, eq=False)
class TabNetClassifier(Classifier, BaseNetwork):
    """`width` is the paper's Nd and Na, `relaxation` its gamma, and `sparsity` the weight of the masks' entropy."""

    steps: int = 3
    width: int = 16
    relaxation: float = 1.3
    sparsity: float = 0.001
    batch_size: int = 512
    learning_rate: float = 0.02

    def masks(self, X: ArrayLike) -> Floats:
        """Return each step's attention mask, as (rows, steps, columns). Each mask sums to 1."""
        scaled = self.scaler_.transform(self._validate_rows(X))
        masks = predict_in_batches(lambda rows: self._tabnet.run_steps(rows)[1], scaled, self.offset_.device)
        return self.scaler_.sum_by_source_column(masks)

    def attention(self, X: ArrayLike) -> Floats:
        """Return the masks weighted by each step's decision, as (rows, columns). Each row sums to 1."""

        def aggregate_masks(rows: Tensor) -> Tensor:
            decisions, masks = self._tabnet.run_steps(rows)
            return ((decisions.sum(dim=2, keepdim=True) + 1e-9) * masks).sum(dim=1)

        scaled = self.scaler_.transform(self._validate_rows(X))
        weights = self.scaler_.sum_by_source_column(predict_in_batches(aggregate_masks, scaled, self.offset_.device))
        return weights / np.sum(weights, axis=1, keepdims=True)

    @property
    def _tabnet(self) -> _TabNet:
        assert isinstance(self.network_, _TabNet)
        return self.network_

    def _build_layers(self, input_width: int, output_width: int) -> nn.Module:
        return _TabNet(input_width, output_width, self.width, self.steps, self.relaxation)

    def _compute_loss(self, rows: Tensor, target: Tensor) -> Tensor:
        decisions, masks = self._tabnet.run_steps(rows)
        entropy = -(masks * (masks + 1e-10).log()).sum() / (len(rows) * self.steps)
        return self._compute_prediction_loss(self._tabnet.head(decisions.sum(dim=1)), target) + self.sparsity * entropy


CLASSIFIER = TabNetClassifier
