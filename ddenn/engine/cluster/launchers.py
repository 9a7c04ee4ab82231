"""Whether a launcher started this process as one of several. MPI's start-up must not be tried otherwise.

A launcher's variables pass to every child process, but the connection behind them serves one start-up only.
"""

import os
import socket
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ddenn.errors import InputError

WORK_ALONE = "set DDENN_MPI=0, which makes each process work alone"


class _Launcher(NamedTuple):
    """The environment variables by which a launcher tells a process its place."""

    rank: str
    size: str
    counts_all: bool  # or else `size` counts only this node's processes


_LAUNCHERS = (
    _Launcher("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", counts_all=True),
    _Launcher("PMI_ID", "MPI_LOCALNRANKS", counts_all=False),  # Hydra's port mode
    _Launcher("PMI_RANK", "PMI_SIZE", counts_all=True),
    _Launcher("PALS_RANKID", "PALS_LOCAL_SIZE", counts_all=False),
    _Launcher("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", counts_all=True),
)
_RANK_ONLY = ("PMIX_RANK", "PMI_RANK", "PALS_RANKID", "ALPS_APP_PE")
_LAUNCHER_PROGRAMS = ("hydra", "mpiexec", "mpirun", "orte", "prte", "slurmstepd", "palsd")
_CONNECTION_VARIABLES = ("PMI_FD", "PMI_PORT", "PMIX_", "OMPI_MCA_ess", "OMPI_MCA_orte_", "OMPI_MCA_pmix")


class Place(NamedTuple):
    """A process's rank, as its launcher announces it."""

    rank: int
    least_size: int  # not every launcher says how many processes it started


def launched_place() -> Place | None:
    """Gives this process's place among those of its launcher, or None if it is to work alone."""
    if os.environ.get("DDENN_MPI") == "0":
        return None

    place = _announced_place()
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and mpi.Is_initialized():
        if mpi.Is_finalized() or (mpi.COMM_WORLD.size == 1 and not place) or _is_child_of_rank():
            return None
        return place or Place(mpi.COMM_WORLD.rank, 1)

    if place is None or _in_interactive_step() or _is_child_of_rank() or not _holds_connection():
        return None
    return place


def _announced_place() -> Place | None:
    """Gives the place that the environment states, or None if it states none, or only one process."""
    for launcher in _LAUNCHERS:
        rank = os.environ.get(launcher.rank, "0" if launcher.counts_all else "")
        size = os.environ.get(launcher.size, "")
        if rank.isdecimal() and size.isdecimal():
            if launcher.counts_all and int(size) == 1:
                return None
            return Place(int(rank), max(int(size), int(rank) + 1))

    for name in _RANK_ONLY:
        rank = os.environ.get(name, "")
        if rank.isdecimal():
            return Place(int(rank), int(rank) + 1)
    return None


def _in_interactive_step() -> bool:
    """Says whether this is the task of `srun --pty` with the terminal, which alone runs what the user types."""
    if "SLURM_PTY_PORT" not in os.environ or {"OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS"} & os.environ.keys():
        return False
    with suppress(OSError), open("/dev/tty", "rb"):
        return True
    return False


def _ancestors() -> Iterator[tuple[Path, bool]]:
    """Yields the folder in /proc of each ancestor, from the parent on, and whether that is a launcher."""
    parent = os.getppid()
    while parent > 1:
        folder = Path(f"/proc/{parent}")
        program, _, status = (folder / "stat").read_text(errors="replace").partition("(")[2].rpartition(")")
        yield folder, program.startswith(_LAUNCHER_PROGRAMS)
        parent = int(status.split()[1])


def nearest_launcher() -> int | None:
    """Gives the process id of the launcher that started this process or an ancestor. Only Linux tells."""
    with suppress(OSError):
        return next((int(folder.name) for folder, is_launcher in _ancestors() if is_launcher), None)
    return None


def _is_child_of_rank() -> bool:
    """Says whether a process between the launcher and this one has loaded MPI. Only Linux tells."""
    rank_names = {name.encode() for name in (*_RANK_ONLY, *(launcher.rank for launcher in _LAUNCHERS))}
    with suppress(OSError):
        for folder, is_launcher in _ancestors():
            names = {entry.partition(b"=")[0] for entry in (folder / "environ").read_bytes().split(b"\0")}
            if is_launcher or not names & rank_names:
                return False
            if b"/libmpi" in (folder / "maps").read_bytes():
                return True
    return False


def reaches_terminal() -> bool:
    """Says whether standard error ends at a terminal. Under mpirun it is a pipe, so mpirun's own decides."""
    with suppress(OSError):
        if not sys.stderr.isatty() and stat.S_ISFIFO(os.fstat(sys.stderr.fileno()).st_mode):
            launchers = [folder for folder, is_launcher in _ancestors() if is_launcher]
            return bool(launchers) and os.readlink(launchers[-1] / "fd/2").startswith(("/dev/pts/", "/dev/tty"))
    return sys.stderr.isatty()


def _holds_connection() -> bool:
    """Says whether the launcher's socket is open here. The program that started this one may have kept it."""
    try:
        return "PMI_FD" not in os.environ or stat.S_ISSOCK(os.fstat(int(os.environ["PMI_FD"])).st_mode)
    except (OSError, ValueError):
        return False


def require_unused_connection() -> None:
    """Refuses a second command in one task. A launcher closes its socket when the first has finished with MPI."""
    if "PMI_FD" in os.environ and "mpi4py.MPI" not in sys.modules:
        with suppress(OSError), socket.socket(fileno=os.dup(int(os.environ["PMI_FD"]))) as connection:
            if connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT) == b"":
                raise InputError(
                    "an earlier command in this task has used the launcher's connection, which serves one command; "
                    f"give each command its own mpirun or srun, or {WORK_ALONE}"
                )


@contextmanager
def connection_hidden() -> Iterator[None]:
    """Inside the block, an MPI program that an objective starts does not take itself for this rank."""
    hidden = {
        name: os.environ.pop(name)
        for name in list(os.environ)
        if name.startswith(_CONNECTION_VARIABLES) and name != "PMIX_RANK"
    }
    try:
        yield
    finally:
        os.environ.update(hidden)
