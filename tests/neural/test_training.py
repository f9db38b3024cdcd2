import copy

import pytest
import torch
from torch import nn

from molehunt import MolehuntError
from molehunt.neural import runtime
from molehunt.neural.layers import AlphaDropout, ConvolutionStack, compute_sparsemax
from molehunt.neural.optimizers import build_adam, minimize_loss
from molehunt.neural.training import EarlyStopping, train_network

CPU = torch.device("cpu")


def test_each_row_is_used_once_per_epoch_with_its_target():
    visited = []

    def train_batch(rows, target):
        assert rows.equal(-target)
        visited.extend(rows.tolist())
        return {"size": torch.tensor(float(len(rows)))}

    data = [torch.arange(1001), -torch.arange(1001)]
    curves = train_network(nn.Identity(), train_batch, data, epochs=2, batch_size=100)
    assert sorted(visited[:1001]) == sorted(visited[1001:]) == list(range(1001))
    assert visited[:1001] != visited[1001:]
    assert curves["size"] == pytest.approx([100.1, 100.1])


def test_early_stopping_restores_the_best_weights():
    network = nn.Linear(1, 1)
    validation_losses = iter([3.0, 1, 2, 2, 0])
    weights = []
    optimizer = build_adam(network.parameters(), 0.1)

    def compute_loss():
        weights.append(network.weight.item())
        return next(validation_losses)

    def train_batch(rows):
        return {"training": minimize_loss(optimizer, network(rows).sum())}

    stopping = EarlyStopping(compute_loss, 2)
    curves = train_network(network, train_batch, [torch.ones(4, 1)], epochs=9, batch_size=4, stopping=stopping)
    assert curves["held-out"] == [3, 1, 2, 2]
    assert network.weight.item() == weights[1] != weights[-1]


def test_divergence_is_an_error():
    with pytest.raises(MolehuntError, match="diverged"):
        train_network(nn.Identity(), lambda rows: {"loss": rows.sum() / 0}, [torch.ones(4)], epochs=1, batch_size=4)


def test_use_seed_limits_threads_and_restores_the_callers_state(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # joblib treats this like a container's CPU limit
    original_count = torch.get_num_threads()
    state = torch.get_rng_state()
    torch.set_num_threads(3)
    with runtime.use_seed(5, CPU):
        count_inside = torch.get_num_threads()
        sample = torch.rand(1)
    count_after = torch.get_num_threads()
    torch.set_num_threads(original_count)
    assert (count_inside, count_after) == (1, 3)
    assert sample == torch.rand(1, generator=torch.Generator().manual_seed(5))
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize(("has_gpu", "device"), [(True, "cuda"), (False, "cpu")])
def test_auto_selects_a_gpu_if_available(monkeypatch, has_gpu, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    assert runtime.resolve_device("auto").type == device
    assert runtime.resolve_device("cpu") == CPU


def test_sparsemax_and_its_gradient_match_the_sorting_algorithm():
    with runtime.use_seed(0, CPU):
        scores = (torch.randn(300, 40, dtype=torch.float64) * torch.logspace(-3, 2, 300)[:, None]).requires_grad_()
        weights = torch.randn_like(scores)
    ordered = scores.sort(dim=1, descending=True).values
    expected = (scores - ((ordered.cumsum(dim=1) - 1) / torch.arange(1, 41)).amax(dim=1, keepdim=True)).relu()
    actual = compute_sparsemax(scores)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad((masks * weights).sum(), scores) for masks in (actual, expected)))


def test_alpha_dropout_matches_pytorchs_values_and_rate():
    with runtime.use_seed(0, CPU):
        actual, expected = (layer(0.2)(torch.ones(2000, 2000)) for layer in (AlphaDropout, nn.AlphaDropout))
    torch.testing.assert_close(torch.stack([*actual.aminmax()]), torch.stack([*expected.aminmax()]))
    assert (actual < 0).float().mean() == pytest.approx(0.2, abs=0.02)
    assert not actual[0].equal(actual[1])


def test_convolution_stack_matches_conv1d():
    stack = ConvolutionStack(7, [4], lambda _: [])
    rows = torch.randn(5, 7)
    layer = stack.layers[0]
    convolved = nn.functional.conv1d(rows[:, None], layer.weight[:, :, 0], layer.bias, padding=1)
    torch.testing.assert_close(stack(rows), nn.functional.max_pool1d(convolved, 2, ceil_mode=True).mT.flatten(1))


def test_fused_adam_matches_the_default_implementation_on_channels_last_weights():
    rows = torch.randn(9, 7, generator=torch.Generator().manual_seed(0))
    actual = ConvolutionStack(7, [4, 4], lambda _: [])
    expected = copy.deepcopy(actual)
    fused_optimizer = build_adam(actual.parameters(), 0.01, beta1=0.5)
    default_optimizer = torch.optim.Adam(expected.parameters(), 0.01, (0.5, 0.999))
    for _ in range(5):
        minimize_loss(fused_optimizer, actual(rows).square().sum())
        default_optimizer.zero_grad()
        expected(rows).square().sum().backward()
        default_optimizer.step()
    torch.testing.assert_close(actual.state_dict(), expected.state_dict())


def test_minimize_loss_leaves_no_gradient_on_another_network():
    generator = nn.Linear(2, 2)
    critic = nn.Linear(2, 1)
    minimize_loss(build_adam(generator.parameters(), 0.1), critic(generator(torch.ones(3, 2))).sum())
    assert all(parameter.grad is None for parameter in [*generator.parameters(), *critic.parameters()])
