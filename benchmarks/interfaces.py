"""Times the same short work through each interface, on a small input and a large one, on one core.

The searches are short, so that the cost of an interface is not hidden. Commands and job files include Python's start.
All but the estimators read a CSV file and write a result file. No time includes compiling.
"""

import contextlib
import json
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from commands import wall_and_memory
from sklearn.datasets import make_classification

import ddenn

TRAINERS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "DDE": ("dde", "PiSigmaClassifier", {"iterations": 20, "penalty": 0, "margin": 0}),
    "CPSO": ("cpso", "CPSOClassifier", {"iterations": 100}),
    "Ternary CPSO": ("cpso", "CPSOClassifier", {"iterations": 100, "bits": "ternary"}),
    "Circuit": ("circuit", "CircuitClassifier", {"effort": 0.02, "max_luts": 50}),
}
ROWS = 300, 100_000
VARIABLES = 3, 2000
FUNCTION = "import ddenn\nproblem = ddenn.Problem(lambda x: abs(x - 0.3).sum(), [(-1, 1)] * {})\n"


def seconds(work: Callable[[], Any]) -> str:
    started = time.perf_counter()
    work()
    return f"{time.perf_counter() - started:.2f}"


def command(*words: Any) -> str:
    return f"{wall_and_memory(sys.executable, '-m', 'ddenn', *map(str, words))[0]:.2f}"


def through_files(method: str, problem: str, settings: dict[str, Any]) -> list[str]:
    """Gives the times of the command, of a job file and of `ddenn.run`, which leaves a.h5."""
    settings = settings | {"runs": 1}
    dashed = {name.replace("_", "-"): value for name, value in settings.items()}
    keys = dashed | {"method": method, "problem": problem}
    Path("job.toml").write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in keys.items()))

    flags = [f"--{name}={value}" for name, value in dashed.items()]
    return [
        command("minimize" if method == "auto" else method, problem, *flags, "--out=a.h5", "--overwrite", "--quiet"),
        command("run", "job.toml", "--out-dir", tempfile.mkdtemp(dir="."), "--quiet"),
        seconds(partial(ddenn.run, method, problem, out="a.h5", overwrite=True, **settings)),
    ]


def time_trainers(rows: int) -> list[list[str]]:
    x, y = make_classification(rows, 20, n_informative=8, n_classes=3, random_state=rows)
    header = ",".join([*(f"x{column}" for column in range(20)), "label"])
    np.savetxt("table.csv", np.column_stack([x, y]), "%.5g", ",", header=header, comments="")

    lines = []
    for title, (method, estimator, settings) in TRAINERS.items():
        times = through_files(method, "table.csv", settings | {"target": "label", "holdout": 0})
        fitting = seconds(partial(getattr(ddenn, estimator)(**settings).fit, x, y))
        using = command("predict", "a.h5", "table.csv"), command("export", "a.h5", "--to=c", "--out-dir=c")
        lines.append([f"{title}, {rows:,} rows", *times, fitting, *using, command("report", "a.h5", "--html=a.html")])
    return lines


def time_search(variables: int) -> list[str]:
    Path(f"task{variables}.py").write_text(FUNCTION.format(variables))
    times = through_files("auto", f"task{variables}.py:problem", {"evaluations": 5000})
    using = command("export", "a.h5", "--to=csv", "--out-dir=csv"), command("report", "a.h5", "--html=a.html")
    return [f"5,000 evaluations, {variables:,} variables", *times, "", "", *using]


def main() -> None:
    time_trainers(ROWS[0])  # loads or compiles the kernels
    print("| Seconds | Command | Job file | `ddenn.run` | Estimator | `predict` | `export` | `report --html` |")
    print("|---|" + "--:|" * 7)
    for rows, variables in zip(ROWS, VARIABLES, strict=True):
        for line in [*time_trainers(rows), time_search(variables)]:
            print(f"| {' | '.join(line)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # so short a search may not beat the commonest class
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
