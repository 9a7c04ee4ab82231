"""The time of `ddenn status` on a folder of many files: one real experiment of 30 runs, under other settings.

The files are made on the first call, which takes about a minute, and are kept for the next.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import ddenn
from ddenn.engine.store.results import read_results, serialise


def write_files(folder: Path, count: int) -> None:
    """One in ten is unfinished."""
    with tempfile.TemporaryDirectory() as scratch:
        ddenn.run("dde", "monk1", runs=30, iterations=10, out=Path(scratch, "real.h5"))
        real = read_results(Path(scratch, "real.h5"))
    folder.mkdir(parents=True)
    for index in range(count):
        changes = {"phi": index % 10 / 10, "crossover": index // 10 % 10 / 10, "population": 5 + index // 100}
        results = replace(real, config=real.config | changes, planned_runs=30 if index % 10 else 60)
        (folder / f"{index}.h5").write_bytes(serialise(results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--files", type=int, default=10_000)
    arguments = parser.parse_args()
    if not arguments.folder.exists():
        write_files(arguments.folder, arguments.files)
    started = time.perf_counter()
    command = [sys.executable, "-m", "ddenn", "status", str(arguments.folder)]
    total = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()[-1]
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{total}\n{time.perf_counter() - started:.1f} s, of which {used.ru_utime + used.ru_stime:.1f} s on the CPU")


if __name__ == "__main__":
    main()
