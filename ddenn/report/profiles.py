"""Figures with a line for each group, in a panel for each problem."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator

from ddenn.columns import take
from ddenn.report import plotting
from ddenn.report.groups import Group, partition
from ddenn.report.labels import distinctions, variants_of
from ddenn.report.measures import quantiles
from ddenn.report.plotting import BAND_PERCENTILES, COLOURS, DASHES, MARKERS, MOST_PANELS, Plot, chunks, pages
from ddenn.report.running_time import attempts

# Labels and scales a panel, and returns the legend entries of anything that it adds.
Finish = Callable[[Axes, Sequence[Group]], dict[str, Any]]
_DECADES_FOR_FEW_TICKS = 2.5


class Line(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    band: np.ndarray | None = None  # its lower and upper edge
    unfinished: bool = False
    steps: bool = False
    marked: bool = False
    restarts: np.ndarray | None = None  # true at the points where the search had just begun anew


class Panel(NamedTuple):
    title: str
    groups: Sequence[Group]
    labels: list[str]  # one that is empty has no place in the legend


class Curves(NamedTuple):
    x: np.ndarray  # (T,): iterations or evaluations
    values: np.ndarray  # (runs, T, ...)
    unfinished: bool  # runs under way are among them, so the curves are cut short


def align(group: Group, column: str, x_axis: str = "iteration") -> Curves:
    """Lines up a group's traces, so that every point of a curve averages the same runs.

    A finished run keeps its last value. Nothing is assumed about the future of a run under way. Where runs may stop
    early, those that have finished are the lucky ones. So runs under way count too, and the curves end where the least
    advanced of them stands. Otherwise the finished runs, if there are any, are a fair sample.
    """
    trace = {name: group.trace[name] for name in ("run", x_axis, column)}
    of_finished = np.isin(trace["run"], group.finished)
    if of_finished.any() and not group.may_stop_early:
        trace = take(trace, of_finished)

    runs, starts, lengths = np.unique(trace["run"], return_index=True, return_counts=True)
    x = trace[x_axis].astype(np.int64)
    reached = x[starts + lengths - 1]
    under_way = np.flatnonzero(~np.isin(runs, group.finished))

    # All runs are recorded on one schedule, so one run's points serve for all.
    guide = under_way[reached[under_way].argmin()] if len(under_way) else reached.argmax()
    grid = x[starts[guide] : starts[guide] + lengths[guide]]
    grid = grid[grid >= min(x[starts].max(), grid[-1])]

    ends = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
    latest = [start + np.maximum(np.searchsorted(x[start:end], grid, side="right") - 1, 0) for start, end in ends]
    return Curves(grid, trace[column][np.array(latest)], bool(len(under_way)))


def profiles(
    name: str,
    caption: str,
    groups: Sequence[Group],
    line_of: Callable[[Group], Line],
    finish: Finish,
    facet: str | None = None,
) -> Iterator[Plot]:
    """Makes a figure with a panel for each problem and, in a grid, for each value of the setting `facet`."""
    return pages(name, caption, _paged(_panels(groups, facet)), partial(_draw, line_of, finish))


def average_caption(groups: Sequence[Group], average: str) -> str:
    """Gives the sentences that explain lines and bands. One run has no band."""
    if all(len(group.finished) + len(group.under_way) <= 1 for group in groups):
        return ""

    caption = f" Lines are {average}s over runs; bands span percentiles {BAND_PERCENTILES[0]} to {BAND_PERCENTILES[1]}."
    if any(group.may_stop_early for group in groups):
        caption += " A run that has stopped keeps its last value."
    return caption


def band_of(values: np.ndarray) -> np.ndarray | None:
    return quantiles(values, *BAND_PERCENTILES) if len(values) > 1 else None


def restarts_of(group: Group, x_axis: str) -> np.ndarray | None:
    """Tells, for each point of the group's curves, whether the median run had restarted since the point before."""
    if "restarts" in group.trace:
        counts = align(group, "restarts", x_axis).values
    elif group.config.get("restart") and "island_errors" in group.trace:
        # Islands keep no count, but an island's best gets worse only when the island is drawn anew.
        errors = align(group, "island_errors", x_axis).values
        worse = errors[:, 1:] > errors[:, :-1]
        counts = np.pad(worse.sum(axis=2).cumsum(axis=1), ((0, 0), (1, 0)))
    else:
        return None

    middle = np.percentile(counts, 50, axis=0, method="higher")
    return np.diff(middle, prepend=middle[0]) > 0


def mean_profiles(
    name: str, caption: str, groups: Sequence[Group], column: str, x_axis: str, finish: Finish, facet: str | None
) -> Iterator[Plot]:
    def line_of(group: Group) -> Line:
        x, values, unfinished = align(group, column, x_axis)
        values = values.astype(np.float64)
        with np.errstate(all="ignore"):  # a swarm may diverge to infinity, where its line ends
            return Line(x, values.mean(axis=0), band_of(values), unfinished, restarts=restarts_of(group, x_axis))

    recorded = [group for group in groups if column in group.trace]
    return profiles(name, caption + average_caption(recorded, "mean"), recorded, line_of, finish, facet)


def solved_profiles(name: str, groups: Sequence[Group], facet: str | None = None) -> Iterator[Plot]:
    def line_of(group: Group) -> Line:
        evaluations, solved = attempts(group)
        start = group.trace["evaluations"].min() if group.trace else evaluations.min()
        x = np.concatenate([[start], np.sort(evaluations[solved]), [evaluations.max()]])
        counts = np.append(np.arange(solved.sum() + 1), solved.sum())
        return Line(x, counts / len(solved), unfinished=len(solved) < group.planned_runs, steps=True)

    def finish(axes: Axes, _groups: Sequence[Group]) -> dict[str, Any]:
        evaluations_axis(axes)
        axes.set(ylabel="runs solved", ylim=(-0.03, 1.03))
        axes.yaxis.set_major_formatter(plotting.percent)
        return {}

    caption = "The share of finished runs that were solved within each number of evaluations."
    timed = [group for group in groups if len(attempts(group).solved) > 1]
    shown = timed if any(attempts(group).solved.any() for group in timed) else []
    return profiles(name, caption, shown, line_of, finish, facet)


