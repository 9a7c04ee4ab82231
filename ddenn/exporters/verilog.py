"""A model's logic as a Verilog-2005 module: combinational, or pipelined behind an AXI-Stream handshake."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ddenn.exporters.bench import bench_text
from ddenn.exporters.comments import comment, wrapped
from ddenn.exporters.design import Design, Trials
from ddenn.exporters.pipeline import NAME, output_starts, pipeline_lines, staged, whole_bytes
from ddenn.exporters.tournament import widened
from ddenn.exporters.wires import Wire

# By the inputs of a LUT. The handshake takes one for tready, one for tvalid and one to invert the reset. The flip-flops
# of an iCE40 reset only while they are enabled, which takes a fourth.
HANDSHAKE_LUTS = {4: 4, 6: 3}

_SELECTION = re.compile(rf"({NAME.pattern})(?:\[(\d+)(?::(\d+))?\])?")

# The attribute `keep` on a wire is not enough, since yosys then copies the logic behind it to gain speed. Simulators
# get plain wires, since Verilator wants one module in a file.
_KEEP_LUTS = """
// Each DDENN_LUT is one look-up table. Its output goes through {name}_keep, which is only a wire. Synthesis cannot
// see through that, so it keeps these LUTs and does not trade more of them for speed.
`ifdef SYNTHESIS
(* keep_hierarchy = "yes" *)
module {name}_keep (input wire a, output wire y);
    assign y = a;
endmodule
`define DDENN_LUT(keeper, out, value) wire [0:0] out; {name}_keep keeper (.a(value), .y(out));
`else
`define DDENN_LUT(keeper, out, value) wire [0:0] out = value;
`endif
"""


def verilog_texts(design: Design, trials: Trials, name: str, stages: int | None) -> dict[str, str]:
    """Gives the text of the module, NAME_net.v, and of its test bench, NAME_tb.v."""
    return {
        f"{name}_net.v": _module_text(design, name, stages),
        f"{name}_tb.v": bench_text(design, name, stages, trials),
    }


def _module_text(design: Design, name: str, stages: int | None) -> str:
    if stages is None:
        about = design.about
        ports = [f"input wire [{design.width - 1}:0] x"]
        ports += [f"output wire [{output.bits - 1}:0] {output.name}" for output in design.outputs]
        body = _combinational(design)
    else:
        about = [*design.about, "", *pipeline_lines(stages, design.outputs)]
        ports = ["input wire aclk", "input wire aresetn"]
        ports += _stream_ports("s", "input", "output", whole_bytes(design.width))
        ports += _stream_ports("m", "output", "input", output_starts(design.outputs)[-1])
        body = _pipelined(design, stages)

    module = (
        f"\nmodule {name}_net (\n"
        + ",\n".join(f"    {port}" for port in ports)
        + "\n);\n"
        + "".join(wrapped(line, 4, hanging=4) + "\n" for line in body)
        + "endmodule\n"
    )
    if design.lut_inputs:
        module = _KEEP_LUTS.format(name=name) + module + "`undef DDENN_LUT\n"

    return design.heading + comment(["", *about]) + module


def _stream_ports(side: str, along: str, against: str, bits: int) -> list[str]:
    """Declares an AXI-Stream interface. `along` is the direction of its data, and `against` that of tready."""
    return [
        f"{along} wire [{bits - 1}:0] {side}_axis_tdata",
        f"{along} wire {side}_axis_tlast",
        f"{along} wire {side}_axis_tvalid",
        f"{against} wire {side}_axis_tready",
    ]


def _declared(wires: Iterable[Wire]) -> Iterator[str]:
    for wire in wires:
        if wire.note:
            yield from ("", f"// {wire.note}")
        if wire.is_lut:
            yield f"`DDENN_LUT(keep_{wire.name}, {wire.name}, {wire.expression})"
        else:
            yield f"wire [{wire.bits - 1}:0] {wire.name} = {wire.expression};"


