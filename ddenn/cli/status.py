"""`ddenn status`: how far each experiment has come. It only reads, so it is safe beside a running job."""

import argparse
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ddenn.cli.console import Console
from ddenn.errors import InputError

if TYPE_CHECKING:
    from ddenn.columns import Columns
    from ddenn.engine.store.results import Results
    from ddenn.report.groups import Group

Files = dict[Path, "Results"]  # of one experiment
_SILENT_SECONDS = 120  # a living job signs its lock file far more often, but the clocks of hosts differ
_SHARD_FILE = re.compile(r"[^.]+\.shard-([0-9]+)-of-([1-9][0-9]{0,6})\.h5")
_MOST_SHARDS_NAMED = 8
_TABLES = ("runs", "trace", "checkpoint", "evaluations")
_COLUMNS = ("run", "iteration", "evaluations", "error", "stop")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="result files, or folders that hold them")
    parser.epilog = "A job's cell shows once it has a file. `ddenn run JOB.toml --dry-run` lists all cells."


class _Standing(NamedTuple):
    lines: list[str]
    done: int
    planned: int
    jobs: int  # that are writing its files now


def run(arguments: argparse.Namespace) -> int:
    for path in arguments.paths:
        if path.suffix.lower() == ".toml":
            raise InputError(f"{path} is a job file; give its results' folder, or use ddenn run {path} --dry-run")
    experiments = _experiments(arguments.paths)
    standings = [_standing(group, files) for group, files in experiments.items()]
    lines = ["\n  ".join(standing.lines) for standing in standings]
    lines += _absent_shards(path for files in experiments.values() for path in files)
    if len(standings) > 1:
        finished = sum(standing.done >= standing.planned for standing in standings)
        done, planned, jobs = map(sum, zip(*(standing[1:] for standing in standings), strict=True))
        lines += [
            f"{finished} of {len(standings)} experiments and {done} of {planned} runs done; {jobs} job(s) running"
        ]
    print(*lines, sep="\n")
    return 0


def _experiments(paths: list[Path]) -> dict["Group", Files]:
    """Named and ordered as in a report. The groups hold no runs, since joining tables is most of a report's reading."""
    from ddenn.report.families import family_of
    from ddenn.report.groups import Group, settings_key
    from ddenn.report.labels import named
    from ddenn.report.reading import read_experiment, read_files, settings_in

    groups: dict[object, Group] = {}
    files: dict[Group, Files] = defaultdict(dict)
    read = partial(read_experiment, tables=_TABLES, only=_COLUMNS)
    for path, file in read_files(paths, Console(quiet=True).warn, read).items():
        config = settings_in(file.config)
        own = Group(family_of(config), config, file.data_digest, file.facts, file.model)
        group = groups.setdefault((settings_key(config), file.data_digest), own)
        group.planned_runs = max(group.planned_runs, file.planned_runs)
        files[group][path] = file
    return {group: files[group] for group in named(list(files))}


def _standing(group: "Group", files: Files) -> _Standing:
    from ddenn.engine.store.lock import seconds_since_beat
    from ddenn.report.spelling import ranges

    cut_short = _cut_short(files)
    finished = {run for file in files.values() for run in _runs_in(file.runs)} - cut_short
    done, planned = len(finished), group.planned_runs
    silences = {path: seconds_since_beat(path) for path in files if done < planned}
    busy = [path for path, seconds in silences.items() if seconds is not None and seconds < _SILENT_SECONDS]
    state = "finished" if done >= planned else "running" if busy else "stopped"
    where = f"{next(iter(files))}" + f" and {len(files) - 1} more" * (len(files) > 1)
    lines = [f"{group.label}: {state}, {done} of {planned} runs done ({where})"]
    lines += group.family.progress(files, busy)
    if state != "finished":
        left = [run for run in range(planned) if run not in finished]
        waiting = set(left) - cut_short
        shares = {run: share for run, share in _shares_done(group, files).items() if run in waiting}
        if shares:
            lines += [f"under way: {ranges(sorted(shares))}, on average {sum(shares.values()) / len(shares):.0%} done"]
        if cut_short:
            lines += [f"cut short by failures or by a callback: {ranges(sorted(cut_short))}"]
        if missing := sorted(waiting - shares.keys()):
            lines += [f"missing: {ranges(missing)}"]
        seconds = sum(file.effort.get("seconds", 0) for file in files.values())
        time_left = _time_left(seconds, done + sum(shares.values()), planned, len(busy), group.may_stop_early)
        lines += [time_left + _what_continues(files, left, busy)]
    return _Standing(lines, done, planned, len(busy))


