"""A job file as the cells of a grid, and their division into shards. docs/cluster.md describes the format."""

import itertools
import math
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from ddenn.data.options import NAMED_PROBLEMS, DataOptions
from ddenn.engine.config import RUNS, Request, spell
from ddenn.engine.handling import Handling
from ddenn.errors import InputError, blame
from ddenn.files import by_name, read_toml
from ddenn.methods import METHODS, SETTINGS_CLASSES
from ddenn.optimisers.settings import Start, start
from ddenn.options import checked, choice, flag, options_of, suggestion
from ddenn.user_code import is_reference

MOST_CELLS = 10_000
MOST_SHARDS = 1_000_000
_GENERAL_KEYS = ("method", "problem", "preset", "runs", "same_objective", "objective")
_COMMAND_FLAGS = ("out", "out_dir", "overwrite", "checkpoint_every", "ranks_per_run", "quiet", "shard", "dry_run")


class Cell(NamedTuple):
    label: str  # what sets it apart from the others
    request: Request
    runs: int


class Shard(NamedTuple):
    number: int = 0
    of: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
        if not match or not int(match[1]) < int(match[2]) <= MOST_SHARDS:
            raise InputError(f"--shard must be I/N, with I from 0 to N - 1 and N at most {MOST_SHARDS:,}, not {text!r}")
        return cls(int(match[1]), int(match[2]))

    def runs(self, earlier: int, count: int) -> range:
        """Its share of a cell's `count` runs. A job deals its runs in turn, `earlier` of them before this cell."""
        return range((self.number - earlier) % self.of, count, self.of)

    def file_name(self, stem: str) -> str:
        return f"{stem}.h5" if self.of == 1 else f"{stem}.shard-{self.number}-of-{self.of}.h5"


def stem_of(file_name: str) -> str | None:
    """The inverse of `Shard.file_name`."""
    match = re.fullmatch(r"([^.]+)(\.shard-[0-9]+-of-[0-9]+)?\.h5", file_name)
    return match[1] if match else None


def read_job(path: Path, runs: int | None = None) -> list[Cell]:
    """Each variant crossed with the sweep, whose last list varies fastest. `runs` overrides the file's."""
    with blame(path):
        fixed = by_name(read_toml(path, "job file"))
        sweep, variants = _sweep(fixed.pop("sweep", {})), _variants(fixed.pop("variant", [{}]))
        if both := sorted(fixed.keys() & sweep.keys()):
            raise InputError(f"{both[0]!r} is both fixed and in [sweep]; keep one")
        if (size := len(variants) * math.prod(map(len, sweep.values()))) > MOST_CELLS:
            count = f"{size:,}" if size < 10**15 else "far too many"
            raise InputError(f"the grid has {count} cells, and the limit is {MOST_CELLS:,}; split it into several jobs")
        points = [dict(zip(sweep, values, strict=True)) for values in itertools.product(*sweep.values())]
        return [_cell(fixed, point | variant, path.parent, runs) for variant in variants for point in points]


def _sweep(table: Any) -> dict[str, list[Any]]:
    if not isinstance(table, dict):
        raise InputError("sweep must be one table, written [sweep]")
    for key, values in table.items():
        if not isinstance(values, list) or not values:
            raise InputError(
                f"{key!r} in [sweep] must be a list of one or more values, not {values!r}; "
                "a fixed setting goes above [sweep]"
            )
    return by_name(table)


def _variants(tables: Any) -> list[dict[str, Any]]:
    if not isinstance(tables, list) or not tables or not all(isinstance(table, dict) for table in tables):
        raise InputError("each variant must be a table, written [[variant]]")
    return [by_name(table) for table in tables]


def _check_keys(values: dict[str, Any]) -> str:
    """Gives the method, which decides what the other keys may be."""
    method = checked("method", values["method"], choice(*METHODS)) if "method" in values else None
    known = [
        *_GENERAL_KEYS,
        *options_of(*([METHODS[method].settings] if method else SETTINGS_CLASSES), DataOptions, Handling),
    ]
    for name in values:
        if name in known:
            continue
        if name in _COMMAND_FLAGS:
            raise InputError(f"{flag(name)} is not a setting of a job; see ddenn run --help")
        if name in options_of(*SETTINGS_CLASSES):
            raise InputError(f"{_key(name)!r} is not a setting of {method}")
        if name in ("sweep", "variant"):
            raise InputError(f"{name!r} belongs at the top of the file, not inside another table")
        keys = map(_key, [*known, "sweep", "variant"])
        raise InputError(f"unknown key {_key(name)!r}{suggestion(_key(name), keys)}")
    if method is None:
        raise InputError('there is no method; add method = "dde" or method = "cpso"')
    if "problem" not in values:
        raise InputError('there is no problem; add one, such as problem = "monk1"')
    return method


def _cell(fixed: dict[str, Any], own: dict[str, Any], folder: Path, runs: int | None) -> Cell:
    values = fixed | own
    method = _check_keys(values)
    label = " ".join(f"{_key(name)}={spell(value)}" for name, value in own.items() if name != "runs") or "base"
    with blame(f"cell {label}"):
        del values["method"]
        problem = values.pop("problem")
        if str(problem).lower() not in NAMED_PROBLEMS and not _names_a_module(problem):
            problem = _located("problem", problem, folder)
        if "test" in values:
            values["test"] = _located("test", values["test"], folder)
        if "folder" in values:
            values["folder"] = _located("folder", values["folder"], folder)
        for name in ("strategy", "optimiser"):
            if is_reference(values.get(name)) and not _names_a_module(values[name]):
                values[name] = _located(name, values[name], folder)
        if isinstance(values.get("start"), str) and not isinstance(start(values["start"]), Start | None):
            values["start"] = _located("start", values["start"], folder)
        written = checked("runs", values.pop("runs", METHODS[method].default_runs), RUNS)
        return Cell(label, Request.parse(method, problem, values), runs or written)


def _names_a_module(value: Any) -> bool:
    """A module is found by Python's own search, and any other name beside the job file."""
    return is_reference(value) and ".py:" not in value


def _located(name: str, value: Any, folder: Path) -> str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise InputError(f"{name} must be one name in quotes, not {value!r}; a list goes under [sweep]")
    return os.path.join(folder, os.path.expanduser(value))


def _key(name: str) -> str:
    return name.replace("_", "-")
