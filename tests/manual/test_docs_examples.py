"""The examples on the manual's opening pages run as written, and print what the pages show."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from launching import ROOT
from test_docs import blocks


@pytest.mark.mpi
@pytest.mark.parametrize("name", ["README.md", "docs/getting-started.md", "docs/estimators.md", "docs/goals.md"])
def test_the_examples_run_and_print_the_lines_shown(name, ddenn, tmp_path):
    if name == "README.md" and "Yosys 0.23 " not in subprocess.getoutput("yosys -V"):
        pytest.skip("the sizes shown are counted by yosys 0.23")
    (tmp_path / "docs").mkdir()
    shutil.copy(ROOT / "docs/parts.csv", tmp_path / "docs")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    interpreters, printed = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}, ""
    for language, text in blocks(ROOT / name):
        if language == "text":
            lines = [line.split() for line in printed.splitlines()]
            assert [line for line in text.splitlines() if line.split() not in lines] == [], printed
        elif not re.search("^(make |pip |python benchmarks/)", text, re.MULTILINE):  # test_install.py covers installing
            printed = ddenn.start_command([*interpreters[language], text], path).finish().succeeded().out
    assert printed


def test_the_examples_of_minimize_run_as_one_script(ddenn):
    script = "".join(text for language, text in blocks(ROOT / "docs/minimize.md") if language == "python")
    assert "'corner': 'fast'" in ddenn([], python=["-c", script]).succeeded().out
