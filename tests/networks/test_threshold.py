"""The fast scorer agrees with the plain networks, and those with cases worked by hand."""

import numpy as np
import pytest

from ddenn.networks.threshold.network import Feedforward, PiSigma
from ddenn.networks.threshold.scorer import objective, output_objectives, scores, scratch_for


def fast(network, weights, x, y, largest, penalty=0, margin=0):
    goal = objective(network, x, y, largest).costing(penalty, margin)
    return scores(goal, scratch_for([goal]), weights)


def plain_wrong(network, weights, x, y):
    return [(network.predict(member, x) != y).sum() for member in weights]


def sample(network, rows, largest, values, members=37):
    random = np.random.default_rng(network.size)
    weights = random.integers(-largest, largest + 1, (members, network.size), np.int16)
    x = random.choice(np.array(values, np.int8), (rows, network.inputs))
    return weights, x, random.integers(0, network.classes, rows)


def test_pi_sigma_fires_only_on_a_positive_product():
    x = np.array([[1, 1], [1, -1], [-1, -1], [0, 2], [1, 0]], np.int8)
    # (x1 + x2)(x1 - 2 x2 + 3) is 4, 0, -8, -2, 4
    assert PiSigma(2, 2, (2,)).predict(np.array([1, 1, 0, 1, -2, 3]), x).tolist() == [1, 0, 0, 0, 1]


def test_feedforward_units_give_minus_one_at_zero():
    x = np.array([[1], [0], [-1]], np.int8)
    # The hidden units are x > 0 and -x > 0, and the output is their sum plus 1.
    assert Feedforward(1, 2, 2).predict(np.array([1, 0, -1, 0, 1, 1, 1]), x).tolist() == [1, 0, 1]


NETWORKS = [
    *(PiSigma(inputs, 2, (order,)) for inputs in (1, 3, 8, 17) for order in (1, 2, 3)),
    PiSigma(5, 2, (40,)),
    PiSigma(6, 3, (2, 1, 3)),
    PiSigma(6, 4, (2,) * 4),
    PiSigma(6, 4, (1, 2, 3, 1, 2, 3), "pairs"),
    Feedforward(7, 2, 2),
    Feedforward(7, 5, 4),
]


@pytest.mark.parametrize("network", NETWORKS, ids=str)
@pytest.mark.parametrize(
    ("largest", "values"),
    [(1, [-1, 0, 1]), (32, [-1, 1]), (32, range(-7, 8)), (2048, range(-127, 128))],
    ids=["many zero sums", "one-hot", "levels", "largest"],
)
def test_scorer_counts_what_predict_gets_wrong(network, largest, values):
    weights, x, y = sample(network, 203, largest, values)
    wrong, cost = fast(network, weights, x, y, largest)
    assert wrong.tolist() == cost.tolist() == plain_wrong(network, weights, x, y)


def signals(network, weights, x):
    """What a margin is measured on: for Pi-Sigma, the product's sign with the size of its smallest sum."""
    ones = np.ones((len(x), 1), np.int64)
    if isinstance(network, Feedforward):
        hidden, output = network.layers(weights)
        return np.hstack([np.where(np.hstack([x, ones]) @ hidden.T > 0, 1, -1), ones]) @ output.T
    sums = [np.hstack([x, ones]) @ layer.T for layer in network.layers(weights)]
    return np.stack([np.sign(own).prod(axis=1) * np.abs(own).min(axis=1) for own in sums], axis=1)


@pytest.mark.parametrize("network", [net for net in NETWORKS if getattr(net, "coding", "") != "pairs"], ids=str)
@pytest.mark.parametrize(("largest", "margin"), [(8, 1), (8, 13), (32, 300), (2048, 4096)])
def test_cost_is_the_ramp_within_the_margin_plus_the_penalty(network, largest, margin):
    weights, x, y = sample(network, 150, largest, range(-7, 8), members=5)
    wanted = np.where(network.votes[:, y].T > 0, 1, -1)
    ramps = [np.clip(0.5 - wanted * signals(network, member, x) / (2 * margin), 0, 1).sum() for member in weights]
    wrong, cost = fast(network, weights, x, y, largest, 0.25, margin)
    assert cost == pytest.approx(ramps + 0.25 * np.abs(weights).sum(axis=1), rel=1e-12)
    assert wrong.tolist() == plain_wrong(network, weights, x, y)


def test_a_pairs_output_answers_for_its_two_classes_only():
    network = PiSigma(4, 3, (1, 2, 3), "pairs")
    weights, x, y = sample(network, 90, 32, range(-7, 8), members=1)
    goals = [goal.costing(0, 0) for goal in output_objectives(network, x, y, 32)]
    fired = network.fire(weights[0], x)
    for output, (layer, pair) in enumerate(zip(network.layers(weights[0]), [(0, 1), (0, 2), (1, 2)], strict=True)):
        wrong, _ = scores(goals[output], scratch_for(goals), layer.reshape(1, -1))
        assert wrong[0] == (fired[y == pair[0], output]).sum() + (~fired[y == pair[1], output]).sum()


@pytest.mark.parametrize(
    ("network", "largest", "value"),
    [
        (PiSigma(1022, 2, (2,)), 32, 1),  # the largest sum that 16 bits hold
        (PiSigma(1023, 2, (2,)), 32, 1),
        (PiSigma(9000, 2, (2,)), 2048, 127),  # past 32 bits
        (PiSigma(3, 2, (1000,)), 2048, 127),
        (Feedforward(2, 2, 1000), 64, 1),
    ],
    ids=["16 bits", "17 bits", "33 bits", "high order", "many units"],
)
def test_the_largest_sums_do_not_overflow(network, largest, value):
    weights = np.array([[largest], [-largest]], np.int16).repeat(network.size, axis=1)
    x, y = np.array([[value], [-value], [value]], np.int8).repeat(network.inputs, axis=1), np.array([1, 0, 1])
    assert fast(network, weights, x, y, largest)[0].tolist() == plain_wrong(network, weights, x, y)


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("margin", [1, 100, 4096])
def test_counts_of_many_rows_do_not_overflow(order, margin):
    network, rows = PiSigma(4, 2, (order,)), 300_000
    x, y = np.full((rows, 4), 127, np.int8), np.zeros(rows, np.int64)
    weights = np.full((1, network.size), 32, np.int16)  # every row is wrong, by more than any margin
    for used in (0, margin):
        wrong, cost = fast(network, weights, x, y, 32, margin=used)
        assert wrong[0] == cost[0] == rows


def test_no_rows_are_none_wrong():
    network = PiSigma(3, 2, (2,))
    weights, x, y = sample(network, 0, 32, [-1, 1])
    assert fast(network, weights, x, y, 32)[0].tolist() == [0] * len(weights)
