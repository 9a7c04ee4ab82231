"""A job appends to a journal, so the bytes that it writes grow no faster than its file."""

import itertools
import shutil
import threading
from pathlib import Path

import h5py
import numpy as np
import pytest
from launching import assert_equal_tables, names_in, tables

import ddenn
from ddenn.cli.main import main
from ddenn.engine.experiment import leaders, result_file
from ddenn.engine.store.journal import Entry, Journal, entries_in
from ddenn.engine.store.results import read_results
from ddenn.engine.store.writer import _BRIEF_WAIT_SECONDS as BRIEF_WAIT_SECONDS
from ddenn.engine.store.writer import Writer

pytestmark = pytest.mark.usefixtures("in_own_folder")
BOX = [(-5, 5)] * 10


def bowl(x):
    return ((x - 1) ** 2 + np.cos(9 * x)).sum()


@pytest.fixture
def saving_often(monkeypatch, waiting_for_saves):
    """Saves after every round, and makes each save seem to come half a second after the last."""
    clock = iter(np.arange(0, 1e5, 0.5))
    monkeypatch.setattr(result_file, "working_clock", lambda: next(clock))
    monkeypatch.setattr("ddenn.engine.ask_tell.ROUND_SECONDS", 0)
    for name in ("_SLOW_EVALUATION_SECONDS", "_RECORD_SECONDS", "_WORK_PER_RECORD_SAVE"):
        monkeypatch.setattr(leaders, name, 0)


def test_all_writes_come_to_a_few_times_the_final_file(saving_often, monkeypatch, tmp_path):
    written, publish, append = [], Writer._publish, Journal.append

    def counted_append(journal, entry):
        before = journal.size
        append(journal, entry)
        written.append(journal.size - before)

    monkeypatch.setattr(Writer, "_publish", lambda writer, data: written.append(len(data)) or publish(writer, data))
    monkeypatch.setattr(Journal, "append", counted_append)
    ddenn.minimize(bowl, BOX, evaluations=3000, out="a.h5", checkpoint_every=0)

    assert len(written) > 100 and sum(written) < 10 * Path("a.h5").stat().st_size
    assert names_in(tmp_path) == ["a.h5"]
    with h5py.File("a.h5") as file:
        assert len(file["evaluations/x"]) == 3000 and "journal" not in file.attrs


def killed_copy(folder, **search):
    """Runs a search, and copies its files as a kill in mid-run would leave them, when the journal has rows."""

    def copy(so_far):
        journals = [path for path in Path().glob("a.h5.journal-*") if path.stat().st_size]
        if so_far.nfev > 300 and journals and not folder.exists():
            folder.mkdir()
            for path in (Path("a.h5"), *journals):
                shutil.copy(path, folder)

    ddenn.minimize(bowl, BOX, evaluations=800, out="a.h5", callback=copy, checkpoint_every=0, **search)
    return next(folder.glob("*.journal-*"))


@pytest.mark.parametrize("search", [{}, {"method": "dde"}])
@pytest.mark.parametrize("cut", [0, 1, 40, 10**9])
def test_a_killed_search_is_read_and_continued_with_its_journal(saving_often, search, cut):
    journal = killed_copy(Path("killed"), **search)
    with h5py.File("killed/a.h5") as file:
        folded = len(file["evaluations/x"])
    assert len(ddenn.evaluations("killed/a.h5")) > folded

    journal.write_bytes(journal.read_bytes()[: -cut or None] + bytes(cut % 7))
    Path("killed/a.h5").rename("killed/b.h5")
    ddenn.minimize(bowl, BOX, evaluations=800, out="killed/b.h5", **search)
    assert names_in(Path("killed")) == ["b.h5"]
    assert_equal_tables(tables("killed/b.h5"), tables("a.h5"))


