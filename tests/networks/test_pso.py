"""The kernels that train an MLP by CPSO, against the plain search and the plain network."""

from dataclasses import asdict, make_dataclass, replace

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import confusion_matrix

from ddenn import streams
from ddenn.columns import stack
from ddenn.data.rows import Rows
from ddenn.engine.loop import RunQueue
from ddenn.engine.trainer import solo_queue, solo_search
from ddenn.engine.workers import RankGroup, Workers
from ddenn.errors import InputError
from ddenn.kernels import philox
from ddenn.networks.mlp import trainer as mlp
from ddenn.networks.mlp.activations import ACTIVATE
from ddenn.networks.mlp.blocks import pack, similar_together, source_for
from ddenn.networks.mlp.kernels import centres, strands
from ddenn.networks.mlp.kernels.batches import Sampling, by_error, one_from_each_stretch
from ddenn.networks.mlp.kernels.context import ContextSearch
from ddenn.networks.mlp.kernels.grouping import parts_for
from ddenn.networks.mlp.layers import net_for
from ddenn.networks.mlp.network import MLP
from ddenn.networks.mlp.scorer import memo_for, refresh, weight_vectors
from ddenn.networks.mlp.trainer import CPSOTrainer, optimiser_for
from ddenn.networks.published import departures
from ddenn.optimisers.pso.settings import CPSOSettings
from ddenn.optimisers.settings import Start, settle
from ddenn.portions import portion

CENTRES = {"move": "centre", "grouping": "unit", "update": "parallel", "bound": None, "radius": 0.1, "particles": 12}
RESTARTS = {"grouping": "unit", "radius": 0.1, "steps": 3, "activation": "relu", "output": "linear", "loss": "hinge"}
VARIANTS = [
    {},
    {"subswarms": 1},
    {"subswarms": 7, "activation": "tanh", "bound": None},
    {"subswarms": 40, "activation": "elliott", "bound": 2.0},
    {"grouping": "random"},
    {"grouping": "random", "update": "parallel", "subswarms": 30},
    {"grouping": "unit", "activation": "tanh"},
    {"update": "parallel", "weight_decay": 0.001},
    {"rescore": True, "final_bound": 0.1, "steps": 2},
    {"topology": "ring", "max_velocity": 0.05, "input_range": "standard"},
    {"topology": "von-neumann", "particles": 9, "constriction": True, "target_range": (0.2, 0.7)},
    {"batch_size": 20, "input_range": (-2.0, 1.0)},
    {**RESTARTS, "particles": 5, "input_range": "centred"},
    {**RESTARTS, "update": "parallel", "weight_decay": 0.002, "bound": None, "final_radius": 0.02},
    {**RESTARTS, "update": "parallel", "batch_size": 48, "focus_rows": 20},
    {"focus_rows": 30},
    {"context_update": "improving", "output": "linear", "iterations": 9},
    {"context_update": "improving", "at_bound": "redraw-at-rest", "bound": 0.2, "steps": 2},
    {**CENTRES, "activation": "relu", "output": "linear", "loss": "hinge", "batch_size": 48, "focus_rows": 20},
    {**CENTRES, "weight_decay": 0.002, "activation": "tanh", "max_velocity": 0.1},
    {**CENTRES, "batch_size": 30},
    {"global_best": "context", "iterations": 9},
    {"at_bound": "clip", "init_range": 0.5},
    {"at_bound": "reflect", "init_range": 0.5},
]


def examples(rows=75, inputs=19, classes=7, seed=0):
    """Most cells are at their least value, as in images."""
    rng = np.random.default_rng(seed)
    x = np.where(rng.random((rows, inputs)) < 0.12, rng.uniform(-1, 1, (rows, inputs)), -1).astype(np.float32)
    return Rows(x, rng.integers(classes, size=rows) if classes else rng.uniform(-1, 1, rows))


def trainer_for(given, classes=7, **shape):
    settings = settle(CPSOSettings, {"hidden": 13, "iterations": 4, "seed": 5}, given)
    return CPSOTrainer(settings, examples(classes=classes, **shape), examples(41, classes=classes, seed=1), classes)


