"""Tells, from the names of a job's files, which of its shards have work left."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ddenn.engine.store.results import Results
from ddenn.report.reading import runs_begun

_SHARD_FILE = re.compile(r"[^.]+\.shard-([0-9]+)-of-([1-9][0-9]{0,6})\.h5")
_MOST_NAMED = 8


class _Shard(NamedTuple):
    """The two numbers of `--shard I/N`."""

    number: int
    total: int


def what_continues(files: Mapping[Path, Results], left: Sequence[int], busy: Sequence[Path]) -> str:
    """Says how to do an experiment's runs that are `left`. It is empty if the jobs on the `busy` files will do them."""
    shards = {path: shard for path in files if (shard := _shard_of(path))}
    if not shards:
        return "" if busy else "the same command continues it"

    # A job deals its runs to the shards in turn, so one run of one shard tells whose every other run is.
    for path in sorted(shards, key=lambda path: path not in busy):
        runs = runs_begun(files[path])
        if runs:
            number, total = shards[path]
            owners = {_Shard((number + run - runs[0]) % total, total) for run in left}
            idle = owners - {shards.get(path) for path in busy}
            return f"to continue it, run the job with {_flags(idle)}" if idle else ""
    return "" if busy else "to continue it, run each shard of the job"


def absent_shards(paths: Iterable[Path]) -> Iterator[str]:
    """Names the shards that have no file. A cell whose runs are all theirs would otherwise go unnoticed."""
    present: dict[tuple[Path, int], set[int]] = defaultdict(set)
    for path in paths:
        shard = _shard_of(path)
        if shard:
            present[path.parent, shard.total].add(shard.number)

    for (folder, total), numbers in present.items():
        absent = {_Shard(number, total) for number in range(total) if number not in numbers}
        if absent:
            yield f"{folder} has no file from {_flags(absent)}, so the job may have more cells than these"


def _shard_of(path: Path) -> _Shard | None:
    match = _SHARD_FILE.fullmatch(path.name)
    return _Shard(int(match[1]), int(match[2])) if match else None


def _flags(shards: set[_Shard]) -> str:
    names = [f"{number}/{total}" for number, total in sorted(shards)[:_MOST_NAMED]]
    if len(shards) > _MOST_NAMED:
        names.append(f"... ({len(shards):,} in all)")
    return f"--shard {', '.join(names)}"
