"""Results against a swept setting, with a line for each set of groups that differ in nothing else."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import t as student

from ddenn.errors import InputError
from ddenn.options import nearest, options_of
from ddenn.report import plotting
from ddenn.report.groups import Group, partition, settings_key
from ddenn.report.labels import distinctions, shared_words, spell, value_order
from ddenn.report.measures import SHOWN, Measure, summarise, values
from ddenn.report.plotting import COLOURS, DASHES, MARKERS, Plot, axis_title, chunks, literal, numbered
from ddenn.settings import METHODS

_DATA_SETTINGS = ("train_rows", "image_size", "validation", "holdout", "levels")


def _series(groups: Sequence[Group], setting: str, fewest: int) -> list[list[Group]]:
    def rest(group: Group) -> object:
        return settings_key(group.config, setting), None if setting in _DATA_SETTINGS else group.data_digest

    lines = partition([group for group in groups if group.runs and setting in group.config], rest)
    return [line for line in lines if len({group.config[setting] for group in line}) >= fewest]


def swept_settings(groups: Sequence[Group], asked: Sequence[str]) -> dict[str, int]:
    """The settings to plot against, each with the fewest values that make a line: those `asked` for, or any sweep."""
    known = [*options_of(*METHODS.values()), *_DATA_SETTINGS]
    if not asked:
        return {setting: 3 for setting in known if setting != "seed"}
    settings = dict.fromkeys((word.replace("-", "_") for word in asked), 2)
    for setting in settings:
        if setting not in known:
            raise InputError(f"--against: unknown setting {setting!r}; did you mean {nearest(setting, known)!r}?")
        if not _series(groups, setting, 2):
            raise InputError(f"--against: no two groups with finished runs differ in {setting} alone")
    return settings


def sweep_figures(groups: Sequence[Group], settings: dict[str, int]) -> Iterator[Plot]:
    """`groups` are of one method."""
    for setting, fewest in settings.items():
        word = setting.replace("_", "-")
        caption = f"Results against {word}: means over runs, with 95% confidence intervals. Values are evenly spaced."
        for page, lines in enumerate(chunks(_series(groups, setting, fewest), len(COLOURS))):
            yield Plot(numbered(f"{groups[0].method}-against-{word}", page), caption, _sweep(lines, setting))


def _sweep(lines: Sequence[list[Group]], setting: str) -> Figure:
    levels = sorted({group.config[setting] for line in lines for group in line}, key=value_order)
    ticks = [literal(spell(level)) for level in levels]
    ordered = not all(isinstance(level, str) for level in levels)
    names = [replace(line[0].name, words=shared_words([group.name for group in line])) for line in lines]
    title, labels = distinctions(names)
    shown = SHOWN[lines[0][0].method]
    figure, all_axes = plotting.grid(len(shown))
    handles = {}
    for axes, measure in zip(all_axes, shown, strict=True):
        for look, (label, line) in enumerate(zip(labels, lines, strict=True)):
            line = sorted(line, key=lambda group: value_order(group.config[setting]))
            # A small shift keeps the lines' intervals from hiding each other.
            places = [levels.index(group.config[setting]) + 0.06 * (look - (len(lines) - 1) / 2) for group in line]
            handles[label] = _points(axes, places, line, measure, look, ordered)
        slant = 30 if len(ticks) * (max(map(len, ticks)) + 1) > 44 else 0
        axes.set_xticks(range(len(levels)), ticks, rotation=slant)
        axes.set(xlabel=setting.replace("_", "-"), ylabel=axis_title(measure.title), xlim=(-0.5, len(levels) - 0.5))
        axes.grid(axis="y", alpha=0.25)
        if not np.isfinite(axes.dataLim.y0):
            axes.set_yticks([])
            axes.text(0.5, 0.5, "no run has a value", transform=axes.transAxes, ha="center")
        elif measure.logarithmic:
            plotting.log_scale(axes)
    figure.suptitle(literal(title, 120))
    if len(lines) > 1:
        plotting.figure_legend(figure, handles)
    return figure


def _points(axes: Axes, places: list[float], line: list[Group], measure: Measure, look: int, joined: bool) -> object:
    means, lows, highs = np.array([_interval(values(group, measure) * measure.scale) for group in line]).T
    axes.vlines(places, lows, highs, color=COLOURS[look], linewidth=1)
    dashes = DASHES[look] if joined else "none"
    return axes.plot(places, means, color=COLOURS[look], linestyle=dashes, marker=MARKERS[look], markersize=4.5)[0]


def _interval(sample: np.ndarray) -> tuple[float, float, float]:
    """The mean and its 95% interval by Student's t, kept within the values that occurred."""
    mean, sd, least, most = summarise(sample)
    if not np.isfinite(sd):
        return mean, mean, mean
    reach = student.ppf(0.975, len(sample) - 1) * sd / np.sqrt(len(sample))
    return mean, max(mean - reach, least), min(mean + reach, most)