def trained(trainer, runs=1):
    return trainer.measure(stack(list(solo_queue(trainer, runs))))


def test_a_setting_that_the_kernels_do_not_list_takes_the_plain_path():
    newer = make_dataclass("Newer", [("novelty", float, 0.0)], bases=(CPSOSettings,), frozen=True)
    for novelty in (0.0, 0.5):
        trainer = CPSOTrainer(newer(hidden=3, novelty=novelty), examples(), examples(), 7)
        assert isinstance(solo_search(trainer), ContextSearch) == (novelty == 0)


def plain_error(settings, network, weights, x, y, shares=None):
    misses = network.forward(weights, x) - network.targets(y)
    if settings.loss == "hinge":
        misses = np.where(y[:, None] == np.arange(network.outputs), np.minimum(misses, 0), np.maximum(misses, 0))
    rows = np.mean(misses**2, axis=1)
    return (rows.mean() if shares is None else rows @ shares) + settings.weight_decay * np.sum(weights**2)


@pytest.mark.parametrize(
    ("given", "classes"),
    [*((given, 7) for given in VARIANTS), *((given, classes) for given in ({}, CENTRES) for classes in (2, 0, 12))],
)
def test_every_iteration_equals_the_plain_search(given, classes):
    trainer, (x, y) = trainer_for(given, classes), examples(classes=classes)
    settings, network, queue = trainer.settings, trainer.network, solo_queue(trainer, 1, patience=0)
    plain = optimiser_for(settings, network, 0, trainer.training.starts)
    sampling, drawn = queue.search.worker.sampling, {}
    draw = sampling.draw
    sampling.draw = lambda run, iteration, losses: drawn.setdefault(iteration, draw(run, iteration, losses))
    for observed in filter(None, queue):
        batch = drawn.get(observed["iteration"][0])
        rows = trainer.training.order[batch.rows] if batch else slice(None)
        scored = x[rows], y[rows], batch and batch.shares
        while plain.iteration <= observed["iteration"][0]:
            plain.tell([plain_error(settings, network, weights, *scored) for weights in plain.ask()])
        np.testing.assert_allclose(
            observed["weights"][0], plain.context, atol=1e-5 if settings.move != "centre" else 1e-4
        )
        assert observed["diversity"][0] == pytest.approx(plain.observe()["diversity"], rel=1e-4)
        if "velocities" in (saved := queue.save()):
            np.testing.assert_allclose(saved["best_errors"][0], plain.best_errors, rtol=2e-5)
            np.testing.assert_allclose(saved["velocities"][0], plain.velocities, atol=1e-5)
    assert plain.iteration == settings.iterations + 1


@pytest.mark.parametrize(("radius", "particles"), [(0.003, 12), (0.1, 70), (3.0, 12)])
def test_the_rows_and_outputs_that_probes_skip_change_no_bit(monkeypatch, radius, particles):
    given = {"activation": "relu", "output": "linear", "loss": "hinge", "iterations": 40}
    trainer = trainer_for(CENTRES | given | {"radius": radius, "particles": particles})
    skipping, sum_gains = trained(trainer)[0]["weights"], centres.sum_gains

    def with_no_bounds(net, blocks, records, context, probes, *others):
        records.widest_shifts[:] = probes.widest[:] = 1e6
        sum_gains(net, blocks, records, context, probes, *others)

    monkeypatch.setattr(centres, "sum_gains", with_no_bounds)
    monkeypatch.setattr(centres, "SameTypes", lambda kernel: kernel)
    assert np.array_equal(trained(trainer)[0]["weights"], skipping)


