"""A user's problem joined to a search."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from ddenn.columns import Columns, one_row
from ddenn.engine.cluster.ranks import Cluster
from ddenn.engine.cluster.signals import Signals
from ddenn.engine.cluster.teams import Team
from ddenn.engine.drivers import WithReplay, WithState
from ddenn.engine.handling import Handling
from ddenn.engine.loop import Stop
from ddenn.engine.request import Call, is_program_file
from ddenn.engine.trainer import Spread, group_size_for_calls
from ddenn.engine.workers import RankGroup, Workers
from ddenn.errors import InputError
from ddenn.functions.evaluator import EvaluatingWorker, Evaluator
from ddenn.functions.network import NetworkProblem
from ddenn.functions.problem import Problem
from ddenn.functions.search import FunctionSearch
from ddenn.functions.stage import FINAL, observed_columns
from ddenn.methods import AUTO, METHODS, OWN
from ddenn.optimisers.comparison import Formulation
from ddenn.streams import NumpyDraws
from ddenn.user_code import load_reference

_ONLY_IN_RUNS = ("x", "stop", "failures", "known_constraints")
_OWN_TO_A_RANK = ("problem", "evaluator", "warn", "_call", "_cluster", "_team")


def find_problem(reference: str | None, call: Call, hidden: Any = None) -> Problem:
    """Each rank finds the problem for itself, by its reference or in its own call, so that no function is pickled."""
    if reference is None:
        problem = call.problem
    elif is_program_file(reference):
        from ddenn.functions.program_file import read_problem

        problem = read_problem(Path(reference))
    else:
        problem = load_reference(reference)

    if not isinstance(problem, Problem):
        remedy = "; give it bounds with ddenn.Problem(f, bounds)" if callable(problem) else ""
        raise InputError(f"{reference} is a {type(problem).__name__}, not a ddenn.Problem{remedy}")

    problem.prepare()
    if call.goals:
        problem = problem.with_goals(call.goals)
    if hidden is not None and isinstance(problem, NetworkProblem):
        problem = problem.with_hidden(hidden)
    return problem


class ObjectiveTrainer:
    """A `Trainer`. Other ranks get a copy without the `Call`, and `at_work` gives each its own.

    `earlier` has the evaluations of the search that this one starts from, and `stored_goals` the keywords that a file
    which is continued keeps.
    """

    slow_to_measure = False

    def __init__(
        self,
        method: str,
        reference: str | None,
        call: Call,
        handling: Handling,
        earlier: Columns | None,
        settings: Any,
        stored_goals: dict[str, Any] | None = None,
    ) -> None:
        self.method = method
        self.settings = settings
        self.handling = handling
        self.earlier = earlier
        self._reference = reference
        self._call = call
        self._stored_goals = stored_goals or {}

        self.facts: dict[str, Any] = {}
        self.model = self.problem.describe()
        self.folder: Path | None = None  # in which a program's evaluations run
        self.shows_noise = False  # whether a check of the stored evaluations has met with noise

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _OWN_TO_A_RANK}

    @cached_property
    def problem(self) -> Problem:
        call = self._call._replace(goals={**self._call.goals, **self._stored_goals})
        return find_problem(self._reference, call, getattr(self.settings, "hidden", None))

    @property
    def is_replayed(self) -> bool:
        on_scores = METHODS[self.method].on_scores
        return bool(on_scores and on_scores.replayed)

    @property
    def is_asynchronous(self) -> bool:
        return getattr(self.settings, "asynchronous", False)

    @property
    def team_size(self) -> int:
        return self.handling.ranks_per_evaluation or 1

    @property
    def threads_allowed(self) -> bool:
        return self._cluster.allows_threads

    @property
    def callback(self) -> Callable[..., bool] | None:
        return self._call.callback and partial(self._call.callback, self.problem)

    @contextmanager
    def at_work(self, call: Call, cluster: Cluster, warn: Callable[[str], None]) -> Iterator[None]:
        """Every rank enters this. When the block ends, so have all the processes of its evaluations."""
        self._call = call
        self._cluster = cluster
        self._team = Team(cluster, self.team_size) if self.handling.ranks_per_evaluation else None
        self.warn = warn

        try:
            yield
        finally:
            self.work_in(self.folder)
        if self._team:  # after a failure, the other ranks might not come to do the same
            self._team.close()

    def alone_at_work(self) -> AbstractContextManager[None]:
        """Does what `at_work` does, for the one process that made the trainer."""
        return self.at_work(self._call, Cluster(Signals()), warnings.warn)

    def work_in(self, folder: Path | None) -> None:
        """Ends the processes of the evaluations so far, and has the next ones run in `folder`."""
        if "evaluator" in vars(self):
            vars(self).pop("evaluator").close()
        self.folder = folder

    @cached_property
    def evaluator(self) -> Evaluator:
        signals = self._cluster.signals
        evaluator = Evaluator(self.problem, self.settings, self.handling, self.folder, signals, self._team)
        evaluator.warn = self.warn
        return evaluator

    def choose(self, spread: Spread) -> None:
        """Does nothing, since no setting is left to the data."""

    def group_size(self, ranks: int, runs: int) -> int:
        teams = max(1, ranks // self.team_size)
        if self.method == OWN or self.is_asynchronous:  # any number of ranks may find work
            return self.team_size * max(1, teams // runs)

        call_size = self.settings.call_size if self.problem.vectorized else 1
        calls = math.ceil(self.settings.candidates_at_once / call_size)
        return self.team_size * group_size_for_calls(teams, runs, calls)

    def worker(self, group: RankGroup) -> EvaluatingWorker:
        return EvaluatingWorker(self.evaluator, group, self.is_asynchronous)

    def search(self, workers: Workers[EvaluatingWorker]) -> FunctionSearch:
        ranks_must_wait = not self.threads_allowed and not self.evaluator.isolated
        if self.is_asynchronous and workers.group.size > self.team_size and ranks_must_wait:
            self.warn(
                "this MPI allows no second thread, so free ranks wait while the first one evaluates; "
                "--isolate true avoids that"
            )
        return FunctionSearch(workers, self)

    def driver(self, run: int, formulation: Formulation, with_start: bool = True) -> WithState | WithReplay:
        """Makes a run's optimiser."""
        start = self.settings.start
        if self.method == AUTO:
            formulation = formulation._replace(sprint=self.settings.sprint)
        if self.method == AUTO and start:
            first = self.problem.variables.points(start.points[:1])[0]
            formulation = formulation._replace(start=first, step=self.settings.step)
        return self._driver(run, formulation, start.points if start and with_start else None)

    def _driver(self, run: int, formulation: Formulation, start_values: np.ndarray | None) -> WithState | WithReplay:
        settings, problem, on_scores = self.settings, self.problem, METHODS[self.method].on_scores
        assert on_scores
        make = resolve_name(on_scores.optimiser)
        start = None if start_values is None else problem.space.nearest(problem.variables.points(start_values))

        if self.method == OWN:
            make_own = self._call.make or load_reference(settings.optimiser)
            return WithReplay(make(make_own, formulation, settings.seed, run), start)

        draws = NumpyDraws(settings.seed, run)
        if on_scores.replayed:
            optimiser = make(formulation, draws, settings.parallel, settings.asynchronous)
            return WithReplay(optimiser, start, settings.asynchronous)
        return WithState(make(problem.space, settings, draws, start), formulation)

    def state_after(self, ended: Columns) -> Columns:
        """Makes a checkpoint row at the best point of a finished run, for a file that has no final state of it."""
        row = {name: column[0] for name, column in ended.items()}
        state = self._driver(int(row["run"]), self.problem.formulation(), ended["x"]).state()
        state |= {"run": row["run"], "iteration": row["iterations"] + 1, "spent": row["evaluations"]}
        if not self.is_replayed:
            state |= {"best": row["x"], "error": row["error"]}
            state["batch_errors"] = np.full(self.settings.candidates_at_once, np.nan)
        return one_row(state)

    def still_stops(self, ended: Columns) -> bool:
        """Says whether this call's callback, too, ends a finished run where an earlier one did."""
        row = {name: column[0] for name, column in ended.items()}
        if row["stop"] != Stop.CALLBACK or not self.callback:
            return False
        share = row["evaluations"] / (self.settings.evaluations or math.inf)
        return self.callback(row["x"], float(row["error"]), int(row["iterations"]), int(row["evaluations"]), share)

    def measure(self, observed: Columns) -> tuple[Columns, Columns]:
        observed = observed or self._nothing_observed()
        estimates = {name: column for name, column in observed.items() if name.startswith(FINAL)}

        shared = ("run", "evaluations", "error", "diversity")
        runs = {name: observed[name] for name in (*shared, *_ONLY_IN_RUNS) if name in observed}
        runs |= {name.removeprefix(FINAL): column for name, column in estimates.items()}
        runs |= {"iterations": observed["iteration"], "solved": (observed["stop"] == Stop.GOAL).astype(np.uint8)}

        not_traced = (*_ONLY_IN_RUNS, *estimates, "finished")
        trace = {name: column for name, column in observed.items() if name not in not_traced}
        return {name: column[observed["finished"]] for name, column in runs.items()}, trace

    def _nothing_observed(self) -> Columns:
        """Gives the columns that the search does, with no rows."""
        row: dict[str, Any] = {"run": 0, "iteration": 0, "evaluations": 0, "finished": False, "stop": np.uint8(0)}
        if self.method == OWN:  # the user's own is not made an extra time
            traced, estimates = {"diversity": 0.0, "restarts": 0}, {}
        else:
            with np.errstate(all="ignore"):
                driver = self.driver(0, self.problem.formulation())
                traced, estimates = driver.observe(), driver.estimates()

        row |= observed_columns(self.problem, self.problem.variables.low, 0.0, 0, estimates) | traced
        return {name: column[:0] for name, column in one_row(row).items()}