def _combinational(design: Design) -> Iterator[str]:
    outputs = design.outputs
    yield from _declared(wire for wire in design.wires if wire not in outputs)
    yield from (f"assign {output.name} = {output.expression};" for output in outputs)
    yield from _unused([Wire("x", design.width, ""), *design.wires], [output.name for output in outputs])


def _pipelined(design: Design, stages: int) -> Iterator[str]:
    # For AMD's parts, yosys would make a chain of plain registers from a LUT.
    reg = "(* keep *) reg" if design.lut_inputs else "reg"
    yield from _handshake(stages, reg, design.lut_inputs)

    x = Wire("x", design.width, f"s_axis_tdata[{design.width - 1}:0]")
    yield from _declared([x])

    signals = [Wire("s_axis_tdata", whole_bytes(design.width), ""), x]
    for stage, (logic, registers) in enumerate(staged(design.wires, design.width, design.outputs, stages), 1):
        signals += logic + registers
        yield from ("", f"// Stage {stage}", *_declared(logic))
        yield from (f"{reg} [{register.bits - 1}:0] {register.name};" for register in registers)
        yield "always @(posedge aclk) if (s_axis_tready) begin"
        yield from (f"    {register.name} <= {register.expression};" for register in registers)
        yield "end"

    held = {f"{output.name}_r{stages}": output.bits for output in reversed(design.outputs)}
    answer = ", ".join(widened(name, bits, whole_bytes(bits)) for name, bits in held.items())
    yield from ("", f"assign m_axis_tdata = {{{answer}}};", *_unused(signals, held))


def _handshake(stages: int, reg: str, lut_inputs: int | None) -> Iterator[str]:
    def shifted(register: str, entering: str) -> str:
        return f"{{{register}[{stages - 2}:0], {entering}}}" if stages > 1 else entering

    reset = "!aresetn"
    if lut_inputs:  # yosys would otherwise invert the reset anew for each flip-flop
        reset = "reset"
        yield from _declared([Wire(reset, 1, "~aresetn", is_lut=True)])

    yield "// Bit s of these belongs to the row that stage s + 1 has finished."
    yield f"{reg} [{stages - 1}:0] valid, last;"
    yield f"assign m_axis_tvalid = aresetn & valid[{stages - 1}];"
    yield f"assign m_axis_tlast = last[{stages - 1}];"
    yield f"assign s_axis_tready = aresetn & (m_axis_tready | ~valid[{stages - 1}]);"

    entering = shifted("valid", "s_axis_tvalid")
    if lut_inputs == 4:
        yield from _declared([Wire("enable", 1, "reset | s_axis_tready", is_lut=True)])
        yield "always @(posedge aclk) begin"
        yield f"    if (enable) valid <= reset ? {stages}'d0 : {entering};"
    else:
        yield "always @(posedge aclk) begin"
        yield f"    if ({reset}) valid <= {stages}'d0;"
        yield f"    else if (s_axis_tready) valid <= {entering};"
    yield f"    if (s_axis_tready) last <= {shifted('last', 's_axis_tlast')};"
    yield "end"


def _unused(signals: list[Wire], outputs: Iterable[str]) -> list[str]:
    """Names each bit that nothing reads, so that a linter can tell these from a forgotten connection."""
    read: dict[str, int] = defaultdict(int, dict.fromkeys(outputs, -1))  # a mask of bits
    for signal in signals:
        for name, top, bottom in _SELECTION.findall(signal.expression):
            read[name] |= (2 << int(top)) - (1 << int(bottom or top)) if top else -1

    parts = []
    count = 0
    for signal in signals:
        for run in re.finditer("1+", f"{~read[signal.name] % 2**signal.bits:b}"[::-1]):
            parts.append(f"{signal.name}[{run.end() - 1}:{run.start()}]")
            count += len(run[0])

    note = "Nothing reads these bits. Naming them here tells a linter that this is meant."
    return list(_declared([Wire("unused", count, f"{{{', '.join(parts)}}}", note=note)])) if parts else []