@pytest.mark.parametrize("ranks", [1, 2, 5, 12, 16, 20, 35, 50])
def test_each_host_gets_every_strands_subtotal_for_its_own_units(ranks):
    units, rows = 50, 75
    gains = np.random.default_rng(ranks).integers(100, size=(units, rows))
    subtotals = [strands.subtotals_for(rank, ranks, units, rows, lanes=1) for rank in range(ranks)]
    for rank, own in enumerate(subtotals):
        scored = strands.rows_of(rank, ranks, rows)
        for unit in range(own.first_unit, own.stop_unit):
            np.add.at(own.values.ravel(), own.of_unit[unit] + own.of_row[: len(scored)], gains[unit, scored])

    for host, own in enumerate(subtotals):
        traded = np.array([other.values[host] for other in subtotals])
        for place, unit in enumerate(range(units)[portion(units, host, ranks)]):
            found = traded.ravel()[own.of_strand + place * traded.shape[2]]
            assert found.tolist() == [gains[unit, strand::16].sum() for strand in range(16)]


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "elliott", "relu"])
def test_activations_hold_over_their_whole_range(activation):
    x = np.concatenate([np.linspace(-30, 30, 1001), [-1e30, -200, 200, 1e30]]).astype(np.float32)[:, None]
    network, least = MLP(1, 1, activation, "linear", (1.0,), (0.0,), (-1, 1), regression=True), np.zeros(1)
    blocks = pack(source_for(network, x, np.zeros(len(x)), least), np.arange(len(x)), np.ones(len(x)))
    net = net_for(network, least, False, 0)
    memo, weights = memo_for(net, len(blocks.shares)), weight_vectors(net)
    weights[0] = 1
    refresh(net, blocks, np.arange(len(blocks.shares)), memo, weights)
    np.testing.assert_allclose(memo.hidden.ravel()[: len(x)], ACTIVATE[activation](x[:, 0].astype(float)), atol=4e-7)


def test_activations_and_size_by_hand():
    assert ACTIVATE["sigmoid"](np.log(3)) == pytest.approx(0.75)
    assert ACTIVATE["tanh"](np.log(2)) == pytest.approx(0.6)
    assert ACTIVATE["elliott"](-3.0) == -0.75
    sizes = [MLP(100, 10, "tanh", "tanh", (1,) * inputs, (0,) * inputs, (0, 1)).size for inputs in (196, 784)]
    assert sizes == [20710, 79510]


def test_groups_cover_every_weight_once():
    network = MLP(100, 10, "tanh", "tanh", (1,) * 196, (0,) * 196, (0, 1))
    for given, sizes in [({}, {4142}), ({"subswarms": 7}, {2958, 2959}), ({"grouping": "random"}, {4142})]:
        places = parts_for(CPSOSettings(**given), network, 0, 1).places
        assert set((places < network.size).sum(axis=1)) == sizes
        assert np.array_equal(np.sort(places[places < network.size]), np.arange(network.size))
    first, second = (parts_for(CPSOSettings(grouping="random"), network, 0, at).places for at in (1, 2))
    assert not np.array_equal(first, second)
    unit = parts_for(CPSOSettings(grouping="unit"), network, 0, 0).places[1]
    assert unit[:207].tolist() == [*range(197, 394), *range(19701, 20710, 101)]


@pytest.mark.parametrize("given", [{}, {"grouping": "random"}, RESTARTS, {"final_bound": 0.02}])
def test_bounds_hold(given):
    trainer = trainer_for({"bound": 0.1, "iterations": 30, **given})
    queue = solo_queue(trainer, 1, patience=0)
    for observed in filter(None, queue):
        bound = 0.1 + (given.get("final_bound", 0.1) - 0.1) * observed["iteration"][0] / 30
        assert np.abs(observed["weights"].astype(float)).max() <= bound
        assert np.abs(queue.save().get("positions", np.zeros(1)).astype(float)).max() <= bound


def test_a_context_that_always_updates_is_the_best_personal_bests_even_where_that_makes_it_worse():
    trainer = trainer_for({"iterations": 20})
    queue, observed = solo_queue(trainer, 1, patience=0), []
    groups = [row[row < trainer.network.size] for row in queue.search.worker.first_parts.places]
    for rows in queue:
        observed.append(rows)
        if saved := queue.save():
            for group, errors in zip(groups, saved["best_errors"][0], strict=True):
                assert np.array_equal(saved["context"][0, group], saved["bests"][0, errors.argmin(), group])
    assert np.diff(trainer.measure(stack(observed))[1]["train_error"]).max() > 1e-5


