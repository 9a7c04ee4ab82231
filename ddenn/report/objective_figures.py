"""Figures of runs on a user's objective. Its values may be negative or infinite, and span many powers of ten."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from ddenn.report import plotting
from ddenn.report.groups import Group, partition
from ddenn.report.hypervolume import HYPERVOLUME_NOTE
from ddenn.report.measures import quantiles
from ddenn.report.plotting import Plot
from ddenn.report.profiles import (
    Line,
    align,
    average_caption,
    band_of,
    evaluations_axis,
    profiles,
    restarts_of,
    solved_profiles,
)

_FEWEST_FOR_A_GAP = 3  # runs, so that the median is not the best of them
_WIDE = 20  # times the depth of a negative minimum, past which the first values need a logarithmic axis
_FLAT = 1e-4  # the least share of its value that a close-up spans, so that rounding is not magnified
_LATE = 0.25  # the share of a search that its close-up leaves out


def objective_figures(groups: Sequence[Group], x_axis: str = "evaluations") -> Iterator[Plot]:
    def figure(
        name: str, caption: str, some: Sequence[Group], title: str, line_of: Callable[[Group], Line]
    ) -> Iterator[Plot]:
        finish = _finish_late if name == "late" else _finish
        caption += average_caption(some, "median")
        return profiles(f"objective-{name}", caption, some, line_of, partial(finish, title, x_axis))

    def best(group: Group) -> Line:
        return _median_line("error", x_axis, group, sign=group.sign)

    def gap(group: Group) -> Line:
        return _median_line("error", x_axis, group, floors[group])

    fronted = [group for group in groups if np.any(group.trace.get("hypervolume", 0))]
    line_of = partial(_median_line, "hypervolume", x_axis)
    yield from figure("hypervolume", HYPERVOLUME_NOTE, fronted, "hypervolume", line_of)
    recorded = [group for group in groups if group.trace and group.objectives == 1]
    yield from figure("convergence", "The best value so far.", recorded, "best {}", best)

    # A logarithmic axis shows how a search closes in only if the values close in on 0. The lowest value found can
    # stand in for 0, but not for a few runs: one of them found it, and its gap would plunge however it was doing.
    floors: dict[Group, float] = {}
    few = []
    for rivals in partition(recorded, lambda group: group.data):
        least = min(np.nanmin(group.trace["error"]) for group in rivals)
        if not np.isfinite(least) or least == 0:
            continue
        if all(len(group.finished) >= _FEWEST_FOR_A_GAP for group in rivals):
            floors |= dict.fromkeys(rivals, least)
        else:
            few += rivals
    caption = "The best value in the last three quarters of the search. A line that is still moving has not converged."
    yield from figure("late", caption, few, "best {}", lambda group: _late(best(group)))
    caption = "How far the best value so far is from the best that any run found on that objective."
    yield from figure("gap", caption, list(floors), "gap to the best found", gap)

    yield from solved_profiles("objective-solved", groups)
    varied = [group for group in groups if np.any(group.trace.get("diversity", 0) > 0)]
    caption = "How widely the search's points are spread."
    yield from figure("diversity", caption, varied, "diversity", partial(_median_line, "diversity", x_axis))


def _median_line(column: str, x_axis: str, group: Group, floor: float = 0, sign: int = 1) -> Line:
    x, values, unfinished = align(group, column, x_axis)
    values = sign * (values - floor)
    return Line(x, quantiles(values, 50)[0], band_of(values), unfinished, restarts=restarts_of(group, x_axis))


def _late(line: Line) -> Line:
    late = line.x >= _LATE * line.x[-1]
    band, restarts = (None if column is None else column[..., late] for column in (line.band, line.restarts))
    return line._replace(x=line.x[late], y=line.y[late], band=band, restarts=restarts)


def _finish_late(title: str, x_axis: str, axes: Axes, groups: Sequence[Group]) -> dict[str, Any]:
    axes.set(xlabel=x_axis, ylabel=plotting.literal(title.format(groups[0].objective_name), 2))
    axes.xaxis.set_major_locator(plotting.few_ticks(axes, integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.ticklabel_format(axis="y", useOffset=False)
    low, high = axes.dataLim.intervaly
    if 0 <= high - low < (least := _FLAT * abs(low)):
        axes.set_ylim(low - least / 2, high + least / 2)
    plotting.log_scale(axes)
    return {}


def _finish(title: str, x_axis: str, axes: Axes, groups: Sequence[Group]) -> dict[str, Any]:
    axes.set(xlabel="iteration", ylabel=plotting.literal(title.format(groups[0].objective_name), 2))
    if x_axis == "evaluations":
        evaluations_axis(axes)
    low, high = axes.dataLim.intervaly
    if not np.isfinite(low):
        plotting.say_empty(axes, "no finite value")
    elif title == "hypervolume":
        axes.set_ylim(bottom=0)
    elif low < 0 and high > -_WIDE * low:  # the first points would press all later ones into a flat line
        axes.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(-low)))
        axes.set_ylim(1.2 * low, 1.5 * high)
    elif low == 0 and high > 0:  # logarithmic but for a short stretch down to 0
        axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(max(axes.dataLim.minposy, high * 1e-30))))
        axes.set_ylim(0, 2 * high)
        axes.yaxis.get_major_locator().set_params(numticks=7)  # type: ignore[call-arg]
    else:
        plotting.log_scale(axes)
    return {}
