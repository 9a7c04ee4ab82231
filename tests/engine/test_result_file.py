"""What a command does with the file that it is aimed at."""

import errno
import fcntl
import io
import os
import platform
import resource
import shutil
import signal
import stat
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
from launching import (
    ENDLESS,
    HEEDING_PERMISSIONS,
    SHORT,
    Launcher,
    assert_equal_tables,
    bits,
    names_in,
    tables,
    unbroken,
)

from ddenn.engine.store import lock
from ddenn.engine.store.lock import _host
from ddenn.engine.store.results import TABLES, read_results
from ddenn.engine.store.writer import Writer, tidy
from ddenn.errors import InputError, SaveError

DDE = f"{SHORT['dde']} --out a.h5"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    with Launcher(folder) as ddenn:
        ddenn(DDE).succeeded()
    return folder / "a.h5"


@pytest.fixture
def finished(original, tmp_path):
    return shutil.copy(original, tmp_path / "a.h5")


@pytest.mark.parametrize("method", SHORT)
def test_the_same_command_continues_adds_runs_or_sums_up(ddenn, tmp_path, method):
    few = ddenn(f"{SHORT[method]} --runs 2").succeeded()
    (path,) = (tmp_path / "results").iterdir()
    assert path.name.startswith(f"{method}-monk") and tables(path)["runs/run"].tolist() == [0, 1]
    ddenn(SHORT[method]).succeeded()
    assert_equal_tables(tables(path), unbroken(SHORT[method]))
    before = path.read_bytes()
    again = ddenn(f"{SHORT[method]} --runs 2").succeeded()
    assert [line for line in again.out.splitlines() if "speed" not in line] == [
        line for line in few.out.splitlines() if "speed" not in line
    ]
    assert path.read_bytes() == before and names_in(path.parent) == [path.name]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"{DDE} --phi 0.5 --seed 3", "--seed is 0 there and 3 here; --phi is 0.1 there and 0.5 here"),
        (DDE.replace("monk3", "monk2"), "the data differ (monk3 there, monk2 here)"),
        (f"{SHORT['cpso']} --out a.h5", "it holds dde runs, not cpso"),
    ],
)
def test_another_experiment_is_refused(ddenn, original, finished, command, cause):
    assert cause in ddenn(command).refusal()
    assert finished.read_bytes() == original.read_bytes() and names_in(finished.parent) == ["a.h5"]


def test_a_changed_table_is_refused(ddenn, tmp_path):
    table, command = tmp_path / "t.csv", "dde t.csv --target y --preset paper --iterations 2 --runs 1"
    table.write_text("x,y\n" + "a,1\nb,0\n" * 10)
    ddenn(command).succeeded()
    table.write_text("x,y\n" + "a,0\nb,1\n" * 10)
    assert "have changed" in ddenn(command).refusal()


def test_overwrite_replaces_the_file_once_the_flags_are_known_to_be_good(ddenn, original, finished):
    finished.chmod(0o600)
    ddenn(f"{DDE} --overwrite --order 2,2").refusal()
    assert finished.read_bytes() == original.read_bytes()
    ddenn(f"{DDE} --overwrite --seed 1 --runs 1").succeeded()
    results = read_results(finished)
    assert (results.config["seed"], results.planned_runs, results.runs["run"].tolist()) == (1, 1, [0])
    assert stat.S_IMODE(finished.stat().st_mode) == 0o600


def edit(change):
    def spoil(path):
        with h5py.File(path, "r+") as file:
            change(file)

    return spoil


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_text("notes"), "is not a ddenn result file"),
        (lambda path: path.write_text(""), "is not a ddenn result file"),
        (lambda path: h5py.File(path, "w").close(), "is not a ddenn result file"),
        (lambda path: path.write_bytes(path.read_bytes()[:-2000]), "is damaged"),
        (edit(lambda file: file.attrs.update(format=2)), "has format 2, newer"),
        (edit(lambda file: file.attrs.update(config="[]")), "is not a ddenn result file"),
        (edit(lambda file: file["trace"].pop("evaluations")), "/trace/evaluations"),
        (edit(lambda file: file["runs"].pop("run")), "/runs/run"),
    ],
    ids=["text", "empty", "other HDF5", "cut short", "newer", "other config", "column gone", "key gone"],
)
def test_a_foreign_damaged_or_newer_file_is_named_and_left_alone(ddenn, finished, spoil, cause):
    spoil(finished)
    before = finished.read_bytes()
    message = ddenn(f"{DDE} --runs 7").refusal()
    assert "a.h5" in message and cause in message
    assert finished.read_bytes() == before and names_in(finished.parent) == ["a.h5"]


