"""A model's logic as a Verilog-2005 module: combinational, or pipelined behind an AXI-Stream handshake."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ddenn.circuits.wires import Wire
from ddenn.exporters.comments import comment, wrapped
from ddenn.exporters.design import Design
from ddenn.exporters.pipeline import NAME, output_starts, pipeline_lines, staged, whole_bytes
from ddenn.exporters.tournament import widened

HANDSHAKE_LUTS = 3  # for tready, for tvalid, and to invert the reset
_SELECTION = re.compile(rf"({NAME.pattern})(?:\[(\d+)(?::(\d+))?\])?")


def module_text(design: Design, name: str, stages: int | None) -> str:
    """The text of NAME_net.v."""
    outputs = design.outputs
    if stages is None:
        ports = [f"input wire [{design.width - 1}:0] x"]
        ports += [f"output wire [{output.bits - 1}:0] {output.name}" for output in outputs]
        body = [*_declared(wire for wire in design.wires if wire not in outputs)]
        body += [f"assign {output.name} = {output.expression};" for output in outputs]
        body += _unused([Wire("x", design.width, ""), *design.wires], [output.name for output in outputs])
        about = design.about
    else:
        ports = ["input wire aclk", "input wire aresetn"]
        for side, along, against, bits in (
            ("s", "input", "output", whole_bytes(design.width)),
            ("m", "output", "input", output_starts(outputs)[-1]),
        ):
            ports += [f"{along} wire [{bits - 1}:0] {side}_axis_tdata", f"{along} wire {side}_axis_tlast"]
            ports += [f"{along} wire {side}_axis_tvalid", f"{against} wire {side}_axis_tready"]
        about, body = [*design.about, "", *pipeline_lines(stages, outputs)], list(_pipelined(design, stages))
    return (
        design.heading
        + comment(["", *about])
        + f"\nmodule {name}_net (\n"
        + ",\n".join(f"    {port}" for port in ports)
        + "\n);\n"
        + "".join(wrapped(line, 4, hanging=4) + "\n" for line in body)
        + "endmodule\n"
    )


def _declared(wires: Iterable[Wire]) -> Iterator[str]:
    for wire in wires:
        if wire.note:
            yield from ("", f"// {wire.note}")
        yield f"wire [{wire.bits - 1}:0] {wire.name} = {wire.expression};"


def _pipelined(design: Design, stages: int) -> Iterator[str]:
    def shifted(register: str, entering: str) -> str:
        return f"{{{register}[{stages - 2}:0], {entering}}}" if stages > 1 else entering

    yield "// Bit s of these belongs to the row that stage s + 1 has finished."
    yield f"reg [{stages - 1}:0] valid, last;"
    yield f"assign m_axis_tvalid = aresetn & valid[{stages - 1}];"
    yield f"assign m_axis_tlast = last[{stages - 1}];"
    yield f"assign s_axis_tready = aresetn & (m_axis_tready | ~valid[{stages - 1}]);"
    yield "always @(posedge aclk) begin"
    yield f"    if (!aresetn) valid <= {stages}'d0;"
    yield f"    else if (s_axis_tready) valid <= {shifted('valid', 's_axis_tvalid')};"
    yield f"    if (s_axis_tready) last <= {shifted('last', 's_axis_tlast')};"
    x = Wire("x", design.width, f"s_axis_tdata[{design.width - 1}:0]")
    yield from ("end", *_declared([x]))
    signals = [Wire("s_axis_tdata", whole_bytes(design.width), ""), x]
    for stage, (logic, registers) in enumerate(staged(design.wires, design.width, design.outputs, stages), 1):
        signals += logic + registers
        yield from ("", f"// Stage {stage}", *_declared(logic))
        yield from (f"reg [{register.bits - 1}:0] {register.name};" for register in registers)
        yield "always @(posedge aclk) if (s_axis_tready) begin"
        yield from (f"    {register.name} <= {register.expression};" for register in registers)
        yield "end"
    held = {f"{output.name}_r{stages}": output.bits for output in reversed(design.outputs)}
    answer = ", ".join(widened(name, bits, whole_bytes(bits)) for name, bits in held.items())
    yield from ("", f"assign m_axis_tdata = {{{answer}}};", *_unused(signals, held))


def _unused(signals: list[Wire], outputs: Iterable[str]) -> list[str]:
    """Names each bit that nothing reads, so that a linter can tell these from a forgotten connection."""
    read: dict[str, int] = defaultdict(int, dict.fromkeys(outputs, -1))  # a mask of bits
    for signal in signals:
        for name, top, bottom in _SELECTION.findall(signal.expression):
            read[name] |= (2 << int(top)) - (1 << int(bottom or top)) if top else -1
    parts, count = [], 0
    for signal in signals:
        for run in re.finditer("1+", f"{~read[signal.name] % 2**signal.bits:b}"[::-1]):
            parts.append(f"{signal.name}[{run.end() - 1}:{run.start()}]")
            count += len(run[0])
    note = "Nothing reads these bits. Naming them here tells a linter that this is meant."
    return list(_declared([Wire("unused", count, f"{{{', '.join(parts)}}}", note=note)])) if parts else []
