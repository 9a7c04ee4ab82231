"""The tuned preset follows the data's shape, and cross-validation depends on the training rows and the seed alone."""

import numpy as np
import pytest
from test_de_trainer import blobs, monk, tables

from ddenn.data.rows import Rows
from ddenn.engine.trainer import one_by_one, solo_queue
from ddenn.networks.threshold import tuning as threshold_tuning
from ddenn.networks.threshold.trainer import DDETrainer
from ddenn.networks.threshold.tuning import STRENGTHS, sample, steadiest
from ddenn.optimisers.de.settings import DDESettings


def tuned(train, test, classes, spread=one_by_one, **given):
    trainer = DDETrainer(DDESettings(**threshold_tuning.tuned(train, classes, given) | given), train, test, classes)
    trainer.choose(spread)
    return trainer


def backwards(function, tasks):
    return [function(task) for task in tasks[::-1]][::-1]


def test_choice_ignores_test_rows_and_the_order_of_tasks():
    train, test, classes = blobs(classes=6)
    given = {"margin": "auto", "iterations": 100, "islands": 2, "order": (1, 2, 3) * 5}
    facts = tuned(train, test, classes, **given).facts
    assert facts == tuned(train, Rows(-test.x, test.y[::-1]), classes, backwards, **given).facts
    assert facts["penalty"] * max(facts["margin"], 1) in [pytest.approx(strength) for strength in STRENGTHS]


def test_given_values_are_kept():
    assert tuned(*blobs(), penalty=0.3, margin="auto", iterations=20).facts["penalty"] == 0.3
    assert tuned(*blobs(), margin=5, iterations=20).facts["margin"] == 5
    assert tuned(*blobs(), spread=None, penalty=0.3, margin=5).facts == {"penalty": 0.3, "margin": 5}


def test_a_lone_lucky_count_does_not_win():
    assert steadiest(np.array([[9, 1, 9, 3, 2, 3, 9]])) == (0, 4)
    assert steadiest(np.array([[5, 5, 5], [4, 4, 4]])) == (1, 1)


def test_noisy_labels_get_a_stronger_penalty_and_are_not_learnt():
    random = np.random.default_rng(0)
    x = random.choice(np.array([-1, 1], np.int8), (1120, 14))
    truth = (x[:, 0] == x[:, 1]).astype(np.int64)
    noisy = Rows(x[:120], truth[:120] ^ (np.arange(120) < 12))
    trainer = tuned(noisy, Rows(x[120:], truth[120:]), 2)
    runs, _ = tables(trainer, solo_queue(trainer, 3))
    assert trainer.facts["penalty"] >= 1 / 4
    assert runs["test_accuracy"].min() > 0.97


def test_one_preset_serves_the_monks_problems_with_the_papers_network():
    presets = [threshold_tuning.tuned(monk(name)[0], 2, {}) for name in ("monk1", "monk2", "monk3")]
    assert presets[0] == presets[1] == presets[2]
    assert DDETrainer(DDESettings(**presets[0]), *monk("monk1")).network.size == 36


def test_work_stops_growing_with_the_rows():
    x = np.random.default_rng(0).integers(-7, 8, (200_000, 50), np.int8)
    small, large, larger = (
        threshold_tuning.tuned(Rows(x[:rows], np.arange(rows) % 2), 2, {}) for rows in (500, 100_000, 200_000)
    )
    assert small["sample_rows"] is None
    assert 5000 < large["sample_rows"] == larger["sample_rows"] < 20_000
    assert small["population"] * small["iterations"] > large["population"] * large["iterations"]


def test_a_sample_is_stratified_and_errors_cover_all_rows():
    y = np.repeat([0, 1, 2], [700, 200, 100])
    rows = Rows(np.arange(1000)[:, None], y)
    assert np.bincount(sample(rows, 50, 0).y).tolist() == [35, 10, 5]
    assert len(set(sample(rows, 50, 0).x[:, 0]) | set(sample(rows, 50, 1).x[:, 0])) > 80

    train, test, classes = blobs()
    trainer = tuned(train, test, classes, sample_rows=3, iterations=30)  # some pairs have one row
    runs, _ = tables(trainer, solo_queue(trainer, 1))
    assert runs["train_error"][0] == (trainer.network.predict(runs["weights"][0], train.x) != train.y).mean()


@pytest.mark.parametrize("given", [{"network": "feedforward"}, {"coding": "class"}, {"bits": "ternary"}, {"order": 1}])
def test_preset_beats_guessing_with_other_networks(given):
    trainer = tuned(*blobs(), iterations=200, **given)
    assert tables(trainer, solo_queue(trainer, 1))[0]["test_accuracy"][0] > 0.7
