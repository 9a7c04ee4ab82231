"""What the leaders of groups do between rounds. Rank 0 leads the first group, calls for reports and saves them."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from ddenn.columns import Columns, run_numbers, stack, take
from ddenn.engine.cluster.ranks import Cluster
from ddenn.engine.loop import RunQueue
from ddenn.engine.progress import RecordingSearch, RunStatus
from ddenn.engine.trainer import Trainer
from ddenn.engine.workers import RankGroup, Workers
from ddenn.errors import InputError, ObjectiveError, SaveError
from ddenn.portions import portion

if TYPE_CHECKING:  # only rank 0 needs h5py
    from ddenn.engine.experiment.record import ResultsInHand

_PROGRESS_SECONDS = 1.0
_LISTENING_SECONDS = 0.1
_SHORTEST_INTERVAL = 2.0
_WORK_PER_SAVE = 50  # saving takes at most 2% of the time, unless the checkpoint interval asks for more
# Evaluations are saved between checkpoints too, if they are slow: this often, and in at most a tenth of the time.
_RECORD_SECONDS, _WORK_PER_RECORD_SAVE = 0.5, 10
_SLOW_EVALUATION = 0.01


class Request(Enum):
    """From rank 0 to a group's leader."""

    REPORT = auto()
    DISMISS = auto()


class Report(NamedTuple):
    """What a group has done since its last report, up to the state in `checkpoint`."""

    runs: Columns
    trace: Columns
    checkpoint: Columns
    final_states: Columns


class Progress(NamedTuple):
    """From a group's leader to rank 0."""

    leader: int
    runs_done: float  # counting those under way by their share of the iterations or evaluations
    report: Report | None
    last: bool
    news: tuple[list[dict[str, Columns]], list[RunStatus]]  # as a RecordingSearch gives them


class Leader:
    """Takes a group through its runs, and has what it finds measured."""

    def __init__(
        self,
        rank: int,
        trainer: Trainer,
        group: RankGroup,
        queue: RunQueue,
        iterations: int,
        evaluations: int | None = None,
    ) -> None:
        self.rank, self.trainer, self.queue = rank, trainer, queue
        self._most_iterations, self._most_evaluations = iterations, evaluations
        self._evaluations: dict[int, int] = {}  # of each run under way, at its last trace row
        self.workers = Workers(group, trainer, receiver=1)
        self.recording = queue.search if isinstance(queue.search, RecordingSearch) else None
        self.rounds = iter(queue)
        self.done = False
        self._finished = 0
        self._observed: Columns = {}
        self._measured: list[tuple[Columns, Columns]] = []

    def step(self) -> None:
        observed = next(self.rounds, None)
        self.done = observed is None
        if observed:
            self._observed = stack([self._observed, observed])
            self._finished += int(observed["finished"].sum())
            if self._most_evaluations:
                self._evaluations.update(zip(observed["run"].tolist(), observed["evaluations"].tolist(), strict=True))
                for run in observed["run"][observed["finished"]].tolist():
                    del self._evaluations[run]
            self._measure(self.workers.group.size if self.trainer.slow_to_measure else 1)

    def _measure(self, at_a_time: int) -> None:
        """Leaves the rows that would not fill a last batch."""
        count, size = len(run_numbers(self._observed)) // at_a_time * at_a_time, self.workers.group.size
        if not count:
            return
        rows, self._observed = take(self._observed, slice(count)), take(self._observed, slice(count, None))
        if self.trainer.slow_to_measure:
            shares = [(take(rows, portion(count, rank, size)),) for rank in range(size)]
            self._measured += self.workers.ask_each(type(self.trainer).measure, shares)
        else:
            self._measured.append(self.trainer.measure(rows))

    def progress(self, with_report: bool) -> Progress:
        report = None
        if with_report:
            self._measure(1)
            measured, self._measured = self._measured, []
            runs, trace = stack([runs for runs, _ in measured]), stack([trace for _, trace in measured])
            report = Report(runs, trace, self.queue.save(), self.recording.final_states() if self.recording else {})
        under_way = self.queue.iterations_so_far() / self._most_iterations
        if self._most_evaluations:
            under_way = max(under_way, sum(self._evaluations.values()) / self._most_evaluations)
        news = self.recording.news() if self.recording else ([], [])
        return Progress(self.rank, float(self._finished + under_way), report, self.done and with_report, news)


