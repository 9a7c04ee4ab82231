"""`ddenn rules`: a circuit in words."""

import argparse
import io
import sys

from ddenn.cli.predict import add_model_arguments as add_arguments
from ddenn.errors import InputError
from ddenn.subjects import module_of

__all__ = ["add_arguments", "run"]


def run(args: argparse.Namespace) -> int:
    from ddenn.model import read_model, subject_of_model

    model = read_model(args.result, args.run, args.max_luts)
    if subject_of_model(model) != "circuits":
        raise InputError(f"{args.result} holds no circuit; only the results of `ddenn circuit` can be printed as rules")

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as tables are read, whatever the locale
    print(module_of("circuits", "rules").rules_text(model.network, model.encoder))
    return 0
