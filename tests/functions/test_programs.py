"""Programs as objectives, and evaluations that fail, hang or crash."""

import ctypes
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from launching import MPIRUN, assert_equal_tables, is_open_mpi, names_in, tables

import ddenn
from ddenn import evaluations

GRID = {"n": ddenn.Integer(0, 5)}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def script(text):
    Path("sim.sh").write_text(text)
    return ddenn.Program(["sh", "sim.sh"], templates=["sim.sh"])


def living(path):
    """Those of the processes listed in a file that still run."""
    found = []
    for number in Path(path).read_text().split():
        try:
            found += [number] * (psutil.Process(int(number)).status() != psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            continue
    return found


def test_templates_are_filled_and_the_last_printed_number_of_a_name_counts(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/data").write_text("kept = 4 ${n}\n")
    (tmp_path / "in").write_bytes(
        b"\xb5 $n $$ $${n}\r\na = 9\r\n  a=${n}\r\nv(out) = 1.5D+02 at= 3\nb = 2k\nc = ${x}\n"
    )
    program = ddenn.Program(["cat", "in", "lib/data"], ["in"], ["lib"])
    assert program({"n": 3, "x": 0.1 + 0.2}, tmp_path / "run") == {
        "a": 3,
        "v(out)": 150,
        "at": 3,
        "c": 0.1 + 0.2,
        "kept": 4,
    }
    assert (tmp_path / "run/in").read_bytes().startswith(b"\xb5 $n $$ ${n}\r\n")


def test_a_value_stays_text():
    options = ["a b; touch made", "$(touch made)", "${n}"]
    program = ddenn.Program(["printf", "%s", "${word}"], read=lambda folder: len((folder / "stdout.txt").read_text()))
    ddenn.minimize(program, {"word": ddenn.Choice(options)}, out="a.h5")
    table = evaluations("a.h5")
    assert dict(zip(table.word, table.error, strict=True)) == {word: len(word) for word in options}
    assert not list(Path().rglob("made"))


def test_each_kind_of_failure_is_a_row_with_its_cause_and_leaves_its_folder_but_no_process(tmp_path):
    program = script(f"""
        case ${{n}} in
            0) echo no licence >&2; exit 3;;
            1) kill -SEGV $$;;
            2) setsid sleep 600 & echo $! >> {tmp_path}/children; sleep 600;;
            3) exit 0;;
        esac
        sleep 600 & echo $! >> {tmp_path}/children
        echo cost = ${{n}}""")
    result = ddenn.minimize(program, GRID, objective="cost", timeout=3, on_error="skip", out="a.h5")
    table = evaluations("a.h5").sort_values("n")
    assert table.status.tolist() == ["failed", "failed", "timeout", "missing", "ok", "ok"]
    for cause, words in zip(table.cause, ["exit code 3", "Segmentation", "3 s", "'cost'"], strict=False):
        assert words in cause
    assert (result.x, result.failures, result.success) == ({"n": 4}, 4, True)
    assert names_in(tmp_path / "a.evaluations/run-0") == sorted(f"{number:06}" for number in table.evaluation[:5])
    assert (result.folder / "stdout.txt").read_text() == "cost = 4\n"
    assert len(Path("children").read_text().split()) >= 3 and not living("children") and not psutil.Process().children()


def test_a_failure_leaves_no_message_or_path_in_the_result_file(tmp_path):
    secret = f"refused s3cr3t-T0KEN-91 in {tmp_path}"
    program = ddenn.Program([shutil.which("sh"), "-c", f"echo {secret} >&2; echo cost = 1; exit ${{n}}"])
    with pytest.raises(ddenn.ObjectiveError, match=secret):
        ddenn.minimize(program, GRID, objective="cost")
    Path("p.toml").write_text(PROBLEM.replace("[0, 1]", "{ integer = [0, 5] }"))
    script(f"echo {secret} >&2; echo cost = 1; exit ${{x}}")
    ddenn.run("auto", str(tmp_path / "p.toml"), on_error="skip", folder=tmp_path / "scratch", out=tmp_path / "a.h5")
    assert max(evaluations("a.h5").cause) == "sh ended with exit code 5"

    def f(p):
        if p["n"]:
            raise RuntimeError(secret)
        return 0

    ddenn.minimize(f, GRID, on_error="skip", out="b.h5")
    assert max(evaluations("b.h5").cause) == "RuntimeError: refused ... in ..."

    stored = Path("a.h5").read_bytes() + Path("b.h5").read_bytes()
    assert b"s3cr3t" not in stored and os.fsencode(tmp_path) not in stored


def test_a_program_finds_its_own_input_through_pwd(tmp_path, monkeypatch):
    monkeypatch.setenv("PWD", str(tmp_path))
    Path("in").write_text("cost = ${n}\n")
    reader = 'BEGIN { getline line < (ENVIRON["PWD"] "/in"); print line }'
    assert ddenn.Program(["awk", reader], ["in"])({"n": 3}) == {"cost": 3}


def test_an_argument_with_a_templates_absolute_path_names_its_filled_copy(tmp_path):
    deck = tmp_path / "in"
    deck.write_text("cost = ${n}\n")
    Path("in.more").write_text("more = 1\n")
    for command in ["cat", deck, f"{deck}.more"], ["sh", "-c", f"cat <'{deck}'; cat {deck}.more"]:
        assert ddenn.Program(command, [deck])({"n": 3}) == {"cost": 3, "more": 1}


def test_a_call_in_a_folder_of_the_users_removes_nothing():
    Path("own").mkdir()
    Path("own/thesis.tex").touch()
    assert script("echo cost = ${n}")({"n": 1}, Path("own")) == {"cost": 1} and Path("own/thesis.tex").exists()


@pytest.mark.parametrize(
    ("step", "cause"), [("shutil.copy2", "cannot fill"), ("tempfile.TemporaryFile", "cannot write")]
)
def test_a_full_disk_is_an_ordinary_failure(step, cause, monkeypatch):
    """The second case is a program that does not notice it, and leaves an output that is cut short."""
    Path("data").touch()
    program = ddenn.Program(["echo", "cost = ${n}"], files=["data"])
    monkeypatch.setattr(step, lambda *_, **__: Path("/dev/full").write_text("x"))
    result = ddenn.minimize(program, GRID, objective="cost", on_error="skip", out="a.h5")
    assert result.failures == 6
    assert re.fullmatch(f"{cause} .*folder: No space left on device", max(evaluations("a.h5").cause))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.symlink_to("gone"), "it is a link to nothing"),
        (lambda path: path.symlink_to(".."), "it is a link to a folder that holds it"),
        (lambda path: path.symlink_to(path.name), "Too many levels"),
        (os.mkfifo, "it is a pipe"),
    ],
)
def test_a_file_that_cannot_be_copied_gets_one_message_at_the_start(make, cause):
    Path("lib/deep").mkdir(parents=True)
    make(Path("lib/deep/odd"))
    with pytest.raises(ddenn.InputError, match=f"cannot copy .*lib/deep/odd, which is among the files: {cause}"):
        ddenn.Problem(ddenn.Program(["echo", "cost = ${n}"], files=["lib"]), GRID, objective="cost")


