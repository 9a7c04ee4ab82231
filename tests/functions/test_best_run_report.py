"""The report on real searches of problems with names, constraints, failures, residuals and several objectives."""

import re
from dataclasses import replace

import h5py
import moocore
import numpy as np
import pytest
from launching import ROOT
from reporting import AWKWARD, csv_rows, legend_of, prose, save, table

import ddenn
from ddenn.columns import take
from ddenn.engine.store.results import TABLES, read_results
from ddenn.functions.report.hypervolume import add_hypervolumes
from ddenn.report.figures import Drawing, plots_of
from ddenn.report.reading import read_groups

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

VARIABLES = {
    "bias": ddenn.Log(1e-3, 10),
    "width": (1, 40),
    "fingers": ddenn.Integer(1, 3),
    "corner": ddenn.Choice(["fast", "slow"]),
}


def amplifier(p):
    """The gain is best with three fingers in the fast corner, and wide transistors do not converge."""
    if p["width"] > 35:
        raise RuntimeError("no convergence")
    gain = 20 * p["fingers"] + 5 * np.log(p["bias"]) - (p["width"] - 20) ** 2 / 20 - 10 * (p["corner"] == "slow")
    return {"gain": gain, "power": p["bias"], "area": p["width"] * p["fingers"]}


def searched(path, **keywords):
    return ddenn.minimize(amplifier, VARIABLES, on_error="skip", out=path, **{"evaluations": 400} | keywords)


def figures_of(*paths):
    groups = read_groups(paths, pytest.fail)
    add_hypervolumes(groups, pytest.fail)
    return {plot.name: plot for plot in plots_of(groups, Drawing(), pytest.fail)}


@pytest.fixture(scope="module")
def sized(tmp_path_factory):
    path = tmp_path_factory.mktemp("sized") / "amp.h5"
    return path, searched(path, objective="-gain", constraints={"power": (None, 0.5), "area": (None, 100)})


def test_the_report_opens_with_the_best_point_by_name(sized, report):
    path, result = sized
    text, evaluations = report(path).out, ddenn.evaluations(path)
    assert f"a best gain of {result.outputs['gain']:.6g}." in prose(text.split("\n\n\n")[0])
    point = {row["variable"]: row for row in table(text, "the best point")}
    assert (point["corner"]["value"], point["fingers"]["value"]) == ("fast", "3")
    assert float(point["bias"]["value"]) == pytest.approx(result.x["bias"], rel=1e-7)
    assert [row["remark"] for row in point.values()] == ["-", "-", "on its upper bound", "-"]
    gain, power, area = table(text, "outputs at that point")
    assert (gain["goal"], power["goal"], area["state"]) == ("maximise", "<= 0.5", "met")
    assert (power["state"] == "active") == ("power <= 0.5" in result.active)
    [failure] = table(text, "failed evaluation")
    assert "no convergence" in failure["cause"] and int(failure["count"]) == (evaluations.status != "ok").sum() > 0
    assert table(text, "Objectives:")[0]["best value"] == f"{result.outputs['gain']:.6g}"


def test_the_evaluations_are_drawn_in_the_users_terms(sized):
    path, result = sized
    figures, evaluations = figures_of(path), ddenn.evaluations(path)
    assert figures["objective-history"].leads and "objective-gap" not in figures
    history = figures["objective-history"].draw()
    lines = dict(zip(legend_of(history), history.axes[0].lines, strict=True))
    assert lines["feasible"].get_ydata().tolist() == evaluations.gain[evaluations.feasible].tolist()
    assert lines["best so far"].get_xydata()[-1].tolist() == [400, result.outputs["gain"]]
    assert history.axes[0].get_xlim() == (0, 400)
    bias, width, fingers, corner = figures["objective-variables"].draw().axes
    assert (bias.get_xscale(), width.get_xscale(), bias.get_ylabel()) == ("log", "linear", "gain")
    assert fingers.get_xlabel() == "fingers (on its upper bound)"
    assert [tick.get_text() for tick in corner.get_xticklabels()] == ["fast", "slow"]
    assert width.lines[2].get_xdata().min() > 35  # the failures


