"""`ddenn cpso --bits`: the plain method, the kernels that must equal it, and what a user gets."""

import pickle

import numpy as np
import pytest
from launching import ROOT
from samples.models import image_files, load, write_files

import ddenn
from ddenn.columns import stack
from ddenn.data.encoder import Encoder, Image, NumberColumn
from ddenn.data.rows import Rows
from ddenn.engine.store.results import read_results
from ddenn.engine.trainer import solo_queue
from ddenn.errors import InputError
from ddenn.kernels.vectors import aligned
from ddenn.networks.integer import plain
from ddenn.networks.integer.batches import Batches, rolls_for
from ddenn.networks.integer.kernels.products import Room, multiply
from ddenn.networks.integer.scales import LARGEST_BATCH, LARGEST_GAIN, LayerScales, Scales
from ddenn.networks.mlp.trainer import settings_for, trainer_for
from ddenn.networks.threshold.network import Feedforward
from ddenn.optimisers.pso.settings import CPSOSettings

PARTS = {"problem": ROOT / "docs/parts.csv", "target": "faulty", "ignore": "serial"}


def random_problem(rows, inputs, classes, levels=15, image=None):
    """Most inputs are blank, as in an image, and the first never varies."""
    random = np.random.default_rng(inputs)
    top = 127 if levels == 128 else levels // 2
    x = np.where(random.random((rows, inputs)) < 0.6, -top, random.integers(-top, top + 1, (rows, inputs)))
    x[:, 0] = 1
    y = (x @ random.normal(size=(inputs, classes)) + random.normal(size=(rows, classes))).argmax(axis=1)

    columns = () if image else tuple(NumberColumn(f"x{place}", 0, 1, 0) for place in range(inputs))
    return Rows(x.astype(np.int8), y), Encoder("y", tuple(map(str, range(classes))), levels, columns, image)


def finished_runs(trainer, runs=1):
    return stack([trainer.measure(observed)[0] for observed in solo_queue(trainer, runs)])


@pytest.mark.parametrize(
    ("problem", "given"),
    [
        ((50, 1, 2), {"hidden": 1, "bits": "ternary"}),
        ((601, 7, 3), {"hidden": 33, "bits": "ternary", "focus_rows": 531, "iterations": 3}),
        ((90, 1031, 2), {"hidden": 4, "bits": 2, "inertia": 0.3, "social": 1.7, "max_velocity": 0.01}),
        ((150, 20, 35, 128), {"hidden": 40, "bits": 12, "activation": "relu"}),
        ((120, 12, 4), {"hidden": (35, 9), "bits": 4, "focus_rows": 9, "batch_size": 20, "output_margin": 0.3}),
        ((60, 12, 4), {"hidden": (7, 34, 5), "bits": "ternary", "probe_width": 2}),
        ((60, 12, 4), {"hidden": (9, 6, 33), "bits": 6, "activation": "relu"}),
        ((80, 168, 3, 15, Image(12, 14, 1)), {"hidden": 8, "bits": 3, "image_shift": 2}),
        ((6, 40, 2), {"hidden": 64, "bits": 8, "output_margin": 0.01, "iterations": 12, "radius": 0.2}),
    ],
)
def test_the_kernels_take_the_steps_of_the_plain_method(problem, given):
    rows, encoder = random_problem(*problem)
    settings = settings_for("tuned", rows, len(encoder.classes), {"iterations": 6, "radius": 0.1, "seed": 3} | given)
    trainer = trainer_for(settings, rows, rows.take(slice(5)), encoder)
    job, runs = trainer.job, finished_runs(trainer, 2)

    expected = plain.train(settings, job.scales, rows, job.rolls, run=1)
    assert np.array_equal(runs["weights"][1], expected)
    assert not np.array_equal(runs["weights"][0], expected)

    right = job.scales.network.predict(expected, rows.x) == rows.y
    assert (runs["train_accuracy"][1], runs["test_accuracy"][1]) == (right.mean(), right[:5].mean())


def test_a_gain_is_the_fall_in_loss_between_two_probes():
    """The output sums are 2 for the row's own class and 0 for its rival, so the shortfall from 10 is 8."""
    layers = [LayerScales(np.zeros(1), np.ones(2), 1, 1, shift=0, radius=3, stretch=1, gain_shift=0)] * 2
    scales = Scales(Feedforward(1, 2, 3, "sums"), layers, (-1.499, 1.499), margin=10)
    hidden = np.array([[1], [-1], [1]]), np.array([0, 0, 5])
    outputs = np.array([[1, 0, 1], [-1, 0, 1]]), np.array([0, 0])
    context, y, rivals = plain.PlainContext(scales, [hidden, outputs]), np.array([0]), np.array([1])
    (_, hidden_sums), (_, output_sums) = context.forward(np.array([[2]]))

    # The first unit turns over, the second has no weights to the outputs, and the third is far from its threshold.
    assert context.gains(0, hidden_sums, y, rivals).ravel().tolist() == [12**2 - 8**2, 0, 0]
    assert context.gains(1, output_sums, y, rivals).ravel().tolist() == [11**2 - 5**2, 5**2 - 11**2]


def test_the_largest_batch_cannot_overflow_a_product():
    left, right = np.full((LARGEST_BATCH, 16), 254, np.int16), np.full((LARGEST_BATCH, 32), -LARGEST_GAIN, np.int16)
    products = aligned((2, 32), np.int32)
    multiply(left, 0, right, 0, LARGEST_BATCH, products, Room.for_columns(2))
    assert set(products.ravel().tolist()) == {-254 * LARGEST_GAIN * LARGEST_BATCH}


