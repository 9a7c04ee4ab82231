"""Shares the scoring of candidates among the ranks of a group.

A task is cut into calls of the problem's scorer, and where it is cut never depends on the ranks. The leader hands the
calls to whichever ranks will be free first, and makes its own share of them in between.
"""

import heapq
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from ddenn.engine.workers import RankGroup, Workers
from ddenn.errors import InputError, ObjectiveError

_WORTH_SHARING_SECONDS = 1e-3  # a quicker task is done before messages could be
_SHARE_SECONDS = 0.02  # quick calls are handed out in shares of about this length, to save messages
# A leader that hears little while it scores gives each rank enough to last this many shares.
_SHARES_AHEAD = 1.7
_LONGEST_SHARE = 0.2
_MEMORY = 0.9  # how much of the record of times is kept at each new one
_LOOK_SECONDS = 0.1  # between a busy leader's looks at the other ranks
_LONGEST_SLEEP = 5e-3
_LOOKS_A_CALL, _SHORTEST_LOOK = 200, 5e-4  # the same for a leader that only waits for its own call


class Scorer(Protocol):
    """The side of a problem that an optimiser needs."""

    call_size: int  # the most candidates in one call of `score`

    def score(self, candidates: np.ndarray, run: int, iteration: int) -> Any:
        """An error for each row."""


class Task(NamedTuple):
    run: int
    iteration: int
    numbers: np.ndarray  # by which the search knows the candidates
    candidates: np.ndarray

    def part(self, start: int, stop: int | None = None) -> "Task":
        return Task(self.run, self.iteration, self.numbers[start:stop], self.candidates[start:stop])


class Reply(NamedTuple):
    rank: int
    scores: list[Any]  # one for each of a share's first candidates: all of them, unless there was a pause or a failure
    seconds: float
    failure: InputError | ObjectiveError | None


class ScoringWorker:
    team = 1  # ranks that make each call together; the first of them replies
    attentive = False  # whether the leader must answer the other ranks at once while it makes a call

    def __init__(self, scorer: Scorer, group: RankGroup) -> None:
        self.scorer, self.group = scorer, group

    def score(self, share: Task) -> Reply | None:
        """Stops between calls if a pause is wanted, or if the calls have turned out slow."""
        scores: list[Any] = []
        started, failure = time.perf_counter(), None
        look_at = started if self.group.rank else started + _SHARE_SECONDS
        try:
            while len(scores) < len(share.numbers):
                if (now := time.perf_counter()) >= look_at or self.team > 1:
                    look_at = now + _SHARE_SECONDS
                    if self._must_stop(overdue=now > started + _LONGEST_SHARE):
                        break
                if not (more := self._call(share, len(scores))):
                    break
                scores += more
        except (InputError, ObjectiveError) as error:
            failure = error
        return (
            None
            if self.group.rank % self.team
            else Reply(self.group.rank, scores, time.perf_counter() - started, failure)
        )

    def _must_stop(self, overdue: bool) -> bool:
        # A leader has given up its lock while it scores, and with it the right to send and receive.
        return overdue or (self.group.rank > 0 and self.group.pause_wanted())

    def _call(self, share: Task, first: int) -> list[Any]:
        """The scores of the call that begins at row `first`, or none if a pause has spoilt it."""
        return list(
            self.scorer.score(share.candidates[first : first + self.scorer.call_size], share.run, share.iteration)
        )


class _Share(NamedTuple):
    task: Task
    sent: float


