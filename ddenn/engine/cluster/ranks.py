"""All the ranks of a job. This is a cluster of one process; `ddenn.engine.cluster.mpi` has the same over MPI."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ddenn.engine.cluster.failures import Failure
from ddenn.engine.cluster.signals import Signals
from ddenn.engine.workers import RankGroup
from ddenn.errors import InputError, Paused

Value = TypeVar("Value")


class _Alone(RankGroup):
    def __init__(self, cluster: "Cluster") -> None:
        self._cluster = cluster

    def pause_wanted(self) -> bool:
        return self._cluster.pause_wanted()


class Cluster:
    """The collective calls and messages of a job, as one of its ranks makes them."""

    rank = 0
    size = 1
    ranks_on_node = 1
    allows_threads = True  # whether a second thread may send and receive while the user's code does

    def __init__(self, signals: Signals) -> None:
        self.signals = signals
        self.failures: list[Failure] = []  # those that this rank has heard of

    def pause_wanted(self) -> bool:
        """Says whether any rank has had a signal, as far as this one has heard."""
        return self.signals.received

    def broadcast(self, value: Value) -> Value:
        """Gives rank 0's `value`, on every rank."""
        return value

    def all_gather(self, value: Value) -> list[Value]:
        """Gives every rank's `value`, on every rank."""
        return [value]

    def from_root(self, make: Callable[[], Value]) -> Value:
        """Calls `make` on rank 0, and gives every rank the result. Every rank raises its InputError or Paused."""
        outcome: Any = None
        if self.rank == 0:
            try:
                outcome = make()
            except (InputError, Paused) as stop:
                outcome = stop
        outcome = self.broadcast(outcome)
        if isinstance(outcome, InputError | Paused):
            raise outcome
        return outcome

    def shared(self, value: Value) -> Value:
        """Broadcasts `value`. Its large arrays arrive read-only, and exist once on each node."""
        return value

    def spread(self, function: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
        """Maps `function` over the tasks, with each rank taking its share."""
        results = []
        for first in range(0, len(tasks), self.size):
            self.from_root(self.heed_signals)
            own = tasks[first + self.rank : first + self.rank + 1]
            results += [result for reply in self.all_gather([function(task) for task in own]) for result in reply]
        return results

    def heed_signals(self) -> None:
        """Raises Paused if a pause is wanted."""
        if self.pause_wanted():
            raise Paused

    def group(self, size: int, count: int) -> RankGroup | None:
        """Gives this rank's group, when the first ranks form `count` groups of `size`."""
        return _Alone(self)

    def split(self, colour: int) -> Any:
        """Makes an mpi4py communicator of the ranks that give the same `colour`."""
        raise ValueError("a single process has no communicator to split")

    def send(self, message: Any, rank: int) -> None:
        """Sends between rank 0 and the leader of another group, without waiting."""
        raise ValueError(f"a single process has no rank {rank} to send to")

    def receive(self, patience: float = 0) -> list[Any]:
        """Gives the messages of `send` that have arrived, or the next one that comes within `patience` seconds."""
        return []

    def leave(self, error: BaseException | None = None, patience: float = math.inf) -> bool:
        """Ends this rank's part, with the exception that ended its work, if any, and completes `failures`.

        After a failure it waits `patience` seconds at most for the other ranks, and says whether they all came.
        """
        self.failures = [Failure.of(self.rank, error)] if error else []
        return True

    def abort(self, code: int) -> None:
        """Ends all ranks at once."""
