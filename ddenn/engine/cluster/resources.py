"""The threads, cores and environment that a user's objective gets, as opposed to those of the rank that calls it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ddenn.engine.cluster.launchers import nearest_launcher

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_ONE_THREAD = dict.fromkeys(_THREAD_VARIABLES, "1")
# Open MPI's mpirun refuses to start if it finds the variables that another has given to a rank.
_OF_THIS_RANK = ("OMPI_UNIVERSE_SIZE", "OMPI_COMM_WORLD_", "PMIX_RANK")
# A nested srun would take these as its own request, which the ranks' step has already used up.
_OF_THIS_STEP = ("SLURM_MEM_PER_CPU", "SLURM_MEM_PER_NODE", "SLURM_CPU_BIND")

_users_thread_settings: dict[str, str] = {}


def limit_own_threads() -> None:
    """Gives a command one thread a rank. More would fight the other ranks, and could change the order of a sum."""
    _users_thread_settings.update({name: os.environ[name] for name in _THREAD_VARIABLES if name in os.environ})
    os.environ.update(_ONE_THREAD)


@contextmanager
def users_threads() -> Iterator[None]:
    """Inside the block, the numbers of threads that the user has set hold in place of `limit_own_threads`."""
    if set(_users_thread_settings.values()) <= {"1"}:
        yield
        return

    from threadpoolctl import ThreadpoolController, threadpool_limits

    for name in _THREAD_VARIABLES:
        os.environ.pop(name, None)
    os.environ.update(_users_thread_settings)

    # The libraries that are already loaded have read the variables before.
    for library in ThreadpoolController().lib_controllers:
        count = os.environ.get(f"{library.internal_api.upper()}_NUM_THREADS", os.environ.get("OMP_NUM_THREADS", ""))
        if count.isdecimal() and int(count):
            library.set_num_threads(int(count))

    try:
        yield
    finally:
        os.environ.update(_ONE_THREAD)
        threadpool_limits(1)


def cores_for_programs() -> set[int] | None:
    """Gives the job's cores on this node, or None where a program keeps those of its rank.

    Launchers bind a rank to one core, and its children inherit that, however many threads or ranks they have.
    """
    pid = nearest_launcher()
    if pid is None:
        return None

    import psutil

    with suppress(psutil.Error):
        launcher = psutil.Process(pid)
        if launcher.name() != "slurmstepd":
            return os.sched_getaffinity(0).union(launcher.cpu_affinity())

        # SLURM's daemon may run on any core of the node, so only its tasks show which are the job's.
        if os.environ.get("SLURM_CPUS_PER_TASK", "1") == "1":
            return os.sched_getaffinity(0).union(*(task.cpu_affinity() for task in launcher.children()))
    return None


def environment_for_programs() -> dict[str, str]:
    """Gives this process's environment, changed so that a program can start ranks of its own."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_OF_THIS_RANK)}
    if "SLURM_STEP_ID" not in environment:
        return environment

    environment = {name: value for name, value in environment.items() if not name.startswith(_OF_THIS_STEP)}
    # A nested srun shares the cores of the ranks, which only wait. Bound, all simulations would get the same few.
    environment |= {"SLURM_OVERLAP": "1", "SLURM_CPU_BIND": "none"}
    if environment.get("SLURM_STEP_NUM_TASKS", "1") != "1":
        # MPICH's mpirun would start every simulation on the job's first node, rather than on the rank's.
        environment.setdefault("HYDRA_LAUNCHER", "fork")
        environment.setdefault("HYDRA_RMK", "user")
    return environment
