"""The tuned search with constraints, residuals and several objectives, driven as the engine drives it."""

import moocore
import numpy as np
import pytest
from scipy.optimize import curve_fit, minimize

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.goals.obstacles import Obstacle
from ddenn.optimisers.auto.goals.quadratic import least_distance, least_quadratic
from ddenn.optimisers.auto.search import auto_search
from ddenn.optimisers.comparison import Formulation, Scores
from ddenn.optimisers.protocol import Space
from ddenn.streams import NumpyDraws

pytestmark = pytest.mark.filterwarnings("error")


class Problem:
    """`outputs` gives the objectives or the residuals of rows of points, and then the constraints on outputs."""

    def __init__(self, bounds, outputs, equalities=(), integer=(), choices=(), known=None, known_equalities=(), **more):
        (low, high), places = np.array(bounds, float).T, np.arange(len(bounds))
        self.outputs, self.on_outputs, self.points, self.scores = outputs, len(equalities), [], []
        self.formulation = Formulation(
            Space(low, high, np.isin(places, [*integer, *choices])),
            unordered=np.isin(places, choices),
            equalities=np.array([*equalities, *known_equalities], bool),
            known=len(known_equalities),
            known_values=known and (lambda rows: np.column_stack(known(*rows.T))),
            **more,
        )

    def score(self, points):
        formulation = self.formulation
        assert np.array_equal(points, formulation.space.nearest(points))
        with np.errstate(all="ignore"):
            outputs = np.column_stack(self.outputs(*points.T))
        known = formulation.known_values(points) if formulation.known else outputs[:, :0]
        missed = comparison.violations(known, formulation.equalities[self.on_outputs :], formulation.tolerance)
        outputs[~np.isfinite(outputs).all(axis=1) | missed.any(axis=1)] = np.inf
        terms, constraints = np.hsplit(outputs, [outputs.shape[1] - self.on_outputs])
        scores = Scores(terms, np.hstack([constraints, known]))
        if formulation.residuals:
            scores = Scores((terms**2).sum(axis=1, keepdims=True), scores.constraints, terms)
        self.points.append(points)
        self.scores.append(scores)
        return scores

    def search(self, parallel=16, seed=0):
        return auto_search(self.formulation, NumpyDraws(seed, 0), parallel, asynchronous=False)

    def solve(self, evaluations, parallel=16, search=None):
        search = search or self.search(parallel)
        while evaluations > 0:
            points = search.ask()
            assert len(points) % parallel == 0
            search.tell(self.score(points[:evaluations]))
            evaluations -= len(points)
        return search

    def solve_out_of_order(self, evaluations):
        search, rng, under_way = self.search(), np.random.default_rng(0), {}
        for ticket in range(evaluations):
            under_way[ticket] = search.ask_one()
            if len(under_way) == 16:
                done = int(rng.choice(list(under_way)))
                search.tell_one(done, self.score(under_way.pop(done)[None]))
        return search

    def hypervolume(self, reference):
        return moocore.hypervolume(np.vstack([s.objectives for s in self.scores])[self.feasible()], ref=reference)

    def feasible(self):
        return np.concatenate([comparison.feasible(scores, self.formulation) for scores in self.scores])


def printed(values):
    return np.array([float(f"{value:.6g}") for value in values])


def hock_schittkowski_71(a, b, c, d):
    """Its least value is 17.0140173, where both constraints and a bound are active."""
    return a * d * (a + b + c) + c, 25 - a * b * c * d, a**2 + b**2 + c**2 + d**2 - 40


def test_quadratic_programs_agree_with_slsqp():
    rng = np.random.default_rng(0)
    for _ in range(10):
        root, free, normals, limits = (
            rng.normal(size=(4, 4)),
            5 * rng.normal(size=4),
            rng.normal(size=(6, 4)),
            rng.random(6),
        )
        hessian = np.linalg.inv(root @ root.T)
        step, multipliers = least_quadratic(free, root, normals, limits)
        expected = minimize(
            lambda x, free=free, hessian=hessian: (x - free) @ hessian @ (x - free) / hessian.max(),
            np.zeros(4),
            constraints={"type": "ineq", "fun": lambda x, normals=normals, limits=limits: limits - normals @ x},
            tol=1e-14,
        )
        assert step == pytest.approx(expected.x, abs=1e-3)
        assert hessian @ (free - step) == pytest.approx(multipliers @ normals, abs=1e-6)
    assert least_distance(np.array([[1.0], [-1.0]]), np.array([-1.0, -1.0])) is None


