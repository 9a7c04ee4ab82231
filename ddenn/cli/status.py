"""`ddenn status`: how far each experiment has come. It only reads, so it is safe beside a running job."""

import argparse
from pathlib import Path

from ddenn.cli.console import Console
from ddenn.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="result files, or folders that hold them")
    parser.epilog = "A job's cell shows once it has a file. `ddenn run JOB.toml --dry-run` lists all cells."


def run(arguments: argparse.Namespace) -> int:
    for path in arguments.paths:
        if path.suffix.lower() == ".toml":
            raise InputError(f"{path} is a job file; give its results' folder, or use ddenn run {path} --dry-run")

    from ddenn.report.standing import status_lines

    print(*status_lines(arguments.paths, Console(quiet=True).warn), sep="\n")
    return 0
