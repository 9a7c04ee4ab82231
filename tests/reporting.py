"""Makes result files without a search, and reads a report's tables and figures back."""

import csv
import json
import re

import h5py
import numpy as np
import pytest

from ddenn.columns import stack
from ddenn.engine.config import with_defaults
from ddenn.engine.store.results import Results, serialise
from ddenn.optimisers.pso.settings import paper_settings
from ddenn.report.figures import Drawing, plots_of
from ddenn.report.reading import read_groups

AWKWARD = r"=<b>a|b</b> $x_$ 50% \input{y} [*]"
SCHEDULE = np.unique(np.concatenate([np.arange(21), np.geomspace(20, 5000, 60).round().astype(int)]))


def config_of(method, problem=None, **settings):
    """The paper's settings, but for those given."""
    problem = problem or {"dde": "monk1", "cpso": "mnist"}[method]
    config = with_defaults({"method": method, "problem": problem, "preset": "paper"}) | settings
    if method == "cpso":
        config |= paper_settings(config)
    return json.loads(json.dumps(config | settings))


def made_up_trace(method, run, last, level):
    """A run's trace up to iteration `last`. Its errors fall towards about `level`."""
    rng = np.random.default_rng([run, round(level * 1e6)])
    iteration = np.append(SCHEDULE[last > SCHEDULE], last)
    rows = len(iteration)
    error = level * rng.uniform(0.9, 1.1) + 0.3 / (1 + iteration)
    trace = {"run": np.full(rows, run), "iteration": iteration, "evaluations": 320 * (iteration + 1)}
    trace |= {"train_error": 0.9 * error, "test_error": error, "diversity": 40 * error}
    if method == "dde":
        return trace | {
            "island_errors": error[:, None] + rng.uniform(0, 0.1, (rows, 16)),
            "migrations": rng.binomial(np.diff(iteration, prepend=0)[:, None], 0.1, (rows, 16)),
        }
    for part in ("train", "test"):
        trace |= {f"{part}_accuracy": 1 - error, f"{part}_strict_accuracy": (1 - error) / 2}
    return trace | {"saturation": 0.9 - error, "histogram": rng.integers(0, 1000, (rows, 20))}


def made_up(method, runs=range(5), under_way=None, planned=None, level=0.1, digest=None, **settings):
    """Results in which `runs` have finished, and `under_way` maps other runs to the iteration that they reached."""
    config = config_of(method, **settings)
    lasts = {run: config["iterations"] if method == "cpso" else 30 + 37 * run % 4970 for run in runs}
    traces = {run: made_up_trace(method, run, last, level) for run, last in (lasts | (under_way or {})).items()}
    rows = []
    for run in runs:
        row = {name: column[-1:] for name, column in traces[run].items() if column.ndim == 1}
        row |= {"iterations": row.pop("iteration"), "weights": np.full((1, 36), run)}
        if method == "dde":
            row |= {"train_accuracy": 1 - row["train_error"], "test_accuracy": 1 - row["test_error"]}
            row |= {"unseen_accuracy": 1 - 1.2 * row["test_error"], "solved": np.array([run % 2], np.uint8)}
        rows.append(row)
    facts = {"train_rows": config["train_rows"] or 124, "test_rows": 432, "test_origin": "given"}
    facts |= {"majority_accuracy": 0.5}
    facts |= {"baseline_error": 0.0576, "histogram_range": [0, 1]} if method == "cpso" else {"penalty": 0, "margin": 0}
    return Results(
        config,
        digest or f"{config['problem']}-{config['train_rows']}",
        planned or max(traces, default=0) + 1,
        {},
        facts,
        {"network": {}, "encoder": {}},
        runs=stack(rows),
        trace=stack([traces[run] for run in sorted(traces)]),
    )


def save(folder, *all_results):
    folder.mkdir(parents=True, exist_ok=True)
    start = len(list(folder.glob("*.h5")))
    paths = [folder / f"{start + index:02}.h5" for index in range(len(all_results))]
    for path, results in zip(paths, all_results, strict=True):
        path.write_bytes(serialise(results, folder))
    return paths


def groups_of(folder, *all_results):
    save(folder, *all_results)
    return read_groups([folder], pytest.fail)


def table(text, title):
    """The rows of the terminal table whose title contains `title`, each by its column names."""
    [block] = [block for block in text.split("\n\n\n") if title in block.splitlines()[0]]
    parts = []
    for lines in map(str.splitlines, block.split("\n\n")[1:]):  # a wide table has several parts
        if len(lines) > 1 and lines[1].startswith("---"):
            header, _, *rows = (re.split(r" {2,}", line.strip()) for line in lines)
            parts.append([dict(zip(header, row, strict=True)) for row in rows])
    return [{name: cell for part in row for name, cell in part.items()} for row in zip(*parts, strict=True)]


def prose(text):
    """With the breaks of long lines undone."""
    return " ".join(text.split())


def csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def legend_of(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def drawn(groups, name, **options):
    [plot] = [plot for plot in plots_of(groups, Drawing(**options), pytest.fail) if plot.name == name]
    return plot.draw()


def columns(path):
    with h5py.File(path) as file:
        return {name: column[()] for name, column in file["runs"].items()}
