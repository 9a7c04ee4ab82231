"""`ddenn report`: tables and figures from result files."""

import argparse
import os
import sys
from pathlib import Path

from ddenn.errors import InputError

_DOCUMENTS = {
    "html": "write the tables and figures as one self-contained page",
    "csv": "write each group's settings, figures and ranks as a row of one table",
    "latex": "write the tables as LaTeX",
    "markdown": "write the tables as Markdown",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="result files, or folders to search")
    for name, purpose in _DOCUMENTS.items():
        parser.add_argument(f"--{name}", type=Path, metavar="FILE", help=purpose)
    parser.add_argument("--figures", type=Path, metavar="DIR", help="save each figure in this folder")
    parser.add_argument("--figure-format", choices=("png", "pdf"), help="file type for --figures (default: png)")
    parser.add_argument(
        "--against",
        action="append",
        default=[],
        metavar="SETTING",
        help="plot results against this setting; may be repeated (default: each setting with 3 or more values)",
    )
    parser.add_argument("--holm", action="store_true", help="apply Holm's correction to the p-values and the ranks")
    parser.add_argument("--pairs", action="store_true", help="list every pair's test, however many groups there are")


def run(args: argparse.Namespace) -> int:
    _check_flags(args)

    from ddenn.report.comparisons import compare_groups
    from ddenn.report.groups import read_groups
    from ddenn.report.render import as_latex, as_markdown, as_text
    from ddenn.report.tables import build_tables

    warnings = []

    def warn(message: str) -> None:
        warnings.append(message)
        print(f"ddenn: warning: {message}", file=sys.stderr)

    groups = read_groups(args.paths, warn)
    comparisons = compare_groups(groups, args.holm)
    tables = build_tables(groups, comparisons, args.pairs)
    outputs: dict[Path, str | bytes] = {}
    if args.latex:
        outputs[args.latex] = as_latex(tables)
    if args.markdown:
        outputs[args.markdown] = as_markdown(tables)
    if args.csv:
        from ddenn.report.spreadsheet import as_csv

        outputs[args.csv] = as_csv(groups, comparisons)
    if args.html or args.figures:
        from ddenn.report.figures import draw_figures
        from ddenn.report.page import as_html

        kind = args.figure_format or "png"
        pictures = draw_figures(groups, ["svg"] * bool(args.html) + [kind] * bool(args.figures), args.against)
        if args.html:
            inline = [(picture.caption, picture.images["svg"]) for picture in pictures]
            outputs[args.html] = as_html(build_tables(groups, comparisons, all_pairs=True), inline, warnings)
        if args.figures:
            outputs |= {args.figures / f"{picture.name}.{kind}": picture.images[kind] for picture in pictures}

    # Files come first, so that a closed pipe on standard output does not cost them.
    for path, contents in outputs.items():
        _write(path, contents)
    encoding = sys.stdout.encoding or "utf-8"
    text = as_text(tables) if "±".encode(encoding, "ignore") else as_text(tables).replace("±", "~")
    sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
    return 0


def _check_flags(args: argparse.Namespace) -> None:
    """Finds what would fail, or do harm, before any work is done."""
    if args.figure_format and not args.figures:
        raise InputError("--figure-format needs --figures DIR")
    if args.against and not (args.figures or args.html):
        raise InputError("--against chooses figures, so it needs --figures DIR or --html FILE")
    if args.figures and os.path.exists(args.figures) and not args.figures.is_dir():
        raise InputError(f"--figures {args.figures} is a file, not a folder")
    taken = {os.path.realpath(path): "an input" for path in args.paths if os.path.isfile(path)}
    for name in _DOCUMENTS:
        if path := getattr(args, name):
            _check_output(path)
            if os.path.realpath(path) in taken:
                raise InputError(f"--{name} {path} is also {taken[os.path.realpath(path)]}; choose another file")
            taken[os.path.realpath(path)] = f"the --{name} file"


def _check_output(path: Path) -> None:
    from ddenn.report.groups import is_result_like

    if os.path.isdir(path):
        raise InputError(f"cannot write {path}: it is a folder")
    if is_result_like(path):
        raise InputError(f"will not write {path}: it is an HDF5 file or is named like one, and may hold results")


def _write(path: Path, contents: str | bytes) -> None:
    _check_output(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode(errors="backslashreplace") if isinstance(contents, str) else contents)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error}") from None
