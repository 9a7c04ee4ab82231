"""`ddenn circuit` and `ddenn rules`, as users run them."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from launching import assert_equal_tables, tables

from ddenn import load_model
from ddenn.circuits.logic import logic_of
from ddenn.circuits.search.plan import plan_islands
from ddenn.circuits.settings import CircuitSettings
from ddenn.circuits.size import verilog_of
from ddenn.cli.main import main
from ddenn.engine.store.results import read_results
from ddenn.errors import InputError
from ddenn.exporters.yosys import count_luts

TRAIN = "circuit pumps.csv --target state --max-luts 12 --effort 0.1 --iterations 10 --quiet"


@pytest.fixture(autouse=True)
def pumps(tmp_path, monkeypatch):
    """A pump is worn if it is hot and of the make "b", or if its flow was not measured."""
    rng = np.random.default_rng(0)
    heat, make, flow = rng.uniform(20, 90, 500).round(), rng.choice(list("abc"), 500), rng.integers(0, 40, 500)
    rows = [
        f"{h:g},{m},{f or ''},{'worn' if (h >= 64 and m == 'b') or not f else 'sound'}"
        for h, m, f in zip(heat, make, flow * (flow > 3), strict=True)
    ]
    (tmp_path / "pumps.csv").write_text("\n".join(["heat (C),make,flow,state", *rows]))
    monkeypatch.chdir(tmp_path)


def command(line, capsys, code=0):
    assert main(line.split()) == code
    return capsys.readouterr()


def test_a_table_with_categories_and_gaps_becomes_rules_and_a_module_within_the_budget(capsys, tmp_path):
    summary = command(f"{TRAIN} --out pumps.h5", capsys).out
    assert all(words in summary for words in ("within 12", "tree's LUTs", "counted by yosys", "worn: 100.0%"))
    rules = command("rules pumps.h5", capsys).out
    assert all(words in rules for words in ("'heat (C)' >= 64", "make is 'b'", "flow is missing"))
    command("export pumps.h5 --to verilog --out-dir out --name pump", capsys)
    luts = load_model("pumps.h5").network.luts
    assert 0 < count_luts((tmp_path / "out/pump_net.v").read_text(), "pump_net") == luts <= 6
    with pytest.raises(InputError, match=f"no circuit fits max_luts 0: the smallest in the file has {luts}"):
        load_model("pumps.h5", max_luts=0)


@pytest.mark.mpi
def test_ranks_do_not_change_the_result(ddenn, capsys, tmp_path):
    command(f"{TRAIN} --out one.h5", capsys)
    ddenn(f"{TRAIN} --out three.h5", ranks=3).succeeded()
    assert_equal_tables(tables(tmp_path / "one.h5"), tables(tmp_path / "three.h5"))


@pytest.mark.mpi
def test_ranks_do_not_change_a_circuit_that_teams_share(ddenn, capsys, tmp_path):
    x = np.random.default_rng(0).integers(0, 16, (20_000, 3))
    np.savetxt("long.csv", np.c_[x, x.sum(axis=1) // 5 % 4], "%d", ",", header="a,b,c,label", comments="")
    settings = CircuitSettings(max_luts=130, effort=0.03, iterations=6)
    assert plan_islands(settings, len(x), 4)[-1].teams == 2
    line = "circuit long.csv --target label --holdout 0 --max-luts 130 --effort 0.03 --iterations 6 --no-tree"
    command(f"{line} --out one.h5", capsys)
    ddenn(f"{line} --out three.h5", ranks=3).succeeded()
    assert_equal_tables(tables(tmp_path / "one.h5"), tables(tmp_path / "three.h5"))
    assert read_results(tmp_path / "one.h5").runs["front_train_accuracy"][0, -1] > 0.6


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--input-bits 4", "column 'heat (C)' has the value"),
        ("--input-bits 8", "column 'flow' has a missing value"),
        ("--max-luts 0", "--max-luts must be a whole number from 1"),
        ("--class-weight warn=3", "'warn', which is not a class; did you mean 'worn'?"),
        ("--class-weight worn", "--class-weight must be balanced, or a list"),
        ("--class-weight balanced --false-alarms 0.1", "leave out --class-weight"),
        ("--target make --false-alarms 0.1", "needs two classes, and there are 3"),
        ("--positive worn", "--positive names the class for --false-alarms"),
        ("--lut-inputs 5", "--lut-inputs must be 4 or 6"),
        ("--form lookups", "--form lookups needs --lut-inputs 6"),
        ("--evaluations 100", "--evaluations 100 is too few"),
    ],
)
def test_bad_input_gets_one_message_and_no_file(flags, cause, capsys, tmp_path):
    errors = [line for line in command(f"{TRAIN} {flags} --out x.h5", capsys, 2).err.splitlines() if "error" in line]
    assert len(errors) == 1
    assert cause in errors[0]
    assert not (tmp_path / "x.h5").exists()


def test_six_input_luts_are_the_budget_and_the_summary_names_the_counter_and_the_columns(capsys):
    summary = command(f"{TRAIN} --max-luts 6 --lut-inputs 6 --max-inputs 2 --out six.h5", capsys).out
    circuit = load_model("six.h5").network
    assert 0 < count_luts(verilog_of(logic_of(circuit)), lut_inputs=6) == circuit.luts <= 6
    assert subprocess.check_output(["yosys", "-V"], text=True).startswith(f"Yosys {circuit.yosys} ")
    assert f"6 inputs, counted by yosys {circuit.yosys}" in summary
    assert f"2 of 3 columns: {', '.join(circuit.ports[place].name for place in circuit.columns_read)}" in summary


def wrap_yosys(monkeypatch, folder, script):
    """Puts a shell script before the real yosys on the path."""
    (folder / "yosys").write_text(f'#!/bin/sh\n{script}\nexec {shutil.which("yosys")} "$@"\n')
    (folder / "yosys").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize(
    ("signalling", "flags", "saved"),
    [
        ("kill -INT $PPID $$", "--no-tree", True),  # to every process, as SLURM does it
        ("kill -USR1 $PPID; exec sleep 600", "--no-tree", True),  # the count would take long
        ("kill -USR1 $PPID $$", "", False),  # while the trees are counted, before the search
    ],
)
def test_a_signal_while_yosys_counts_is_a_pause(signalling, flags, saved, capsys, monkeypatch, tmp_path):
    line = f"{TRAIN} --max-luts 6 {flags}"
    wrap_yosys(monkeypatch, tmp_path, f"if mkdir {tmp_path}/once 2>/dev/null; then {signalling}; fi")
    assert "error" not in command(f"{line} --out paused.h5", capsys, 75).err
    if saved:
        assert read_results(tmp_path / "paused.h5", ("checkpoint",)).checkpoint["iteration"].tolist() == [9]
        command(f"{line} --out paused.h5", capsys)
        command(f"{line} --out whole.h5", capsys)
        assert_equal_tables(tables(tmp_path / "paused.h5"), tables(tmp_path / "whole.h5"))


def test_a_yosys_without_json_counts_and_one_that_fails_is_named(monkeypatch, tmp_path):
    verilog = "module model_net(input [6:0] x, output y); assign y = ^x; endmodule"
    wrap_yosys(monkeypatch, tmp_path, 'case "$*" in *-json*|*broken*) echo "ERROR: no such thing" >&2; exit 1;; esac')
    assert count_luts(verilog) == 2
    with pytest.raises(InputError, match=r"yosys could not count .* no such thing"):
        count_luts(verilog, "broken")
