"""`ddenn cpso --bits` from the command line to its exports."""

import pytest
from launching import assert_equal_tables, tables, unbroken
from samples.models import image_files, write_files
from samples.toolchain import c_answers, predicted, verilog_answers

from ddenn import load_model
from ddenn.cli.main import main


@pytest.mark.mpi
def test_a_killed_job_ends_on_other_ranks_as_it_does_alone(ddenn, tmp_path):
    command, path = "cpso monk2 --preset tuned --bits ternary --hidden 70 --iterations 5000", tmp_path / "a.h5"
    job = ddenn.start(f"{command} --out a.h5 --ranks-per-run 2 --checkpoint-every 0", 2)
    assert job.until_mid_run(path).until(lambda: tables(path, ["checkpoint"])["checkpoint/iteration"][0] > 20)
    job.kill()
    assert tables(path, ["checkpoint"])

    ddenn(f"{command} --out a.h5").succeeded()
    assert_equal_tables(tables(path), unbroken(command))


@pytest.mark.parametrize("network", ["--bits ternary --hidden 9", "--bits 6 --hidden 12,7"])
def test_the_exports_of_a_trained_network_answer_as_it_does(tmp_path, capsys, network):
    folder, result = write_files(tmp_path / "images", image_files()), tmp_path / "a.h5"
    assert main(["cpso", str(folder), *network.split(), "--iterations", "60", "--out", str(result)]) == 0

    images = folder / "train-images-idx3-ubyte"
    expected = predicted(result, images, capsys)
    assert len(set(expected)) == 3
    assert c_answers(result, images.read_bytes()[16:]) == expected
    assert verilog_answers(result, images, load_model(result).encoder) == expected
