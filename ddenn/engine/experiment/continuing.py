"""Finds the file that a request continues, and goes on from the settings that are stored in it.

A preset may have changed since a file was begun, or may have been sized for another budget. So a request continues a
file if all that the user states agrees with it, and the file's own settings then take the place of the preset's.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ddenn import __version__
from ddenn.data.options import DataOptions
from ddenn.engine.config import LIMITS, Config, as_stored, differences, limits_of, settings_of
from ddenn.engine.experiment.assignment import Assignment, Launch, batch_job
from ddenn.engine.experiment.extending import is_shorter
from ddenn.engine.experiment.loading import load_setup
from ddenn.engine.request import Request
from ddenn.engine.setup import Setup
from ddenn.engine.store.results import Results, read_results
from ddenn.errors import InputError


def assignment_for(request: Request, out: Path | None, launch: Launch, folder: Path | None = None) -> Assignment:
    """Without `out`, the file is named after the settings and lies in `folder`. Without either, there is no file."""
    runs = np.arange(request.runs)
    if out is None and folder is None:
        return Assignment(load_setup(request), None, runs, request.runs, launch)

    files = StoredFiles([out], any_name=True) if out else StoredFiles(sorted(Path(folder or "").glob("*.h5")))
    setup = None
    if not launch.overwrite:
        setup = files.setup_for(request, may_extend=True)
    elif os.environ.get("SLURM_RESTART_COUNT", "0") != "0" and batch_job():
        # A requeued job has the same arguments, but its --overwrite was meant for the first start only.
        with suppress(InputError):
            begun = files.setup_for(request, may_extend=True)
            if begun.begun and read_results(begun.begun, ()).batch_job == batch_job():
                setup = begun
                launch = launch._replace(overwrite=False)

    setup = setup or load_setup(request)
    path = out or setup.begun or Path(folder or "", f"{setup.config.stem}.h5")
    return Assignment(setup, path, runs, request.runs, launch)


class StoredFiles:
    """The result files that requests may continue.

    Unless `any_name` will do, they are named METHOD-PROBLEM-CONFIGID, perhaps with a digest of the data and a shard.
    """

    def __init__(self, paths: Iterable[Path], any_name: bool = False) -> None:
        self._any_name = any_name
        self._by_problem: dict[str, list[Path]] = defaultdict(list)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in paths:
            words = path.name.partition(".")[0].split("-")
            if any_name or len(words) >= 3:
                self._by_problem["" if any_name else words[1]].append(path)
                self._by_stem["-".join(words[:3])].append(path)

        self._heads: dict[Path, Results | None] = {}
        self._indexes: dict[tuple[Any, ...], dict[str, list[Path]]] = {}
        self._remember = cache(lru_cache(maxsize=2))  # neighbouring cells of a job mostly share their data

    def setup_for(self, request: Request, may_extend: bool = False) -> Setup:
        """Gives the setup that continues one of the files, or else a new one.

        With `may_extend`, a file of shorter runs counts too.
        """
        try:
            fresh = load_setup(request, self._remember)
        except InputError:
            # A file may have been begun with another method, or by other rules for its table, that do allow it.
            for setup in self._continuations(request, None, may_extend):
                return setup
            raise

        request = replace(request, method=fresh.config.method)
        may_extend = may_extend and (self._any_name or fresh.is_recorded)
        for path in self._named_after(fresh):
            head = self._head(path)
            continuing = _continuing(fresh, path, head, request, may_extend) if head else None
            if continuing:
                return continuing

        for setup in self._continuations(request, fresh, may_extend):
            return setup
        return fresh

    def _named_after(self, setup: Setup) -> list[Path]:
        if self._any_name:
            return self._by_problem[""]
        return _of_same_data(self._by_stem[setup.config.stem], setup.digest)

    def _continuations(self, request: Request, fresh: Setup | None, may_extend: bool) -> Iterator[Setup]:
        """Yields a setup for each file that the request agrees with, the longest runs first."""
        found = []
        for path in self._with_given_settings(request, fresh.config if fresh else None):
            head = self._head(path)
            assert head
            if not _asks_for_same(request, head):
                continue
            with suppress(InputError):
                begun, setup = self._as_begun(request, head)
                is_same_problem = path in self._by_problem.get(setup.config.short_problem, ())
                if self._any_name or (is_same_problem and _of_same_data([path], setup.digest)):
                    found.append((path, head, begun, setup))

        found.sort(key=lambda entry: (-(entry[1].config.get("evaluations") or 0), len(entry[2].adopted)))
        for path, head, begun, setup in found:
            continuing = _continuing(setup, path, head, begun, may_extend)
            if continuing:
                yield _with_notice(continuing, head, fresh)

    def _with_given_settings(self, request: Request, config: Config | None) -> list[Path]:
        """Looks files up by the values of the given settings, so that a large job need not compare all pairs."""
        names = tuple(sorted(request.given.keys() - {*LIMITS, "start"}))
        problems = tuple(self._by_problem) if self._any_name or config is None else (config.short_problem,)

        if (problems, names) not in self._indexes:
            index = self._indexes[problems, names] = defaultdict(list)
            for path in (path for problem in problems for path in self._by_problem[problem]):
                head = self._head(path)
                if head:
                    index[repr([head.config.get(name) for name in names])].append(path)

        return self._indexes[problems, names][repr(as_stored([request.given[name] for name in names]))]

    def _as_begun(self, request: Request, head: Results) -> tuple[Request, Setup]:
        """Takes over the stored value of each setting that the preset chose, and would now choose otherwise."""
        request = replace(request, method=head.config["method"], begun=head)
        open_names = _chosen_by_preset(head) - request.given.keys() - {"evaluations"}
        while True:
            setup = load_setup(request, self._remember)
            wanted = setup.config.describe()
            if head.config.get("evaluations") != wanted.get("evaluations"):
                open_names -= {"iterations"}  # they follow from the budget

            differing = {name for name in open_names & wanted.keys() if head.config[name] != wanted[name]}
            if not differing:
                return request, setup

            open_names -= differing
            stored = {name: _as_setting(head.config[name]) for name in differing}
            request = replace(request, adopted=request.adopted | stored)

    def _head(self, path: Path) -> Results | None:
        """Reads all but the tables. An unreadable file is passed over here, and refused with its cause later."""
        if path not in self._heads:
            self._heads[path] = None
            with suppress(InputError):
                self._heads[path] = read_results(path, ())
        return self._heads[path]


def _of_same_data(paths: list[Path], digest: str) -> list[Path]:
    """Where a job has two problems of one name, its files' names end in their digests."""
    suffixes = {path: path.name.partition(".")[0].split("-")[3:] for path in paths}
    own = [path for path in paths if suffixes[path] == [digest[:8]]]
    return own or [path for path in paths if not suffixes[path]]


