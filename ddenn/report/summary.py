"""The summary that a command prints when it has finished: lines of a title and a text, which a subject provides."""

import textwrap
from pathlib import Path
from typing import Protocol

import numpy as np

from ddenn.columns import take
from ddenn.engine.store.results import Results
from ddenn.report.cells import TextTable
from ddenn.report.confusion import class_names, confusion_matrices, recall_shares
from ddenn.report.families import family_of
from ddenn.report.groups import Group
from ddenn.report.spelling import counted
from ddenn.subjects import module_of, subject_of

Lines = list[tuple[str, str]]
_TEXT_WIDTH = 78
_METHODS_WITH_PRESETS = ("dde", "cpso")
# On a user's problem the method may have followed from a setting, so the title spells it out.
_SEARCHES = {"auto": "the default search", "dde": "differential evolution (dde)", "cpso": "particle swarms (cpso)"}


class SummaryRole(Protocol):
    """A subject's module `summary`. It does not import matplotlib, pandas or scipy.stats, which are slow to load."""

    def summary_lines(self, results: Results, group: Group) -> Lines:
        """States the results of `group`, whose runs are the first rows of the file's /runs."""


def summarise(results: Results, wanted: int, path: Path) -> str:
    """Sums up the first `wanted` runs. The file may hold more."""
    config, effort = results.config, results.effort
    runs = take(results.runs, results.runs["run"] < wanted)
    group = Group(family_of(config), config, results.data_digest, results.facts, results.model, wanted, runs)

    subject: SummaryRole = module_of(subject_of(config), "summary")
    lines = subject.summary_lines(results, group)

    rate = effort["evaluations"] / effort["seconds"]
    lines.append(("speed", f"{rate:{',.0f' if rate >= 10 else '.2g'}} evaluations a second, {effort['seconds']:.1f} s"))
    lines.append(("results", str(path)))

    width = max(len(name) for name, _ in lines) + 2
    return "\n".join([_title(group), *(f"  {name:{width}}{text}".rstrip() for name, text in lines)])


def _title(group: Group) -> str:
    config = group.config
    method = group.method
    preset = f", preset {config['preset']}" if method in _METHODS_WITH_PRESETS else ""
    if "kind" in config:
        method = _SEARCHES.get(method, method)
    return f"{method} on {config['problem']}{preset}: {counted(group.planned_runs, 'run')}"


def titled(title: str, texts: list[str]) -> Lines:
    """Gives the first of several lines a title."""
    return [("" if place else title, text) for place, text in enumerate(texts)]


def wrapped(title: str, text: str) -> Lines:
    """Breaks a long text into lines. With no title to show where it begins, its further lines are indented."""
    indent = "" if title else "    "
    texts = textwrap.wrap(text, _TEXT_WIDTH, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False)
    return titled(title, texts)


def tabulated(table: TextTable, title: str, prefix: str = "") -> Lines:
    """Lays out one of the report's tables under `title`. A row's title is its first cell, after `prefix`."""
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]

    titles = [title, *(f"  {prefix}{row[0]}" for row in table.rows)]
    texts = ["".join(map(str.rjust, row[1:], widths[1:])) for row in rows]
    return list(zip(titles, texts, strict=True))


def on_labelled_rows(group: Group, own: Lines) -> Lines:
    """Puts a model's `own` lines between the sizes of the data and the figures that every classifier has."""
    facts = group.facts
    lines = [
        ("training rows", f"{facts['train_rows']:,}, with {facts['inputs']} inputs"),
        ("test rows", f"{facts['test_rows']:,} ({facts['test_origin']})"),
        *own,
    ]
    if "majority_accuracy" in facts and group.config.get("false_alarms") is None:
        lines.append(("majority class", f"{facts['majority_accuracy']:.1%} of the test rows, as a baseline"))
    for _, counts in confusion_matrices([group]):
        lines += titled("recall by class", _recalls(group, counts))
    return lines


def _recalls(group: Group, counts: np.ndarray) -> list[str]:
    """Lists the share of each class's test rows that is named rightly, over all runs."""
    shares = recall_shares(counts).diagonal()
    recalls = [
        f"{name}: {'no test rows' if np.isnan(share) else format(share, '.1%')}"
        for name, share in zip(class_names(group, len(counts)), shares, strict=True)
    ]
    on_a_line = max(1, _TEXT_WIDTH // (max(map(len, recalls)) + 2))
    return [", ".join(recalls[first : first + on_a_line]) for first in range(0, len(recalls), on_a_line)]
