"""The Verilog test bench, which compares the module's answers with ddenn's own."""

from string import Template

import numpy as np

from ddenn.exporters.bus import offsets, packed
from ddenn.exporters.design import Design, Trials
from ddenn.exporters.pipeline import output_starts, whole_bytes

_COMBINATIONAL = Template("""\
// Compares ${name}_net with ddenn's own answers. The argument +show prints every answer.

module ${name}_tb;
    reg [$x_top:0] x;
    wire [$answer_top:0] answer; // $layout
    integer checked, wrong;

    ${name}_net net (.x(x), $outputs);

    task check(input [$x_top:0] value, input [$answer_top:0] expected);
        begin
            x = value;
            #1;
            if ($$test$$plusargs("show")) $$display($shown);
            if (answer !== expected) begin
                $$display("input %0d, x = %h: $layout is %h, expected %h", checked, x, answer, expected);
                wrong = wrong + 1;
            end
            checked = checked + 1;
        end
    endtask

    initial begin
        checked = 0;
        wrong = 0;
$checks
        if (wrong == 0) $$display("PASS: %0d inputs", checked);
        else $$display("FAIL: %0d of %0d inputs", wrong, checked);
    end
endmodule
""")
_PIPELINED = Template("""\
// Compares ${name}_net with ddenn's own answers. The argument +show prints every answer.
// The rows go through twice: first one on every clock, to check the latency, and then with random gaps and stalls.
// Their source leaves reset before the module does, and offers the first row at once.

module ${name}_tb;
    localparam ROWS = $rows, LATENCY = $stages;
    reg [$x_top:0] inputs [0:ROWS - 1];
    reg [$answer_top:0] answers [0:ROWS - 1];
    reg aclk = 0, aresetn = 0, in_last = 0, in_valid = 0, out_ready = 1, stalled = 0;
    reg [$x_top:0] in_data;
    wire [$answer_top:0] answer; // $layout
    wire in_ready, out_last, out_valid;
    integer stored = 0, sent = 0, received = 0, clock = 0, first_sent = 0, stalls = 0, faults = 0, seed = 1;

    ${name}_net net (
        .aclk(aclk), .aresetn(aresetn),
        .s_axis_tdata(in_data), .s_axis_tlast(in_last), .s_axis_tvalid(in_valid), .s_axis_tready(in_ready),
        .m_axis_tdata(answer), .m_axis_tlast(out_last), .m_axis_tvalid(out_valid), .m_axis_tready(out_ready)
    );

    task check(input [$x_top:0] value, input [$answer_top:0] expected);
        begin
            inputs[stored] = value;
            answers[stored] = expected;
            stored = stored + 1;
        end
    endtask

    task fault(input [8 * 40 - 1:0] what);
        begin
            $$display("clock %0d, input %0d: %0s", clock, received % ROWS, what);
            faults = faults + 1;
        end
    endtask

    always @(posedge aclk) begin
        if (!aresetn && {in_ready, out_valid} !== 2'b00) fault("tready or tvalid is not low in reset");
        if (^{in_ready, out_valid} === 1'bx) fault("the handshake is undefined");
        if (stalled && !out_valid) fault("a waiting answer was withdrawn");
        if (out_valid && received >= sent) fault("an answer came with no input");
        else if (out_valid) begin
            if (answer !== answers[received % ROWS]) fault("the answer is wrong");
            if (out_last !== (received % 3 == 0)) fault("tlast is wrong");
            if (received < ROWS && clock != first_sent + received + LATENCY) fault("the latency is wrong");
            if (out_ready && received >= ROWS && $$test$$plusargs("show")) $$display($shown);
            if (out_ready) received = received + 1;
        end
        stalled = out_valid && !out_ready;
        if (stalled) stalls = stalls + 1;
        // The receiver is ready only after it has seen an answer, as AXI allows, and then only at random.
        out_ready <= received < ROWS || (out_valid && {$$random(seed)} % 3 != 0);

        if (in_valid && in_ready && sent == 0) first_sent = clock;
        if (in_valid && in_ready) sent = sent + 1;
        if (!in_valid || in_ready) begin
            if (sent < ROWS || (sent < 2 * ROWS && {$$random(seed)} % 3 != 0))
                {in_valid, in_last, in_data} <= {1'b1, sent % 3 == 0, inputs[sent % ROWS]};
            else
                {in_valid, in_last, in_data} <= {2'b0x, ~inputs[sent % ROWS]};
        end
        clock = clock + 1;
    end

    initial begin
$checks
        repeat (6) #1 aclk = !aclk;
        aresetn = 1;
        while (received < 2 * ROWS && clock < 20 * ROWS + 100 * LATENCY) #1 aclk = !aclk;
        repeat (4 * LATENCY + 4) #1 aclk = !aclk;
        if (received < 2 * ROWS) fault("the answer never came");
        if (faults == 0) $$display("PASS: %0d inputs, latency %0d, %0d stalls", ROWS, LATENCY, stalls);
        else $$display("FAIL: %0d faults on %0d inputs", faults, ROWS);
    end
endmodule
""")


def bench_text(design: Design, name: str, stages: int | None, trials: Trials) -> str:
    """Gives the text of NAME_tb.v."""
    outputs = design.outputs
    if stages:
        width, starts = whole_bytes(design.width), output_starts(outputs)
    else:
        width, starts = design.width, offsets([output.bits for output in outputs])

    answers = np.column_stack([trials.labels, trials.margins][: len(outputs)])
    checks = [
        f"        check({_wide_constant(bus, width)}, {starts[-1]}'h{answer:x});"
        for bus, answer in zip(
            packed(design.field_bits, trials.fields), packed(np.diff(starts).tolist(), answers), strict=True
        )
    ]

    parts = {o.name: f"answer[{start + o.bits - 1}:{start}]" for o, start in zip(outputs, starts, strict=False)}
    return design.heading + (_PIPELINED if stages else _COMBINATIONAL).substitute(
        name=name,
        x_top=width - 1,
        answer_top=starts[-1] - 1,
        layout=f"{{{', '.join(reversed(parts))}}}",
        outputs=", ".join(f".{port}({part})" for port, part in parts.items()),
        shown=f'"{" ".join(["%0d"] * len(parts))}", {", ".join(parts.values())}',
        rows=len(checks),
        stages=stages,
        checks="\n".join(checks),
    )


def _wide_constant(value: int, width: int, most: int = 1024) -> str:
    """Writes a constant in pieces, since simulators limit the length of one literal."""
    sizes = {start: min(most, width - start) for start in reversed(range(0, width, most))}
    pieces = [f"{size}'h{(value >> start) % 2**size:x}" for start, size in sizes.items()]
    return pieces[0] if len(pieces) == 1 else f"{{{', '.join(pieces)}}}"
