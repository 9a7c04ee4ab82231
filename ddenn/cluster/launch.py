"""Starts a command on whatever ranks the launcher gave it, and ends them together whatever happens."""

import io
import os
import sys
import time
import traceback
from collections.abc import Callable

from ddenn.cluster.signals import Signals
from ddenn.cluster.world import World
from ddenn.errors import InputError, Paused, SaveError

PAUSED = 75
# What each launcher calls the number of processes and this one's place among them.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)
_OTHER_LAUNCHERS = ("PMIX_RANK", "PMI_RANK", "PALS_RANKID", "ALPS_APP_PE")
_FLUSH_SECONDS = 0.2  # an abort can overtake the message that explains it
_REFUSAL_SECONDS = 2  # likewise, some launchers end the job at the first exit


def _launcher() -> tuple[int, int]:
    """How many processes the launcher started, and which this is."""
    for size, rank in _LAUNCHERS:
        if os.environ.get(size, "").isdigit():
            return int(os.environ[size]), int(os.environ.get(rank, "0"))
    return 1, 0


def _join(signals: Signals, started: int) -> World:
    if started == 1 and not any(name in os.environ for name in _OTHER_LAUNCHERS):
        return World(signals)
    try:
        from ddenn.cluster.mpi import MPI, MPIWorld
    except (ImportError, RuntimeError):
        if started == 1:
            return World(signals)
        raise InputError(
            f"the launcher started {started} processes, but mpi4py finds no MPI library; load the site's MPI module, "
            "or install ddenn's mpich extra"
        ) from None
    signals.listen()  # MPICH takes SIGUSR1 for itself as it starts
    if MPI.COMM_WORLD.size > 1:
        return MPIWorld(signals)
    if started > 1:
        library = " ".join(MPI.Get_library_version().splitlines()[0].split(",")[0].split())
        raise InputError(
            f"the launcher started {started} processes, but each is rank 0 of 1, so it does not belong to the MPI "
            f"library in use ({library}); use that library's mpirun, or srun with --mpi=pmi2 or --mpi=pmix"
        )
    return World(signals)


def complain(problem: object) -> None:
    print(f"ddenn: error: {problem}", file=sys.stderr, flush=True)


def launch(prepare: Callable[[], Callable[[World], None]]) -> int:
    """Runs on every rank the command that `prepare` parses, and gives the exit code."""
    signals = Signals()
    signals.listen()
    # One thread a rank: more would fight the other ranks, and could change the order of a sum.
    os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", OMP_NUM_THREADS="1")
    started, place = _launcher()
    try:
        world = _join(signals, started)
    except InputError as error:
        if place:
            time.sleep(_REFUSAL_SECONDS)
        else:
            complain(error)
        return 2
    if world.rank:
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    elif isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name must not cost the summary
    code = _outcome(world, prepare)
    world.close()
    return code


def _outcome(world: World, prepare: Callable[[], Callable[[World], None]]) -> int:
    try:
        try:
            command = prepare()
        except SystemExit:  # --help
            return 0
        command(world)
        return 0
    except Paused:
        if world.rank == 0:
            print("ddenn: paused; give the same command again to continue", file=sys.stderr, flush=True)
        return PAUSED
    except InputError as error:
        if world.agree_to_stop():
            if world.rank == 0:
                complain(error)
            return 2
        complain(error)
        code = 2
    except SaveError as error:
        complain(error)
        code = 1
    except BrokenPipeError:
        if world.size == 1:
            raise
        code = 1
    except BaseException:  # SystemExit too, which would leave the other ranks waiting
        print(f"ddenn: fault on rank {world.rank}:\n{traceback.format_exc()}", end="", file=sys.stderr, flush=True)
        code = 1
    if world.size > 1:
        time.sleep(_FLUSH_SECONDS)
        world.abort(code)
    return code
