"""`ddenn minimize`: a program in a TOML file, or a `Problem` in Python."""

import argparse

from ddenn.cli.training import add_training_flags, train
from ddenn.engine.cluster.ranks import Cluster
from ddenn.engine.config import is_program_file
from ddenn.errors import InputError
from ddenn.methods import OWN
from ddenn.options import checked, choice
from ddenn.user_code import is_reference


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_training_flags(parser, "minimize")


def run(arguments: argparse.Namespace, cluster: Cluster) -> None:
    if not (is_program_file(arguments.problem) or is_reference(arguments.problem)):
        raise InputError(f"the problem must be FILE.toml, FILE.py:NAME or MODULE:NAME, not {arguments.problem!r}")
    if is_reference(arguments.method):
        arguments.optimiser, arguments.method = arguments.method, OWN
    else:
        arguments.method = checked("method", arguments.method, choice("dde", "cpso"))
    train(arguments.method, arguments, cluster)
