"""The loop that both methods share: the leader gives an order, each rank steps its parts, the leader merges.

A part is an island or a subswarm. A team is the ranks that host the parts of the same runs.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ddenn.columns import Columns, run_numbers, stack, take

ROUND_SECONDS = 0.2  # a signal is heeded between rounds


class Order(NamedTuple):
    method: str  # of a host
    arguments: tuple[Any, ...]
    reply: bool = True


class Team:
    """A team of one process. `ddenn.cluster.mpi` has the same over MPI. Rank 0 leads."""

    rank = 0
    size = 1

    def scatter(self, orders: Sequence[Any]) -> Any:
        """This rank's one of the leader's `orders`."""
        return orders[0]

    def gather(self, reply: Any) -> list[Any]:
        """On the leader, the replies of all ranks in order."""
        return [reply]

    def exchange(self, outgoing: np.ndarray | None, room: np.ndarray) -> int:
        """Passes `outgoing` rows to the next rank on the ring, and gives how many the rank before put in `room`.

        No message is sent for None, and none is awaited if there is no room.
        """
        raise NotImplementedError("a team of one has no neighbours")

    def take_least(self, values: np.ndarray) -> None:
        """Makes each of `values` the least that any rank has."""


def portion(count: int, index: int, of: int) -> slice:
    """Stretch `index` when `count` things are cut into `of` stretches, the first ones longer by one if need be."""
    size, longer = divmod(count, of)
    return slice(index * size + min(index, longer), (index + 1) * size + min(index + 1, longer))


class Crew:
    """The leader's handle on the hosts of its team."""

    def __init__(self, team: Team, host: Any) -> None:
        self.team, self.host = team, host

    def ask(self, method: str, *arguments: Any) -> list[Any]:
        return self._carry_out([Order(method, arguments)] * self.team.size)

    def tell(self, method: str, *arguments: Any) -> Any:
        """Gives the leader's own result, and waits for no other."""
        return self._carry_out([Order(method, arguments, reply=False)] * self.team.size)

    def ask_each(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        return self._carry_out([Order(method, own) for own in arguments])

    def _carry_out(self, orders: list[Order]) -> Any:
        return _obey(self.team, self.host, self.team.scatter(orders))

    def dismiss(self) -> None:
        self.team.scatter([None] * self.team.size)


def _obey(team: Team, host: Any, order: Order) -> Any:
    result = getattr(host, order.method)(*order.arguments)
    return team.gather(result) if order.reply else result


def serve(team: Team, host: Any) -> None:
    """What every rank but the leader does."""
    while (order := team.scatter([])) is not None:
        _obey(team, host, order)


class Search(Protocol):
    """The leader's side of a method. It has one cohort of runs in flight at a time."""

    capacity: int  # runs of a cohort
    lockstep: bool  # whether a cohort's runs must all be at one iteration

    def begin(self, runs: np.ndarray, saved: Columns) -> None:
        """Starts `runs`, or takes them up from the rows of a checkpoint."""

    def advance(self, patience: float = 0) -> Columns:
        """One round. Gives run, iteration, evaluations, finished, weights and more for each trace row that fell due.

        It may go on for `patience` seconds though rows are due, since they cost less when handled together.
        """

    def iterations(self) -> np.ndarray:
        """How far each run in flight has come."""

    def save(self) -> Columns:
        """Checkpoint rows of the runs in flight."""


class Course:
    """Takes a search through its runs, cohort by cohort."""

    def __init__(self, search: Search, runs: np.ndarray, saved: Columns, patience: float = 0) -> None:
        self.search, self.patience = search, patience
        saved = take(saved, np.isin(run_numbers(saved), runs))
        groups = [saved] if len(run_numbers(saved)) else []
        if groups and search.lockstep:
            groups = [take(saved, saved["iteration"] == at) for at in np.unique(saved["iteration"])]
        self._resumed = [take(group, rows) for group in groups for rows in self._cohorts(len(group["run"]))]
        fresh = np.setdiff1d(runs, run_numbers(saved))
        self._fresh = [fresh[rows] for rows in self._cohorts(len(fresh))]

    def _cohorts(self, count: int) -> list[slice]:
        # None smaller than the capacity, which is what keeps every rank busy.
        cohorts = max(count // self.search.capacity, min(count, 1))
        return [portion(count, index, cohorts) for index in range(cohorts)]

    def __iter__(self) -> Iterator[Columns]:
        while self._resumed or self._fresh:
            saved = self._resumed.pop(0) if self._resumed else {}
            self.search.begin(saved["run"] if saved else self._fresh.pop(0), saved)
            while len(self.search.iterations()):
                yield self.search.advance(self.patience)

    def iterations_so_far(self) -> int:
        """Of all runs under way."""
        return int(self.search.iterations().sum() + sum(saved["iteration"].sum() for saved in self._resumed))

    def save(self) -> Columns:
        in_flight = self.search.save() if len(self.search.iterations()) else {}
        return stack([in_flight, *self._resumed])


def next_trace_point(iteration: int, last: int, per_tenfold: int = 10) -> int:
    """The first iteration after this one that the trace records.

    The step is the largest of 1, 2, 5, 10, 20 and so on that is at most `iteration / per_tenfold`.
    """
    most = max(1, iteration // per_tenfold)
    power = 10 ** (len(str(most)) - 1)
    step = max(lead * power for lead in (1, 2, 5) if lead * power <= most)
    return min(last, (iteration // step + 1) * step)
