"""`ddenn.train` on MNIST with default settings: threshold units, snnTorch's spiking units, and a small CNN.

`accuracy` trains them, and gives the processor time from the call to its return. `ranks` times their iterations on
the virtual ranks of `virtual_ranks.py`, and `pairs`, under `mpirun -n 2`, short trainings on real ones. It
needs the extra `bench`.
"""

import argparse
import time
from functools import partial

import torch
from mpi4py import MPI
from pairs import speed_up, time_pairs
from torch import Tensor, nn
from virtual_ranks import PYTHON, Machine, Rank

import ddenn
from ddenn.data import idx
from ddenn.data.mnist import fetch_mnist
from ddenn.engine.cluster.mpi import MPICluster
from ddenn.engine.cluster.signals import Signals
from ddenn.engine.request import Call, Request
from ddenn.modules.context import Context, repeatable
from ddenn.modules.setup import Task, setup_for
from ddenn.modules.survey import subswarms_of
from ddenn.modules.worker import Job, ModuleWorker

LOSS = nn.CrossEntropyLoss(reduction="none")
TIMED_ITERATIONS = 4
ROUNDS = 3  # of which the quickest counts


class Threshold(nn.Module):
    def forward(self, sums: Tensor) -> Tensor:
        return sums.sign()


class Spiking(nn.Module):
    STEPS = 8

    def __init__(self) -> None:
        import snntorch

        super().__init__()
        self.synapses = nn.Linear(784, 128)
        self.neurons = snntorch.Leaky(beta=0.9)
        self.readout = nn.Linear(128, 10)

    def forward(self, pixels: Tensor) -> Tensor:
        potential, count = self.neurons.reset_mem(), 0
        for _ in range(self.STEPS):
            spikes, potential = self.neurons(self.synapses(pixels), potential)
            count = count + spikes
        return self.readout(count / self.STEPS)


def threshold() -> nn.Module:
    return nn.Sequential(nn.Linear(784, 512), Threshold(), nn.Linear(512, 10))


def convolutional() -> nn.Module:
    return nn.Sequential(
        nn.Unflatten(1, (1, 28, 28)),
        *(nn.Conv2d(1, 8, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(8, 16, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(256, 10)),
    )


MODULES = {"threshold": threshold, "spiking": Spiking, "cnn": convolutional}


def mnist(part: str) -> tuple[Tensor, Tensor]:
    folder = fetch_mnist()
    images = idx.read_idx(next(folder.glob(f"{part}-images*")), 3)
    labels = idx.read_idx(next(folder.glob(f"{part}-labels*")), 1)
    return torch.tensor(images).flatten(1) / 255, torch.tensor(labels).long()


def accuracy(names: list[str], seeds: list[int]) -> None:
    train, test = mnist("train"), mnist("t10k")
    print("| Module | Seed | Training % | Test % | Million passes | Seconds | Test % by iteration |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for name in names:
        for seed in seeds:
            torch.manual_seed(seed)
            module = MODULES[name]()

            started = time.process_time()
            result = ddenn.train(module, LOSS, train, test=test, seed=seed)
            seconds = time.process_time() - started

            trace = zip(result.trace["iteration"], result.trace["test_accuracy"], strict=True)
            course = ", ".join(f"{iteration}: {100 * share:.1f}" for iteration, share in trace)
            figures = f"{100 * result.accuracy:.2f} | {100 * result.test_accuracy:.2f} | {result.passes / 1e6:.0f}"
            print(f"| {name} | {seed} | {figures} | {seconds:.0f} | {course} |", flush=True)


def on_virtual_ranks(module: nn.Module, job: Job, ranks: int) -> tuple[float, bytes]:
    """Gives the seconds of an iteration, after a first one that is not timed, and the weights at the end."""
    machine, seconds, weights = Machine(ranks), [], []

    def work(rank: Rank) -> None:
        context = Context(module, LOSS)
        group = MPICluster(Signals(), rank).group(ranks, 1)
        worker = ModuleWorker(job, context, subswarms_of(context, job.train), group)
        worker.begin(0, {})
        worker.iterate(range(1, 2))

        started = rank.clock()
        worker.iterate(range(2, 2 + TIMED_ITERATIONS))
        rank.charge(PYTHON)
        seconds.append(rank.now - started)
        weights.append(worker.centres.tobytes())

    machine.run(work)
    return max(seconds) / TIMED_ITERATIONS, weights[0]


def scaling(names: list[str]) -> None:
    train = mnist("train")
    print("| Module | An iteration on one rank, ms | Speed-up on 2 | Efficiency on 16 |\n|---|--:|--:|--:|")
    for name in names:
        torch.manual_seed(0)
        module = MODULES[name]()
        with repeatable():
            job = setup_for(Request.parse("train", name, {}, Call(Task(name, module, LOSS, train, None)))).trainer().job
            rounds = [[on_virtual_ranks(module, job, ranks) for ranks in (1, 2, 16)] for _ in range(ROUNDS)]

        assert len({weights for timings in rounds for _, weights in timings}) == 1, "the ranks changed the weights"
        one, two, sixteen = (min(timings)[0] for timings in zip(*rounds, strict=True))
        print(f"| {name} | {1000 * one:.0f} | {one / two:.2f} | {one / sixteen / 16:.0%} |", flush=True)


def real_ranks(names: list[str]) -> None:
    """Times whole calls, on so few rows that the iterations take most of the time."""
    rows = tuple(tensor[:4096] for tensor in mnist("train"))

    def seconds(module: nn.Module, comm: MPI.Intracomm, iterations: int = 20) -> float:
        started = time.perf_counter()
        ddenn.train(module, LOSS, rows, batch_size=1024, iterations=iterations, comm=comm)
        return time.perf_counter() - started

    for name in names:
        torch.manual_seed(0)
        module = MODULES[name]()
        seconds(module, MPI.COMM_WORLD, iterations=1)
        timings = time_pairs(partial(seconds, module), pairs=3)
        if not MPI.COMM_WORLD.rank:
            print(f"| {name} | {timings[0][0]:.1f} s on one rank | {speed_up(timings)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "ranks", "pairs"])
    parser.add_argument("--modules", nargs="+", choices=MODULES, default=list(MODULES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    arguments = parser.parse_args()

    if arguments.part == "accuracy":
        accuracy(arguments.modules, arguments.seeds)
    else:
        (scaling if arguments.part == "ranks" else real_ranks)(arguments.modules)