class SharedScoring:
    """The leader's side. `on_scored` gets each part of a task that has been scored, with its scores.

    While the leader makes a call of its own, which may take hours, a second thread can take its place: it takes
    replies, hands out work and calls `meanwhile`. The two never act at once, since each holds a lock when it does.
    """

    def __init__(self, workers: Workers[Any], on_scored: Callable[[Task, list[Any]], None]) -> None:
        own: ScoringWorker = workers.own
        self.workers, self._own, self._on_scored = workers, own, on_scored
        self.call_size, self.ranks = own.scorer.call_size, range(0, workers.group.size - own.team + 1, own.team)
        self.refill: Callable[[], bool] | None = None  # submits one more candidate for a free rank, if there is one
        self.meanwhile: Callable[[], None] = lambda: None
        self._waiting: deque[Task] = deque()  # what no rank has been given
        self._given: dict[int, deque[_Share]] = {rank: deque() for rank in self.ranks}
        self._ended = dict.fromkeys(self.ranks, 0.0)  # when each rank ended its last share, as far as the leader knows
        self._awaited = 0  # replies from other ranks
        self._seconds = self._calls = 0.0
        self._task_calls = 1
        self._failure: BaseException | None = None
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._lock.acquire()
        self._thread: threading.Thread | None = None

    def listen_in_background(self) -> None:
        self._thread = threading.Thread(target=self._listen, name="ddenn-listener", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        if self._thread:
            self._thread.join()

    @property
    def call_seconds(self) -> float:
        return max(self._seconds / self._calls, 1e-9) if self._calls else 1.0

    def oldest_seconds(self) -> float | None:
        """How long the oldest share that is under way has been so."""
        starts = [max(given[0].sent, self._ended[rank]) for rank, given in self._given.items() if given]
        return time.perf_counter() - min(starts) if starts else None

    def submit(self, task: Task) -> None:
        if len(task.numbers):
            self._waiting.append(task)
            self._task_calls = math.ceil(len(task.numbers) / self.call_size)

    def advance(self, deadline: float) -> bool:
        """Scores until nothing is left, and says whether that is so. Returns early at the deadline or for a pause."""
        while self._has_work() or self._awaited:
            if self._waiting:
                self._score_own(self._hand_out())
            if self._awaited and not self._failure:
                self._take_replies(wait=not self._has_work())
            if self._failure:
                self.collect()
                raise self._failure
            if (self._waiting or self._awaited or self.refill) and (
                time.perf_counter() > deadline or self.workers.group.pause_wanted()
            ):
                return False
        return True

    def collect(self) -> None:
        """Waits for the evaluations that are under way on other ranks."""
        while self._awaited:
            self._take_replies(wait=True)
            self.meanwhile()

    def _has_work(self) -> bool:
        return bool(self._waiting or (self.refill and self.refill()))

    def _score_own(self, share: Task) -> None:
        self._give(0, share)
        self._lock.release()
        try:
            reply = self._own.score(share)
        finally:
            self._lock.acquire()
        assert reply
        self._note(reply)

    def _listen(self) -> None:
        called = time.perf_counter()
        while not self._closed.wait(self._look_seconds()):
            if not self._lock.acquire(blocking=False):
                continue
            try:
                self._take_replies(wait=False)
                if not (self._failure or self.workers.group.pause_wanted()):
                    self._feed_free_ranks()
                if time.perf_counter() >= called + _LOOK_SECONDS:
                    self.meanwhile()
                    called = time.perf_counter()
            except BaseException as error:  # the leader raises it when its own call has ended
                self._failure = error
                return
            finally:
                self._lock.release()

    def _look_seconds(self) -> float:
        if not (self._own.attentive and len(self.ranks) > 1):
            return _LOOK_SECONDS
        return (
            min(max(self.call_seconds / _LOOKS_A_CALL, _SHORTEST_LOOK), _LOOK_SECONDS)
            if self._calls
            else _SHORTEST_LOOK
        )

    def _share_calls(self) -> int:
        return max(1, min(int(_SHARE_SECONDS / self.call_seconds), math.ceil(self._task_calls / len(self.ranks))))

    def _feed_free_ranks(self) -> None:
        for rank in self.ranks[1:]:
            if not self._given[rank] and self._has_work():
                self._give(rank, self._next_share(self._share_calls()))

    def _hand_out(self) -> Task:
        """Gives shares to the ranks that will soon be free, the soonest first. Returns the leader's own."""
        if len(self.ranks) == 1 or (self._task_calls * self.call_seconds < _WORTH_SHARING_SECONDS and not self.refill):
            return self._next_share(max(1, int(_SHARE_SECONDS / self.call_seconds)))
        calls = self._share_calls()
        own = [self._next_share(calls)]
        if self._own.attentive:
            self._feed_free_ranks()
            return own[0]
        now, seconds = time.perf_counter(), calls * self.call_seconds
        free = [(now + seconds, 0), *((self._free_at(rank, now, seconds), rank) for rank in self.ranks[1:])]
        heapq.heapify(free)
        while self._waiting and free[0][0] < now + _SHARES_AHEAD * seconds:
            (when, rank), share = free[0], self._next_share(calls)
            heapq.heapreplace(free, (when + seconds, rank))
            if rank:
                self._give(rank, share)
            else:
                own.append(share)  # set aside, so that the others do not take what the leader would start sooner
        self._waiting.extendleft(own[1:])
        return own[0]

    def _give(self, rank: int, share: Task) -> None:
        self._given[rank].append(_Share(share, time.perf_counter()))
        for member in range(max(rank, 1), rank + self._own.team):
            self.workers.post(member, ScoringWorker.score, share)
            self._awaited += 1

    def _next_share(self, calls: int) -> Task:
        task, rows = self._waiting.popleft(), calls * self.call_size
        if rows >= len(task.numbers):
            return task
        self._waiting.appendleft(task.part(rows))
        return task.part(0, rows)

    def _free_at(self, rank: int, now: float, seconds: float) -> float:
        if not (given := self._given[rank]):
            return now
        # A share that is overdue is taken to need a little longer still.
        first_ends = max(max(self._ended[rank], given[0].sent) + seconds, now + 0.2 * seconds)
        return first_ends + (len(given) - 1) * seconds

    def _take_replies(self, wait: bool) -> None:
        if not self._awaited:
            return
        for reply in self._replies() if wait else self.workers.replies(False):
            self._awaited -= 1
            if reply:
                self._note(reply)

    def _replies(self) -> list[Reply | None]:
        """Waits for one, but returns now and then with none, so that the leader can save and show progress."""
        started = time.perf_counter()
        while not (replies := self.workers.replies(False)):
            waited = time.perf_counter() - started
            if waited > _LOOK_SECONDS:
                break
            self.workers.group.pause_wanted()  # which also raises another rank's failure
            time.sleep(min(max(waited, self.call_seconds) / _LOOKS_A_CALL, _LONGEST_SLEEP))
        return replies

    def _note(self, reply: Reply) -> None:
        share, done = self._given[reply.rank].popleft(), len(reply.scores)
        self._ended[reply.rank] = min(max(self._ended[reply.rank], share.sent) + reply.seconds, time.perf_counter())
        self._failure = self._failure or reply.failure
        if done < len(share.task.numbers):
            self._waiting.appendleft(share.task.part(done))
        if done:
            self._seconds = _MEMORY * self._seconds + reply.seconds
            self._calls = _MEMORY * self._calls + math.ceil(done / self.call_size)
            self._on_scored(share.task.part(0, done), reply.scores)
