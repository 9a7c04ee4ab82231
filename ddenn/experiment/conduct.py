"""One experiment from start to end, as every rank runs it."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from ddenn.cluster.world import World
from ddenn.columns import Columns, run_numbers, take
from ddenn.errors import Paused
from ddenn.experiment.leaders import Leader, Root, Worker, follow_root
from ddenn.experiment.record import Record, read_to_continue, require_columns
from ddenn.experiment.setup import Setup
from ddenn.search.loop import ROUND_SECONDS, Course, Crew, serve
from ddenn.settings import Settings
from ddenn.store.results import Results
from ddenn.store.writer import Writer, tidy
from ddenn.train.trainer import Trainer


class Assignment(NamedTuple):
    setup: Setup
    path: Path
    runs: np.ndarray  # that the file is to hold
    planned_runs: int  # of the whole experiment, of which the file may be a shard
    overwrite: bool = False
    checkpoint_every: float = 60.0


class Watcher(Protocol):
    """Called on rank 0 alone."""

    def warn(self, message: str) -> None: ...

    def show(self, done: float, runs: int) -> None:
        """`done` counts a run under way by its share of the iterations."""


class _Plan(NamedTuple):
    settings: Settings
    pending: np.ndarray
    facts: dict | None  # those stored, if the file is continued
    interval: float  # between checkpoints


class _Desk:
    """What only rank 0 has."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self.results: Results | None = None
        self.trainer: Trainer | None = None

    def open(self, assignment: Assignment) -> _Plan:
        setup, path, identity = assignment.setup, assignment.path, assignment.setup.identity()
        self.wanted = len(assignment.runs)

        def read() -> tuple[Results | None, np.ndarray]:
            stored = None if assignment.overwrite else read_to_continue(path, identity)
            return stored, np.setdiff1d(assignment.runs, run_numbers(stored.runs) if stored else [])

        # A finished file needs no right to write, and a refusal should leave no folder behind.
        stored, pending = read()
        if not len(pending):
            tidy(path)
            self.results = stored
            return _Plan(setup.config.settings, pending, None, assignment.checkpoint_every)
        self.trainer = setup.trainer()
        self.writer = self._stack.enter_context(closing(Writer(path)))
        stored, pending = read()  # again, since another job may have saved before it let go
        empty = setup.empty_results(self.trainer, assignment.planned_runs)
        if stored:
            require_columns(path, stored, empty)
        self.results = stored or empty
        self.results.planned_runs = max(assignment.planned_runs, int(self.results.trace["run"].max(initial=-1)) + 1)
        return _Plan(setup.config.settings, pending, stored.facts if stored else None, assignment.checkpoint_every)

    def hand_over_trainer(self) -> Trainer | None:
        """So that the shared copy is the only one."""
        trainer, self.trainer = self.trainer, None
        return trainer


def conduct(world: World, assign: Callable[[], Assignment], watcher: Watcher) -> Results | None:
    """Brings the file that `assign` names up to its runs, and gives its contents on rank 0, which alone calls that."""
    with ExitStack() as stack:
        desk = _Desk(stack)

        def open_desk() -> _Plan:
            with world.signals.interruptible():
                assignment = assign()
            return desk.open(assignment)

        plan = world.from_root(open_desk)
        if len(plan.pending):
            with world.shared(desk.hand_over_trainer()) as trainer:
                assert trainer
                if plan.facts is None:
                    trainer.choose(world.spread)
                else:
                    trainer.facts = plan.facts
                _search(world, trainer, plan, desk, watcher)
            world.from_root(lambda: _require_finished(desk, plan))
        return desk.results


def _require_finished(desk: _Desk, plan: _Plan) -> None:
    assert desk.results
    if not np.isin(plan.pending, desk.results.runs["run"]).all():
        raise Paused


def team_shape(ranks: int, parts: int, runs: int) -> tuple[int, int]:
    """The ranks of a team, and the number of teams."""
    size = min(ranks, parts)
    return size, min(ranks // size, runs)


def _search(world: World, trainer: Trainer, plan: _Plan, desk: _Desk, watcher: Watcher) -> None:
    size, count = team_shape(world.size, plan.settings.parts, len(plan.pending))
    leaders = range(size, size * count, size)
    runs, saved, record = plan.pending[world.rank // size :: count], {}, None
    if desk.results:
        if size * count < world.size:
            watcher.warn(_idle_ranks(world.size, plan, size * count))
        desk.results.facts |= trainer.facts
        record, saved = Record(desk.results, desk.writer), desk.results.checkpoint
        record.save()
    with world.teams(size, count) as team:
        if team is None:
            return
        worker = Worker(trainer, team)
        if team.rank:
            serve(team, worker)
            return
        crew = Crew(team, worker)
        saved = _deal_checkpoint(world, saved, plan.pending, leaders)
        course = Course(trainer.search(worker.host, crew), runs, saved, min(ROUND_SECONDS, plan.interval))
        leader = Leader(world.rank, trainer, crew, course, plan.settings.iterations)
        if record:
            before = desk.wanted - len(plan.pending)
            Root(world, leader, leaders, record, plan.interval).lead(
                lambda done: watcher.show(before + done, desk.wanted)
            )
        else:
            follow_root(world, leader)
        crew.dismiss()


def _deal_checkpoint(world: World, saved: Columns, pending: np.ndarray, leaders: range) -> Columns:
    if world.rank:
        return world.letters(wait=True)[0]
    for team, leader in enumerate(leaders, 1):
        world.post(take(saved, np.isin(run_numbers(saved), pending[team :: len(leaders) + 1])), leader)
    return saved


def _idle_ranks(ranks: int, plan: _Plan, busy: int) -> str:
    who = f"rank {busy} has" if busy == ranks - 1 else f"ranks {busy} to {ranks - 1} have"
    return (
        f"{who} no work: a run takes {plan.settings.parts} rank(s), one for each island or subswarm, and "
        f"{len(plan.pending)} run(s) remain"
    )
