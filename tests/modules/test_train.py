"""`ddenn.train` as a user meets it: what it learns, what it keeps, and what it refuses."""

import copy
import re
import runpy
import threading

import numpy as np
import pytest
import torch
from launching import ROOT, assert_equal_tables, tables
from torch import nn

import ddenn as package
from ddenn.cli.main import main
from ddenn.errors import InputError

LOSS = nn.CrossEntropyLoss(reduction="none")
X = torch.randn(256, 4, generator=torch.Generator().manual_seed(1))
Y = (X[:, 0] * X[:, 1] > 0).long()
QUICK = {"iterations": 3}


class Step(nn.Module):
    def __init__(self, threshold=0.0):
        super().__init__()
        self.threshold = threshold

    def forward(self, x):
        return (x > self.threshold).to(x.dtype)


def network(*middle, seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(4, 16), *(middle or [Step()]), nn.Linear(16, 2))


def same_state(first, second):
    one, other = first.state_dict(), second.state_dict()
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)


def test_threshold_units_learn_what_no_linear_model_can():
    result = package.train(
        network(), LOSS, (X[:200], Y[:200]), test=(X[200:], Y[200:]), epochs=60, batch_size=50, learning_rate=0.3
    )
    assert result.accuracy > 0.85 and result.test_accuracy > 0.7
    with torch.no_grad():
        assert result.loss == pytest.approx(LOSS(result.model(X[:200]), Y[:200]).mean().item(), rel=1e-5)


@pytest.mark.parametrize(("activation", "sigma"), [(nn.ReLU(), 0.05), (nn.Tanh(), 0.05), (Step(), 0.3)])
def test_the_noise_is_narrow_for_a_smooth_layer_and_wide_for_a_stepped_one(activation, sigma):
    module = network(activation)
    module[2].requires_grad_(False)
    chosen, same, other = (
        package.train(module, LOSS, (X, Y), sigma=given, batch_size=64, **QUICK).model for given in (None, sigma, 0.1)
    )
    assert same_state(chosen, same) and not same_state(chosen, other)


def test_a_parameter_outside_any_layer_is_fitted_in_double_precision():
    class Wave(nn.Module):
        def __init__(self):
            super().__init__()
            self.rate = nn.Parameter(torch.tensor(1.0, dtype=torch.float64))

        def forward(self, x):
            return (self.rate * x[:, 0]).sin()

    result = package.train(Wave(), lambda out, y: (out - y) ** 2, (X, (1.2 * X[:, 0]).sin()), iterations=150)
    assert result.model.rate.dtype == torch.float64 and result.accuracy is None
    assert result.model.rate.item() == pytest.approx(1.2, abs=0.01)


def test_units_far_from_their_threshold_are_reached_by_wider_noise():
    module = network(Step(4.0))
    assert not module[:2](X).any()
    assert not torch.equal(package.train(module, LOSS, (X, Y), **QUICK).model[0].weight, module[0].weight)


def test_the_module_and_the_process_are_left_as_they_were_and_the_file_fills_another(tmp_path):
    module = network(nn.BatchNorm1d(16), nn.ReLU(inplace=True), nn.Dropout())
    module(X)
    module[0].bias.requires_grad = False
    before, random_state, threads = copy.deepcopy(module), torch.get_rng_state(), torch.get_num_threads()

    with pytest.warns(UserWarning, match="dropout is off and batch normalisation keeps"):
        model = package.train(module, LOSS, (X, Y), out=tmp_path / "net.h5", **QUICK).model

    assert same_state(module, before) and module.training and not model.training
    assert torch.equal(torch.get_rng_state(), random_state) and torch.get_num_threads() == threads
    changed = {name for name, own in model.state_dict().items() if not torch.equal(own, before.state_dict()[name])}
    assert changed == {"0.weight", "1.weight", "1.bias", "4.weight", "4.bias"}

    other = network(nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(), seed=5)
    assert package.load_model(tmp_path / "net.h5", other) is other and same_state(other, model)
    with pytest.raises(InputError, match=r"1\.weight is \(16,\) there and absent here"):
        package.load_model(tmp_path / "net.h5", network())
    with pytest.raises(InputError, match=r"call ddenn\.load_model\(path, module\)"):
        package.load_model(tmp_path / "net.h5")


