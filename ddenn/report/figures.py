"""Draws every figure that the groups allow, one at a time."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from ddenn.report import plotting
from ddenn.report.best_run import BestRun
from ddenn.report.circuit_figures import circuit_figures
from ddenn.report.confusion import class_names, confusion, recall_shares
from ddenn.report.cpso_figures import cpso_figures
from ddenn.report.dde_figures import dde_figures
from ddenn.report.evaluation_figures import front_figures, history_figures, variable_figures
from ddenn.report.groups import Group, Warn, partition
from ddenn.report.labels import OBJECTIVE
from ddenn.report.objective_figures import objective_figures
from ddenn.report.plotting import Plot, chunks, literal, pages, style
from ddenn.report.sweep_figures import sweep_figures
from ddenn.report.sweeps import find_sweeps

_OF_FAMILY: dict[str, Callable[..., Iterator[Plot]]] = {
    "dde": dde_figures,
    "cpso": cpso_figures,
    "circuit": circuit_figures,
    OBJECTIVE: objective_figures,
}
# A page takes about a second to draw, and so many groups fill more pages than anyone reads.
MOST_GROUPS = 100
_MISSING_GLYPH = re.compile(r"Glyph \d+ .* missing from|Matplotlib currently does not support .* natively")
_LONGEST_NAME = 12  # of a class
_INCHES_FOR_A_NUMBER, _INCHES_FOR_A_NAME, _INCHES_FOR_A_LETTER = 0.18, 0.1, 0.07


class Drawing(NamedTuple):
    x_axis: str | None = None  # a column of the trace; each family has its own default
    against: Sequence[str] = ()
    all_pages: bool = False
    best_runs: Sequence[BestRun] = ()  # whose evaluations are drawn


class Picture(NamedTuple):
    name: str
    caption: str
    image: bytes
    leads: bool  # it is the main figure of its family


def plots_of(groups: Sequence[Group], drawing: Drawing) -> list[Plot]:
    """The first of each family is its main figure."""
    sweeps, plots = find_sweeps(groups, drawing.against), list[Plot]()
    for peers in partition(groups, lambda group: group.family):
        own = [*_OF_FAMILY[peers[0].family](peers, *filter(None, [drawing.x_axis])), *confusion_figures(peers)]
        if peers[0].family == OBJECTIVE:
            runs, history = drawing.best_runs, list(history_figures(drawing.best_runs))
            own = history + own if len(peers) == peers[0].planned_runs == 1 else own + history
            own = [*front_figures(runs), *own, *variable_figures(runs)]
        own += (plot for one in sweeps if one.lines[0][0].family == peers[0].family for plot in sweep_figures(one))
        plots += (replace(plot, leads=plot is own[0]) for plot in own)
    return plots


def draw_figures(groups: Sequence[Group], kind: str, width: float, drawing: Drawing, warn: Warn) -> list[Picture]:
    """Images of the file type `kind`, each `width` inches wide."""
    # A user's matplotlibrc could send labels through TeX, or undo the choice of colours, so only its fonts are kept.
    fonts = {"font.family": ["DejaVu Sans", *matplotlib.rcParams["font.family"]]}
    with matplotlib.style.context(["default", style(width), fonts]), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", _MISSING_GLYPH.pattern)
        plots = plots_of(groups, drawing)
        if len(groups) > MOST_GROUPS and not drawing.all_pages and any(plot.page for plot in plots):
            warn(
                f"with over {MOST_GROUPS} groups, only the first page of each figure is drawn; "
                "pick groups with --only, or give --all-figures"
            )
            plots = [plot for plot in plots if not plot.page]
        pictures = [Picture(plot.name, plot.caption, plot.image(kind), plot.leads) for plot in plots]
    for warning in caught:
        if _MISSING_GLYPH.match(str(warning.message)):
            warn(
                "the figures' font lacks some letters of your names, which are drawn as boxes; "
                "name a font that has them as font.family in your matplotlibrc"
            )
        else:
            warn(str(warning.message))
    return pictures


def confusion_figures(groups: Sequence[Group]) -> Iterator[Plot]:
    caption = "Confusion matrices. Each row gives the predictions for one class's test rows, in percent, over all runs."
    matrices = [(group, counts) for group in groups if (counts := confusion(group)) is not None]
    most = 3 if plotting.is_narrow() else 6
    return pages(f"{groups[0].family}-confusion", caption, chunks(matrices, most), _matrices)


def _matrices(matrices: Sequence[tuple[Group, np.ndarray]]) -> Figure:
    figure, all_axes = plotting.grid(len(matrices), shape=0.9)
    for axes, (group, counts) in zip(all_axes, matrices, strict=True):
        shares = recall_shares(counts)
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
        cell = 0.75 * min(plotting.panel_inches(axes), 3.5) / len(counts)
        if cell >= _INCHES_FOR_A_NUMBER:
            for row, column in np.argwhere(counts):
                share = shares[row, column]
                text = f"{100 * share:.0f}" if share >= 0.005 else "<1"
                colour = "white" if share > 0.6 else "black"
                axes.text(column, row, text, color=colour, ha="center", va="center", in_layout=False)
        places = range(0, len(counts), int(np.ceil(_INCHES_FOR_A_NAME / cell)))
        names = [_short(name) for name in class_names(group, len(counts))[:: places.step]]
        fits = max(map(len, names)) * _INCHES_FOR_A_LETTER <= cell * places.step
        axes.set_xticks(places, names, rotation=0 if fits else 90)
        axes.set_yticks(places, names)
        axes.set(xlabel="predicted class", ylabel="true class")
    plotting.label_panels(all_axes, [group.label for group, _ in matrices])
    plotting.colour_bar(figure, image, "share of the true class")
    return figure


def _short(name: str) -> str:
    """A long name loses its middle, since names often differ at one end only."""
    half = _LONGEST_NAME // 2
    return literal(name if len(name) <= _LONGEST_NAME + 1 else f"{name[:half]}…{name[-half:]}")
