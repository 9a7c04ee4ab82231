"""The main job runs from an installed package, far from the checkout."""

import subprocess
import sys

import pytest
from launching import ROOT, SHORT, assert_equal_tables, copy_of_project, install, tables, unbroken

pytestmark = pytest.mark.install
OUTSIDE = {"PYTHONPATH": None}


def test_a_wheel_runs_the_main_job_under_mpirun(ddenn, tmp_path):
    source = copy_of_project(tmp_path / "source")
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, source], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    programs = install(tmp_path / "venv", "[mpich]", wheel)
    command = [programs / "mpirun", "-n", "16", programs / "python", "-m", "ddenn.dde", "monk1", "--out", "main.h5"]
    assert "30 runs" in ddenn.start_command(command, OUTSIDE).finish().succeeded().out
    assert_equal_tables(tables(tmp_path / "main.h5"), unbroken("dde monk1"))
    report = [programs / "ddenn", "report", "main.h5", "--html", "main.html"]
    assert "monk1" in ddenn.start_command(report, OUTSIDE).finish().succeeded().out


def test_a_git_url_installs_with_no_mpi_extra(ddenn, tmp_path):
    """This installs the last commit."""
    programs = install(tmp_path / "venv", "", f"git+{ROOT.as_uri()}")
    assert not (programs / "mpirun").exists()
    ddenn.start_command(
        [programs / "python", "-m", "ddenn.dde", "monk1", "--out", "main.h5"], OUTSIDE
    ).finish().succeeded()
    assert_equal_tables(tables(tmp_path / "main.h5"), unbroken("dde monk1"))
    command = [programs / "ddenn", *SHORT["cpso"].split()]
    assert "E_T" in ddenn.start_command(command, OUTSIDE).finish().succeeded().out
