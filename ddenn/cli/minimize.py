"""`ddenn minimize`: a program in a TOML file, or a `Problem` in Python."""

import argparse

from ddenn.cli.search_flags import METHODS_OF_MINIMIZE, add_search_flags
from ddenn.cli.training import train
from ddenn.engine.cluster.ranks import Cluster
from ddenn.engine.request import is_program_file
from ddenn.errors import InputError
from ddenn.options import checked, choice
from ddenn.user_code import is_reference


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_search_flags(parser, "minimize")


def run(arguments: argparse.Namespace, cluster: Cluster) -> None:
    if not (is_program_file(arguments.problem) or is_reference(arguments.problem)):
        raise InputError(f"the problem must be FILE.toml, FILE.py:NAME or MODULE:NAME, not {arguments.problem!r}")

    method = arguments.method
    if method is not None and not is_reference(method):
        method = checked("method", method, choice(*METHODS_OF_MINIMIZE))
    train(method, arguments, cluster)
