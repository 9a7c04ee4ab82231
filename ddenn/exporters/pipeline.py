"""Cuts a list of wires into stages with registers between them, behind an AXI-Stream handshake."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from ddenn.exporters.comments import counted
from ddenn.exporters.wires import Wire

NAME = re.compile(r"(?<![\w'$])[A-Za-z_]\w*")  # not the base of a constant, as in 4'd3


def whole_bytes(bits: int) -> int:
    """Gives the width of the AXI-Stream data that holds so many bits."""
    return -(-bits // 8) * 8


def stages_of(wires: list[Wire], stages: int) -> dict[str, int]:
    """Gives the stage of each wire, from 0, such that the slowest stage is as quick as it can be."""
    reads = [set(NAME.findall(wire.expression)) for wire in wires]

    def schedule(period: float) -> dict[str, tuple[int, float]]:
        """Puts each wire in the first stage in which it can settle, and gives the time at which it does."""
        ready = {"x": (0, 0.0)}
        for wire, names in zip(wires, reads, strict=True):
            stage, time = max((ready[name] for name in names), default=(0, 0.0))
            fits = time + wire.delay <= period
            ready[wire.name] = (stage, time + wire.delay) if fits else (stage + 1, wire.delay)
        return ready

    # Bisect for the shortest period with which the stages suffice.
    too_short = max(wire.delay for wire in wires)
    enough = sum(wire.delay for wire in wires)
    while enough - too_short > 0.01:
        period = (too_short + enough) / 2
        if max(schedule(period).values())[0] < stages:
            enough = period
        else:
            too_short = period

    return {name: stage for name, (stage, _) in schedule(enough).items()}


def staged(wires: list[Wire], width: int, outputs: list[Wire], stages: int) -> Iterator[tuple[list[Wire], list[Wire]]]:
    """Yields each stage's wires and the registers that end it. A register takes its expression on a clock."""
    stage_of = stages_of(wires, stages)
    bits = {"x": width} | {wire.name: wire.bits for wire in wires}

    last_read = {output.name: stages for output in outputs}
    for wire in wires:
        for name in NAME.findall(wire.expression):
            last_read[name] = max(last_read.get(name, 0), stage_of[wire.name])

    def held(name: str, stage: int) -> str:
        return name if stage == stage_of[name] else f"{name}_r{stage}"

    def in_its_stage(wire: Wire) -> Wire:
        return replace(wire, expression=NAME.sub(lambda name: held(name[0], stage_of[wire.name]), wire.expression))

    for stage in range(stages):
        logic = [in_its_stage(wire) for wire in wires if stage_of[wire.name] == stage]
        passing = [name for name in bits if stage_of[name] <= stage < last_read.get(name, 0)]
        yield logic, [Wire(held(name, stage + 1), bits[name], held(name, stage)) for name in passing]


def output_starts(outputs: list[Wire]) -> list[int]:
    """Gives the lowest bit of each output in m_axis_tdata, where each starts a byte, and then the width of all."""
    return [0, *accumulate(whole_bytes(output.bits) for output in outputs)]


def pipeline_lines(stages: int, outputs: list[Wire]) -> list[str]:
    """Describes the ports, for the module's opening comment."""
    clocks = counted(stages, "clock")
    places = [
        f"{output.name} in m_axis_tdata[{start + output.bits - 1}:{start}]"
        for output, start in zip(outputs, output_starts(outputs), strict=False)
    ]
    return [
        "The ports are AXI-Stream: a transfer happens on a rising edge of aclk where tvalid and tready are both high.",
        "A transfer in is one row, with x in the low bits of s_axis_tdata.",
        f"A transfer out is that row's answer, with {' and '.join(places)}.",
        f"The latency is {clocks}, and a row can enter on every clock. While an answer waits for m_axis_tready,",
        "all the stages wait with it. tlast travels with its row.",
        "While aresetn is low, s_axis_tready and m_axis_tvalid are low, and a rising edge of aclk empties the stages.",
    ]