def test_every_form_of_the_data_gives_one_result_which_test_rows_do_not_steer():
    class Pairs(torch.utils.data.Dataset):
        def __len__(self):
            return len(X)

        def __getitem__(self, at):
            return X[at], int(Y[at])

    expected = package.train(network(), LOSS, (X, Y), test=(X, 1 - Y), **QUICK).model
    arrays = np.asfortranarray(X.numpy(), np.float64), Y.numpy().astype(np.uint8)
    for data in (arrays, Pairs(), torch.utils.data.TensorDataset(X, Y)):
        assert same_state(package.train(network(), LOSS, data, **QUICK).model, expected)
    assert not same_state(package.train(network(), LOSS, (X, Y), seed=1, **QUICK).model, expected)


def test_more_epochs_continue_a_file_to_the_longer_runs_bits(tmp_path, monkeypatch, waiting_for_saves):
    monkeypatch.setattr("ddenn.engine.experiment.leaders._SHORTEST_INTERVAL", 0)
    monkeypatch.setattr("ddenn.engine.experiment.leaders._WORK_PER_SAVE", 0)
    package.train(network(), LOSS, (X, Y), epochs=1, out=tmp_path / "short.h5")
    assert tables(tmp_path / "short.h5", ["last_states"])["last_states/iteration"][0] > 1

    for name in ("short.h5", "long.h5"):
        package.train(network(), LOSS, (X, Y), epochs=2, out=tmp_path / name)
    assert_equal_tables(tables(tmp_path / "short.h5"), tables(tmp_path / "long.h5"))


def test_a_file_of_another_experiment_is_refused_and_kept(tmp_path):
    path = tmp_path / "net.h5"
    call = {"module": network(), "loss": LOSS, "data": (X, Y), "out": path, **QUICK}
    first = package.train(**call)
    stored = path.read_bytes()

    for change, message in [
        ({"module": network(Step(0.001))}, "the module has changed"),
        ({"module": network(nn.ReLU()), "iterations": 9}, "the module has changed"),
        ({"module": network(seed=1)}, "first weights have changed"),
        ({"loss": nn.CrossEntropyLoss(reduction="none", label_smoothing=0.1)}, "the loss has changed"),
        ({"data": (X, torch.cat([Y[:-1], 1 - Y[-1:]]))}, "the data have changed"),
        ({"sigma": 0.123}, "sigma is .* there and 0.123 here"),
    ]:
        with pytest.raises(InputError, match=message):
            package.train(**call | change)
    assert same_state(package.train(**call | {"module": network()}).model, first.model)
    assert path.read_bytes() == stored


class Remembering(nn.Module):
    total = 0

    def forward(self, x):
        self.total = self.total + x
        return self.total


class Observing(nn.Module):
    size = None

    def forward(self, x):
        self.size = x.std() if self.size is None else (self.size + x.std()) / 2
        return x / self.size


class Caching(nn.Linear):
    rounded = None

    def forward(self, x):
        if self.rounded is None:
            self.rounded = (16 * self.weight.detach()).round() / 16
        return nn.functional.linear(x, self.rounded, self.bias)


class Binarising(nn.Linear):
    def forward(self, x):
        self.weight.real_values = getattr(self.weight, "real_values", self.weight.data.clone())
        self.weight.data = self.weight.real_values.sign()
        return super().forward(x)


def tied_by_a_view():
    module = network(nn.Linear(16, 4), nn.Linear(4, 16))
    module[1].weight = nn.Parameter(module[0].weight.t())
    return module


