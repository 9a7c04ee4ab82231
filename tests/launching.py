"""Starts ddenn as a user would, alone or under mpirun, and reads what it wrote with plain h5py."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import h5py
import psutil

ROOT = Path(__file__).parents[1]
PATIENCE = 300  # seconds; a cold kernel cache on a busy machine takes a good part of it
MPIRUN = shutil.which("mpirun", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
ENVIRONMENT = {
    "PYTHONPATH": str(ROOT),
    # Open MPI 4 and 5 refuse root, and more ranks than cores.
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    # Simulated nodes talk over loopback.
    "UCX_NET_DEVICES": "lo",
    "FI_TCP_IFACE": "lo",
}
# Root ignores permissions unless it gives up these capabilities.
HEEDING_PERMISSIONS = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)

# Each takes a moment, in some dozens of rounds. DDE's runs stop at different generations.
SHORT = {
    "dde": "dde monk3 --islands 4 --population 8 --iterations 300 --stop-error 0.03 --runs 6",
    "cpso": "cpso monk1 --hidden 6 --subswarms 3 --iterations 40 --runs 4",
}
# These outlast any test.
ENDLESS = {
    "dde": "dde monk1 --islands 4 --stop-error 0 --iterations 100000000 --runs 4",
    "cpso": "cpso monk1 --hidden 6 --subswarms 3 --iterations 100000000 --runs 4",
}


@cache
def is_open_mpi():
    return "HYDRA" not in subprocess.run([MPIRUN, "--version"], capture_output=True, text=True, check=True).stdout


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    def succeeded(self):
        assert self.code == 0, self.err
        return self

    def refusal(self, code=2):
        """The one message of a command that failed cleanly."""
        messages = [line for line in self.err.splitlines() if line.startswith("ddenn: error: ")]
        assert (self.code, len(messages), "Traceback" in self.err) == (code, 1, False), self.err
        return messages[0]


class Job:
    def __init__(self, command, folder, environment):
        self._streams = [tempfile.TemporaryFile("w+", errors="replace") for _ in range(2)]  # noqa: SIM115
        out, err = self._streams
        self.process = psutil.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=out, stderr=err
        )

    def family(self):
        with suppress(psutil.NoSuchProcess):
            return [self.process, *self.process.children(recursive=True)]
        return []

    def rank(self, number):
        for process in self.family():
            variables = process.environ()
            if variables.get("PMI_RANK", variables.get("OMPI_COMM_WORLD_RANK")) == str(number):
                return process
        raise LookupError(f"no rank {number}")

    def until(self, condition, pause=0.005):
        """Waits for `condition`, and says whether it came before the job ended."""
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, "waited in vain"
            if self.process.poll() is not None:
                return False
            time.sleep(pause)
        return True

    def until_mid_run(self, path):
        assert self.until(lambda: path.exists() and tables(path, ["checkpoint"])), self.finish().err
        return self

    def kill(self, family=None):
        """Finding the `family` takes a while, so a test that aims at a moment does that beforehand."""
        if self.process.poll() is None:
            for process in reversed(family or self.family()):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait(PATIENCE)

    def finish(self, patience=PATIENCE):
        if self.process.returncode is None:
            self.process.wait(patience)
        for stream in self._streams:
            stream.seek(0)
        return Outcome(int(self.process.returncode), *(stream.read() for stream in self._streams))

    def close(self):
        self.kill()
        for stream in self._streams:
            stream.close()


class Launcher:
    def __init__(self, folder):
        self.folder, self._jobs = folder, []

    def start(self, arguments, ranks=None, env=None, before=(), python=("-m", "ddenn")):
        """`ranks` of None starts no mpirun. `before` wraps the interpreter."""
        words = shlex.split(arguments) if isinstance(arguments, str) else list(map(str, arguments))
        command = [*([MPIRUN, "-n", str(ranks)] if ranks else []), *before, sys.executable, *python, *words]
        return self.start_command(command, env)

    def start_command(self, command, env=None):
        variables = {name: str(value) for name, value in (os.environ | ENVIRONMENT | (env or {})).items() if value}
        self._jobs.append(Job(command, self.folder, variables))
        return self._jobs[-1]

    def __call__(self, *arguments, **options):
        return self.start(*arguments, **options).finish()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for job in self._jobs:
            job.close()


_EACH_IN_TURN = """
import contextlib, io, json, shlex, sys
from ddenn.cli.main import main

for command in sys.argv[1:]:
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        code = main(shlex.split(command))
    print(json.dumps([code, out.getvalue(), err.getvalue()]))
"""


def in_one_process(folder, commands):
    """Gives the outcome of each command. Where they are many and short, starting Python would take most of the time."""
    with Launcher(folder) as ddenn:
        lines = ddenn(commands, python=["-c", _EACH_IN_TURN]).succeeded().out.splitlines()
    return [Outcome(*json.loads(line)) for line in lines]


def tables(path, names=("runs", "trace")):
    with h5py.File(path, "r") as file:
        return {f"{name}/{key}": column[()] for name in names for key, column in file[name].items()}


def bits(columns):
    return {name: (column.dtype.str, column.shape, column.tobytes()) for name, column in columns.items()}


def assert_equal_tables(first, second):
    assert len(first["runs/run"])
    first, second = bits(first), bits(second)
    assert [name for name in first.keys() | second.keys() if first.get(name) != second.get(name)] == []


@cache
def unbroken(arguments):
    """The tables of a command that runs alone from start to end."""
    with tempfile.TemporaryDirectory() as folder, Launcher(folder) as ddenn:
        ddenn(f"{arguments} --out unbroken.h5").succeeded()
        return tables(Path(folder, "unbroken.h5"))


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def copy_of_project(folder):
    """So that building leaves nothing in the checkout."""
    shutil.copytree(ROOT / "ddenn", folder / "ddenn", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


def install(venv, extras, package=None, python=sys.executable):
    """Makes a venv with `package`, by default this project, and gives the folder of its programs."""
    subprocess.run([python, "-m", "venv", venv], check=True)
    package = package or copy_of_project(venv / "source")
    subprocess.run([venv / "bin/python", "-m", "pip", "install", "--quiet", f"{package}{extras}"], check=True)
    return venv / "bin"
