"""The examples in docs/format.md run, and agree with the file that they read."""

import re
from pathlib import Path

import pytest
from reporting import made_up

from ddenn.engine.store.results import serialise

PAGE = (Path(__file__).parents[2] / "docs" / "format.md").read_text(encoding="utf-8")
EXAMPLES = dict(re.findall(r"### With (\w+)\n.*?```python\n(.*?)```", PAGE, re.DOTALL))


# With as many runs as weights, xarray must still tell the two axes apart.
@pytest.mark.parametrize("runs", [5, 36])
@pytest.mark.parametrize("reader", ["ddenn", "h5py", "xarray"])
def test_example_reads_the_file(reader, runs, tmp_path, monkeypatch):
    results = made_up("dde", range(runs), bits=None)
    monkeypatch.chdir(tmp_path)
    Path("results").mkdir()
    Path("results/monk1.h5").write_bytes(serialise(results))
    names = {}
    exec(EXAMPLES[reader], names)
    assert float(names["accuracy"]) == pytest.approx(results.runs["test_accuracy"].mean())
    assert list(map(float, names["first_errors"])) == results.trace["train_error"][results.trace["run"] == 0].tolist()
    if reader != "xarray":
        assert names["by_bits"].to_dict() == {"none": pytest.approx(names["accuracy"])}
