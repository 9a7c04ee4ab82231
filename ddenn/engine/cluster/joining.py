"""Joins this process to the other ranks of its job, if there are any."""

import os
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from ddenn.engine.cluster.failures import FailedElsewhere
from ddenn.engine.cluster.launchers import (
    WORK_ALONE,
    Place,
    connection_hidden,
    launched_place,
    require_unused_connection,
)
from ddenn.engine.cluster.ranks import Cluster
from ddenn.engine.cluster.signals import Signals, handlers_restored
from ddenn.errors import InputError, Paused, UserCodeError
from ddenn.kernels.clock import around_compiling

_SHM_BYTES_A_RANK = 2**23
_AMPLE_SHM_BYTES = 2**30

_at_work: list[Cluster] = []


@contextmanager
def _sparing_small_shm(ranks: int) -> Iterator[None]:
    """Keeps UCX out of a small /dev/shm, as in Docker. It takes 4 MB a rank there, and crashes if that is full."""
    small = False
    with suppress(OSError):
        needed = min(ranks * _SHM_BYTES_A_RANK, _AMPLE_SHM_BYTES)
        small = "UCX_TLS" not in os.environ and shutil.disk_usage("/dev/shm").total < needed

    if small:
        os.environ["UCX_TLS"] = "^posix"  # it then takes System V's shared memory
    try:
        yield
    finally:
        if small:
            del os.environ["UCX_TLS"]


def join(signals: Signals, place: Place | None) -> Cluster:
    """Gives the cluster of all the processes that the launcher started."""
    if place is None:
        return Cluster(signals)

    require_unused_connection()
    started = f"the launcher started {place.least_size} processes"
    try:
        # MPICH takes SIGUSR1 for itself as it starts.
        with handlers_restored(), _sparing_small_shm(place.least_size):
            from ddenn.engine.cluster.mpi import MPI, MPICluster
    except (ImportError, RuntimeError):
        if place.least_size == 1:
            return Cluster(signals)
        raise InputError(
            f"{started}, but mpi4py finds no MPI library; load the site's MPI module, install ddenn's mpich extra, "
            f"or {WORK_ALONE}"
        ) from None

    if MPI.COMM_WORLD.size > 1:
        return MPICluster(signals, MPI.COMM_WORLD)
    if place.least_size > 1:
        library = " ".join(MPI.Get_library_version().splitlines()[0].split(",")[0].split())
        raise InputError(
            f"{started}, but each is rank 0 of 1, so it does not belong to the MPI library in use ({library}); "
            f"use that library's mpirun, or srun with --mpi=pmi2 or --mpi=pmix, or {WORK_ALONE}"
        )
    return Cluster(signals)


def _on_communicator(signals: Signals, comm: Any) -> Cluster:
    from ddenn.engine.cluster.mpi import MPI, MPICluster

    if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise InputError(f"comm must be an mpi4py intracommunicator that holds this process, not {comm!r}")
    return MPICluster(signals, comm) if comm.size > 1 else Cluster(signals)


@contextmanager
def at_work(cluster: Cluster) -> Iterator[None]:
    """Inside the block, a search or a program that an objective starts works alone."""
    _at_work.append(cluster)
    # The search may be in the middle of a round, so a pause then keeps the last save and makes no new one.
    before = around_compiling.set(cluster.signals.interruptible)
    try:
        with connection_hidden():
            yield
    finally:
        around_compiling.reset(before)
        _at_work.remove(cluster)


@contextmanager
def joined(comm: Any = None, heed_signals: bool = False) -> Iterator[Cluster]:
    """Gives the cluster for one call of the library. It prints nothing, never exits, and leaves the process as it was.

    An exception that leaves the block on one rank is raised on all, as soon as each has ended the evaluation that it
    is making.

    Parameters
    ----------
    comm
        An mpi4py communicator, all of whose ranks enter the block. The default is all the processes that the launcher
        started, or this one alone.
    heed_signals
        Whether SIGUSR1, SIGTERM and Ctrl-C ask for a pause inside the block. Only the main thread can heed them.
    """
    signals = Signals()
    with ExitStack() as stack:
        if heed_signals:
            stack.enter_context(handlers_restored())
            signals.listen()

        if comm is None:
            cluster = join(signals, None if _at_work else launched_place())
        else:
            cluster = _on_communicator(signals, comm)

        raised: BaseException | None = None
        try:
            with at_work(cluster):
                yield cluster
                # A signal during the last evaluation must pause the script, which may have more searches to make.
                if heed_signals and any(cluster.all_gather(signals.received)):
                    raise Paused
        except FailedElsewhere:
            pass
        except BaseException as error:
            raised = error
        cluster.leave(raised)

    if cluster.failures:
        raise _error_to_raise(cluster, raised) from None
    if signals.received:  # it came too late for the ranks to agree on, so it is the script's own
        signal.raise_signal(signals.number)


def _error_to_raise(cluster: Cluster, raised: BaseException | None) -> BaseException:
    """Gives what this rank has `raised`, or else a copy of the first failure on another."""
    first = cluster.failures[0]
    error_here = _users_own(raised or first.exception())

    if raised is None:
        error_here.add_note(f"It was raised on rank {first.rank}.")
    if first.rank != cluster.rank:
        _hide_traceback_of(error_here)
    return error_here


def _users_own(error: BaseException) -> BaseException:
    """Gives the exception that the user's code raised, with a note of the point, in place of ddenn's account of it."""
    if not isinstance(error, UserCodeError) or error.original.error is None:
        return error
    error.original.error.add_note(str(error).replace("Traceback (most recent call last):\n", "", 1))
    return error.original.error


def _hide_traceback_of(echo: BaseException) -> None:
    """Prints no traceback for this copy of another rank's exception, should the script not catch it."""
    earlier_hook = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        if error is not echo:
            earlier_hook(kind, error, traceback)

    sys.excepthook = hook