def test_batches_visit_every_row_once_and_grow_as_hard_rows_grow_rare():
    batches = Batches(CPSOSettings(batch_size=64, focus_rows=10), 100, np.zeros(1, int), run=0)
    position, sizes, seen = batches.first, [], []
    for iteration, hard_rows in enumerate([10, 8, 0, 1, 2, 64, 1]):
        sizes.append(position.batch)
        seen += batches.rows(position, iteration, np.arange(position.batch))[0].tolist()
        position = batches.after(position, hard_rows)

    assert sizes == [10, 10, 12, 24, 48, 64, 10]
    assert sorted(seen[:100]) == list(range(100)) and seen[100:] == seen[:78]


def test_rolls_move_an_image_to_each_neighbouring_place():
    image = np.zeros((5, 7))
    image[2, 3] = 1
    places = {divmod(int(np.roll(image.ravel(), roll).argmax()), 7) for roll in rolls_for(1, 7, 35)}
    assert places == {(row, column) for row in (1, 2, 3) for column in (2, 3, 4)}


@pytest.mark.parametrize(
    ("given", "low", "high"),
    [
        ({"bits": "ternary"}, -1, 1),
        ({"bits": 4, "hidden": (64, 32)}, -8, 7),
        ({"bits": 6, "activation": "relu"}, -32, 31),
    ],
)
def test_a_stored_network_has_learnt_within_its_bits(tmp_path, given, low, high):
    results = ddenn.run("cpso", "monk1", preset="tuned", iterations=300, out=tmp_path / "a.h5", **given)
    model, data = ddenn.load_model(tmp_path / "a.h5"), load("monk1")

    accuracy = np.mean(model.predict_encoded(data.test_x) == data.test_y)
    assert accuracy == results.runs["test_accuracy"][0] > 0.85

    weights = np.concatenate([layer[:, :-1] for layer in model.network.layers(model.weights)], axis=None)
    assert isinstance(model.network, Feedforward) and weights.dtype.kind == "i"
    assert low <= weights.min() < 0 < weights.max() <= high


@pytest.mark.parametrize("activation", ["threshold", "relu"])
@pytest.mark.parametrize("bits", [5, 8])
def test_a_run_can_start_from_a_stored_network(tmp_path, activation, bits):
    given = PARTS | {"bits": 5, "hidden": (9, 7), "activation": activation}
    ddenn.run("cpso", iterations=200, out=tmp_path / "a.h5", **given)

    given |= {"bits": bits, "start": tmp_path / "a.h5"}
    ddenn.run("cpso", iterations=1, radius=1e-9, seed=0, out=tmp_path / "b.h5", **given)
    first, second = (ddenn.load_model(tmp_path / name) for name in ("a.h5", "b.h5"))
    assert np.array_equal(first.weights, second.weights)
    assert first.network == second.network

    with pytest.warns(UserWarning) as warned:
        ddenn.run("cpso", iterations=1, levels=64, **given)
    assert any("had other levels" in str(warning.message) for warning in warned)


def test_test_rows_do_not_steer_training():
    rows, encoder = random_problem(200, 9, 3)
    settings = settings_for("tuned", rows, 3, {"bits": 3, "hidden": 8, "iterations": 30})
    trainers = [trainer_for(settings, rows, test, encoder) for test in (rows, Rows(-rows.x[:9], rows.y[:9]))]
    assert np.array_equal(*(finished_runs(trainer)["weights"] for trainer in trainers))


@pytest.mark.parametrize(("side", "shift"), [(8, 0), (28, 1)])
@pytest.mark.filterwarnings("ignore::UserWarning")  # the images are noise
def test_only_large_images_are_shifted_by_default(tmp_path, side, shift):
    folder = write_files(tmp_path / "images", image_files(shape=(side, side)))
    ddenn.run("cpso", folder, bits="ternary", hidden=4, iterations=2, out=tmp_path / "a.h5")
    assert read_results(tmp_path / "a.h5").facts["image_shift"] == shift


def test_the_estimator_trains_an_integer_network():
    x = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    y = np.where(x[:, 0] * x[:, 1] > 0, "same", "other")
    fitted = ddenn.CPSOClassifier(bits=4, levels=31, iterations=200, random_state=0).fit(x[:200], y[:200])
    restored = pickle.loads(pickle.dumps(fitted))

    assert restored.score(x[200:], y[200:]) > 0.8
    assert (restored.encoder_.levels, restored.weights_.dtype.kind) == (31, "i")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"activation": "threshold"}, "activation threshold needs bits"),
        ({"image_shift": 1}, "image_shift is for integer networks"),
        ({"levels": 9}, "levels is for integer networks"),
        ({"bits": 4, "activation": "tanh"}, "tanh has no integer form"),
        ({"bits": 4, "subswarms": 3}, "subswarms does not go with bits"),
        ({"bits": 4, "move": "particles"}, "move does not go with bits"),
        ({"bits": 4, "bound": 1}, "bound does not go with bits"),
        ({"bits": 4, "radius": "none"}, "bits needs a radius"),
        ({"bits": 4, "regression": True}, "without bits"),
        ({"bits": 4, "image_shift": 1}, "image_shift is for images"),
        ({"bits": 4, "evaluations": 10}, "evaluations 10 is too few"),
        ({"bits": 4, "hidden": (9000, 9000)}, "weights, and the limit is"),
        ({"bits": 12, "hidden": 300, "activation": "relu"}, "lower bits or hidden"),
        ({"bits": 4, "start": [1, 2]}, "the start point has 2 numbers"),
    ],
)
def test_settings_that_cannot_go_together_are_refused(tmp_path, given, message):
    with pytest.raises(InputError, match=message):
        ddenn.run("cpso", out=tmp_path / "a.h5", **PARTS, **given)
    assert not list(tmp_path.iterdir())
