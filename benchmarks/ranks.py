"""Time whole commands under mpirun on the cores at hand, to see what a second rank gains."""

import tempfile
from pathlib import Path

import numpy as np
from commands import train

PAIRS = "dde CLASSES --target class --categorical class --preset paper --coding pairs"
TRIES = 2  # the quickest counts, since the first may have to compile kernels
COMMANDS = [
    "dde monk3 --runs 300",
    f"{PAIRS} --runs 1 --iterations 400 --stop-error 0",
    "dde mnist --train-rows 5000 --runs 1 --iterations 30",
    "dde monk3 --runs 1 --stop-error 0 --iterations 50000",
    "cpso mnist --runs 2 --iterations 15",
    "cpso mnist --subswarms 4 --update parallel --iterations 30",
    "cpso mnist --preset tuned --iterations 300",
]


def write_table_of_33_classes(path: Path) -> None:
    rng = np.random.default_rng(0)
    classes = np.arange(1320) % 33
    rows = np.column_stack([rng.normal(size=(33, 8))[classes] + rng.normal(0, 0.5, (len(classes), 8)), classes])
    np.savetxt(path, rows, "%.4g", ",", header="a,b,c,d,e,f,g,h,class", comments="")


def main(table: Path) -> None:
    write_table_of_33_classes(table)
    print("| Command | Ranks | Seconds in all | Of search | Its speed-up | MB of the largest rank |")
    print("|---|" + "---:|" * 5)
    for command in COMMANDS:
        arguments = command.replace("CLASSES", str(table))
        costs = {ranks: min(train(arguments, ranks) for _ in range(TRIES)) for ranks in (1, 2)}
        for ranks, cost in costs.items():
            times = f"{cost.wall:.1f} | {cost.search:.1f} | {costs[1].search / cost.search:.2f}"
            print(f"| `{command}` | {ranks} | {times} | {cost.megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "classes.csv"))
