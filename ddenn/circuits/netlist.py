"""A circuit as the look-up tables (LUTs) that its exported module keeps.

Left to itself, each synthesis tool maps gates in its own way, and may take twice the LUTs to gain speed. So the module
holds the LUTs that yosys counted or, without yosys, the circuit's own gates.
"""

import json
from graphlib import TopologicalSorter
from typing import NamedTuple

from ddenn.circuits.gates import FALSE, ONES, TRUE, formula, widened
from ddenn.circuits.logic import Logic
from ddenn.circuits.size import mapping_script, verilog_of
from ddenn.exporters.wires import Wire
from ddenn.exporters.yosys import has_yosys, synthesis_report


class _Netlist(NamedTuple):
    """LUTs in an order in which each reads only earlier ones. Signals and tables are as in gates.py."""

    luts: dict[int, tuple[list[int], int]]  # by the signal of each LUT, those of its inputs, and its table
    outputs: list[int]  # the signals of the label, and then of any margin, lowest first


def lut_wires(logic: Logic, counted: int) -> list[Wire]:
    """Gives a wire for each LUT, and then any `margin`, and `label`.

    Another version of yosys may map the gates to more LUTs than training `counted`. They are then kept as they are,
    if that is smaller.
    """
    if has_yosys():
        mapped = _mapped_by_yosys(logic)
        if len(mapped.luts) <= max(counted, logic.count()):
            return _wires(mapped, logic)

    return _wires(_own_gates(logic), logic)


def _own_gates(logic: Logic) -> _Netlist:
    outputs = logic.outputs
    luts = {}
    for number, gate in logic.gates.packed(outputs).items():
        # A gate that is an output only when inverted holds the inverse, which its readers undo for nothing.
        inverted = 2 * number + 1 in outputs and 2 * number not in outputs
        table = gate.table ^ ONES if inverted else gate.table
        luts[2 * number + inverted] = [2 * source for source in gate.inputs], table

    inverter = widened(0b01, 1)
    for signal in outputs:
        if signal & 1 and signal != TRUE and signal not in luts:
            luts[signal] = [signal ^ 1], inverter

    return _Netlist(luts, outputs)


def _mapped_by_yosys(logic: Logic) -> _Netlist:
    script = f"{mapping_script(logic.gates.lut_inputs)}; write_json report.txt"
    module = json.loads(synthesis_report(verilog_of(logic), script))["modules"]["model_net"]
    cells = {cell["connections"]["Y"][0]: cell for cell in module["cells"].values()}

    # yosys numbers the nets, and writes a constant as text.
    bus = module["ports"]["x"]["bits"]
    signals = {"0": FALSE, "1": TRUE} | dict(zip(bus, logic.gates.bus(0, len(bus)), strict=True))

    luts = {}
    for net in TopologicalSorter({net: cell["connections"]["A"] for net, cell in cells.items()}).static_order():
        if net in cells:
            inputs = [signals[source] for source in cells[net]["connections"]["A"]]
            signals[net] = 2 * len(signals)
            luts[signals[net]] = inputs, widened(int(cells[net]["parameters"]["LUT"], 2), len(inputs))

    return _Netlist(luts, [signals[net] for net in module["ports"]["label"]["bits"]])


def _wires(netlist: _Netlist, logic: Logic) -> list[Wire]:
    names = {FALSE: "1'b0", TRUE: "1'b1"}
    wires = []

    # Each bit that is read has its own wire, so that a pipeline gives registers to no others.
    read = {signal for inputs, _ in netlist.luts.values() for signal in inputs}.union(netlist.outputs)
    for bit, signal in enumerate(logic.gates.bus(0, logic.gates.bus_bits)):
        if signal in read:
            names[signal] = f"in{bit}"
            wires.append(Wire(names[signal], 1, f"x[{bit}]", delay=0))

    for number, (signal, (inputs, table)) in enumerate(netlist.luts.items()):
        operands = [names.get(source) or f"(~{names[source ^ 1]})" for source in inputs]
        names[signal] = f"lut{number}"
        wires.append(Wire(names[signal], 1, formula(table, operands), is_lut=True))

    outputs = {"margin": netlist.outputs[len(logic.label) :], "label": netlist.outputs[: len(logic.label)]}
    for name, signals in outputs.items():
        if signals:
            bits = ", ".join(names[signal] for signal in reversed(signals))
            wires.append(Wire(name, len(signals), f"{{{bits}}}", delay=0))

    return wires
