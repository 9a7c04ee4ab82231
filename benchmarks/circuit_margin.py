"""How far yosys's counts exceed the gates, beside the margin of the estimate that stands in for yosys.

python benchmarks/circuit_margin.py TABLE.csv... [--yosys FOLDER...] [--max-luts N]

It trains fronts briefly without yosys, and has the yosys of each FOLDER count them. It fails if a count exceeds the
estimate. circuit_tables.py writes the tables.
"""

import argparse
import os
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from circuit_fronts import read_table

from ddenn import CircuitClassifier
from ddenn.circuits.logic import Logic, logic_of
from ddenn.circuits.size import MARGINS, SPARE_LUTS, high_estimate, size_of
from ddenn.exporters.yosys import yosys_version

KINDS = (4, "both"), (6, "both"), (6, "lookups")  # the inputs of a LUT, and the form


def trained(tables: list[Path], lut_inputs: int, form: str, max_luts: int) -> list[Logic]:
    classifier = CircuitClassifier(max_luts=max_luts, lut_inputs=lut_inputs, form=form, effort=0.05, random_state=0)
    with patch.dict(os.environ, PATH=""):
        return [logic_of(model.network) for path in tables for model in classifier.fit(*read_table(path)).front_]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--yosys", nargs="+", default=[str(Path(shutil.which("yosys") or ".").parent)])
    parser.add_argument("--max-luts", type=int, default=200)
    arguments, exceeded = parser.parse_args(), False
    print("| LUT inputs | form | yosys | circuits | median LUTs a gate | margin needed | margin |")
    for lut_inputs, form in KINDS:
        logics = [logic for logic in trained(arguments.tables, lut_inputs, form, arguments.max_luts) if logic.count()]
        gates = np.array([logic.count() for logic in logics])
        for folder in arguments.yosys:
            with patch.dict(os.environ, PATH=folder + os.pathsep + os.environ["PATH"]):
                version, luts = yosys_version(), np.array([size_of(logic) for logic in logics])
            ratios = f"{np.median(luts / gates):.2f} | {((luts - SPARE_LUTS) / gates).max():.2f}"
            print(f"| {lut_inputs} | {form} | {version} | {len(luts)} | {ratios} | {MARGINS[lut_inputs]} |", flush=True)
            exceeded |= bool((luts > [high_estimate(count, lut_inputs) for count in gates]).any())
    sys.exit("a count exceeded the estimate" if exceeded else 0)


if __name__ == "__main__":
    main()