def test_a_flipped_bit_in_any_column_is_noticed(original, finished):
    with h5py.File(original) as file:
        places = [
            column.id.get_chunk_info(0).byte_offset for name in ("runs", "trace") for column in file[name].values()
        ]
    assert places
    for place in places:
        contents = bytearray(original.read_bytes())
        contents[place] ^= 1
        finished.write_bytes(contents)
        with pytest.raises(InputError, match="is damaged"):
            read_results(finished)


@pytest.mark.parametrize(
    ("text", "changed"),
    [(b'"inputs": 17, "', b'"inputs": 16, "'), (b'"seed": 0', b'"seed": 1'), (b'"pisigma"', b'"pisigmb"')],
)
def test_damage_to_any_copy_of_a_stored_text_is_noticed(original, finished, text, changed):
    contents = original.read_bytes()
    places = [place for place in range(len(contents)) if contents.startswith(text, place)]
    assert places
    for place in places:
        finished.write_bytes(contents[:place] + changed + contents[place + len(text) :])
        with pytest.raises(InputError, match="do not match their checksum"):
            read_results(finished)


def test_a_file_that_lacks_a_newer_column_continues_without_it(ddenn, finished):
    edit(lambda file: file["trace"].pop("migrations"))(finished)
    ddenn(f"{DDE} --runs 7").succeeded()
    results = read_results(finished)
    assert "migrations" not in results.trace and results.runs["run"].tolist() == list(range(7))


@pytest.mark.parametrize(("failures", "cause"), [(2, None), (10**6, "cannot read .*Stale file handle")])
def test_a_stale_handle_is_opened_again_and_is_not_called_damage(original, monkeypatch, failures, cause):
    class Replaced(io.FileIO):
        def readinto(self, room):
            if self.tell() > 0:
                raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
            return super().readinto(room)

    attempts = iter(range(10**6))
    monkeypatch.setattr(Path, "open", lambda path, _: (Replaced if next(attempts) < failures else io.FileIO)(path))
    if cause:
        with pytest.raises(InputError, match=cause):
            read_results(original)
    else:
        assert len(read_results(original).runs["run"]) == 6


def no_flock(*_):
    raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))


@pytest.fixture(params=["local to a node", "absent"])
def writer_on(request, monkeypatch, finished):
    """Makes writers on named hosts, where flock does not keep them apart."""
    monkeypatch.setattr(fcntl, "flock", no_flock if request.param == "absent" else lambda *_: None)
    monkeypatch.setattr(lock, "BEAT_SECONDS", 0.2)

    def make(host):
        monkeypatch.setattr(platform, "node", lambda: host)
        return Writer(finished)

    return make


def test_a_living_job_on_another_host_keeps_its_file(writer_on, finished):
    first = writer_on("one")
    with pytest.raises(InputError, match="another job is writing"):
        writer_on("two")
    tidy(finished)
    first.save(read_results(finished, TABLES))
    first.close()
    assert names_in(finished.parent) == ["a.h5"]


def test_a_silent_job_on_another_host_is_replaced_and_publishes_no_more(writer_on, finished, monkeypatch):
    with monkeypatch.context() as frozen:
        frozen.setattr(lock.Lock, "_beat", lambda _: None)
        first = writer_on("one")
    first.draft.touch()
    second, results = writer_on("two"), read_results(finished, TABLES)
    assert first.draft != second.draft and not first.draft.exists()
    results.planned_runs = 7
    second.save(results)
    second.wait()
    results.planned_runs = 8
    with pytest.raises(SaveError, match="another job has taken over"):
        first.save(results)
        first.wait()
    first.close()
    assert read_results(finished).planned_runs == 7 and second.lock.is_held()
    second.close()
    assert names_in(finished.parent) == ["a.h5"]


