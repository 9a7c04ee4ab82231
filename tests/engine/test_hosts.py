"""Both methods across several hosts over TCP, and the loss of a host."""

import re
import sys
import time

import numpy as np
import pytest
from hosts import Hosts
from launching import MPIRUN, SHORT, Launcher, assert_equal_tables, tables, unbroken
from slurm_cluster import wait_for

pytestmark = pytest.mark.hosts
SECONDS_TO_END = 90  # docs/cluster.md states it
# Long enough to be caught mid-run, since they save after every round.
SLOW = {
    "dde": "dde monk3 --islands 4 --population 8 --iterations 20000 --stop-error 0 --runs 4",
    "cpso": "cpso monk1 --hidden 6 --subswarms 3 --iterations 1000 --runs 4",
}


@pytest.fixture
def hosts(tmp_path):
    hosts = Hosts(tmp_path, 3)
    try:
        hosts.start()
        yield hosts
    finally:
        hosts.stop()


@pytest.fixture
def start(hosts):
    flags = "--out", "output/a.h5", "--ranks-per-run", "6"
    with Launcher(hosts.folder) as launcher:
        yield lambda arguments, names=hosts.names: launcher.start_command(
            [*hosts.mpirun(names, 2), sys.executable, "-m", "ddenn", *arguments.split(), *flags]
        )


@pytest.mark.parametrize("method", SHORT)
def test_results_equal_one_ranks(hosts, start, method):
    start(SHORT[method]).finish().succeeded()
    assert_equal_tables(tables(hosts.output / "a.h5"), unbroken(SHORT[method]))
    assert hosts.run("host1", "ls -A output") == "" and hosts.bytes_received("host1") > 10_000


def test_data_larger_than_dev_shm_reach_the_other_hosts(hosts, start):
    rows = np.random.default_rng(0).integers(0, 256, (80_000, 28, 28), np.uint8)
    for name, contents in (("images-idx3", rows), ("labels-idx1", rows[:, 0, 0] % 2)):
        for part, array in (("train", contents), ("t10k", contents[:100])):
            head = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (hosts.output / f"{part}-{name}-ubyte").write_bytes(head + array.tobytes())
    command = f"cpso {hosts.output} --preset paper --hidden 2 --subswarms 6 --particles 2 --iterations 1"
    start(command).finish().succeeded()
    assert hosts.bytes_received("host2") > 64 * 2**20
    assert_equal_tables(tables(hosts.output / "a.h5"), unbroken(command))


def test_sixteen_ranks_fit_a_small_dev_shm(hosts, ddenn):
    command = [*hosts.on("host0"), MPIRUN, "-n", "16", sys.executable, "-m", "ddenn", *SHORT["dde"].split()]
    ddenn.start_command([*command, "--out", "output/a.h5"]).finish().succeeded()
    assert_equal_tables(tables(hosts.output / "a.h5"), unbroken(SHORT["dde"]))


@pytest.mark.parametrize(
    ("method", "accident", "victim"),
    [("dde", "cut_off", "host1"), ("cpso", "cut_off", "host0"), ("cpso", "kill", "host2"), ("dde", "kill", "host0")],
)
def test_the_loss_of_a_host_ends_the_job_which_then_continues(hosts, start, method, accident, victim):
    path = hosts.output / "a.h5"
    job = start(f"{SLOW[method]} --checkpoint-every 0").until_mid_run(path)
    assert hosts.ranks_on(victim) == 2
    deadline = time.monotonic() + SECONDS_TO_END
    getattr(hosts, accident)(victim)
    outcome = job.finish(SECONDS_TO_END)
    assert outcome.code not in (0, 75) and tables(path, ["checkpoint"]), outcome.err
    if accident == "cut_off":  # either side of the cut may be the first to notice
        assert victim in re.search(r"on (\w+) has died or cannot be reached from (\w+)", outcome.err).groups()
    living = [name for name in hosts.names if (accident, name) != ("kill", victim)]
    wait_for(lambda: time.monotonic() > deadline or not any(map(hosts.ranks_on, living)))
    assert not any(map(hosts.ranks_on, living))
    survivors = [name for name in hosts.names if name != victim]
    if victim == "host0":
        hosts.run("host1", "umount output")
    start(SLOW[method], survivors).finish().succeeded()
    assert_equal_tables(tables(path), unbroken(SLOW[method]))
