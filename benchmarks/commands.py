"""Runs ddenn's commands as a user does, and measures them from outside."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import h5py


class Cost(NamedTuple):
    wall: float
    search: float  # the seconds that the result file records, which leave out start-up
    megabytes: float  # peak resident memory of the largest process
    accuracy: float  # the runs' mean on the test rows


def wall_and_memory(*command: str) -> tuple[float, float]:
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def train(arguments: str, ranks: int = 1) -> Cost:
    launcher = [str(Path(sys.executable).with_name("mpirun")), "-n", str(ranks)] if ranks > 1 else []
    with tempfile.TemporaryDirectory() as folder:
        out = f"{folder}/result.h5"
        wall, megabytes = wall_and_memory(
            *launcher, sys.executable, "-m", "ddenn", *arguments.split(), "--quiet", "--out", out
        )
        with h5py.File(out) as file:
            return Cost(
                wall, json.loads(file.attrs["effort"])["seconds"], megabytes, file["runs/test_accuracy"][:].mean()
            )
