"""`NetworkProblem(score, module=...)`: a user's PyTorch module with one score for each evaluation."""

import pytest
import torch
from torch import nn

import ddenn
from ddenn.errors import InputError

X = torch.randn(20, 3, generator=torch.Generator().manual_seed(0))


def layer(seed=0):
    torch.manual_seed(seed)
    module = nn.Linear(3, 1)
    module.bias.requires_grad = False
    return module


def score(module):
    return (module(X)[:, 0] - module.bias - X @ torch.tensor([1.0, 0.0, -1.0])).square().mean()


def test_a_copy_is_trained_from_the_modules_weights_and_the_file_fills_a_module(tmp_path, report):
    module, path = layer(), tmp_path / "net.h5"
    result = ddenn.minimize(ddenn.NetworkProblem(score, module=module), evaluations=300, out=path)

    assert result.model.weight[0].tolist() == pytest.approx([1, 0, -1], abs=0.02)
    assert torch.equal(module.weight, layer().weight) and torch.equal(result.model.bias, module.bias)
    assert ddenn.evaluations(path).error[0] == pytest.approx(score(module).item())
    assert "score" in report(path).out

    assert torch.equal(ddenn.load_model(path, layer()).weight, result.model.weight)
    with pytest.raises(InputError, match="other parameters or buffers differ"):
        ddenn.load_model(path, layer(seed=1))
    with pytest.raises(InputError, match="another"):
        ddenn.minimize(ddenn.NetworkProblem(score, module=layer(seed=1)), evaluations=300, out=path)


def test_a_score_that_ignores_its_module_is_no_success():
    module = layer()
    with pytest.warns(UserWarning, match="the score never changed"):
        result = ddenn.minimize(ddenn.NetworkProblem(lambda _: score(module), module=module), evaluations=50)
    assert not result.success and "uses the module that it is given" in result.message


def test_what_an_evaluation_leaves_in_the_module_reaches_no_other():
    def caching_score(module):
        if not hasattr(module, "cached"):
            module.cached = score(module)
        return module.cached

    plain, caching = (
        ddenn.minimize(ddenn.NetworkProblem(f, module=layer()), evaluations=50) for f in (score, caching_score)
    )
    assert caching.fun == plain.fun
    assert not hasattr(caching.model, "cached")


def test_ternary_weights():
    result = ddenn.minimize(ddenn.NetworkProblem(score, module=layer(), integer=True, bound=1))
    assert result.model.weight.tolist() == [[1, 0, -1]]


@pytest.mark.parametrize(
    ("keywords", "settings", "message"),
    [
        ({"module": nn.ReLU()}, {}, "nothing to train"),
        ({"inputs": 3}, {}, "inputs is for a network that ddenn builds"),
        ({"integer": True}, {}, "need a bound"),
        ({"bound": 0.01}, {}, "past the bound"),
        ({}, {"hidden": 3}, "hidden does not apply"),
        ({}, {"method": "dde"}, "give the NetworkProblem a bound"),
    ],
)
def test_bad_input_gets_one_message(keywords, settings, message):
    with pytest.raises(InputError, match=message):
        ddenn.minimize(ddenn.NetworkProblem(score, **{"module": layer()} | keywords), **settings)
