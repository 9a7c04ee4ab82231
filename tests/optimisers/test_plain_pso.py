"""Cooperative PSO on functions: each rule on a case worked by hand, and what it promises to any driver."""

import subprocess
import sys

import numpy as np
import pytest

from ddenn import streams
from ddenn.errors import InputError
from ddenn.optimisers.protocol import Space
from ddenn.optimisers.pso import CooperativePSO, presets, swarm
from ddenn.optimisers.pso.ranges import first_particles, weight_ranges
from ddenn.optimisers.pso.settings import CPSOSettings
from ddenn.optimisers.settings import settle

MIXED = Space(
    np.array([-5.0, 0, 3, -2, 100, 7, -1e-3]),
    np.array([5.0, 1, 3, 9, 1e4, 7, 1e-3]),
    np.array([False, True, False, True, False, True, False]),
)
VARIANTS = [
    {},
    {"context_update": "improving", "at_bound": "clip", "renew_after": 2},
    {"update": "parallel", "at_bound": "reflect", "topology": "ring", "inertia": 3.0},
    {"grouping": "random", "steps": 2, "max_velocity": 0.2, "at_bound": "redraw-at-rest"},
    {"radius": 0.5, "steps": 2, "update": "parallel", "particles": 3, "subswarms": 7},
    {"rotated_share": 0.5, "subswarms": 7, "update": "parallel", "global_best": "context"},
    {"rotated_share": 1.0, "subswarms": 2, "topology": "von-neumann"},
    {"rescore": True, "subswarms": 1, "particles": 1, "renew_after": 1},
]


def rugged(points):
    errors = np.cos(points).sum(axis=1) + np.sin(points.sum(axis=1))
    return np.select([points[:, 0] > 3, points[:, 0] < -4, points[:, 3] == 2], [np.nan, -np.inf, np.inf], errors)


def run(search, function, iterations):
    while search.iteration <= iterations:
        search.tell(function(search.ask()))
    return search


@pytest.mark.parametrize("given", VARIANTS)
def test_candidates_are_allowed_and_the_best_is_the_best_that_was_scored(given):
    search, lowest, counts = CooperativePSO(MIXED, CPSOSettings(**given)), np.inf, np.zeros(21)
    while search.iteration <= 20:
        points = search.ask().copy()
        assert np.array_equal(points, MIXED.nearest(points))
        assert np.array_equal(points, search.ask())
        counts[search.iteration] += len(points)
        search.tell(errors := rugged(points))
        lowest = min(lowest, errors[np.isfinite(errors)].min(initial=np.inf))
        assert search.error == lowest
        assert lowest == np.inf or rugged(search.best[None])[0] == lowest
    assert lowest < 0
    assert counts[1:].min() >= search.evaluations_an_iteration


@pytest.mark.parametrize("given", VARIANTS)
def test_a_run_can_be_taken_up_after_any_tell(given):
    def fresh():
        return CooperativePSO(MIXED, CPSOSettings(**given), x0=[[1, 0, 3, 4, 200, 7, 0], [0, 1, 3, 0, 900, 7, 0]])

    unbroken, search = fresh(), fresh()
    shapes = {name: np.shape(value) for name, value in search.state().items()}
    while unbroken.iteration <= 4:
        assert np.array_equal(search.ask(), unbroken.ask())
        for each in (search, unbroken):
            each.tell(rugged(each.ask()))
        state, search = search.state(), fresh()
        search.restore(state)
        assert {name: np.shape(value) for name, value in state.items()} == shapes
        assert (search.iteration, search.error) == (unbroken.iteration, unbroken.error)
        assert search.observe() == unbroken.observe()


def test_start_points_are_scored_first_and_the_best_is_kept():
    starts = np.array([[4.0, 4, 4, 4, 4], [1e-9, 0, 0, 0, 0]])
    search = CooperativePSO(Space.uniform(5, -5, 5), CPSOSettings(context_update="improving"), x0=starts)
    assert np.array_equal(search.ask(), starts)
    assert run(search, lambda points: np.abs(points).sum(axis=1), 3).error == 1e-9
    assert np.array_equal(search.context, starts[1])


def test_parallel_subswarms_ask_together():
    search = run(CooperativePSO(MIXED, CPSOSettings(update="parallel")), rugged, 1)
    assert search.ask().shape == (50, 7)


def test_a_function_that_is_never_finite_has_no_best():
    search = run(CooperativePSO(MIXED, CPSOSettings()), lambda points: np.full(len(points), np.nan), 3)
    assert search.error == np.inf
    assert np.array_equal(search.best, MIXED.nearest(search.best))


def test_an_unbounded_swarm_that_diverges_asks_for_finite_points():
    search = CooperativePSO(Space.uniform(5, -np.inf, np.inf), CPSOSettings(inertia=100.0))
    assert np.abs(run(search, lambda points: points.sum(axis=1), 200).ask()).max() <= swarm.FARTHEST


def test_each_whole_number_is_as_likely_at_the_start():
    search = CooperativePSO(Space.uniform(1, 0, 2, integer=True), CPSOSettings(subswarms=1, particles=3000))
    search.tell([0.0])
    assert np.bincount(search.ask().ravel().astype(int)) == pytest.approx([1000] * 3, rel=0.1)


