"""Answers from `ddenn predict`, from compiled C and from simulated Verilog."""

import csv
import io
import shutil
import subprocess

import pytest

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


def tool(*command, cwd, feed=b""):
    if not shutil.which(command[0], path=str(cwd)) and not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run(command, cwd=cwd, input=feed, capture_output=True, timeout=120)
    assert done.returncode == 0 and not done.stderr, done.stderr.decode() + done.stdout.decode()
    return done.stdout.decode()


def export(result, language, *flags):
    assert main(["export", str(result), "--to", language, "--out-dir", str(result.parent), *map(str, flags)]) == 0


def predicted(result, table, capsys):
    capsys.readouterr()
    assert main(["predict", str(result), str(table)]) == 0
    return [row[0] for row in csv.reader(io.StringIO(capsys.readouterr().out))][1:]


def cells_for_c(encoder, rows):
    kinds = ["c" if isinstance(column, CategoryColumn) else "n" for column in encoder.columns]
    return "".join(f"{kind}{cell}\n" for row in rows for kind, cell in zip(kinds, row, strict=False)).encode()


def c_answers(result, feed, libraries=()):
    export(result, "c")
    (result.parent / "driver.c").write_text(DRIVER)
    tool(*GCC, "model.c", "driver.c", "-o", "driver", *libraries, cwd=result.parent)
    return tool(str(result.parent / "driver"), cwd=result.parent, feed=feed).split("\0")[:-1]


def simulate(folder):
    tool("iverilog", "-g2005", "-Wall", "-o", "bench", "model_net.v", "model_tb.v", cwd=folder)
    return tool("vvp", "bench", "+show", cwd=folder).splitlines()


def verilog_answers(result, table, encoder):
    export(result, "verilog", "--bench", table)
    *answers, verdict = simulate(result.parent)
    assert verdict == f"PASS: {len(answers)} inputs"
    return [encoder.classes[int(answer)] for answer in answers]
