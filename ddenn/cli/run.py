"""`ddenn run`: the cells of a job file, one after another."""

import argparse
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ddenn.cli.console import Console
from ddenn.cli.search_flags import add_saving_flags
from ddenn.engine.cluster.ranks import Cluster
from ddenn.engine.experiment.assignment import Assignment, Launch
from ddenn.engine.experiment.jobs import Shard, read_job
from ddenn.engine.request import RUNS, Call
from ddenn.errors import InputError, Paused
from ddenn.options import checked

if TYPE_CHECKING:
    from ddenn.engine.experiment.grid import CellWork, Grid

_MEASURED_CELLS = 24


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", type=Path, metavar="JOB.toml", help="fixed settings, lists to sweep and variants")
    parser.add_argument("--out-dir", metavar="DIR", help="folder of the result files, one for each cell and shard")
    parser.add_argument("--shard", default="0/1", metavar="I/N", help="do only part I of N equal ones; I counts from 0")
    parser.add_argument("--runs", metavar="N", help="runs of every cell, in place of the file's number")
    parser.add_argument("--dry-run", action="store_true", help="list the cells, what is done and the core-hours left")
    add_saving_flags(parser)


def run(arguments: argparse.Namespace, cluster: Cluster) -> None:
    shard = Shard.parse(arguments.shard)
    launch = Launch.parse(False, arguments.checkpoint_every, arguments.ranks_per_run)
    runs = None if arguments.runs is None else checked("runs", arguments.runs, RUNS)
    if not arguments.out_dir and not arguments.dry_run:
        raise InputError("--out-dir DIR is needed, to say where the results go")
    folder = Path(arguments.out_dir) if arguments.out_dir else None
    console = Console(arguments.quiet)
    grid: Grid

    def plan() -> list[Call | None]:
        """Gives each cell's call, or None if the ranks are not needed for it. Rank 0 alone reads the files."""
        nonlocal grid
        cells = read_job(arguments.job, runs)
        from ddenn.engine.experiment.grid import Grid

        try:
            with cluster.signals.interruptible():
                grid = Grid(arguments.job, cells, folder, shard, console.note)
                if arguments.dry_run:
                    _preview(grid)
                    return []
        except Paused:
            if arguments.dry_run:
                raise Paused("interrupted; a dry run saves nothing") from None
            raise
        # An objective that has changed must not pass for finished, so one finished cell of each is checked.
        checked_cells = {work.cell.request.problem: work for work in grid.works if work.path and not len(work.pending)}
        to_check = {work for work in checked_cells.values() if work.cell.request.is_own_objective}
        to_check |= {work for work in grid.works if work.with_failures}
        return [work.cell.request.call if len(work.pending) or work in to_check else None for work in grid.works]

    calls = cluster.from_root(plan)
    from ddenn.engine.experiment.running import run_experiment

    def assign(number: int) -> Assignment:
        return grid.assignment(grid.works[number], launch)

    for number, call in enumerate(calls):
        console.title = f"cell {number + 1} of {len(calls)}"
        with closing(console):
            results = run_experiment(cluster, partial(assign, number), console, call) if call else None
        if cluster.rank == 0:
            from ddenn.report.warnings import warnings_for

            work = grid.works[number]
            work.settle(results)
            print(f"{_label(grid, work)}  {_scores(work)}  {work.path or ''}".rstrip(), flush=True)
            for warning in warnings_for(results) if results else ():
                console.warn(f"{work.cell.label}: {warning}")


def _label(grid: "Grid", work: "CellWork") -> str:
    return work.cell.label.ljust(grid.label_width)


def _scores(work: "CellWork") -> str:
    runs, means = f"{len(work.runs)} run{'s' * (len(work.runs) > 1)}", work.means()
    if "error" in means:
        return f"{runs}  error {means['error']:<10.6g}"
    return f"{runs}  training error {means['train_error']:<8.4g}  test accuracy {100 * means['test_accuracy']:5.1f}%"


def _preview(grid: "Grid") -> None:
    from ddenn.engine.experiment.estimate import seconds_a_run

    unfinished = [work for work in grid.works if len(work.pending)]
    sample = min(len(unfinished), _MEASURED_CELLS)
    measured = {unfinished[k * len(unfinished) // sample] for k in range(sample)}
    seconds = runs_measured = 0.0
    for work in grid.works:
        line = f"{_label(grid, work)}  {len(work.runs) - len(work.pending)} of {len(work.runs)} runs done"
        if work in measured:
            cost = len(work.pending) * seconds_a_run(grid.setup(work.cell), len(work.pending))
            seconds, runs_measured = seconds + cost, runs_measured + len(work.pending)
            line += f"  {_hours(cost)}"
        print(line, flush=True)
    left, runs = sum(len(work.pending) for work in unfinished), sum(len(work.runs) for work in grid.works)
    total = f"{len(grid.works)} cell{'s' * (len(grid.works) != 1)}, {runs - left} of {runs} runs done"
    if left:
        total += f"; the rest needs about {_hours(seconds * left / runs_measured)}"
        total += f", going by {sample} of the cells" * (sample < len(unfinished))
    print(total)


def _hours(seconds: float) -> str:
    hours = seconds / 3600
    return f"{hours:,.0f} core-hours" if hours >= 10 else f"{hours:.2g} core-hours ({seconds:,.0f} s)"