def test_true_reaches_a_program_as_its_user_wrote_it():
    Path("p.toml").write_text(PROBLEM.replace("[0, 1]", "{ choice = [true, false] }"))
    program = script("case ${x} in true) echo cost = 1;; false) echo cost = 2;; True) echo cost = 3;; esac")
    ddenn.run("auto", "p.toml", evaluations=10, out="a.h5")
    assert set(evaluations("a.h5").cost) == {1, 2} and program({"x": True}) == {"cost": 3}


def test_a_function_survives_a_crash_a_hang_in_c_and_an_exit():
    def fragile(p):
        if p["n"] == 0:
            ctypes.string_at(0)
        if p["n"] == 1:
            ctypes.PyDLL(None).sleep(600)  # which holds the interpreter's lock
        return sys.exit(0) if p["n"] == 2 else 1 / (p["n"] - 3)

    result = ddenn.minimize(fragile, GRID, timeout=2, on_error="skip", out="a.h5")
    table = evaluations("a.h5").sort_values("n")
    assert table.status.tolist() == ["crashed", "timeout", "failed", "failed", "ok", "ok"] and result.x == {"n": 5}
    assert table.cause.tolist()[2:4] == ["SystemExit: 0", "ZeroDivisionError: division by zero"]
    with pytest.raises(ddenn.ObjectiveError, match=r"n = 1 failed: it did not end within the time-out of 0.2 s"):
        ddenn.minimize(fragile, {"n": ddenn.Integer(1, 1)}, timeout=0.2)


