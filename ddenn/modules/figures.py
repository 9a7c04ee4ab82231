"""The report's figures of trained modules: the course of each loss and accuracy that was measured."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ddenn.modules.report import ModuleFamily
from ddenn.report.groups import Group, Warn
from ddenn.report.measures import Measure
from ddenn.report.plotting import Plot
from ddenn.report.profiles import mean_profiles


def plots(groups: Sequence[Group], x_axis: str | None, warn: Warn) -> Iterator[Plot]:
    x_axis = x_axis or "iteration"
    for measure in ModuleFamily.shown:
        name = f"train-{measure.name.replace(' ', '-')}"
        caption = (
            f"{measure.name.capitalize()} of the averaged weights. All points but the last are of a sample of rows."
        )
        yield from mean_profiles(name, caption, groups, measure.column, x_axis, partial(_finish, measure, x_axis), None)


def _finish(measure: Measure, x_axis: str, axes: Axes, groups: Sequence[Group]) -> dict[str, Any]:
    axes.set(xlabel="iteration" if x_axis == "iteration" else "passes of a row", ylabel=measure.name)
    if measure.in_percent:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return {}
