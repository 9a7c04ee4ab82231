"""Runs yosys on Verilog, where it is installed, to count look-up tables (LUTs)."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ddenn.errors import InputError, Paused

_TRIES = 3
_POLL_SECONDS = 0.2


def never() -> bool:
    return False


def has_yosys() -> bool:
    return shutil.which("yosys") is not None


def _end(process: subprocess.Popen) -> None:
    if process.returncode is None and hasattr(os, "killpg"):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()


def _yosys(arguments: Sequence[str], folder: str, pause_wanted: Callable[[], bool]) -> str:
    """Gives what yosys prints. Raises Paused as soon as a pause is wanted.

    SLURM sends its signal to yosys too, perhaps before it reaches us. So a failure is tried again.
    """
    for _ in range(_TRIES):
        with subprocess.Popen(
            ["yosys", *arguments],
            cwd=folder,
            env=os.environ | {"TMPDIR": folder},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,  # so that the ABC that it starts can be ended with it
        ) as process:
            try:
                while process.returncode is None:
                    with suppress(subprocess.TimeoutExpired):
                        printed, complaint = process.communicate(timeout=_POLL_SECONDS)
                    if pause_wanted():
                        raise Paused
            finally:
                _end(process)
        if not process.returncode:
            return printed
    raise InputError(f"yosys could not count a circuit's LUTs: {complaint.strip() or process.returncode}")


def yosys_version(pause_wanted: Callable[[], bool] = never) -> str:
    """Gives the version, such as 0.23, from a line that begins "Yosys 0.23"."""
    return "".join(_yosys(["-V"], tempfile.gettempdir(), pause_wanted).split()[1:2])


def synthesis_report(verilog: str, script: str, pause_wanted: Callable[[], bool] = never) -> str:
    """Runs a script on some Verilog, and gives what the script wrote to report.txt."""
    with tempfile.TemporaryDirectory(prefix="ddenn-", ignore_cleanup_errors=True) as folder:
        Path(folder, "net.v").write_text(verilog, encoding="utf-8")
        _yosys(["-q", "-p", script, "net.v"], folder, pause_wanted)
        return Path(folder, "report.txt").read_text(encoding="utf-8")


def luts_after(verilog: str, script: str, pause_wanted: Callable[[], bool] = never) -> int:
    """Counts the `$lut` cells that a script leaves."""
    # `select -count` says the same in every version of yosys, and `stat` does not.
    report = synthesis_report(verilog, f"{script}; tee -q -o report.txt select -count t:$lut", pause_wanted)
    return int(report.split()[0])


def lut_synthesis(lut_inputs: int, top: str = "model_net") -> str:
    """Gives the command by which a size in LUTs is defined."""
    return f"synth -flatten -top {top} -lut {lut_inputs}"


def count_luts(verilog: str, top: str = "model_net", lut_inputs: int = 4) -> int:
    return luts_after(verilog, lut_synthesis(lut_inputs, top))
