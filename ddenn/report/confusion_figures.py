"""Confusion matrices, drawn as shares of each true class."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ddenn.report import plotting
from ddenn.report.confusion import class_names, confusion_matrices, recall_shares
from ddenn.report.groups import Group
from ddenn.report.plotting import Plot, chunks, literal, pages

_LONGEST_NAME = 12
_INCHES_FOR_A_NUMBER, _INCHES_FOR_A_NAME, _INCHES_FOR_A_LETTER = 0.18, 0.1, 0.07


def confusion_figures(groups: Sequence[Group]) -> Iterator[Plot]:
    caption = "Confusion matrices. Each row gives the predictions for one class's test rows, in percent, over all runs."
    on_a_page = 3 if plotting.is_narrow() else 6
    return pages(f"{groups[0].family.name}-confusion", caption, chunks(confusion_matrices(groups), on_a_page), _draw)


def _draw(matrices: Sequence[tuple[Group, np.ndarray]]) -> Figure:
    figure, all_axes = plotting.grid(len(matrices), shape=0.9)
    for axes, (group, counts) in zip(all_axes, matrices, strict=True):
        image = axes.imshow(recall_shares(counts), cmap="Blues", vmin=0, vmax=1, interpolation="none")
        cell_inches = 0.75 * min(plotting.panel_inches(axes), 3.5) / len(counts)
        if cell_inches >= _INCHES_FOR_A_NUMBER:
            _write_shares(axes, counts)
        _name_classes(axes, class_names(group, len(counts)), cell_inches)

    plotting.label_panels(all_axes, [group.label for group, _ in matrices])
    plotting.colour_bar(figure, image, "share of the true class")
    return figure


def _write_shares(axes: Axes, counts: np.ndarray) -> None:
    shares = recall_shares(counts)
    for row, column in np.argwhere(counts):
        share = shares[row, column]
        text = f"{100 * share:.0f}" if share >= 0.005 else "<1"
        colour = "white" if share > 0.6 else "black"
        axes.text(column, row, text, color=colour, ha="center", va="center", in_layout=False)


def _name_classes(axes: Axes, names: list[str], cell_inches: float) -> None:
    places = range(0, len(names), int(np.ceil(_INCHES_FOR_A_NAME / cell_inches)))
    ticks = [_short(name) for name in names[:: places.step]]
    fits = max(map(len, ticks)) * _INCHES_FOR_A_LETTER <= cell_inches * places.step

    axes.set_xticks(places, ticks, rotation=0 if fits else 90)
    axes.set_yticks(places, ticks)
    axes.set(xlabel="predicted class", ylabel="true class")


def _short(name: str) -> str:
    """Cuts the middle out of a long name, since names often differ at one end only."""
    half = _LONGEST_NAME // 2
    return literal(name if len(name) <= _LONGEST_NAME + 1 else f"{name[:half]}…{name[-half:]}")