def test_a_search_under_way_shows_its_best_point_so_far(sized, report, tmp_path):
    results = read_results(sized[0], TABLES)
    begun = {name: take(rows, rows["evaluation"] < 10) for name, rows in results.record.items()}
    [path] = save(tmp_path, replace(results, runs={}, trace={}, last_states={}, record=begun))
    text, first = report(path).out, ddenn.evaluations(sized[0])[:10]
    assert f"The best gain so far is {first.gain[first.feasible].max():.6g}." in prose(text)
    assert len(table(text, "the best point so far")) == 4 and figures_of(path)["objective-history"].draw().axes


def test_a_damaged_record_costs_only_the_evaluations(sized, report, tmp_path):
    with h5py.File(sized[0]) as file:
        start = file["evaluations/x"].id.get_chunk_info(0).byte_offset
    contents = bytearray(sized[0].read_bytes())
    contents[start] ^= 1
    (tmp_path / "amp.h5").write_bytes(contents)
    printed = report(tmp_path)
    assert "evaluations are left out" in printed.err and len(table(printed.out, "the best point")) == 4


def test_seeds_are_pooled_and_the_best_run_is_found_in_its_own_file(tmp_path, report):
    results = [searched(tmp_path / f"{seed}.h5", objective="-gain", evaluations=32, seed=seed) for seed in range(3)]
    seed = np.argmin([result.fun for result in results])
    rows = table(report(tmp_path, "--pool-seeds").out, f"seed {seed}: outputs")
    assert {row["output"]: float(row["value"]) for row in rows} == pytest.approx(results[seed].outputs, rel=1e-7)


def test_constraints_that_nothing_meets_are_named(tmp_path, report):
    result = searched(tmp_path / "amp.h5", objective="power", constraints={"gain": (500, None)}, evaluations=64)
    text = report(tmp_path).out
    assert "no feasible point" in prose(text.split("\n\n\n")[0]) and table(text, "least infeasible point")
    assert table(text, "outputs at")[1]["state"] == f"missed by {500 - result.outputs['gain']:.4g}"


