"""A perceptron with an activation that the user has written."""

import numpy as np
import pandas as pd
import pytest

import ddenn as package
from ddenn.networks.mlp.activations import ACTIVATE, default_targets, shape_of
from ddenn.user_code import UserFunction

SOURCE = """
import numpy as np

def bell(net):
    return np.exp(-net**2)

def swish(net):
    return net / (1 + np.exp(-net))
"""


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(SOURCE)
    x = np.random.default_rng(0).uniform(-1, 1, (150, 2))
    rows = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "side": np.where(x.sum(axis=1) > 0, "high", "low")})
    rows.to_csv("rows.csv", index=False)
    return rows


@pytest.mark.parametrize("name", ACTIVATE)
def test_a_copy_of_a_built_in_activation_gets_its_range_and_targets(name):
    own = UserFunction.of(lambda net: ACTIVATE[name](net))
    assert shape_of(own) == pytest.approx(shape_of(name))
    assert default_targets(own) == default_targets(name)


def test_a_copy_of_a_built_in_activation_trains_as_that_does():
    settings = {"preset": "paper", "hidden": (3, 2), "iterations": 5, "runs": 1}
    built_in, own = (
        package.run("cpso", "monk1", activation=activation, **settings)[0]
        for activation in ("tanh", lambda net: np.tanh(net))
    )
    for column in ("train_error", "test_accuracy", "saturation"):
        assert own[column].tolist() == built_in[column].tolist()


def test_a_network_is_trained_reported_and_used_with_the_activation_given_again(ddenn, table):
    """The bell does not keep the order of the sums, so the class must go by the outputs."""
    training = "cpso rows.csv --target side --activation own.py:bell --output same --hidden 3 --iterations 40 --runs 1"
    ddenn(f"{training} --out net.h5").succeeded()
    assert package.load("net.h5")[0].train_accuracy[0] > 0.9

    model = package.load_model("net.h5", activation="own.py:bell")
    classes = model.predict_encoded(model.encoder.encode(table[["a", "b"]].to_numpy()))
    assert np.mean(np.array(model.encoder.classes)[classes] == table.side) > 0.9

    ddenn("predict net.h5 rows.csv --activation own.py:bell").succeeded()
    assert "give it again" in ddenn("predict net.h5 rows.csv").refusal()
    assert "gives other values" in ddenn("predict net.h5 rows.csv --activation own.py:swish").refusal()
    assert "cannot be written as C" in ddenn("export net.h5 --to c --out-dir c").refusal()


@pytest.mark.parametrize(
    ("activation", "message"),
    [
        (lambda net: net.sum(), "must keep the shape"),
        (np.sqrt, "must give finite numbers"),
        (lambda net: 0 * net, "gives -?0 for every net input"),
        ("swish", "or your own as FILE.py:FUNCTION"),
    ],
)
def test_an_activation_that_cannot_work_is_refused(activation, message):
    with pytest.raises(package.InputError, match=message):
        package.run("cpso", "monk1", activation=activation, iterations=1, runs=1)


FACTORIES = """
import numpy as np

def leaky(share):
    class Leaky:
        slope = share

        def __call__(self, net):
            return np.where(net > 0, net, self.slope * net)

    return Leaky()

small, large = leaky(0.01), leaky(0.5)
half, double = np.frompyfunc(lambda net: net / 2, 1, 1), np.frompyfunc(lambda net: net * 2, 1, 1)
"""


def test_callable_objects_have_their_own_names_and_digests_which_a_comment_does_not_change(tmp_path):
    def named(name, **how):
        return UserFunction.of(f"{tmp_path / 'own.py'}:{name}", **how)

    (tmp_path / "own.py").write_text(FACTORIES)
    names = {name: named(name) for name in ("small", "large", "half", "double")}
    assert [own.partition("-")[0] for own in names.values()] == list(names)
    assert len({own.partition("-")[2] for own in names.values()}) == 4

    named("small", by_functions_alone=True)
    with pytest.raises(package.InputError, match="cannot be told apart"):
        named("large", by_functions_alone=True)

    (tmp_path / "own.py").write_text(FACTORIES + "# A note.")
    assert named("small") == names["small"]
