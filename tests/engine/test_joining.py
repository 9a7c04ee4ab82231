"""`joined` gives a library call its ranks, and leaves the process as it found it."""

import os
import signal
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

from ddenn.engine.cluster.joining import joined
from ddenn.errors import Paused


def script(text):
    return ["-c", textwrap.dedent(text)]


def test_alone_it_needs_neither_mpi_nor_numba(ddenn):
    program = """
        import sys
        import ddenn.engine.experiment.running
        from ddenn.engine.cluster.joining import joined

        with joined() as cluster:
            print(cluster.size, "mpi4py" in sys.modules, "numba" in sys.modules, "h5py" in sys.modules)
    """
    assert ddenn([], python=script(program)).succeeded()[1:] == ("1 False False False\n", "")


def test_handlers_and_environment_are_restored(monkeypatch):
    def state():
        return dict(os.environ), [signal.getsignal(n) for n in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT)]

    def off_the_main_thread():
        with joined(heed_signals=True) as cluster:
            return cluster.size

    monkeypatch.setenv("PMI_PORT", "spent")
    before = state()
    with pytest.raises(Paused), joined(heed_signals=True) as cluster:
        signal.raise_signal(signal.SIGUSR1)
        cluster.spread(abs, [1])
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(off_the_main_thread).result() == 1
    assert state() == before


FAILURES = """
    import os, signal
    import numpy as np
    from ddenn.engine.cluster.joining import joined
    from ddenn.errors import Paused

    class Awkward(Exception):
        def __init__(self, a, b):
            super().__init__("awkward")

    def outcome(culprit, fault):
        try:
            with joined(heed_signals=True) as cluster:
                data = cluster.shared(np.arange(2**18))
                group = cluster.group(2, 2)
                for step in range(10**9 if fault else 5):
                    group.send(data, 1 - group.rank)  # still under way when the fault comes
                    if (cluster.rank, step) == (culprit, 2):
                        fault()
                    group.receive(wait=False)
                    values = np.array([cluster.rank, -cluster.rank])
                    group.take_least(values)
                    assert cluster.spread(abs, [-step] * 4) == [step] * 4
                return int(values.sum())
        except (Exception, Paused) as error:
            return type(error).__name__

    def awkward():
        raise Awkward(1, 2)

    faults = [(3, lambda: 1 / 0), (0, lambda: [][0]), (1, awkward), (2, lambda: signal.raise_signal(signal.SIGUSR1))]
    seen = [outcome(*fault) for fault in [*faults, (None, None)]]

    from mpi4py import MPI

    with joined(MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank % 2)) as half:
        with joined() as nested:
            seen += [half.all_gather(MPI.COMM_WORLD.rank), nested.size]
    for line in MPI.COMM_WORLD.gather(seen) or ():
        print(*line)
"""


@pytest.mark.mpi
def test_an_exception_or_a_pause_on_one_rank_reaches_all_and_the_next_call_works(ddenn):
    outcome = ddenn([], 4, python=script(FAILURES)).succeeded()
    assert outcome.out.splitlines() == [
        f"ZeroDivisionError IndexError Awkward Paused -1 {half} 1" for half in [[0, 2], [1, 3]] * 2
    ]
    assert outcome.err == ""