def test_a_failed_evaluation_is_tried_again():
    tries = []

    def flaky(p):
        tries.append(p["n"])
        return p["n"] / (tries.count(p["n"]) > p["n"])

    result = ddenn.minimize(flaky, GRID, retries=2, on_error="skip", isolate=False)
    assert [tries.count(n) for n in range(1, 6)] == [2, 3, 3, 3, 3] and (result.fun, result.failures) == (0, 3)


@pytest.mark.parametrize("method", ["auto", "cpso"])
@pytest.mark.parametrize("working", [0, 40])
def test_a_search_that_only_fails_stops_and_continues_after_the_repair(method, working):
    calls, options = [], {"evaluations": 300, "on_error": "skip", "isolate": False, "out": "a.h5", "method": method}

    def f(x):
        calls.append(1)
        return x[0] ** 2 if len(calls) <= working or os.path.exists("licence") else {}["licence"]

    stopped = ddenn.minimize(f, [(-1, 1)], max_failures=20, **options)
    assert not stopped.success and "KeyError: 'licence'" in stopped.message and 20 <= stopped.failures < 40
    Path("licence").touch()
    mended = ddenn.minimize(f, [(-1, 1)], max_failures=20, **options)
    assert mended.success and mended.nfev == 300 and mended.failures == 0


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_an_output_that_is_never_printed_gets_one_message_and_its_file_can_be_used_after_the_repair(on_error):
    options = {"bounds": {"x": (0, 1)}, "evaluations": 1000, "on_error": on_error, "out": "a.h5"}
    with pytest.raises(ddenn.InputError, match="no output 'Cost', only cost; did you mean 'cost'"):
        ddenn.minimize(script("echo cost = ${x}"), objective="Cost", **options)
    assert len(evaluations("a.h5")) <= 16
    assert ddenn.minimize(script("echo Cost = ${x}"), objective="Cost", **options, callback=bool).fun < 1


def test_a_changed_template_or_file_is_a_changed_objective():
    def search(**more):
        return ddenn.minimize(program, GRID, objective="a", out="a.h5", **more)

    for name, text in ("t", "a = ${n}"), ("f", "1"):
        Path(name).write_text(text)
    program = ddenn.Program(["cat", "t"], ["t"], ["f"])
    search()
    for name in "tf":
        before = Path(name).read_text()
        Path(name).write_text(before + "\n")
        with pytest.raises(ddenn.InputError, match=r"has changed.*templates or files"):
            search()
        assert search(same_objective=True).nfev == 6
        Path(name).write_text(before)
    assert search().x == {"n": 0}


PROBLEM = 'command = ["sh", "sim.sh"]\ntemplates = ["sim.sh"]\nobjective = "cost"\n[variables]\nx = [0, 1]\n'


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"sh", ', '"no-such-simulator", ', "'no-such-simulator': it is not found"),
        ('["sh", "sim.sh"]', '"sh sim.sh"', "a list of words"),
        ('"sh", "sim.sh"', '"sim.sh"', "make it executable"),
        ('templates = ["sim.sh"]', 'templates = ["simm.sh"]', "simm.sh, which is among the templates, does not exist"),
        ("templates", "template", "unknown key 'template'; did you mean 'templates'"),
        ('objective = "cost"', "", "there is no objective"),
        ("x =", "xx =", r"sim.sh has the placeholder \$\{x\}, which is no variable"),
        ("[0, 1]", "[0, 1]\ny = [0, 1]", "'y' would have no effect"),
        ("[0, 1]", "{ log = [0, 1] }", "must be above zero"),
        ("[0, 1]", "{ choice = [] }", "a list of different options"),
        ("[0, 1]", "[0, 1]\ntimeout = 5", "a setting belongs above"),
        ("[0, 1]", "[0, 1]\n[constraints]\ng = { min = 2, max = 1 }", "are reversed"),
        ("[0, 1]", "[0, 1]\n[constraints]\ng = { least = 2 }", "min, max or both"),
    ],
)
def test_a_bad_problem_file_gets_one_message_before_anything_runs(tmp_path, old, new, cause):
    script("echo cost = ${x}")
    Path("p.toml").write_text(PROBLEM.replace(old, new))
    with pytest.raises(ddenn.InputError, match=f"^p.toml: .*{cause}"):
        ddenn.run("auto", "p.toml", out="a.h5")
    assert names_in(tmp_path) == ["p.toml", "sim.sh"]


