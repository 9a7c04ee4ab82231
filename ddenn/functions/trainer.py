"""A user's problem joined to a search."""

import math
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from ddenn.columns import Columns, one_row
from ddenn.engine.cluster.ranks import Cluster
from ddenn.engine.cluster.signals import Signals
from ddenn.engine.cluster.teams import Team
from ddenn.engine.config import Call, is_program_file
from ddenn.engine.handling import Handling
from ddenn.engine.plain import Stop
from ddenn.engine.plain_trainer import candidates_at_once, group_size_for_calls
from ddenn.engine.trainer import Spread
from ddenn.engine.workers import RankGroup, Workers
from ddenn.errors import InputError
from ddenn.functions.asynchronous import AsynchronousSearch
from ddenn.functions.drivers import Checkpointed, Replayed
from ddenn.functions.evaluator import EvaluatingWorker, Evaluator
from ddenn.functions.network import NetworkProblem
from ddenn.functions.problem import Problem
from ddenn.functions.program import Program
from ddenn.functions.program_file import read_problem
from ddenn.functions.record import RunRecord, Tables, record_limit
from ddenn.functions.search import FunctionSearch
from ddenn.methods import METHODS, OWN
from ddenn.optimisers.auto.search import auto_search
from ddenn.optimisers.own import OwnSearch
from ddenn.streams import NumpyDraws
from ddenn.user_code import load_reference

_FINAL = "final."
_ONLY_IN_RUNS = ("x", "stop", "failures", "known_constraints")


def find_problem(reference: str | None, call: Call, hidden: Any = None) -> Problem:
    """Each rank finds the problem for itself, by its reference or in its own call, so that no function is pickled."""
    if reference is None:
        problem = call.problem
    else:
        problem = read_problem(Path(reference)) if is_program_file(reference) else load_reference(reference)
    if not isinstance(problem, Problem):
        remedy = "; give it bounds with ddenn.Problem(f, bounds)" if callable(problem) else ""
        raise InputError(f"{reference} is a {type(problem).__name__}, not a ddenn.Problem{remedy}")
    problem.prepare()
    problem = problem.with_goals(call.goals) if call.goals else problem
    return problem.with_hidden(hidden) if hidden is not None and isinstance(problem, NetworkProblem) else problem


def is_replayed(method: str, settings: Any) -> bool:
    return method == OWN or getattr(settings, "hybrid", False)