def test_overwrite_holds_only_for_the_first_start_of_a_requeued_job(ddenn, finished):
    def runs_after(runs, job, restarts):
        ddenn(
            f"{DDE} --overwrite --runs {runs}", env={"SLURM_JOB_ID": job, "SLURM_RESTART_COUNT": restarts}
        ).succeeded()
        return len(read_results(finished).runs["run"])

    assert runs_after(3, job=7, restarts=1) == 3  # its first start never got as far as the file
    assert runs_after(2, job=7, restarts=2) == 3
    assert runs_after(2, job=8, restarts=1) == 2


def test_a_finished_file_needs_no_right_to_write(ddenn, original, finished):
    finished.chmod(0o444)
    assert "it is read-only" in ddenn(f"{DDE} --runs 7", before=HEEDING_PERMISSIONS).refusal()
    finished.parent.chmod(0o555)
    try:
        assert "test accuracy" in ddenn(DDE, before=HEEDING_PERMISSIONS).succeeded().out
    finally:
        finished.parent.chmod(0o755)
    assert finished.read_bytes() == original.read_bytes()


def test_what_a_job_killed_at_its_end_left_is_removed(ddenn, tmp_path, finished):
    holder = f"{_host()}-0123abcd"
    (tmp_path / ".a.h5.lock").write_text(f"{holder} 0")
    (tmp_path / f".ddenn-{holder}.tmp").touch()
    ddenn(DDE).succeeded()
    assert names_in(tmp_path) == ["a.h5"]


def test_a_second_job_is_refused_under_any_name_of_the_file(ddenn, tmp_path):
    path, command = tmp_path / "a.h5", f"{ENDLESS['dde']} --checkpoint-every 0.1"
    first = ddenn.start(f"{command} --out a.h5").until_mid_run(path)
    first.process.suspend()  # it keeps its lock, and leaves the cores to the others
    (tmp_path / "link.h5").symlink_to("a.h5")
    for rival in [ddenn.start(f"{command} --out a.h5"), ddenn.start(f"{DDE} --out link.h5 --overwrite")]:
        assert "another job is writing" in rival.finish().refusal()
    first.process.resume()
    first.process.send_signal(signal.SIGUSR1)
    assert first.finish().code == 75 and read_results(path).config["problem"] == "monk1"


def test_an_open_reader_keeps_its_view_and_disturbs_nothing(ddenn, finished):
    with h5py.File(finished, "r") as reader:
        ddenn(f"{DDE} --runs 8").succeeded()
        assert np.array_equal(reader["runs/weights"][()], unbroken(SHORT["dde"])["runs/weights"])
        assert len(read_results(finished).runs["run"]) == 8


@pytest.mark.skipif(not psutil.LINUX, reason="needs /dev/full")
def test_a_full_disk_is_named_and_keeps_the_file(original, finished):
    writer = Writer(finished)
    writer.draft.symlink_to("/dev/full")
    with pytest.raises(SaveError, match=r"No space left on device\. The last good file is kept"):
        writer.save(read_results(finished, TABLES))
        writer.wait()
    writer.close()
    assert finished.read_bytes() == original.read_bytes() and names_in(finished.parent) == ["a.h5"]


@pytest.mark.mpi
@pytest.mark.skipif(not psutil.LINUX, reason="limits another process")
def test_a_write_that_fails_half_way_ends_the_job_and_loses_nothing(ddenn, tmp_path):
    path, command = tmp_path / "a.h5", f"{SHORT['dde']} --stop-error 0 --iterations 5000"
    job = ddenn.start(f"{command} --out a.h5 --checkpoint-every 0 --quiet", 2).until_mid_run(path)
    job.rank(0).rlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    assert "could not save a.h5" in job.finish().refusal(code=1)
    assert bits(tables(path, ["checkpoint"])) and names_in(tmp_path) == ["a.h5"]
    ddenn(f"{command} --out a.h5").succeeded()
    assert_equal_tables(tables(path), unbroken(command))
