"""The island search against a plain reference, and each of its rules on a case worked by hand."""

import numpy as np
import pytest
import reference_de

from ddenn.columns import stack
from ddenn.data.monks import load_monk
from ddenn.data.options import DataOptions
from ddenn.engine.workers import RankGroup, Workers
from ddenn.networks.threshold.kernels.breeding import TERMS
from ddenn.networks.threshold.kernels.epochs import NEVER, EpochPlan
from ddenn.networks.threshold.kernels.islands import IslandWorker
from ddenn.networks.threshold.kernels.ring import IslandSearch
from ddenn.networks.threshold.network import PiSigma
from ddenn.networks.threshold.scorer import objective
from ddenn.optimisers.de.settings import DDESettings

MONK = load_monk("monk3", DataOptions(), integer=True, seed=0)


def monk_search(settings, runs):
    network = PiSigma(17, 2, (settings.order,))
    goal = objective(network, MONK.train_x, MONK.train_y, -settings.weight_range[0]).costing(settings.penalty, 0)
    host = IslandWorker(settings, [goal], RankGroup())
    search = IslandSearch(Workers(RankGroup(), host))
    search.begin(np.array(runs), {})

    def cost(weights):
        wrong = (network.predict(weights, MONK.train_x) != MONK.train_y).sum()
        return wrong + settings.penalty * np.abs(weights).sum()

    return search, host, cost


def finish(search):
    rounds = []
    while len(search.iterations()):
        rounds.append(search.advance())
    return stack(rounds)


@pytest.mark.parametrize("strategy", TERMS)
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"mutation": 0.83, "crossover": 0.3, "order": 3, "penalty": 0.125, "seed": 2**64 - 1},
        {"bits": 3, "population": 33, "islands": 2, "order": 1},
        {"bits": "ternary", "islands": 1, "mutation": 1.5},
        {"bits": 12, "mutation": 2.0, "population": 6, "order": 4},
    ],
)
def test_generations_equal_the_reference(strategy, changes):
    given = {"islands": 3, "population": 7, "phi": 0.6, "iterations": 4, "stop_error": 0, "seed": 5} | changes
    settings = DDESettings(strategy=strategy, **given)
    search, host, cost = monk_search(settings, [0, 9])
    rows = finish(search)
    for slot, run in enumerate([0, 9]):
        members, sent = reference_de.evolve(settings, run, 18 * settings.order, cost)
        assert np.array_equal(host.members(np.array([slot]))[0], members)
        assert rows["migrations"][rows["run"] == run].sum(axis=0).tolist() == sent.tolist()
        everyone = members.reshape(-1, members.shape[2])
        last = np.flatnonzero(rows["run"] == run)[-1]
        assert np.array_equal(rows["weights"][last], everyone[reference_de.best_of(everyone, cost)])
        distances = np.linalg.norm(members - members.mean(axis=1, keepdims=True), axis=2)
        assert rows["diversity"][last] == pytest.approx(distances.mean())


def one_generation(members, x=None, y=(0, 1), **given):
    """An island after one generation. Unless `x` is given, no network can do better than another: all trials tie."""
    members = np.array(members, np.int16)
    inputs = members.shape[1] - 1
    x = np.zeros((2, inputs), np.int8) if x is None else np.array(x, np.int8)
    settings = DDESettings(**{"islands": 1, "population": len(members), "crossover": 1, "stop_error": 0} | given)
    host = IslandWorker(
        settings, [objective(PiSigma(inputs, 2, (1,)), x, np.array(y), 2048).costing(0, 0)], RankGroup()
    )
    zero = np.array([0])
    host.begin(zero, zero, members[None, None])
    host.evolve(EpochPlan(zero, zero, np.array([1]), np.array([NEVER]), np.array([0, 1]), 0.0))
    return host.members(np.array([0]))[0, 0]


def mutants(best, difference, **given):
    """best + F difference and best - F difference: the two trials that the first of three members can have."""
    members = [best, difference, [0] * len(best)]
    return {tuple(one_generation(members, seed=seed, **given)[0].tolist()) for seed in range(12)}


def test_halves_round_to_even():
    # 0.5, 1.5, 2.5, -0.5, -1.5 and -0.5, 0.5, 1.5, -1.5, -2.5
    assert mutants([0, 1, 2, -1, -2], [1, 1, 1, 1, 1]) == {(0, 2, 2, 0, -2), (0, 0, 2, -2, -2)}
    # The same with another F, and then 0.75 and -0.75
    assert mutants([0, 1, 2, 0], [2, 2, 2, 3], mutation=0.25) == {(0, 2, 2, 1), (0, 0, 2, -1)}


