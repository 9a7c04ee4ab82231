"""The tutorial's commands run as written, print what it shows, and keep its budget."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from samples.toolchain import luts

DOCS = Path(__file__).parents[2] / "docs"


def words(line):
    """Sizes depend on the version of yosys, and so do the circuits that fit them, so their figures are left out."""
    return (re.sub(r"[\d.]+", "N", line) if re.search(r"within \d|\d LUTs", line) else line).split()


@pytest.mark.skipif(not all(map(shutil.which, ("gcc", "iverilog", "yosys"))), reason="needs gcc, iverilog and yosys")
def test_the_tutorial(tmp_path):
    (tmp_path / "docs").mkdir()
    shutil.copy(DOCS / "parts.csv", tmp_path / "docs")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    blocks = re.findall(r"^```\w+\n(.*?)^```$", (DOCS / "tutorial.md").read_text(), re.MULTILINE | re.DOTALL)
    transcript = ""
    for commands, shown in zip(blocks[::2], blocks[1::2], strict=True):
        done = subprocess.run(["sh", "-ec", commands], cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        output = done.stdout + done.stderr
        printed = list(map(words, output.splitlines()))
        assert [line for line in shown.splitlines() if words(line) not in printed] == [], output
        transcript += output
    assert "PASS: 300 inputs, latency 2" in transcript
    assert int(re.search(r"model_net has (\d+) LUTs", transcript)[1]) == luts(tmp_path / "results/parts") <= 25
    assert float(re.search(r"within 25 +\d+ +\S+ +(\S+)", transcript)[1]) >= 95
