"""Draws every figure that the groups allow, one at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import matplotlib.style

from ddenn.report.cpso_figures import cpso_figures
from ddenn.report.dde_figures import dde_figures
from ddenn.report.groups import Group, partition
from ddenn.report.plotting import STYLE
from ddenn.report.sweep_figures import sweep_figures, swept_settings

_OF_METHOD = {"dde": dde_figures, "cpso": cpso_figures}


class Picture(NamedTuple):
    name: str
    caption: str
    images: dict[str, bytes]  # by file type


def draw_figures(groups: Sequence[Group], kinds: Sequence[str], against: Sequence[str] = ()) -> list[Picture]:
    settings = swept_settings(groups, against)
    # A user's matplotlibrc could send labels through TeX, or undo the choice of colours.
    with matplotlib.style.context(["default", STYLE]):
        return [
            Picture(plot.name, plot.caption, {kind: plot.image(kind) for kind in kinds})
            for peers in partition(groups, lambda group: group.method)
            for plots in (_OF_METHOD[peers[0].method](peers), sweep_figures(peers, settings))
            for plot in plots
        ]
