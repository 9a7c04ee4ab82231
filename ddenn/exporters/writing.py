"""From a model, a result file or a fitted estimator to source files in a folder."""

import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from ddenn.data.examples import files_of
from ddenn.errors import InputError
from ddenn.exporters.comments import counted
from ddenn.exporters.flash import flash_in_words
from ddenn.exporters.replacing import write_sources
from ddenn.exporters.request import Exported, Exports, Request
from ddenn.exporters.sources import candidates, is_path
from ddenn.model import subject_of_model
from ddenn.options import as_keywords, in_keywords
from ddenn.subjects import module_of


@in_keywords
def export(
    model: Any,
    to: str,
    out_dir: str | PathLike[str],
    *,
    name: str = "model",
    run: int | None = None,
    max_luts: int | None = None,
    pipeline: int | None = None,
    ports: str | None = None,
    decimals: int | None = None,
    scores: bool = False,
    bench: Any = None,
    overwrite: bool = False,
) -> list[Path]:
    """Writes a model as C or Verilog source files that answer as the model does.

    Parameters
    ----------
    model : model, fitted estimator or path
        What `ddenn.load_model` gave, one of ddenn's fitted classifiers, or the path of a result file.
    to : {"c", "verilog", "csv"}
        The language. Verilog needs a circuit, or an integer network of threshold units. With "csv", `model` is the
        result file of a problem of your own, and the files are ``evaluations.csv`` and ``best.json``.
    out_dir : str or path
        The folder to write to. It is made if it is not there.
    name : str
        The prefix of files, functions and modules.
    run : int, optional
        The run to take from a result file. By default it is the one that `ddenn.load_model` takes.
    max_luts : int, optional
        Take the circuit that validated best among those of at most this many look-up tables, pipeline included.
    pipeline : int, optional
        Give the Verilog module this many register stages, and AXI-Stream ports.
    ports : {"signed", "unsigned"}, optional
        How an integer network's levels go on the Verilog bus: in two's complement, which is the default, or from 0.
    decimals : int, optional
        For an integer network in C: a raw integer is a value times ten to this power. By default each column keeps
        the decimals that it had in training.
    scores : bool
        Also give the winner's margin: how far its score leads the next best. A small margin marks a doubtful row.
    bench : path or array, optional
        A table, a file of images, or rows as the estimator's `predict` takes them, for the Verilog test bench.
    overwrite : bool
        Also replace files that ddenn did not write, and keep no copy of an export that was edited.

    Returns
    -------
    list of Path
        The files. If anything fails, none of them is written or changed.

    Examples
    --------
    >>> X, y = [[0], [1]] * 9, ["a", "b"] * 9
    >>> classifier = ddenn.CircuitClassifier(max_luts=10).fit(X, y)
    >>> [path.name for path in ddenn.export(classifier, "verilog", "rtl", pipeline=2, bench=X)]
    ['model_net.v', 'model_tb.v']
    """
    notices: list[str] = []
    options = name, run, max_luts, pipeline, ports, decimals, scores, bench, overwrite
    request = Request(to, Path(out_dir), *options, warn=notices.append)
    exported = write_export(model, request)

    for notice in notices:
        warnings.warn(as_keywords(notice), stacklevel=3)
    return [request.out_dir / name for name in exported.texts]


def write_export(source: Any, request: Request) -> Exported:
    """Has the model's subject make the source files, and writes all of them or none."""
    if request.to == "csv":
        if not is_path(source):
            raise InputError("--to csv needs the path of a result file, since only that holds the evaluations")
        return module_of("functions", "spreadsheets").write_spreadsheets(Path(source), request)

    models, trained_luts = candidates(source, request.run, request.max_luts)
    subject: Exports = module_of(str(subject_of_model(models[0])), "exports")
    make_files = subject.c_files if request.to == "c" else subject.verilog_files
    exported = make_files(models, replace(request, trained_luts=trained_luts))

    inputs = [Path(source)] if is_path(source) else []
    if is_path(request.bench):
        inputs += files_of(Path(request.bench))

    write_sources(exported.texts, request, inputs)
    return exported


def summary_of(exported: Exported, request: Request) -> list[str]:
    """Says how large the export is, and which columns it reads."""
    facts = list(exported.facts)
    if request.pipeline:
        facts.append(f"a latency of {counted(request.pipeline, 'clock')}")

    lines = []
    if request.to == "c":
        lines.append(f"{request.name}.c {flash_in_words(exported.texts, request.name)}")
    if facts:
        lines.append(f"{request.name}_net has {' and '.join(facts)}")
    if exported.reading:
        lines.append(exported.reading)
    return lines