def test_only_components_past_32_wrap_around():
    # 32, 33, 48, -28, -16 and 28, 27, 16, -32, -48
    assert mutants([30, 30, 32, -30, -32], [4, 6, 32, 4, 32]) == {(32, 1, 16, -28, -16), (28, 27, 16, -32, -16)}
    assert mutants([32, -32], [32, -32], mutation=1.0) == {(0, 0)}  # 64 and -64, or 0


def test_a_weight_of_b_bits_wraps_at_its_own_ends():
    # In -8..7: 7, 8, 9, -6, -5 and 3, 4, 5, -8, -11
    assert mutants([5, 6, 7, -7, -8], [4, 4, 4, 2, 6], bits=4) == {(7, 0, 1, -6, -5), (3, 4, 5, -8, -3)}


def test_a_ternary_weight_wraps_to_zero():
    # 2, 1, 0 and 0, -1, -2
    assert mutants([1, 0, -1], [1, 1, 1], bits="ternary", mutation=1.0) == {(0, 1, 0), (0, -1, 0)}


@pytest.mark.parametrize(("bits", "low", "high"), [(None, -32, 32), (2, -2, 1), (6, -32, 31), ("ternary", -1, 1)])
def test_members_fill_the_range_and_stay_in_it(bits, low, high):
    search, host, _ = monk_search(DDESettings(bits=bits, iterations=30, stop_error=0, mutation=0.9), [0])
    assert np.unique(host.members(np.array([0]))).tolist() == list(range(low, high + 1))
    finish(search)
    members = host.members(np.array([0]))
    assert low <= members.min() <= members.max() <= high


@pytest.mark.parametrize("crossover", [0, 0.3, 0.7, 1])
def test_a_component_crosses_over_with_chance_cr_and_none_is_forced(crossover):
    members = np.array([[0], [10], [-10]]).repeat(4000, axis=1)  # the first one's mutant is all 10 or all -10
    share = (one_generation(members, crossover=crossover)[0] != 0).mean()
    assert share == pytest.approx(crossover, abs=0.03 if 0 < crossover < 1 else 0)


def test_a_tie_goes_to_the_trial_and_a_worse_trial_is_dropped():
    members, x = [[2, 0], [10, 0], [-10, 0]], [[-1], [1]]  # right where the first weight is positive
    # The first member's trial is 2 + 10, which ties, or 2 - 10, which is worse.
    assert {one_generation(members, x, seed=seed)[0, 0] for seed in range(12)} == {12, 2}


def test_a_run_stops_at_the_first_generation_under_the_stop_error():
    given = {"iterations": 20, "islands": 2, "population": 10}
    search, _, _ = monk_search(DDESettings(stop_error=0, **given), [0])
    unbroken = finish(search)
    wrong = np.rint(unbroken["island_errors"].min(axis=1) * 122)
    assert unbroken["iteration"].tolist() == list(range(21))
    assert len(set(wrong)) > 3
    for limit in [*set(wrong), wrong[0] + 1]:  # an error equal to the limit is not under it
        search, _, _ = monk_search(DDESettings(stop_error=limit / 122, **given), [0])
        stopped = finish(search)
        expected = np.argmax(wrong < limit) if limit > wrong[-1] else 20
        assert stopped["iteration"][stopped["finished"]].tolist() == [expected]
        assert stopped["evaluations"][-1] == 20 * (expected + 1)
        assert np.array_equal(stopped["weights"][-1], unbroken["weights"][expected])


def test_a_migrant_is_its_senders_best_and_spares_the_receivers():
    settings = DDESettings(islands=5, crossover=0, phi=1, iterations=2, stop_error=0)  # so only migration moves anyone
    search, host, cost = monk_search(settings, [0])
    before = host.members(np.array([0]))[0]
    finish(search)
    after = host.members(np.array([0]))[0]
    best = [reference_de.best_of(island, cost) for island in before]
    for receiver in range(5):
        (replaced,) = np.flatnonzero((before[receiver] != after[receiver]).any(axis=1))
        assert replaced != best[receiver]
        assert np.array_equal(after[receiver, replaced], before[receiver - 1, best[receiver - 1]])


@pytest.mark.parametrize("phi", [0, 0.1, 0.5, 1])
def test_islands_send_at_rate_phi(phi):
    search, _, _ = monk_search(DDESettings(phi=phi, population=3, iterations=501, stop_error=0), range(8))
    rates = finish(search)["migrations"].sum(axis=0) / (8 * 500)
    assert rates == pytest.approx([phi] * 16, abs=4 * np.sqrt(phi * (1 - phi) / 4000))
