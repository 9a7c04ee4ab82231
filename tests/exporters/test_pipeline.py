"""A pipeline shares the delay evenly, and its test bench finds a broken handshake."""

import re
from dataclasses import replace

import pytest
from samples.models import pi_sigma
from samples.toolchain import run_bench

from ddenn import export
from ddenn.exporters.pipeline import stages_of
from ddenn.exporters.wires import Wire


def test_stages_share_the_delay_evenly():
    chain = [Wire(f"w{place}", 1, f"~w{place - 1}" if place else "x[0] ^ 1'b1") for place in range(6)]
    assert [stages_of(chain, 3)[wire.name] for wire in chain] == [0, 0, 1, 1, 2, 2]
    assert max(stages_of(chain, 1).values()) == 0 and max(stages_of(chain, 9).values()) == 5
    chain[0] = replace(chain[0], delay=5)
    assert [stages_of(chain, 2)[wire.name] for wire in chain] == [0, 1, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("right", "wrong", "fault"),
    [
        ("m_axis_tready | ~valid[2]", "1'b1", "withdrawn"),
        ("m_axis_tready | ~valid[2]", "m_axis_tready", "never came"),
        ("tready = aresetn & ", "tready = ", "not low in reset"),
        ("tvalid = aresetn & ", "tvalid = ", "not low in reset"),
        ("aclk) if (s_axis_tready) begin", "aclk) begin", "answer is wrong"),
        ("if (!aresetn)", "if (0)", "undefined"),
        ("if (s_axis_tready) last", "last", "tlast"),
        ("& valid[2]", "& valid[1]", "latency"),
    ],
)
def test_the_bench_finds_a_broken_handshake(tmp_path, right, wrong, fault):
    module, _ = export(pi_sigma(3), "verilog", tmp_path, pipeline=3)
    assert re.fullmatch(r"PASS: 243 inputs, latency 3, [1-9]\d+ stalls", run_bench(tmp_path)[-1])
    module.write_text(module.read_text().replace(right, wrong))
    *printed, verdict = run_bench(tmp_path)
    assert verdict.startswith("FAIL") and any(fault in line for line in printed)
