"""Optimizer construction and the gradient step that every network uses."""

from collections.abc import Iterable

from torch import Tensor
from torch.optim import Adam, Optimizer

ADAM_BETA2 = 0.999


def build_adam(parameters: Iterable[Tensor], learning_rate: float, beta1: float = 0.9) -> Adam:
    """Return PyTorch's Adam with its fused kernel, which is the fastest on small networks."""
    return Adam(parameters, learning_rate, (beta1, ADAM_BETA2), fused=True)


def minimize_loss(optimizer: Optimizer, loss: Tensor) -> Tensor:
    """Take one step of `optimizer` on `loss`, and return the detached loss.

    Gradients are computed for the optimizer's parameters only, so a GAN's generator step leaves the critic unchanged.
    """
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    loss.backward(inputs=parameters)
    optimizer.step()
    for parameter in parameters:
        parameter.grad = None  # as zero_grad does, without its profiler overhead
    return loss.detach()
