"""The size of what is really written: a module's LUTs, with its registers and handshake, and the C's bytes."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from ddenn.circuits.network import Circuit
from ddenn.circuits.size import count_luts, has_yosys
from ddenn.errors import InputError
from ddenn.exporters.circuit_rules import size_in_words
from ddenn.exporters.design import Design, circuit_design
from ddenn.exporters.verilog import HANDSHAKE_LUTS, module_text
from ddenn.model import Model

_AVR_GCC = "avr-gcc", "-mmcu=atmega328p", "-Os", "-std=c99"


def circuit_of(model: Model) -> Circuit:
    assert isinstance(model.network, Circuit)
    return model.network


def _module_luts(circuit: Circuit, design: Design, name: str, stages: int | None) -> int:
    """yosys's count or, without yosys, a size that errs high."""
    counted = count_luts(module_text(design, name, stages), f"{name}_net", circuit.lut_inputs)
    if counted is not None:
        return counted
    if not stages and len(design.outputs) == 1 and circuit.luts is not None:
        return circuit.luts
    return design.most_luts + HANDSHAKE_LUTS * bool(stages)


def best_that_fits(
    models: Sequence[Model],
    max_luts: int | None,
    name: str,
    stages: int | None,
    with_margin: bool,
    warn: Callable[[str], None],
) -> tuple[Model, Design, int]:
    """The first of `models`, which come best first, whose module is within `max_luts`, with its design and LUTs."""
    flags = " and ".join([f"--pipeline {stages}"] * bool(stages) + ["--scores"] * with_margin)
    what = f"with {flags}" if flags else "as a module"
    too_large: list[int] = []
    smallest = None
    for model in models:
        circuit = circuit_of(model)
        plain = circuit.luts or 0
        if smallest is not None and plain >= smallest:
            continue  # no --max-luts would make `ddenn predict` take this one
        design = circuit_design(model, circuit, with_margin)
        smallest, luts = plain, _module_luts(circuit, design, name, stages)
        if max_luts is None or luts <= max_luts:
            if too_large:
                size = luts_in_words(circuit, too_large[0])
                warn(
                    f"{what}, the best circuit within --max-luts {max_luts} has {size}, so a smaller one was exported; "
                    f"`ddenn predict --max-luts {plain}` gives its answers. To lose less accuracy, "
                    "train with a budget a little below the one that you export with"
                )
            return model, design, luts
        too_large.append(luts)
    size = luts_in_words(circuit_of(models[0]), min(too_large))
    raise InputError(f"no circuit fits --max-luts {max_luts}: {what}, the smallest has {size}")


def luts_in_words(circuit: Circuit, luts: int) -> str:
    words = size_in_words(circuit, luts)
    return words if has_yosys() else f"at most {words} (an estimate, since yosys is not installed)"


def flash_in_words(texts: dict[str, str], name: str) -> str:
    """What avr-gcc makes of NAME.c, from the texts of the C files. The compiler's own routines are not counted."""
    if not (shutil.which("avr-gcc") and shutil.which("avr-size")):
        return "is written; with avr-gcc installed, this line gives its size on a microcontroller"
    switch = f"{name.upper()}_INTEGER_ONLY"
    with tempfile.TemporaryDirectory(prefix="ddenn-") as folder:
        for file, text in texts.items():
            Path(folder, file).write_text(text, encoding="utf-8")
        for command in ([*_AVR_GCC, f"-D{switch}", "-c", f"{name}.c"], ["avr-size", f"{name}.o"]):
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                errors = (line.partition("error: ")[2] for line in done.stderr.splitlines())
                return f"does not compile for an 8-bit AVR ({next(filter(None, errors), f'{command[0]} failed')})"
    code, data = map(int, done.stdout.splitlines()[1].split()[:2])
    how = f"with -D{switch}" if switch in texts[f"{name}.h"] else "without the maths library"
    return f"takes {code + data:,} bytes of flash on an 8-bit AVR (by avr-gcc -Os, {how})"