@pytest.mark.parametrize(
    "given",
    [{}, {"subswarms": 60}, {**RESTARTS, "radius": 0.5}, {"update": "sequential", "context_update": "improving"}],
)
def test_a_context_that_is_checked_never_gets_worse(given):
    _, trace = trained(trainer_for({"update": "parallel", "iterations": 20, **given}))
    assert np.diff(trace["train_error"]).max() < 1e-7
    assert trace["train_error"][-1] < trace["train_error"][0]


@pytest.mark.parametrize(
    "given", [{}, {"activation": "relu", "loss": "hinge"}, {"grouping": "unit", "update": "parallel"}]
)
def test_a_swarm_that_diverges_ends_finite(given):
    trainer = trainer_for({"bound": None, "inertia": 50.0, "iterations": 60, **given})
    queue, observed, lost = solo_queue(trainer, 1, patience=0), [], False
    for rows in queue:
        observed.append(rows)
        lost |= not np.isfinite(queue.save().get("positions", 0)).all()
    assert lost
    assert all(np.isfinite(column).all() for table in trainer.measure(stack(observed)) for column in table.values())


@pytest.mark.parametrize(
    ("given", "classes"), [({}, 7), ({"activation": "tanh"}, 0), (RESTARTS, 3), ({"hidden": (5, 4)}, 3)]
)
def test_measures_equal_those_of_the_plain_network(given, classes):
    trainer = trainer_for({"iterations": 60, **given}, classes)
    (runs, trace), network = trained(trainer), trainer.network
    weights = runs["weights"][0].astype(float)
    for name, (x, y) in (("test", examples(41, classes=classes, seed=1)), ("train", examples(classes=classes))):
        assert runs[f"{name}_error"][0] == pytest.approx(
            plain_error(trainer.settings, network, weights, x, y), rel=1e-5
        )
        if classes:
            assert runs[f"{name}_accuracy"][0] == np.mean(network.predict(weights, x) == y)
        if trainer.settings.loss == "mse":
            strict = (np.abs(network.forward(weights, x) - network.targets(y)) <= 0.2).all(axis=1)
            assert runs[f"{name}_strict_accuracy"][0] == strict.mean()
    if classes:
        x_test, y_test = examples(41, classes=classes, seed=1)
        confusion = confusion_matrix(y_test, network.predict(weights, x_test), labels=range(classes))
        assert np.array_equal(runs["test_confusion"], [confusion])
    hidden, (low, high) = np.hstack(network.hidden_layers(weights, x)).ravel(), trainer.facts["histogram_range"]
    assert np.abs(trace["histogram"][-1] - np.histogram(hidden.clip(low, high), 20, (low, high))[0]).max() <= 1
    scaled = 2 * (hidden - low) / (high - low) - 1
    by_bins = np.abs(np.histogram(scaled, 10, (-1, 1), weights=scaled)[0]).sum() / len(scaled)
    assert runs["saturation"][0] == pytest.approx(np.mean(hidden == 0) if given == RESTARTS else by_bins, abs=1e-5)
    assert {10, 60} <= set(trace["iteration"])
    targets = network.targets(y)
    assert trainer.facts["baseline_error"] == pytest.approx(np.mean((targets - targets.mean(axis=0)) ** 2))


@pytest.mark.parametrize("given", [*VARIANTS[::2], {"hidden": (4, 3), "batch_size": 30}, {**CENTRES, "bound": 0.5}])
def test_a_resumed_run_equals_an_unbroken_one(given):
    trainer = trainer_for({**given, "iterations": 8})
    saved, observed = {}, []
    while not (observed and observed[-1]["finished"][0]):
        host = trainer.worker(RankGroup())
        queue = RunQueue(trainer.search(Workers(RankGroup(), host)), np.array([1]), saved)
        observed.append(next(filter(None, queue)))
        saved = queue.save()
    unbroken = stack(list(solo_queue(trainer, 2)))
    for name, column in stack(observed).items():
        assert np.array_equal(column, unbroken[name][unbroken["run"] == 1]), name


