"""`ddenn export --to csv`."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from launching import ROOT
from reporting import csv_rows, made_up, save

import ddenn
from ddenn.cli.main import main
from ddenn.columns import take
from ddenn.engine.store.results import TABLES, read_results

TIMES = np.arange(1.0, 9)


def line(p):
    return {"misfit": p["slope"] * TIMES + p["offset"] - 2 * TIMES - np.sin(5 * TIMES), "end": 8 * p["slope"]}


def fitted(path, evaluations=200):
    return ddenn.minimize(
        line, {"slope": (0, 5), "offset": (-5, 5)}, residuals="misfit", evaluations=evaluations, out=path
    )


def best_in(folder):
    return json.loads((folder / "best.json").read_text(), parse_constant=pytest.fail)


def test_the_files_hold_what_the_search_gave(tmp_path, capsys):
    result = fitted(tmp_path / "fit.h5")
    assert main(["export", str(tmp_path / "fit.h5"), "--to", "csv", "--out-dir", str(tmp_path / "out")]) == 0
    assert capsys.readouterr().out.split() == [
        str(tmp_path / "out" / name) for name in ("evaluations.csv", "best.json")
    ]

    best = best_in(tmp_path / "out")
    for key in ("x", "fun", "stderr", "converged", "message"):
        assert best[key] == result[key]
    assert best["outputs"] == {"misfit": result.residuals.tolist(), "end": result.outputs["end"]}

    written = csv_rows(tmp_path / "out/evaluations.csv")
    recorded = ddenn.evaluations(tmp_path / "fit.h5")
    for column in ("evaluation", "slope", "end", "error", "status"):
        assert [row[column] for row in written] == list(map(str, recorded[column]))
    assert [float(row["misfit[7]"]) for row in written] == [misfit[7] for misfit in recorded.misfit]


def test_a_users_names_stay_text_and_negative_numbers_stay_numbers(tmp_path):
    def simulate(p):
        if p["=a"] > -0.2:
            raise ValueError("no")
        return {"@cost": p["=a"]}

    variables = {"=a": (-1, 0), "kind": ddenn.Choice(["=1+1", "-x", -3])}
    ddenn.minimize(simulate, variables, objective="@cost", evaluations=32, on_error="skip", out=tmp_path / "a.h5")
    ddenn.export(tmp_path / "a.h5", "csv", tmp_path)

    rows = csv_rows(tmp_path / "evaluations.csv")
    assert {row["kind"] for row in rows} == {"'=1+1", "'-x", "-3"}
    assert all(row["'@cost"] == (row["'=a"] if row["status"] == "ok" else "") for row in rows)
    assert list(best_in(tmp_path)["x"]) == ["=a", "kind"] and best_in(tmp_path)["stderr"] is None


def test_only_an_unchanged_export_is_replaced(tmp_path):
    path = tmp_path / "fit.h5"
    for evaluations in (16, 32):
        fitted(path, evaluations)
        ddenn.export(path, "csv", tmp_path)
        assert len(csv_rows(tmp_path / "evaluations.csv")) == evaluations

    for name, old, new in (("evaluations.csv", "ok", "checked"), ("best.json", "slope", "m"), ("best.json", "{", "")):
        edited = (tmp_path / name).read_text().replace(old, new)
        (tmp_path / name).write_text(edited)
        with pytest.raises(ddenn.InputError, match="is not as ddenn wrote it"):
            ddenn.export(path, "csv", tmp_path)
        assert (tmp_path / name).read_text() == edited
        ddenn.export(path, "csv", tmp_path, overwrite=True)


def test_a_search_under_way_gives_its_best_point_so_far(tmp_path):
    fitted(tmp_path / "fit.h5", 32)
    results = read_results(tmp_path / "fit.h5", TABLES)
    begun = {name: take(rows, rows["evaluation"] < 10) for name, rows in results.record.items()}
    [path] = save(
        tmp_path / "begun", replace(results, runs={}, trace=take(results.trace, slice(0)), last_states={}, record=begun)
    )
    ddenn.export(path, "csv", tmp_path)

    best = best_in(tmp_path)
    assert best["fun"] == ddenn.evaluations(path).error.min()
    assert (best["converged"], best["stderr"]) == (False, {"slope": None, "offset": None})


def test_a_front_gets_a_table_and_one_run_can_be_picked(tmp_path):
    problem = ddenn.Problem(lambda x: {"a": x[0], "b": 1 - x[0] + x[1]}, [(0, 1)] * 2, objective=["a", "b"])
    ddenn.run("auto", problem, runs=2, evaluations=32, out=tmp_path / "a.h5")
    ddenn.export(tmp_path / "a.h5", "csv", tmp_path, run=1)

    front = pd.read_csv(tmp_path / "front.csv")
    assert set(front.run) == set(pd.read_csv(tmp_path / "evaluations.csv").run) == {best_in(tmp_path)["run"]} == {1}
    assert front.a.is_monotonic_increasing and front.b.is_monotonic_decreasing and len(front) > 1
    with pytest.raises(ddenn.InputError, match="has no run 2"):
        ddenn.export(tmp_path / "a.h5", "csv", tmp_path, run=2)


def test_a_file_with_no_record_gives_its_answer_alone(tmp_path):
    path = ROOT / "tests/samples/release-0.2/dde-function.h5"
    with pytest.warns(UserWarning, match="no record of evaluations"):
        assert ddenn.export(path, "csv", tmp_path) == [tmp_path / "best.json"]
    assert best_in(tmp_path)["fun"] == ddenn.load(path).runs.error.min()


def test_a_model_of_labelled_rows_is_refused(tmp_path):
    with pytest.raises(ddenn.InputError, match="holds models of labelled rows"):
        ddenn.export(*save(tmp_path, made_up("dde")), "csv", tmp_path)


def test_a_point_too_long_for_a_spreadsheet_is_still_written_whole(tmp_path):
    result = ddenn.minimize(np.sum, x0=np.zeros(10_001), step=0.1, evaluations=8, out=tmp_path / "a.h5")
    with pytest.warns(UserWarning, match="over 10,000 variables"):
        assert ddenn.export(tmp_path / "a.h5", "csv", tmp_path) == [tmp_path / "best.json"]
    assert best_in(tmp_path)["x"] == result.x.tolist()
