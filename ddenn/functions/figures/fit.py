"""A fit at its best point: the model against the data, above the residuals."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ddenn.functions.report.best_run import BestRun
from ddenn.report import plotting
from ddenn.report.plotting import COLOURS, Plot, chunks, literal, pages
from ddenn.report.spelling import spell

_MOST_MARKED = 300  # more points than this get small dots, and no error bars
_MOST_DRAWN = 20_000
_INCHES_HIGH = 2.9


class _Series(NamedTuple):
    """The measurements of one output. Of a function that gives only residuals, nothing else is known."""

    name: str
    x_name: str
    x: np.ndarray
    residuals: np.ndarray
    measured: np.ndarray | None = None
    sigma: np.ndarray | None = None


def fit_figures(runs: Sequence[BestRun]) -> Iterator[Plot]:
    fits = [(best, _series_of(best)) for best in runs if best.answer and best.answer.residuals is not None]
    on_a_page = 2 if plotting.is_narrow() else 4
    parts = [(best, some) for best, series in fits for some in chunks(series, on_a_page)]

    caption = "The residuals at the best point."
    if any(one.measured is not None for _, series in fits for one in series):
        caption = (
            "The model at the best point against the measurements, and the residuals: model minus measurement. "
            "Bars span one sigma either way, where that is given."
        )
    caption += " A good model leaves residuals that scatter around zero with no pattern."
    return pages("objective-fit", caption, parts, _draw)


def _series_of(best: BestRun) -> list[_Series]:
    assert best.answer and best.answer.residuals is not None
    residuals = best.answer.residuals
    stored = best.group.model.get("fit")
    if not stored:
        return [_Series("", "number of the residual", np.arange(len(residuals)), residuals)]

    ends = np.cumsum([len(own["measured"]) for own in stored.values()])
    series = [
        _Series(spell(name), spell(own["x_name"]), np.array(own["x"]), part, *np.array([own["measured"], own["sigma"]]))
        for (name, own), part in zip(stored.items(), np.split(residuals, ends[:-1]), strict=True)
    ]

    # Single numbers may be in different units, so they share a panel of residuals alone.
    single = [one for one in series if len(one.x) == 1]
    series = [one for one in series if len(one.x) > 1]
    if single:
        names = np.array([one.name for one in single])
        series.append(_Series("", "", names, np.concatenate([one.residuals for one in single])))
    return series


def _draw(part: tuple[BestRun, Sequence[_Series]]) -> Figure:
    best, series = part
    columns = 1 if plotting.is_narrow() else min(len(series), 2)
    rows = -(-len(series) // columns)
    figure = Figure(figsize=(plotting.figure_width(), rows * _INCHES_HIGH + 0.2), layout="constrained")
    cells = figure.add_gridspec(rows, columns)

    entries: dict[str, Any] = {}
    for place, one in enumerate(series):
        if one.measured is None:
            below = figure.add_subplot(cells[place])
        else:
            parts = cells[place].subgridspec(2, 1, height_ratios=(2, 1))
            above = figure.add_subplot(parts[0])
            below = figure.add_subplot(parts[1], sharex=above)
            above.tick_params(labelbottom=False)
            entries |= _draw_model(above, one)
        _draw_residuals(below, one)

    plotting.add_title(figure, best.title)
    if entries:
        plotting.figure_legend(figure, entries)
    return figure


def _drawn_places(series: _Series) -> np.ndarray:
    """Gives the places of the points to draw, in the order of x. Of very many, every so-manyth is drawn."""
    return np.argsort(series.x, kind="stable")[:: -(-len(series.x) // _MOST_DRAWN)]


def _dots(series: _Series) -> dict[str, Any]:
    many = len(series.x) > _MOST_MARKED
    return {"linestyle": "none", "marker": "o", "markersize": 1 if many else 2.5, "rasterized": many}


def _has_sigma(series: _Series) -> bool:
    return series.sigma is not None and bool(np.any(series.sigma != 1))


def _draw_model(axes: Axes, series: _Series) -> dict[str, Any]:
    assert series.measured is not None and series.sigma is not None
    places = _drawn_places(series)
    x, measured, sigma = series.x[places], series.measured[places], series.sigma[places]

    [data] = axes.plot(x, measured, color="0.25", **_dots(series))
    [model] = axes.plot(x, measured + sigma * series.residuals[places], color=COLOURS[1])
    if _has_sigma(series) and len(x) <= _MOST_MARKED:
        axes.vlines(x, measured - sigma, measured + sigma, color="0.6", linewidth=0.6, zorder=1)

    axes.set_ylabel(literal(series.name, 1.8))
    axes.grid(alpha=0.25)
    return {"measured": data, "model": model}


def _draw_residuals(axes: Axes, series: _Series) -> None:
    if series.x.dtype.kind == "U":
        axes.plot(series.residuals, color=COLOURS[0], **_dots(series))
        plotting.name_levels(axes, series.x.tolist())
    else:
        places = _drawn_places(series)
        axes.plot(series.x[places], series.residuals[places], color=COLOURS[0], **_dots(series))

    reach = 1.1 * np.abs(series.residuals).max() or 1
    weighted = _has_sigma(series) or series.x.dtype.kind == "U"
    axes.axhline(0, color="0.45", linewidth=0.8, zorder=1)
    axes.set(xlabel=literal(series.x_name, 3), ylabel="residual / sigma" if weighted else "residual")
    axes.set_ylim(-reach, reach)
    axes.grid(alpha=0.25)