def test_a_search_that_only_fails_says_so(tmp_path, report):
    ddenn.minimize(lambda x: 1 // 0, [(0, 1)], on_error="skip", max_failures=5, out=tmp_path / "a.h5")
    text = report(tmp_path).out
    assert "no finite value. Too many failures in a row stopped 1 run." in prose(text) and "best point" not in text
    assert table(text, "failed evaluations")[0]["cause"].startswith("ZeroDivisionError")


def test_a_front_is_listed_drawn_and_measured(tmp_path, report):
    result = searched(tmp_path / "amp.h5", objective=["power", "-gain"], evaluations=200)
    text = report(tmp_path, "--csv", tmp_path / "all.csv").out
    rows = table(text, "along the front")
    assert f"The front has {len(result.front)} points: power from {result.front.power.min():.6g} to" in prose(text)
    assert list(rows[0]) == ["power", "gain", *VARIABLES]
    assert [row["gain"] for row in (rows[0], rows[-1])] == [f"{gain:.6g}" for gain in result.front.gain.iloc[[0, -1]]]
    scores = result.front[["power", "gain"]].to_numpy() * [1, -1]
    volume = moocore.hypervolume((scores - scores.min(axis=0)) / np.ptp(scores, axis=0), [1.1, 1.1]) / 1.1**2
    assert float(csv_rows(tmp_path / "all.csv")[0]["hypervolume_mean"]) == pytest.approx(volume)
    figures = figures_of(tmp_path)
    [axes] = figures["objective-front"].draw().axes
    assert figures["objective-front"].leads and axes.get_ylabel() == "gain (higher is better)"
    assert sorted(axes.lines[1].get_xydata().tolist()) == result.front[["power", "gain"]].to_numpy().tolist()
    growth = figures["objective-hypervolume"].draw().axes[0].lines[0].get_ydata()
    assert (np.diff(growth) >= 0).all() and growth[0] < growth[-1] == pytest.approx(volume)


def test_searches_of_one_function_for_other_objectives_are_named_by_them(sized, tmp_path):
    searched(tmp_path / "amp.h5", objective=["power", "area"])
    labels = {group.label for group in read_groups([sized[0], tmp_path], pytest.fail)}
    assert labels == {"amplifier objective=-gain", "amplifier objective=power,area"}


def test_fronts_are_compared_by_their_hypervolume(tmp_path, report):
    problem = ddenn.Problem(amplifier, VARIABLES, objective=["power", "-gain", "area"])
    for evaluations in (16, 160):
        ddenn.run("auto", problem, runs=6, evaluations=evaluations, on_error="skip", out=tmp_path / f"{evaluations}.h5")
    ranks = table(report(tmp_path).out, "ranks")
    assert ranks == [
        {"group": "evaluations=16", "runs": "6", "hypervolume": "2"},
        {"group": "evaluations=160", "runs": "6", "hypervolume": "1"},
    ]
    assert len(figures_of(tmp_path)["objective-front"].draw().axes) == 3


def test_a_fit_has_standard_errors_and_correlations(tmp_path, report):
    x = np.arange(1.0, 9)
    y = 2 * x + np.sin(5 * x)
    variables = {"slope": (0, 5), "offset": (-5, 5)}
    fit = {"residuals": True, "evaluations": 300, "out": tmp_path / "fit.h5"}
    ddenn.minimize(lambda p: p["slope"] * x + p["offset"] - y, variables, **fit)
    text, (_, covariance) = report(tmp_path).out, np.polyfit(x, y, 1, cov=True)
    errors = np.sqrt(covariance.diagonal())
    assert [float(row["standard error"]) for row in table(text, "best point")] == pytest.approx(errors, rel=1e-3)
    assert table(text, "correlations")[0]["offset"] == f"{covariance[0, 1] / errors.prod():.3f}"
    [residuals] = figures_of(tmp_path)["objective-fit"].draw().axes
    assert residuals.lines[0].get_ydata() == pytest.approx(np.polyval(np.polyfit(x, y, 1), x) - y, abs=1e-5)


def test_a_users_names_and_causes_stay_text(tmp_path, report):
    def simulate(p):
        if p[AWKWARD] > 0.8:
            raise ValueError(AWKWARD + "\x1b[2J")
        return {AWKWARD + "!": p[AWKWARD]}

    variables = {AWKWARD: (0, 1), "kind": ddenn.Choice([AWKWARD, r"$\nocommand$"])}
    ddenn.minimize(simulate, variables, objective=AWKWARD + "!", evaluations=32, on_error="skip", out=tmp_path / "a.h5")
    text = report(tmp_path / "a.h5", "--html", tmp_path / "page", "--latex", tmp_path / "latex").out
    assert table(text, "best point")[0]["variable"] == AWKWARD and "\x1b" not in text
    assert "<b>" not in (tmp_path / "page").read_text() and not re.search(
        r"\\(input|noc)", (tmp_path / "latex").read_text()
    )


def test_an_optimiser_of_the_users_own_is_named_and_compared(tmp_path, report):
    class Guesses:
        def __init__(self, space, seed):
            self.space, self.rng = space, np.random.default_rng(seed)

        def ask(self):
            return self.rng.uniform(self.space.low, self.space.high, (8, 2))

        def tell(self, points, errors):
            pass

    for name, method in (("own", Guesses), ("dde", "dde")):
        ddenn.minimize(np.linalg.norm, [(-1, 1)] * 2, method=method, evaluations=64, out=tmp_path / f"{name}.h5")
    labels = [row["group"] for row in table(report(tmp_path).out, "Objectives:")]
    assert labels[0] == "norm dde" and "Guesses" in labels[1]
    assert len(figures_of(tmp_path)["objective-convergence"].draw().axes[0].lines) >= 2


@pytest.mark.parametrize("name", ["dde-function", "dde-function-paused", "dde-network", "dde-noisy", "cpso-function"])
def test_a_file_with_no_record_still_gives_its_answer(report, name):
    path = ROOT / f"tests/samples/release-0.2/{name}.h5"
    text, (runs, trace) = report(path).out, ddenn.load(path)
    assert len(runs) or f"The best value so far is {trace.error.min():.6g}." in prose(text)
    if len(runs) and "network" not in name:
        point = [float(row["value"]) for row in table(text, "the best point")]
        assert point == pytest.approx(runs.x[runs.error.idxmin()], rel=1e-7)
    figures = figures_of(path)
    assert figures["objective-convergence"].leads and "objective-history" not in figures


def test_a_programs_fit_is_drawn_against_its_measurements(tmp_path, report):
    times, measured = [3.0, 1.0, 2.0, 4.0], [6.5, 2.0, 3.5, 8.0]
    (tmp_path / "data.csv").write_text("t,q\n" + "".join(f"{t},{q}\n" for t, q in zip(times, measured, strict=True)))
    script = 'BEGIN { print "t,q" > "o.csv"; for (t = 0; t <= 5; t++) print t "," k * t > "o.csv"; print "k =", k }'
    (tmp_path / "line.awk").write_text(script)
    program = ddenn.Program(
        ["awk", "-v", "k=${slope}", "-f", "line.awk"],
        files=["line.awk"],
        outputs={"flow": {"file": "o.csv", "column": "q", "along": "t"}},
        fit={"flow": {"file": "data.csv", "column": "q", "along": "t", "sigma": 0.5}, "k": {"value": 2}},
        base=tmp_path,
    )
    result = ddenn.minimize(program, {"slope": (0, 5)}, evaluations=24, out=tmp_path / "fit.h5")
    slope, figures = result.x["slope"], figures_of(tmp_path / "fit.h5")

    above, below, single = figures["objective-fit"].draw().axes
    data, model = above.lines
    assert figures["objective-fit"].leads and (above.get_ylabel(), below.get_xlabel()) == ("flow", "t")
    assert data.get_xydata().tolist() == sorted(map(list, zip(times, measured, strict=True)))
    assert model.get_ydata() == pytest.approx(slope * model.get_xdata(), rel=1e-5)
    assert below.lines[0].get_ydata() == pytest.approx((model.get_ydata() - data.get_ydata()) / 0.5)
    assert single.lines[0].get_ydata() == pytest.approx([slope - 2], abs=1e-4)


def test_the_running_times_are_stated_and_drawn_unless_they_are_tiny(sized, report, tmp_path):
    results = read_results(sized[0], TABLES)
    rows = results.record["evaluations"]
    rows["seconds"] = np.where(rows["status"] == b"ok", 0.25, 60.0)
    [slow] = save(tmp_path, results)
    assert "The median evaluation took 0.25 s, and the longest 60 s." in prose(report(slow).out)
    figure = figures_of(slow)["objective-times"].draw()
    drawn = dict(zip(legend_of(figure), figure.axes[0].lines, strict=True))
    assert drawn["failed"].get_xydata().tolist() == [[n + 1, 60] for n in rows["evaluation"][rows["status"] != b"ok"]]

    rows["seconds"] *= 1e-5
    assert "objective-times" not in figures_of(save(tmp_path / "quick", results)[0])


def test_the_whole_best_point_is_listed(tmp_path, report):
    result = ddenn.minimize(lambda x: x @ x, [(-1, 2)] * 60, evaluations=32, out=tmp_path / "a.h5")
    assert [float(row["value"]) for row in table(report(tmp_path).out, "best point")] == pytest.approx(result.x)


def test_the_report_says_whether_the_search_has_converged_and_which_variables_matter(tmp_path, report):
    def bowl(p):
        return 1 + p["a"] ** 2 + 3 * p["b"] ** 2

    bounds = dict.fromkeys(["unused", "a", "b"], (-1, 2))
    ddenn.minimize(bowl, bounds, evaluations=300, out=tmp_path / "long.h5")
    text = report(tmp_path / "long.h5").out
    assert "The search has converged" in prose(text) and "last real gain" in prose(text)
    assert [row["importance %"] for row in table(text, "best point")] == ["0.0", "25.0", "75.0"]
    [axes] = figures_of(tmp_path / "long.h5")["objective-importance"].draw().axes
    assert [tick.get_text() for tick in axes.get_yticklabels()] == ["b", "a", "unused"]

    ddenn.minimize(bowl, bounds, evaluations=5, out=tmp_path / "short.h5")
    text = prose(report(tmp_path / "short.h5").out)
    assert "has not converged" in text and "cannot tell which variables matter" in text
    assert "objective-importance" not in figures_of(tmp_path / "short.h5")


def test_a_variable_with_no_bounds_has_no_range_and_its_axis_spans_its_points(tmp_path, report):
    ddenn.minimize(lambda x: x @ x, x0=[1.0, 2.0], step=0.1, evaluations=40, out=tmp_path / "a.h5")
    assert "range" not in table(report(tmp_path).out, "best point")[0]
    axes = figures_of(tmp_path)["objective-variables"].draw().axes[0]
    assert np.ptp(axes.get_xlim()) < 2 * np.ptp(ddenn.evaluations(tmp_path / "a.h5").x0)
