"""From a request about a user's problem to its setup."""

import math
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ddenn.columns import Columns, run_numbers, take
from ddenn.engine.config import Config, as_stored
from ddenn.engine.experiment.extending import was_cut_short
from ddenn.engine.progress import RunStatus
from ddenn.engine.request import Call, Request, is_program_file
from ddenn.engine.setup import Conductor, Setup
from ddenn.engine.store.results import Results, read_results
from ddenn.functions import start
from ddenn.functions.changes import changed
from ddenn.functions.conductor import conduct
from ddenn.functions.description import Description
from ddenn.functions.folders import temporary_folder
from ddenn.functions.problem import Problem
from ddenn.functions.program import Program
from ddenn.functions.record import RecordLimit, Tables, keys_of, thin_later_runs
from ddenn.functions.settings import settings_for
from ddenn.functions.source_code import Source, changed_function, source_of
from ddenn.functions.stage import WITHOUT_NOISE
from ddenn.functions.trainer import ObjectiveTrainer, find_problem
from ddenn.optimisers.settings import Start

_MAX_NAMED_IN_STATUS = 50  # variables
_FACTS_OF_OBJECTIVE = ("code_digest", "program_digest", "executable_digest", "source")
_PARTS_OF_MODEL = {
    "variables": "the names or kinds of its variables",
    "space": "its bounds",
    "network": "its network",
    "bound": "its bounds",
    "goals": "its objective or constraints",
    "noisy": "whether it is noisy",
}


def setup_for(request: Request, earlier: Results | None) -> "ObjectiveSetup":
    """`earlier` holds the results that the request's `start` names."""
    reference = None if request.call.problem is not None else request.problem
    hidden = request.given.get("hidden")
    problem = find_problem(reference, request.call, hidden)

    is_shared = reference and not request.call.goals and not is_program_file(reference)
    identify = _identity_before_any_call if is_shared else _identity
    code_digest, digest, source = identify(find_problem(reference, Call()) if is_shared else problem, hidden)
    facts = {"variables": problem.space.size, "code_digest": code_digest, "source": source}
    if isinstance(problem.f, Program):
        facts["program_digest"] = problem.f.digest()
        facts["executable_digest"] = problem.f.executable_digest()

    rows, start_file = None, None
    if earlier:
        start_name = str(request.given["start"])
        rows = start.usable_rows(earlier, problem, request.given.get("record_limit"))
        start_file = start_name, _change_of_source(earlier.facts, facts)
        point = Start.at(start.best_point(earlier, start_name, problem))
        request = replace(request, given=request.given | {"start": _as_begun(point, rows, request.begun)})

    settings = settings_for(request, problem)
    return ObjectiveSetup(
        Config(request.method, _name_of(problem, reference), request.preset, settings, request.options, problem.kind),
        digest,
        partial(ObjectiveTrainer, request.method, reference, request.call, request.handling, rows),
        facts,
        sources=_files_of(problem, reference),
        problem=problem,
        is_vouched_for=request.same_objective,
        start_file=start_file,
    )


def _identity(problem: Problem, hidden: Any) -> tuple[str, str, Source]:
    problem = problem if hidden is None else find_problem(None, Call(problem), hidden)
    return *problem.digests(), source_of(problem.f.read if isinstance(problem.f, Program) else problem.f)


# An objective may change its own data, as a simulator does, but all cells of a job must agree on what it is.
_identity_before_any_call = lru_cache(maxsize=256)(_identity)


def _as_begun(point: Start, rows: Columns | None, begun: Results | None) -> Start:
    """A stored search may have begun from the start file's best point within the bounds, and then it still does."""
    if begun and rows and keys_of(point.points)[0] not in keys_of(rows["x"]):
        within = Start.at(rows["x"][rows["error"].argmin()])
        if within == begun.config["start"]:
            return within
    return point


def _name_of(problem: Problem, reference: str | None) -> str:
    if reference and problem.name == "lambda":
        file, _, attribute = reference.rpartition(":")
        return f"{Path(file).stem}.{attribute}"
    return problem.name


def _files_of(problem: Problem, reference: str | None) -> tuple[Path, ...]:
    names = (reference.rpartition(":")[0], reference) if reference else ()
    own = [Path(name) for name in names if name.endswith((".py", ".toml"))]
    return *own, *(problem.f.sources if isinstance(problem.f, Program) else ())


def _change_of_source(stored: dict[str, Any], present: dict[str, Any]) -> str | None:
    """Compares the facts of a file with those of a setup, and says in words what differs."""
    if stored.get("program_digest") != present.get("program_digest"):
        return "its command, templates or files"
    if stored.get("executable_digest") not in (None, present.get("executable_digest")):
        return "the program that it runs"
    name = changed_function(stored.get("source", ()), present["source"])
    return name and f"the source of {name}"


def _runs_with_a_value(results: Results) -> np.ndarray:
    rows = results.record.get("evaluations")
    found = [
        table["run"][table["error"] < math.inf] for table in (results.runs, results.checkpoint) if "error" in table
    ]
    return np.unique(np.concatenate([*found, rows["run"][rows["status"] == b"ok"] if rows else []]))


