"""A circuit's size in LUTs: as yosys maps its gates where that is installed, and else one LUT for each gate."""

from collections.abc import Callable

from ddenn.circuits.logic import Logic
from ddenn.exporters.yosys import has_yosys, lut_synthesis, luts_after, never, yosys_version

# What `synth -flatten -lut` does in this version, less the passes for things that our gates never have (processes,
# submodules, state machines, words, memories), and the rounds of `opt` that tidy up after those. The first `techmap`
# maps nothing, but uses up the same numbers, from which later cells get their names and so their order.
_KNOWN_VERSION = "0.23"
_GATES_ONLY = (
    "hierarchy -top model_net; opt_expr; opt_clean; opt -nodffe -nosdff; "
    "techmap -map +/cmp2lut.v -map +/cmp2lcu.v -D LUT_WIDTH={0}; "
    "opt -fast -full; opt -full; techmap; opt -fast; abc -fast -lut {0}; opt -fast"
)


def verilog_of(logic: Logic) -> str:
    """Writes the gates as a combinational module, exactly as they are counted."""
    *inner, label = logic.wires()
    lines = [
        f"module model_net (input wire [{logic.gates.bus_bits - 1}:0] x, output wire [{label.bits - 1}:0] label);",
        *(f"    wire {wire.name} = {wire.expression};" for wire in inner),
        f"    assign label = {label.expression};",
        "endmodule",
    ]
    return "".join(f"{line}\n" for line in lines)


def mapping_script(lut_inputs: int, pause_wanted: Callable[[], bool] = never) -> str:
    """Gives the commands with which the installed yosys maps gates to LUTs."""
    if yosys_version(pause_wanted) == _KNOWN_VERSION:
        return _GATES_ONLY.format(lut_inputs)
    return lut_synthesis(lut_inputs)


def size_of(logic: Logic, pause_wanted: Callable[[], bool] = never) -> int:
    """Counts the LUTs that the exported module will keep."""
    if not has_yosys():
        return logic.count()
    return luts_after(verilog_of(logic), mapping_script(logic.gates.lut_inputs, pause_wanted), pause_wanted)
