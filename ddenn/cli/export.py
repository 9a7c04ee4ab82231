"""`ddenn export`: writes a model's source files and prints their paths."""

import argparse
import sys
from pathlib import Path

from ddenn.cli.predict import add_file_options, add_model_arguments, file_options
from ddenn.data.options import DataOptions
from ddenn.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--to", required=True, type=str.lower, choices=["c", "verilog"], help="the language")
    parser.add_argument("--out-dir", required=True, type=Path, metavar="DIR", help="the folder to write to")
    parser.add_argument("--name", default="model", help="prefix of files, functions and modules (default: model)")
    parser.add_argument("--overwrite", action="store_true", help="also replace files that ddenn did not write")
    parser.add_argument(
        "--pipeline", metavar="STAGES", help="Verilog: this many register stages, with AXI-Stream ports (default: 0)"
    )
    parser.add_argument(
        "--ports",
        metavar="signed|unsigned",
        help="Verilog of `ddenn dde`: levels in two's complement (default), or from 0, which puts 16 levels in 4 bits",
    )
    parser.add_argument("--scores", action="store_true", help="also give the winner's margin over the next best")
    parser.add_argument("--bench", type=Path, metavar="TABLE", help="Verilog: rows or images for the test bench")
    parser.add_argument(
        "--decimals",
        metavar="D",
        help="C of `ddenn dde`: a raw integer is a value times 10 to the power D (default: each column's decimals)",
    )
    add_file_options(parser)


def run(args: argparse.Namespace) -> int:
    from ddenn.exporters.writing import Export

    options = file_options(args)
    if not args.bench and options != DataOptions():
        raise InputError("the flags for reading a table need a table, given with --bench")
    names = (
        "to",
        "out_dir",
        "name",
        "run",
        "max_luts",
        "pipeline",
        "ports",
        "decimals",
        "scores",
        "bench",
        "overwrite",
    )
    job = Export(**{name: getattr(args, name) for name in names}, warn=_warn, table_options=options)
    print(*job.write(args.result), sep="\n", flush=True)
    for line in job.summary():
        print(line, file=sys.stderr)
    return 0


def _warn(notice: str) -> None:
    print(f"ddenn: warning: {notice}", file=sys.stderr)
