"""Draws the figures that the groups allow, one at a time."""

import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple, Protocol

import matplotlib.style

from ddenn.errors import InputError
from ddenn.report.confusion_figures import confusion_figures
from ddenn.report.groups import Group, Warn, by_family
from ddenn.report.plotting import Plot, style
from ddenn.report.sweep_figures import sweep_figures
from ddenn.report.sweeps import find_sweeps
from ddenn.subjects import module_of, subject_of

# A page takes about a second to draw, and so many groups fill more pages than anyone reads.
MOST_GROUPS = 100
_MISSING_GLYPH = re.compile(r"Glyph \d+ .* missing from|Matplotlib currently does not support .* natively")
_FONT_ADVICE = (
    "the figures' font lacks some letters of your names, which are drawn as boxes; "
    "name a font that has them as font.family in your matplotlibrc"
)


class FiguresRole(Protocol):
    """A subject's module `figures`."""

    def plots(self, groups: Sequence[Group], x_axis: str | None, warn: Warn) -> Iterable[Plot]:
        """Lists the figures of one family's groups, the main one first. `x_axis` is the trace's column, if chosen."""


class Drawing(NamedTuple):
    """What the user has asked of the figures."""

    x_axis: str | None = None
    against: Sequence[str] = ()
    all_pages: bool = False
    wanted: Sequence[str] = ()  # patterns for the names of the figures to draw; with none, all are drawn


class Picture(NamedTuple):
    name: str
    caption: str
    image: bytes
    leads: bool  # it is the main figure of its family


def plots_of(groups: Sequence[Group], drawing: Drawing, warn: Warn) -> list[Plot]:
    """Lists every figure, with none drawn yet. Where a family has a sweep, that is its main figure."""
    sweeps = find_sweeps(groups, drawing.against)
    plots: list[Plot] = []
    for peers in by_family(groups):
        subject: FiguresRole = module_of(subject_of(peers[0].config), "figures")
        own = [plot for sweep in sweeps if sweep.lines[0][0] in peers for plot in sweep_figures(sweep)]
        own += [*subject.plots(peers, drawing.x_axis, warn), *confusion_figures(peers)]
        plots += [replace(plot, leads=plot is own[0]) for plot in own]
    return plots


def draw_figures(groups: Sequence[Group], kind: str, width: float, drawing: Drawing, warn: Warn) -> list[Picture]:
    """Draws images of the file type `kind`, each `width` inches wide."""
    # A user's matplotlibrc could send labels through TeX, or undo the choice of colours, so only its fonts are kept.
    fonts = {"font.family": ["DejaVu Sans", *matplotlib.rcParams["font.family"]]}
    with matplotlib.style.context(["default", style(width), fonts]), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", _MISSING_GLYPH.pattern)
        plots = plots_of(groups, drawing, warn)
        if drawing.wanted:
            plots = _wanted(plots, drawing.wanted)
        elif len(groups) > MOST_GROUPS and not drawing.all_pages:
            plots = _first_pages(plots, warn)
        pictures = [Picture(plot.name, plot.caption, plot.image(kind), plot.leads) for plot in plots]

    for warning in caught:
        message = str(warning.message)
        warn(_FONT_ADVICE if _MISSING_GLYPH.match(message) else message)
    return pictures


def _wanted(plots: list[Plot], patterns: Sequence[str]) -> list[Plot]:
    """Keeps the figures whose names fit a pattern. The name of a long figure stands for all its pages."""

    def fits(plot: Plot, pattern: str) -> bool:
        return fnmatchcase(plot.stem, pattern) or fnmatchcase(plot.name, pattern)

    for pattern in patterns:
        if not any(fits(plot, pattern) for plot in plots):
            names = ", ".join(dict.fromkeys(plot.stem for plot in plots)) or "none"
            raise InputError(f"--figure {pattern!r} fits no figure; these results have {names}")
    return [plot for plot in plots if any(fits(plot, pattern) for pattern in patterns)]


def _first_pages(plots: list[Plot], warn: Warn) -> list[Plot]:
    if any(plot.page for plot in plots):
        warn(
            f"with over {MOST_GROUPS} groups, only the first page of each figure is drawn; "
            "pick groups with --only, or give --all-figures"
        )
    return [plot for plot in plots if not plot.page]
