"""A circuit's Verilog, and its size in LUTs: counted by yosys where that is installed, and else estimated."""

import math
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ddenn.circuits.logic import Logic
from ddenn.circuits.wires import Wire
from ddenn.errors import InputError, Paused

# By the inputs of a LUT, the most LUTs that yosys is taken to make of one gate. benchmarks/circuit_margin.py checks it.
MARGINS = {4: 1.3, 6: 1.5}
SPARE_LUTS = 2
_TRIES = 3
_POLL_SECONDS = 0.2
# What `synth -flatten -lut` does in this version, less the passes for things that our gates never have (processes,
# submodules, state machines, words, memories), and the rounds of `opt` that tidy up after those. The first `techmap`
# maps nothing, but uses up the same numbers, from which later cells get their names and so their order.
_KNOWN_VERSION = "0.23"
_GATES_ONLY = (
    "hierarchy -top model_net; opt_expr; opt_clean; opt -nodffe -nosdff; "
    "techmap -map +/cmp2lut.v -map +/cmp2lcu.v -D LUT_WIDTH={0}; "
    "opt -fast -full; opt -full; techmap; opt -fast; abc -fast -lut {0}; opt -fast"
)


def never() -> bool:
    return False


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


def verilog_of(logic: Logic) -> str:
    return module_text(logic.wires(), logic.gates.bus_bits)


def has_yosys() -> bool:
    return shutil.which("yosys") is not None


def _end(process: subprocess.Popen) -> None:
    if process.returncode is None and hasattr(os, "killpg"):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()


def _yosys(arguments: Sequence[str], folder: str, pause_wanted: Callable[[], bool]) -> str:
    """What yosys prints. Raises Paused as soon as a pause is wanted.

    SLURM sends its signal to yosys too, perhaps before it reaches us. So a failure is tried again.
    """
    for _ in range(_TRIES):
        with subprocess.Popen(
            ["yosys", *arguments],
            cwd=folder,
            env=os.environ | {"TMPDIR": folder},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,  # so that the ABC that it starts can be ended with it
        ) as process:
            try:
                while process.returncode is None:
                    with suppress(subprocess.TimeoutExpired):
                        printed, complaint = process.communicate(timeout=_POLL_SECONDS)
                    if pause_wanted():
                        raise Paused
            finally:
                _end(process)
        if not process.returncode:
            return printed
    raise InputError(f"yosys could not count a circuit's LUTs: {complaint.strip() or process.returncode}")


def yosys_version(pause_wanted: Callable[[], bool] = never) -> str:
    """Such as 0.23, from a line that begins "Yosys 0.23"."""
    return "".join(_yosys(["-V"], tempfile.gettempdir(), pause_wanted).split()[1:2])


def _cells(verilog: str, synthesis: str, kinds: str, pause_wanted: Callable[[], bool]) -> int:
    # `select -count` says the same in every version of yosys, and `stat` does not.
    with tempfile.TemporaryDirectory(prefix="ddenn-", ignore_cleanup_errors=True) as folder:
        Path(folder, "net.v").write_text(verilog, encoding="utf-8")
        _yosys(["-q", "-p", f"{synthesis}; tee -q -o count.txt select -count {kinds}", "net.v"], folder, pause_wanted)
        return int(Path(folder, "count.txt").read_text(encoding="utf-8").split()[0])


def count_luts(
    verilog: str, top: str = "model_net", lut_inputs: int = 4, pause_wanted: Callable[[], bool] = never
) -> int | None:
    """The `$lut` cells after `synth -flatten -lut 4` or `-lut 6`, or None if yosys is not installed."""
    synthesis = f"synth -flatten -top {top} -lut {lut_inputs}"
    return _cells(verilog, synthesis, "t:$lut", pause_wanted) if has_yosys() else None


def count_xilinx_luts(logic: Logic, pause_wanted: Callable[[], bool] = never) -> int:
    """The LUTs after `synth_xilinx`, with its inverters, each of which takes one."""
    return _cells(verilog_of(logic), "synth_xilinx -flatten -top model_net", "t:LUT* t:INV", pause_wanted)


def high_estimate(gates: int, lut_inputs: int = 4) -> int:
    """yosys maps for speed first, and may use more LUTs than there are gates."""
    return gates if gates < 2 else math.ceil(MARGINS[lut_inputs] * gates) + SPARE_LUTS


def size_of(logic: Logic, pause_wanted: Callable[[], bool] = never) -> int:
    """yosys's count, or without yosys the estimate."""
    lut_inputs = logic.gates.lut_inputs
    if has_yosys() and yosys_version(pause_wanted) == _KNOWN_VERSION:
        return _cells(verilog_of(logic), _GATES_ONLY.format(lut_inputs), "t:$lut", pause_wanted)
    counted = count_luts(verilog_of(logic), lut_inputs=lut_inputs, pause_wanted=pause_wanted)
    return high_estimate(logic.count(), lut_inputs) if counted is None else counted
