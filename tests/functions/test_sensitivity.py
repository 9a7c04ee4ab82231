"""Which variables matter near the best point, on functions for which that is known."""

import numpy as np
import pytest

import ddenn

WEIGHTS = np.array([10, 0, 100, 1])
TIMES = np.linspace(0, 4, 30)
ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0] * [1, 0, 3, 0.5]


def sensitivity(tmp_path, f, bounds, evaluations=500, **settings):
    result = ddenn.minimize(f, bounds, evaluations=evaluations, out=tmp_path / "search.h5", **settings)
    return result, ddenn.sensitivity(tmp_path / "search.h5")


@pytest.mark.parametrize(
    ("f", "settings"),
    [
        (lambda x: WEIGHTS @ (x - 1) ** 2, {}),
        (lambda x: WEIGHTS @ (x - 1) ** 2, {"population": 20, "evaluations": 2000}),
        (lambda x: WEIGHTS @ np.abs(x - 1), {}),
        (lambda x: WEIGHTS @ x, {}),
        (lambda x: [1, 10, 100, 1000] @ (ROTATION @ (x - 1)) ** 2, {}),
        (lambda x: (x[0] ** 2 - 4) ** 2 + 3 * x[2] ** 2 + np.cosh(x[3]), {}),
        (lambda x: float(f"{1000 + WEIGHTS @ (x - 1) ** 2:.5g}"), {}),
        (lambda x: x[0] * np.exp(-x[2] * TIMES / 9) + x[3] * TIMES - np.cos(TIMES / 3), {"residuals": True}),
    ],
)
def test_the_shares_are_those_of_the_function_itself(tmp_path, f, settings):
    result, table = sensitivity(tmp_path, f, [(-5, 5)] * 4, **settings)

    def change(x):
        return abs((np.sum(f(x) ** 2) if "residuals" in settings else f(x)) - result.fun)

    moved = [[x for x in (result.x - step, result.x + step) if np.abs(x[step > 0]) < 5.25] for step in np.eye(4) / 2]
    changes = np.array([np.mean([change(x) for x in sides]) for sides in moved])
    assert table.importance.sort_index().tolist() == pytest.approx(changes / changes.sum(), abs=0.02)
    assert table.variable.iloc[-1] == "x1"


def test_every_kind_of_variable_has_its_own_move(tmp_path):
    def cost(p):
        return (p["n"] - 3) ** 2 + {"tin": 0, "zinc": 1, "lead": 3}[p["metal"]] + np.log(p["size"] / 10) ** 2

    bounds = {
        "n": ddenn.Integer(0, 9),
        "metal": ddenn.Choice(["tin", "zinc", "lead"]),
        "size": ddenn.Log(1, np.exp(10)),
        "fixed": (2, 2),
    }
    table = sensitivity(tmp_path, cost, bounds)[1]
    assert table.change.to_dict() == pytest.approx({"metal": 2, "n": 1, "size": 0.25, "fixed": 0}, abs=1e-3)


def test_a_variable_without_bounds_moves_by_a_share_of_its_size(tmp_path):
    table = sensitivity(tmp_path, lambda x: WEIGHTS @ (x - 1) ** 2, None, x0=[0.9] * 4)[1]
    assert table.variable.tolist() == ["x2", "x0", "x3", "x1"]


def test_noise_does_not_hide_strong_effects(tmp_path):
    table = sensitivity(tmp_path, lambda x, rng: WEIGHTS @ x**2 + rng.normal(), [(-5, 5)] * 4, 1500)[1]
    assert table.importance.sort_index().tolist() == pytest.approx(WEIGHTS / WEIGHTS.sum(), abs=0.05)


@pytest.mark.parametrize(
    ("f", "evaluations", "cause"),
    [
        (lambda x: x @ x, 12, "too few evaluations"),
        (lambda x: 1.0, 100, "the same at all its points"),
        (lambda x, rng: np.random.default_rng([rng.integers(9), *x.view(np.uint32)]).normal(), 500, "too rough"),
    ],
)
def test_it_says_when_the_record_cannot_tell(tmp_path, f, evaluations, cause):
    with pytest.warns(UserWarning, match=f"The record cannot tell.*{cause}"):
        table = sensitivity(tmp_path, f, [(-5, 5)] * 4, evaluations)[1]
    assert table.importance.isna().all()