@pytest.mark.mpi
@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_every_process_makes_no_failure_and_leaves_none(ddenn, tmp_path, number):
    script(
        f"echo $$ >> {tmp_path}/started; sleep $DELAY & echo $! >> {tmp_path}/started; wait $! && echo cost = ${{x}}"
    )
    Path("p.toml").write_text('on-error = "skip"\nevaluations = 20\n' + PROBLEM)
    Path("started").touch()
    job = ddenn.start("minimize p.toml --out a.h5", 2, env={"DELAY": 2 if number == signal.SIGUSR1 else 600})
    assert job.until(lambda: len(living("started")) == 4)
    ranks = [job.rank(0), job.rank(1)]
    below = [child for rank in ranks for child in rank.children(recursive=True)]
    for process in ranks if number == signal.SIGKILL else below + ranks:  # the second is what SLURM does
        subprocess.run(["kill", f"-{number}", str(process.pid)], check=False, capture_output=True)
    assert job.finish().code == 75 or number == signal.SIGKILL
    deadline = time.monotonic() + 20
    while living("started"):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert evaluations("a.h5").status.tolist() == ["ok"] * 2 * (number == signal.SIGUSR1)
    ddenn("minimize p.toml --out a.h5", env={"DELAY": "0"}).succeeded()
    assert evaluations("a.h5").status.tolist() == ["ok"] * 20


TEAMS = """
import os
import ddenn

def simulate(x, comm):
    assert comm.size == 2
    total = comm.allreduce((x[comm.rank] - 0.3) ** 2)
    if comm.rank and x[0] > 0.8:
        raise ValueError("the mesh is tangled")
    return None if comm.rank else total

problem = ddenn.Problem(simulate, [(0, 1)] * 2)
"""


@pytest.mark.mpi
def test_several_ranks_make_each_evaluation_together(ddenn):
    Path("task.py").write_text(TEAMS)
    command = "minimize task.py:problem --ranks-per-evaluation 2 --on-error skip --evaluations"
    assert "needs at least as many ranks" in ddenn(f"{command} 50").refusal()
    assert "ValueError: the mesh is tangled" in ddenn(f"{command} 120 --out two.h5", 2).succeeded().out
    ddenn(f"{command} 50 --out five.h5", 2).succeeded()
    assert "rank 4 has no work" in ddenn(f"{command} 120 --out five.h5", 5).succeeded().err
    assert_equal_tables(tables("two.h5"), tables("five.h5"))
    table = evaluations("five.h5")
    assert (table.status == "failed").tolist() == (table.x0 > 0.8).tolist() and table.error.min() < 1e-3


@pytest.mark.mpi
def test_a_program_can_start_ranks_of_its_own(ddenn):
    Path("solver.py").write_text(
        "import sys\nfrom mpi4py import MPI\nn = MPI.COMM_WORLD.allreduce(int(sys.argv[1]))\n"
        "MPI.COMM_WORLD.rank or print('cost =', n)"
    )
    command = [MPIRUN, "-n", "3", sys.executable, "solver.py", "${n}"]
    Path("p.toml").write_text(
        f'command = {command}\nfiles = ["solver.py"]\nobjective = "cost"\n[variables]\nn = {{ integer = [1, 2] }}'
    )
    ddenn("minimize p.toml --out a.h5", 2).succeeded()
    assert sorted(evaluations("a.h5").cost) == [3, 6]


