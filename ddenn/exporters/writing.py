"""From a model, a result file or a fitted estimator to source files in a folder."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from ddenn.circuits.network import Circuit
from ddenn.data.examples import files_of
from ddenn.data.options import DataOptions
from ddenn.data.tables import listed
from ddenn.errors import InputError
from ddenn.exporters.bench import bench_text
from ddenn.exporters.bus import PORTS, input_fields
from ddenn.exporters.c import c_files
from ddenn.exporters.comments import SIGNATURE, names_read, share_read
from ddenn.exporters.cuts import EXACT_DIGITS
from ddenn.exporters.design import action_design, threshold_design
from ddenn.exporters.pipeline import MOST_STAGES
from ddenn.exporters.sizes import best_that_fits, circuit_of, flash_in_words, luts_in_words
from ddenn.exporters.sources import bench_rows, candidates, is_path
from ddenn.exporters.verilog import module_text
from ddenn.files import refuse_to_replace, write_together
from ddenn.model import Model
from ddenn.networks.dense import Dense, DenseModel
from ddenn.networks.mlp.network import MLP
from ddenn.networks.threshold.network import ThresholdNetwork
from ddenn.options import as_keywords, checked, choice, in_keywords, optional, switch, whole

_LANGUAGE_OF = {"bench": "verilog", "pipeline": "verilog", "ports": "verilog", "decimals": "c"}
_MOST_NAMES_SHOWN = 20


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
    to : {"c", "verilog"}
        The language. Verilog needs a circuit, or an integer network of threshold units.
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
        Also replace files that ddenn did not write.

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
    choices = name, run, max_luts, pipeline, ports, decimals, scores, bench, overwrite
    paths = Export(to, Path(out_dir), *choices, notices.append).write(model)
    for notice in notices:
        warnings.warn(as_keywords(notice), stacklevel=3)
    return paths


@dataclass
class Export:
    """The arguments of `export`, checked."""

    to: str
    out_dir: Path
    name: str
    run: int | None
    max_luts: int | None
    pipeline: int | None
    ports: str | None
    decimals: int | None
    scores: bool
    bench: Any
    overwrite: bool
    warn: Callable[[str], None]
    table_options: DataOptions = field(default_factory=DataOptions)
    _facts: list[str] = field(default_factory=list)  # the module's size and latency in words

    def __post_init__(self) -> None:
        self.to = checked("to", self.to, choice("c", "verilog"))
        self.max_luts = checked("max_luts", self.max_luts, optional(whole(0, 10**9)))
        self.pipeline = checked("pipeline", self.pipeline, optional(whole(0, MOST_STAGES))) or None
        self.ports = checked("ports", self.ports, optional(choice(*PORTS)))
        self.decimals = checked("decimals", self.decimals, optional(whole(0, EXACT_DIGITS)))
        self.scores = checked("scores", self.scores, switch)
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", str(self.name)):
            raise InputError(f"--name must be a letter and then up to 63 letters, digits or _, not {self.name!r}")
        for option, language in _LANGUAGE_OF.items():
            if getattr(self, option) is not None and self.to != language:
                raise InputError(f"--{option} is for --to {language}")

    def write(self, source: Any) -> list[Path]:
        models, trained_within = candidates(source, self.run, self.max_luts)
        network = models[0].network
        if not isinstance(network, ThresholdNetwork) and (self.ports or self.decimals is not None):
            given = "--ports" if self.ports else "--decimals"
            instead = "; a circuit's formats are set in training, with --input-format" * isinstance(network, Circuit)
            raise InputError(f"{given} applies only to a network that `ddenn dde` trained on a table{instead}")
        if self.scores:
            _require_rivals(models[0])
        if self.to == "c":
            self._model, self._texts = models[0], c_files(models[0], self.name, self.decimals, self.scores)
        else:
            self._model, self._texts = self._verilog(models, trained_within)
        if self.scores and (cause := _why_margin_is_one(self._model.network)):
            self.warn(f"the margin is always 1, since {cause}")
        files = {self.out_dir / name: text for name, text in self._texts.items()}
        inputs = [Path(source)] if is_path(source) else []
        inputs += files_of(Path(self.bench)) if is_path(self.bench) else []
        for path in files:
            refuse_to_replace(path, inputs, "--out-dir or --name")
            if not self.overwrite and _is_foreign(path):
                raise InputError(f"{path} exists and ddenn did not write it; give another --name, or --overwrite")
        write_together(files)
        return list(files)

    def summary(self) -> list[str]:
        """After `write`: the size of what was written, and the columns that it reads."""
        if self.to == "c":
            lines = [f"{self.name}.c {flash_in_words(self._texts, self.name)}"]
        else:
            lines = [f"{self.name}_net has {' and '.join(self._facts)}"] * bool(self._facts)
        if isinstance(self._model, Model):
            read = names_read(self._model)
            names = f": {listed(read, _MOST_NAMES_SHOWN)}" if read and not self._model.encoder.image else ""
            lines.append(f"the model reads {share_read(self._model, read)}{names}")
        return lines

    def _verilog(self, models: list[Any], trained_within: int | None) -> tuple[Any, dict[str, str]]:
        """The model that was chosen, and the text of its files."""
        model, name, stages = models[0], self.name, self.pipeline
        _require_logic(model.network)
        rows = None if self.bench is None else bench_rows(self.bench, model, self.table_options, self.warn)
        if isinstance(model.network, Circuit):
            model, design, luts = best_that_fits(models, self.max_luts, name, stages, self.scores, self.warn)
            self._facts.append(size := luts_in_words(circuit_of(model), luts))
            if self.max_luts is None and trained_within is not None and luts > trained_within:
                self.warn(
                    f"this module has {size}, which is more than the budget of {trained_within} that it was trained "
                    f"for; with --max-luts {trained_within}, the export takes the best circuit that fits"
                )
        elif isinstance(model, DenseModel):
            design = action_design(model, self.scores)
        else:
            design = threshold_design(model, model.network, self.ports or "signed", self.scores)
            narrow = sum(field.bits for field in input_fields(model.encoder, "unsigned"))
            if narrow < design.width:
                self._facts.append(f"{design.width} input bits ({narrow} with --ports unsigned)")
        if stages:
            self._facts.append(f"a latency of {stages} clock{'s' * (stages > 1)}")
        return model, {
            f"{name}_net.v": module_text(design, name, stages),
            f"{name}_tb.v": bench_text(design, name, stages, rows),
        }


def _require_rivals(model: Model | DenseModel) -> None:
    if (model.network.outputs if isinstance(model, DenseModel) else len(model.encoder.classes)) < 2:
        raise InputError("--scores gives the winning class's margin, and this model predicts a number")


def _why_margin_is_one(network: Any) -> str | None:
    if isinstance(network, Circuit) and not network.voting:
        return "this circuit is a list, in which the first rule that holds decides; train with --form votes"
    if isinstance(network, ThresholdNetwork) and network.classes == 2:
        return "it counts votes, and an integer network for two classes has only one output to vote"
    return None


def _require_logic(network: Any) -> None:
    if isinstance(network, MLP) or (isinstance(network, Dense) and not network.integer):
        raise InputError("Verilog needs a circuit or an integer network, so export these real weights as C (--to c)")
    if isinstance(network, Dense) and (network.outputs < 2 or (network.hidden and network.activation != "threshold")):
        raise InputError(
            "Verilog needs threshold units and two or more actions to choose from, so export this network as C (--to c)"
        )


def _is_foreign(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(SIGNATURE)) != SIGNATURE.encode()
    except OSError as error:
        raise InputError(f"cannot write {path} (--out-dir): {error.strerror}") from None
