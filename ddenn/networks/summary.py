"""What a command prints when it has trained networks on labelled rows. The measures are those of the report."""

import numpy as np

from ddenn.engine.store.results import Results
from ddenn.networks.published import cpso_cell, dde_row, departures
from ddenn.networks.report.cpso import E_G, PAPERS_MEASURES, SATURATION, STRICT_ACCURACY, is_integer
from ddenn.networks.report.dde import GENERATIONS, STATISTICS, accuracies, cross_validated
from ddenn.report.cells import BLANK
from ddenn.report.groups import Group
from ddenn.report.labelled_rows import TEST_ACCURACY, TRAIN_ACCURACY
from ddenn.report.measures import Measure
from ddenn.report.running_time import SOLVED
from ddenn.report.summary import Lines, on_labelled_rows, wrapped

_STRICT_TRAIN_ACCURACY = Measure("train_strict_accuracy", "strict training accuracy %")
_in_columns = "{:>6}{:>7}{:>7}{:>6}".format


def summary_lines(results: Results, group: Group) -> Lines:
    if group.method == "dde":
        return on_labelled_rows(group, _dde_lines(group))
    return on_labelled_rows(group, _integer_lines(group) if is_integer(group) else _cpso_lines(group))


def _dde_lines(group: Group) -> Lines:
    own = accuracies(group)
    lines = [
        ("test accuracy %", _in_columns(*STATISTICS)),
        ("  these runs", _in_columns(*(own[name] for name in STATISTICS))),
    ]

    paper = dde_row(group.config, exact=False)
    if paper:
        figures = _in_columns(*(f"{figure:.1f}" for figure in paper))
        lines.append(("  the paper", f"{figures}   ({group.config['strategy']}, 1000 runs{_caveat(group)})"))
    if own["unseen"] != BLANK:
        lines.append(("unseen rows", f"{own['unseen']}% right, of the test rows that are not training rows"))
    lines += [(name, f"{value!r}, by cross-validation") for name, value in cross_validated(group).items()]

    solved, generations = SOLVED.statistics(group), GENERATIONS.statistics(group)
    return [
        *lines,
        ("training accuracy", f"{own['training']}%"),
        ("solved", f"{solved.mean:.1f}% of runs, with training error under {group.family.target(group):g}"),
        ("generations", f"{generations.mean:.1f} on average, {generations.max:.0f} at most"),
    ]


def _integer_lines(group: Group) -> Lines:
    config, facts = group.config, group.facts
    hidden = np.atleast_1d(group.model["network"]["hidden"])
    widths = "-".join(map(str, [facts["inputs"], *hidden, facts["classes"]]))
    weights = "ternary" if config["bits"] == "ternary" else f"{config['bits']}-bit"
    return [
        ("network", f"{widths}, with {config['activation']} units and {weights} weights"),
        ("accuracy", _on_both(group, TRAIN_ACCURACY, TEST_ACCURACY)),
        ("iterations", str(config["iterations"])),
    ]


def _cpso_lines(group: Group) -> Lines:
    lines = _error_lines(group)
    if group.facts["classes"]:
        lines.append(("accuracy", f"{_on_both(group, TRAIN_ACCURACY, TEST_ACCURACY)}, by the largest output"))
    strict = _on_both(group, _STRICT_TRAIN_ACCURACY, STRICT_ACCURACY)
    lines += wrapped("strict accuracy", f"{strict}, with every output within 0.2 of its target")

    meaning = "the share of hidden outputs that are 0"
    if group.facts.get("activation_is_bounded", group.config["activation"] != "relu"):
        meaning = "where 1 is all hidden outputs at their limits"
    lines.append(("saturation", f"{_mean(group, SATURATION, '.3f')}, {meaning}"))
    return [*lines, ("iterations", str(group.config["iterations"]))]


def _error_lines(group: Group) -> Lines:
    paper = cpso_cell(group.config, exact=False)
    width = 22 if len(group.finished) > 1 else 12

    lines = []
    for measure in PAPERS_MEASURES:
        text = _mean(group, measure, ".6g")
        if paper:
            mean, sd = getattr(paper, measure.column)
            text = f"{text:{width}}  the paper: {mean:g} +- {sd:g}{_caveat(group)}"
        lines.append((f"{measure.spoken} {measure.title}", text))

        if measure == E_G:
            constant = f"{group.facts['baseline_error']:.6g}, the training error of a network that ignores its inputs"
            lines.append(("constant output", constant))
    return lines


def _on_both(group: Group, train: Measure, test: Measure) -> str:
    return f"train {_mean(group, train, '.2f')}, test {_mean(group, test, '.2f')}"


def _mean(group: Group, measure: Measure, form: str) -> str:
    mean, sd, *_ = measure.statistics(group)
    text = f"{mean:{form}}%" if measure.in_percent else f"{mean:{form}}"
    return f"{text} +- {sd:{form}}" if len(group.finished) > 1 else text


def _caveat(group: Group) -> str:
    return ", with other settings" if departures(group.config) else ""
