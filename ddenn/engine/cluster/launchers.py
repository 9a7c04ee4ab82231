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
# The variable with a process's rank, the one with a count of processes, and whether that counts all or this node's.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", True),
    ("PMI_ID", "MPI_LOCALNRANKS", False),  # Hydra's port mode
    ("PMI_RANK", "PMI_SIZE", True),
    ("PALS_RANKID", "PALS_LOCAL_SIZE", False),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", True),
)
_RANK_ONLY = ("PMIX_RANK", "PMI_RANK", "PALS_RANKID", "ALPS_APP_PE")
_LAUNCHER_PROGRAMS = ("hydra", "mpiexec", "mpirun", "orte", "prte", "slurmstepd", "palsd")
_CONNECTION_VARIABLES = ("PMI_FD", "PMI_PORT", "PMIX_", "OMPI_MCA_ess", "OMPI_MCA_orte_", "OMPI_MCA_pmix")


class Place(NamedTuple):
    rank: int
    least_size: int  # not every launcher says how many processes it started


def launched_place() -> Place | None:
    """This process's place among those of its launcher, or None if it is to work alone."""
    if os.environ.get("DDENN_MPI") == "0":
        return None
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and mpi.Is_initialized():
        alone = mpi.Is_finalized() or (mpi.COMM_WORLD.size == 1 and not _announced_place()) or _is_child_of_rank()
        return None if alone else _announced_place() or Place(mpi.COMM_WORLD.rank, 1)
    place = _announced_place()
    if place is None or _in_interactive_step() or _is_child_of_rank() or not _holds_connection():
        return None
    return place


def _announced_place() -> Place | None:
    for rank_name, size_name, counts_all in _LAUNCHERS:
        rank, size = os.environ.get(rank_name, "0" if counts_all else ""), os.environ.get(size_name, "")
        if rank.isdecimal() and size.isdecimal():
            return None if counts_all and int(size) == 1 else Place(int(rank), max(int(size), int(rank) + 1))
    for name in _RANK_ONLY:
        if (rank := os.environ.get(name, "")).isdecimal():
            return Place(int(rank), int(rank) + 1)
    return None


def _in_interactive_step() -> bool:
    """Of the tasks of `srun --pty`, only the one with the terminal runs what the user types."""
    if "SLURM_PTY_PORT" not in os.environ or {"OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS"} & os.environ.keys():
        return False
    with suppress(OSError), open("/dev/tty", "rb"):
        return True
    return False


def _ancestors() -> Iterator[tuple[Path, bool]]:
    """The folder in /proc of this process's parent, its parent and so on, and whether that is a launcher."""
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
    """Whether a process between the launcher and this one has loaded MPI. Only Linux tells."""
    rank_names = {name.encode() for name in (*_RANK_ONLY, *(launcher[0] for launcher in _LAUNCHERS))}
    with suppress(OSError):
        for folder, is_launcher in _ancestors():
            names = {entry.partition(b"=")[0] for entry in (folder / "environ").read_bytes().split(b"\0")}
            if is_launcher or not names & rank_names:
                return False
            if b"/libmpi" in (folder / "maps").read_bytes():
                return True
    return False


def reaches_terminal() -> bool:
    """Whether standard error ends at a terminal. Under mpirun it is always a pipe, so mpirun's own decides."""
    with suppress(OSError):
        if not sys.stderr.isatty() and stat.S_ISFIFO(os.fstat(sys.stderr.fileno()).st_mode):
            launchers = [folder for folder, is_launcher in _ancestors() if is_launcher]
            return bool(launchers) and os.readlink(launchers[-1] / "fd/2").startswith(("/dev/pts/", "/dev/tty"))
    return sys.stderr.isatty()


def _holds_connection() -> bool:
    """False if the program that started this one kept the launcher's socket to itself."""
    try:
        return "PMI_FD" not in os.environ or stat.S_ISSOCK(os.fstat(int(os.environ["PMI_FD"])).st_mode)
    except (OSError, ValueError):
        return False


def require_unused_connection() -> None:
    """A launcher closes its socket when a command has finished with MPI."""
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
