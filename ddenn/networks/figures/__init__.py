"""The report's figures of networks on labelled rows, with a module for each method."""

from collections.abc import Iterable, Sequence

from ddenn.networks.figures.cpso import cpso_figures
from ddenn.networks.figures.dde import dde_figures
from ddenn.report.groups import Group, Warn
from ddenn.report.plotting import Plot


def plots(groups: Sequence[Group], x_axis: str | None, warn: Warn) -> Iterable[Plot]:
    figures = dde_figures if groups[0].method == "dde" else cpso_figures
    return figures(groups, x_axis or "iteration")
