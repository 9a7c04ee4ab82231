"""Shares the scoring of candidates among the ranks of a group.

A task is cut into calls of the problem's scorer, and where it is cut never depends on the ranks. A share is some calls
that go to a rank in one message. The leader gives the shares to whichever ranks will be free first, and scores its own
in between.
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
_MAX_SHARE_SECONDS = 0.2  # a rank hands back the rest of a share whose calls have turned out slow
_SHARES_AHEAD = 1.7  # a leader that cannot reply while it scores gives each rank enough to last this many shares
_OVERDUE_REMAINDER = 0.2  # the part of its expected time that an overdue share is taken to need still
_TIME_DECAY = 0.9  # of the moving average of a call's time

# The leader polls for replies a fixed number of times in the time of one call, within these limits.
_POLLS_A_CALL = 200
_MIN_POLL_SECONDS = 5e-4
_MAX_POLL_SECONDS = 0.1
_MAX_IDLE_POLL_SECONDS = 5e-3  # when it has no call of its own


class Scorer(Protocol):
    """The side of a problem that an optimiser needs."""

    call_size: int  # the most candidates in one call of `score`

    def score(self, candidates: np.ndarray, run: int, iteration: int) -> Any:
        """Gives an error for each row."""


class Task(NamedTuple):
    """Candidates to score."""

    run: int
    iteration: int
    numbers: np.ndarray  # by which the search knows the candidates
    candidates: np.ndarray

    def part(self, start: int, stop: int | None = None) -> "Task":
        return Task(self.run, self.iteration, self.numbers[start:stop], self.candidates[start:stop])


class Reply(NamedTuple):
    """A rank's answer to a share."""

    rank: int
    scores: list[Any]  # one for each of a share's first candidates: all of them, unless there was a pause or a failure
    seconds: float
    failure: InputError | ObjectiveError | None


class ScoringWorker:
    """Scores the shares that its rank is given."""

    team_size = 1  # ranks that make each call together; the first of them replies
    replies_promptly = False  # whether the leader serves the other ranks at once while it makes a call

    def __init__(self, scorer: Scorer, group: RankGroup) -> None:
        self.scorer = scorer
        self.group = group
        # A worker that only waits for a child process calls this meanwhile. It gives the seconds until the next time.
        self.while_waiting: Callable[[], float] | None = None

    def score(self, share: Task) -> Reply | None:
        """Scores a share. It stops between calls if a pause is wanted, or if the calls have turned out slow."""
        scores: list[Any] = []
        failure = None
        started = time.perf_counter()
        next_check = started if self.group.rank else started + _SHARE_SECONDS

        try:
            while len(scores) < len(share.numbers):
                now = time.perf_counter()
                if now >= next_check or self.team_size > 1:
                    next_check = now + _SHARE_SECONDS
                    if self._must_stop(overdue=now > started + _MAX_SHARE_SECONDS):
                        break

                new_scores = self._call(share, len(scores))
                if not new_scores:
                    break
                scores += new_scores
        except (InputError, ObjectiveError) as error:
            failure = error

        if self.group.rank % self.team_size:
            return None
        return Reply(self.group.rank, scores, time.perf_counter() - started, failure)

    def _must_stop(self, overdue: bool) -> bool:
        # A leader has given up its lock while it scores, and with it the right to send and receive.
        return overdue or (self.group.rank > 0 and self.group.pause_wanted())

    def _call(self, share: Task, first: int) -> list[Any]:
        """Gives the scores of the call that begins at row `first`, or none if a pause has spoilt it."""
        candidates = share.candidates[first : first + self.scorer.call_size]
        return list(self.scorer.score(candidates, share.run, share.iteration))


class _Assignment(NamedTuple):
    share: Task
    sent: float


