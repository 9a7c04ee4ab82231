"""The time and memory of `ddenn circuit` with its default settings, on tables of 20 real columns and 4 classes.

python benchmarks/circuit_speed.py [ROWS [EFFORT]]

It runs ROWS rows (10,000) on one rank and on two, and ten times the rows on one. yosys's counts and the tree's front
are included, and compiling the kernels is not.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification


def measure(folder: str, rows: int, ranks: int, effort: str) -> tuple[float, float, float]:
    """Seconds, processor seconds with those of yosys, and the megabytes of the largest process."""
    x, y = make_classification(rows, 20, n_informative=10, n_redundant=4, n_classes=4, random_state=0)
    header = ",".join([*(f"x{column}" for column in range(20)), "label"])
    np.savetxt(Path(folder, "table.csv"), np.column_stack([x, y]), "%.5g", ",", header=header, comments="")
    mpirun = shutil.which("mpirun", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}") or "mpirun"
    command = [sys.executable, "-m", "ddenn", "circuit", f"{folder}/table.csv", "--target", "label", "--holdout", "0"]
    command += ["--effort", effort, "--out", f"{folder}/front.h5", "--overwrite", "--quiet"]
    started = time.perf_counter()
    process = subprocess.Popen([mpirun, "-n", str(ranks)] * (ranks > 1) + command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the command failed")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    rows, effort = int(sys.argv[1]) if sys.argv[1:] else 10_000, sys.argv[2] if sys.argv[2:] else "1"
    with tempfile.TemporaryDirectory() as folder:
        measure(folder, 100, 1, "0.001")  # fills the kernel cache
        print("| rows | ranks | seconds | processor seconds | MB |")
        for count, ranks in ((rows, 1), (rows, 2), (10 * rows, 1)):
            print(
                "| {:,} | {} | {:.1f} | {:.1f} | {:.0f} |".format(count, ranks, *measure(folder, count, ranks, effort)),
                flush=True,
            )


if __name__ == "__main__":
    main()
