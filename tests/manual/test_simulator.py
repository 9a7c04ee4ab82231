"""The tutorials on simulators run as written, with the real ngspice. test_slurm.py takes one through a requeue."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from launching import ROOT
from test_docs import blocks

from ddenn import evaluations, load

pytestmark = pytest.mark.skipif(not shutil.which("ngspice"), reason="needs ngspice")


def labels(text):
    """A summary's figures depend on the versions of ngspice and BLAS, but not the titles of its rows."""
    return {re.sub(r"\d+", "N", line.split("  ")[1]) for line in text.splitlines() if re.match(r"  \w", line)}


def follow(ddenn, page, example, problem):
    """Runs a page's commands in a copy of its example, and gives what the last of them printed."""
    shutil.copytree(ROOT / "examples" / example, ddenn.folder, dirs_exist_ok=True)
    shown = blocks(ROOT / "docs" / page)
    assert ("toml", (ddenn.folder / problem).read_text()) in shown

    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for language, text in shown:
        if language == "sh":
            printed = ddenn.start_command(["sh", "-ec", text], {"PATH": path}).finish().succeeded().out
        elif language == "text":
            assert labels(text) <= labels(printed), printed
    return printed


def test_the_filter_is_fitted_to_its_measurements(ddenn):
    printed = follow(ddenn, "fit.md", "filter", "filter.toml")
    for name, truth in {"loss": 22, "inductance": 1e-3, "capacitance": 1e-8}.items():
        value, error = map(float, re.search(rf"{name} = (\S+) \+- (\S+)", printed).groups())
        assert abs(value - truth) < error < 0.06 * truth


@pytest.mark.mpi
def test_the_amplifier_is_sized(ddenn, tmp_path):
    printed = follow(ddenn, "simulator.md", "amplifier", "amp.toml")
    designs = evaluations(tmp_path / "amp.h5")
    best = designs.loc[designs.error.idxmin()]
    assert best.gain >= 26 and best.bandwidth >= 5e6 and best.power == load(tmp_path / "amp.h5").runs.error[0] < 2.7e-4
    assert set(evaluations(tmp_path / "fragile.h5").status) == {"ok", "failed", "timeout"}
    assert int(re.search(r"(\d+) feasible points", printed)[1]) >= 10
