"""The rank count changes no number."""

import os
import textwrap

import numpy as np
import pytest
from launching import SHORT, Launcher, assert_equal_tables, names_in, tables, unbroken

pytestmark = pytest.mark.mpi

# One job holds them all, since starting many ranks costs more than these runs do.
DDE = 'method = "dde"\nproblem = "monk1"\npopulation = 6\niterations = 25\n'
CPSO = 'method = "cpso"\nproblem = "monk1"\nhidden = 6\niterations = 6\n'
VARIANTS = {
    "dde": DDE + "stop-error = 0.2\nphi = 0.5",
    "dde-feedforward": DDE + 'strategy = "dde2"\nnetwork = "feedforward"\nislands = 5',
    "dde-three-classes": DDE.replace("monk1", "three.csv") + 'target = "class"\npreset = "paper"\nstop-error = 0.1',
    # Outputs stop at different generations, in the middle of rounds that are several generations long.
    "dde-pairs": 'method = "dde"\nproblem = "three.csv"\ntarget = "class"\npreset = "paper"\ncoding = "pairs"\n'
    'strategy = "dde2"\nislands = 3\npopulation = 6\niterations = 150\nstop-error = 0.05',
    "dde-both-ways": DDE + 'migration = "both-ways"\nstop-error = 0.2\nphi = 0.5',
    "dde-random": DDE + 'migration = "random"\nstop-error = 0.2\nphi = 0.5',
    "dde-all-to-all": DDE + 'migration = "all-to-all"\nstop-error = 0.2\nphi = 0.5',
    "dde-tuned": DDE + 'preset = "tuned"\nislands = 2',
    "cpso": CPSO,
    "cpso-16-subswarms": CPSO + "subswarms = 16",
    "cpso-parallel": CPSO + 'update = "parallel"',
    "cpso-random": CPSO + 'grouping = "random"',
    "cpso-unit": CPSO + 'grouping = "unit"',
    "cpso-tuned": CPSO + 'preset = "tuned"',
    "cpso-batches": CPSO + "batch-size = 60\nfocus-rows = 20",
    "cpso-centre": CPSO + 'preset = "tuned"\nmove = "centre"\nbatch-size = 60\nfocus-rows = 20',
    "cpso-centre-all-rows": CPSO + 'preset = "tuned"\nmove = "centre"\nbatch-size = 200\nfocus-rows = 200',
    "cpso-deep": CPSO.replace("hidden = 6", "hidden = [5, 3]"),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Gives each variant's file for a rank count."""
    folder, found = tmp_path_factory.mktemp("ranks"), {}
    (folder / "job.toml").write_text("runs = 3\n" + "".join(f"[[variant]]\n{text}\n" for text in VARIANTS.values()))
    points = np.random.default_rng(0).normal(size=(60, 3))
    rows = [f"{a:.2f},{b:.2f},{c:.2f},{'xyz'[np.argmax([a, b, c])]}" for a, b, c in points]
    (folder / "three.csv").write_text("\n".join(["a,b,c,class", *rows]))

    def on(ranks):
        if ranks not in found:
            with Launcher(folder) as ddenn:
                found[ranks] = ddenn(f"run job.toml --out-dir on{ranks} --quiet --ranks-per-run {ranks}", ranks)
        lines = found[ranks].succeeded().out.splitlines()
        return {name: folder / line.split()[-1] for name, line in zip(VARIANTS, lines, strict=True)}

    return on


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("ranks", [3, 16])
def test_equal_on_any_rank_count(results, ranks, variant):
    alone = tables(results(1)[variant])
    assert alone["runs/run"].tolist() == [0, 1, 2]
    assert_equal_tables(tables(results(ranks)[variant]), alone)


@pytest.mark.parametrize(("phi", "migration"), [(0.02, "ring"), (0.3, "random"), (1, "ring")])
def test_many_runs_that_overtake_one_another_are_equal_on_any_rank_count(ddenn, tmp_path, phi, migration):
    command = f"dde monk1 --runs 150 --islands 4 --population 6 --iterations 400 --stop-error 0.15 --phi {phi} --quiet"
    command += f" --migration {migration}"
    ddenn(f"{command} --out alone.h5").succeeded()
    ddenn(f"{command} --out ring.h5 --ranks-per-run 3", 3).succeeded()
    alone = tables(tmp_path / "alone.h5")
    assert len(set(alone["runs/iterations"])) > 20
    assert_equal_tables(tables(tmp_path / "ring.h5"), alone)


@pytest.mark.parametrize("ranks", [2, 5])
def test_more_runs_than_ranks_take_turns_as_they_do_alone(ddenn, tmp_path, ranks):
    command = "cpso monk1 --hidden 6 --iterations 40 --runs 7 --quiet"
    ddenn(f"{command} --out ring.h5 --ranks-per-run {ranks}", ranks).succeeded()
    assert_equal_tables(tables(tmp_path / "ring.h5"), unbroken(command))


def test_idle_ranks_are_named_once_and_only_rank_0_needs_the_folder(ddenn, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    # The other ranks work in a folder where the relative path names nothing.
    move = 'test "${PMI_RANK:-$OMPI_COMM_WORLD_RANK}" = 0 || cd elsewhere; exec "$@"'
    outcome = ddenn(f"{SHORT['dde']} --out out/a.h5", 5, before=["sh", "-c", move, "sh"]).succeeded()
    assert outcome.err.count("warning: rank 4 has no work") == 1
    assert outcome.out.count("test accuracy") == 1
    assert "6 runs" in outcome.out and "100%, 6.0 of 6 runs" in outcome.err and "\r" not in outcome.err
    assert names_in(tmp_path / "elsewhere") == [] and names_in(tmp_path / "out") == ["a.h5"]
    assert_equal_tables(tables(tmp_path / "out/a.h5"), unbroken(SHORT["dde"]))


SHARING = """
    import os
    import numpy as np
    from mpi4py import MPI
    from ddenn.engine.cluster import messages, mpi
    from ddenn.engine.cluster.joining import joined

    MPI.Get_processor_name = lambda: str(MPI.COMM_WORLD.rank % {nodes})
    messages.BYTES_A_MESSAGE = mpi.BYTES_A_MESSAGE = 2**20  # in place of 1 GiB
    if {unshared}:
        del os.memfd_create

    with joined() as cluster:
        made = dict(large=np.arange(2**21 + 1), more=np.ones(2**18), small=np.arange(3)) if cluster.rank == 0 else None
        large, more, small = cluster.shared(made).values()
        assert np.array_equal(large, np.arange(2**21 + 1)) and more.all() and small.tolist() == [0, 1, 2]
        assert not large.flags.writeable and more.ctypes.data % 64 == 0
        for length in range(2**20 - 20, 2**20):  # one of these pickles to exactly one piece
            assert cluster.broadcast(None if cluster.rank else b"x" * length) == b"x" * length
        with open("/proc/self/maps") as maps:
            for span, _, _, _, inode, *_ in map(str.split, maps):
                start, end = (int(edge, 16) for edge in span.split("-"))
                if start <= large.ctypes.data < end:
                    memories = cluster.all_gather(inode)
        if cluster.rank == 0:
            print(*memories)
"""


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="reads Linux's memory maps")
@pytest.mark.parametrize(("nodes", "unshared", "copies"), [(1, False, 1), (3, False, 3), (2, True, 5)])
def test_a_node_holds_one_copy_of_a_large_array_which_travels_in_pieces(ddenn, nodes, unshared, copies):
    script = textwrap.dedent(SHARING).format(nodes=nodes, unshared=unshared)
    memories = ddenn([], 5, python=["-c", script]).succeeded().out.split()
    assert (len(memories), len(set(memories))) == (5, copies)


@pytest.mark.parametrize("method", ["dde", "cpso"])
def test_large_data_give_equal_results(ddenn, tmp_path, method):
    points = np.random.default_rng(0).integers(0, 10, (40_000, 12))
    points[:, -1] = points[:, 0] > points[:, 1]
    np.savetxt(tmp_path / "big.csv", points, "%d", ",", header=",".join("abcdefghijky"), comments="")
    size = "--islands 4 --population 4" if method == "dde" else "--hidden 4 --subswarms 4 --particles 2"
    command = f"{method} big.csv --target y --preset paper --iterations 2 --runs 2 {size}"
    ddenn(f"{command} --out one.h5").succeeded()
    ddenn(f"{command} --out four.h5", 4).succeeded()
    assert_equal_tables(tables(tmp_path / "four.h5"), tables(tmp_path / "one.h5"))


@pytest.mark.parametrize(
    "command",
    ["cpso monk1 --preset tuned --hidden 8,4", "dde monk1 --network feedforward --hidden 5,3"],
)
def test_ranks_that_score_candidates_one_by_one_also_share_the_measuring(ddenn, tmp_path, command):
    for ranks in (1, 2):
        ddenn(f"{command} --runs 1 --iterations 20 --out {ranks}.h5 --quiet", ranks).succeeded()
    assert_equal_tables(tables(tmp_path / "1.h5"), tables(tmp_path / "2.h5"))
