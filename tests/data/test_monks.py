import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from samples.models import load

from ddenn.errors import InputError


def read_uci(path):
    rows = np.array([line.split()[:7] for line in path.read_text().splitlines() if line.strip()], int)
    one_hot = [rows[:, [place]] == np.arange(1, count + 1) for place, count in enumerate((3, 3, 2, 3, 4, 2), 1)]
    return np.where(np.hstack(one_hot), 1, -1), rows[:, 0]


@pytest.mark.parametrize("number", [1, 2, 3])
def test_the_problems_equal_the_uci_files(number):
    folder = Path(os.environ.get("DDENN_DATA", "nowhere"), "monks")
    if not folder.is_dir():
        pytest.skip("needs the UCI files in $DDENN_DATA/monks")
    data = load(f"monk{number}")
    for suffix, ours in (("train", (data.train_x, data.train_y)), ("test", (data.test_x, data.test_y))):
        assert all(map(np.array_equal, ours, read_uci(folder / f"monks-{number}.{suffix}")))


@pytest.mark.parametrize(
    ("name", "rows", "positive", "noisy"), [("monk1", 124, 216, 0), ("Monk2", 169, 142, 0), ("MONK3", 122, 228, 6)]
)
def test_sizes_and_noise(name, rows, positive, noisy):
    data = load(name)
    assert (data.name, data.train_x.shape, data.test_x.shape) == (name.lower(), (rows, 17), (432, 17))
    assert data.train_x.dtype == np.int8 and data.train_x.flags.c_contiguous and data.test_y.sum() == positive
    truth = {row.tobytes(): label for row, label in zip(data.test_x, data.test_y, strict=True)}
    assert sum(truth[row.tobytes()] != label for row, label in zip(data.train_x, data.train_y, strict=True)) == noisy
    assert np.array_equal(load(name, integer=False).train_x, data.train_x.astype(np.float32))


def test_validation_takes_training_rows_only():
    whole, data = load("monk1"), load("monk1", validation=0.25)
    assert (len(data.train_y), len(data.test_y)) == (93, 31) and abs(data.test_y.mean() - 0.5) < 0.02
    assert sorted(map(bytes, np.vstack([data.train_x, data.test_x]))) == sorted(map(bytes, whole.train_x))
    assert data.digest() == load("monk1", validation=0.25).digest() != load("monk1", seed=1, validation=0.25).digest()


@pytest.mark.parametrize(
    ("problem", "options", "cause"),
    [
        ("monk4", {}, "unknown problem 'monk4'"),
        ("monk1", {"target": "class"}, "--target does not apply"),
        ("monk1", {"image_size": 28}, "--image-size does not apply"),
        ("monk1", {"train_rows": 125}, "more than the 124"),
        ("monk1", {"regression": True}, "ddenn cpso"),
    ],
)
def test_senseless_requests(problem, options, cause):
    with pytest.raises(InputError, match=cause):
        load(problem, **options)


def test_loading_imports_no_slow_library():
    code = (
        "import sys; from ddenn.data.problems import *; load_problem('monk1', DataOptions(), integer=True, seed=0);"
        "sys.exit(bool({'pandas', 'pooch', 'openpyxl'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
