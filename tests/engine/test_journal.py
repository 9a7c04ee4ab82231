"""A recorded search appends to a journal, so the bytes that it writes grow no faster than its file."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from launching import assert_equal_tables, names_in, tables

import ddenn
from ddenn.engine.experiment import leaders, result_file
from ddenn.engine.store.journal import Entry, Journal, entries_in
from ddenn.engine.store.writer import Writer

pytestmark = pytest.mark.usefixtures("in_own_folder")
BOX = [(-5, 5)] * 10


def bowl(x):
    return ((x - 1) ** 2 + np.cos(9 * x)).sum()


@pytest.fixture
def saving_often(monkeypatch):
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
