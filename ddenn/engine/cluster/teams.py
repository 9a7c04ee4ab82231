"""Ranks that make one evaluation together."""

import time
from typing import Any

from ddenn.engine.cluster.launch import FLUSH_SECONDS, say
from ddenn.engine.cluster.ranks import Cluster
from ddenn.errors import InputError

_PATIENCE_SECONDS = 60  # for the other ranks of a team to leave an evaluation in which one has failed


class Team:
    """A block of `size` neighbouring ranks. Every rank of the cluster must make its own at the same time."""

    def __init__(self, cluster: Cluster, size: int) -> None:
        if size > cluster.size:
            raise InputError(
                f"--ranks-per-evaluation {size} needs at least as many ranks, but there are {cluster.size}"
            )

        from mpi4py import MPI

        self._cluster = cluster
        self.comm: MPI.Intracomm = cluster.split(cluster.rank // size) if cluster.size > 1 else MPI.COMM_SELF.Dup()
        self._private_comm = self.comm.Dup()  # the user's function may leave messages behind on `comm`
        self.is_first = self.comm.rank == 0

    def broadcast(self, value: Any) -> Any:
        """Gives the first rank's `value` on every rank."""
        self._barrier(failure=None)
        return self._private_comm.bcast(value)

    def agree(self, outcome: Any, succeeded: bool) -> Any:
        """Gives the outcome of the first rank that did not succeed, or this rank's own if all did."""
        self._barrier(failure=None if succeeded else outcome)

        for failed, failure in self._private_comm.allgather((not succeeded, None if succeeded else outcome)):
            if failed:
                return failure
        return outcome

    def close(self) -> None:
        self._private_comm.Free()
        self.comm.Free()

    def _barrier(self, failure: Any) -> None:
        """Waits for the other ranks.

        After a `failure` they may be waiting for this rank inside the user's function, which only an abort ends.
        """
        from ddenn.engine.cluster.messages import poll

        request = self._private_comm.Ibarrier()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        poll(lambda: request.Test() or (failure and time.monotonic() > deadline))

        if request:  # one that has completed is null
            say(f"ddenn: error: rank {self._cluster.rank} failed, and its team did not return: {failure}")
            time.sleep(FLUSH_SECONDS)
            self._cluster.abort(1)