def _asks_for_same(request: Request, head: Results) -> bool:
    """Whether the request has the method and the preset that began a file, and gives the settings that were given."""
    methods = (head.config.get("method"), head.facts.get("other_method"))
    if request.method not in methods or request.preset != head.config.get("preset"):
        return False
    if request.method != methods[0] and request.method_is_stated and request.method != "dde":
        return False
    return "given" not in head.facts or set(head.facts["given"]) ^ request.given.keys() <= set(LIMITS)


def _chosen_by_preset(head: Results) -> set[str]:
    if "given" not in head.facts:
        return set(head.facts.get("preset_chose", ()))

    kind = head.config.get("kind", "rows")
    return set(settings_of(head.config["method"], kind)) - set(head.facts["given"]) - vars(DataOptions()).keys()


def _as_setting(stored: Any) -> Any:
    return tuple(stored) if isinstance(stored, list) else stored


def _continuing(setup: Setup, path: Path, head: Results, request: Request, may_extend: bool) -> Setup | None:
    wanted = setup.config.describe()
    stored = head.config
    if may_extend and is_shorter(stored, wanted):
        stored = stored | limits_of(wanted)
    if differences(stored, wanted):
        return None
    return replace(setup, begun=path).continuing(path, head, request)


def _with_notice(setup: Setup, head: Results, fresh: Setup | None) -> Setup:
    """Tells the user where an earlier release's file departs from what the same request would begin today."""
    version = head.versions.get("ddenn", "")
    if version == __version__ or fresh is None:
        return setup

    changes = differences(setup.config.describe(), fresh.config.describe())
    if not setup.is_recorded and setup.digest != fresh.digest:
        changes.append("its table is read by that version's rules")
    if not changes:
        return setup

    notice = f"{setup.begun} was begun by ddenn {version}, and keeps its stored settings: {'; '.join(changes)}"
    return replace(setup, notices=(*setup.notices, notice))
