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
    from ddenn.engine.experiment.result_file import ResultFile

_PROGRESS_SECONDS = 1.0
_LISTENING_SECONDS = 0.1
_SHORTEST_INTERVAL = 2.0
_WORK_PER_SAVE = 50  # saving takes at most 2% of the time, unless the checkpoint interval asks for more

# Evaluations are saved between checkpoints too, if they are slow: this often, and in at most a tenth of the time.
_SLOW_EVALUATION_SECONDS = 0.01
_RECORD_SECONDS = 0.5
_WORK_PER_RECORD_SAVE = 10


class Order(Enum):
    """A message from rank 0 to a group's leader."""

    REPORT = auto()
    DISMISS = auto()


class Report(NamedTuple):
    """What a group has done since its last report, up to the state in `checkpoint`."""

    runs: Columns
    trace: Columns
    checkpoint: Columns
    final_states: Columns


class Progress(NamedTuple):
    """A message from a group's leader to rank 0."""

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
        self.rank = rank
        self.trainer = trainer
        self.queue = queue
        self.workers = Workers(group, trainer, receiver=1)
        self.recording = queue.search if isinstance(queue.search, RecordingSearch) else None
        self.done = False

        self._max_iterations = iterations
        self._max_evaluations = evaluations
        self._evaluations: dict[int, int] = {}  # of each run under way, at its last trace row
        self._finished = 0
        self._rounds = iter(queue)
        self._observed: Columns = {}  # trace rows that have yet to be measured
        self._measured: list[tuple[Columns, Columns]] = []

    def step(self) -> None:
        """Advances the search by one round."""
        observed = next(self._rounds, None)
        self.done = observed is None
        if not observed:
            return

        self._observed = stack([self._observed, observed])
        self._finished += int(observed["finished"].sum())
        if self._max_evaluations:
            self._evaluations.update(zip(observed["run"].tolist(), observed["evaluations"].tolist(), strict=True))
            for run in observed["run"][observed["finished"]].tolist():
                del self._evaluations[run]

        self._measure(self.workers.group.size if self.trainer.slow_to_measure else 1)

    def _measure(self, at_a_time: int) -> None:
        """Measures the observed rows, but for those that would not fill a last batch of this size."""
        count = len(run_numbers(self._observed)) // at_a_time * at_a_time
        if not count:
            return

        rows = take(self._observed, slice(count))
        self._observed = take(self._observed, slice(count, None))
        if self.trainer.slow_to_measure:
            size = self.workers.group.size
            shares = [(take(rows, portion(count, rank, size)),) for rank in range(size)]
            self._measured += self.workers.ask_each(type(self.trainer).measure, shares)
        else:
            self._measured.append(self.trainer.measure(rows))

    def progress(self, with_report: bool) -> Progress:
        report = self._report() if with_report else None
        news = self.recording.news() if self.recording else ([], [])
        if report and self.recording:
            report = report._replace(final_states=self.recording.final_states())

        under_way = self.queue.iterations_so_far() / self._max_iterations
        if self._max_evaluations:
            under_way = max(under_way, sum(self._evaluations.values()) / self._max_evaluations)

        return Progress(self.rank, float(self._finished + under_way), report, self.done and with_report, news)

    def _report(self) -> Report:
        self._measure(1)
        runs = stack([runs for runs, _ in self._measured])
        trace = stack([trace for _, trace in self._measured])
        self._measured = []
        return Report(runs, trace, self.queue.save(), {})


def lead_other_group(cluster: Cluster, leader: Leader, record: dict[str, Columns]) -> None:
    """Does the work of every leader but rank 0."""
    interval = _RECORD_SECONDS / 2 if leader.recording else _PROGRESS_SECONDS
    told_at = -math.inf

    def tell(with_report: bool = False) -> None:
        nonlocal told_at
        if with_report or time.monotonic() > told_at + interval:
            cluster.send(leader.progress(with_report), 0)
            told_at = time.monotonic()

    if leader.recording:
        leader.recording.start_recording(record, tell, watched=True)

    orders = []
    while not leader.done:
        leader.step()
        orders = cluster.receive()
        leader.done |= cluster.pause_wanted()
        tell(with_report=leader.done or bool(orders))

    while Order.DISMISS not in orders:  # an order may have crossed the last report
        orders = cluster.receive(math.inf)


