"""The ranks that work on the same runs, and the typed commands that their leader sends them.

A worker is one rank's share of those runs: its islands or subswarms. A command is a method of the worker's class with
its arguments, so a type checker follows every call between ranks. `mpi4py.futures` does not fit, since its workers hold
no state between tasks and cannot send to each other.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Generic, NamedTuple, ParamSpec, TypeVar, TypeVarTuple

if TYPE_CHECKING:  # --help is quicker without numpy
    import numpy as np

Worker = TypeVar("Worker")
Reply = TypeVar("Reply")
Parameters = ParamSpec("Parameters")
Arguments = TypeVarTuple("Arguments")


class RankGroup:
    """A group of one process. `ddenn.engine.cluster.mpi` has the same over MPI. Rank 0 of a group is its leader."""

    rank = 0
    size = 1
    takes_posts = False  # whether the other ranks now wait for `Workers.post`, whichever handle has told them to

    def scatter(self, messages: Sequence[Any]) -> Any:
        """Gives this rank's one of the leader's `messages`."""
        return messages[0]

    def gather(self, reply: Any) -> list[Any]:
        """Gives the leader the replies of all ranks, in their order."""
        return [reply]

    def all_to_all(self, messages: Sequence[Any]) -> list[Any]:
        """Gives each rank its one of `messages`. Returns what all ranks have given this one, in their order."""
        return [messages[0]]

    def send(self, message: Any, rank: int) -> None:
        """Sends a message that `rank` takes with `receive`, without waiting for it to do so."""
        raise NotImplementedError("a group of one has nobody to send to")

    def receive(self, wait: bool) -> list[Any]:
        """Gives the messages of `send` that have arrived. With `wait`, there is at least one."""
        return []

    def send_to_next(self, rows: "np.ndarray") -> None:
        """Passes `rows` to the next rank on the ring without waiting, so they must never be changed."""
        raise NotImplementedError("a group of one has no neighbours")

    def receive_from_previous(self, room: "np.ndarray", wait: bool) -> int:
        """Puts in `room` the rows that have come from the rank before, and counts them. With `wait`, some have."""
        raise NotImplementedError("a group of one has no neighbours")

    def share_rows(self, rows: "np.ndarray") -> None:
        """Completes `rows` on every rank, when each has filled its own `portion`."""

    def transpose_rows(self, rows: "np.ndarray") -> None:
        """Gives each rank its one of `rows`, and puts in its place the row that that rank gives this one."""

    def deal_rows(self, parts: Sequence["np.ndarray"], room: "np.ndarray") -> int:
        """Gives each rank its one of `parts`. Puts in `room` the rows that all ranks give this one, and counts them.

        They come in no set order. It is `all_to_all` for contiguous arrays, without the copies that pickling makes.
        """
        own = parts[self.rank]
        room[: len(own)] = own.reshape(len(own), *room.shape[1:])
        return len(own)

    def take_least(self, values: "np.ndarray") -> None:
        """Makes each of `values` the least that any rank has."""

    def pause_wanted(self) -> bool:
        """Says whether the job has been asked to pause, as far as this rank knows. Long commands look at this."""
        return False


class Command(NamedTuple):
    """A call that the leader asks a rank to make."""

    receiver: int  # a place among the objects that each rank serves
    method: Callable[..., Any]
    arguments: tuple[Any, ...]
    wants_reply: bool


class _TakePosts:
    """Tells a rank that its next commands will come to it alone."""


class Workers(Generic[Worker]):
    """The leader's handle on the workers of its group, its own included."""

    def __init__(self, group: RankGroup, own: Worker, receiver: int = 0) -> None:
        self.group = group
        self.own = own
        self._receiver = receiver

    def ask(
        self,
        method: Callable[Concatenate[Worker, Parameters], Reply],
        *arguments: Parameters.args,
        **_: Parameters.kwargs,
    ) -> list[Reply]:
        """Has every worker call `method`, and gives their replies in the order of their ranks."""
        return self._send([Command(self._receiver, method, arguments, True)] * self.group.size)

    def tell(
        self,
        method: Callable[Concatenate[Worker, Parameters], Reply],
        *arguments: Parameters.args,
        **_: Parameters.kwargs,
    ) -> Reply:
        """Has every worker call `method`. Gives the leader's own result, and waits for no other."""
        return self._send([Command(self._receiver, method, arguments, False)] * self.group.size)

    def ask_each(
        self, method: Callable[[Worker, *Arguments], Reply], arguments: Sequence[tuple[*Arguments]]
    ) -> list[Reply]:
        """Does what `ask` does, with other arguments for each rank."""
        return self._send([Command(self._receiver, method, own, True) for own in arguments])

    def post(
        self,
        rank: int,
        method: Callable[Concatenate[Worker, Parameters], Any],
        *arguments: Parameters.args,
        **_: Parameters.kwargs,
    ) -> None:
        """Has one other rank call `method`, and does not wait. Its result comes with `replies`."""
        if not self.group.takes_posts:
            self.group.takes_posts = True
            self.group.scatter([_TakePosts()] * self.group.size)
        self.group.send(Command(self._receiver, method, arguments, True), rank)

    def replies(self, wait: bool) -> list[Any]:
        """Gives the results of `post` that have arrived. With `wait`, there is at least one."""
        return self.group.receive(wait)

    def _end_posting(self) -> None:
        if self.group.takes_posts:
            for rank in range(1, self.group.size):
                self.group.send(None, rank)
        self.group.takes_posts = False

    def dismiss(self) -> None:
        """Ends `serve` on the other ranks."""
        self._end_posting()
        self.group.scatter([None] * self.group.size)

    def _send(self, commands: list[Command]) -> Any:
        self._end_posting()
        return _carry_out(self.group, self.own, self.group.scatter(commands))


def _carry_out(group: RankGroup, receiver: Any, command: Command) -> Any:
    result = command.method(receiver, *command.arguments)
    return group.gather(result) if command.wants_reply else result


def serve(group: RankGroup, *receivers: Any) -> None:
    """Carries out the leader's commands until it dismisses the group. Every rank but the leader does this."""
    while (command := group.scatter([])) is not None:
        if isinstance(command, _TakePosts):
            _take_posts(group, receivers)
        else:
            _carry_out(group, receivers[command.receiver], command)


def _take_posts(group: RankGroup, receivers: Sequence[Any]) -> None:
    """Carries out the commands of `Workers.post` until the leader ends them."""
    while True:
        for command in group.receive(wait=True):
            if command is None:
                return
            group.send(command.method(receivers[command.receiver], *command.arguments), 0)
