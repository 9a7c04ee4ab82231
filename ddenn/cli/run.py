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
    from ddenn.engine.store.results import Results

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
        except Paused:
            if arguments.dry_run:
                raise Paused("interrupted; a dry run saves nothing") from None
            raise
        return [] if arguments.dry_run else grid.calls()

    def assign(number: int) -> Assignment:
        console.expect_progress()
        return grid.assignment(grid.works[number], launch)

    calls = cluster.from_root(plan)
    from ddenn.engine.experiment.running import run_experiment

    for number, call in enumerate(calls):
        console.title = f"cell {number + 1} of {len(calls)}"
        with closing(console):
            results = run_experiment(cluster, partial(assign, number), console, call) if call else None
        if cluster.rank == 0:
            _print_cell(grid, grid.works[number], results, console)


def _print_cell(grid: "Grid", work: "CellWork", results: "Results | None", console: Console) -> None:
    from ddenn.report.warnings import warnings_for

    work.settle(results)
    print(f"{_label(grid, work)}  {_scores(work)}  {work.path or ''}".rstrip(), flush=True)
    for warning in warnings_for(results) if results else ():
        console.warn(f"{work.cell.label}: {warning}")


def _label(grid: "Grid", work: "CellWork") -> str:
    return work.cell.label.ljust(grid.label_width)


def _scores(work: "CellWork") -> str:
    runs = f"{len(work.runs)} run{'s' * (len(work.runs) > 1)}"
    means = work.means()
    if "error" in means:
        return f"{runs}  error {means['error']:<10.6g}"
    return f"{runs}  training error {means['train_error']:<8.4g}  test accuracy {100 * means['test_accuracy']:5.1f}%"


def _preview(grid: "Grid") -> None:
    """Prints what is done, and the cost of the rest. Of a large job, only some cells are timed."""
    from ddenn.engine.experiment.estimate import seconds_a_run

    unfinished = [work for work in grid.works if len(work.pending)]
    sample = min(len(unfinished), _MEASURED_CELLS)
    measured = {unfinished[place * len(unfinished) // sample] for place in range(sample)}

    seconds = 0.0
    for work in grid.works:
        line = f"{_label(grid, work)}  {len(work.runs) - len(work.pending)} of {len(work.runs)} runs done"
        if work in measured:
            cost = len(work.pending) * seconds_a_run(grid.setup(work.cell), len(work.pending))
            seconds += cost
            line += f"  {_hours(cost)}"
        print(line, flush=True)

    runs = sum(len(work.runs) for work in grid.works)
    runs_left = sum(len(work.pending) for work in unfinished)
    total = f"{len(grid.works)} cell{'s' * (len(grid.works) != 1)}, {runs - runs_left} of {runs} runs done"
    if runs_left:
        runs_measured = sum(len(work.pending) for work in measured)
        total += f"; the rest needs about {_hours(seconds * runs_left / runs_measured)}"
    if sample < len(unfinished):
        total += f", going by {sample} of the cells"
    print(total)


def _hours(seconds: float) -> str:
    hours = seconds / 3600
    return f"{hours:,.0f} core-hours" if hours >= 10 else f"{hours:.2g} core-hours ({seconds:,.0f} s)"
