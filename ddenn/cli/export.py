"""`ddenn export`: writes a model's source files, or a search's tables, and prints their paths."""

import argparse
import sys
from dataclasses import fields
from pathlib import Path

from ddenn.cli.predict import add_file_options, add_model_arguments, file_options
from ddenn.data.options import DataOptions
from ddenn.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "--to",
        required=True,
        type=str.lower,
        choices=["c", "verilog", "csv"],
        help="the language of a model; or csv, for the evaluations and the best point of a search",
    )
    parser.add_argument("--out-dir", required=True, type=Path, metavar="DIR", help="the folder to write to")
    parser.add_argument("--name", default="model", help="prefix of files, functions and modules (default: model)")
    parser.add_argument(
        "--overwrite", action="store_true", help="also replace files that ddenn did not write or that were edited"
    )
    parser.add_argument(
        "--pipeline", metavar="STAGES", help="Verilog: this many register stages, with AXI-Stream ports (default: 0)"
    )
    parser.add_argument(
        "--ports",
        metavar="signed|unsigned",
        help="Verilog of an integer network: levels in two's complement (default), or from 0, to save a bit",
    )
    parser.add_argument("--scores", action="store_true", help="also give the winner's margin over the next best")
    parser.add_argument("--bench", type=Path, metavar="TABLE", help="Verilog: rows or images for the test bench")
    parser.add_argument(
        "--decimals",
        metavar="D",
        help="C of an integer network: a raw integer is a value times 10^D (default: each column's decimals)",
    )
    add_file_options(parser)


def run(args: argparse.Namespace) -> int:
    from ddenn.exporters.request import Request
    from ddenn.exporters.writing import summary_of, write_export

    options = file_options(args)
    if not args.bench and options != DataOptions():
        raise InputError("the flags for reading a table need a table, given with --bench")

    flags = {entry.name: getattr(args, entry.name) for entry in fields(Request) if entry.name in args}
    request = Request(**flags, warn=_warn, table_options=options)
    exported = write_export(args.result, request)

    print(*(request.out_dir / name for name in exported.texts), sep="\n", flush=True)
    for line in summary_of(exported, request):
        print(line, file=sys.stderr)
    return 0


def _warn(notice: str) -> None:
    print(f"ddenn: warning: {notice}", file=sys.stderr)
