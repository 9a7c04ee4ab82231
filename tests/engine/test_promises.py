"""For random settings and every kind of problem, neither the number of ranks nor a pause changes a stored number.

One mpirun runs this file as a script, and takes every case through its launches on parts of its communicator.
"""

import random
import signal
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from launching import ROOT, Launcher, assert_equal_tables, tables

import ddenn
from ddenn.engine.experiment.leaders import Leader

pytestmark = pytest.mark.mpi
RANKS, CASES_OF_A_KIND = 4, 3

# A case takes one of the values of each setting.
DDE = {"islands": [1, 3, 4], "population": [6, 9], "strategy": ["dde1", "dde2"], "phi": [0.1, 0.8], "stop_error": [0]}
DDE_VARIANTS = DDE | {
    "strategy": ["current-to-pbest", "rand2", "best2"],
    "adaptation": ["none", "jde", "shade"],
    "archive": [0, 1.5],
    "migration": ["ring", "random", "none"],
    "migrants": [1, 2],
    "boundary": ["wrap", "clip", "reflect"],
    "final_population": [None, 6],
    "restart": [False, True],
}
CPSO = {
    "subswarms": [1, 3, 4],
    "particles": [3, 6],
    "update": ["sequential", "parallel"],
    "grouping": ["contiguous", "random"],
    "topology": ["gbest", "ring"],
    "at_bound": ["redraw", "clip", "reflect"],
    "rescore": [False, True],
    "steps": [1, 2],
}
ROWS = {"problem": ["monk1", "monk2", "monk3"], "preset": ["paper"], "iterations": [40, 55]}
PERCEPTRON = ROWS | CPSO | {"activation": ["sigmoid", "relu"], "batch_size": [None, 50], "radius": [None, 0.2]}
INTEGER_NETWORK = {
    "hidden": [70, (130, 33), (5, 40, 65)],
    "activation": ["threshold", "relu"],
    "bits": ["ternary", 5],
    "focus_rows": [3, 40],
    "iterations": [55, 70],
}


def noisy(x, rng):
    time.sleep(1e-4)  # a quicker batch would not be shared among the ranks
    return np.abs(x - 1.3).sum(axis=-1) + rng.normal(size=x.shape[:-1]) / 100


def control_error(network):
    time.sleep(1e-4)
    return np.abs(network([[0.5, -1], [1, 0.2]]) - 3).sum()


OWN = {
    "problem": [
        ddenn.Problem(noisy, [(-5, 5)] * 6, integer=[1, 0, 0, 0, 0, 1]),
        ddenn.Problem(noisy, [(-5, 5)] * 5, vectorized=True),
        ddenn.NetworkProblem(control_error, inputs=2, outputs=1, hidden=2, integer=True),
    ],
    "preset": ["paper", "tuned"],
    "evaluations": [613, 800],
}
CIRCUIT = {
    "problem": [ROOT / "docs/parts.csv"],
    "target": ["faulty"],
    "ignore": ["serial"],
    "max_luts": [6, 20],
    "form": ["both", "list", "votes"],
    "pairs": [False, True],
    "islands": [1, 3],
    "refit": [False, True],
    "iterations": [12, 15],
    "effort": [0.01],
}
KINDS = {
    "dde-fused": ROWS | DDE | {"network": ["pisigma", "feedforward"], "bits": [None, 3], "penalty": [0, 0.25]},
    "dde-plain": ROWS | DDE_VARIANTS | {"iterations": [15, 20]},
    "dde-function": OWN | DDE_VARIANTS | {"rotation": [0, 0.5]},
    "cpso-fused": PERCEPTRON | {"hidden": [3, 5]},
    "cpso-plain": PERCEPTRON | {"hidden": [(3, 2)], "iterations": [12, 15]},
    "cpso-bits": ROWS | INTEGER_NETWORK,
    "cpso-function": OWN | CPSO | {"renew_after": [None, 2]},
    "circuit": CIRCUIT,
}


class Launch(NamedTuple):
    ranks: int
    ranks_per_run: int | None
    rounds: int | None  # after which it is paused


class Case(NamedTuple):
    arguments: dict
    launches: list[Launch]


def draw_case(kind, number):
    chance = random.Random(f"{kind} {number}")
    arguments = {name: chance.choice(values) for name, values in KINDS[kind].items()}
    arguments |= {"method": kind.split("-")[0], "seed": chance.randrange(2**40), "runs": 1 + number % 3}
    sizes, sharing = chance.sample(range(1, RANKS + 1), 3), chance.sample([None, 2, RANKS], 3)
    return Case(arguments, list(map(Launch, sizes, sharing, [chance.randint(1, 3), chance.randint(1, 3), None])))


CASES = {f"{kind}-{number}": draw_case(kind, number) for kind in KINDS for number in range(CASES_OF_A_KIND)}


def signal_after(rounds):
    """The signal is real. It is sent from the search's loop, so that it comes mid-run however busy the machine is."""
    step, counter = Leader.step, count(1)

    def step_and_signal(leader):
        step(leader)
        if next(counter) == rounds and leader.rank == 0:
            signal.raise_signal(signal.SIGUSR1)

    return mock.patch.object(Leader, "step", step_and_signal)


def take_part(name, launch, comm):
    arguments = CASES[name].arguments | {"out": f"{name}.h5", "comm": comm, "ranks_per_run": launch.ranks_per_run}
    with suppress(ddenn.Paused), signal_after(launch.rounds):
        ddenn.run(**arguments, checkpoint_every=0 if launch.rounds else 60)
    if launch.rounds and comm.rank == 0 and tables(f"{name}.h5", ["checkpoint"]):
        Path(f"{name}.paused").touch()


def launch_all():
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    first_ranks = {size: world.Split(world.rank < size) for size in range(1, RANKS + 1)}
    for name, case in CASES.items():
        for launch in case.launches:
            if world.rank < launch.ranks:
                take_part(name, launch, first_ranks[launch.ranks])
            request = world.Ibarrier()
            while not request.Test():  # a plain barrier spins
                time.sleep(0.01)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("promises")
    for name, case in CASES.items():  # these come first, so that only one process compiles the kernels
        ddenn.run(**case.arguments, out=folder / f"{name}-alone.h5")
    with Launcher(folder) as launcher:
        launcher([], RANKS, python=["-m", "mpi4py", __file__], env={"PYTHONPATH": f"{ROOT}:{ROOT}/tests"}).succeeded()
    return folder


@pytest.mark.parametrize("name", CASES)
def test_a_job_that_is_paused_and_moved_to_other_ranks_ends_as_it_does_alone(folder, name):
    assert (folder / f"{name}.paused").exists()
    assert_equal_tables(tables(folder / f"{name}.h5"), tables(folder / f"{name}-alone.h5"))


if __name__ == "__main__":
    launch_all()