def evaluations_axis(axes: Axes) -> None:
    """Makes the x axis a logarithmic one of evaluations, which ends where the longest search did."""
    axes.set(xscale="log", xlabel="evaluations")
    low, high = axes.dataLim.intervalx
    if high > low > 0:
        axes.set_xlim(low, high)
        if high < 10 * low:
            axes.xaxis.set_major_locator(plotting.few_ticks(axes, integer=True))
        else:
            close = high < 10**_DECADES_FOR_FEW_TICKS * low
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if close else (1,), numticks=6))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.minorticks_off()


def _panels(groups: Sequence[Group], facet: str | None) -> list[Panel]:
    panels = []
    for rivals in partition(groups, lambda group: group.data):
        panels += [_panel(some) for part in _facets(rivals, facet) for some in chunks(part, len(COLOURS))]

    for namesakes in partition(range(len(panels)), lambda place: panels[place].title):
        for count, place in enumerate(namesakes, 1):
            if len(namesakes) > 1:
                panels[place] = panels[place]._replace(title=f"{panels[place].title}, part {count} of {len(namesakes)}")
    return panels


def _facets(rivals: list[Group], facet: str | None) -> list[list[Group]]:
    """Parts a grid of groups by `facet`. If they have more lines than there are colours, any setting will do."""

    def by(setting: str) -> list[list[Group]]:
        parts = partition(rivals, lambda group: group.config.get(setting))
        return parts if all(len(part) > 1 for part in parts) else [rivals]

    parts = by(facet) if facet else [rivals]
    fitting = [own for own in (parts, *map(by, rivals[0].name.words)) if max(map(len, own)) <= len(COLOURS)]
    return parts if not fitting or fitting[0] is parts else min(fitting, key=len)


def _panel(groups: Sequence[Group]) -> Panel:
    title, labels = distinctions([group.name for group in groups])
    if len({group.name.preset for group in groups}) > 1:  # so that a preset has one colour on all problems
        labels = list(variants_of([groups]).values())
    return Panel(title, groups, labels if len(groups) > 1 else [""])


def _paged(panels: list[Panel]) -> Iterator[Sequence[Panel]]:
    """Puts panels on one page for as long as one legend, with a colour for each label, can serve them all."""
    start = 0
    labels: set[str] = set()
    for end, panel in enumerate(panels):
        labels.update(panel.labels)
        if len(labels) > len(COLOURS):
            yield from chunks(panels[start:end], MOST_PANELS)
            start = end
            labels = set(panel.labels)
    yield from chunks(panels[start:], MOST_PANELS)


def _draw(line_of: Callable[[Group], Line], finish: Finish, panels: Sequence[Panel]) -> Figure:
    figure, all_axes = plotting.grid(len(panels))
    labels = list(dict.fromkeys(label for panel in panels for label in panel.labels if label))
    # A line with no label takes the last colour, black, where the legend gives the first to another.
    looks = {label: look for look, label in enumerate(labels)} | {"": -1 if labels else 0}

    entries: dict[str, Any] = {}
    restarted = False
    for axes, panel in zip(all_axes, panels, strict=True):
        for group, label in zip(panel.groups, panel.labels, strict=True):
            line, look = line_of(group), looks[label]
            entries[f"{label} (unfinished)".strip() if line.unfinished else label] = _plot(axes, line, look)
            if line.restarts is not None and line.restarts.any():
                restarted = True
                axes.plot(line.x[line.restarts], line.y[line.restarts], color=COLOURS[look], **plotting.RESTART)
        axes.grid(alpha=0.25)

    entries |= _finish_panels(all_axes, panels, finish)
    plotting.label_panels(all_axes, [panel.title for panel in panels])

    entries.pop("", None)
    if restarted:
        entries["restart"] = Line2D([], [], color="0.3", **plotting.RESTART)
    if entries:
        plotting.figure_legend(figure, entries)
    return figure


def _finish_panels(all_axes: list[Axes], panels: Sequence[Panel], finish: Finish) -> dict[str, Any]:
    """Finishes each panel. Those on the same data are there to be compared, so they span the same values."""
    entries: dict[str, Any] = {}
    for alike in partition(zip(all_axes, panels, strict=True), lambda pair: pair[1].groups[0].data):
        corners = [corner for axes, _ in alike for corner in axes.dataLim.get_points()]
        for axes, panel in alike:
            axes.update_datalim(corners)
            axes.set_xmargin(0)  # so that an axis ends at the budget
            axes.autoscale()
            entries |= finish(axes, panel.groups)
    return entries


def _plot(axes: Axes, line: Line, look: int) -> Any:
    axes.update_datalim([(line.x[0], 0), (line.x[-1], 0)], updatey=False)  # also where no value is finite
    if line.band is not None:
        axes.fill_between(line.x, line.band[0], line.band[1], color=COLOURS[look], alpha=0.16, linewidth=0)
    looks: dict[str, Any] = {"color": COLOURS[look], "linestyle": DASHES[max(look, 0)], "markersize": 3}
    looks["marker"] = MARKERS[look] if line.marked or len(line.x) == 1 else ""
    return axes.plot(line.x, line.y, drawstyle="steps-post" if line.steps else "default", **looks)[0]