@pytest.mark.parametrize(("scales", "parallel"), [((1, 1), 1), ((1e-9, 1e9), 16), ((1e9, 1e-9), 50)])
def test_constraints_need_no_scaling(scales, parallel):
    def outputs(*x):
        return np.array(hock_schittkowski_71(*x)) * np.array([*scales, 1])[:, None]

    search = Problem([(1, 5)] * 4, outputs, [False, True]).solve(max(800, 30 * parallel), parallel)
    assert search.error / scales[0] == pytest.approx(17.0140173, abs=1e-4)


def test_constraints_on_printed_outputs():
    def outputs(*x):
        objective, product, squares = hock_schittkowski_71(*x)
        return printed(objective), 25 - printed(25 - product), printed(squares + 40) - 40

    assert Problem([(1, 5)] * 4, outputs, [False, True]).solve(1000).error == pytest.approx(17.014, abs=3e-4)


def test_constraints_out_of_order_beside_failures_and_a_fixed_variable():
    def outputs(a, b, fixed, c, d):
        return np.where((b > 4.76) | (c < 2), np.nan, hock_schittkowski_71(a, b, c, d))

    problem = Problem([(1, 5), (1, 5), (7, 7), (1, 5), (1, 5)], outputs, [False, True])
    assert problem.solve_out_of_order(1200).error == pytest.approx(17.0140173, abs=1e-4)


def test_an_equality_with_an_integer_and_a_choice():
    def outputs(x, y, count, kind):
        return x + y + (count - 3) ** 2 + np.choose(kind.astype(int), [2, 0, 3, 1]), x**2 + y**2 - 2

    search = Problem([(-3, 3), (-3, 3), (0, 9), (0, 3)], outputs, [True], integer=[2], choices=[3]).solve(1200)
    assert search.best == pytest.approx([-1, -1, 3, 1], abs=1e-3)


def test_a_constraint_that_is_only_a_flag():
    search = Problem([(-2, 2)] * 2, lambda x, y: (x + y**2, 1.0 * (x < 0.5)), [False]).solve(1500)
    assert search.error == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("rounded", [np.asarray, printed])
def test_points_meet_the_known_constraints(rounded):
    problem = Problem(
        [(1, 5)] * 4,
        lambda *x: [rounded(hock_schittkowski_71(*x)[0])],
        known=lambda *x: hock_schittkowski_71(*x)[1:],
        known_equalities=[False, True],
    )
    assert problem.solve(400).error == pytest.approx(17.014, abs=2e-4)
    assert problem.feasible().all()
    assert len(np.unique(np.vstack(problem.points), axis=0)) > 380


def test_integers_meet_known_constraints():
    wanted = np.array([[9], [1], [7], [0], [5], [8]])
    problem = Problem(
        [(0, 20)] * 6,
        lambda *x: [((x - wanted) ** 2).sum(axis=0)],
        integer=range(6),
        known=lambda *x: [sum(x) - 30, x[1] * x[2] - 10],
        known_equalities=[True, False],
    )
    assert problem.solve(800).error == 0
    assert problem.feasible().mean() > 0.99


def test_repairs_die_down_once_every_feasible_point_is_found():
    checked = []

    def known(*x):
        checked.append(len(x[0]))
        return [sum(x) - 2]

    problem = Problem([(0, 100)] * 3, lambda *x: [x[0]], integer=range(3), known=known, known_equalities=[True])
    search = problem.solve(800)
    assert len(np.unique(np.vstack(problem.points)[problem.feasible()], axis=0)) == 6
    checked.clear()
    problem.solve(320, search=search)
    assert sum(checked) < 15 * 320


@pytest.mark.parametrize("known", [False, True])
def test_the_least_violation_is_best_where_nothing_is_feasible(known):
    def outside(x, y):
        return [(x - 1) ** 2 + (y + 2) ** 2 + 1]

    if known:
        problem = Problem([(-5, 5)] * 2, lambda x, y: [x], known=outside, known_equalities=[False])
    else:
        problem = Problem([(-5, 5)] * 2, lambda x, y: [x, *outside(x, y)], [False])
    assert problem.solve(800).best == pytest.approx([1, -2], abs=0.02)


