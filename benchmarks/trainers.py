"""The three trainers of small integer models side by side: accuracy, time, LUTs and flash.

python benchmarks/trainers.py pendigits.csv [NAME ...]

All see the same training and test rows of a problem. Names choose the lines whose titles hold them.
"""

import re
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import ddenn
from ddenn.errors import Paused
from ddenn.exporters.flash import flash_in_words
from ddenn.exporters.yosys import lut_synthesis, luts_after

TRAINERS: dict[str, tuple[str, dict[str, Any]]] = {
    "`dde --preset tuned`": ("dde", {"preset": "tuned"}),
    "`cpso --bits ternary --hidden 64`": ("cpso", {"preset": "tuned", "bits": "ternary", "hidden": 64}),
    "`circuit --max-luts 400 --no-tree`": ("circuit", {"max_luts": 400, "tree": False}),
}
SYNTHESIS_SECONDS = 150


def luts(model: Any, folder: str) -> str:
    verilog = ddenn.export(model, "verilog", folder)[0].read_text()
    deadline = time.monotonic() + SYNTHESIS_SECONDS
    try:
        return f"{luts_after(verilog, lut_synthesis(4), lambda: time.monotonic() > deadline):,}"
    except Paused:
        return "Not counted"


def flash(model: Any, folder: str) -> str:
    words = flash_in_words({path.name: path.read_text() for path in ddenn.export(model, "c", folder)}, "model")
    size = re.match(r"takes ([\d,]+)", words)
    return size[1] if size else words


def measure(method: str, problem: str, settings: dict[str, Any]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.h5")
        started = time.perf_counter()
        runs, _ = ddenn.run(method, problem, runs=1, out=path, **settings)
        seconds = time.perf_counter() - started

        model = ddenn.load_model(path)
        return [f"{100 * runs.test_accuracy[0]:.1f}", f"{seconds:.1f}", luts(model, folder), flash(model, folder)]


def main(table: str, *names: str) -> None:
    problems = {Path(table).stem: (table, {"target": "label"}), "MNIST": ("mnist", {})}
    print("| Problem | Command | Test accuracy, % | Seconds | LUTs | Bytes of flash |\n|---|---|--:|--:|--:|--:|")
    for title, (problem, options) in problems.items():
        for command, (method, settings) in TRAINERS.items():
            if all(name in f"{title} {command}" for name in names):
                with warnings.catch_warnings(action="ignore"):  # this short run only loads the kernels
                    short = {"effort": 0.001, "max_luts": 6} if method == "circuit" else {"iterations": 2}
                    ddenn.run(method, "monk1", runs=1, **settings | short)
                print(f"| {' | '.join([title, command, *measure(method, problem, settings | options)])} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
