"""`ddenn report`: tables and figures from result files."""

import argparse
import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ddenn.errors import InputError
from ddenn.files import write_together
from ddenn.options import checked, flag, number, word_or

if TYPE_CHECKING:
    from ddenn.report.figures import Picture
    from ddenn.report.groups import Group, Warn

_DOCUMENTS = {
    "html": "write the tables and figures as one self-contained page",
    "csv": "write each group's settings, figures and ranks as a row of one table",
    "latex": "write the tables as LaTeX, with booktabs' rules",
    "markdown": "write the tables as Markdown",
}
_WIDTHS = {"column": 3.3, "page": 7.0}  # in inches
_X_AXES = {"iterations": "iteration", "evaluations": "evaluations"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="result files, or folders to search")
    add = parser.add_argument_group("outputs").add_argument
    for name, purpose in _DOCUMENTS.items():
        add(f"--{name}", type=Path, metavar="FILE", help=purpose)
    add("--figures", type=Path, metavar="DIR", help="save each figure in this folder")

    add = parser.add_argument_group(
        "groups", 'GROUPS is words of a label or any settings, such as "monk1 phi=0.5", or the path of a result file.'
    ).add_argument
    add("--only", action="append", default=[], metavar="GROUPS", help="keep only these groups; may be repeated")
    add("--without", action="append", default=[], metavar="GROUPS", help="leave these groups out; may be repeated")
    add(
        "--name",
        action="append",
        default=[],
        nargs=2,
        metavar=("GROUPS", "NAME"),
        help="show NAME in place of these words of the labels; may be repeated",
    )
    add("--order", action="extend", default=[], nargs="+", metavar="GROUPS", help="put these first, in this order")
    add("--pool-seeds", action="store_true", help="join groups that differ only in their seed, and so in their split")

    add = parser.add_argument_group("tables").add_argument
    add("--baseline", metavar="GROUPS", help="count wins, ties and losses against this group on each problem")
    add("--holm", action="store_true", help="apply Holm's correction to the p-values and the ranks")
    add("--unpaired", action="store_true", help="test groups with one seed as independent, as the 2014 paper does")
    add("--pairs", action="store_true", help="list every pair's test, however many groups there are")
    add("--confusion", action="store_true", help="give every confusion matrix, however many groups there are")

    add = parser.add_argument_group("figures").add_argument
    add(
        "--figure",
        action="append",
        default=[],
        metavar="NAME",
        help="draw only this figure, such as dde-convergence or '*-against-*'; may be repeated (default: all)",
    )
    add("--figure-format", choices=("png", "pdf", "svg"), help="file type for --figures (default: png)")
    add(
        "--figure-width",
        metavar="WIDTH",
        help="width for --figures: column (3.3 inches; the default), page (7 inches), or a number of inches",
    )
    add(
        "--x-axis",
        choices=_X_AXES,
        help="what curves run along (default: evaluations for an objective, and otherwise iterations)",
    )
    add(
        "--against",
        action="append",
        default=[],
        metavar="SETTING",
        help="plot results against this setting, or against several with commas between them; may be repeated "
        "(default: each setting with 3 or more values)",
    )
    add("--all-figures", action="store_true", help="draw every page of each figure, also for over 100 groups")


