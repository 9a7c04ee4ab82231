"""Curves of groups of runs on a user's objective. Its values may be negative or infinite, and span many decades."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ddenn.functions.report.hypervolume import HYPERVOLUME_NOTE
from ddenn.functions.report.measures import has_one_objective, objective_name, sign_of
from ddenn.report import plotting
from ddenn.report.groups import Group, by_problem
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


def curve_figures(groups: Sequence[Group], x_axis: str) -> Iterator[Plot]:
    def figure(
        name: str, caption: str, some: Sequence[Group], title: str, line_of: Callable[[Group], Line]
    ) -> Iterator[Plot]:
        caption += average_caption(some, "median")
        return profiles(f"objective-{name}", caption, some, line_of, partial(_finish, title, x_axis))

    def best(group: Group) -> Line:
        return _median_line("error", x_axis, group, sign=sign_of(group))

    def gap(group: Group) -> Line:
        return _median_line("error", x_axis, group, floor=floors[group])

    fronted = [group for group in groups if np.any(group.trace.get("hypervolume", 0))]
    volume = partial(_median_line, "hypervolume", x_axis)
    yield from figure("hypervolume", HYPERVOLUME_NOTE, fronted, "hypervolume", volume)

    traced = [group for group in groups if group.trace and has_one_objective(group)]
    yield from figure("convergence", "The best value so far.", traced, "best {}", best)

    floors = _floors(traced)
    caption = "How far the best value so far is from the best that any run found on that objective."
    yield from figure("gap", caption, list(floors), "gap to the best found", gap)

    yield from solved_profiles("objective-solved", groups)


def _floors(groups: Sequence[Group]) -> dict[Group, float]:
    """Gives the lowest error found on a group's problem, where the gap to it says more than the error itself.

    A logarithmic axis shows how a search closes in only if the values close in on 0. The lowest value found can stand
    in for 0, but not for a few runs: one of them found it, and its gap would plunge however it was doing.
    """
    floors: dict[Group, float] = {}
    for rivals in by_problem(groups):
        least = min(np.nanmin(group.trace["error"]) for group in rivals)
        if np.isfinite(least) and least != 0 and all(len(group.finished) >= _FEWEST_FOR_A_GAP for group in rivals):
            floors |= dict.fromkeys(rivals, least)
    return floors


def _median_line(column: str, x_axis: str, group: Group, floor: float = 0, sign: int = 1) -> Line:
    x, values, unfinished = align(group, column, x_axis)
    values = sign * (values - floor)
    return Line(x, quantiles(values, 50)[0], band_of(values), unfinished, restarts=restarts_of(group, x_axis))


def _finish(title: str, x_axis: str, axes: Axes, groups: Sequence[Group]) -> dict[str, Any]:
    axes.set(xlabel="iteration", ylabel=plotting.literal(title.format(objective_name(groups[0])), 2))
    if x_axis == "evaluations":
        evaluations_axis(axes)

    low, high = axes.dataLim.intervaly
    if not np.isfinite(low):
        plotting.say_empty(axes, "no finite value")
    elif title == "hypervolume":
        axes.ticklabel_format(axis="y", useOffset=False)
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