TIMES = np.linspace(0, 4, 25)


def decay(times, height, rate, floor):
    return height * np.exp(-rate * times) + floor


OBSERVED = decay(TIMES, 2500, 1.3, 0.5) + np.random.default_rng(1).normal(0, 20, len(TIMES))
DECAY_BOUNDS = [(0, 1e5), (0, 10), (-100, 100)]


def misfits(*parameters):
    return decay(TIMES[:, None], *parameters) - OBSERVED[:, None]


def assert_is_scipys_fit(search, precision, places=slice(None)):
    fitted, covariance = curve_fit(decay, TIMES, OBSERVED, [2500, 1, 0], xtol=1e-14, ftol=1e-14)
    stderr, estimates = np.sqrt(covariance.diagonal()), search.estimates()
    assert (np.abs(search.best[places] - fitted) < 10 * precision * stderr).all()
    assert estimates["stderr"][places] == pytest.approx(stderr, rel=precision)
    correlation = estimates["correlation"][places][:, places]
    assert correlation == pytest.approx(covariance / np.outer(stderr, stderr), abs=precision)
    assert not estimates["undetermined"][places].any()


def test_a_fit_has_the_standard_errors_of_scipy():
    assert np.isnan(Problem(DECAY_BOUNDS, misfits, residuals=True).search().estimates()["stderr"]).all()
    assert_is_scipys_fit(Problem(DECAY_BOUNDS, misfits, residuals=True).solve(500), 1e-4)
    assert_is_scipys_fit(Problem(DECAY_BOUNDS, misfits, residuals=True).solve_out_of_order(700), 1e-4)


def test_a_fit_to_a_printed_model():
    def outputs(*parameters):
        return [printed(row) - seen for row, seen in zip(decay(TIMES[:, None], *parameters), OBSERVED, strict=True)]

    assert_is_scipys_fit(Problem(DECAY_BOUNDS, outputs, residuals=True).solve(700), 5e-3)


def test_a_fit_under_a_known_equality_with_a_fixed_variable():
    problem = Problem(
        [*DECAY_BOUNDS, (0, 20), (3, 3)],
        lambda height, rate, floor, double, fixed: misfits(height, double / 2, floor),
        known=lambda height, rate, floor, double, fixed: [1e3 * (double - 2 * rate)],
        known_equalities=[True],
        residuals=True,
    )
    search = problem.solve(600)
    assert_is_scipys_fit(search, 1e-3, slice(3))
    assert np.isnan(search.estimates()["stderr"][4])


@pytest.mark.parametrize("seed", range(4))
def test_parameters_that_the_data_do_not_determine(seed):
    """All along the valley the fit is equally good, so rounding may move the best point far from its Jacobian."""

    def outputs(one, other, rate, floor, unused):
        return misfits(one * other, rate, floor)

    problem = Problem([(1, 500), (1, 500), *DECAY_BOUNDS[1:], (0, 1)], outputs, residuals=True)
    search = problem.solve(2000, search=problem.search(seed=seed))
    if search.estimates()["stderr_obstacle"][0] == Obstacle.NO_MINIMUM:  # it has just moved
        problem.solve(300, search=search)

    estimates = search.estimates()
    assert estimates["undetermined"].tolist() == [1, 1, 0, 0, 1]
    covariance = curve_fit(decay, TIMES, OBSERVED, [2500, 1, 0])[1]
    assert estimates["stderr"] == pytest.approx([np.inf, np.inf, *np.sqrt(covariance.diagonal())[1:], np.inf], rel=1e-3)


def test_a_fit_of_many_variables_makes_a_step_in_every_round():
    rng = np.random.default_rng(0)
    mixing, truth = rng.normal(size=(90, 30)) / 4, rng.uniform(0.1, 0.9, (30, 1))
    measured = np.tanh(mixing @ truth - 0.1) + rng.normal(0, 0.001, (90, 1))

    def solved(evaluations, **more):
        problem = Problem([(0, 1)] * 30, lambda *x: np.tanh(mixing @ x - 0.1) - measured, residuals=True, **more)
        return problem.solve(evaluations).error

    assert solved(144) == pytest.approx(solved(600), rel=1e-3)
    assert solved(144, sprint=False) > 100 * solved(144)