def run(args: argparse.Namespace) -> int:
    _check_flags(args)
    width = checked("figure_width", args.figure_width or "column", word_or(_WIDTHS, number(2.5, 20)))

    from ddenn.report.comparisons import Testing, compare_groups
    from ddenn.report.guard import Guard
    from ddenn.report.reading import read_groups
    from ddenn.report.render import as_latex, as_markdown, as_text
    from ddenn.report.tables import build_tables

    warn = _Warnings()
    groups = read_groups(args.paths, warn)
    guard = Guard(args.paths, groups)
    for name, path in _documents(args).items():
        guard.check(path, f"--{name}")

    groups = _arranged(groups, args, warn)
    comparisons = compare_groups(groups, Testing(args.holm, args.pairs, args.unpaired))
    build = partial(build_tables, groups, comparisons, warn, baseline=args.baseline, all_matrices=args.confusion)
    tables = build()

    outputs: dict[Path, str | bytes] = {}
    if args.figures:
        kind = args.figure_format or "png"
        for picture in _pictures(groups, kind, width, args, warn):
            path = args.figures / f"{picture.name}.{kind}"
            guard.check(path, "--figures")
            outputs[path] = picture.image
    if args.html:
        from ddenn.report.page import as_html

        pictures = _pictures(groups, "svg", _WIDTHS["page"], args, warn)
        outputs[args.html] = as_html(build(full=True), pictures, warn.messages)
    if args.latex:
        outputs[args.latex] = as_latex(tables)
    if args.markdown:
        outputs[args.markdown] = as_markdown(tables)
    if args.csv:
        from ddenn.report.spreadsheet import as_csv

        outputs[args.csv] = as_csv(groups, comparisons)

    _write(outputs)  # first, so that a closed pipe on standard output does not cost the files
    _show(as_text(tables))
    return 0


class _Warnings:
    """Prints each warning once, and keeps it for the page."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def __call__(self, message: str) -> None:
        if message not in self.messages:
            self.messages.append(message)
            print(f"ddenn: warning: {message}", file=sys.stderr)


def _documents(args: argparse.Namespace) -> dict[str, Path]:
    return {name: getattr(args, name) for name in _DOCUMENTS if getattr(args, name)}


def _pictures(
    groups: "list[Group]", kind: str, width: float, args: argparse.Namespace, warn: "Warn"
) -> "list[Picture]":
    from ddenn.report.figures import Drawing, draw_figures

    drawing = Drawing(_X_AXES.get(args.x_axis), args.against, args.all_figures, args.figure)
    return draw_figures(groups, kind, width, drawing, warn)


def _show(text: str) -> None:
    """Prints in whatever encoding the terminal has."""
    encoding = sys.stdout.encoding or "utf-8"
    if not "±".encode(encoding, "ignore"):
        text = text.replace("±", "~")
    sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))


def _arranged(groups: "list[Group]", args: argparse.Namespace, warn: "Warn") -> "list[Group]":
    from ddenn.report.groups import by_family
    from ddenn.report.pooling import pool_seeds
    from ddenn.report.selection import filtered, ordered, rename

    if args.only or args.without:
        groups = filtered(groups, args.only, args.without)
    for peers in by_family(groups):
        peers[0].family.add_columns(peers, warn)
    if args.pool_seeds:
        groups = pool_seeds(groups, warn)
    rename(groups, args.name)
    return ordered(groups, args.order)


def _check_flags(args: argparse.Namespace) -> None:
    """Finds what would fail before any work is done."""
    for name in ("figure_format", "figure_width"):
        if getattr(args, name) and not args.figures:
            raise InputError(f"{flag(name)} needs --figures DIR")
    for name in ("figure", "against", "x_axis", "all_figures"):
        if getattr(args, name) and not (args.figures or args.html):
            raise InputError(f"{flag(name)} chooses figures, so it needs --figures DIR or --html FILE")
    if args.figures and os.path.exists(args.figures) and not args.figures.is_dir():
        raise InputError(f"--figures {args.figures} is a file, not a folder")

    taken: dict[str, str] = {}
    for name, path in _documents(args).items():
        other = taken.setdefault(os.path.realpath(path), name)
        if other != name:
            raise InputError(f"--{name} {path} is also the --{other} file; choose another file")


def _write(outputs: dict[Path, str | bytes]) -> None:
    files = {}
    for path, contents in outputs.items():
        encoded = contents.encode(errors="backslashreplace") if isinstance(contents, str) else contents
        if os.path.exists(path) and not path.is_file():  # a pipe, such as /dev/stdout, cannot be replaced whole
            try:
                path.write_bytes(encoded)
            except OSError as error:
                raise InputError(f"cannot write {path}: {error.strerror}") from None
        else:
            files[path] = encoded
    write_together(files, "an output of the report")
