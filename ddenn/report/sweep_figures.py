"""Results against a swept setting, with a line for each set of groups that differ in nothing else."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import binom, binomtest
from scipy.stats import t as student

from ddenn.report import plotting
from ddenn.report.groups import Group
from ddenn.report.labels import distinctions, shared_words, value_order
from ddenn.report.measures import Measure, median, statistics_of
from ddenn.report.plotting import COLOURS, DASHES, MARKERS, Plot, axis_title, chunks, pages
from ddenn.report.running_time import ERT, SOLVED, attempts
from ddenn.report.spelling import setting_word, spell, without_folders
from ddenn.report.sweeps import Sweep

_TIMES = " \N{MULTIPLICATION SIGN} "
_SHIFT = 0.06  # between lines, so that their intervals do not hide each other


def sweep_figures(sweep: Sweep) -> Iterator[Plot]:
    words = list(map(setting_word, sweep.settings))
    caption = (
        f"Results against {' and '.join(words)}, whose values are drawn evenly spaced. Points are means over runs, "
        "except for a median and the ERT (expected running time). Bars are 95% confidence intervals, and that of a "
        "mean or median is cut off at the lowest and the highest run."
    )
    name = f"{sweep.lines[0][0].family.name}-against-{'-'.join(words)}"
    return pages(name, caption, chunks(sweep.lines, len(COLOURS)), partial(_draw, sweep))


def _draw(sweep: Sweep, lines: Sequence[list[Group]]) -> Figure:
    groups = [group for line in lines for group in line]
    levels = sorted(set(map(sweep.level, groups)), key=lambda level: list(map(value_order, level)))
    place_of = {group: levels.index(sweep.level(group)) for group in groups}
    joined = not all(isinstance(level[0], str) for level in levels)  # words have no order for a line to follow

    names = [replace(line[0].name, words=shared_words([group.name for group in line])) for line in lines]
    title, labels = distinctions(names)
    shown = [measure for measure in groups[0].family.shown if any(len(measure.values(group)) for group in groups)]

    figure, all_axes = plotting.grid(len(shown), shape=0.85 if len(shown) > 3 else 0.72)
    handles = {}
    for axes, measure in zip(all_axes, shown, strict=True):
        for look, (label, line) in enumerate(zip(labels, lines, strict=True)):
            line = sorted(line, key=place_of.__getitem__)
            places = [place_of[group] + _SHIFT * (look - (len(lines) - 1) / 2) for group in line]
            handles[label] = _points(axes, places, line, measure, look, joined)
        plotting.name_levels(axes, [without_folders(_TIMES.join(map(spell, level))) for level in levels])
        _finish(axes, sweep, measure)

    if title:
        plotting.add_title(figure, title)
    if len(lines) > 1:
        plotting.figure_legend(figure, handles)
    return figure


def _finish(axes: Axes, sweep: Sweep, measure: Measure) -> None:
    y_title = f"median {measure.title}" if measure.by_median else axis_title(measure.title)
    axes.set(xlabel=_TIMES.join(map(setting_word, sweep.settings)), ylabel=y_title)
    axes.grid(axis="y", alpha=0.25)

    if not np.isfinite(axes.dataLim.y0):
        plotting.say_empty(axes, "no run was solved" if measure == ERT else "no finite value")
    elif measure.logarithmic:
        plotting.log_scale(axes)


def _points(axes: Axes, places: list[float], line: list[Group], measure: Measure, look: int, joined: bool) -> object:
    """Draws a line's points with their intervals. An interval with no upper end is an arrow."""
    middles, lows, highs = measure.scale(line[0]) * np.array([estimate(group, measure) for group in line]).T
    open_ended = np.isinf(highs) & np.isfinite(middles)
    axes.vlines(places, lows, np.where(open_ended, middles, highs), color=COLOURS[look], linewidth=0.8)
    for place, middle in zip(np.array(places)[open_ended], middles[open_ended], strict=True):
        arrow = {"arrowstyle": "<-", "color": COLOURS[look], "linewidth": 0.8, "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", (place, middle), (place, 1), textcoords=axes.get_xaxis_transform(), arrowprops=arrow)

    dashes = DASHES[look] if joined else "none"
    return axes.plot(places, middles, color=COLOURS[look], linestyle=dashes, marker=MARKERS[look], markersize=3)[0]


def estimate(group: Group, measure: Measure) -> tuple[float, float, float]:
    """Gives a group's figure, and the ends of its 95% interval."""
    sample = measure.values(group)
    runs = len(sample)
    if not runs:
        return np.nan, np.nan, np.nan

    if measure == ERT:
        tries = attempts(group)
        return tries.ert, *tries.interval()
    if measure == SOLVED:
        return sample.mean(), *binomtest(int(sample.sum()), runs).proportion_ci(method="wilson")
    if measure.by_median:
        outside = max(0, int(binom.ppf(0.025, runs, 0.5)) - 1)  # the number of runs under the true median is binomial
        ordered = np.sort(sample)
        return median(sample), ordered[outside], ordered[-1 - outside]

    mean, sd, least, most = statistics_of(sample)
    if not np.isfinite(sd):
        return mean, mean, mean
    reach = student.ppf(0.975, runs - 1) * sd / np.sqrt(runs)
    return mean, max(mean - reach, least), min(mean + reach, most)
