"""`ddenn rules`: a circuit in words."""

import argparse
import io
import sys

from ddenn.cli.predict import add_model_arguments as add_arguments
from ddenn.errors import InputError

__all__ = ["add_arguments", "run"]


def run(args: argparse.Namespace) -> int:
    from ddenn.circuits.network import Circuit
    from ddenn.exporters.circuit_rules import rules_text
    from ddenn.model import Model, read_model

    model = read_model(args.result, args.run, args.max_luts)
    if not isinstance(model, Model) or not isinstance(model.network, Circuit):
        raise InputError(f"{args.result} holds no circuit; only the results of `ddenn circuit` can be printed as rules")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as tables are read, whatever the locale
    print(rules_text(model.network, model.encoder))
    return 0
