"""Measure the C of small circuits on an ATmega328P, beside the same rules written by hand.

Bytes are those of the object file from `avr-gcc -Os -DMODEL_INTEGER_ONLY`. Cycles are the most that one call of
`model_classify` takes in simavr, over some rows. Both versions must answer as Python does. No figure depends on this
machine's speed.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import ddenn
from ddenn.circuits.network import NO_WEIGHTS, AtLeast, Circuit, Factor, PairAtLeast, Rule, Unit
from ddenn.circuits.ports import Port
from ddenn.data.encoder import Encoder, NumberColumn
from ddenn.exporters.yosys import count_luts
from ddenn.model import Model

COLUMNS, ROWS = 30, 100
AVR_GCC = "avr-gcc", "-mmcu=atmega328p", "-Os", "-std=c99", "-DMODEL_INTEGER_ONLY"
# Signed 12-bit readings. A pair of columns reads the top four bits of each.
PORTS = tuple(Port(f"c{place}", 12, signed=True, level_shift=8, level_base=-8) for place in range(COLUMNS))
# The fields that training chose for five columns of scikit-learn's breast cancer table, by place, bits and median.
FITTED = {
    place: Port(f"c{place}", bits, fill=median, level_shift=bits - 4)
    for place, bits, median in ((1, 12, 1884), (3, 15, 5511), (7, 15, 3350), (22, 15, 9766), (28, 13, 2822))
}


def rule(label: int, *products: list[Unit]) -> Rule:
    return Rule(label, 1, tuple(tuple(Factor(unit, False) for unit in product) for product in products))


# Each circuit, with the body of its function by hand. That trusts its readings to be there and within their fields.
CIRCUITS = {
    "Four thresholds": (
        Circuit(
            PORTS, False, (1, 0), (rule(1, [AtLeast(1, 384), AtLeast(4, -640)], [AtLeast(7, 896), AtLeast(9, -128)]),)
        ),
        "return (raw[1] >= 384 && raw[4] >= -640) || (raw[7] >= 896 && raw[9] >= -128);",
    ),
    "Three thresholds and a sum": (
        Circuit(
            PORTS,
            False,
            (1, 0),
            (rule(1, [AtLeast(1, 384), PairAtLeast(4, 2, 1, 5, 2, 3)], [AtLeast(7, 896), AtLeast(9, -128)]),),
        ),
        "return (raw[1] >= 384 && ((int16_t)raw[4] >> 10) + ((int16_t)raw[5] >> 10) >= -1)"
        " || (raw[7] >= 896 && raw[9] >= -128);",
    ),
    "A threshold and two sums, as trained": (
        Circuit(
            tuple(FITTED.get(place, port) for place, port in enumerate(PORTS)),
            False,
            (1, 0),
            (rule(1, [AtLeast(1, 1536), PairAtLeast(3, 2, 1, 28, 2, 1), PairAtLeast(7, 1, 1, 22, 0, 6)]),),
        ),
        "return raw[1] >= 1536 && ((uint16_t)raw[3] >> 13) + ((uint16_t)raw[28] >> 11) >= 1"
        " && ((uint16_t)raw[7] >> 12) + ((uint16_t)raw[22] >> 11) >= 6;",
    ),
    "A threshold, a sum and a difference": (
        Circuit(
            PORTS,
            False,
            (1, 0),
            (rule(1, [AtLeast(1, 384), PairAtLeast(4, 2, 1, 5, 2, 3)], [PairAtLeast(7, 2, -1, 9, 2, 1)]),),
        ),
        "return (raw[1] >= 384 && ((int16_t)raw[4] >> 10) + ((int16_t)raw[5] >> 10) >= -1)"
        " || ((int16_t)raw[7] >> 10) - ((int16_t)raw[9] >> 10) >= 1;",
    ),
    "Three votes": (
        Circuit(PORTS, True, (1, 0), tuple(rule(1, [AtLeast(c, code)]) for c, code in ((1, 384), (4, -640), (7, 896)))),
        "int8_t votes = raw[1] >= 384; votes += raw[4] >= -640; votes += raw[7] >= 896; return votes >= 2;",
    ),
}
BY_HAND = '#include "model.h"\nint model_classify(const model_raw raw[MODEL_COLUMNS]) {{ {} }}\n'
# Timer 1 counts clock cycles. The cost of reading it is taken off.
DRIVER = r"""
#include <avr/io.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>
#include <stdio.h>
#include "model.h"
static const model_raw rows[][MODEL_COLUMNS] PROGMEM = {%s};
static int put(char c, FILE *to) { loop_until_bit_is_set(UCSR0A, UDRE0); UDR0 = c; return !to; }
static FILE serial = FDEV_SETUP_STREAM(put, NULL, _FDEV_SETUP_WRITE);
int main(void) {
    UCSR0B = _BV(TXEN0), stdout = &serial, TCCR1B = _BV(CS10);
    for (unsigned r = 0; r < sizeof rows / sizeof *rows; r++) {
        model_raw raw[MODEL_COLUMNS];
        memcpy_P(raw, rows[r], sizeof raw);
        uint16_t before = TCNT1, start = TCNT1;
        int label = model_classify(raw);
        uint16_t end = TCNT1;
        printf("=%%d,%%u\n", label, (end - start) - (start - before));
    }
    sleep_enable(); sleep_cpu();
}
"""


def run(folder: Path, *command: str) -> str:
    return subprocess.check_output(command, cwd=folder, text=True, stderr=subprocess.STDOUT)


def bytes_and_cycles(folder: Path, rows: np.ndarray, expected: np.ndarray) -> tuple[int, int]:
    """Of the model.c in `folder`, for rows of raw integers."""
    (folder / "driver.c").write_text(DRIVER % ",".join(f"{{{','.join(map(str, row))}}}" for row in rows))
    run(folder, *AVR_GCC, "-c", "model.c")
    run(folder, *AVR_GCC, "driver.c", "model.o", "-o", "driver")
    printed = run(folder, "simavr", "-m", "atmega328p", "-f", "16000000", "driver")
    labels, cycles = np.array(re.findall(r"=(\d+),(\d+)", printed), int).T
    if not np.array_equal(labels, expected):
        sys.exit("the C does not answer as Python does")
    return sum(map(int, run(folder, "avr-size", "model.o").splitlines()[1].split()[:2])), int(cycles.max())


def compare(folder: Path, circuit: Circuit, by_hand: str) -> tuple[Model, tuple[int, int], tuple[int, int]]:
    """The circuit's model, and the bytes and cycles of its export and of the function by hand."""
    columns = tuple(NumberColumn(port.name, port.low, port.high, 0) for port in circuit.ports)
    model = Model(circuit, NO_WEIGHTS, Encoder("fault", ("no", "yes"), None, columns, raw=True))
    lows, highs = np.array([(port.low, port.high) for port in circuit.ports]).T
    rows = np.random.default_rng(0).integers(lows, highs, (ROWS, COLUMNS), endpoint=True)
    expected = model.predict_encoded(rows.astype(float))
    ddenn.export(model, "c", folder, overwrite=True)
    exported = bytes_and_cycles(folder, rows, expected)
    (folder / "model.c").write_text(BY_HAND.format(by_hand))
    return model, exported, bytes_and_cycles(folder, rows, expected)


def main() -> None:
    if absent := [program for program in ("avr-gcc", "simavr", "yosys") if not shutil.which(program)]:
        sys.exit(f"install {' and '.join(absent)} first")
    print("| Circuit | LUTs | Bytes | By hand | Cycles | By hand |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, (circuit, by_hand) in CIRCUITS.items():
            model, (size, cycles), (hand_size, hand_cycles) = compare(Path(scratch), circuit, by_hand)
            luts = count_luts(ddenn.export(model, "verilog", scratch)[0].read_text())
            print(f"| {name} | {luts} | {size} | {hand_size} | {cycles} | {hand_cycles} |")


if __name__ == "__main__":
    main()
