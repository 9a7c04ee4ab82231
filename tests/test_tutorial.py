"""The tutorial's commands run as written, and print what it shows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.skipif(not all(map(shutil.which, ("gcc", "iverilog"))), reason="needs gcc and iverilog")
def test_the_tutorial(tmp_path):
    (tmp_path / "docs").mkdir()
    shutil.copy(DOCS / "parts.csv", tmp_path / "docs")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    blocks = re.findall(r"^```\w+\n(.*?)^```$", (DOCS / "tutorial.md").read_text(), re.MULTILINE | re.DOTALL)
    for commands, shown in zip(blocks[::2], blocks[1::2], strict=True):
        done = subprocess.run(["sh", "-ec", commands], cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        printed = [line.split() for line in done.stdout.splitlines()]
        assert [line for line in shown.splitlines() if line.split() not in printed] == [], done.stdout
    assert shown.startswith("PASS")
