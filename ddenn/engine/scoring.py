"""Shares the scoring of a batch of candidates among the ranks of a group.

A batch is cut into calls of the problem's scorer, and where it is cut never depends on the ranks. The leader hands
the calls to whichever ranks will be free first, and makes its own share of them in between.
"""

import heapq
import math
import time
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ddenn.engine.workers import RankGroup, Workers
from ddenn.errors import InputError, ObjectiveError

_WORTH_SHARING_SECONDS = 1e-3  # a quicker batch is done before messages could be
_SHARE_SECONDS = 0.02  # quick calls are handed out in shares of about this length, to save messages
# The leader hears nothing while it scores, so it gives each rank enough to last this many shares.
_SHARES_AHEAD = 1.7
_MEMORY = 0.9  # how much of the record of times is kept at each new one


class Scorer(Protocol):
    """The side of a problem that an optimiser needs."""

    call_size: int  # the most candidates in one call of `score`

    def score(self, candidates: np.ndarray, run: int, iteration: int) -> np.ndarray:
        """An error for each row."""


@dataclass(eq=False)
class Batch:
    run: int
    iteration: int
    candidates: np.ndarray
    errors: np.ndarray  # NaN where a candidate has not been scored yet


class Scores(NamedTuple):
    rank: int
    errors: np.ndarray  # of the first candidates of a share: all of them, unless there was a pause or a failure
    seconds: float
    failure: InputError | ObjectiveError | None


class ScoringWorker:
    def __init__(self, scorer: Scorer, group: RankGroup) -> None:
        self.scorer, self.group = scorer, group

    def score(self, candidates: np.ndarray, run: int, iteration: int) -> Scores:
        """Stops between calls if a pause is wanted. An error that is not a finite number becomes infinity."""
        errors, done, failure = np.empty(len(candidates)), 0, None
        started = time.perf_counter()
        look_at = started if self.group.rank else started + _SHARE_SECONDS
        try:
            while done < len(candidates):
                if (now := time.perf_counter()) >= look_at:
                    look_at = now + _SHARE_SECONDS
                    if self.group.pause_wanted():
                        break
                call = slice(done, done + self.scorer.call_size)
                errors[call] = self.scorer.score(candidates[call], run, iteration)
                done = min(call.stop, len(candidates))
        except (InputError, ObjectiveError) as error:
            failure = error
        errors = errors[:done]
        errors[~np.isfinite(errors)] = np.inf
        return Scores(self.group.rank, errors, time.perf_counter() - started, failure)


class _Share(NamedTuple):
    rows: slice
    sent: float


class SharedScoring:
    """The leader's side. It has one batch in hand at a time."""

    def __init__(self, workers: Workers[ScoringWorker]) -> None:
        self.workers, self.call_size, self.ranks = workers, workers.own.scorer.call_size, workers.group.size
        self._waiting: deque[slice] = deque()  # stretches of rows that no rank has been given
        self._given: list[deque[_Share]] = [deque() for _ in range(self.ranks)]
        self._ended = [0.0] * self.ranks  # when each rank ended its last share, as far as the leader can tell
        self._under_way = 0
        self._seconds = self._calls = 0.0
        self._failure: Exception | None = None

    def begin(self, batch: Batch, fresh: bool = True) -> None:
        self.batch, gaps = batch, [0, len(batch.errors)]
        if not fresh:
            gaps = np.flatnonzero(np.diff(np.isnan(batch.errors), prepend=False, append=False)).tolist()
        self._waiting = deque(map(slice, gaps[::2], gaps[1::2]))

    def advance(self, deadline: float) -> bool:
        """Scores until the batch is done, and says whether it is. Returns early at the deadline or for a pause."""
        while self._waiting or self._under_way:
            own = self._hand_out() if self._waiting else None
            if own:
                self._note(own, self.workers.own.score(self.batch.candidates[own], *self._when()))
            if self._under_way:
                self._take_replies(wait=not self._waiting)
            if self._failure:
                self.collect()
                raise self._failure
            if (self._waiting or self._under_way) and (
                time.perf_counter() > deadline or self.workers.group.pause_wanted()
            ):
                return False
        return True

    def collect(self) -> None:
        """Waits for the evaluations that are under way on other ranks."""
        while self._under_way:
            self._take_replies(wait=True)

    def _when(self) -> tuple[int, int]:
        return self.batch.run, self.batch.iteration

    def _hand_out(self) -> slice:
        """Gives shares to the ranks that will soon be free, the soonest first. Returns the leader's own."""
        calls = math.ceil(len(self.batch.errors) / self.call_size)
        call_seconds = max(self._seconds / self._calls, 1e-9) if self._calls else 1.0
        alone = self.ranks == 1 or calls * call_seconds < _WORTH_SHARING_SECONDS
        share = max(1, min(int(_SHARE_SECONDS / call_seconds), calls if alone else math.ceil(calls / self.ranks)))
        own = [self._next_rows(share)]
        if not alone:
            now, seconds = time.perf_counter(), share * call_seconds
            free = [(now + seconds, 0), *((self._free_at(rank, now, seconds), rank) for rank in range(1, self.ranks))]
            heapq.heapify(free)
            while self._waiting and free[0][0] < now + _SHARES_AHEAD * seconds:
                (when, rank), rows = free[0], self._next_rows(share)
                heapq.heapreplace(free, (when + seconds, rank))
                if rank:
                    self.workers.post(rank, ScoringWorker.score, self.batch.candidates[rows], *self._when())
                    self._given[rank].append(_Share(rows, now))
                    self._under_way += 1
                else:
                    own.append(rows)  # set aside, so that the others do not take what the leader would start sooner
            self._waiting.extendleft(own[1:])
        return own[0]

    def _next_rows(self, calls: int) -> slice:
        rows = self._waiting.popleft()
        if (stop := rows.start + calls * self.call_size) >= rows.stop:
            return rows
        self._waiting.appendleft(slice(stop, rows.stop))
        return slice(rows.start, stop)

    def _free_at(self, rank: int, now: float, seconds: float) -> float:
        if not (given := self._given[rank]):
            return now
        # A share that is overdue is taken to need a little longer still.
        first_ends = max(max(self._ended[rank], given[0].sent) + seconds, now + 0.2 * seconds)
        return first_ends + (len(given) - 1) * seconds

    def _take_replies(self, wait: bool) -> None:
        for scores in self.workers.replies(wait):
            share = self._given[scores.rank].popleft()
            ended = max(self._ended[scores.rank], share.sent) + scores.seconds
            self._ended[scores.rank], self._under_way = min(ended, time.perf_counter()), self._under_way - 1
            self._note(share.rows, scores)

    def _note(self, rows: slice, scores: Scores) -> None:
        reached = rows.start + len(scores.errors)
        self.batch.errors[rows.start : reached] = scores.errors
        if reached < rows.stop:
            self._waiting.appendleft(slice(reached, rows.stop))
        if len(scores.errors):
            self._seconds = _MEMORY * self._seconds + scores.seconds
            self._calls = _MEMORY * self._calls + math.ceil(len(scores.errors) / self.call_size)
        self._failure = self._failure or scores.failure