class Coordinator:
    """Rank 0, which leads its own group, and saves what all groups report at most `interval` seconds apart."""

    def __init__(self, cluster: Cluster, leader: Leader, others: range, file: "ResultFile", interval: float) -> None:
        self.cluster = cluster
        self.leader = leader
        self.file = file
        self.interval = interval
        self.working = set(others)
        self.runs_done: dict[int, float] = {}

        self._awaited: set[int] | None = None  # during a save, the leaders that have yet to report
        self._save_seconds = 0.0  # what the present save has cost so far
        self._save_due = time.monotonic() + min(interval, _SHORTEST_INTERVAL) if file.writer else math.inf
        self._record_due = 0.0

    def lead(self, record: dict[str, Columns], show: Callable[[float], None], watched: bool) -> None:
        """Returns when every group has finished or paused, and all is saved. `watched` says whether `show` shows."""
        self._show = show
        recording = self.leader.recording
        if recording:
            recording.start_recording(record, self._meanwhile, watched or bool(self.file.writer or self.working))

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
            # The search's state cannot be trusted, but its evaluations can.
            if recording and not isinstance(error, InputError | ObjectiveError | SaveError):
                with suppress(SaveError):
                    self.file.add_news(*recording.news())
                    self.file.save()
            raise

        self._save()
        self._show(sum(self.runs_done.values()))

    def _save(self) -> None:
        self._note(self.leader.progress(with_report=True))
        self.file.save()

    def _meanwhile(self) -> None:
        """Stands in during an evaluation of rank 0's own, when its search has no state that could be saved."""
        self._listen()
        self._save_record_and_show()

    def _save_record_and_show(self) -> None:
        started = time.monotonic()
        if self.leader.recording and self.file.writer and started >= self._record_due and self.file.is_ready():
            if self._evaluation_may_hang() or self.file.has_unsaved(_SLOW_EVALUATION_SECONDS):
                self.file.save_progress()
            self._record_due = started + max(_RECORD_SECONDS, _WORK_PER_RECORD_SAVE * (time.monotonic() - started))

        if self.working <= self.runs_done.keys():  # or a group's earlier work would count as sudden progress
            self._show(sum(self.runs_done.values()))

    def _evaluation_may_hang(self) -> bool:
        """Whether an evaluation has run for a second, and the file does not tell `ddenn status` of it yet."""
        oldest = self.file.status().get("oldest_started") or 0
        saved = self.file.results.effort.get("oldest_started") or 0
        return bool(oldest) and time.time() > oldest + 1 and abs(oldest - saved) > 1

    def _listen(self) -> None:
        self._note(self.leader.progress(with_report=False))
        if not self.working:
            return

        started = time.monotonic()
        for progress in self.cluster.receive(_LISTENING_SECONDS if self.leader.done else 0):
            self._note(progress)
            if progress.report and self._awaited:
                self._awaited.discard(progress.leader)
                self._save_seconds += 0 if self.leader.done else time.monotonic() - started
                started = time.monotonic()
            if progress.last:
                self.working.remove(progress.leader)
                self.cluster.send(Order.DISMISS, progress.leader)

    def _note(self, progress: Progress) -> None:
        self.runs_done[progress.leader] = progress.runs_done
        self.file.add_news(*progress.news)
        if progress.report:
            self.file.add(progress.report)

    def _save_if_due(self) -> None:
        if not self.file.is_ready():
            return

        if self._awaited is None and time.monotonic() >= self._save_due:
            self._awaited = set(self.working)
            self._save_seconds = 0.0
            for other in self.working:
                self.cluster.send(Order.REPORT, other)

        if self._awaited == set():
            started = time.monotonic()
            self._note(self.leader.progress(with_report=True))
            self.file.save_progress()
            cost = self._save_seconds + time.monotonic() - started
            cost += self.file.writer.disk_seconds if self.file.writer else 0
            self._awaited = None
            self._save_due = time.monotonic() + min(self.interval, max(_SHORTEST_INTERVAL, _WORK_PER_SAVE * cost))
