"""The Verilog that is counted computes what `predict` does."""

import itertools
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from samples.circuits import PORTS, random_circuit, random_rows

from ddenn.circuits import arithmetic
from ddenn.circuits.logic import Logic, logic_of
from ddenn.circuits.network import NO_WEIGHTS, AtLeast, Circuit, PairAtLeast
from ddenn.circuits.ports import Port
from ddenn.circuits.size import size_of, verilog_of
from ddenn.errors import InputError
from ddenn.exporters.yosys import count_luts


def simulate(logic, fields, folder):
    """The label that Icarus Verilog gives for each row of fields."""
    starts = [0, *itertools.accumulate(port.width for port in logic.ports)]
    buses = [sum(int(field) << start for field, start in zip(row, starts, strict=False)) for row in fields]
    steps = "".join(f'x = {starts[-1]}\'h{bus:x}; #1 $display("%h", label);\n' for bus in buses)
    bench = f"module bench; reg [{starts[-1] - 1}:0] x; wire [{len(logic.label) - 1}:0] label;\n"
    bench += f"model_net net(x, label); initial begin\n{steps}end endmodule\n"
    (folder / "all.v").write_text(verilog_of(logic) + bench)
    subprocess.run(["iverilog", "-o", "all", "all.v"], cwd=folder, check=True)
    return [int(line, 16) for line in subprocess.check_output(["vvp", "all"], cwd=folder, text=True).split()]


@pytest.mark.parametrize(("voting", "lut_inputs"), [(False, 4), (False, 6), (True, 4), (True, 6)])
@pytest.mark.parametrize(("classes", "rules"), [(2, 0), (2, 9), (3, 2), (3, 12), (7, 50), (26, 30)])
def test_the_gates_compute_what_predict_does(voting, lut_inputs, classes, rules, tmp_path):
    circuit, x = random_circuit(voting, classes, rules, seed=classes + rules), random_rows(300, seed=1)
    circuit = replace(circuit, lut_inputs=lut_inputs)
    assert max(logic_of(circuit).gates.widths(logic_of(circuit).label), default=0) <= lut_inputs
    expected = circuit.predict(NO_WEIGHTS, x)
    assert len(set(expected)) > 1 or rules < 3
    assert simulate(logic_of(circuit), circuit.fields(x), tmp_path) == expected.tolist()


both_luts = pytest.mark.parametrize("lut_inputs", [4, 6])


@both_luts
def test_every_threshold_of_a_wide_signed_port_is_right_for_every_code(lut_inputs, tmp_path):
    port = Port("a", 9, signed=True)
    logic, codes = Logic([port], 2, lut_inputs), np.arange(port.low, port.high + 1)
    logic.label = [logic.unit(AtLeast(0, int(code))) for code in codes]
    expected = [2 ** (place + 1) - 1 for place in range(len(codes))]
    assert simulate(logic, port.fields(codes.astype(float))[:, None], tmp_path) == expected


@both_luts
def test_every_pair_unit_is_right_for_every_pair_of_levels(lut_inputs, tmp_path):
    logic, rows = Logic([Port("a", 4), Port("b", 4)], 2, lut_inputs), list(itertools.product(range(16), repeat=2))
    forms = list(itertools.product(range(3), (-1, 1), range(3), range(-15, 31)))
    logic.label = [logic.unit(PairAtLeast(0, drop, sign, 1, other, least)) for drop, sign, other, least in forms]
    expected = [
        sum(((a >> drop) + sign * (b >> other) >= least) << bit for bit, (drop, sign, other, least) in enumerate(forms))
        for a, b in rows
    ]
    assert simulate(logic, rows, tmp_path) == expected


@both_luts
def test_votes_are_counted_rightly_and_wider_luts_halve_the_cost(lut_inputs, tmp_path):
    logic, counts = Logic([Port("", 1)] * 70, 2, lut_inputs), [*range(15), 31, 70]
    rows = np.random.default_rng(0).random((71, 70)) < np.linspace(0, 1, 71)[:, None]
    totals = [arithmetic.count(logic.gates, logic.gates.bus(0, count), count % 6) for count in counts]
    logic.label = [signal for total in totals for signal in [*total, *[0] * (8 - len(total))]]
    expected = [int.from_bytes(bytes(int(row[:n].sum()) + n % 6 for n in counts), "little") for row in rows]
    assert simulate(logic, rows, tmp_path) == expected
    assert logic.gates.count(totals[-1]) <= 70 * {4: 2, 6: 1.05}[lut_inputs]


@pytest.mark.parametrize("seed", range(0, 24, 3))
def test_the_search_counts_as_the_documented_command_does(seed):
    lut_inputs, circuit = 4 + 2 * (seed % 2), random_circuit(seed % 4 > 1, 2 + seed % 5, 3 + seed, seed)
    logic = logic_of(replace(circuit, lut_inputs=lut_inputs))
    assert size_of(logic) == count_luts(verilog_of(logic), lut_inputs=lut_inputs)


def test_a_circuit_comes_back_from_its_description():
    circuit = random_circuit(voting=True)
    assert Circuit.from_description(circuit.describe(), PORTS) == circuit


def test_a_code_is_the_value_in_fixed_point_rounded_down():
    port = Port("a", 8, signed=True, decimals=2, fill=7, flags_missing=True)
    values = np.array([0.29, 0.2999, -0.001, -0.07, 5, -1e300, np.nan])
    assert port.codes(values).tolist() == [29, 29, -1, -7, 127, -128, 7]
    assert port.fields(values).tolist() == [29, 29, 255, 249, 127, 128, 256 + 7]


@pytest.mark.parametrize(("value", "named"), [(16, "16"), (-1, "-1"), (2.5, "2.5"), (np.nan, "missing value")])
def test_an_exact_port_refuses_what_is_not_a_code(value, named):
    with pytest.raises(InputError, match=f"column 'a' has .*{named}.*--input-bits 4.* 0 to 15"):
        Port("a", 4, exact=True).codes(np.array([3.0, value]))
