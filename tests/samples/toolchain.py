"""Answers from `ddenn predict`, from C on this machine and on a simulated AVR, and from simulated Verilog."""

import csv
import io
import math
import re
import shutil
import subprocess
from decimal import Decimal

import numpy as np
import pytest

import ddenn
from ddenn.cli.main import main
from ddenn.data.encoder import CategoryColumn

GCC = ["gcc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsanitize=undefined", "-fno-sanitize-recover"]
# Reads a line for each cell, or a byte for each pixel, and prints each answer.
DRIVER = r"""
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "model.h"
static int next(model_input *x) {
#ifdef MODEL_PIXELS
    uint8_t raw[MODEL_PIXELS];
    if (fread(raw, 1, sizeof raw, stdin) != sizeof raw) return 0;
#else
    double raw[MODEL_COLUMNS];
    for (int c = 0; c < MODEL_COLUMNS; c++) {
        char cell[200];
        if (!fgets(cell, sizeof cell, stdin)) return 0;
        cell[strlen(cell) - 1] = 0;
        raw[c] = cell[0] == 'c' ? model_category(c, cell + 1) : cell[1] ? atof(cell + 1) : (double)NAN;
    }
#endif
    model_encode(raw, x);
    return 1;
}
int main(void) {
    model_input x[MODEL_INPUTS];
    while (next(x))
#ifdef MODEL_CLASSES
        printf("%s%c", model_labels[model_predict(x)], 0);
#else
        printf("%.12g%c", model_predict(x), 0);
#endif
    return 0;
}
"""
# Prints a C expression for each of some rows, which stay in flash. On an AVR it prints to the serial port.
ROWS_DRIVER = r"""
#include <math.h>
#include <stdio.h>
#include <string.h>
#include "model.h"
#ifdef __AVR__
#include <avr/io.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>
static int put(char c, FILE *to) { loop_until_bit_is_set(UCSR0A, UDRE0); UDR0 = c; return !to; }
static FILE serial = FDEV_SETUP_STREAM(put, NULL, _FDEV_SETUP_WRITE);
#else
#define PROGMEM
#define memcpy_P memcpy
#endif
static const %(kind)s rows[][%(width)d] PROGMEM = {%(rows)s};
int main(void) {
#ifdef __AVR__
    UCSR0B = _BV(TXEN0), stdout = &serial;
#endif
    for (unsigned r = 0; r < sizeof rows / sizeof *rows; r++) {
        %(kind)s raw[%(width)d];
        memcpy_P(raw, rows[r], sizeof raw);
        %(before)s
        printf("=%%d\n", (int)(%(answer)s));
    }
#ifdef __AVR__
    sleep_enable(); sleep_cpu(); // with interrupts off, this ends the simulation
#endif
    return 0;
}
"""
AVR_GCC = ["avr-gcc", "-mmcu=atmega328p", "-Os", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
# Makes `run_rows` print each row's class and then its margin, from a function that is given.
WITH_MARGIN = 'model_margin margin; printf("=%%d\\n", %s(%s, &margin));'
THROUGH_ENCODE = {"before": "model_input x[MODEL_INPUTS]; model_encode(raw, x);", "answer": "model_predict(x)"}


def tool(*command, cwd, feed=b"", quiet=True):
    if not shutil.which(command[0], path=str(cwd)) and not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run(command, cwd=cwd, input=feed, capture_output=True, timeout=120)
    assert done.returncode == 0 and not (quiet and done.stderr), done.stderr.decode() + done.stdout.decode()
    return done.stdout.decode() + done.stderr.decode()


def export(result, language, *flags):
    assert main(["export", str(result), "--to", language, "--out-dir", str(result.parent), *map(str, flags)]) == 0


def predicted(result, table, capsys, *flags):
    capsys.readouterr()
    assert main(["predict", str(result), str(table), *map(str, flags)]) == 0
    return [row[0] for row in csv.reader(io.StringIO(capsys.readouterr().out))][1:]


def cells_for_c(encoder, rows):
    kinds = ["c" if isinstance(column, CategoryColumn) else "n" for column in encoder.columns]
    return "".join(f"{kind}{cell}\n" for row in rows for kind, cell in zip(kinds, row, strict=False)).encode()


def c_answers(result, feed, libraries=()):
    export(result, "c")
    (result.parent / "driver.c").write_text(DRIVER)
    tool(*GCC, "model.c", "driver.c", "-o", "driver", *libraries, cwd=result.parent)
    return tool(str(result.parent / "driver"), cwd=result.parent, feed=feed).split("\0")[:-1]


def run_rows(folder, kind, rows, answer, before="", avr=False, flags=(), chip="atmega328p"):
    """The whole number that the C expression `answer` gives for each row `raw`, with the export in `folder`."""
    listed = ",\n".join("{" + ", ".join(map(str, row)) + "}" for row in rows)
    parts = {"kind": kind, "width": len(rows[0]), "rows": listed, "before": before, "answer": answer}
    (folder / "rows.c").write_text(ROWS_DRIVER % parts)
    compiler = [part.replace("atmega328p", chip) for part in AVR_GCC] if avr else GCC
    tool(*compiler, *flags, "rows.c", "model.c", "-o", "rows", "-lm", cwd=folder)
    program = ["simavr", "-m", chip, "-f", "16000000", "rows"] if avr else [str(folder / "rows")]
    return [int(number) for number in re.findall(r"=(-?\d+)", tool(*program, cwd=folder, quiet=not avr))]


def classes_from_reals(folder, values, avr=False, **instead):
    """`values` has a row of numbers and places among categories for each answer."""
    rows = [["NAN" if math.isnan(value) else repr(value) for value in row] for row in values.tolist()]
    return run_rows(folder, "double", rows, **THROUGH_ENCODE | instead, avr=avr)


def classes_from_integers(folder, values, avr=False, **instead):
    """As `classes_from_reals`, but from the raw integers that the header asks for, with no floating point linked."""
    decimals = re.search(r"MODEL_DECIMALS {(.*)}", (folder / "model.h").read_text())[1].split(",")
    rows = [
        [
            "MODEL_MISSING" if math.isnan(value) else math.floor(Decimal(repr(value)).scaleb(int(places)))
            for value, places in zip(row, decimals, strict=True)
        ]
        for row in values.tolist()
    ]
    call = {"answer": "model_classify(raw)"} | instead
    return run_rows(folder, "model_raw", rows, **call, avr=avr, flags=["-DMODEL_INTEGER_ONLY"])


def simulate(folder):
    """The bench's lines. The module must also pass Verilator's linter."""
    assert "lint_off" not in (folder / "model_net.v").read_text()
    tool("verilator", "--lint-only", "-Wall", "model_net.v", cwd=folder)
    return run_bench(folder)


def run_bench(folder):
    tool("iverilog", "-g2005", "-Wall", "-o", "bench", "model_net.v", "model_tb.v", cwd=folder)
    return tool("vvp", "bench", "+show", cwd=folder).splitlines()


def simulated_answers(folder):
    """For each row its class, and its margin if that was exported."""
    *answers, verdict = simulate(folder)
    assert verdict.startswith(f"PASS: {len(answers)} inputs"), [*answers[-5:], verdict]
    return [list(map(int, answer.split())) for answer in answers]


def simulated_classes(folder):
    return [label for (label,) in simulated_answers(folder)]


def verilog_answers(result, table, encoder, *flags):
    export(result, "verilog", "--bench", table, *flags)
    return [encoder.classes[answer] for answer in simulated_classes(result.parent)]


def luts(folder, inputs=4):
    """Counted as the manual says, and not by ddenn's own function."""
    log = tool("yosys", "-p", f"synth -flatten -top model_net -lut {inputs}", "model_net.v", cwd=folder)
    return int([0, *re.findall(r"\$lut +(\d+)\n", log)][-1])


def avr_sections(folder, *flags):
    tool(*AVR_GCC, *flags, "-c", "model.c", cwd=folder)
    sizes = re.findall(r"^\.(\w+)\S* +(\d+)", tool("avr-size", "-A", "model.o", cwd=folder), re.MULTILINE)
    return {kind: sum(int(size) for other, size in sizes if other == kind) for kind, _ in sizes}


def winners(scores):
    """Each row's class and margin."""
    return [[row.index(max(row)), max(row) - sorted(row)[-2]] for row in scores.tolist()]


def check_both_languages(folder, model, rows, expected, stages):
    ddenn.export(model, "verilog", folder, scores=True, pipeline=stages, bench=rows)
    assert simulated_answers(folder) == expected
    ddenn.export(model, "c", folder, scores=True)
    printed = classes_from_integers(
        folder, rows, before=WITH_MARGIN % ("model_classify_margin", "raw"), answer="margin"
    )
    assert np.reshape(printed, (-1, 2)).tolist() == expected


def check_every_export(folder, model, values, random, **verilog_options):
    expected = model.predict_encoded(model.encoder.encode(values)).tolist()
    ddenn.export(model, "c", folder)
    assert classes_from_reals(folder, values) == classes_from_integers(folder, values) == expected
    ddenn.export(model, "verilog", folder, bench=values, pipeline=random.integers(1, 9), **verilog_options)
    assert simulated_classes(folder) == expected
    ddenn.export(model, "verilog", folder, **verilog_options)
    assert simulate(folder)[-1].startswith("PASS")
