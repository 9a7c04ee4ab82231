import sys

import pytest
from launching import Launcher

from ddenn.cli.main import main


@pytest.fixture(autouse=True)
def mpi_stays_out_of_this_process():
    """Fails the test that starts MPI here. MPI starts once and for good, so it would change the tests that follow."""
    was_started = "mpi4py.MPI" in sys.modules
    yield
    assert was_started or "mpi4py.MPI" not in sys.modules, "start MPI in a process of its own"


@pytest.fixture
def ddenn(tmp_path):
    """Runs commands in the test's own folder, and ends those that the test leaves behind."""
    with Launcher(tmp_path) as launcher:
        yield launcher


@pytest.fixture
def report(capsys):
    """Runs `ddenn report` in this process, and gives what it printed."""

    def run(*arguments, code=0):
        assert main(["report", *map(str, arguments)]) == code
        return capsys.readouterr()

    return run


@pytest.fixture
def waiting_for_saves(monkeypatch):
    """Has a search wait for each save, so that what has been saved does not depend on the speed of the disk."""
    monkeypatch.setattr("ddenn.engine.store.writer._BRIEF_WAIT_SECONDS", 600)


@pytest.fixture
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