def holding(thing):
    module = network()
    module.thing = thing
    return module


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"loss": nn.CrossEntropyLoss()}, 'one value for each row.*reduction="none"'),
        ({"loss": lambda out, y: out**2}, r"its shape is \(13, 2\)"),
        ({"loss": lambda out, y: None}, "must give a tensor of numbers, not NoneType"),
        ({"loss": lambda out, y: y * 1.0}, "the loss never changes"),
        ({"loss": lambda out, y: y * torch.nan}, "not finite in any row"),
        ({"module": network().requires_grad_(False)}, "nothing to train"),
        ({"module": nn.LazyLinear(2)}, "has no shape yet"),
        ({"module": nn.Linear}, "must be a torch.nn.Module, not type"),
        ({"module": network(Remembering())}, "reset the module's state"),
        ({"module": network(Observing())}, "freeze any running statistic"),
        ({"module": network(Caching(16, 16))}, "keeps something that it has computed from its weights"),
        ({"module": network(Binarising(16, 16))}, "keeps something that it has computed from its weights"),
        ({"module": tied_by_a_view()}, r"0\.weight and 1\.weight share their memory"),
        ({"module": holding(nn.Buffer(torch.tensor([2**61 - 1])))}, "thing holds an integer too large"),
        ({"module": holding(threading.Lock())}, "cannot be copied"),
        ({"loss": nn.CrossEntropyLoss}, "the loss is a class"),
        ({"data": X}, "must be a pair"),
        ({"data": (X, Y[1:])}, "256 rows of inputs and 255 of targets"),
        ({"data": (X[:0], Y[:0])}, "has no rows"),
        ({"data": (X / (torch.arange(256) != 7)[:, None], Y)}, "row 7 of data has an input that is not finite"),
        ({"data": ([[1, 2], [3]], [0, 1])}, "the same shape in every row"),
        ({"test": (X[:, :3], Y)}, r"\(4,\) and \(\) in data, but \(3,\) and \(\) in test"),
        ({"epoch": 3}, "did you mean 'epochs'"),
        ({"epochs": 3, "iterations": 3}, "epochs and iterations both"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_file(change, message, tmp_path):
    with pytest.raises(InputError, match=message):
        package.train(**{"module": network(), "loss": LOSS, "data": (X, Y), "out": tmp_path / "net.h5"} | change)
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_scripted_module_is_refused():
    with pytest.raises(InputError, match="train it before you script it"):
        package.train(torch.jit.script(network(nn.ReLU())), LOSS, (X, Y))


def test_a_layer_that_has_filled_its_cache_before_is_refused():
    module = network(Caching(16, 16))
    module(X)
    with pytest.raises(InputError, match="keeps something that it has computed from its weights"):
        package.train(module, LOSS, (X, Y))


def test_a_layer_whose_first_weights_all_round_to_zero_is_not_taken_for_a_cache():
    class Rounding(nn.Linear):
        def forward(self, x):
            return nn.functional.linear(x, self.weight.round())

    module = network(Rounding(16, 16, bias=False))
    assert not module[1](X.repeat(1, 4)).any()
    assert not torch.equal(package.train(module, LOSS, (X, Y), **QUICK).model[1].weight, module[1].weight)


class Composed(nn.Module):
    def __init__(self, way):
        super().__init__()
        self.layers = layers = network()
        self.steps = {
            "method": [self.layers.forward],
            "self": [lambda x: self.layers(x)],
            "variable": [lambda x: layers(x)],
            "default": [lambda x, own=layers: own(x)],
        }[way]

    def forward(self, x):
        return self.steps[0](x)

    def train(self, mode=True):
        super().train(mode)  # and, like many overrides, gives nothing back


@pytest.mark.parametrize("way", ["self", "variable", "default"])
def test_a_function_that_a_module_holds_calls_the_layers_of_the_copy(way):
    module = Composed(way)
    model, expected = (package.train(own, LOSS, (X, Y), **QUICK).model for own in (module, Composed("method")))

    assert same_state(model, expected)
    assert torch.equal(model(X), model.layers(X))
    assert torch.equal(module(X), network()(X))


def test_a_call_in_inference_mode_trains_as_any_other():
    module = network()
    with torch.inference_mode():
        model = package.train(module, LOSS, (X, Y), **QUICK).model
    assert same_state(model, package.train(module, LOSS, (X, Y), **QUICK).model)


def test_rows_without_finite_sums_cost_the_others_nothing():
    class Normalising(nn.Module):
        def forward(self, x):
            return x / x.norm(dim=1, keepdim=True)

    usable = torch.arange(len(X)) % 10 > 0
    module = nn.Sequential(Normalising(), network(nn.ReLU()))
    with pytest.warns(UserWarning, match="not finite in some training rows"):
        result = package.train(module, LOSS, (X * usable[:, None], Y), epochs=40, batch_size=64)

    assert {way for _, way in result.subswarms} == {"noise on sums"}
    assert (result.model(X[usable]).argmax(dim=1) == Y[usable]).float().mean() > 0.9


def test_padding_and_ignored_targets_are_treated_as_pytorch_treats_them():
    module = nn.Sequential(nn.Embedding(3, 1, padding_idx=0), nn.Flatten(), network(nn.ReLU()))
    tokens, targets = X.round().long() % 3, Y.masked_fill(torch.arange(len(Y)) % 2 == 0, -100)
    result = package.train(module, LOSS, (tokens, targets), **QUICK)

    assert (result.model[0].weight != module[0].weight)[:, 0].tolist() == [False, True, True]
    right = result.model(tokens).argmax(dim=1) == targets
    assert result.accuracy == pytest.approx(right[1::2].float().mean().item())


ACTIVATIONS = {"hidden": torch.relu}


class BeforeZeros(nn.Module):
    def __init__(self, activation=torch.abs):
        super().__init__()
        self.first, _, self.last = network()
        self.activation = activation
        nn.init.zeros_(self.last.weight)

    def forward(self, x):
        return self.last(self.activation(ACTIVATIONS["hidden"](self.first(x))))


def test_a_change_that_the_first_weights_hide_is_refused(tmp_path, monkeypatch):
    call = {"loss": LOSS, "data": (X, Y), "out": tmp_path / "net.h5", **QUICK}
    package.train(BeforeZeros(), **call)
    with pytest.raises(InputError, match="the module has changed"):
        package.train(BeforeZeros(torch.relu), **call)

    monkeypatch.setitem(ACTIVATIONS, "hidden", torch.tanh)
    with pytest.raises(InputError, match="the same rows now give other losses"):
        package.train(BeforeZeros(), **call)


def test_the_report_compares_settings(tmp_path, report):
    for sigma in (0.1, 0.2):
        result = package.train(network(), LOSS, (X, Y), sigma=sigma, out=tmp_path / f"{sigma}.h5", **QUICK)
    outputs = "--html", tmp_path / "page.html", "--csv", tmp_path / "table.csv"
    printed = report(tmp_path, *outputs, "--figure", "train-training-loss").out
    assert re.search(rf"sigma=0.2 .* {100 * result.accuracy:.1f} .* {result.loss:.4g}", printed)
    assert "Training loss of the averaged weights" in (tmp_path / "page.html").read_text()


def test_the_report_names_the_length_that_epochs_gave(tmp_path, report):
    batches = {"batch_size": len(X) // 2}
    package.train(network(), LOSS, (X, Y), epochs=2, out=tmp_path / "short.h5", **batches)
    assert "iterations=4 " in report(tmp_path).out

    package.train(network(), LOSS, (X, Y), epochs=3, sigma=0.1, out=tmp_path / "long.h5", **batches)
    printed = report(tmp_path).out
    assert "iterations=4" in printed
    assert "iterations=6 sigma=0.1" in printed


@pytest.mark.mpi
def test_the_tutorial_survives_a_kill_on_ranks_with_the_bits_of_one_process(ddenn, tmp_path, monkeypatch, capsys):
    script = re.search(r"```python\n(.*?)```", (ROOT / "docs/train.md").read_text(), re.DOTALL)[1]
    assert "epochs=30, batch_size=128" in script
    script = script.replace("epochs=30, batch_size=128", "epochs=4, batch_size=192, checkpoint_every=0.05")
    (tmp_path / "spikes.py").write_text(script)

    # Two ranks share the three shards unevenly. One process then finishes the file.
    ddenn.start([], ranks=2, python=["spikes.py"]).until_mid_run(tmp_path / "spikes.h5").kill()
    monkeypatch.chdir(tmp_path)
    assert main(["status", "spikes.h5"]) == 0
    assert "0 of 1 runs done" in capsys.readouterr().out

    for name in ("spikes.h5", "unbroken.h5"):
        (tmp_path / f"{name}.py").write_text(script.replace("spikes.h5", name))
        variables = runpy.run_path(f"{name}.py")
    assert_equal_tables(tables("spikes.h5"), tables("unbroken.h5"))
    assert variables["result"].test_accuracy > 0.8