@pytest.mark.mpi
@pytest.mark.parametrize(("given", "threads"), [({"OMP_NUM_THREADS": 8}, [8, 0]), ({}, [1, 1])])
def test_a_program_gets_the_users_threads_and_the_jobs_cores(ddenn, given, threads):
    Path("p.toml").write_text(PROBLEM.replace("[0, 1]", "{ integer = [0, 3] }"))
    script("echo cost = ${x} omp = $OMP_NUM_THREADS blas = 0$OPENBLAS_NUM_THREADS cores = $(env -i nproc)")
    bound = [MPIRUN, "-n", "2", "--bind-to", "core:overload-allowed" if is_open_mpi() else "core"]
    unset = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"])
    ddenn("minimize p.toml --out a.h5", env=unset | given, before=bound).succeeded()
    table = evaluations("a.h5")
    assert table[["omp", "blas", "cores"]].to_numpy().tolist() == [[*threads, len(os.sched_getaffinity(0))]] * 4


THREADED = """
import os, threadpoolctl
import ddenn

def f(p):
    threads = max(library["num_threads"] for library in threadpoolctl.threadpool_info())
    return {"threads": threads, "cores": len(os.sched_getaffinity(0))}

problem = ddenn.Problem(f, {"n": ddenn.Integer(0, 3)}, objective="cores")
"""


@pytest.mark.mpi
def test_a_function_gets_the_users_threads_and_cores_for_them(ddenn):
    Path("task.py").write_text(THREADED)
    bound = [MPIRUN, "-n", "2", "--bind-to", "core:overload-allowed" if is_open_mpi() else "core"]
    threads = {"OMP_NUM_THREADS": 4, "OPENBLAS_NUM_THREADS": None}
    ddenn("minimize task.py:problem --out a.h5", env=threads, before=bound).succeeded()
    assert evaluations("a.h5")[["threads", "cores"]].to_numpy().tolist() == [[4, len(os.sched_getaffinity(0))]] * 4


UNEVEN = """
import os, time
import ddenn

def uneven(x):
    slow = os.environ.get("PMI_RANK", os.environ.get("OMPI_COMM_WORLD_RANK")) == "0" and not os.path.exists("go")
    while slow and not os.path.exists("go"):
        time.sleep(0.05)
    time.sleep(0.02)
    return float((x**2).sum())

problem = ddenn.Problem(uneven, [(-1, 2)] * 3)
"""


@pytest.mark.mpi
def test_free_ranks_get_points_where_mpi_allows_no_second_thread(ddenn):
    Path("task.py").write_text(UNEVEN)
    command = "minimize task.py:problem --asynchronous --out a.h5 --evaluations 100000"
    job = ddenn.start(command, 2, env={"MPI4PY_RC_THREAD_LEVEL": "single"})
    assert job.until(lambda: Path("a.h5").exists() and len(evaluations("a.h5")) > 20, 0.2)
    assert 0 not in evaluations("a.h5").evaluation.tolist()


@pytest.mark.mpi
def test_free_ranks_get_points_while_rank_0_evaluates_and_the_search_can_be_replayed(ddenn, tmp_path):
    Path("task.py").write_text(UNEVEN)
    command = "minimize task.py:problem --asynchronous --out a.h5 --evaluations"
    job = ddenn.start(f"{command} 100000", 3)
    assert job.until(lambda: Path("a.h5").exists() and len(evaluations("a.h5")) > 60, 0.2)
    job.kill()
    before = evaluations("a.h5")
    assert 0 not in before.evaluation.tolist() and sorted(before.order) == list(range(len(before)))
    Path("go").touch()
    job = ddenn.start(f"{command} 100000", 2)
    assert job.until(lambda: len(evaluations("a.h5")) > len(before) + 20, 0.2)
    job.process.send_signal(signal.SIGUSR1)
    outcome, after = job.finish(), evaluations("a.h5")
    assert outcome.code == 75 and "warning" not in outcome.err
    assert after.evaluation.tolist() == list(range(len(after)))
    assert after[after.order < len(before)].reset_index(drop=True).equals(before)