@pytest.mark.parametrize("command", ["status", "report"])
def test_commands_read_a_file_with_its_journal(saving_often, command, capsys):
    killed_copy(Path("killed"))
    assert main([command, "killed/a.h5"]) == 0
    assert "damaged" not in capsys.readouterr().err


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_job_on_a_copy_of_a_file_leaves_the_original_its_journal(saving_often, overwrite):
    journal = killed_copy(Path("killed"))
    shutil.copy("killed/a.h5", "killed/copy.h5")
    ddenn.minimize(bowl, BOX, evaluations=800, out="killed/copy.h5", overwrite=overwrite)
    assert names_in(Path("killed")) == ["a.h5", journal.name, "copy.h5"]


def test_a_file_that_has_lost_its_journal_says_so_and_goes_on(saving_often):
    killed_copy(Path("killed")).unlink()
    with pytest.warns(UserWarning, match="moved without its journal"):
        ddenn.minimize(bowl, BOX, evaluations=800, out="killed/a.h5")
    assert_equal_tables(tables("killed/a.h5"), tables("a.h5"))


def test_a_journal_that_is_cut_anywhere_gives_its_whole_entries():
    journal, ends = Journal(Path("a.h5")), []
    for number in range(3):
        journal.append(Entry({"causes": {"run": np.arange(number), "cause": np.array([b"a"] * number)}}, {"n": number}))
        ends.append(journal.size)

    whole = journal.path.read_bytes()
    for length in range(len(whole) + 1):
        journal.path.write_bytes(whole[:length])
        with journal.path.open("rb") as file:
            assert [entry.effort["n"] for entry in entries_in(file)] == [n for n in range(3) if ends[n] <= length]


MANY_RUNS = {"runs": 60, "islands": 2, "population": 6, "iterations": 8, "stop_error": 0.3}


def test_finished_runs_of_a_network_go_to_the_journal_too(saving_often, monkeypatch):
    monkeypatch.setattr(result_file, "_SMALL_BYTES", 2**14)
    monkeypatch.setattr("ddenn.networks.threshold.kernels.ring._WEIGHTS_IN_FLIGHT", 1000)
    append, whole_writes, publish = Journal.append, [], Writer._publish

    def append_and_copy(journal, entry):
        append(journal, entry)
        if "last_states" in entry.tables and len(entry.tables["last_states"]["run"]) and not Path("killed").exists():
            Path("killed").mkdir()
            for path in (Path("a.h5"), journal.path):
                shutil.copy(path, "killed")

    monkeypatch.setattr(Journal, "append", append_and_copy)
    monkeypatch.setattr(
        Writer, "_publish", lambda writer, data: whole_writes.append(len(data)) or publish(writer, data)
    )
    ddenn.run("dde", "monk1", out="a.h5", checkpoint_every=0, **MANY_RUNS)
    assert sum(whole_writes) < 10 * Path("a.h5").stat().st_size

    folded = tables("killed/a.h5")["runs/run"]
    assert len(read_results(Path("killed/a.h5")).runs["run"]) > len(folded)

    longer = MANY_RUNS | {"iterations": 20}
    ddenn.run("dde", "monk1", out="killed/a.h5", **longer)
    ddenn.run("dde", "monk1", out="b.h5", **longer)
    assert names_in(Path("killed")) == ["a.h5"]
    assert_equal_tables(tables("killed/a.h5"), tables("b.h5"))


def test_the_search_goes_on_while_the_disk_is_stuck(saving_often, monkeypatch):
    calls, released = itertools.count(), threading.Event()
    was_released = []

    def f(x):
        if next(calls) == 400:
            released.set()
        return bowl(x)

    def stuck_append(journal, entry, append=Journal.append):
        was_released.append(released.wait(timeout=30))
        append(journal, entry)

    monkeypatch.setattr(Journal, "append", stuck_append)
    monkeypatch.setattr("ddenn.engine.store.writer._BRIEF_WAIT_SECONDS", BRIEF_WAIT_SECONDS)
    ddenn.minimize(f, BOX, evaluations=500, out="a.h5", checkpoint_every=0)

    assert was_released and all(was_released)
    assert len(ddenn.evaluations("a.h5")) == 500
