"""Trains circuits on MNIST's stored pixels for three seeds, and draws one front beside the published points.

python benchmarks/circuit_mnist.py FOLDER [FIGURE.png]

The result files go to FOLDER, and those that are finished are not trained again. Last, `synth_xilinx` counts one
circuit. Needs yosys and matplotlib.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import ddenn
from ddenn.circuits.stored import best_first, stored_circuits
from ddenn.engine.store.results import read_results
from ddenn.exporters.yosys import synthesis_report

COMMAND = "circuit mnist --image-size 28 --input-bits 8 --lut-inputs 6 --max-luts 2000 --no-tree"
SEEDS, BUDGETS = (1, 2, 0), (200, 400, 800, 1600, 2000)
XILINX_BUDGET = 800
# Six-input LUTs by Vivado, and test accuracy in percent. DWN's are from arXiv:2410.11112, and the others from Table 3
# of arXiv:2512.12850.
PUBLISHED = (
    ("DWN", 692, 97.1),
    ("DWN", 4082, 98.3),
    ("NeuraLUT-Assemble", 5070, 97.9),
    ("TreeLUT", 4478, 96.6),
    ("KANELÉ", 3809, 96.3),
)


def trained(folder: Path, seed: int) -> Path:
    path = folder / f"mnist-{seed}.h5"
    flags = ["--seed", str(seed), "--out", str(path)]
    subprocess.run([sys.executable, "-m", "ddenn", *COMMAND.split(), *flags], check=True)
    return path


def front_of(path: Path) -> np.ndarray:
    """For each budget, the LUTs and the test accuracy of the circuit that validated best."""
    runs = read_results(path).runs
    merits, luts, accuracies = (runs[f"front_{name}"][0] for name in ("merit", "luts", "test_accuracy"))
    taken = [best_first(merits, luts, budget)[0] for budget in BUDGETS]
    return np.column_stack([luts[taken], 100 * accuracies[taken]])


def draw(front: np.ndarray, path: str) -> None:
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    (ours,) = axes.plot(*front.T, "o-", color="C0", markersize=4)
    for name, luts, accuracy in PUBLISHED:
        (theirs,) = axes.plot(luts, accuracy, "s", color="C1", markersize=5)
        axes.annotate(name, (luts, accuracy), (5, -9), textcoords="offset points", fontsize=8)
    axes.set(xscale="log", xlim=(150, 16_000), ylim=(93.5, 99), xlabel="Six-input LUTs", ylabel="Test accuracy (%)")
    axes.set_xticks(ticks := [200, 500, 1000, 2000, 5000], map(str, ticks))
    axes.legend([ours, theirs], ["ddenn, counted by yosys", "Published, counted by Vivado"], loc=4)
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=130)


def main() -> None:
    if not 2 <= len(sys.argv) <= 3:
        sys.exit(__doc__)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    paths = [trained(Path(sys.argv[1]), seed) for seed in SEEDS]
    fronts = [front_of(path) for path in paths]
    print(f"| seed | {' | '.join(f'within {budget:,}' for budget in BUDGETS)} |")
    for seed, front in zip(SEEDS, fronts, strict=True):
        print(f"| {seed} | {' | '.join(f'{accuracy:.2f} ({luts:,.0f})' for luts, accuracy in front)} |")
    for path in sys.argv[2:]:
        draw(fronts[0], path)
    circuit = stored_circuits(read_results(paths[0]), max_luts=XILINX_BUDGET)[0][0]
    module = ddenn.export(paths[0], "verilog", sys.argv[1], max_luts=XILINX_BUDGET)[0].read_text()
    script = "synth_xilinx -flatten -top model_net; tee -q -o report.txt select -count t:LUT* t:INV"
    luts = synthesis_report(module, script).split()[0]
    print(f"Of seed {SEEDS[0]}'s circuit of {circuit.luts} LUTs, synth_xilinx makes {luts}.")


if __name__ == "__main__":
    main()
