"""How far each experiment has come, in the lines of `ddenn status`."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ddenn.columns import run_numbers
from ddenn.engine.experiment.extending import was_cut_short
from ddenn.engine.experiment.forecast import duration
from ddenn.engine.store.lock import seconds_since_beat
from ddenn.engine.store.results import Results
from ddenn.report.families import family_of
from ddenn.report.groups import Group, Warn, settings_key
from ddenn.report.labels import named
from ddenn.report.reading import read_experiment, read_files, settings_in
from ddenn.report.shards import absent_shards, what_continues
from ddenn.report.spelling import ranges

Files = dict[Path, Results]  # of one experiment
_SILENT_SECONDS = 120  # a living job signs its lock file far more often, but the clocks of hosts differ
_TABLES = ("runs", "trace", "checkpoint", "evaluations")
_COLUMNS = ("run", "iteration", "evaluations", "error", "stop")


class _Standing(NamedTuple):
    lines: list[str]
    done: int
    planned: int
    jobs: int  # that are writing its files now


def status_lines(paths: Sequence[Path], warn: Warn) -> list[str]:
    experiments = _experiments(paths, warn)
    standings = [_standing(group, files) for group, files in experiments.items()]

    lines = ["\n  ".join(standing.lines) for standing in standings]
    lines += absent_shards(path for files in experiments.values() for path in files)
    if len(standings) > 1:
        lines.append(_totals(standings))
    return lines


def _totals(standings: list[_Standing]) -> str:
    finished = sum(standing.done >= standing.planned for standing in standings)
    done = sum(standing.done for standing in standings)
    planned = sum(standing.planned for standing in standings)
    jobs = sum(standing.jobs for standing in standings)
    return f"{finished} of {len(standings)} experiments and {done} of {planned} runs done; {jobs} job(s) running"


def _experiments(paths: Sequence[Path], warn: Warn) -> dict[Group, Files]:
    """Names and orders the experiments as a report does. The groups hold no runs, since joining tables is slow."""
    groups: dict[object, Group] = {}
    files: dict[Group, Files] = defaultdict(dict)
    for path, file in read_files(paths, warn, partial(read_experiment, tables=_TABLES, only=_COLUMNS)).items():
        config = settings_in(file.config)
        own = Group(family_of(config), config, file.data_digest, file.facts, file.model)
        group = groups.setdefault((settings_key(config), file.data_digest), own)
        group.planned_runs = max(group.planned_runs, file.planned_runs)
        files[group][path] = file
    return {group: files[group] for group in named(list(files))}


def _standing(group: Group, files: Files) -> _Standing:
    cut_short = _cut_short(files)
    finished = {run for file in files.values() for run in run_numbers(file.runs).tolist()} - cut_short
    done, planned = len(finished), group.planned_runs
    busy = list(filter(_has_job, files)) if done < planned else []

    state = "finished" if done >= planned else "running" if busy else "stopped"
    first, *others = files
    where = f"{first} and {len(others)} more" if others else first

    lines = [f"{group.label}: {state}, {done} of {planned} runs done ({where})", *group.family.progress(files, busy)]
    if done < planned:
        lines += _work_left(group, files, finished, cut_short, busy)
    return _Standing(lines, done, planned, len(busy))


def _has_job(path: Path) -> bool:
    silence = seconds_since_beat(path)
    return silence is not None and silence < _SILENT_SECONDS


def _cut_short(files: Files) -> set[int]:
    """Finds the runs that failures or a callback have ended. They go on when they are started again."""
    ended = [file.runs for file in files.values() if "stop" in file.runs]
    for_good = {run for runs in ended for run in runs["run"][~was_cut_short(runs)].tolist()}
    return {run for runs in ended for run in runs["run"].tolist()} - for_good


def _work_left(group: Group, files: Files, finished: set[int], cut_short: set[int], busy: list[Path]) -> list[str]:
    left = [run for run in range(group.planned_runs) if run not in finished]
    waiting = set(left) - cut_short
    shares = {run: share for run, share in _shares_done(group, files).items() if run in waiting}
    missing = waiting - shares.keys()

    lines = []
    if shares:
        lines.append(f"under way: {ranges(sorted(shares))}, on average {sum(shares.values()) / len(shares):.0%} done")
    if cut_short:
        lines.append(f"cut short by failures or by a callback: {ranges(sorted(cut_short))}")
    if missing:
        lines.append(f"missing: {ranges(sorted(missing))}")

    time_left = _time_left(group, files, len(finished) + sum(shares.values()), len(busy))
    advice = what_continues(files, left, busy)
    return [*lines, f"{time_left}; {advice}" if advice else time_left]


def _shares_done(group: Group, files: Files) -> dict[int, float]:
    """Gives the share done of each run that has begun, by whichever of its limits is nearer."""
    limits = {"iteration": group.config.get("iterations"), "evaluations": group.config.get("evaluations")}

    # A run has a checkpoint before it has a trace row, if its first iteration is slow.
    shares = {run: 0.0 for file in files.values() for run in run_numbers(file.checkpoint).tolist()}
    for file in files.values():
        last_rows = {run: row for row, run in enumerate(run_numbers(file.trace).tolist())}
        for run, row in last_rows.items():
            reached = [float(file.trace[column][row]) / limit for column, limit in limits.items() if limit]
            shares[run] = max([shares.get(run, 0.0), *reached])

        # The record of a user's problem runs ahead of both.
        for run, count in Counter(run_numbers(file.record.get("evaluations", {})).tolist()).items():
            shares[run] = max(shares.get(run, 0.0), min(1.0, count / (limits["evaluations"] or math.inf)))
    return shares


def _time_left(group: Group, files: Files, runs_done: float, jobs: int) -> str:
    seconds = sum(file.effort.get("seconds", 0) for file in files.values())
    if not (seconds and runs_done):
        return "too little is done to tell how long the rest will take"

    seconds_left = seconds * (group.planned_runs - runs_done) / runs_done / max(jobs, 1)
    text = f"about {duration(seconds_left)} left at the pace so far"
    return f"{text}, or less if runs stop early" if group.may_stop_early else text
