"""Device selection, thread limits, precision, seeding and batched inference."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from molehunt.core.arrays import Floats32
from molehunt.core.device import get_device_name
from molehunt.core.errors import MolehuntError
from molehunt.core.parallel import get_thread_count

INFERENCE_BATCH_SIZE = 2048  # small enough for the activations to stay in the CPU cache
BATCH_ALIGNMENT = 64
MIN_AUTOCAST_PARAMETERS = 100_000


def resolve_device(name: str | None) -> torch.device:
    """Return the device `name`, or that of `use_device` if it is None. "auto" selects CUDA if it is available."""
    name = str(name or get_device_name()).strip().lower()
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
        device_count = torch.get_device_module(device).device_count()
    except RuntimeError as error:
        raise MolehuntError(f"device must be auto, cpu, cuda or cuda:INDEX, not {name!r}.") from error
    if (device.index or 0) >= device_count:
        raise MolehuntError(
            f"device {name!r} is not available: PyTorch finds {device_count} of type {device.type}. Use auto or cpu."
        )
    return device


def create_autocast(network: nn.Module, device: torch.device) -> torch.autocast:
    """Return a context that computes a large network in bfloat16, on CPUs that support it. Weights stay float32."""
    is_large = sum(parameter.numel() for parameter in network.parameters()) >= MIN_AUTOCAST_PARAMETERS
    is_supported = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
    return torch.autocast("cpu", torch.bfloat16, enabled=is_large and is_supported and device.type == "cpu")


@contextmanager
def limit_threads() -> Iterator[None]:
    """Limit PyTorch to the CPUs available to the process. Its default, the host's cores, oversubscribes a container."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(min(previous_count, get_thread_count()))
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


@contextmanager
def use_reproducible_kernels(device: torch.device) -> Iterator[None]:
    """On CUDA, select deterministic kernels and full float32 convolutions inside the block.

    By default, some kernels sum in a varying order, so one seed gives different models. Convolutions may also round
    their inputs to TF32's 10-bit mantissa, so a model's predictions differ from those on a CPU.
    """
    if device.type != "cuda":
        yield
        return
    convolution_settings = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    previous_precision = convolution_settings.fp32_precision
    previous_mode = torch.get_deterministic_debug_mode()
    convolution_settings.fp32_precision = "ieee"
    torch.set_deterministic_debug_mode(previous_mode or "warn")
    try:
        yield
    finally:
        convolution_settings.fp32_precision = previous_precision
        torch.set_deterministic_debug_mode(previous_mode)


@contextmanager
def use_seed(seed: int, device: torch.device) -> Iterator[None]:
    """Seed PyTorch inside the block, and restore the caller's random state afterwards."""
    gpus = range(torch.get_device_module(device).device_count()) if device.type != "cpu" else ()
    with (
        limit_threads(),
        use_reproducible_kernels(device),
        torch.random.fork_rng(gpus, device_type=device.type if gpus else "cuda"),
        torch.enable_grad(),
    ):
        (torch.manual_seed if gpus else torch.default_generator.manual_seed)(seed)
        yield


def predict_in_batches(forward: Callable[[Tensor], Tensor], rows: Floats32, device: torch.device) -> Floats32:
    """Apply `forward` to `rows` in batches, without gradients.

    Matrix kernels round their remainder rows differently, so batches are padded to a multiple of BATCH_ALIGNMENT.
    A row's result is then independent of its index.
    """
    with limit_threads(), use_reproducible_kernels(device), torch.no_grad():
        batches = torch.split(torch.from_numpy(rows), INFERENCE_BATCH_SIZE)
        padded = (torch.cat([batch, batch[:1].expand(-len(batch) % BATCH_ALIGNMENT, -1)]) for batch in batches)
        return np.concatenate([forward(batch.to(device)).cpu().numpy() for batch in padded])[: len(rows)]