class ObjectiveTrainer:
    """Other ranks get a copy without the `Call`, and `at_work` gives each its own."""

    slow_to_measure = False

    def __init__(
        self, method: str, reference: str | None, call: Call, handling: Handling, earlier: Columns | None, settings: Any
    ) -> None:
        """`earlier` has the evaluations of the search that this one starts from."""
        self.method, self.settings, self.handling, self.earlier = method, settings, handling, earlier
        self._reference, self._call = reference, call
        self._signals = Signals()
        self._team: Team | None = None
        self.warn: Callable[[str], None] = print
        self.threads_allowed = True
        self.folder: Path | None = None  # in which a program's evaluations run
        self.facts: dict[str, Any] = {}
        self.model = self.problem.describe()
        self.most_candidates = candidates_at_once(settings)

    def __getstate__(self) -> dict[str, Any]:
        own_to_a_rank = ("_call", "problem", "evaluator", "_signals", "warn")
        return {name: value for name, value in vars(self).items() if name not in own_to_a_rank}

    @cached_property
    def problem(self) -> Problem:
        hidden = getattr(self.settings, "hidden", None)
        return find_problem(self._reference, self._call, hidden)

    @cached_property
    def evaluator(self) -> Evaluator:
        alone = Team(Cluster(self._signals), 1) if self.handling.ranks_per_evaluation and not self._team else None
        return Evaluator(self.problem, self.settings, self.handling, self.folder, self._signals, self._team or alone)

    def choose_folder(self, out: Path | None) -> None:
        """Rank 0 calls this before it shares the trainer."""
        if not isinstance(self.problem.f, Program):
            return
        chosen = self.handling.folder
        try:
            if chosen:
                os.makedirs(chosen, exist_ok=True)
            if out:
                self.folder = Path(chosen or out.parent, f"{out.stem}.evaluations").absolute()
            else:
                self.folder = Path(tempfile.mkdtemp(prefix="ddenn-", dir=chosen)).absolute()
        except OSError as error:
            raise InputError(f"cannot use --folder {chosen}: {error.strerror}") from None
        for source in self.problem.f.sources:
            if self.folder.is_relative_to(source):
                raise InputError(
                    f"the evaluations would run inside {source}, which is copied for each; give a --folder"
                )

    @contextmanager
    def at_work(self, call: Call, cluster: Cluster, warn: Callable[[str], None]) -> Iterator[None]:
        """Every rank enters this. When the block ends, so have all the processes of its evaluations."""
        self._call, self._signals, self.warn, self.threads_allowed = call, cluster.signals, warn, cluster.allows_threads
        with ExitStack() as stack:
            if self.handling.ranks_per_evaluation:
                self._team = Team(cluster, self.handling.ranks_per_evaluation)
            stack.callback(self.evaluator.close)
            yield
            if self._team:  # after a failure, the other ranks might not come to do the same
                self._team.close()
            if self.folder and cluster.rank == 0:
                with suppress(OSError):  # it stays unless it is empty
                    self.folder.rmdir()

    @property
    def callback(self) -> Callable[..., bool] | None:
        return self._call.callback and partial(self._call.callback, self.problem)

    @property
    def team_size(self) -> int:
        return self.handling.ranks_per_evaluation or 1

    def choose(self, spread: Spread) -> None:
        """Nothing is left to the data."""

    def group_size(self, ranks: int, runs: int) -> int:
        teams, call_size = max(1, ranks // self.team_size), self.settings.call_size if self.problem.vectorized else 1
        if self.method == OWN or self._asynchronous:  # any number of ranks may find work
            return self.team_size * max(1, teams // runs)
        return self.team_size * group_size_for_calls(teams, runs, math.ceil(self.most_candidates / call_size))

    @property
    def _asynchronous(self) -> bool:
        return getattr(self.settings, "asynchronous", False)

    def worker(self, group: RankGroup) -> EvaluatingWorker:
        return EvaluatingWorker(self.evaluator, group, self._asynchronous)

    def search(self, workers: Workers[EvaluatingWorker]) -> FunctionSearch:
        return (AsynchronousSearch if self._asynchronous else FunctionSearch)(workers, self)

    def driver(self, run: int, start: np.ndarray | None = None) -> Checkpointed | Replayed:
        """`start` holds values, and takes the place of the setting."""
        settings, problem, formulation = self.settings, self.problem, self.problem.formulation()
        start = settings.start.points if start is None and settings.start else start
        x0 = None if start is None else problem.space.nearest(problem.variables.points(start))
        if self.method == OWN:
            make = self._call.make or load_reference(settings.optimiser)
            return Replayed(partial(OwnSearch, make, formulation, settings.seed, run), x0)
        if is_replayed(self.method, settings):
            schedule = settings.parallel, settings.asynchronous
            return Replayed(lambda: auto_search(formulation, NumpyDraws(settings.seed, run), *schedule), x0)
        optimiser: Any = METHODS[self.method].optimiser
        return Checkpointed(optimiser(problem.space, settings, NumpyDraws(settings.seed, run), x0), formulation)

    def record(self, run: int, replayed: bool, stored: Tables) -> RunRecord:
        limit = record_limit(self.settings.record_limit, self.problem.space.size)
        return RunRecord(run, self.problem.goals, self.problem.formulation(), limit, replayed, stored)

    def state_after(self, ended: Columns) -> Columns:
        """A checkpoint row at its best point, for a finished run of which version 0.2.0 kept no state."""
        row = {name: column[0] for name, column in ended.items()}
        state = self.driver(int(row["run"]), ended["x"]).state()
        state |= {"run": row["run"], "iteration": row["iterations"] + 1, "spent": row["evaluations"]}
        state |= {"best": row["x"], "error": row["error"], "batch_errors": np.full(self.most_candidates, np.nan)}
        return one_row(state)

    def still_stops(self, ended: Columns) -> bool:
        """Whether this call's callback, too, ends a finished run where an earlier one did."""
        row = {name: column[0] for name, column in ended.items()}
        if row["stop"] != Stop.CALLBACK or not self.callback:
            return False
        share = row["evaluations"] / (self.settings.evaluations or math.inf)
        return self.callback(row["x"], float(row["error"]), int(row["iterations"]), int(row["evaluations"]), share)

    def measure(self, observed: Columns) -> tuple[Columns, Columns]:
        observed = observed or self._nothing_observed()
        runs = {
            name: observed[name]
            for name in ("run", "evaluations", "error", "diversity", *_ONLY_IN_RUNS)
            if name in observed
        }
        runs |= {name.removeprefix(_FINAL): column for name, column in observed.items() if name.startswith(_FINAL)}
        runs |= {"iterations": observed["iteration"], "solved": (observed["stop"] == Stop.GOAL).astype(np.uint8)}
        trace = {
            name: column
            for name, column in observed.items()
            if name not in (*_ONLY_IN_RUNS, "finished") and not name.startswith(_FINAL)
        }
        return {name: column[observed["finished"]] for name, column in runs.items()}, trace

    def _nothing_observed(self) -> Columns:
        """The columns that the search gives, with no rows."""
        row: dict[str, Any] = {"run": 0, "iteration": 0, "evaluations": 0, "finished": False, "stop": np.uint8(0)}
        row |= {"x": self.problem.space.low, "error": 0.0, "failures": 0}
        if self.problem.known:
            row["known_constraints"] = np.zeros(len(self.problem.goals.known))
        if self.method == OWN:  # the user's own is not made an extra time
            row |= {"diversity": 0.0, "restarts": 0}
        else:
            with np.errstate(all="ignore"):
                driver = self.driver(0)
                row |= driver.observe() | {_FINAL + name: value for name, value in driver.estimates().items()}
        return {name: column[:0] for name, column in one_row(row).items()}
