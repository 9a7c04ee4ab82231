"""`ddenn predict`: a CSV row of output for each row of a table, or each image of an IDX file."""

import argparse
import csv
import io
import math
import sys
from pathlib import Path

from ddenn.data.options import FILE_OPTIONS, DataOptions, names
from ddenn.errors import InputError
from ddenn.files import spreadsheet_text
from ddenn.options import flag, options_of, parse_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "table", type=Path, metavar="TABLE", help="CSV, TSV, xlsx or ARFF; for a model of images, an IDX file or folder"
    )
    parser.add_argument("--keep", type=names, default=(), metavar="COLUMNS", help="columns to copy to the output")
    parser.add_argument("--labels", type=Path, metavar="FILE", help="the images' IDX labels, to report accuracy")
    parser.add_argument("--activation", metavar="FILE.py:FUNCTION", help="your own activation, if training had one")
    parser.add_argument("--scores", action="store_true", help="add each class's score; higher is likelier")
    add_file_options(parser)


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="RESULT.h5", help="the file that training wrote")
    parser.add_argument(
        "--run", type=int, metavar="K", help="the run to use (default: the lowest validation or training error)"
    )
    parser.add_argument("--max-luts", type=int, metavar="N", help="use the best circuit of at most N look-up tables")


def add_file_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how the table is written")
    for name in FILE_OPTIONS:
        group.add_argument(flag(name), metavar="X", help=options_of(DataOptions)[name].metadata["help"])


def file_options(args: argparse.Namespace) -> DataOptions:
    given = {name: value for name in FILE_OPTIONS if (value := getattr(args, name)) is not None}
    return DataOptions(**parse_options(given, DataOptions))


def _digits(low: float, high: float) -> int:
    """Enough to tell apart a million predictions within the training range, however far that lies from zero."""
    return min(17, max(9, 6 + math.ceil(math.log10(max(-low, high) / (high - low)))))


def run(args: argparse.Namespace) -> int:
    from ddenn.data.examples import read_examples
    from ddenn.data.tables import column_key
    from ddenn.model import Model, read_model

    options = file_options(args)
    model = read_model(args.result, args.run, args.max_luts, args.activation)
    if not isinstance(model, Model):
        raise InputError(f"{args.result} holds a network trained on a score; call ddenn.load_model(path)(inputs)")
    examples = read_examples(args.table, model.encoder, options, keep=args.keep, labels=args.labels)
    outputs = model.predict_encoded(examples.x)
    classes = model.encoder.classes
    digits = 0 if classes else _digits(*model.encoder.target_range)
    columns = {"prediction": [classes[output] if classes else f"{output:.{digits}g}" for output in outputs.tolist()]}
    if args.scores:
        scores = model.scores_encoded(examples.x).T.tolist()
        columns |= {f"score_{label}": list(map(repr, column)) for label, column in zip(classes, scores, strict=True)}
    if taken := [name for name in examples.kept if column_key(name) in map(column_key, columns)]:
        raise InputError(f"--keep cannot copy a column named {taken[0]!r}, since the output has its own")
    columns = examples.kept | columns

    for notice in examples.notices:
        print(f"ddenn: warning: {notice}", file=sys.stderr)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as tables are read, whatever the locale
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(spreadsheet_text, columns))
    writer.writerows(map(spreadsheet_text, row) for row in zip(*columns.values(), strict=True))
    sys.stdout.flush()
    if score := examples.score(outputs):
        print(f"run {model.run}: {score}", file=sys.stderr)
    return 0
