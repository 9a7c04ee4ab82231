"""What the figures share: colours, grids of panels, and legends."""

import io
import math
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from string import ascii_lowercase
from typing import Any, TypeVar

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogFormatterSciNotation, LogLocator, MaxNLocator, NullLocator

Item = TypeVar("Item")

# Okabe and Ito's colours, which colour-blind readers can tell apart. Dashes and markers serve for print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", ":", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 2)))
MARKERS = "os^Dv<>"
STAR: dict[str, Any] = {"linestyle": "none", "marker": "*", "markersize": 11, "mec": "black", "mew": 0.5}
RESTART: dict[str, Any] = {"linestyle": "none", "marker": "v", "markersize": 4, "mfc": "white", "clip_on": False}
BAND_PERCENTILES = (10, 90)
MOST_PANELS = 12
_MOST_TICKS = 12
_NARROW_INCHES = 5
_PAGE_INCHES = 8.2  # the height that a figure may take on a printed page
_LETTER_WIDTH = 0.58 / 72  # in inches, for each point of the font's size
_SYMBOLS = {"E_T": "training error $E_T$", "E_G": "test error $E_G$", "D_S": "swarm diversity $D_S$"}


def style(width: float) -> dict[str, Any]:
    """Gives matplotlib's settings for figures `width` inches wide, to be printed at that size."""
    points = 7 if width < _NARROW_INCHES else 8
    return {
        "figure.figsize": (width, width),
        "font.size": points,
        "axes.titlesize": points,
        "figure.titlesize": points + 1,
        "axes.linewidth": 0.6,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "lines.linewidth": 1.1,
        "legend.frameon": False,
        "legend.handlelength": 2.6,
        "legend.columnspacing": 1.2,
        "pdf.fonttype": 42,  # publishers refuse matplotlib's default, Type 3
        "svg.hashsalt": "ddenn",
    }


@dataclass
class Plot:
    """One page of a figure. It is drawn only when it is needed."""

    stem: str
    caption: str
    draw: Callable[[], Figure]
    page: int = 0
    leads: bool = False

    @property
    def name(self) -> str:
        return f"{self.stem}-{self.page + 1}" if self.page else self.stem

    def image(self, kind: str) -> bytes:
        image = io.BytesIO()
        undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}  # so that equal results give equal bytes
        self.draw().savefig(image, format=kind, dpi=300, metadata=undated.get(kind))
        return image.getvalue()


def figure_width() -> float:
    return rcParams["figure.figsize"][0]


def is_narrow() -> bool:
    return figure_width() < _NARROW_INCHES


def letters_in(inches: float) -> int:
    return max(8, int(inches / (_LETTER_WIDTH * rcParams["font.size"])))


def literal(text: str, inches: float = 100) -> str:
    """Wraps a user's text to a width, and leaves no dollar sign in it to start mathtext."""
    return textwrap.fill(text, letters_in(inches), break_on_hyphens=False).replace("$", r"\$")


def axis_title(title: str) -> str:
    return _SYMBOLS.get(title, title)


def percent(share: float, _position: float | None = None) -> str:
    return f"{100 * share:g}%"


