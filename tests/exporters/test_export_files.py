"""An export refuses bad flags, and never replaces a file that is not its own."""

import numpy as np
from samples.models import load, parts_rows, save_model, write_rows

from ddenn.cli.main import main
from ddenn.networks.threshold.network import PiSigma


def test_bad_flags_and_foreign_files(tmp_path, capsys):
    result = save_model(tmp_path / "r.h5", PiSigma(17, 2, (2,)), load("monk1").encoder, np.ones((1, 36), np.int16))
    command = ["export", str(result), "--to", "c", "--out-dir", str(tmp_path)]
    (tmp_path / "model.c").write_text("int mine;")
    for flags, cause in [
        ([], "--overwrite"),
        (["--name", "../up"], "--name"),
        (["--run", "4"], "no finished run 4"),
        (["--pipeline", "2"], "--pipeline is for --to verilog"),
        (["--to", "verilog", "--pipeline", "-1"], "--pipeline must be a whole number from 0 to 64"),
        (["--to", "verilog", "--ports", "wide"], "signed, unsigned"),
        (["--max-luts", "50"], "ddenn circuit"),
        (["--out-dir", str(result / "below")], "cannot write"),
    ]:
        assert main(command + flags) == 2
        assert cause in capsys.readouterr().err
    assert (tmp_path / "model.c").read_text() == "int mine;" and not (tmp_path / "model.h").exists()
    assert main([*command, "--name", "sorter"]) == main([*command, "--name", "sorter"]) == 0
    assert "int sorter_predict(" in (tmp_path / "sorter.h").read_text()


def test_no_input_is_replaced_and_a_failure_changes_nothing(tmp_path, capsys):
    table = write_rows(tmp_path / "model_tb.v", parts_rows())
    encoder = load(write_rows(tmp_path / "t.csv", parts_rows()), target="state").encoder
    result = save_model(tmp_path / "r.h5", PiSigma(5, 3, (1, 1, 1)), encoder, np.ones((1, 18), np.int16))
    (tmp_path / "model.h").symlink_to(result)
    (tmp_path / "old.h").write_text("// Written by ddenn, earlier")
    (tmp_path / "old.c").mkdir()
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.iterdir()}
    for flags, cause in [
        (["--to", "verilog", "--bench", str(table)], "never replaces its inputs"),
        (["--to", "c"], "never replaces its inputs"),
        (["--to", "c", "--name", "old"], "not a plain file"),
    ]:
        assert main(["export", str(result), "--out-dir", str(tmp_path), "--overwrite", *flags]) == 2
        assert cause in capsys.readouterr().err
        assert {path: path.is_file() and path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_edited_export_is_kept_and_an_untouched_one_is_replaced(tmp_path, capsys):
    result = save_model(tmp_path / "r.h5", PiSigma(17, 2, (2,)), load("monk1").encoder, np.ones((1, 36), np.int16))
    command = ["export", str(result), "--to", "c", "--out-dir", str(tmp_path / "c")]
    header, source = tmp_path / "c/model.h", tmp_path / "c/model.c"
    assert main(command) == 0
    exported = source.read_text()
    header.write_bytes(header.read_bytes().replace(b"\n", b"\r\n"))

    without_checksum = "".join(exported.splitlines(keepends=True)[:-1])
    edits = [exported.replace("int ", "long "), exported + "int mine;\n", without_checksum]
    for number, edited in enumerate(edits, 1):
        source.write_text(edited)
        assert main(command) == 0 and f"kept in model.c.old{number}" in capsys.readouterr().err

    source.write_text(edits[0])
    assert main([*command, "--overwrite"]) == 0 and source.read_text() == exported
    assert [path.read_text() for path in sorted(source.parent.glob("*.old*"))] == edits
