"""Measure exported models: LUTs by yosys, clock rates by nextpnr-ice40, and bytes of flash by avr-gcc.

Prints a Markdown table. Every module must pass its test bench first. No figure depends on this machine's speed.
Arguments choose the models whose names hold them.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path
from statistics import median

from sklearn.datasets import load_breast_cancer, load_digits

import ddenn
from ddenn.exporters.yosys import count_luts

PARTS = [str(Path(__file__).resolve().parents[1] / "docs" / "parts.csv"), "--target", "faulty", "--ignore", "serial"]
MODELS = {
    "Circuit, digits, 100": ["circuit", "digits.csv", "--target", "target", "--input-bits", "5", "--max-luts", "100"],
    "Circuit, digits, 400": ["circuit", "digits.csv", "--target", "target", "--input-bits", "5", "--max-luts", "400"],
    "Pi-Sigma, parts.csv": ["dde", *PARTS, "--runs", "5"],
    "Pi-Sigma, breast cancer": ["dde", "cancer.csv", "--target", "target", "--runs", "5"],
}
STAGES = 0, 2, 4
PLACEMENTS, PLACEMENT_SECONDS = 3, 120
TOOLS = "yosys", "iverilog", "nextpnr-ice40", "avr-gcc"
# Registers on every port, as the design around the module would have. The inputs shift in, since pins are few.
SURROUNDINGS = """
module top (input wire clock, input wire bit_in, output reg [10:0] out);
    reg [{width} + 3:0] in;
    wire [10:0] answer;
    always @(posedge clock) {{in, out}} <= {{in[{width} + 2:0], bit_in, answer}};
    model_net net ({ports});
endmodule
"""
PLAIN_PORTS = ".x(in[{width} + 3:4]), .label(answer[7:0])"
STREAM_PORTS = """.aclk(clock), .aresetn(in[0]), .s_axis_tvalid(in[1]), .s_axis_tlast(in[2]), .m_axis_tready(in[3]),
    .s_axis_tdata(in[{width} + 3:4]), .m_axis_tdata(answer[7:0]), .m_axis_tlast(answer[8]), .m_axis_tvalid(answer[9]),
    .s_axis_tready(answer[10])"""


def run(folder: Path, *command: str, timeout: float | None = None) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=timeout)
    if done.returncode:
        sys.exit(f"{command[0]} failed: {done.stderr}")
    return done.stdout


def clock_rate(folder: Path, module: str, stages: int) -> float:
    """The median over some placements on an iCE40 HX8K, in MHz."""
    width = int(re.findall(r"input wire \[(\d+):0\]", module)[0]) + 1
    ports = (STREAM_PORTS if stages else PLAIN_PORTS).format(width=width)
    (folder / "top.v").write_text(SURROUNDINGS.format(width=width, ports=ports))
    run(folder, "yosys", "-q", "-p", "synth_ice40 -top top -json top.json", "top.v", "model_net.v")
    rates: list[float] = []
    device, seeds = ["--hx8k", "--package", "ct256", "--json", "top.json", "--timing-allow-fail"], count(1)
    while len(rates) < PLACEMENTS:
        with suppress(subprocess.TimeoutExpired):  # with some seeds the router never finishes
            flags = ["--seed", str(next(seeds)), "--report", "report.json"]
            run(folder, "nextpnr-ice40", *device, *flags, timeout=PLACEMENT_SECONDS)
            (clock,) = json.loads((folder / "report.json").read_text())["fmax"].values()
            rates.append(clock["achieved"])
    return median(rates)


def measure(folder: Path, training: list[str]) -> list[str]:
    run(folder, sys.executable, "-m", "ddenn", *training, "--out", "model.h5", "--overwrite", "--quiet")
    model = ddenn.load_model(folder / "model.h5")
    runs, _ = ddenn.load(folder / "model.h5")
    cells = [f"{runs.set_index('run').test_accuracy[model.run]:.1%}"]
    for stages in STAGES:
        module = ddenn.export(model, "verilog", folder, pipeline=stages)[0].read_text()
        run(folder, "iverilog", "-o", "bench", "model_net.v", "model_tb.v")
        if not (verdict := run(folder, "vvp", "bench")).startswith("PASS"):
            sys.exit(verdict)
        cells.append(f"{count_luts(module):,} / {clock_rate(folder, module, stages):.0f}")
    ddenn.export(model, "c", folder)
    run(folder, "avr-gcc", "-mmcu=atmega328p", "-Os", "-std=c99", "-DMODEL_INTEGER_ONLY", "-c", "model.c")
    return [*cells, f"{int(run(folder, 'avr-size', 'model.o').splitlines()[1].split()[0]):,}"]


def main() -> None:
    if absent := [program for program in TOOLS if not shutil.which(program)]:
        sys.exit(f"install {' and '.join(absent)} first")
    print(run(Path(), "yosys", "-V"))
    pipelines = " | ".join(f"{stages} stages" for stages in STAGES[1:])
    print(f"| Model | Test accuracy | No stages, LUTs / MHz | {pipelines} | AVR bytes |")
    print("|---|" + "--:|" * (len(STAGES) + 2))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, load in (("digits", load_digits), ("cancer", load_breast_cancer)):
            load(as_frame=True).frame.to_csv(folder / f"{name}.csv", index=False)
        for name, training in MODELS.items():
            if all(word in name for word in sys.argv[1:]):
                print(f"| {' | '.join([name, *measure(folder, training)])} |", flush=True)


if __name__ == "__main__":
    main()
