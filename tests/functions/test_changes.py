"""A file is not continued, nor trusted as a start, once its objective's source or scores have changed."""

import ast
import sys
from pathlib import Path

import numpy as np
import pytest

import ddenn
from ddenn.functions import source_code
from ddenn.user_code import load_reference

pytestmark = pytest.mark.usefixtures("in_own_folder")
BOX = [(-5, 5)] * 2

SCRIPT = '''
import ddenn

class Plant:
    def loss(self, x):
        return helper(x[0]) + abs(x[1])

    def search(self):
        return ddenn.minimize(self.loss, [(-5, 5)] * 2, evaluations=32, out="a.h5")

def helper(a):
    """A parabola."""
    return a * a if a < 99 else -1

def by_method(**more):
    return Plant().search()

def by_lambda(**more):
    unused, f = lambda x: 1, lambda x: helper(x[0]) + 7; budget = 32
    return ddenn.minimize(f, [(-5, 5)] * 2, evaluations=budget, out="a.h5", **more)
'''


def run_script(name, old="", new="", **more):
    assert old in SCRIPT
    path = Path(f"script{len(list(Path().glob('*.py')))}.py")
    path.write_text(SCRIPT.replace(old, new))
    return load_reference(f"{path}:{name}")(**more)


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize("name", ["by_method", "by_lambda"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("32", "48"),
        ("A parabola.", "It is smooth."),
        ("    return a * a if", "    # a comment\n\n    return (a*a) if"),
        ("def helper(a):", "def helper(a: float) -> float:"),
        ("lambda x: 1", "lambda x: 2"),
    ],
)
def test_an_edit_that_leaves_the_objectives_meaning_alone_is_no_change(name, old, new):
    run_script(name)
    assert run_script(name, old, new).nfev == (48 if old == "32" else 32)


@pytest.mark.parametrize("name", ["by_method", "by_lambda"])
def test_a_change_of_source_is_refused_though_no_stored_point_shows_it(name):
    run_script(name)
    stored = Path("a.h5").read_bytes()
    with pytest.raises(ddenn.InputError, match=r"has changed.*the source of helper.*same_objective=True"):
        run_script(name, "else -1", "else -2")
    assert Path("a.h5").read_bytes() == stored


def test_once_a_change_is_vouched_for_the_new_source_is_the_files():
    run_script("by_lambda")
    edit = "else -1\n\ndef by_method", "else -2\n\ndef by_method"
    path = Path("edited.py")
    path.write_text(SCRIPT.replace(*edit).replace("32", "48"))
    edited = load_reference(f"{path}:by_lambda")
    assert edited(same_objective=True).nfev == edited().nfev == 48


def test_the_digest_of_source_is_the_same_under_every_version_of_python():
    node = ast.parse("def f(x, *, n=2):\n    return [f'{x!r:>{n}}' for a, b in x if not a] or -1.5").body[0]
    plain = source_code._canonical(node)
    node.type_params, node.later_field = [], None  # as later versions add
    node._fields = (*node._fields, "type_params", "later_field")
    assert source_code._canonical(node) == plain

    # Code that has no source goes by its bytecode, which says nothing from one version to the next.
    assert source_code.changed_function([["f", "cpython-311:aa"]], [["f", "cpython-312:bb"]]) is None
    assert source_code.changed_function([["f", "cpython-311:aa"]], [["f", "cpython-311:bb"]]) == "f"


def shifted(centre, declared):
    noise = np.random.default_rng(0)

    def own_noise(x):
        return ((x - centre) ** 2).sum() + noise.normal()

    def with_rng(x, rng):
        return ((x - centre) ** 2).sum(axis=-1) + rng.normal(size=x.shape[:-1])

    f = with_rng if declared in ("rng", "vectorized") else own_noise
    return ddenn.Problem(f, BOX, noisy=declared == "noisy", vectorized=declared == "vectorized")


@pytest.mark.parametrize("method", ["auto", "dde"])
@pytest.mark.parametrize("declared", ["noisy", "rng", "vectorized", "not at all"])
def test_under_noise_data_that_move_the_optimum_are_refused(declared, method):
    centre = np.ones(2)
    problem = shifted(centre, declared)
    ddenn.minimize(problem, method=method, evaluations=400, out="a.h5")
    centre[:] = -4
    for budget in (400, 500):
        with pytest.raises(ddenn.InputError, match=r"has changed.*it gave .* and now gives"):
            ddenn.minimize(problem, method=method, evaluations=budget, out="a.h5")


@pytest.mark.parametrize("method", ["auto", "dde"])
@pytest.mark.parametrize("draw", ["normal", "exponential", "poisson"])
def test_noise_alone_is_no_change(method, draw):
    noise = getattr(np.random.default_rng(1), draw)
    for seed in range(2):
        for budget in (100, 120, 140):
            options = {"method": method, "evaluations": budget, "seed": seed, "out": f"{seed}.h5", "noisy": seed % 2}
            assert ddenn.minimize(lambda x: round(x @ x) + noise(), BOX, **options).nfev == budget


@pytest.mark.parametrize("again", [{"out": "a.h5"}, {"start": "a.h5"}])
@pytest.mark.parametrize("mended", ["b", "c", "d"])
def test_a_change_in_one_branch_of_a_choice_is_refused(mended, again):
    offsets = {"a": 0, "b": 30, "c": 30, "d": 30}
    variables = {"x": (-5, 5), "kind": ddenn.Choice(list(offsets))}
    problem = ddenn.Problem(lambda p: p["x"] ** 2 + offsets[p["kind"]], variables)
    ddenn.minimize(problem, evaluations=100, out="a.h5")

    offsets[mended] = -3
    with pytest.raises(ddenn.InputError, match=f"has changed.*kind = '{mended}' it gave"):
        ddenn.minimize(problem, evaluations=200, **again)


@pytest.mark.parametrize("again", [{"out": "a.h5"}, {"start": "a.h5"}])
@pytest.mark.parametrize("part", [(0.35, 0.65), (0.9, 2)])
def test_a_change_in_part_of_a_front_is_refused(part, again):
    error = [0]

    def f(x):
        return {"a": x[0], "b": 1 - x[0] + x[1] ** 2 + error[0] * (part[0] < x[0] < part[1])}

    problem = ddenn.Problem(f, [(0, 1), (-1, 1)], objective=["a", "b"])
    ddenn.minimize(problem, evaluations=200, out="a.h5")
    error[0] = 0.1
    with pytest.raises(ddenn.InputError, match=r"has changed.*it gave b = "):
        ddenn.minimize(problem, evaluations=300, **again)


def test_a_start_file_of_other_source_is_refused_unless_it_is_vouched_for():
    ddenn.minimize(lambda x: x @ x if x[0] < 99 else 1, BOX, evaluations=50, out="a.h5")
    mended = ddenn.Problem(lambda x: x @ x if x[0] < 99 else -1, BOX)
    with pytest.raises(ddenn.InputError, match=r"has changed since a.h5 was made \(the source of <lambda>\)"):
        ddenn.minimize(mended, evaluations=50, start="a.h5")
    assert ddenn.minimize(mended, evaluations=50, start="a.h5", same_objective=True).nfev == 50
