"""Which variables matter near the best point."""

from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure

from ddenn.functions.report.best_run import BestRun
from ddenn.functions.sensitivity import REACH
from ddenn.report import plotting
from ddenn.report.plotting import COLOURS, Plot, literal, pages
from ddenn.report.spelling import spell

_MOST_BARS = 30
_INCHES_FOR_A_BAR = 0.17


def importance_figures(runs: Sequence[BestRun]) -> Iterator[Plot]:
    caption = (
        f"Each variable's share of the objective's change, when it alone moves from the best point by {REACH:.0%} of "
        "its range (or of its size, if it has no bounds), by at least 1 for an integer, or to another option. It is "
        "estimated from the evaluations."
    )
    return pages("objective-importance", caption, [best for best in runs if best.shares is not None], _draw)


def _draw(best: BestRun) -> Figure:
    assert best.shares is not None
    free = best.free_variables()
    shown = free[:_MOST_BARS]
    names = [literal(spell(best.description.variables.name(place))) for place in shown]

    figure = Figure(figsize=(plotting.figure_width(), 0.8 + _INCHES_FOR_A_BAR * len(shown)), layout="constrained")
    axes = figure.add_subplot()
    bars = axes.barh(range(len(shown)), best.shares[shown], color=COLOURS[0])
    axes.bar_label(bars, fmt="{:.1%}", padding=2)

    axes.set_yticks(range(len(shown)), names)
    axes.set(xlabel="importance", xlim=(0, 1.2 * best.shares.max()), ylim=(len(shown) - 0.4, -0.6))
    axes.xaxis.set_major_formatter(plotting.percent)

    capped = f": the {_MOST_BARS} most important of {len(free):,} variables" if len(free) > _MOST_BARS else ""
    plotting.add_title(figure, best.title + capped)
    return figure
