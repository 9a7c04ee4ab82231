"""Finding, joining and naming result files."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from reporting import groups_of, made_up, save

import ddenn
from ddenn.columns import take
from ddenn.engine.store.results import serialise
from ddenn.errors import InputError
from ddenn.report.frames import frames_of
from ddenn.report.profiles import align
from ddenn.report.reading import read_groups
from ddenn.report.spelling import ranges


def labels_of(folder, *all_results):
    return [group.label for group in groups_of(folder, *all_results)]


def test_shards_join_and_each_run_counts_once(tmp_path):
    [group] = groups_of(
        tmp_path,
        made_up("dde", [4], under_way={0: 3, 5: 2}, planned=10),
        made_up("dde", [0, 1], under_way={5: 9}, planned=8, preset="tuned"),
        made_up("dde", [1, 4], planned=8),
    )
    whole = made_up("dde", [0, 1, 4], under_way={5: 9})
    np.testing.assert_equal(group.runs, whole.runs)
    np.testing.assert_equal(group.trace, whole.trace)
    assert group.under_way.tolist() == [5]
    assert ranges(group.missing.tolist()) == "2-3, 6-9"


def test_a_file_from_before_a_setting_existed_joins_one_that_has_its_default(tmp_path):
    old, new = made_up("dde", [0, 1]), made_up("dde", [2])
    old.config = {name: value for name, value in old.config.items() if name not in ("coding", "evaluations", "levels")}
    new.runs["test_confusion"] = np.ones((1, 2, 2), int)
    [group] = groups_of(tmp_path, old, new)
    assert group.finished.tolist() == [0, 1, 2] and "test_confusion" not in group.runs


def test_results_in_memory_give_what_their_file_gives(tmp_path):
    results = made_up("dde", evaluations=9000)
    for loaded, given in zip(ddenn.load(save(tmp_path, results)), frames_of([results]), strict=True):
        assert_frame_equal(loaded, given, check_like=True)
        assert set(given.max_evaluations) == {9000} and given.evaluations.nunique() > 1


def test_copies_that_disagree_are_reported(tmp_path):
    save(tmp_path, made_up("cpso", level=0.1), made_up("cpso", level=0.2))
    warnings = []
    [group] = read_groups([tmp_path], warnings.append)
    assert len(warnings) == 1 and "differ" in warnings[0]
    np.testing.assert_equal(group.runs, made_up("cpso", level=0.1).runs)


def test_foreign_files_are_named_and_skipped(tmp_path):
    [good] = save(tmp_path / "deep" / "down", made_up("dde"))
    (tmp_path / "cut.h5").write_bytes(good.read_bytes()[:3000])
    good.rename(good.with_name("no-suffix"))
    (tmp_path / "notes.txt").write_text("not examined")
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["x"] = [1]
    (tmp_path / "method.h5").write_bytes(serialise(replace(made_up("dde"), config={"method": "sgd"})))
    (tmp_path / "columns.h5").write_bytes(serialise(replace(made_up("dde"), runs={"run": np.arange(2)})))
    warnings = []
    [group] = read_groups([tmp_path], warnings.append)
    assert len(group.finished) == 5
    for name, warning in zip(["columns.h5", "cut.h5", "method.h5", "other.h5"], warnings, strict=True):
        assert name in warning


def test_nothing_to_read_is_an_error(tmp_path):
    with pytest.raises(InputError, match="found no ddenn result file"):
        read_groups([tmp_path], pytest.fail)
    with pytest.raises(InputError, match="absent does not exist"):
        read_groups([tmp_path / "absent"], pytest.fail)


def test_a_grid_names_every_swept_setting(tmp_path):
    grid = [made_up("cpso", activation=name, bound=bound) for name in ("elliott", "tanh") for bound in (None, 2.0, 0.5)]
    expected = [f"mnist {name} bound={bound}" for name in ("tanh", "elliott") for bound in ("0.5", "2", "none")]
    assert labels_of(tmp_path, *grid) == expected


def test_another_problem_does_not_take_a_swept_setting_out_of_the_labels(tmp_path):
    grid = [made_up("dde", strategy="dde1"), made_up("dde", strategy="dde2"), made_up("dde", problem="monk2")]
    assert labels_of(tmp_path, *grid) == ["monk1 dde1", "monk1 dde2", "monk2 dde1"]


def test_ablations_name_only_what_departs(tmp_path):
    changes = [{}, {"rescore": True}, {"input_range": [-1.0, 1.0]}, {"topology": "ring"}]
    groups = groups_of(tmp_path, *(made_up("cpso", train_rows=300, **change) for change in changes))
    assert groups[0].label == "mnist"
    assert {group.label for group in groups[1:]} == {
        "mnist rescore=true",
        "mnist input-range=-1,1",
        "mnist topology=ring",
    }
    assert {"topology=gbest", "rescore=false", "train-rows=300"} < set(groups[0].name.unspoken.replace(",", "").split())


@pytest.mark.parametrize("preset", ["paper", "tuned"])
def test_a_swept_value_is_named_though_it_is_the_default(tmp_path, preset):
    sweep = [made_up("dde", preset=preset, migration=name) for name in ("ring", "random")]
    sweep[0].facts["given"], sweep[1].facts["given"] = [], ["migration"]
    assert set(labels_of(tmp_path, *sweep)) == {"monk1 migration=ring", "monk1 migration=random"}


def test_sweeps_of_one_setting_at_a_time_name_their_defaults(tmp_path):
    changes = [{"phi": phi} for phi in (0, 1)] + [{"islands": count} for count in (1, 2, 4, 8, 32)] + [{}]
    assert "monk1 islands=16 phi=0.1" in labels_of(tmp_path, *(made_up("dde", **change) for change in changes))


def test_a_tuned_group_is_named_by_what_the_user_gave_and_not_by_what_followed(tmp_path):
    tuned = [made_up("dde", preset="tuned", **change) for change in ({}, {"population": 9, "mutation": 0.9})]
    older = labels_of(tmp_path / "older", *tuned)  # a file that does not say which were given
    assert set(older) == {"monk1 population=20 mutation=0.5", "monk1 population=9 mutation=0.9"}

    tuned[0].facts["given"], tuned[1].facts["given"] = [], ["population"]
    groups = groups_of(tmp_path / "newer", *tuned)
    assert [group.label for group in groups] == ["monk1 population=9", "monk1 population=20"]
    assert groups[0].name.unspoken == "those of the tuned preset"


def test_a_preset_stands_for_its_settings(tmp_path):
    tuned = made_up("dde", preset="tuned", strategy="dde2", population=36, penalty="auto")
    assert labels_of(tmp_path, tuned, made_up("dde")) == ["monk1 paper", "monk1 tuned"]


def test_other_data_gets_another_label(tmp_path):
    labels = labels_of(tmp_path, made_up("dde", digest="aaaa"), made_up("dde", digest="bbbb"))
    assert labels == ["monk1 data=aaaa", "monk1 data=bbbb"]


def test_long_values_are_cut_short_and_still_told_apart(tmp_path):
    first, second = labels_of(tmp_path, *(made_up("dde", start=[0.25] * 1000 + [last]) for last in (0, 1)))
    assert first != second and first.startswith("monk1 start=0.25,") and len(first) < 80


def test_a_stopped_run_keeps_its_last_value(tmp_path):
    [group] = groups_of(tmp_path, made_up("dde", range(4)))
    iterations, values, unfinished = align(group, "test_error")
    assert iterations[-1] == group.runs["iterations"].max() and not unfinished
    for run in range(4):
        rows = group.trace["run"] == run
        recorded = dict(zip(group.trace["iteration"][rows], group.trace["test_error"][rows], strict=True))
        assert values[run].tolist() == [recorded[min(iteration, max(recorded))] for iteration in iterations]


def test_a_curve_by_evaluations_holds_each_runs_latest_value(tmp_path):
    results = made_up("dde", range(3))
    results.trace["evaluations"] = results.trace["evaluations"] * (1 + results.trace["run"])
    [group] = groups_of(tmp_path, results)
    evaluations, values, _ = align(group, "test_error", "evaluations")
    assert evaluations[0] == 960
    for run in range(3):
        trace = take(group.trace, group.trace["run"] == run)
        assert values[run].tolist() == [trace["test_error"][trace["evaluations"] <= x][-1] for x in evaluations]


def test_runs_under_way_cut_a_curve_short_only_where_runs_stop_early(tmp_path):
    dde, cpso = groups_of(tmp_path, *(made_up(method, [0], under_way={1: 15, 2: 7}) for method in ("dde", "cpso")))
    assert align(dde, "test_error").values.shape == (3, 8) and align(dde, "test_error").unfinished
    assert align(cpso, "test_error").x[-1] == 500 and len(align(cpso, "test_error").values) == 1


def test_load_gives_settings_as_columns(tmp_path):
    bounded = made_up("cpso", range(2), under_way={2: 4}, input_range=[-1.0, 1.0])
    paths = save(tmp_path, bounded, made_up("cpso", range(3), bound=None), made_up("cpso", [], hidden=3))
    runs, trace = ddenn.load(str(tmp_path))
    assert runs.groupby("bound").size().to_dict() == {0.5: 2, "none": 3}
    assert runs[runs.bound == 0.5].test_error.tolist() == bounded.runs["test_error"].tolist()
    assert set(runs.input_range) == {(-1.0, 1.0), "activation"} and set(runs.max_iterations) == {500}
    assert np.stack(runs.weights).shape == (5, 36)
    assert trace[~trace.finished].iteration.tolist() == [0, 1, 2, 3, 4]
    assert len(ddenn.load(paths[:2]).runs) == 5 and len(ddenn.load(paths[2]).runs) == 0


def test_load_warns_of_a_foreign_file(tmp_path):
    save(tmp_path, made_up("dde"), made_up("cpso", problem="monk1"))
    (tmp_path / "junk.h5").write_text("junk")
    with pytest.warns(UserWarning, match="junk.h5"):
        assert set(ddenn.load(tmp_path).runs.label) == {"dde monk1", "cpso monk1"}
