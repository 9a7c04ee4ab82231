"""Picks the command, and turns failures into messages and exit codes."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

from ddenn import __version__
from ddenn.engine.cluster.launch import launch, say, verdict
from ddenn.errors import InputError
from ddenn.options import suggestion

COMMANDS = {
    "dde": "train an integer network by distributed differential evolution",
    "cpso": "train a multilayer perceptron by cooperative PSO",
    "circuit": "search for the most accurate circuit that fits a budget",
    "minimize": "find the best settings of your own program or function",
    "run": "run the grid of experiments in a job file",
    "status": "show what is done, under way and missing, and about how long is left",
    "report": "make tables and figures from result files",
    "predict": "apply a trained model to a table",
    "rules": "print a circuit as rules",
    "export": "write a trained model as C or Verilog",
    "fetch": "download a data set",
}
_DESCRIPTION = """\
Trains neural networks without gradients, minimises your own program or function, and finds small
circuits. Put `mpirun -n N` before a search to share it among N processes.

examples:
  ddenn dde monk1
  ddenn minimize amp.toml --evaluations 1000
  ddenn circuit parts.csv --target faulty --max-luts 100
  ddenn report results --html report.html"""
_METHODS = ("dde", "cpso", "circuit")
_ON_RANKS = (*_METHODS, "minimize", "run")


class _Parser(argparse.ArgumentParser):
    words: list[str]  # what a command's parser will be given, on which its help may depend

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # argparse would take a value such as -0.9,0.9 or -1e-3 for a flag.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def _print_message(self, message: str, file: Any = None) -> None:
        print(message, end="", file=file, flush=True)  # argparse would hide a failure to write

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def add_command(parser: argparse.ArgumentParser, name: str) -> None:
    """Only the command that is asked for is imported. Each method is a command, and any other has a file."""
    if name in _METHODS:
        from ddenn.cli.search_flags import add_search_flags
        from ddenn.cli.training import train

        add_search_flags(parser, name)
        parser.set_defaults(action=partial(train, name))
    else:
        module = import_module(f"ddenn.cli.{name}")
        module.add_arguments(parser)
        parser.set_defaults(action=module.run)


def _command(arguments: Sequence[str]) -> Callable[..., Any]:
    parser = _Parser(
        prog="ddenn",
        description=_DESCRIPTION,
        epilog="ddenn COMMAND --help shows a command's flags.",
        formatter_class=partial(argparse.RawDescriptionHelpFormatter, width=100),
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"ddenn {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(
            name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.", allow_abbrev=False
        )
        if name in arguments[:1]:
            command.words = list(arguments[1:])
            add_command(command, name)
    parsed, unknown = parser.parse_known_args(arguments)
    if unknown:
        command, word = commands.choices[parsed.command], unknown[0].partition("=")[0]
        if word.startswith("--"):
            command.error(f"unknown flag {word}{suggestion(word, command._option_string_actions)}")
        command.error(f"unexpected argument {unknown[0]!r}")
    return partial(parsed.action, parsed)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    code = 0
    try:
        on_ranks = arguments and arguments[0] in _ON_RANKS
        code = launch(lambda: _command(arguments), arguments) if on_ranks else _command(arguments)()
        sys.stdout.flush()
    except KeyboardInterrupt:
        code = 130
    except Exception as error:
        if not (known := verdict(error)):
            raise
        if not code:  # or else it has been told
            code, message = known
            if message:
                say(message)
    _drop_unwritable_output()
    return code


def _drop_unwritable_output() -> None:
    """Python's own flush at exit would fail again, with a traceback and another exit code."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