@pytest.mark.parametrize("given", [{"context_update": "improving"}, CENTRES, {"hidden": (4, 3), "rescore": True}])
def test_a_run_begins_at_its_best_start_point(given):
    trainer = trainer_for({**given, "iterations": 30})
    found = trained(trainer)[0]
    start = Start.at([np.zeros(trainer.network.size), found["weights"][0]])
    trace = trained(trainer_for({**given, "start": start, "seed": 6}))[1]
    assert trace["train_error"][0] <= found["train_error"][0] < trained(trainer_for(given))[1]["train_error"][0]


def test_a_deep_network_by_hand():
    network = MLP((2, 1), 1, "relu", "linear", (2.0,), (1.0,), (0, 1))
    # The input 1 becomes 3; the first layer gives 4 and 0, and the second 3 * 4 - 2.
    weights = np.array([1, 1, -1, 0, 3, 5, -2, 0.5, 1])
    assert network.scores(weights, np.ones((1, 1))).tolist() == [[6]]
    assert [group.tolist() for group in network.unit_groups()] == [[0, 1], [2, 3], [4, 5, 6, 7, 8]]


@pytest.mark.parametrize("given", [{}, {"hidden": (4, 3), "loss": "hinge", "activation": "relu", "weight_decay": 0.01}])
def test_the_objective_for_other_optimisers_is_the_training_error(given):
    settings, train = CPSOSettings(**{"hidden": 13, **given}), examples()
    network, space, errors = mlp.objective_for(settings, train, 7)
    candidates = np.random.default_rng(0).uniform(space.low, space.high, (3, space.size))
    assert errors(candidates) == pytest.approx([plain_error(settings, network, w, *train) for w in candidates], 1e-5)


@pytest.mark.parametrize("preset", ["paper", "tuned"])
@pytest.mark.parametrize("given", [{}, {"rescore": True}, {"hidden": (4, 3)}, {"move": "centre", "radius": 0.1}])
def test_a_budget_decides_the_iterations_and_is_never_exceeded(preset, given):
    def spent(**limits):
        settings = mlp.settings_for(preset, examples(), 7, {"hidden": 3, **given, **limits})
        runs = trained(CPSOTrainer(settings, examples(), examples(), 7))[0]
        return runs["evaluations"][0], runs["iterations"][0]

    assert 2700 < spent(evaluations=3001)[0] <= 3001
    assert spent(evaluations=3001, iterations=2)[1] == 2
    assert mlp.settings_for(preset, examples(), 7, {**given, "evaluations": 10**8}).iterations > 10**4
    with pytest.raises(InputError, match="too few"):
        spent(evaluations=9)


def test_the_papers_preset_departs_from_version_0_1_in_three_settings():
    now, before = asdict(mlp.settings_for("paper", examples(), 7, {})), asdict(CPSOSettings())
    assert {name for name in now if now[name] != before[name]} == {"context_update", "output", "target_range"}
    assert departures({"method": "cpso", **now}) == []
    assert departures({"method": "cpso"}) == ["output", "target_range", "context_update"]


@pytest.mark.parametrize(
    ("rows", "given", "move"),
    [
        (9_999, {}, "particles"),
        (10_000, {}, "centre"),
        (99, {"hidden": (4, 3)}, "centre"),
        *((10_000, given, "particles") for given in ({"steps": 5}, {"bound": 1}, {"subswarms": 3}, {"particles": 7})),
    ],
)
def test_the_tuned_preset_moves_centres_on_many_rows_unless_a_flag_needs_particles(rows, given, move):
    assert mlp.settings_for("tuned", examples(rows), 7, given).move == move


@pytest.fixture(scope="module")
def digits():
    """scikit-learn's 8x8 digits, of which a quarter are held out."""
    x, y = load_digits(return_X_y=True)
    x = (x / 8 - 1).astype(np.float32)
    return Rows(x[450:], y[450:]), Rows(x[:450], y[:450])


@pytest.mark.parametrize(
    ("given", "accuracy"),
    [
        ({}, 0.92),
        ({"move": "centre", "focus_rows": 128}, 0.92),
        ({"radius": None}, 0.8),
        ({"subswarms": 8}, 0.8),
        ({"hidden": (16, 16)}, 0.8),
    ],
)
def test_the_tuned_preset_learns_digits(digits, given, accuracy):
    settings = mlp.settings_for("tuned", digits[0], 10, {"hidden": 24, "iterations": 100, **given})
    assert settings.parts == given.get("subswarms", settings.parts)
    assert trained(CPSOTrainer(settings, *digits, 10))[0]["test_accuracy"][0] > accuracy


