"""What the figures share: colours, grids of panels, legends, and curves with their spread over runs."""

import io
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from ddenn.report.curves import align
from ddenn.report.groups import Group, partition
from ddenn.report.labels import distinctions

Item = TypeVar("Item")

# Okabe and Ito's colours, which colour-blind readers can tell apart. Dashes and markers serve for print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", ":", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 2)))
MARKERS = "os^Dv<>"
SPREAD = (10, 90)
STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.h_pad": 0.07,
    "figure.constrained_layout.w_pad": 0.07,
    "legend.frameon": False,
    "legend.handlelength": 2.8,
    "pdf.fonttype": 42,  # publishers refuse matplotlib's default, Type 3
    "svg.hashsalt": "ddenn",
}
_MOST_PANELS = 12
_PANEL_INCHES = (3.9, 2.9)
_LEGEND_LINE_INCHES = 0.19
_SYMBOLS = {"E_T": "training error $E_T$", "E_G": "test error $E_G$", "D_S": "swarm diversity $D_S$"}


class Plot(NamedTuple):
    name: str  # of its file
    caption: str
    figure: Figure

    def image(self, kind: str) -> bytes:
        image = io.BytesIO()
        undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}  # so that equal results give equal bytes
        self.figure.savefig(image, format=kind, dpi=150, metadata=undated.get(kind))
        self.figure.set_layout_engine("none")  # the layout is half the cost, and is now known
        return image.getvalue()


def literal(text: str, width: int = 44) -> str:
    """A user's text, wrapped, and with no dollar sign left to start mathtext."""
    return textwrap.fill(text, width, break_on_hyphens=False).replace("$", r"\$")


def axis_title(title: str) -> str:
    return _SYMBOLS.get(title, title)


def percent(share: float, _position: float | None = None) -> str:
    return f"{100 * share:g}%"


def chunks(items: Sequence[Item], most: int) -> list[Sequence[Item]]:
    """As few pieces of about equal size as have `most` items each at most."""
    count = -(-len(items) // most)
    return [items[len(items) * index // count : len(items) * (index + 1) // count] for index in range(count)]


def numbered(name: str, page: int) -> str:
    return f"{name}-{page + 1}" if page else name


def grid(count: int, legend_lines: int = 0) -> tuple[Figure, list[Axes]]:
    """`count` panels, each with room below it for `legend_lines`."""
    columns = 2 if count in (2, 4) else 4 if count in (8, 12) else min(count, 3)
    rows = -(-count // columns)
    width, height = _PANEL_INCHES if count > 1 else (6, 3.6)
    size = columns * width, rows * (height + legend_lines * _LEGEND_LINE_INCHES) + 0.3
    figure = Figure(figsize=size, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def panel_pages(
    name: str, caption: str, items: Sequence[Item], draw: Callable[[Sequence[Item]], Figure]
) -> Iterator[Plot]:
    for page, some in enumerate(chunks(items, _MOST_PANELS)):
        yield Plot(numbered(name, page), caption, draw(some))


def figure_legend(figure: Figure, entries: dict[str, Any]) -> None:
    labels = [literal(label) for label in entries]
    longest = max(len(line) for label in labels for line in label.splitlines())
    columns = min(len(labels), max(1, int(figure.get_figwidth() / (0.7 + 0.075 * longest))))
    figure.legend(list(entries.values()), labels, loc="outside lower center", ncols=columns)


def log_scale(axes: Axes) -> None:
    """A logarithmic y axis with plain numbers, where the values drawn are positive and far enough apart to need one."""
    low, high = axes.dataLim.intervaly
    if low > 0 and high > 4 * low:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()


def profiles(
    name: str,
    caption: str,
    groups: Sequence[Group],
    column: str,
    finish: Callable[[Axes, Sequence[Group]], dict[str, Any]],
    facet: str | None = None,
) -> Iterator[Plot]:
    """`column` over iterations, in a panel for each data set and, in a grid of settings, each value of `facet`.

    `finish` labels and scales a panel, and returns the legend entries of anything that it adds.
    """
    panels: list[Sequence[Group]] = []
    for rivals in partition([group for group in groups if column in group.trace], lambda group: group.rows):
        parts = partition(rivals, lambda group: group.config.get(facet or ""))
        for part in parts if all(len(part) > 1 for part in parts) else [rivals]:
            panels += chunks(part, len(COLOURS))
    caption += f" Lines are means over runs; bands span percentiles {SPREAD[0]} to {SPREAD[1]}."
    return panel_pages(name, caption, panels, lambda some: _profile_page(some, column, finish))


def _profile_page(
    panels: Sequence[Sequence[Group]], column: str, finish: Callable[[Axes, Sequence[Group]], dict[str, Any]]
) -> Figure:
    named = [distinctions([group.name for group in panel]) for panel in panels]
    curves = [[align(group, column) for group in panel] for panel in panels]
    for (_, labels), aligned in zip(named, curves, strict=True):
        for index, curve in enumerate(aligned):
            labels[index] = (labels[index] if len(labels) > 1 else "mean") + " (unfinished)" * curve.unfinished
    # Where the panels have few labels between them, one legend serves all, and a label keeps its colour.
    every_label = list(dict.fromkeys(label for _, labels in named for label in labels))
    one_legend = len(every_label) <= len(COLOURS)
    lines = max(sum(literal(label).count("\n") + 1 for label in labels) for _, labels in named)
    figure, all_axes = grid(len(panels), 0 if one_legend else lines + 1)

    handles: dict[str, Any] = {}
    for axes, (title, labels), aligned in zip(all_axes, named, curves, strict=True):
        for label, curve in zip(labels, aligned, strict=True):
            look = (every_label if one_legend else labels).index(label)
            handles[label] = _mean_and_band(axes, curve.iterations, curve.values.astype(np.float64), look)
        axes.set_title(literal(title))
        axes.grid(alpha=0.25)
        if not one_legend:
            own = [handles[label] for label in labels]
            axes.legend(own, list(map(literal, labels)), loc="upper left", bbox_to_anchor=(0, -0.22))

    entries = handles if one_legend else {}
    for alike in partition(zip(all_axes, panels, strict=True), lambda pair: pair[1][0].rows):
        # Panels on the same rows are there to be compared, so they span the same values.
        ends = [(0, end) for axes, _ in alike for end in axes.dataLim.intervaly]
        for axes, panel in alike:
            axes.update_datalim(ends, updatex=False)
            entries |= finish(axes, panel)
    if entries:
        figure_legend(figure, entries)
    return figure


def _mean_and_band(axes: Axes, iterations: np.ndarray, values: np.ndarray, look: int) -> Any:
    with np.errstate(all="ignore"):  # a swarm may diverge to infinity, where its line ends
        mean, band = values.mean(axis=0), np.percentile(values, SPREAD, axis=0)
    axes.fill_between(iterations, band[0], band[1], color=COLOURS[look], alpha=0.16, linewidth=0)
    marker = "o" if len(iterations) == 1 else ""
    return axes.plot(iterations, mean, color=COLOURS[look], linestyle=DASHES[look], marker=marker)[0]
