"""The probes against plain references: autograd for their direction, and whole passes for what they look up."""

import numpy as np
import pytest
import torch
from torch import nn

from ddenn.modules.context import Context, repeatable
from ddenn.modules.rows import rows_of
from ddenn.modules.subswarms import Shard
from ddenn.modules.survey import subswarms_of

SUMS, FILTERS, PARAMETERS = "noise on sums", "noise on filters", "noise on parameters"


def squared_error(outputs, targets):
    return (outputs.flatten(1).sum(dim=1) - targets) ** 2


class Recurrent(nn.Module):
    """It calls one layer on all steps at once, with time as the first axis, and another at each step."""

    def __init__(self):
        super().__init__()
        self.feed, self.back = nn.Linear(3, 4, bias=False), nn.Linear(4, 4, bias=False)

    def forward(self, x):
        state = x.new_zeros(len(x), 4)
        for current in self.feed(x.transpose(0, 1)):
            state = self.back(state).add_(current).tanh_()
        return state


class Repeating(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 4, bias=False)
        self.decay = nn.Parameter(torch.full((4,), 0.8))

    def forward(self, x):
        state = 0
        for _ in range(3):
            state = (self.decay * state + self.layer(x.flatten(1))).tanh()
        return state


class Sorting(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 2)

    def forward(self, x):
        order = x[:, 0].argsort()
        return self.layer(x[order])[order.argsort()]


class Rounded(nn.Linear):
    def forward(self, x):
        rounded = self.weight + ((self.weight * 8).round() / 8 - self.weight).detach()
        return nn.functional.linear(x, rounded)


class Negated(nn.Linear):
    def forward(self, x):
        return -super().forward(x)


class Viewing(nn.Conv2d):
    def __call__(self, x):
        return super().__call__(x).view(len(x), -1)


def tied():
    first, second = nn.Linear(3, 3, bias=False), nn.Linear(3, 3, bias=False)
    second.weight = first.weight
    return nn.Sequential(first, nn.Tanh(), second)


def convolutions(bias=False):
    first, second = nn.Conv2d(2, 4, 2, padding=1, groups=2, bias=bias), nn.Conv2d(4, 2, 3, 2, groups=2, bias=bias)
    return nn.Sequential(nn.Sequential(first, nn.Tanh()), second)


CASES = {
    "convolutions": (convolutions, (2, 4, 4), [FILTERS, SUMS]),
    "same padding": (lambda: nn.Conv1d(2, 2, 3, padding="same"), (2, 2), [FILTERS]),
    "view": (lambda: Viewing(2, 2, 2, bias=False), (2, 3, 3), [SUMS]),
    "recurrent": (Recurrent, (3, 3), [SUMS, SUMS]),
    "repeating": (Repeating, (3, 1), [PARAMETERS, SUMS]),
    "sorting": (Sorting, (3,), [PARAMETERS]),
    "rounded": (lambda: Rounded(3, 2, bias=False), (3,), [SUMS]),
    "negated": (lambda: Negated(3, 2), (3,), [PARAMETERS]),
    "tied": (tied, (3,), [PARAMETERS]),
}


def prepared(make, shape, offset=0):
    torch.manual_seed(0)
    module, x, y = make(), torch.randn(32, *shape) + offset, torch.randn(32)
    with repeatable():
        context = Context(module, squared_error)
        subswarms = subswarms_of(context, rows_of((x, y), "data"))
        return module, x, y, context, subswarms, Shard(context.record(x, y, 0), np.random.default_rng(0))


def cosine(first, second):
    first, second = (torch.cat([own.flatten() for own in tensors]) for tensors in (first, second))
    return torch.cosine_similarity(first, second, dim=0).item()


@pytest.mark.parametrize("case", CASES)
def test_a_pull_points_down_the_gradient(case):
    make, shape, ways = CASES[case]
    module, x, y, context, subswarms, shard = prepared(make, shape)
    assert [subswarm.way for subswarm in subswarms] == ways

    squared_error(module(x), y).sum().backward()
    downhill = {id(context.trained[name]): -parameter.grad for name, parameter in module.named_parameters()}
    for subswarm in subswarms:
        with repeatable():
            pull = subswarm.pull(shard, 0.01, 100 if subswarm.way == PARAMETERS else 1000)
        # Each parameter is searched in its own unit, which is its scale.
        pairs = zip(subswarm.parameters, subswarm.scales, strict=True)
        assert cosine(pull.tensors, [scale * downhill.pop(id(own)) for own, scale in pairs]) > 0.95
    assert not downhill


@pytest.mark.parametrize("make", [lambda: nn.Linear(3, 2), lambda: nn.Conv1d(2, 2, 3, groups=2)])
def test_the_pull_on_weights_leaves_the_sums_at_the_mean_input_to_the_bias(make):
    module, x, y, _, [subswarm], shard = prepared(make, (3,) if isinstance(make(), nn.Linear) else (2, 3), offset=5)
    with repeatable():
        on_weights, on_bias = subswarm.pull(shard, 0.01, 1000).tensors

    squared_error(module(x), y).sum().backward()
    means = x.mean(dim=[0, *range(2, x.ndim)], keepdim=True).expand_as(x[:1])
    change = torch.func.functional_call(module, {"weight": on_weights, "bias": on_bias}, means)
    assert cosine([change], [-module.bias.grad]) > 0.999


def test_a_probe_skips_the_earlier_stages_and_gives_what_a_whole_pass_does():
    module, x, y, context, subswarms, shard = prepared(lambda: convolutions(bias=True), (2, 4, 4))
    rows, noise = torch.tensor([3, 3, 9]), torch.randn(3, 2, 2, 2)
    called = []
    context.stages[1].register_forward_hook(lambda *_: called.append(True))

    with repeatable():
        losses = context.replay(shard.clean, rows, subswarms[1].entry, {1: noise}, -0.5)
        assert torch.allclose(losses, squared_error(module(x[rows]) - 0.5 * noise, y[rows]), atol=1e-5)
    assert not called


def test_both_signs_of_a_probe_meet_the_same_random_numbers():
    class Jitter(nn.Module):
        def forward(self, x):
            return x + torch.randn_like(x)

    *_, context, [subswarm], shard = prepared(lambda: nn.Sequential(nn.Linear(3, 2), Jitter()), (3,))
    with repeatable():
        first, second = (context.replay(shard.clean, torch.arange(9), 0, {0: torch.ones(9, 2)}, 0) for _ in range(2))
    assert subswarm.way == SUMS and torch.equal(first, second)