def test_test_rows_do_not_steer_training():
    settings = replace(trainer_for(VARIANTS[14]).settings, iterations=10)
    first, second = (trained(CPSOTrainer(settings, examples(), examples(seed=seed), 7))[0] for seed in (1, 2))
    assert np.array_equal(first["weights"], second["weights"])
    assert first["test_error"] != second["test_error"]


def test_batches_estimate_the_error_without_bias():
    losses = np.random.default_rng(0).exponential(size=200) ** 4 * (np.arange(200) % 3 == 0)
    batches = [by_error(losses, 20, 0, 0, iteration) for iteration in range(3000)]
    assert max(len(batch.rows) for batch in batches) <= 20
    assert np.mean([losses[batch.rows] @ batch.shares for batch in batches]) == pytest.approx(losses.mean(), rel=0.01)
    assert np.mean([batch.shares.sum() for batch in batches]) == pytest.approx(1, rel=0.03)
    for rows in (200, 25):
        drawn = [one_from_each_stretch(20, rows, 0, 0, iteration) for iteration in range(2000)]
        assert all(len(set(batch)) == 20 for batch in drawn)
        assert np.bincount(np.concatenate(drawn)) / 2000 == pytest.approx(np.full(rows, 20 / rows), abs=0.04)


@pytest.mark.parametrize("rows", [320, 313])
@pytest.mark.parametrize("largest_loss", [0, 9, np.inf])
def test_a_focused_batch_is_the_systematic_sample_of_the_pools_filled_lanes(rows, largest_loss):
    sampling = Sampling(CPSOSettings(batch_size=256, focus_rows=30), rows)
    for iteration in range(20):
        pool = (16 * sampling.pool_blocks(0, iteration)[:, None] + np.arange(16)).ravel()
        losses = np.random.default_rng(iteration).random(len(pool), np.float32) ** 8 * (largest_loss > 0)
        losses[:2] = largest_loss, np.nan
        misses = np.sqrt(np.fmax(losses, 0), dtype=float)[pool < rows]
        even = np.full(len(misses), 1 / len(misses))
        chances = 30 * (0.1 * even + 0.9 * misses / misses.sum() if largest_loss == 9 else even)
        passed = np.cumsum([*philox.uniform(1, 0, 0, iteration, streams.FOCUS), *chances])
        hit = np.diff(passed.astype(int)) > 0
        batch = sampling.draw(0, iteration, losses)
        assert batch.rows.tolist() == pool[pool < rows][hit].tolist()
        assert batch.shares == pytest.approx((even / chances.clip(max=1))[hit])


def test_similar_rows_share_blocks():
    rng = np.random.default_rng(0)
    kind = rng.permutation(np.arange(256) % 8)
    x = (np.arange(40) // 5 == kind[:, None]).astype(np.float32)
    source = source_for(MLP(1, 2, "relu", "linear", (1,) * 40, (0,) * 40, (0, 1)), x, np.zeros(256), np.zeros(40))
    order = similar_together(source)
    assert sorted(order) == list(range(256))
    assert len(pack(source, order, np.ones(256)).columns) <= 16 * 10


@pytest.mark.parametrize(
    ("given", "classes", "words"),
    [
        ({"subswarms": 359}, 7, "358 weights"),
        ({"loss": "hinge"}, 0, "--loss mse"),
        ({"hidden": (4, 3), "focus_rows": 20}, 7, "one hidden layer"),
        ({"move": "centre"}, 7, "needs a radius"),
        ({"start": Start.at([0.1, 0.2])}, 7, "the problem has 358 weights"),
        ({"start": Start.at(np.ones(358))}, 7, "weight 0 of the start point is 1, outside its bounds"),
        ({"hidden": 10**5, "particles": 99}, 7, "limit"),
    ],
)
def test_impossible_settings_are_named(given, classes, words):
    with pytest.raises(InputError, match=words):
        trainer_for(given, classes)
