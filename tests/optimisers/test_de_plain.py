"""The plain differential evolution: equal to the kernels where they apply, and each option on a case of its own."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ddenn import DDESettings, DifferentialEvolution, Space
from ddenn.columns import stack, take
from ddenn.data.rows import Rows
from ddenn.engine.trainer import solo_queue, solo_search
from ddenn.networks.threshold.kernels.breeding import TERMS
from ddenn.networks.threshold.trainer import DDETrainer
from ddenn.optimisers.de.adaptation import ADAPTATIONS
from ddenn.optimisers.de.archive import Archive
from ddenn.optimisers.de.boundaries import BOUNDARIES, OutOfBounds
from ddenn.optimisers.de.migration import TOPOLOGIES, migrate
from ddenn.optimisers.de.mutations import MUTATIONS
from ddenn.optimisers.settings import Start
from ddenn.streams import NumpyDraws

X = np.random.default_rng(0).integers(-3, 4, (40, 3)).astype(np.int8)
ROWS = Rows(X, (X[:, 0] > 0).astype(np.int64) + (X[:, 1] > 1))
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=40)


def tables(trainer, runs=2):
    measured = trainer.measure(stack(list(solo_queue(trainer, runs))))
    return [take(table, np.argsort(table["run"], kind="stable")) for table in measured]


@seeded
@given(
    st.builds(
        DDESettings,
        seed=st.integers(0, 2**64 - 1),
        iterations=st.integers(1, 25),
        stop_error=st.sampled_from([0, 0.05, 0.3]),
        strategy=st.sampled_from(list(TERMS)),
        islands=st.integers(1, 4),
        population=st.integers(6, 9),
        mutation=st.sampled_from([0.5, 0.83, 2.0]),
        crossover=st.floats(0, 1),
        phi=st.floats(0, 1),
        migration=st.sampled_from(list(TOPOLOGIES)),
        boundary=st.sampled_from(["wrap", "clip"]),
        order=st.integers(1, 3),
        coding=st.sampled_from(["class", "pairs"]),
        bits=st.sampled_from([None, 3, "ternary"]),
        penalty=st.sampled_from([0.0, 0.125]),
        margin=st.sampled_from([0, 5]),
    ),
    st.booleans(),
)
def test_the_shortcut_equals_the_plain_path(chosen, warm):
    if warm:
        chosen = replace(chosen, start=Start.at(np.random.default_rng(1).integers(-1, 2, (5, 12 * chosen.order))))
    assert_equal_on_both_paths(chosen)


@pytest.mark.parametrize("migration", TOPOLOGIES)
@pytest.mark.parametrize(("islands", "phi"), [(2, 0.5), (19, 0.1), (19, 0.9)])  # the last overfills islands
def test_every_topology_takes_the_shortcut(migration, islands, phi):
    chosen = DDESettings(migration=migration, islands=islands, phi=phi, population=5, iterations=12, stop_error=0)
    assert_equal_on_both_paths(chosen)


def assert_equal_on_both_paths(chosen):
    fused, plain = (DDETrainer(chosen, ROWS, ROWS, 3) for _ in range(2))
    assert fused.takes_shortcut
    plain.facts["plain_path"] = True
    for quick, slow in zip(tables(fused), tables(plain), strict=True):
        np.testing.assert_allclose(quick.pop("diversity", 0), slow.pop("diversity", 0), rtol=1e-5, atol=1e-6)
        np.testing.assert_equal(quick, slow)
        assert [column.dtype for column in quick.values()] == [column.dtype for column in slow.values()]


def test_a_network_on_the_plain_path_continues_from_any_checkpoint():
    chosen = DDESettings(islands=2, population=8, final_population=5, iterations=12, coding="pairs", order=(1, 2, 1))
    trainer = DDETrainer(replace(chosen, adaptation="jde", stop_error=0.03), ROWS, ROWS, 3)
    saved, observed = {}, []
    while not (observed and observed[-1]["finished"][-1]):
        search = solo_search(trainer)
        search.begin(np.array([0]), saved)
        observed.append(search.advance())
        saved = search.save() if len(search.iterations()) else {}
    assert len(observed) > 5
    np.testing.assert_equal(trainer.measure(stack(observed)), tuple(tables(trainer, 1)))


def test_two_hidden_layers_learn():
    chosen = DDESettings(network="feedforward", hidden=(4, 3), islands=2, population=10, iterations=60, boundary="clip")
    runs, trace = tables(DDETrainer(chosen, ROWS, ROWS, 3), 1)
    assert runs["weights"].shape == (1, 4 * 4 + 3 * 5 + 3 * 4)
    assert runs["train_error"][0] == pytest.approx(trace["island_errors"][-1].min())
    assert runs["train_error"][0] < trace["train_error"][0]


OPTIONS = st.builds(
    DDESettings,
    seed=st.integers(0, 99),
    iterations=st.just(12),
    strategy=st.sampled_from(list(MUTATIONS)),
    islands=st.integers(1, 4),
    population=st.just(9),
    final_population=st.sampled_from([None, 6]),
    mutation=st.floats(0.1, 2),
    phi=st.floats(0, 1),
    migration=st.sampled_from(list(TOPOLOGIES)),
    migrants=st.integers(1, 5),
    boundary=st.sampled_from(list(BOUNDARIES)),
    adaptation=st.sampled_from(list(ADAPTATIONS)),
    archive=st.sampled_from([0, 1.5]),
    rotation=st.sampled_from([0, 0.5]),
    restart=st.booleans(),
)
MIXED = Space(np.array([-1e-3, 0, 7, -1e9, 2.5]), np.array([2e-3, 1, 7, 1e9, 2.5]), np.array([0, 1, 1, 0, 0], bool))


@seeded
@given(OPTIONS)
@pytest.mark.filterwarnings("error")
def test_any_options_stay_in_bounds_keep_the_best_and_can_be_restored(chosen):
    search, lowest = DifferentialEvolution(MIXED, chosen), np.inf
    for _ in range(chosen.iterations):
        copy = DifferentialEvolution(MIXED, chosen)
        copy.restore(search.state())
        asked = search.ask()
        np.testing.assert_array_equal(copy.ask(), asked)
        copy.restore(search.state())  # a state taken after the ask
        np.testing.assert_array_equal(copy.ask(), asked)
        np.testing.assert_array_equal(MIXED.nearest(asked), asked)
        errors = np.select([asked[:, 3] > 5e8, asked[:, 3] < -8e8], [np.nan, -np.inf], np.round(asked[:, 0], 3))
        lowest = min(lowest, errors[np.isfinite(errors)].min(initial=np.inf))
        search.tell(errors)
        assert search.error == lowest


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("wrap", [8, 2, 8]),
        ("clip", [10, 0, 10]),
        ("reflect", [7, 3, 3]),
        ("midpoint", [8, 3, 8]),
        ("redraw", [1, 2, 3]),
    ],
)
def test_each_rule_at_a_bound(rule, expected):
    each = np.ones(3)
    components = OutOfBounds(np.array([13.0, -3, 23]), 0 * each, 10 * each, each < 0, 6 * each, lambda: np.arange(1, 4))
    assert BOUNDARIES[rule](components).tolist() == expected


def origins_after_migration(generation=1, **chosen):
    """For each island, the members that it got from others. Member m of island i is the number 10 i + m."""
    errors = 10.0 * np.arange(4)[:, None] + np.arange(8)
    members = errors[..., None].copy()
    sent = migrate(members, errors, DDESettings(islands=4, population=8, phi=1, **chosen), NumpyDraws(0, 0), generation)
    assert (members[..., 0] == errors).all() and errors[:, 0].tolist() == [0, 10, 20, 30]
    return [sorted(row[row // 10 != island].tolist()) for island, row in enumerate(errors)], sent.tolist()


def test_each_topology_sends_the_best_to_its_neighbours():
    assert origins_after_migration() == ([[30], [0], [10], [20]], [1] * 4)
    assert origins_after_migration(migration="both-ways") == ([[10, 30], [0, 20], [10, 30], [0, 20]], [2] * 4)
    assert origins_after_migration(migration="all-to-all")[0][1] == [0, 20, 30]
    assert origins_after_migration(migration="none") == ([[]] * 4, [0] * 4)
    homes = {
        island
        for generation in range(1, 30)
        for island, got in enumerate(origins_after_migration(generation, migration="random")[0])
        if 0 in got
    }
    assert homes == {1, 2, 3}


def test_the_interval_and_the_number_of_migrants():
    assert [any(origins_after_migration(at, migration_interval=3)[1]) for at in range(7)] == [0, 0, 0, 1, 0, 0, 1]
    assert origins_after_migration(migrants=3)[0][1] == [0, 1, 2]
    assert origins_after_migration(migrants=3, migration="all-to-all")[0][0] == [10, 11, 12, 20, 21, 22, 30]


def test_shade_remembers_the_weighted_lehmer_means_of_what_succeeded():
    shade = ADAPTATIONS["shade"](0.5, 0.5, (2, 3))
    shade.learn(np.array([[0.2, 0.8, 1]] * 2), np.array([[0.5, 1, 0]] * 2), np.array([[3.0, 1, -1], [0, -1, -1]]))
    assert shade.state["memory_f"][:, 0] == pytest.approx([(3 * 0.04 + 0.64) / (3 * 0.2 + 0.8), 0.5])
    assert shade.state["memory_cr"][:, 0] == pytest.approx([(3 * 0.25 + 1) / (3 * 0.5 + 1), 0.5])
    assert shade.state["memory_next"].tolist() == [1, 0]


def test_jde_renews_a_tenth_of_its_constants_and_keeps_those_that_win():
    jde, rng = ADAPTATIONS["jde"](0.5, 0.9, (1, 4000)), np.random.default_rng(0)
    f, cr = jde.draw(lambda count: rng.random((count, 1, 4000)))
    assert [(f != 0.5).mean(), (cr != 0.9).mean()] == pytest.approx([0.1, 0.1], abs=0.02)
    won = np.arange(4000)[None] < 2000
    jde.learn(f, cr, np.where(won, 1.0, -1.0))
    np.testing.assert_array_equal(jde.state["member_f"], np.where(won, f, 0.5))


def test_the_archive_fills_and_then_replaces():
    archive, parents = Archive(1, 1, 3, 1), np.array([[[1.0], [2], [3]]])
    archive.add(parents, np.array([[True, False, True]]), np.zeros((1, 3)))
    assert archive.mix_into(-parents, np.array([[0.5, 0.7, 0.9]])).ravel().tolist() == [-1, 1, 3]
    archive.add(10 * parents, np.array([[True, True, False]]), np.zeros((1, 3)))
    assert archive.points.ravel().tolist() == [20, 3, 10]


def test_islands_shrink_to_their_best_members_as_the_budget_goes():
    chosen = DDESettings(islands=1, population=21, final_population=5, evaluations=500)
    search, sizes = DifferentialEvolution(Space.uniform(2, -1, 1), chosen), []
    while search.evaluations < 500:
        sizes.append(len(search.ask()))
        search.tell(np.abs(search.ask()).sum(axis=1))
        assert search.errors.min() == search.error
    assert sizes == sorted(sizes, reverse=True) and (sizes[0], sizes[-1]) == (21, 5)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_confusion_matrix_counts_true_classes_by_named_ones(classes):
    rows = Rows(X, np.minimum(ROWS.y, classes - 1))
    trainer = DDETrainer(DDESettings(islands=1, population=4, iterations=1), rows, rows, classes)
    runs, _ = tables(trainer)
    for weights, counted in zip(runs["weights"], runs["test_confusion"], strict=True):
        expected = np.zeros((classes, classes))
        np.add.at(expected, (rows.y, trainer.network.predict(weights, X)), 1)
        assert counted.tolist() == expected.tolist() and expected.trace() < len(X)
