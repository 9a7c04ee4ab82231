"""The size of exported C on a microcontroller."""

import shutil
import subprocess
import tempfile
from pathlib import Path

_AVR_GCC = "avr-gcc", "-mmcu=atmega328p", "-Os", "-std=c99"


def flash_in_words(texts: dict[str, str], name: str) -> str:
    """Says what avr-gcc makes of NAME.c, from the texts of the C files. The compiler's own routines are not counted."""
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
                cause = next(filter(None, errors), f"{command[0]} failed")
                return f"is written, but does not compile for an 8-bit AVR ({cause})"

    code, data = map(int, done.stdout.splitlines()[1].split()[:2])
    how = f"with -D{switch}" if switch in texts[f"{name}.h"] else "without the maths library"
    return f"takes {code + data:,} bytes of flash on an 8-bit AVR (by avr-gcc -Os, {how})"