def lead_other_group(cluster: Cluster, leader: Leader, stored: dict[str, Columns]) -> None:
    """For every leader but rank 0."""
    told, requests = -math.inf, []

    def tell(with_report: bool = False) -> None:
        nonlocal told
        if with_report or time.monotonic() > told + (_RECORD_SECONDS / 2 if leader.recording else _PROGRESS_SECONDS):
            cluster.send(leader.progress(with_report), 0)
            told = time.monotonic()

    if leader.recording:
        leader.recording.start_recording(stored, tell, watched=True)
    while not leader.done:
        leader.step()
        requests = cluster.receive()
        leader.done |= cluster.pause_wanted()
        tell(with_report=leader.done or bool(requests))
    while Request.DISMISS not in requests:  # a request may have crossed the last report
        requests = cluster.receive(math.inf)


class Coordinator:
    """Rank 0, which leads its own group, and saves what all groups report at most `interval` seconds apart."""

    def __init__(
        self, cluster: Cluster, leader: Leader, others: range, record: "ResultsInHand", interval: float
    ) -> None:
        self.cluster, self.leader, self.record, self.interval = cluster, leader, record, interval
        self.working = set(others)
        self.runs_done: dict[int, float] = {}
        self._awaited: set[int] | None = None  # during a save, the leaders that have yet to report
        self._due = time.monotonic() + min(interval, _SHORTEST_INTERVAL) if record.writer else math.inf
        self._cost = self._record_due = 0.0

    def lead(self, show: Callable[[float], None], watched: bool) -> None:
        """Returns when every group has finished or paused, and all is saved. `watched` says whether `show` shows."""
        self._show = show
        if recording := self.leader.recording:
            watched = watched or bool(self.record.writer or self.working)
            recording.start_recording(self.record.results.record, self._meanwhile, watched)
        try:
            while not self.leader.done or self.working:
                self.leader.done |= self.cluster.pause_wanted()
                try:
                    if not self.leader.done:
                        self.leader.step()
                except (InputError, ObjectiveError):  # these leave the search in a state that can be continued
                    self._save()
                    raise
                self._listen()
                self._save_if_due()
                self._save_record_and_show()
        except BaseException as error:
            if recording and not isinstance(error, InputError | ObjectiveError | SaveError):
                with suppress(SaveError):
                    self.record.add_news(*recording.news())
                    self.record.save()
            raise
        self._save()
        self._show(sum(self.runs_done.values()))

    def _save(self) -> None:
        self._note(self.leader.progress(with_report=True))
        self.record.save()

    def _meanwhile(self) -> None:
        """During an evaluation of rank 0's own, when its search has no state that could be saved."""
        self._listen()
        self._save_record_and_show()

    def _save_record_and_show(self) -> None:
        if self.leader.recording and self.record.writer and (started := time.monotonic()) >= self._record_due:
            oldest, saved = (
                own.get("oldest_started") or 0 for own in (self.record.status(), self.record.results.effort)
            )
            may_hang = (
                oldest and time.time() > oldest + 1 and abs(oldest - saved) > 1
            )  # `ddenn status` must learn of it
            if may_hang or self.record.has_unsaved(_SLOW_EVALUATION):
                self.record.save()
            self._record_due = started + max(_RECORD_SECONDS, _WORK_PER_RECORD_SAVE * (time.monotonic() - started))
        if self.working <= self.runs_done.keys():  # or a group's earlier work would count as sudden progress
            self._show(sum(self.runs_done.values()))

    def _listen(self) -> None:
        self._note(self.leader.progress(with_report=False))
        started = time.monotonic()
        for progress in self.cluster.receive(_LISTENING_SECONDS * self.leader.done) if self.working else ():
            self._note(progress)
            if progress.report and self._awaited:
                self._awaited.discard(progress.leader)
                self._cost += 0 if self.leader.done else time.monotonic() - started
                started = time.monotonic()
            if progress.last:
                self.working.remove(progress.leader)
                self.cluster.send(Request.DISMISS, progress.leader)

    def _note(self, progress: Progress) -> None:
        self.runs_done[progress.leader] = progress.runs_done
        self.record.add_news(*progress.news)
        if progress.report:
            self.record.add(progress.report)

    def _save_if_due(self) -> None:
        if self._awaited is None and time.monotonic() >= self._due:
            self._awaited, self._cost = set(self.working), 0.0
            for other in self.working:
                self.cluster.send(Request.REPORT, other)
        if self._awaited == set():
            started = time.monotonic()
            self._save()
            cost = self._cost + time.monotonic() - started
            self._awaited = None
            self._due = time.monotonic() + min(self.interval, max(_SHORTEST_INTERVAL, _WORK_PER_SAVE * cost))
