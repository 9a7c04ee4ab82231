"""The folder of a program's evaluations belongs to one result file."""

import os
import shutil
from pathlib import Path

import pytest
from launching import names_in

import ddenn
from ddenn import load

pytestmark = pytest.mark.usefixtures("in_own_folder")

# It writes its answer and reads it back a moment later, so a job that shared its folder would show.
PROBLEM = """
command = ["sh", "-c", "echo cost = $((${{n}} + {floor})) > out; sleep 0.02; cat out"]
objective = "cost"
[variables]
n = {{ integer = [0, 999] }}
"""


def search(out, floor=0, evaluations=8, **more):
    program = ddenn.Program(["sh", "-c", f"echo cost = $((${{n}} + {floor}))"])
    return ddenn.minimize(
        program, {"n": ddenn.Integer(0, 999)}, objective="cost", evaluations=evaluations, out=out, **more
    )


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name[0] != "."}


@pytest.mark.parametrize("outs", [("a/r.h5 --folder shared", "b/r.h5 --folder shared"), ("amp.1", "amp.2")])
def test_two_jobs_at_once_have_folders_of_their_own(ddenn, tmp_path, outs):
    jobs = []
    for floor, out in zip((0, 1000), outs, strict=True):
        Path(f"{floor}.toml").write_text(PROBLEM.format(floor=floor))
        jobs.append(ddenn.start(f"minimize {floor}.toml --evaluations 32 --out {out}"))
    for job in jobs:
        job.finish().succeeded()

    for floor, out in zip((0, 1000), outs, strict=True):
        runs = load(out.split()[0]).runs
        assert runs.error[0] == runs.x[0][0] + floor
    assert len(list(tmp_path.rglob("*.evaluations*"))) == 2


@pytest.mark.parametrize("clear", [lambda: os.rename("amp.h5", "first.h5"), lambda: os.remove("amp.h5"), None])
def test_a_new_search_removes_nothing_of_an_earlier_one(clear):
    first = search("amp.h5")
    for folder in (first.folder, first.folder.parent, first.folder.parents[1]):
        (folder / "notes.txt").write_text("mine")
    before = files_in("amp.evaluations")

    if clear:
        clear()
    second = search("amp.h5", floor=5, overwrite=not clear)
    assert files_in("amp.evaluations") == before and second.folder.parents[1].name == "amp.evaluations-2"


def test_a_folder_that_ddenn_did_not_make_is_left_alone():
    Path("amp.evaluations/run-0/000001").mkdir(parents=True)
    Path("amp.evaluations/run-0/000001/data").write_text("mine")
    search("amp.h5")
    assert list(files_in("amp.evaluations").values()) == [b"mine"]


def test_a_renamed_or_moved_file_keeps_its_folder_and_a_copy_gets_another():
    first = search("one/amp.h5")
    os.rename("one", "two")
    os.rename("two/amp.h5", "two/first.h5")
    assert search("two/first.h5").folder == Path("two", *first.folder.parts[-3:]).absolute()
    assert search("two/first.h5", evaluations=60).folder.parents[1].name == "amp.evaluations"

    before = files_in("two/amp.evaluations")
    shutil.copy("two/first.h5", "two/copy.h5")
    search("two/copy.h5", evaluations=90)
    assert files_in("two/amp.evaluations") == before


def test_a_larger_budget_leaves_the_folder_that_the_user_was_shown():
    first = search("amp.h5", evaluations=3)
    (first.folder / "notes.txt").write_text("mine")
    second = search("amp.h5", evaluations=60)
    assert second.fun < first.fun and (first.folder / "notes.txt").exists()
    assert names_in(first.folder.parent) == sorted([first.folder.name, second.folder.name])


def test_a_refusal_or_a_finished_file_leaves_no_new_folder(tmp_path):
    search("amp.h5")
    before = sorted(tmp_path.rglob("*"))
    search("amp.h5")
    with pytest.raises(ddenn.InputError, match="has changed"):
        search("amp.h5", floor=1)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_search_that_replaces_one_with_no_value_takes_over_its_folder(tmp_path):
    with pytest.raises(ddenn.ObjectiveError):
        search("amp.h5", floor="(")
    assert search("amp.h5").folder.is_dir() and names_in(tmp_path) == ["amp.evaluations", "amp.h5"]