class SharedScoring:
    """The leader's side. `on_scored` gets each part of a task that has been scored, with its scores.

    A call of the leader's own may take hours. Meanwhile a second thread can take replies, hand out work and call
    `meanwhile`. The two never act at once, since each holds a lock when it does. Where MPI allows no second thread, a
    leader whose call runs in a child process does the same as it waits.
    """

    def __init__(self, workers: Workers[Any], on_scored: Callable[[Task, list[Any]], None]) -> None:
        self.workers = workers
        self._own: ScoringWorker = workers.own
        self._on_scored = on_scored
        self.call_size = self._own.scorer.call_size
        self.ranks = range(0, workers.group.size - self._own.team_size + 1, self._own.team_size)  # each team's first

        self.refill: Callable[[], bool] | None = None  # submits one more candidate for a free rank, if there is one
        self.meanwhile: Callable[[], None] = lambda: None
        self._meanwhile_due = time.perf_counter() + _MAX_POLL_SECONDS

        self._queue: deque[Task] = deque()  # what no rank has been given
        self._assigned: dict[int, deque[_Assignment]] = {rank: deque() for rank in self.ranks}
        self._last_ended = dict.fromkeys(self.ranks, 0.0)  # when each rank ended a share, as far as the leader knows
        self._awaited_replies = 0
        self._failure: BaseException | None = None

        self._timed_seconds = 0.0
        self._timed_calls = 0.0
        self._calls_a_task = 1

        self._lock = threading.Lock()
        self._lock.acquire()
        self._closed = threading.Event()
        self._listener: threading.Thread | None = None
        self._own.while_waiting = self._serve_others if len(self.ranks) > 1 else None

    def listen_in_background(self) -> None:
        self._own.while_waiting = None
        self._listener = threading.Thread(target=self._listen, name="ddenn-listener", daemon=True)
        self._listener.start()

    def close(self) -> None:
        self._closed.set()
        if self._listener:
            self._listener.join()

    @property
    def call_seconds(self) -> float:
        """The moving average of the time of a call."""
        return max(self._timed_seconds / self._timed_calls, 1e-9) if self._timed_calls else 1.0

    def oldest_seconds(self) -> float | None:
        """Gives the age of the oldest share that is under way."""
        starts = [self._start_of_share(rank) for rank in self.ranks if self._assigned[rank]]
        return time.perf_counter() - min(starts) if starts else None

    def submit(self, task: Task) -> None:
        if len(task.numbers):
            self._queue.append(task)
            self._calls_a_task = math.ceil(len(task.numbers) / self.call_size)

    def advance(self, deadline: float) -> bool:
        """Scores until nothing is left, and says whether that is so. The deadline or a pause ends it early."""
        while self._has_work() or self._awaited_replies:
            if self._queue:
                self._score_own(self._hand_out())
            if self._awaited_replies and not self._failure:
                self._take_replies(wait=not self._has_work())

            if self._failure:
                self.collect()
                raise self._failure

            may_have_more = self._queue or self._awaited_replies or self.refill
            if may_have_more and (time.perf_counter() > deadline or self.workers.group.pause_wanted()):
                return False
        return True

    def collect(self) -> None:
        """Waits for the evaluations that are under way on other ranks."""
        while self._awaited_replies:
            self._take_replies(wait=True)
            self.meanwhile()

    def _has_work(self) -> bool:
        return bool(self._queue or (self.refill and self.refill()))

    def _score_own(self, share: Task) -> None:
        self._assign(0, share)

        self._lock.release()
        try:
            reply = self._own.score(share)
        finally:
            self._lock.acquire()

        assert reply
        self._note_reply(reply)

    def _listen(self) -> None:
        seconds = self._poll_seconds()
        while not self._closed.wait(seconds):
            seconds = self._serve_others()

    def _serve_others(self) -> float:
        """Does the leader's duties while that makes a call, and gives the seconds until they are due again."""
        if not self._closed.is_set() and self._lock.acquire(blocking=False):
            try:
                self._take_replies(wait=False)
                if not (self._failure or self.workers.group.pause_wanted()):
                    self._feed_free_ranks()

                if time.perf_counter() >= self._meanwhile_due:
                    self.meanwhile()
                    self._meanwhile_due = time.perf_counter() + _MAX_POLL_SECONDS
            except BaseException as error:  # the leader raises it when its own call has ended
                self._failure = error
                self._closed.set()
            finally:
                self._lock.release()
        return self._poll_seconds()

    def _poll_seconds(self) -> float:
        if not self._own.replies_promptly or len(self.ranks) == 1:
            return _MAX_POLL_SECONDS
        if not self._timed_calls:
            return _MIN_POLL_SECONDS
        return min(max(self.call_seconds / _POLLS_A_CALL, _MIN_POLL_SECONDS), _MAX_POLL_SECONDS)

    def _calls_a_share(self) -> int:
        even_split = math.ceil(self._calls_a_task / len(self.ranks))
        return max(1, min(int(_SHARE_SECONDS / self.call_seconds), even_split))

    def _feed_free_ranks(self) -> None:
        for rank in self.ranks[1:]:
            if not self._assigned[rank] and self._has_work():
                self._assign(rank, self._next_share(self._calls_a_share()))

    def _hand_out(self) -> Task:
        """Gives shares to the other ranks, and returns the leader's own."""
        is_quick = self._calls_a_task * self.call_seconds < _WORTH_SHARING_SECONDS and not self.refill
        if len(self.ranks) == 1 or is_quick:
            return self._next_share(max(1, int(_SHARE_SECONDS / self.call_seconds)))

        calls = self._calls_a_share()
        own_share = self._next_share(calls)
        if self._own.replies_promptly:
            self._feed_free_ranks()
        else:
            self._assign_ahead(calls)
        return own_share

    def _assign_ahead(self, calls: int) -> None:
        """Gives shares to the ranks that will be free before the leader can serve them again, the soonest first."""
        now = time.perf_counter()
        share_seconds = calls * self.call_seconds
        free_at = [(now + share_seconds, 0)]
        free_at += [(self._free_at(rank, now, share_seconds), rank) for rank in self.ranks[1:]]
        heapq.heapify(free_at)

        reserved = []  # for the leader, so that the others do not take what it would start sooner
        while self._queue and free_at[0][0] < now + _SHARES_AHEAD * share_seconds:
            when, rank = free_at[0]
            heapq.heapreplace(free_at, (when + share_seconds, rank))
            if rank:
                self._assign(rank, self._next_share(calls))
            else:
                reserved.append(self._next_share(calls))
        self._queue.extendleft(reserved)

    def _assign(self, rank: int, share: Task) -> None:
        self._assigned[rank].append(_Assignment(share, time.perf_counter()))
        for member in range(max(rank, 1), rank + self._own.team_size):
            self.workers.post(member, ScoringWorker.score, share)
            self._awaited_replies += 1

    def _next_share(self, calls: int) -> Task:
        task = self._queue.popleft()
        rows = calls * self.call_size
        if rows >= len(task.numbers):
            return task

        self._queue.appendleft(task.part(rows))
        return task.part(0, rows)

    def _start_of_share(self, rank: int) -> float:
        """Gives the time at which a rank began the share that it is scoring."""
        return max(self._last_ended[rank], self._assigned[rank][0].sent)

    def _free_at(self, rank: int, now: float, share_seconds: float) -> float:
        """Estimates when a rank will have scored all its shares."""
        shares = len(self._assigned[rank])
        if not shares:
            return now

        first_ends = max(self._start_of_share(rank) + share_seconds, now + _OVERDUE_REMAINDER * share_seconds)
        return first_ends + (shares - 1) * share_seconds

    def _take_replies(self, wait: bool) -> None:
        if not self._awaited_replies:
            return

        for reply in self._wait_for_replies() if wait else self.workers.replies(False):
            self._awaited_replies -= 1
            if reply:
                self._note_reply(reply)

    def _wait_for_replies(self) -> list[Reply | None]:
        """Waits for a reply, but returns now and then with none, so that the leader can save and show progress."""
        started = time.perf_counter()
        while True:
            replies = self.workers.replies(False)
            waited = time.perf_counter() - started
            if replies or waited > _MAX_POLL_SECONDS:
                return replies

            self.workers.group.pause_wanted()  # which also raises another rank's failure
            time.sleep(min(max(waited, self.call_seconds) / _POLLS_A_CALL, _MAX_IDLE_POLL_SECONDS))

    def _note_reply(self, reply: Reply) -> None:
        self._last_ended[reply.rank] = min(self._start_of_share(reply.rank) + reply.seconds, time.perf_counter())
        self._failure = self._failure or reply.failure

        share = self._assigned[reply.rank].popleft().share
        scored = len(reply.scores)
        if scored < len(share.numbers):
            self._queue.appendleft(share.part(scored))
        if scored:
            self._timed_seconds = _TIME_DECAY * self._timed_seconds + reply.seconds
            self._timed_calls = _TIME_DECAY * self._timed_calls + math.ceil(scored / self.call_size)
            self._on_scored(share.part(0, scored), reply.scores)
