"""The warnings about a classifier's figures speak when they should, and seldom otherwise."""

import warnings

import numpy as np
import pytest

import ddenn
from ddenn.cli.main import main
from ddenn.engine.store.results import Results
from ddenn.report.warnings import differ_beyond_chance, majority_warning, warnings_for

QUICK = {"islands": 2, "population": 12, "iterations": 150, "runs": 1}


def circuit(validation, test, **config):
    right, wrong = round(250 * test), round(250 * (1 - test))
    runs = {
        "validation_accuracy": [validation],
        "test_accuracy": [test],
        "test_confusion": [[[right, wrong], [wrong, right]]],
    }
    facts = {"classes": 2, "majority_accuracy": 0.5, "validation_rows": 400, "test_rows": 500}
    config = {"holdout": 0.2, "test": None, "validation": None} | config
    return warnings_for(Results(config, "", 1, {}, facts, {}, runs={name: np.array(runs[name]) for name in runs}))


def test_a_gap_is_named_with_its_remedy():
    (warning,) = circuit(0.83, 0.64)
    assert "83.0% on 400 validation rows and 64.0% on 500 test rows" in warning and "give --groups" in warning
    assert "more groups" in circuit(0.64, 0.83, groups="speaker")[0]
    assert circuit(0.83, 0.80) == circuit(0.64, 0.9, holdout=0) == []


@pytest.mark.parametrize(("share", "rows"), [(0.5, 30), (0.9, 100), (0.99, 40), (0.7, 5000)])
def test_false_alarms_stay_near_their_levels(share, rows):
    draws = np.random.default_rng(0).binomial(rows, share, (2000, 2))
    assert np.mean([differ_beyond_chance(first / rows, rows, second / rows, rows) for first, second in draws]) < 0.005
    passed = [not majority_warning(np.array([[right, 0], [rows - right, 0]]), share, {}) for right in draws[:, 0]]
    assert np.mean(passed) < 0.07


def test_a_model_that_weighs_its_classes_is_judged_by_their_recalls():
    finds_the_rare_class = np.array([[850, 100], [5, 45]])
    assert "accuracy on 1,000 test rows is 89.5%" in majority_warning(finds_the_rare_class, 0.95, {})
    assert not majority_warning(finds_the_rare_class, 0.95, {"class_weight": "balanced"})
    assert "mean recall" in majority_warning(np.array([[950, 0], [50, 0]]), 0.95, {"false_alarms": 0.0})


@pytest.mark.parametrize("drifts", [False, True])
def test_a_rule_that_turns_round_in_the_last_rows_draws_both_warnings(tmp_path, capsys, drifts):
    x = np.random.default_rng(0).normal(size=200)
    y = (x > 0) ^ (drifts & (np.arange(200) >= 160))
    np.savetxt(tmp_path / "t.csv", np.column_stack([x, y]), "%.3f", ",", header="x,y", comments="")
    with warnings.catch_warnings(record=True, action="always") as caught:
        ddenn.run("dde", tmp_path / "t.csv", target="y", time_order=True, **QUICK)
    found = [str(warning.message) for warning in caught]
    assert len(found) == 2 * drifts
    assert not drifts or ("does not beat the majority class:" in found[0] and "change over time" in found[1])
    flags = ["--target", "y", "--time-order", "--iterations", "20", "--quiet", "--out"]
    assert main(["cpso", str(tmp_path / "t.csv"), *flags, str(tmp_path / "t.h5")]) == 0
    assert ("warning: the model does not beat the majority class" in capsys.readouterr().err) == drifts


def test_an_estimator_that_learns_nothing_says_so():
    x, y = np.zeros((20, 1)), np.arange(20) < 5
    with pytest.warns(UserWarning, match="majority class: its accuracy on 20 training rows is 75.0%"):
        ddenn.PiSigmaClassifier(random_state=0, penalty=0, **QUICK).fit(x, y)
    with warnings.catch_warnings(action="error"):
        ddenn.PiSigmaClassifier(random_state=0, penalty=0, **QUICK).fit(y[:, None], y)
