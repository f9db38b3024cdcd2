"""Inference for the pretrained network, in NumPy alone."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from molehunt.core.arrays import Floats


@dataclass(frozen=True)
class Perceptron:
    """A multilayer perceptron with ReLU activations and one output. `weights[i]` has shape (inputs, outputs)."""

    weights: tuple[Floats, ...]
    biases: tuple[Floats, ...]

    @classmethod
    def from_file(cls, path: Path) -> Perceptron:
        tensors = {name: tensor.astype(np.float64) for name, tensor in load_file(path).items()}
        layers = range(len(tensors) // 2)
        return cls(*(tuple(tensors[f"{kind}{layer}"] for layer in layers) for kind in ("weight", "bias")))

    def save_file(self, path: Path) -> None:
        tensors = {f"weight{layer}": weight for layer, weight in enumerate(self.weights)}
        tensors |= {f"bias{layer}": bias for layer, bias in enumerate(self.biases)}
        save_file({name: np.ascontiguousarray(tensor, np.float32) for name, tensor in tensors.items()}, path)

    def compute_log_odds(self, inputs: Floats) -> Floats:
        """Map `inputs` (n, input_count) to shape (n,)."""
        activations = inputs
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            activations = np.maximum(activations @ weight + bias, 0)
        return activations @ self.weights[-1][:, 0] + self.biases[-1][0]