def chunks(items: Sequence[Item], most: int) -> list[Sequence[Item]]:
    """Cuts `items` into as few pieces as possible, of about equal size and with `most` items at most."""
    count = math.ceil(len(items) / most)
    return [items[len(items) * index // count : len(items) * (index + 1) // count] for index in range(count)]


def pages(name: str, caption: str, parts: Iterable[Item], draw: Callable[[Item], Figure]) -> Iterator[Plot]:
    """Makes a figure with a page for each of `parts`. With no parts, there is no figure."""
    return (Plot(name, caption, partial(draw, part), page) for page, part in enumerate(parts))


def grid(count: int, *, shape: float = 0.72) -> tuple[Figure, list[Axes]]:
    """Makes `count` panels across the figure's width, each about `shape` times as high as it is wide."""
    columns = _columns_for(count)
    rows = math.ceil(count / columns)
    width = figure_width()

    # A lone panel does not grow with the width of a page, and many panels shrink to fit on one.
    tallest = min(4.4 * shape, max(2.7 * shape, 4 / rows), _PAGE_INCHES / rows)
    height = min(shape * width / columns + 0.12, tallest)

    figure = Figure(figsize=(width, rows * height + 0.2), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _columns_for(count: int) -> int:
    if is_narrow():
        return 1 if count < 4 else 2
    return {4: 2, 8: 4, 12: 4}.get(count, min(count, 3))


def panel_inches(axes: Axes) -> float:
    return figure_width() / _columns(axes) - 0.4


def _columns(axes: Axes) -> int:
    return axes.get_gridspec().ncols  # type: ignore[union-attr]


def label_panels(all_axes: Sequence[Axes], titles: Sequence[str]) -> None:
    """Gives the panels their titles, with letters for a paper to cite. Only the outer ones keep their axis labels."""
    columns = _columns(all_axes[0])
    for index, (axes, title) in enumerate(zip(all_axes, titles, strict=True)):
        letter = f"({ascii_lowercase[index]}) " if len(titles) > 1 else ""
        axes.set_title(literal(letter + title, panel_inches(axes)))
        if index % columns:
            axes.set_ylabel("")
        if index + columns < len(all_axes):
            axes.set_xlabel("")


def figure_legend(figure: Figure, entries: dict[str, Any]) -> None:
    """Adds a legend under the panels, for which the figure grows."""
    labels = [literal(label, figure_width() - 0.6) for label in entries]
    longest = max(len(line) for label in labels for line in label.splitlines())
    columns = min(len(labels), max(1, letters_in(figure_width()) // (longest + 8)))
    figure.legend(list(entries.values()), labels, loc="outside lower center", ncols=columns)

    lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
    figure.set_figheight(figure.get_figheight() + 1.5 * lines * rcParams["font.size"] / 72)


def colour_bar(figure: Figure, image: ScalarMappable, label: str) -> None:
    """Adds a scale of shares above the panels, where it takes none of their width."""
    figure.set_figheight(figure.get_figheight() + 0.5)
    shape: dict[str, Any] = {"location": "top", "shrink": min(1, 2.5 / figure_width()), "aspect": 30, "pad": 0.02}
    figure.colorbar(image, ax=figure.axes, label=label, format=FuncFormatter(percent), **shape)


def few_ticks(axes: Axes, integer: bool = False) -> MaxNLocator:
    """Places as many ticks as a panel's width has room for."""
    return MaxNLocator(max(2, min(6, round(2.4 * panel_inches(axes)))), integer=integer, steps=[1, 2, 5, 10])


def log_ticks(axis: Axis, low: float, high: float, inches: float) -> None:
    """Places plain numbers along a logarithmic axis that is `inches` long."""
    room = max(4, int(1.6 * inches))
    decades = math.log10(high / low)
    steps = next((steps for steps in ((1, 2, 5), (1, 3)) if decades * len(steps) <= room), (1,))
    axis.set_major_locator(LogLocator(subs=steps, numticks=room))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def add_title(figure: Figure, title: str) -> None:
    figure.suptitle(literal(title, 0.85 * figure_width()))


def name_levels(axes: Axes, names: list[str]) -> None:
    """Names the places 0, 1, 2 and so on of the x axis."""
    step = math.ceil(len(names) / _MOST_TICKS)
    ticks = [literal(name) for name in names[::step]]
    crowded = len(ticks) * (max(map(len, ticks)) + 1) > letters_in(panel_inches(axes) - 0.2)
    slant: dict[str, Any] = {"rotation": 50, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axes.set_xticks(range(0, len(names), step), ticks, **slant)
    axes.set_xlim(-0.5, len(names) - 0.5)


def log_scale(axes: Axes) -> None:
    """Makes the y axis logarithmic if the values drawn are positive and far enough apart to need one."""
    low, high = axes.dataLim.intervaly
    if low > 0 and high > 4 * low:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,), numticks=7))
        every_tick = LogFormatterSciNotation(labelOnlyBase=False, minor_thresholds=(math.inf, math.inf))
        axes.yaxis.set_major_formatter(every_tick)
        if low > 1e-4 and high < 5e5:
            axes.yaxis.set_major_formatter("{x:,g}")
        axes.minorticks_off()


def say_empty(axes: Axes, reason: str) -> None:
    axes.set_yticks([])
    axes.text(0.5, 0.5, reason, transform=axes.transAxes, ha="center")