@dataclass(frozen=True, eq=False, kw_only=True)
class ObjectiveSetup(Setup):
    problem: Problem
    is_vouched_for: bool  # whether the user says that the stored evaluations hold, whatever has changed
    start_file: tuple[str, str | None] | None  # its name, and how its objective's source differs

    is_recorded = True
    optional_columns = WITHOUT_NOISE

    def conductor(self) -> Conductor:
        return conduct

    def continuing(self, path: Path, head: Results, request: Request) -> Setup:
        """Takes the file's identity. Whether the scores are still the same is found later, with all ranks."""
        stored_goals = self.problem.keywords_of(head.model)
        make_trainer: Any = self.make_trainer
        setup = replace(self, digest=head.data_digest, make_trainer=partial(make_trainer, stored_goals=stored_goals))
        problem = self.problem.with_goals(stored_goals) if stored_goals else self.problem

        model = as_stored(problem.describe())
        parts = [what for name, what in _PARTS_OF_MODEL.items() if head.model.get(name) != model.get(name)]
        change = None if self.is_vouched_for else self._change_of_code(head, problem)
        if not parts and not change and head.data_digest == self.digest:
            return setup

        if not len(_runs_with_a_value(read_results(path, ("runs", "checkpoint", "evaluations")))):
            own_folder = {name: head.facts[name] for name in ("folder",) if name in head.facts}
            return replace(self, replaces_existing_file=True, facts=self.facts | own_folder)
        if parts or change:
            raise changed(path, parts[0] if parts else change or "", may_vouch=not parts)
        return setup

    def _change_of_code(self, head: Results, problem: Problem) -> str | None:
        change = _change_of_source(head.facts, self.facts)
        if change or "source" in head.facts or "code_digest" not in head.facts:
            return change

        # Such a file has only one digest of all the code, which differs between versions of Python.
        is_comparable = head.versions["python"].split(".")[:2] == list(platform.python_version_tuple()[:2])
        present = self.facts["code_digest"] if problem is self.problem else problem.digests()[0]
        return "its source" if is_comparable and head.facts["code_digest"] != present else None

    def why_length_matters(self) -> None:
        """A longer run goes on from where the shorter one was, whatever the method."""

    def runs_to_redo(self, stored: Results, runs: np.ndarray, trainer: Any) -> tuple[np.ndarray, np.ndarray]:
        """A run that was cut short goes on. One that has had nothing but failures begins anew."""
        ended = take(stored.runs, was_cut_short(stored.runs) & np.isin(stored.runs["run"], runs))
        going_on = [not trainer.still_stops(take(ended, slice(row, row + 1))) for row in range(len(ended["run"]))]

        # A run that has been refused for missing outputs, or for gaps in its residuals, has no row in /runs.
        rows = stored.record.get("evaluations", {})
        refusals = (b"missing", b"nan") if self.problem.goals.residuals else (b"missing",)
        refused = run_numbers(rows)[np.isin(rows["status"], refusals)] if rows else run_numbers(rows)
        without_value = np.setdiff1d(np.concatenate([stored.runs["run"], refused]), _runs_with_a_value(stored))
        return ended["run"][np.array(going_on, bool)], np.intersect1d(without_value, runs)

    def renew_facts(self, facts: dict[str, Any]) -> None:
        """The user may have vouched for a changed objective."""
        facts |= {name: self.facts[name] for name in _FACTS_OF_OBJECTIVE if name in self.facts}

    @cached_property
    def _description(self) -> Description:
        return Description.of(as_stored(self.problem.describe()))

    def status(self, statuses: list[RunStatus]) -> dict[str, Any]:
        description = self._description
        leader = min(statuses, key=lambda status: (status.error, status.run))
        has_best = leader.error < math.inf
        shows_point = has_best and description.variables.size <= _MAX_NAMED_IN_STATUS
        return {
            "evaluations": sum(status.evaluations for status in statuses),
            "failures": sum(status.failures for status in statuses),
            "objective": description.objective_name,
            "best": description.as_output(float(leader.error)) if has_best else None,
            "best_point": description.variables.named(leader.values) if shows_point else None,
            "oldest_started": min((own.oldest_started for own in statuses if own.oldest_started), default=None),
        }

    def thin_record(self, record: Tables, ended: Columns) -> Tables:
        limit = RecordLimit.of(self.config.settings.record_limit, self.problem.space.size)
        return thin_later_runs(record, ended, self.problem.goals, limit)

    @contextmanager
    def trial(self, trainer: ObjectiveTrainer) -> Iterator[None]:
        chosen = trainer.handling.folder
        folder = temporary_folder(Path(chosen) if chosen else None) if isinstance(self.problem.f, Program) else None
        try:
            with trainer.alone_at_work():
                trainer.work_in(folder)
                yield
        finally:
            if folder:
                shutil.rmtree(folder, ignore_errors=True)
