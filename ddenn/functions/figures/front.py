"""The front of a problem with several objectives, with a panel for each pair of them."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ddenn.functions.figures.scatter import DOTS, LOG_SPAN, thinned
from ddenn.functions.goals import Objective
from ddenn.functions.report.best_run import BestRun
from ddenn.report import plotting
from ddenn.report.plotting import COLOURS, Plot, literal, pages
from ddenn.report.spelling import spell

_MARGIN = 0.15
_MOST_VECTOR_POINTS = 500


def front_figures(runs: Sequence[BestRun]) -> Iterator[Plot]:
    caption = "The front: the feasible evaluations that no other beats in one objective without losing in another."
    return pages("objective-front", caption, [best for best in runs if best.has_front], _draw)


def _draw(best: BestRun) -> Figure:
    goals, rows = best.description.goals, best.evaluations
    others = best.objectives(rows)[thinned(rows["error"] < np.inf)]
    front = best.front()
    rasterized = len(front) > _MOST_VECTOR_POINTS

    pairs = list(combinations(range(goals.count), 2))
    figure, all_axes = plotting.grid(len(pairs), shape=0.72 if len(pairs) == 1 else 1)
    for axes, pair in zip(all_axes, pairs, strict=True):
        [beaten] = axes.plot(*others[:, pair].T, color="0.75", **DOTS)
        [unbeaten] = axes.plot(*front[:, pair].T, "o", color=COLOURS[0], markersize=2.5, rasterized=rasterized)
        for letter, column in zip("xy", pair, strict=True):
            _frame_front(axes, letter, goals.objectives[column], front[:, column])
        axes.grid(alpha=0.25)

    plotting.add_title(figure, best.title)
    plotting.figure_legend(figure, {"the front": unbeaten, "other feasible evaluations": beaten})
    return figure


def _frame_front(axes: Axes, letter: str, objective: Objective, values: np.ndarray) -> None:
    """Labels the x or the y axis, and fits it to the front, since other points may lie far off."""
    inches = plotting.panel_inches(axes)
    label = f"{spell(objective.name)} ({'lower' if objective.sign > 0 else 'higher'} is better)"
    axes.set(**{f"{letter}label": literal(label, inches)})

    low, high = values.min(), values.max()
    if low > 0 and high > LOG_SPAN * low:
        room = (high / low) ** _MARGIN
        axes.set(**{f"{letter}scale": "log", f"{letter}lim": (low / room, high * room)})
        plotting.log_ticks(getattr(axes, f"{letter}axis"), low / room, high * room, inches)
    elif high > low:
        room = _MARGIN * (high - low)
        axes.set(**{f"{letter}lim": (low - room, high + room)})
