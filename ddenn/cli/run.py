"""`ddenn run`: the cells of a job file, one after another."""

import argparse
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ddenn.cli.console import Console
from ddenn.cli.training import add_saving_flags, checkpoint_interval
from ddenn.cluster.world import World
from ddenn.config import RUNS
from ddenn.errors import InputError
from ddenn.jobs import Shard, read_job
from ddenn.options import checked

if TYPE_CHECKING:
    from ddenn.grid import Grid, Task

_MEASURED_CELLS = 24


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", type=Path, metavar="JOB.toml", help="fixed settings, lists to sweep and variants")
    parser.add_argument("--out-dir", metavar="DIR", help="folder of the result files, one for each cell and shard")
    parser.add_argument("--shard", default="0/1", metavar="I/N", help="do only part I of N equal ones; I counts from 0")
    parser.add_argument("--runs", metavar="N", help="runs of every cell, in place of the file's number")
    parser.add_argument("--dry-run", action="store_true", help="list the cells, what is done and the core-hours left")
    add_saving_flags(parser)


def run(arguments: argparse.Namespace, world: World) -> None:
    shard, interval = Shard.parse(arguments.shard), checkpoint_interval(arguments)
    runs = None if arguments.runs is None else checked("runs", arguments.runs, RUNS)
    if not arguments.out_dir and not arguments.dry_run:
        raise InputError("--out-dir DIR is needed, to say where the results go")
    folder = Path(arguments.out_dir) if arguments.out_dir else None
    console = Console(arguments.quiet)
    grid: Grid

    def plan() -> list[bool]:
        """Whether each task has work left. Rank 0 alone reads the job file and the folder."""
        nonlocal grid
        cells = read_job(arguments.job, runs)
        from ddenn.grid import Grid

        with world.signals.interruptible():
            grid = Grid(arguments.job, cells, folder, shard, console.note)
            if arguments.dry_run:
                _preview(grid)
                return []
        return [bool(len(task.pending)) for task in grid.tasks]

    unfinished = world.from_root(plan)
    from ddenn.experiment.conduct import Assignment, conduct

    def assign(number: int) -> Assignment:
        return grid.assignment(grid.tasks[number], interval)

    for number, has_work in enumerate(unfinished):
        console.title = f"cell {number + 1} of {len(unfinished)}"
        with closing(console):
            results = conduct(world, partial(assign, number), console) if has_work else None
        if world.rank == 0:
            task = grid.tasks[number]
            task.settle(results)
            print(f"{_label(grid, task)}  {_scores(task)}  {task.path or ''}".rstrip(), flush=True)


def _label(grid: "Grid", task: "Task") -> str:
    return task.cell.label.ljust(grid.label_width)


def _scores(task: "Task") -> str:
    runs, (train_error, test_accuracy) = len(task.runs), task.means()
    return (
        f"{runs} run{'s' * (runs > 1)}  training error {train_error:<8.4g}  test accuracy {100 * test_accuracy:5.1f}%"
    )


def _preview(grid: "Grid") -> None:
    from ddenn.experiment.estimate import seconds_a_run

    unfinished = [task for task in grid.tasks if len(task.pending)]
    sample = min(len(unfinished), _MEASURED_CELLS)
    measured = {unfinished[k * len(unfinished) // sample] for k in range(sample)}
    seconds = runs_measured = 0.0
    for task in grid.tasks:
        line = f"{_label(grid, task)}  {len(task.runs) - len(task.pending)} of {len(task.runs)} runs done"
        if task in measured:
            cost = len(task.pending) * seconds_a_run(grid.setup(task.cell), len(task.pending))
            seconds, runs_measured = seconds + cost, runs_measured + len(task.pending)
            line += f"  {_hours(cost)}"
        print(line, flush=True)
    left, runs = sum(len(task.pending) for task in unfinished), sum(len(task.runs) for task in grid.tasks)
    total = f"{len(grid.tasks)} cell{'s' * (len(grid.tasks) != 1)}, {runs - left} of {runs} runs done"
    if left:
        total += f"; the rest needs about {_hours(seconds * left / runs_measured)}"
        total += f", going by {sample} of the cells" * (sample < len(unfinished))
    print(total)


def _hours(seconds: float) -> str:
    hours = seconds / 3600
    return f"{hours:,.0f} core-hours" if hours >= 10 else f"{hours:.2g} core-hours ({seconds:,.0f} s)"