def test_constraints_are_met_within_a_few_rounds():
    search = Problem([(1, 5)] * 4, hock_schittkowski_71, [False, True]).solve(160)
    assert search.error == pytest.approx(17.0140173, abs=1e-4)


def two_bowls(*x):
    """Its front is sqrt(f1) + sqrt(f2) = 1, with a hypervolume of 5/6 below (1, 1)."""
    rest = sum((value - 0.3) ** 2 for value in x[1:])
    return x[0] ** 2 + rest, (x[0] - 1) ** 2 + rest


@pytest.mark.parametrize("parallel", [1, 16])
def test_a_front_of_two_objectives(parallel):
    problem = Problem([(-5, 5)] * 4, two_bowls, objectives=2)
    search = problem.solve(1000, parallel)
    assert problem.hypervolume([1, 1]) == pytest.approx(5 / 6, abs=0.01)
    assert search.error == pytest.approx(0, abs=1e-4)
    assert len(np.unique(np.vstack(problem.points), axis=0)) > 980


def test_a_front_of_three_objectives_on_a_constraint_out_of_order():
    problem = Problem([(0, 1)] * 3, lambda x, y, z: (x, y, z, 1 - x**2 - y**2 - z**2), [False], objectives=3)
    problem.solve_out_of_order(1500)
    assert problem.hypervolume([1, 1, 1]) == pytest.approx(1 - np.pi / 6, abs=0.05)


@pytest.mark.parametrize("known", [False, True])
def test_a_concave_front_along_an_equality(known):
    def circle(x, y):
        return [x**2 + y**2 - 1]

    if known:
        problem = Problem([(0, 2)] * 2, lambda x, y: (x, y), known=circle, known_equalities=[True], objectives=2)
    else:
        problem = Problem([(0, 2)] * 2, lambda x, y: (x, y, *circle(x, y)), [True], objectives=2)
    problem.solve(400 if known else 1600)
    assert problem.hypervolume([1, 1]) == pytest.approx(1 - np.pi / 4, abs=0.015)
    assert problem.feasible().all() == known


def test_a_front_with_every_kind_of_variable_and_failures():
    def outputs(x, count, kind, fixed):
        cost = (count - 13) ** 2 + np.choose(kind.astype(int), [2, 1, 3, 0, 4]) + np.where(x > 2, np.nan, 0)
        return np.add(two_bowls(x), cost)

    problem = Problem([(-5, 5), (0, 50), (0, 4), (2, 2)], outputs, integer=[1], choices=[2], objectives=2)
    problem.solve(800)
    assert problem.hypervolume([1, 1]) == pytest.approx(5 / 6, abs=0.01)


def test_a_front_goes_on_from_a_warm_start():
    earlier, later = (Problem([(-5, 5)] * 4, two_bowls, objectives=2) for _ in range(2))
    earlier.solve(600)
    search, points = later.search(seed=1), np.vstack(earlier.points)
    search.warm_start(points, earlier.score(points))
    later.solve(160, search=search)
    assert later.hypervolume([1, 1]) > 0.75


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("value", [0.0, np.nan, 1e300])
@pytest.mark.parametrize("kind", [{}, {"objectives": 2}, {"residuals": True}])
def test_outputs_that_say_nothing_stop_no_search(kind, value, noisy):
    def outputs(x, y):
        return [np.full(len(x), min(value, 1e150) if "residuals" in kind else value)] * (3 if kind else 2)

    search = Problem([(0, 1), (0, 3)], outputs, [False], integer=[1], noisy=noisy, **kind).solve(200)
    assert np.isfinite(search.error) == np.isfinite(value)
    assert np.isfinite(search.diversity())


@pytest.mark.parametrize("kind", [{"objectives": 2}, {"residuals": True}])
def test_a_search_follows_from_its_seed_and_its_scores(kind):
    def points(evaluations, look):
        problem = Problem([(-5, 5)] * 3, two_bowls, known=lambda *x: [sum(x) - 1], known_equalities=[False], **kind)
        search = problem.search()
        while sum(map(len, problem.points)) < evaluations:
            search.tell(problem.score(search.ask()))
            if look:
                search.estimates(), search.diversity()
        return np.vstack(problem.points)[:200]

    assert np.array_equal(points(200, look=False), points(300, look=True))
