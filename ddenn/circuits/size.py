"""A circuit's Verilog, and its size in LUTs: counted by yosys where that is installed, and else estimated."""

import math
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ddenn.circuits.logic import Logic
from ddenn.circuits.wires import Wire
from ddenn.errors import InputError


def module_text(wires: Sequence[Wire], bus_bits: int, top: str = "model_net") -> str:
    """The combinational module, exactly as it is counted."""
    *inner, label = wires
    lines = [
        f"module {top} (input wire [{bus_bits - 1}:0] x, output wire [{label.bits - 1}:0] label);",
        *(f"    wire {wire.name} = {wire.expression};" for wire in inner),
        f"    assign label = {label.expression};",
        "endmodule",
    ]
    return "".join(f"{line}\n" for line in lines)


def has_yosys() -> bool:
    return shutil.which("yosys") is not None


def count_luts(verilog: str, top: str = "model_net", lut_inputs: int = 4) -> int | None:
    """The `$lut` cells after `synth -flatten -lut N`, or None if yosys is not installed."""
    if not has_yosys():
        return None
    with tempfile.TemporaryDirectory(prefix="ddenn-") as folder:
        Path(folder, f"{top}.v").write_text(verilog, encoding="utf-8")
        script = f"synth -flatten -top {top} -lut {lut_inputs}; tee -q -o size.json stat -json"
        done = subprocess.run(["yosys", "-q", "-p", script, f"{top}.v"], cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise InputError(f"yosys could not count a circuit's LUTs: {done.stderr.strip() or done.returncode}")
        report = Path(folder, "size.json").read_text(encoding="utf-8")
    # Some versions of yosys write JSON with a stray comma.
    return max(map(int, re.findall(r'"\$lut":\s*(\d+)', report)), default=0)


def high_estimate(gates: int, lut_inputs: int = 4) -> int:
    """yosys maps for speed first, and may use more LUTs than there are gates. docs/circuits.md has the margin."""
    return gates if gates < 2 else math.ceil(1.2 * gates) + 2


def size_of(logic: Logic, count: bool) -> int:
    """yosys's count if `count`, or else the estimate."""
    counted = count_luts(module_text(logic.wires(), logic.gates.bus_bits)) if count else None
    return high_estimate(logic.count()) if counted is None else counted
