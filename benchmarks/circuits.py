"""Count the cells that yosys makes of exported networks, and print a Markdown table.

Each is the run that `ddenn export` picks of five, and must pass its test bench first. Needs yosys and iverilog.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

from ddenn import load_model

PARTS = [str(Path(__file__).resolve().parents[1] / "docs" / "parts.csv"), "--target", "faulty", "--ignore", "serial"]
NETWORKS = {
    "MONK-1, paper": ["monk1"],
    "MONK-1, tuned": ["monk1", "--preset", "tuned"],
    "MONK-2, paper": ["monk2"],
    "MONK-2, tuned": ["monk2", "--preset", "tuned"],
    "MONK-3, paper": ["monk3"],
    "MONK-3, tuned": ["monk3", "--preset", "tuned"],
    "parts.csv, paper": [*PARTS, "--preset", "paper"],
    "parts.csv, tuned": PARTS,
}
DDENN = (sys.executable, "-m", "ddenn")


def run(folder: Path, *command: str) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def cells(folder: Path, synthesis: str) -> dict[str, int]:
    run(folder, "yosys", "-q", "-p", f"read_verilog model_net.v; {synthesis} -top model_net; tee -o stat stat -json")
    return json.loads((folder / "stat").read_text())["design"]["num_cells_by_type"]


def measure(folder: Path, problem: list[str]) -> list[str]:
    run(folder, *DDENN, "dde", *problem, "--runs", "5", "--out", "net.h5", "--quiet")
    run(folder, *DDENN, "export", "net.h5", "--to", "verilog", "--out-dir", ".")
    run(folder, "iverilog", "-o", "bench", "model_net.v", "model_tb.v")
    if not (verdict := run(folder, "vvp", "bench")).startswith("PASS"):
        sys.exit(verdict)
    model = load_model(folder / "net.h5")
    with h5py.File(folder / "net.h5") as file:
        accuracy = file["runs/test_accuracy"][model.run]
    return [
        f"{accuracy:.1%}",
        f"{np.count_nonzero(model.weights)} of {len(model.weights)}",
        str(np.abs(model.weights).max()),
        str(sum(cells(folder, "synth").values())),
        str(cells(folder, "synth_ice40").get("SB_LUT4", 0)),
    ]


def main() -> None:
    if absent := [program for program in ("yosys", "iverilog") if not shutil.which(program)]:
        sys.exit(f"install {' and '.join(absent)} first")
    print(run(Path(), "yosys", "-V"))
    print("| Network | Test accuracy | Non-zero weights | Largest weight | Cells | iCE40 LUTs |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, problem in NETWORKS.items():
        with tempfile.TemporaryDirectory() as folder:
            print(f"| {' | '.join([name, *measure(Path(folder), problem)])} |", flush=True)


if __name__ == "__main__":
    main()
