"""A job file as the cells of a grid, and their division into shards. docs/cluster.md describes the format."""

import itertools
import math
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ddenn.data.options import NAMED_PROBLEMS, DataOptions
from ddenn.engine.config import spell
from ddenn.engine.handling import Handling
from ddenn.engine.request import GENERAL_KEYS, Request
from ddenn.errors import InputError, blame
from ddenn.files import by_name, read_toml
from ddenn.methods import AUTO, METHODS
from ddenn.optimisers.settings import Start, start
from ddenn.options import checked, choice, flag, options_of, suggestion
from ddenn.user_code import is_reference

MOST_CELLS = 10_000
MOST_SHARDS = 1_000_000
_COMMAND_FLAGS = ("out", "out_dir", "overwrite", "checkpoint_every", "ranks_per_run", "quiet", "shard", "dry_run")
_CODE_KEYS = ("strategy", "optimiser", "activation")  # these may be FILE.py:NAME
# The other method's word for a setting.
_NAMESAKES = {"topology": "migration", "migration": "topology", "particles": "population", "population": "particles"}


class Cell(NamedTuple):
    label: str  # what sets it apart from the others
    request: Request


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


def _check_keys(values: dict[str, Any]) -> None:
    method = checked("method", values["method"], choice(*METHODS)) if "method" in values else None
    methods = [method] if method else list(METHODS)
    # `Request.parse` says whether the settings of the default search apply.
    classes = [METHODS[name].settings for name in (AUTO, *methods)]
    known = ["method", "problem", *GENERAL_KEYS, *options_of(*classes, DataOptions, Handling)]

    for name in values:
        if name in known:
            continue
        if name in _COMMAND_FLAGS:
            raise InputError(f"{flag(name)} is not a setting of a job; see ddenn run --help")
        if name in ("sweep", "variant"):
            raise InputError(f"{name!r} belongs at the top of the file, not inside another table")
        if name in options_of(*(other.settings for other in METHODS.values())):
            hint = f"; its key for that is {_NAMESAKES[name]!r}" if _NAMESAKES.get(name) in known else ""
            raise InputError(f"{_key(name)!r} is not a setting of {method}{hint}")
        keys = map(_key, [*known, "sweep", "variant"])
        raise InputError(f"unknown key {_key(name)!r}{suggestion(_key(name), keys)}")

    if method is None:
        raise InputError('there is no method; add one, such as method = "dde", "cpso" or "auto"')
    if "problem" not in values:
        raise InputError('there is no problem; add one, such as problem = "monk1"')


def _cell(fixed: dict[str, Any], own: dict[str, Any], folder: Path, runs: int | None) -> Cell:
    values = fixed | own
    _check_keys(values)
    label = " ".join(f"{_key(name)}={spell(value)}" for name, value in own.items() if name != "runs") or "base"

    with blame(f"cell {label}"):
        values = {
            name: _located(name, value, folder) if _is_path(name, value) else value for name, value in values.items()
        }
        request = Request.parse(values.pop("method"), values.pop("problem"), values)
        return Cell(label, replace(request, runs=runs or request.runs))


def _is_path(name: str, value: Any) -> bool:
    """Whether this value of a key names a file or a folder, which is then sought beside the job file."""
    if name == "problem":
        return str(value).lower() not in NAMED_PROBLEMS and not _names_a_module(value)
    if name == "start":
        return isinstance(value, str) and not isinstance(start(value), Start | None)
    return name in ("test", "folder") or (name in _CODE_KEYS and is_reference(value) and not _names_a_module(value))


def _names_a_module(value: Any) -> bool:
    """A module is found by Python's own search, and any other name beside the job file."""
    return is_reference(value) and ".py:" not in value


def _located(name: str, value: Any, folder: Path) -> str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise InputError(f"{name} must be one name in quotes, not {value!r}; a list goes under [sweep]")
    return os.path.join(folder, os.path.expanduser(value))


def _key(name: str) -> str:
    return name.replace("_", "-")
