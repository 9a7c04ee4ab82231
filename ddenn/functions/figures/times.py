"""How long each evaluation of one run took."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

from ddenn.functions.description import own_evaluations
from ddenn.functions.figures.scatter import DOTS, count_evaluations, thinned
from ddenn.functions.report.best_run import BestRun
from ddenn.report import plotting
from ddenn.report.plotting import COLOURS, Plot, pages


def time_figures(runs: Sequence[BestRun]) -> Iterator[Plot]:
    caption = "The running time of each evaluation. Where points are scored together, each has an equal share."
    return pages("objective-times", caption, [best for best in runs if len(best.seconds)], _draw)


def _draw(best: BestRun) -> Figure:
    rows = own_evaluations(best.record)
    figure, [axes] = plotting.grid(1, shape=0.55)

    entries = {}
    failed = rows["status"] != b"ok"
    for label, chosen, colour in (("evaluation", ~failed, COLOURS[5]), ("failed", failed, COLOURS[1])):
        places = thinned(chosen & (rows["seconds"] > 0))
        if len(places):
            [entries[label]] = axes.plot(rows["evaluation"][places] + 1, rows["seconds"][places], color=colour, **DOTS)
    entries["median"] = axes.axhline(np.median(best.seconds), color=COLOURS[0], linewidth=0.8)

    count_evaluations(axes, best.spent)
    axes.set_ylabel("seconds")
    axes.grid(alpha=0.25)
    plotting.log_scale(axes)
    if axes.get_yscale() == "linear":
        axes.set_ylim(0, 1.1 * best.seconds.max())

    plotting.label_panels([axes], [best.title])
    plotting.figure_legend(figure, entries)
    return figure
