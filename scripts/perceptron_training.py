"""Fits a Perceptron with PyTorch. The package itself needs only NumPy to apply it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from molehunt.core.arrays import Bools, Floats
from molehunt.detectors.context.perceptron import Perceptron

BATCH_SIZE = 512
PEAK_LEARNING_RATE = 5e-3
WEIGHT_DECAY = 0.1
DROPOUT = 0.1
INPUT_NOISE = 0.1  # in standard deviations; it keeps the network from relying on details of the simulator
INITIAL_LOG_ODDS = -4.0


@dataclass(frozen=True)
class TrainingSet:
    inputs: Floats
    labels: Bools
    weights: Floats


def train_perceptron(examples: TrainingSet, widths: tuple[int, ...], epoch_count: int, seed: int) -> Perceptron:
    """Minimise weighted cross-entropy. The inputs' standardisation is folded into the first layer."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    means = examples.inputs.mean(axis=0, dtype=np.float64)
    stds = examples.inputs.std(axis=0, dtype=np.float64) + 0.1
    inputs, labels, weights = (
        torch.tensor(array, dtype=torch.float32)
        for array in ((examples.inputs - means) / stds, examples.labels, examples.weights)
    )
    layers = [nn.Linear(*sizes) for sizes in pairwise([inputs.shape[1], *widths, 1])]
    nn.init.constant_(layers[-1].bias, INITIAL_LOG_ODDS)
    later_layers = [module for layer in layers[1:] for module in (nn.ReLU(), layer)]
    network = nn.Sequential(layers[0], nn.Dropout(DROPOUT), *later_layers)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    step_count = epoch_count * (len(inputs) // BATCH_SIZE + 1)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, PEAK_LEARNING_RATE, total_steps=step_count)
    for _ in range(epoch_count):
        for rows in torch.randperm(len(inputs)).split(BATCH_SIZE):
            log_odds = network(inputs[rows] + INPUT_NOISE * torch.randn(len(rows), inputs.shape[1]))[:, 0]
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(log_odds, labels[rows], weights[rows]).backward()
            optimizer.step()
            scheduler.step()
    matrices = [layer.weight.detach().double().numpy().T for layer in layers]
    biases = [layer.bias.detach().double().numpy() for layer in layers]
    matrices[0] = matrices[0] / stds[:, None]
    biases[0] = biases[0] - means @ matrices[0]
    return Perceptron(tuple(matrices), tuple(biases))
