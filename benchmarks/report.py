"""The time of `ddenn report` on 100 and on 1,000 groups of 30 runs, all on one problem, which is its worst case.

The groups are one real experiment under other settings, each with its runs in another order.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import ddenn
from ddenn.columns import take
from ddenn.engine.store.results import Results, read_results, serialise

CASES = {
    "tables": "",
    "tables with a baseline": "--baseline 0.h5",
    "tables with Holm's correction": "--holm",
    "page, CSV and LaTeX": "--html report.html --csv report.csv --latex report.tex",
}


def write_groups(folder: Path, real: Results, count: int) -> None:
    folder.mkdir()
    for index in range(count):
        order = np.random.default_rng(index).permutation(real.planned_runs)
        runs = take(real.runs, order) | {"run": real.runs["run"]}
        trace = real.trace | {"run": np.argsort(order)[real.trace["run"]]}
        config = real.config | {
            "phi": index % 10 / 10,
            "crossover": index // 10 % 10 / 10,
            "population": 5 + index // 100,
        }
        results = replace(real, config=config, runs=runs, trace=take(trace, np.argsort(trace["run"], kind="stable")))
        (folder / f"{index}.h5").write_bytes(serialise(results))


def seconds(folder: Path, flags: str) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "ddenn", "report", ".", *flags.split()]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", type=int, default=[100, 1000])
    counts = parser.parse_args().groups
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        ddenn.run("dde", "monk1", runs=30, iterations=400, out=root / "real.h5")
        for count in counts:
            write_groups(root / str(count), read_results(root / "real.h5"), count)
        print(f"| Seconds | {' | '.join(f'{count:,} groups' for count in counts)} |\n|---|{'---:|' * len(counts)}")
        for case, flags in CASES.items():
            figures = (f"{seconds(root / str(count), flags):.1f}" for count in counts)
            print(f"| {case} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
