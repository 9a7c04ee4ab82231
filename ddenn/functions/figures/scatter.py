"""What the scatter plots of one run's evaluations share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from ddenn.report import plotting

DOTS: dict[str, Any] = {"linestyle": "none", "marker": ".", "markersize": 2.5, "rasterized": True}
LOG_SPAN = 30  # the ratio of an axis's ends from which it is logarithmic
_MOST_POINTS = 5000  # more would only darken the picture


def thinned(chosen: np.ndarray) -> np.ndarray:
    """Gives the places where `chosen` is true, or a random sample of them if they are many."""
    places = np.flatnonzero(chosen)
    if len(places) <= _MOST_POINTS:
        return places
    return np.random.default_rng(0).choice(places, _MOST_POINTS, replace=False)


def count_evaluations(axes: Axes, spent: int) -> None:
    """Makes the x axis a linear one of evaluations."""
    axes.set(xlabel="evaluations", xlim=(0, spent))
    axes.xaxis.set_major_locator(plotting.few_ticks(axes, integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
