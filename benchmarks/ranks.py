"""Time whole commands under mpirun on the cores at hand, to see what a second rank gains."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from commands import train

PAIRS = "dde CLASSES --target class --categorical class --preset paper --coding pairs"
# How often to try, of which the quickest counts, and on how many ranks.
CASES = {
    "dde monk3 --runs 300": (2, (1, 2)),
    f"{PAIRS} --runs 1 --iterations 400 --stop-error 0": (2, (1, 2)),
    "dde mnist --train-rows 5000 --runs 1 --iterations 30": (1, (1, 2)),
    "dde monk3 --runs 1 --stop-error 0 --iterations 50000": (2, (1, 2)),
    "cpso mnist --runs 2 --iterations 15": (2, (1, 2)),
    "cpso mnist --subswarms 4 --update parallel --iterations 30": (2, (1, 2)),
    "cpso mnist --preset tuned --iterations 300": (2, (1, 2)),
}


def write_table_of_33_classes(path: Path) -> None:
    rng = np.random.default_rng(0)
    classes = np.arange(1320) % 33
    rows = np.column_stack([rng.normal(size=(33, 8))[classes] + rng.normal(0, 0.5, (len(classes), 8)), classes])
    np.savetxt(path, rows, "%.4g", ",", header="a,b,c,d,e,f,g,h,class", comments="")


def main(table: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--once", action="store_true", help="try each command only once")
    once = parser.parse_args().once
    write_table_of_33_classes(table)
    for warming in ("dde monk1 --runs 1", "cpso monk1 --update parallel", "cpso mnist --preset tuned --iterations 1"):
        train(warming, 2)
    print("| Command | Ranks | Seconds in all | Of search | Its speed-up | MB of the largest rank |")
    print("|---|" + "---:|" * 5)
    for command, (repeats, counts) in CASES.items():
        arguments = command.replace("CLASSES", str(table))
        tries = [[train(arguments, ranks) for ranks in counts] for _ in range(1 if once else repeats)]
        costs = dict(zip(counts, map(min, zip(*tries, strict=True)), strict=True))
        for ranks, cost in costs.items():
            times = f"{cost.wall:.1f} | {cost.search:.1f} | {costs[1].search / cost.search:.2f}"
            print(f"| `{command}` | {ranks} | {times} | {cost.megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "classes.csv"))
