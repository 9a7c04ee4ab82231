import os
from pathlib import Path

import pytest

from ddenn.errors import InputError
from ddenn.files import refuse_to_replace, write_together
from ddenn.options import suggestion


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize("output", ["t.csv", "new/../t.csv", "soft", "hard", "here/t.csv"])
def test_an_input_is_known_by_any_path_or_link(tmp_path, output):
    table = tmp_path / "t.csv"
    table.write_text("a")
    (tmp_path / "soft").symlink_to(table)
    (tmp_path / "hard").hardlink_to(table)
    (tmp_path / "here").symlink_to(tmp_path)
    (tmp_path / "copy.csv").write_text("a")
    refuse_to_replace(tmp_path / output, [tmp_path / "copy.csv", tmp_path / "gone.csv", None])
    with pytest.raises(InputError, match=r"never replaces its inputs; give another --out"):
        refuse_to_replace(tmp_path / output, [tmp_path / "gone.csv", table])


@pytest.mark.parametrize("failing", range(5))
def test_files_are_written_all_or_not_at_all(tmp_path, monkeypatch, failing):
    for name in "ac":
        (tmp_path / name).write_text("old")
    files, renames = {tmp_path / name: "new" for name in "abc"}, iter(range(99))

    def replace(path, target):
        if next(renames) == failing:
            raise OSError(28, "No space left on device")
        os.replace(path, target)
        return Path(target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(InputError, match="No space left"):
        write_together(files)
    assert contents(tmp_path) == {"a": "old", "c": "old"}
    write_together(files)
    assert contents(tmp_path) == {"a": "new", "b": "new", "c": "new"}


def test_a_folder_in_the_way_stops_all_writing(tmp_path):
    (tmp_path / "b").mkdir()
    with pytest.raises(InputError, match="not a plain file"):
        write_together({tmp_path / "a": "new", tmp_path / "b": "new"})
    assert os.listdir(tmp_path) == ["b"]


@pytest.mark.parametrize(
    ("word", "meant"), [("--islnds", "--islands"), ("--pop", "--population"), ("--PHI", "--phi"), ("--colour", None)]
)
def test_a_suggestion_is_made_only_when_it_is_near(word, meant):
    known = ["--islands", "--population", "--phi", "--holdout", "--coding"]
    assert suggestion(word, known) == (f"; did you mean {meant}?" if meant else "")
