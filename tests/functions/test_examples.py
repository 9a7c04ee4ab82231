"""The scripts in examples/ reach their goals on episodes that training never met, and so does their exported C."""

import ctypes
import re
import runpy
import subprocess

import gymnasium
import numpy as np
import pytest
from launching import ROOT, assert_equal_tables, tables

from ddenn import export, load_model

EXAMPLES = ROOT / "examples"
UNSEEN_SEEDS = range(100)  # training draws its seeds from 1000 up


def run_example(name):
    return runpy.run_path(f"{EXAMPLES}/{name}.py", run_name="__main__")


def compiled_action(result_file):
    sources = [path for path in export(result_file, "c", "c") if path.suffix == ".c"]
    library = sources[0].resolve().with_suffix(".so")
    subprocess.run(["gcc", "-std=c99", "-O2", "-shared", "-fPIC", *sources, "-o", library, "-lm"], check=True)
    action = ctypes.CDLL(library).model_action
    action.argtypes = [np.ctypeslib.ndpointer(np.float64)]
    return lambda observation: action(observation.astype(np.float64))


@pytest.mark.parametrize(("name", "task", "goal"), [("cartpole", "CartPole-v1", 475), ("acrobot", "Acrobot-v1", -100)])
def test_an_integer_controller_reaches_its_goal_and_its_c_acts_alike(tmp_path, monkeypatch, name, task, goal):
    monkeypatch.chdir(tmp_path)
    assert run_example(name)["result"].success
    model, action_in_c = load_model(f"{name}.h5"), compiled_action(f"{name}.h5")
    assert model.weights.dtype.kind == "i"
    environment, total = gymnasium.make(task), 0
    for seed in UNSEEN_SEEDS:
        observation, _ = environment.reset(seed=seed)
        ended = timed_out = False
        while not (ended or timed_out):
            action = model.action(observation)
            assert action_in_c(observation) == action
            observation, reward, ended, timed_out, _ = environment.step(action)
            total += reward
    assert total / len(UNSEEN_SEEDS) >= goal


def test_the_fit_of_the_ode_recovers_the_true_rates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = run_example("ode")
    assert script["result"].fun <= sum(script["residuals"](script["TRUE_RATES"]) ** 2)
    assert script["result"].x == pytest.approx(script["TRUE_RATES"], rel=0.05)
    assert (abs(script["result"].x - script["TRUE_RATES"]) < 3 * script["result"].stderr).all()


@pytest.mark.mpi
def test_an_example_ends_under_mpirun_as_it_does_alone(ddenn, tmp_path, monkeypatch):
    name = "ode"
    monkeypatch.chdir(tmp_path)
    run_example(name)
    alone = (tmp_path / f"{name}.h5").rename("alone.h5")
    ddenn([], 2, python=[EXAMPLES / f"{name}.py"]).succeeded()
    assert_equal_tables(tables(alone), tables(f"{name}.h5"))


def test_each_example_is_under_40_lines():
    assert max(len(path.read_text().splitlines()) for path in EXAMPLES.glob("*.py")) < 40


def test_the_code_on_the_page_about_minimize_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, names = (ROOT / "docs/minimize.md").read_text(encoding="utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert tables("search.h5")["runs/error"][0] < 1e-6
    assert len(names["runs"]) == 3 and names["result"].fun < 0.1
    assert (tmp_path / "controller/model.c").exists()
