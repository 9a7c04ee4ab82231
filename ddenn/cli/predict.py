"""`ddenn predict`: a CSV row of output for each row of a table, or each image of an IDX file."""

import argparse
import csv
import io
import re
import sys
from pathlib import Path

from ddenn.data.options import FILE_OPTIONS, DataOptions, names
from ddenn.options import flag, options_of, parse_options

_FORMULA_START = ("=", "+", "-", "@", "\t", "\r")
_HARMLESS = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[-+]+")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "table", type=Path, metavar="TABLE", help="CSV, TSV or xlsx; for a model of images, an IDX file or folder"
    )
    parser.add_argument("--keep", type=names, default=(), metavar="COLUMNS", help="columns to copy to the output")
    parser.add_argument("--labels", type=Path, metavar="FILE", help="the images' IDX labels, to report accuracy")
    add_file_options(parser)


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="RESULT.h5", help="the file that training wrote")
    parser.add_argument(
        "--run", type=int, metavar="K", help="the run to use (default: the lowest validation or training error)"
    )


def add_file_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how the table is written")
    for name in FILE_OPTIONS:
        group.add_argument(flag(name), metavar="X", help=options_of(DataOptions)[name].metadata["help"])


def file_options(args: argparse.Namespace) -> DataOptions:
    given = {name: value for name in FILE_OPTIONS if (value := getattr(args, name)) is not None}
    return DataOptions(**parse_options(given, DataOptions))


def run(args: argparse.Namespace) -> int:
    from ddenn.data.examples import read_examples
    from ddenn.model import load_model

    options = file_options(args)
    model = load_model(args.result, args.run)
    examples = read_examples(args.table, model.encoder, options, keep=args.keep, labels=args.labels)
    outputs = model.predict_encoded(examples.x)

    for notice in examples.notices:
        print(f"ddenn: warning: {notice}", file=sys.stderr)
    classes = model.encoder.classes
    predictions = [classes[output] if classes else f"{output:.9g}" for output in outputs.tolist()]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as tables are read, whatever the locale
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(as_text, [*examples.kept, "prediction"]))
    writer.writerows(map(as_text, row) for row in zip(*examples.kept.values(), predictions, strict=True))
    sys.stdout.flush()
    if score := examples.score(outputs):
        print(f"run {model.run}: {score}", file=sys.stderr)
    return 0


def as_text(cell: str) -> str:
    """Puts a quote before what a spreadsheet would run as a formula."""
    cell = cell.replace("\r\n", "\n").replace("\r", "\n")  # the CSV writer quotes only its own line end
    return f"'{cell}" if cell.startswith(_FORMULA_START) and not _HARMLESS.fullmatch(cell) else cell
