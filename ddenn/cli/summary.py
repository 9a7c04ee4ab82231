"""What a training command prints when it has finished."""

from pathlib import Path

import numpy as np

from ddenn.cli.circuit_summary import circuit_lines
from ddenn.cli.objective_summary import WIDTH, objective_lines, wrapped
from ddenn.columns import Columns, take
from ddenn.engine.store.results import Results
from ddenn.networks.published import cpso_cell, dde_row, departures

Lines = list[tuple[str, str]]
_CPSO_MEASURES = {"train_error": "training error E_T", "test_error": "test error E_G", "diversity": "diversity D_S"}


def summarise(results: Results, wanted: int, path: Path) -> str:
    """Of the first `wanted` runs, since the file may hold more."""
    config, effort = results.config, results.effort
    runs = take(results.runs, results.runs["run"] < wanted)
    rate = effort["evaluations"] / effort["seconds"]
    lines = [
        *(objective_lines if "kind" in config else _rows_lines)(results, runs),
        ("speed", f"{rate:{',.0f' if rate >= 10 else '.2g'}} evaluations a second, {effort['seconds']:.1f} s"),
        ("results", str(path)),
    ]
    width = max(len(name) for name, _ in lines) + 2
    method = "the default search" if config.get("hybrid") else config["method"]
    preset = f", preset {config['preset']}" * (method in ("dde", "cpso"))
    title = f"{method} on {config['problem']}{preset}: {wanted} run{'s' * (wanted > 1)}"
    return "\n".join([title, *(f"  {name:{width}}{text}".rstrip() for name, text in lines)])


def _rows_lines(results: Results, runs: Columns) -> Lines:
    facts, method = results.facts, results.config["method"]
    if method == "circuit":
        lines = circuit_lines(results, runs)
    else:
        lines = (_dde_lines if method == "dde" else _cpso_lines)(results, runs)
    return [
        ("training rows", f"{facts['train_rows']:,}, with {facts['inputs']} inputs"),
        ("test rows", f"{facts['test_rows']:,} ({facts['test_origin']})"),
        *lines,
        *_majority(results),
        *_recalls(results, runs),
    ]


def _recalls(results: Results, runs: Columns) -> Lines:
    """The share of each class's test rows that is named rightly, over all runs."""
    if "test_confusion" not in runs or not results.facts["classes"]:
        return []
    counts, names = runs["test_confusion"].sum(axis=0), results.model["encoder"]["classes"]
    recalls = [
        f"{name if name.isprintable() else ascii(name)}: "
        + (f"{100 * row[own] / row.sum():.1f}%" if row.sum() else "no test rows")
        for own, (name, row) in enumerate(zip(names, counts, strict=True))
    ]
    count = max(1, WIDTH // (max(map(len, recalls)) + 2))
    lines = [", ".join(recalls[first : first + count]) for first in range(0, len(recalls), count)]
    return [("recall by class" * (not number), line) for number, line in enumerate(lines)]


def _sd(values: np.ndarray) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else 0.0


def _majority(results: Results) -> Lines:
    if "majority_accuracy" not in results.facts or results.config.get("false_alarms") is not None:
        return []
    return [("majority class", f"{100 * results.facts['majority_accuracy']:.1f}% of the test rows, as a baseline")]


def _paper_caveat(results: Results) -> str:
    return ", with other settings" if departures(results.config) else ""


def _dde_lines(results: Results, runs: Columns) -> Lines:
    config, accuracy = results.config, 100 * runs["test_accuracy"]
    figures = "{:6.1f}{:7.1f}{:7.1f}{:6.1f}".format
    lines = [
        ("test accuracy %", "   min    max   mean    sd"),
        ("  these runs", figures(accuracy.min(), accuracy.max(), accuracy.mean(), _sd(accuracy))),
    ]
    if paper := dde_row(config, exact=False):
        lines.append(("  the paper", f"{figures(*paper)}   ({config['strategy']}, 1000 runs{_paper_caveat(results)})"))
    unseen = runs["unseen_accuracy"]
    if np.isfinite(unseen).all() and not np.array_equal(unseen, runs["test_accuracy"]):
        lines.append(("unseen rows", f"{100 * unseen.mean():.1f}% right, of the test rows that are not training rows"))
    lines += [
        (name, f"{results.facts[name]!r}, by cross-validation")
        for name in ("penalty", "margin")
        if config[name] == "auto"
    ]
    return [
        *lines,
        ("training accuracy", f"{100 * runs['train_accuracy'].mean():.1f}%"),
        (
            "solved",
            f"{100 * runs['solved'].mean():.1f}% of runs, with training error under {config['stop_error'] or 0.01:g}",
        ),
        ("generations", f"{runs['iterations'].mean():.1f} on average, {runs['iterations'].max()} at most"),
    ]


def _cpso_lines(results: Results, runs: Columns) -> Lines:
    def spread(name: str, factor: float = 1, form: str = ".6g", unit: str = "") -> str:
        values = factor * runs[name]
        return f"{values.mean():{form}}{unit}" + (f" +- {_sd(values):{form}}" if len(values) > 1 else "")

    def percent(measure: str) -> str:
        return ", ".join(f"{rows} {spread(f'{rows}_{measure}', 100, '.2f', '%')}" for rows in ("train", "test"))

    paper, lines = cpso_cell(results.config, exact=False), []
    for name, title in _CPSO_MEASURES.items():
        beside = "the paper: {:g} +- {:g}".format(*getattr(paper, name)) + _paper_caveat(results) if paper else ""
        lines.append((title, f"{spread(name):{22 if len(runs['run']) > 1 else 12}}  {beside}"))
    lines.insert(
        2,
        (
            "constant output",
            f"{results.facts['baseline_error']:.6g}, the training error of a network that ignores its inputs",
        ),
    )
    if results.facts["classes"]:
        lines.append(("accuracy", percent("accuracy") + ", by the largest output"))
    relu = results.config["activation"] == "relu"
    saturation = (
        ", the share of hidden outputs that are 0" if relu else ", where 1 is all hidden outputs at their limits"
    )
    return [
        *lines,
        *wrapped("strict accuracy", percent("strict_accuracy") + ", with every output within 0.2 of its target"),
        ("saturation", spread("saturation", form=".3f") + saturation),
        ("iterations", str(results.config["iterations"])),
    ]
