"""The tutorial on simulators runs as written, with the real ngspice. test_slurm.py takes it through a requeue."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from launching import ROOT
from test_docs import blocks

from ddenn import evaluations, load

pytestmark = [pytest.mark.mpi, pytest.mark.skipif(not shutil.which("ngspice"), reason="needs ngspice")]


def labels(text):
    """A summary's figures depend on the versions of ngspice and BLAS, but not the titles of its rows."""
    return {re.sub(r"\d+", "N", line.split("  ")[1]) for line in text.splitlines() if re.match(r"  \w", line)}


def test_the_tutorial(ddenn, tmp_path):
    shutil.copytree(ROOT / "examples/amplifier", tmp_path, dirs_exist_ok=True)
    page, path = blocks(ROOT / "docs/simulator.md"), f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    assert ("toml", (tmp_path / "amp.toml").read_text()) in page
    for language, text in page:
        if language == "sh":
            printed = ddenn.start_command(["sh", "-ec", text], {"PATH": path}).finish().succeeded().out
        elif language == "text":
            assert labels(text) <= labels(printed), printed
    designs = evaluations(tmp_path / "amp.h5")
    best = designs.loc[designs.error.idxmin()]
    assert best.gain >= 26 and best.bandwidth >= 5e6 and best.power == load(tmp_path / "amp.h5").runs.error[0] < 2.7e-4
    assert set(evaluations(tmp_path / "fragile.h5").status) == {"ok", "failed", "timeout"}
    assert int(re.search(r"(\d+) feasible points", printed)[1]) >= 10
