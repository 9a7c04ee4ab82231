"""`ddenn status`: how far each experiment has come. It only reads, so it is safe beside a running job."""

import argparse
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ddenn.cli.console import Console
from ddenn.errors import InputError

if TYPE_CHECKING:
    from ddenn.columns import Columns
    from ddenn.report.groups import Group
    from ddenn.store.results import Results

Files = dict[Path, "Results"]  # of one experiment
_SILENT_SECONDS = 120  # a living job signs its lock file far more often, but the clocks of hosts differ
_SHARD_FILE = re.compile(r"[^.]+\.shard-([0-9]+)-of-([1-9][0-9]{0,6})\.h5")
_MOST_SHARDS_NAMED, _MOST_VARIABLES_SHOWN = 8, 12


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
    from ddenn.report.groups import Group, named, read_files, settings_in, settings_key
    from ddenn.store.progress import read_progress

    groups: dict[object, Group] = {}
    files: dict[Group, Files] = defaultdict(dict)
    for path, file in read_files(paths, Console(quiet=True).warn, read_progress).items():
        config, digest = settings_in(file.config), file.data_digest
        group = groups.setdefault((settings_key(config), digest), Group(config, digest, file.facts, 0, {}, {}))
        group.planned_runs = max(group.planned_runs, file.planned_runs)
        files[group][path] = file
    return {group: files[group] for group in named(list(files))}


def _standing(group: "Group", files: Files) -> _Standing:
    from ddenn.report.labels import ranges
    from ddenn.store.lock import seconds_since_beat

    finished = {run for file in files.values() for run in _runs_in(file.runs)}
    done, planned = len(finished), group.planned_runs
    silences = {path: seconds_since_beat(path) for path in files if done < planned}
    busy = [path for path, seconds in silences.items() if seconds is not None and seconds < _SILENT_SECONDS]
    state = "finished" if done >= planned else "running" if busy else "stopped"
    where = f"{next(iter(files))}" + f" and {len(files) - 1} more" * (len(files) > 1)
    lines = [f"{group.label}: {state}, {done} of {planned} runs done ({where})"]
    if "kind" in group.config:
        lines += _search_lines(files, busy)
    if state != "finished":
        left = [run for run in range(planned) if run not in finished]
        shares = {run: share for run, share in _shares_done(group, files).items() if run not in finished}
        if shares:
            lines += [f"under way: {ranges(sorted(shares))}, on average {sum(shares.values()) / len(shares):.0%} done"]
        if missing := [run for run in left if run not in shares]:
            lines += [f"missing: {ranges(missing)}"]
        seconds = sum(file.effort.get("seconds", 0) for file in files.values())
        time_left = _time_left(seconds, done + sum(shares.values()), planned, len(busy), group.may_stop_early)
        lines += [time_left + _what_continues(files, left, busy)]
    return _Standing(lines, done, planned, len(busy))


def _runs_in(table: "Columns") -> list[int]:
    return table["run"].tolist() if "run" in table else []


def _search_lines(files: Files, busy: list[Path]) -> Iterator[str]:
    """For a user's problem. Files of earlier releases count no failures, and have the best value only in a table."""
    from ddenn.experiment.forecast import duration

    # Files of the same runs are copies, of which the furthest counts.
    by_progress = sorted(files.values(), key=lambda file: file.effort.get("evaluations", 0))
    copies = {frozenset(_runs_in(file.runs) + _runs_in(file.checkpoint)): file for file in by_progress}
    efforts: list[dict[str, Any]] = [file.effort for file in copies.values()]
    failures = [effort["failures"] for effort in efforts if "failures" in effort]
    counted = f"{sum(effort.get('evaluations', 0) for effort in efforts):,} evaluations done"
    yield counted + f", {sum(failures):,} failed" * bool(failures)
    if bests := [effort for effort in efforts if effort.get("best") is not None]:
        best = min(bests, key=lambda effort: -effort["best"] if effort["objective"][0] == "-" else effort["best"])
        point = [
            f"{name} = {value:.8g}" if isinstance(value, float) else f"{name} = {value!r}"
            for name, value in (best["best_point"] or {}).items()
        ]
        at = ", at " + ", ".join(point[:_MOST_VARIABLES_SHOWN]) + ", ..." * (len(point) > _MOST_VARIABLES_SHOWN)
        yield f"best {best['objective'].removeprefix('-')}: {best['best']:.10g}" + at * bool(point)
    elif not failures:
        tables = [table for file in files.values() for table in (file.runs, file.trace) if "error" in table]
        if errors := [table["error"].min() for table in tables if len(table["error"])]:
            yield f"best error: {min(errors):.10g}"
    if starts := [start for path in busy if (start := files[path].effort.get("oldest_started")) is not None]:
        yield f"the oldest evaluation under way began {duration(time.time() - min(starts))} ago"


def _shares_done(group: "Group", files: Files) -> dict[int, float]:
    """Of each run that has begun, by its furthest trace row and whichever of its limits is nearer."""
    limits = {"iteration": group.config["iterations"], "evaluations": group.config.get("evaluations")}
    # A run has a checkpoint before it has a trace row, if its first iteration is slow.
    shares = {run: 0.0 for file in files.values() for run in _runs_in(file.checkpoint)}
    for file in files.values():
        for run, row in {run: row for row, run in enumerate(_runs_in(file.trace))}.items():
            reached = (float(file.trace[column][row]) / limit for column, limit in limits.items() if limit)
            shares[run] = max(shares.get(run, 0.0), *reached)
    return shares


def _time_left(seconds: float, done: float, planned: int, jobs: int, may_stop_early: bool) -> str:
    from ddenn.experiment.forecast import duration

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
    shards = {path: shard for path in files if (shard := _shard_of(path))}
    if not shards:
        return "; the same command continues it" * (not busy)
    for path in sorted(shards, key=lambda path: path not in busy):
        if runs := _runs_in(files[path].runs) + _runs_in(files[path].checkpoint):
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