def _runs_in(table: "Columns") -> list[int]:
    return table["run"].tolist() if "run" in table else []


def _cut_short(files: Files) -> set[int]:
    """The runs of a user's problem that failures or a callback ended. They go on when they are started again."""
    from ddenn.engine.experiment.extending import was_cut_short

    ended = [file.runs for file in files.values() if "stop" in file.runs]
    for_good = {run for runs in ended for run in runs["run"][~was_cut_short(runs)].tolist()}
    return {run for runs in ended for run in _runs_in(runs)} - for_good


def _shares_done(group: "Group", files: Files) -> dict[int, float]:
    """Of each run that has begun, by its furthest trace row and whichever of its limits is nearer."""
    limits = {"iteration": group.config["iterations"], "evaluations": group.config.get("evaluations")}
    # A run has a checkpoint before it has a trace row, if its first iteration is slow.
    shares = {run: 0.0 for file in files.values() for run in _runs_in(file.checkpoint)}
    for file in files.values():
        for run, row in {run: row for row, run in enumerate(_runs_in(file.trace))}.items():
            reached = (float(file.trace[column][row]) / limit for column, limit in limits.items() if limit)
            shares[run] = max(shares.get(run, 0.0), *reached)
        # The record of a user's problem runs ahead of both.
        for run, count in Counter(_runs_in(file.record.get("evaluations", {}))).items():
            shares[run] = max(shares.get(run, 0.0), min(1.0, count / (limits["evaluations"] or math.inf)))
    return shares


def _time_left(seconds: float, done: float, planned: int, jobs: int, may_stop_early: bool) -> str:
    from ddenn.engine.experiment.forecast import duration

    if not (seconds and done):
        return "too little is done to tell how long the rest will take"
    left = f"about {duration(seconds * (planned - done) / done / max(jobs, 1))} left at the pace so far"
    return left + ", or less if runs stop early" * may_stop_early


def _shard_of(path: Path) -> tuple[int, int] | None:
    """The I and N of `--shard I/N` that wrote the file."""
    match = _SHARD_FILE.fullmatch(path.name)
    return (int(match[1]), int(match[2])) if match else None


def _what_continues(files: Files, left: list[int], busy: list[Path]) -> str:
    """A job deals its runs to the shards in turn, so one run of one shard tells whose every other run is."""
    from ddenn.report.reading import runs_begun

    shards = {path: shard for path in files if (shard := _shard_of(path))}
    if not shards:
        return "; the same command continues it" * (not busy)
    for path in sorted(shards, key=lambda path: path not in busy):
        if runs := runs_begun(files[path]):
            number, count = shards[path]
            owners = {((number + run - runs[0]) % count, count) for run in left}
            idle = owners - {shards.get(path) for path in busy}
            return f"; to continue it, run the job with {_flags(idle)}" * bool(idle)
    return "; to continue it, run each shard of the job" * (not busy)


def _absent_shards(paths: Iterable[Path]) -> Iterator[str]:
    """A cell whose runs all belong to such shards has no file, so no other line would show that work is left."""
    present: dict[tuple[Path, int], set[int]] = defaultdict(set)
    for path in paths:
        if shard := _shard_of(path):
            present[path.parent, shard[1]].add(shard[0])
    for (folder, count), numbers in present.items():
        if absent := {(number, count) for number in range(count) if number not in numbers}:
            yield f"{folder} has no file from {_flags(absent)}, so the job may have more cells than these"


def _flags(shards: set[tuple[int, int]]) -> str:
    named = ", ".join(f"{number}/{count}" for number, count in sorted(shards)[:_MOST_SHARDS_NAMED])
    return f"--shard {named}" + f", ... ({len(shards):,} in all)" * (len(shards) > _MOST_SHARDS_NAMED)
