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


@contextmanager
def cores_for_threads() -> Iterator[None]:
    """Inside the block, a rank that is bound to fewer cores than the user's OMP_NUM_THREADS has the job's cores."""
    threads = (os.environ | _users_thread_settings).get("OMP_NUM_THREADS", "")
    own = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
    cores = cores_for_programs() if threads.isdecimal() and int(threads) > len(own) else None

    bind_to(cores)
    try:
        yield
    finally:
        bind_to(cores and own)


def bind_to(cores: set[int] | None) -> None:
    """Sets the cores of this thread, and of the threads and processes that it will start."""
    if cores:
        with suppress(OSError):
            os.sched_setaffinity(0, cores)


def cores_for_programs() -> set[int] | None:
    """Gives the job's cores on this node, or None where a program keeps those of its rank.

    Launchers bind a rank to one core, and its children inherit that, however many threads or ranks they have.
    """
    pid = nearest_launcher()
    if pid is None:
        return None

    import psutil

    own = os.sched_getaffinity(0)
    with suppress(psutil.Error):
        launcher = psutil.Process(pid)
        if launcher.name() != "slurmstepd":
            return own.union(launcher.cpu_affinity())

    # A task that has the several cores that were asked for keeps them, so that simulations do not meet.
    asked = os.environ.get("SLURM_CPUS_PER_TASK", "")
    if asked.isdecimal() and 1 < int(asked) <= len(own):
        return None
    return own | _cores_of_slurm_job()


def _cores_of_slurm_job() -> set[int]:
    """SLURM's daemon may run on any core of the node, so only the job's own processes show which are the job's."""
    import psutil

    job = os.environ.get("SLURM_JOB_ID", "")
    cores: set[int] = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("SLURM_JOB_ID") == job:
                cores.update(process.cpu_affinity())
    return cores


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
