"""What the DDE trainer stores is true, and depends only on settings, data and seed."""

import pickle

import numpy as np
import pytest

from ddenn.columns import stack, take
from ddenn.data.dataset import seen_in_training
from ddenn.data.monks import load_monk
from ddenn.data.options import DataOptions
from ddenn.data.rows import Rows
from ddenn.engine.loop import RunQueue
from ddenn.engine.trainer import one_by_one, solo_queue
from ddenn.engine.workers import RankGroup, Workers
from ddenn.errors import InputError
from ddenn.networks.threshold.trainer import DDETrainer
from ddenn.optimisers.de.settings import DDESettings


def monk(name):
    data = load_monk(name, DataOptions(), integer=True, seed=0)
    return data.train, data.test, 2


def blobs(rows=240, classes=4):
    random = np.random.default_rng(1)
    y = np.arange(rows) % classes
    x = np.clip(random.integers(-4, 5, (classes, 5))[y] + random.normal(0, 1.7, (rows, 5)).round(), -7, 7)
    train, test = np.split(np.arange(rows), [rows * 2 // 3])
    x = x.astype(np.int8)
    return Rows(x[train], y[train]), Rows(x[test], y[test], seen=seen_in_training([x[train]], [x[test]])), classes


SMALL = {"islands": 4, "population": 10, "iterations": 70}
CASES = {
    "paper": (monk("monk2"), {"iterations": 70}),
    "penalty and margin": (monk("monk3"), {**SMALL, "strategy": "dde2", "penalty": 0.1, "margin": 2, "stop_error": 0}),
    "pairs": (blobs(), {**SMALL, "coding": "pairs", "stop_error": 0.05}),
    "all to all": (blobs(), {**SMALL, "coding": "pairs", "stop_error": 0.02, "migration": "all-to-all", "phi": 0.5}),
    "an order a class": (blobs(), {**SMALL, "order": (1, 2, 3, 2)}),
    "feedforward": (blobs(), {**SMALL, "network": "feedforward"}),
}
every_case = pytest.mark.parametrize("case", CASES)


def trainer_for(case):
    problem, given = CASES[case]
    trainer = DDETrainer(DDESettings(**given), *problem)
    trainer.choose(one_by_one)
    return trainer


def tables(trainer, rounds):
    runs, trace = trainer.measure(stack(list(rounds)))
    return take(runs, np.argsort(runs["run"])), take(trace, np.lexsort((trace["iteration"], trace["run"])))


def queue(trainer, runs, saved, capacity=None):
    host = trainer.worker(RankGroup())
    search = trainer.search(Workers(RankGroup(), host))
    search.capacity = capacity or search.capacity
    return RunQueue(search, np.array(runs), saved)


@every_case
def test_stored_weights_score_the_stored_errors(case):
    trainer, (train, test, _) = trainer_for(case), CASES[case][0]
    runs, trace = tables(trainer, solo_queue(trainer, 4))
    unseen = ~(test.x[:, None] == train.x).all(axis=2).any(axis=1)
    assert runs["run"].tolist() == [0, 1, 2, 3]
    for run, weights in enumerate(runs["weights"]):
        train_right, test_right = (trainer.network.predict(weights, rows.x) == rows.y for rows in (train, test))
        assert runs["train_error"][run] == (~train_right).mean() == trace["train_error"][trace["run"] == run][-1]
        assert runs["test_error"][run] == (~test_right).mean() == trace["test_error"][trace["run"] == run][-1]
        assert runs["train_accuracy"][run] == pytest.approx(train_right.mean())
        assert runs["test_accuracy"][run] == pytest.approx(test_right.mean())
        assert runs["unseen_accuracy"][run] == pytest.approx(test_right[unseen].mean())
        assert runs["solved"][run] == ((~train_right).mean() < (trainer.settings.stop_error or 0.01))
    assert runs["train_error"].mean() < trace["train_error"][trace["iteration"] == 0].mean() / 2


@every_case
def test_a_run_is_the_same_among_any_others(case):
    trainer = trainer_for(case)
    together = tables(trainer, solo_queue(trainer, 5))
    np.testing.assert_equal(tables(trainer, queue(trainer, range(5), {}, capacity=2)), together)
    alone = tables(trainer, queue(trainer, [3], {}))
    np.testing.assert_equal(alone, [take(table, table["run"] == 3) for table in together])


@every_case
def test_resuming_after_every_round_equals_an_unbroken_job(case):
    trainer = trainer_for(case)
    rounds, saved, waiting = [], {}, np.arange(4)
    while len(waiting):
        resumed = queue(trainer, waiting, saved, capacity=2)
        steps = iter(resumed)
        rounds.append(next(steps))
        saved = resumed.save()
        waiting = np.setdiff1d(waiting, trainer.measure(rounds[-1])[0]["run"])
    assert len(rounds) > 15
    np.testing.assert_equal(tables(trainer, rounds), tables(trainer, solo_queue(trainer, 4)))


def test_a_copy_for_another_rank_trains_alike():
    trainer, buffers = trainer_for("pairs"), []
    packed = pickle.dumps(trainer, protocol=5, buffer_callback=buffers.append)
    copy = pickle.loads(packed, buffers=[bytes(buffer.raw()) for buffer in buffers])
    np.testing.assert_equal(tables(copy, solo_queue(copy, 2)), tables(trainer, solo_queue(trainer, 2)))


def test_test_rows_change_no_weights_and_may_be_absent():
    (train, test, classes), given = CASES["pairs"]
    trainers = [DDETrainer(DDESettings(**given), train, rows, classes) for rows in (test, Rows(test.x[:0], test.y[:0]))]
    (with_test, _), (without, _) = (tables(trainer, solo_queue(trainer, 2)) for trainer in trainers)
    assert np.array_equal(with_test["weights"], without["weights"])
    assert np.isnan([without["test_error"], without["unseen_accuracy"]]).all()


def test_empty_tables_have_the_columns_of_full_ones():
    trainer = trainer_for("paper")
    for empty, full in zip(trainer.measure({}), tables(trainer, solo_queue(trainer, 1)), strict=True):
        layout = {name: (column.dtype, (0, *column.shape[1:])) for name, column in full.items()}
        assert {name: (column.dtype, column.shape) for name, column in empty.items()} == layout


@pytest.mark.parametrize(
    ("given", "inputs", "classes", "message"),
    [
        ({"order": (2, 3)}, 5, 2, "--order lists 2 orders, but 2 classes .* have 1 output;"),
        ({"order": (2, 3, 2, 2), "coding": "pairs"}, 5, 4, "have 6 outputs"),
        ({"order": 1000}, 2000, 2, "2,001,000 weights, and the limit is 1,000,000"),
        ({"islands": 4096, "population": 4096}, 20, 2, "lower --islands or --population"),
        ({}, 5, 300, "2 to 256 classes apart, not 300"),
    ],
)
def test_impossible_jobs_are_refused(given, inputs, classes, message):
    rows = Rows(np.zeros((classes, inputs), np.int8), np.arange(classes))
    with pytest.raises(InputError, match=message):
        DDETrainer(DDESettings(**given), rows, rows, classes)
