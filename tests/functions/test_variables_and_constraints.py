"""Kinds of variable, constraints in the user's terms, and outputs that are vectors."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, NonlinearConstraint

import ddenn
from ddenn.functions import kinds, variables

SIZES = ddenn.Choice([8, 16, 32, 64])


@dataclass(frozen=True)
class Grid(kinds.Kind):
    """The kind that CONTRIBUTING.md adds."""

    low: float
    high: float
    step: float

    label = "grid"
    integer = True

    def coordinates(self, values):
        return np.rint((values - self.low) / self.step)

    def values(self, coordinates):
        return self.low + coordinates * self.step


def test_a_new_kind_of_variable_needs_only_its_class(monkeypatch, tmp_path):
    monkeypatch.setattr(variables, "KINDS", (*kinds.KINDS, Grid))
    out = tmp_path / "grid.h5"

    result = ddenn.minimize(lambda p: abs(p["x"] - 1.3), {"x": Grid(0.5, 2, 0.25)}, x0={"x": 2}, out=out)
    assert (result.x, result.nfev) == ({"x": 1.25}, 7)
    assert sorted(ddenn.evaluations(out).x) == [0.5, 0.75, 1, 1.25, 1.5, 1.75, 2]


@pytest.mark.parametrize(
    "limit",
    [
        LinearConstraint([1, 1], -np.inf, 48),
        NonlinearConstraint(np.sum, -np.inf, 48),
        NonlinearConstraint(lambda x: x[0] + x["b"], -np.inf, 48),
        NonlinearConstraint(lambda x: x @ x, -np.inf, 16**2 + 32**2),
        NonlinearConstraint(lambda x: np.linalg.norm(2 * x[:2], 1) + x.size, -np.inf, 98),
    ],
)
def test_known_constraints_compute_with_the_options_of_a_choice(limit):
    result = ddenn.minimize(lambda p: -p["a"] * p["b"] - p["b"], {"a": SIZES, "b": SIZES}, constraints=limit)
    assert result.x == {"a": 16, "b": 32}
    assert len(result.active) == 1


def test_a_linear_constraint_refuses_options_that_are_no_numbers():
    bounds = {"size": SIZES, "metal": ddenn.Choice(["tin", "zinc"])}
    with pytest.raises(ddenn.InputError, match="'metal', whose options are not all finite numbers"):
        ddenn.Problem(sum, bounds, constraints=LinearConstraint([1, 1], 0, 40))

    result = ddenn.minimize(lambda p: -p["size"], bounds, constraints=LinearConstraint([1, 0], 0, 40))
    assert result.x["size"] == 32


@pytest.mark.parametrize("start", [1, True, 1.0, np.True_])
def test_a_start_keeps_apart_options_that_python_takes_to_be_equal(start):
    result = ddenn.minimize(lambda p: 0, {"flag": ddenn.Choice([1, True, 1.0])}, x0={"flag": start}, evaluations=1)
    assert repr(result.x["flag"]) == str(start)


@pytest.mark.parametrize(("sign", "ends"), [(1, (6, None)), (-1, (None, -6))])
@pytest.mark.parametrize("length", [(), (3,)])
def test_an_infinite_output_meets_a_range_that_is_open_on_that_side(sign, ends, length):
    def outputs(x):
        return {"cost": (x[0] - 1) ** 2, "margin": np.full(length, sign * (np.inf if x[0] < 2 else 10 - x[0]))}

    result = ddenn.minimize(outputs, [(0, 9)], objective="cost", constraints={"margin": ends}, evaluations=200)
    assert (result.x[0], result.failures, result.active) == (pytest.approx(1, abs=1e-5), 0, [])


@pytest.mark.parametrize(
    "equality",
    [
        {"total": (8e-12, 8e-12)},
        {"excess": (0, 0)},
        [{"excess": (0, 0)}, LinearConstraint([1, -1], 0, 0)],
        LinearConstraint([1, 1], 8e-12, 8e-12),
        NonlinearConstraint(lambda c: c[0] + c[1] - 8e-12, 0, 0),
    ],
)
def test_an_equality_of_small_numbers_holds_to_their_scale(equality):
    def outputs(c):
        return {"cost": ((1e12 * c) ** 2).sum(), "total": c.sum(), "excess": c.sum() - 8e-12}

    result = ddenn.minimize(outputs, [(1e-12, 1e-11)] * 2, objective="cost", constraints=equality, evaluations=300)
    assert result.success
    assert result.x == pytest.approx([4e-12, 4e-12], rel=1e-3, abs=0)


@pytest.mark.parametrize(("form", "limit", "offset"), [(".3g", 150, 0), (".1f", 80, 0), (".2f", 0, -5), (".0f", 30, 0)])
def test_a_limit_that_binds_is_active_though_the_output_has_few_digits(form, limit, offset):
    def outputs(x):
        load = offset + (limit - offset) * (x[0] + x[1]) / 3
        return {"cost": (x[0] - 3) ** 2 + (x[1] - 2) ** 2, "load": float(format(load, form)), "spare": round(x[0])}

    limits = {"load": (None, limit - 1e-9), "spare": (0, None)}
    result = ddenn.minimize(outputs, [(0, 4)] * 2, objective="cost", constraints=limits, evaluations=300)
    assert [text.split()[0] for text in result.active] == ["load"]


def test_a_limit_that_is_near_only_beside_its_size_is_not_active():
    def outputs(x):
        return {"cost": (x[0] - 0.5) ** 2, "time": 1.7e9 + x[0]}

    limits = {"time": (None, 1.7e9 + 0.9)}
    assert ddenn.minimize(outputs, [(0, 1)], objective="cost", constraints=limits, evaluations=100).active == []


def test_a_measured_scale_is_kept_for_the_rest_of_the_search(tmp_path):
    def outputs(c):
        return {"cost": ((1e12 * c) ** 2).sum(), "excess": c.sum() - 8e-12}

    def search(evaluations, out):
        goals = {"objective": "cost", "constraints": {"excess": (0, 0)}}
        return ddenn.minimize(outputs, [(1e-12, 1e-11)] * 2, **goals, evaluations=evaluations, out=tmp_path / out)

    assert search(8, "parts.h5").message.startswith("No feasible point was found. The nearest misses excess = 0")
    assert search(200, "parts.h5").x.tolist() == search(200, "whole.h5").x.tolist()


@pytest.mark.parametrize("lengths", [lambda x: 7, lambda x: 1000, lambda x: 5 + 2 * int(9 * x[1])])
def test_a_constraint_on_a_vector_holds_for_each_element(lengths, tmp_path):
    """The two ends of the vector both bind, so its largest element has a kink at the optimum."""

    def outputs(x):
        places = np.linspace(0, 1, lengths(x))
        return {"cost": -x.sum(), "stress": x[0] * places**2 + 2 * x[1] * (1 - places) ** 2}

    def search(evaluations, out):
        goals = {"objective": "cost", "constraints": {"stress": (None, 1)}}
        return ddenn.minimize(outputs, [(0, 3)] * 2, **goals, evaluations=evaluations, out=tmp_path / out)

    result = search(160, "whole.h5")
    assert result.x == pytest.approx([1, 0.5], abs=1e-7)
    assert result.active == ["stress <= 1"]
    assert result.outputs["stress"].tolist() == outputs(result.x)["stress"].tolist()

    search(70, "parts.h5")
    assert search(160, "parts.h5").x.tolist() == result.x.tolist()
    table = ddenn.evaluations(tmp_path / "parts.h5")
    assert table.stress.map(len).tolist() == [lengths(x) for x in table[["x0", "x1"]].to_numpy()]


def test_a_vector_with_a_gap_fails_its_constraint():
    def outputs(x):
        return {"cost": x[0], "level": [0, 0, np.nan if x[0] < 1 else 0]}

    result = ddenn.minimize(outputs, [(0, 3)], objective="cost", constraints={"level": (None, 1)}, evaluations=100)
    assert result.x[0] >= 1
    assert result.failures


@pytest.mark.parametrize("vectorized", [False, True])
def test_an_output_is_fitted_under_a_constraint_on_another(vectorized):
    def outputs(x):
        return {"misfit": x - [3, 2], "total": x.sum(axis=-1)}

    goals = {"residuals": "misfit", "constraints": {"total": (None, 3)}}
    result = ddenn.minimize(outputs, [(0, 4)] * 2, vectorized=vectorized, **goals, evaluations=400)
    assert (result.fun, result.active) == (pytest.approx(2), ["total <= 3"])
    assert result.residuals == pytest.approx([-1, -1], abs=1e-4)


def test_a_fitted_output_keeps_its_length():
    with pytest.raises(ddenn.InputError, match="2 residuals at one point and 3 at another"):
        ddenn.minimize(lambda x: {"misfit": [1] * (2 + int(x[0] > 0))}, [(-1, 1)], residuals="misfit")


def test_a_gap_among_the_measurements_of_a_fitted_output_is_named():
    with pytest.raises(ddenn.InputError, match="residual 1 is not finite"):
        ddenn.minimize(lambda x: {"misfit": x[0] - np.array([1, np.nan, 2])}, [(0, 3)], residuals="misfit")
