"""Ranks that make one evaluation together."""

import time
from typing import TYPE_CHECKING, Any

from ddenn.engine.cluster.launch import say
from ddenn.engine.cluster.ranks import Cluster
from ddenn.errors import InputError

if TYPE_CHECKING:
    pass

_PATIENCE_SECONDS = 60  # for the other ranks of a team to leave an evaluation in which one has failed
_FLUSH_SECONDS = 0.2


class Team:
    """Every rank of the cluster makes one, and joins the `size` ranks around it."""

    def __init__(self, cluster: Cluster, size: int) -> None:
        if size > cluster.size:
            raise InputError(
                f"--ranks-per-evaluation {size} needs at least as many ranks, but there are {cluster.size}"
            )
        from mpi4py import MPI

        self._cluster = cluster
        self.comm: MPI.Intracomm = cluster.split(cluster.rank // size) if cluster.size > 1 else MPI.COMM_SELF.Dup()
        self._own = self.comm.Dup()  # the user's function may leave messages behind on `comm`
        self.is_first = self.comm.rank == 0

    def first_ranks(self, value: Any) -> Any:
        """The first rank's `value`."""
        self._meet(None)
        return self._own.bcast(value)

    def agree(self, outcome: Any, succeeded: bool) -> Any:
        """The outcome of the first rank that did not succeed, or else of the team's first rank."""
        self._meet(None if succeeded else outcome)
        failures = [own for own in self._own.allgather(() if succeeded else (outcome,)) if own]
        return failures[0][0] if failures else outcome

    def _meet(self, failure: Any) -> None:
        """After a failure the others may be waiting for this rank inside the function, and only an abort ends that."""
        from ddenn.engine.cluster.messages import poll

        request, deadline = self._own.Ibarrier(), time.monotonic() + _PATIENCE_SECONDS
        poll(lambda: request.Test() or (failure and time.monotonic() > deadline))
        if request:
            say(f"ddenn: error: rank {self._cluster.rank} failed, and its team did not return: {failure}")
            time.sleep(_FLUSH_SECONDS)
            self._cluster.abort(1)

    def close(self) -> None:
        self._own.Free()
        self.comm.Free()