@pytest.mark.parametrize("rule", swarm.AT_BOUND)
def test_a_step_by_hand(rule):
    settings = CPSOSettings(subswarms=1, particles=1, inertia=0.5, cognitive=1.0, social=2.0, at_bound=rule)
    search = run(CooperativePSO(Space.uniform(2, -1, 1), settings), lambda points: np.zeros(len(points)), 0)
    search.positions[0], search.velocities[0], search.bests[0] = (0.1, 0.9), (0.2, 0.6), (0.3, 0.9)
    search.ask()
    low, high = swarm.two_fractions(search.draws.words(32, 1, streams.MOVE)[0])
    velocity, anywhere = 0.1 + 0.2 * low[0] + 0.4 * high[0], 2 * high[17] - 1  # 0.9 + 0.3 is past the bound
    returned = {"clip": 1, "reflect": 0.8}.get(rule, anywhere)
    assert search.positions[0] == pytest.approx([0.1 + velocity, returned])
    assert search.velocities[0] == pytest.approx([velocity, anywhere - 0.9 if rule == "redraw" else 0])


def test_diversity_by_hand():
    # Two subswarms of one particle stand at (6, 0) and (0, 8), each 5 from their centre.
    assert swarm.diversity(np.array([[[6.0]], [[8.0]]])) == 5


def test_diversity_is_that_of_the_particles_in_the_context():
    search = run(CooperativePSO(Space.uniform(4, -1, 1), CPSOSettings(subswarms=2)), lambda x: x.sum(axis=1), 2)
    whole = np.tile(search.context, (20, 1))
    whole[:10, :2], whole[10:, 2:] = search.positions[:, :2], search.positions[:, 2:]
    assert search.observe()["diversity"] == pytest.approx(np.linalg.norm(whole - whole.mean(axis=0), axis=1).mean())


def test_constriction_gives_clercs_constants():
    constants = swarm.coefficients(settle(CPSOSettings, {}, {"constriction": True}))
    assert constants == pytest.approx((0.729844, 1.496180, 1.496180), abs=1e-6)


def test_neighbourhoods_by_hand():
    assert set(swarm.neighbours("ring", 10)[0]) == {9, 0, 1}
    assert set(swarm.neighbours("von-neumann", 12)[5]) == {5, 1, 9, 4, 6}


@pytest.mark.parametrize(("bound", "reach"), [(None, 1), (2.0, 1), (1.0, 0.5), (0.5, 0.25)])
def test_first_ranges_are_those_of_table_one(bound, reach):
    ranges = weight_ranges(CPSOSettings(bound=bound), 2000, 0)
    positions, velocities = first_particles(ranges, 10, streams.NumpyDraws(0, 0))
    ends = [positions.min(), positions.max(), 2 * velocities.min(), 2 * velocities.max()]
    assert ends == pytest.approx([-reach, reach] * 2, rel=2e-3)


@pytest.mark.parametrize("preset", ["paper", "tuned"])
@pytest.mark.parametrize("size", [1, 3, 35])
def test_each_preset_solves_a_bowl(preset, size):
    space = Space.uniform(size, -5, 5)
    search = CooperativePSO(space, CPSOSettings(**presets.settings_for(preset, space, {})))
    assert run(search, lambda points: ((points - 1) ** 2).sum(axis=1), 150).error < 0.05 ** (
        1 if preset == "paper" else 4
    )


def test_rotated_pulls_follow_a_valley_that_lies_askew():
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6)))[0]

    def error(share):
        settings = CPSOSettings(subswarms=1, particles=48, inertia=0.6, rotated_share=share)
        search = CooperativePSO(Space.uniform(6, -5, 5), settings)
        return run(search, lambda points: ((points - 1) @ turn) ** 2 @ np.logspace(0, 6, 6), 250).error

    assert error(0.9) < 1e-3 < 1 < error(0.0)


def test_a_swarm_that_is_renewed_leaves_a_trap():
    def error(renew_after):
        settings = CPSOSettings(subswarms=6, particles=3, rescore=True, at_bound="clip", renew_after=renew_after)
        search = CooperativePSO(Space.uniform(6, -9, 9, integer=True), settings)
        return run(search, lambda points: np.where(points == -6, 0, 1 + (points - 3) ** 2).sum(axis=1), 150).error

    assert error(3) == 0 < error(None)


@pytest.mark.parametrize(("given", "words"), [({"subswarms": 8}, "7 variables"), ({"grouping": "unit"}, "networks")])
def test_impossible_settings_are_named(given, words):
    with pytest.raises(InputError, match=words):
        CooperativePSO(MIXED, CPSOSettings(**given))


def test_only_a_schedule_makes_the_length_matter():
    assert CPSOSettings().length_matters() is None
    assert CPSOSettings(radius=0.1, final_radius=0.1).length_matters() is None
    assert "radius" in CPSOSettings(radius=0.1).length_matters()
    assert "bound" in CPSOSettings(final_bound=0.1).length_matters()


def test_it_needs_no_compiler():
    check = "import sys, ddenn.optimisers.pso; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
