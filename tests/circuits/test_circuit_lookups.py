"""The kernels of lookups against a plain statement of one visit, and the circuits that come of them."""

import numpy as np
import pytest

from ddenn.circuits.kernels.lookups import Sample, add_votes, revise_lookups, scratch_for
from ddenn.circuits.logic import logic_of
from ddenn.circuits.network import NO_WEIGHTS, AtLeast
from ddenn.circuits.ports import Port
from ddenn.circuits.search.goal import Goal
from ddenn.circuits.search.islands import Task, read_only
from ddenn.circuits.search.lookups import Lookups, LookupTrainer, UnitBits
from ddenn.circuits.search.plan import plan_islands
from ddenn.circuits.settings import CircuitSettings
from ddenn.data.encoder import Image

ROWS, UNITS, SHARPNESS, QUANTA = 640, 64, 1.7, 2**14


def cells(holds, inputs):
    return holds[:, inputs] @ 2 ** np.arange(6)


def votes(holds, inputs, table):
    return table >> cells(holds, inputs) & 1


def plain_gains(holds, inputs, table, weights, wanted, odds):
    """What a vote of this lookup gains on each row: the slope of the loss, halfway between no vote and one."""
    odds = odds * SHARPNESS ** (0.5 - votes(holds, inputs, table))
    return weights * (wanted - odds / (1 + odds))


def plain_best_gain(holds, inputs, gains):
    """Tries every unit at every place. The best truth table votes in each cell whose rows gain in sum."""
    changed = (np.where(np.arange(6) == place, unit, inputs) for place in range(6) for unit in range(UNITS))
    return max(np.bincount(cells(holds, tried), gains).clip(0).sum() for tried in changed)


def random_lookups(rng, count, units):
    return Lookups(rng.integers(0, units, (count, 6), np.int32), rng.integers(-(2**63), 2**63, count))


@pytest.mark.parametrize("seed", range(4))
def test_a_visit_makes_the_best_change_and_keeps_the_odds_in_step(seed):
    rng = np.random.default_rng(seed)
    holds, (inputs, tables) = rng.integers(0, 2, (ROWS, UNITS)), random_lookups(rng, 3, UNITS)
    wanted = holds[:, inputs[1, 0]] ^ holds[:, 40 + seed]
    weights, odds = rng.uniform(0.2, 2, (2, ROWS))
    packed, reals = np.packbits(holds, axis=1, bitorder="little"), (weights, wanted, odds, rng.random(2 * ROWS))
    sample = Sample(packed.T.copy(), packed.view(np.int32), *(array.astype(np.float32) for array in reals))
    gains, before = plain_gains(holds, inputs[1], tables[1], weights, wanted, odds), votes(holds, inputs[1], tables[1])
    best, old_inputs = plain_best_gain(holds, inputs[1], gains), inputs.copy()

    revise_lookups(sample, scratch_for(sample), inputs, tables, np.array([1]), SHARPNESS, QUANTA, np.ones(1, np.uint64))
    after = votes(holds, inputs[1], tables[1])
    assert gains @ after == pytest.approx(best, rel=1e-3)
    assert inputs[inputs != old_inputs].tolist() == [40 + seed]
    np.testing.assert_allclose(sample.odds, odds * SHARPNESS ** (after - before), rtol=1e-5)
    scores = np.zeros(ROWS, np.int32)
    add_votes(read_only(sample.planes), inputs, tables, scores)
    assert np.array_equal(scores, sum(votes(holds, *lookup) for lookup in zip(inputs, tables, strict=True)))


def trainer_for(x, y, image=None, **settings):
    settings, classes = CircuitSettings(lut_inputs=6, form="lookups", **settings), y.max() + 1
    ports, units = (Port("", 1),) * x.shape[1], [AtLeast(column, 1) for column in range(x.shape[1])]
    task = Task(settings, plan_islands(settings, len(y), classes), Goal(np.ones(classes)), y, len(y) * 4 // 5)
    return LookupTrainer(task, UnitBits(ports, units, x.astype(float), image))


def test_lookups_become_rules_of_one_gate_that_vote_alike():
    rng = np.random.default_rng(0)
    x, genome = rng.integers(0, 2, (500, 20)), random_lookups(rng, 31, 32)  # many read a unit twice
    genome.tables[:3] = 0, -1, -1
    trainer = trainer_for(x, np.arange(500) % 3)
    circuit = trainer.circuit(trainer.plans[-1], genome)
    plain = np.zeros((3, 500))
    for lookup, (inputs, table) in enumerate(zip(*genome, strict=True)):
        plain[lookup % 3] += votes(x, inputs % 20, table)
    assert np.array_equal(circuit.scores(NO_WEIGHTS, x.astype(float)), plain.T)
    assert np.array_equal(trainer.predictions(trainer.plans[-1], genome), plain.argmax(axis=0))
    logic = logic_of(circuit)
    assert len(logic.gates.widths(logic.fired)) == len(circuit.rules) == 28


def test_each_copy_of_an_image_is_shifted_by_one_pixel():
    x = np.zeros((1, 25))
    x[0, 12] = 1
    bits = trainer_for(np.repeat(x, 2, axis=0), np.arange(2), Image(5, 5, 1)).bits
    copies = np.unpackbits(bits.copied_rows[: bits.copies], axis=1, count=25, bitorder="little")
    assert sorted(np.nonzero(copies)[1]) == [7, 11, 12, 13, 17]


def test_a_circuit_is_trimmed_until_it_fits_however_large_the_counts():
    x = np.random.default_rng(0).integers(0, 2, (1500, 12))
    trainer = trainer_for(x, x[:, :6].sum(axis=1) // 3, max_luts=50, effort=0.05, iterations=10)
    number = len(trainer.plans) - 1
    island = trainer.first(number)
    for iteration in range(1, 11):
        island = trainer.iterate(0, iteration, number, island, None)
    for factor, least_accuracy in ((1, 0.99), (1.5, 0.95), (100, 0)):
        found = trainer.finalist(0, number, island, lambda one, factor=factor: int(factor * logic_of(one).count()))
        assert found.circuit.luts == int(factor * logic_of(found.circuit).count()) <= 50
        assert found.accuracy > least_accuracy
