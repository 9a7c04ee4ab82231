"""A model's logic as a Verilog-2005 module: combinational, or pipelined behind an AXI-Stream handshake."""

from collections.abc import Iterable, Iterator

from ddenn.circuits.wires import Wire
from ddenn.exporters.comments import comment, wrapped
from ddenn.exporters.design import Design
from ddenn.exporters.pipeline import pipeline_lines, staged, whole_bytes


def module_text(design: Design, name: str, stages: int | None) -> str:
    """The text of NAME_net.v."""
    if stages is None:
        ports = [f"input wire [{design.width - 1}:0] x", f"output wire [{design.label_bits - 1}:0] label"]
        *wires, label = design.wires
        about, body = design.about, [*_declared(wires), f"assign label = {label.expression};"]
    else:
        ports = ["input wire aclk", "input wire aresetn"]
        for side, along, against, bits in (
            ("s", "input", "output", design.width),
            ("m", "output", "input", design.label_bits),
        ):
            ports += [f"{along} wire [{whole_bytes(bits) - 1}:0] {side}_axis_tdata", f"{along} wire {side}_axis_tlast"]
            ports += [f"{along} wire {side}_axis_tvalid", f"{against} wire {side}_axis_tready"]
        about, body = [*design.about, "", *pipeline_lines(stages)], list(_pipelined(design, stages))
    return (
        design.heading
        + comment(["", *about])
        + f"\nmodule {name}_net (\n"
        + ",\n".join(f"    {port}" for port in ports)
        + "\n);\n"
        + "".join(wrapped(line, 4).replace("\n", "\n    ") + "\n" for line in body)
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
    yield f"assign m_axis_tvalid = valid[{stages - 1}];"
    yield f"assign m_axis_tlast = last[{stages - 1}];"
    yield "assign s_axis_tready = m_axis_tready | ~m_axis_tvalid;"
    yield "always @(posedge aclk) begin"
    yield f"    if (!aresetn) valid <= {stages}'d0;"
    yield f"    else if (s_axis_tready) valid <= {shifted('valid', 's_axis_tvalid')};"
    yield f"    if (s_axis_tready) last <= {shifted('last', 's_axis_tlast')};"
    yield from ("end", f"wire [{design.width - 1}:0] x = s_axis_tdata[{design.width - 1}:0];")
    for stage, (logic, registers) in enumerate(staged(design.wires, design.width, stages), 1):
        yield from ("", f"// Stage {stage}", *_declared(logic))
        yield from (f"reg [{register.bits - 1}:0] {register.name};" for register in registers)
        yield "always @(posedge aclk) if (s_axis_tready) begin"
        yield from (f"    {register.name} <= {register.expression};" for register in registers)
        yield "end"
    yield from ("", f"assign m_axis_tdata = label_r{stages};")
