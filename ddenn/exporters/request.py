"""What a user asks of an export, and what each subject gives in return."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ddenn.data.options import DataOptions
from ddenn.errors import InputError
from ddenn.options import checked, choice, optional, switch, whole

MOST_STAGES = 64
EXACT_DIGITS = 15  # a float64 holds every decimal number of so many digits

_LANGUAGE_OF = {"bench": "verilog", "pipeline": "verilog", "ports": "verilog", "decimals": "c"}


@dataclass
class Request:
    """The arguments of `ddenn.export`, checked."""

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
    trained_luts: int | None = None  # the budget that training had, where that is known

    def __post_init__(self) -> None:
        self.to = checked("to", self.to, choice("c", "verilog", "csv"))
        self.max_luts = checked("max_luts", self.max_luts, optional(whole(0, 10**9)))
        self.pipeline = checked("pipeline", self.pipeline, optional(whole(0, MOST_STAGES))) or None
        self.ports = checked("ports", self.ports, optional(choice("signed", "unsigned")))
        self.decimals = checked("decimals", self.decimals, optional(whole(0, EXACT_DIGITS)))
        self.scores = checked("scores", self.scores, switch)

        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", str(self.name)):
            raise InputError(f"--name must be a letter and then up to 63 letters, digits or _, not {self.name!r}")
        for option, language in _LANGUAGE_OF.items():
            if getattr(self, option) is not None and self.to != language:
                raise InputError(f"--{option} is for --to {language}")
        if self.to == "csv" and (self.scores or self.max_luts is not None or self.name != "model"):
            raise InputError("--name, --scores and --max-luts are for --to c and --to verilog")

    def refuse_levels(self, advice: str = "") -> None:
        """Refuses the options for the levels of an integer network's inputs, on behalf of any other model."""
        for option in ("ports", "decimals"):
            if getattr(self, option) is not None:
                raise InputError(f"--{option} applies only to an integer network that was trained on a table{advice}")

    def refuse_budget(self) -> None:
        """Refuses a budget of LUTs, on behalf of a model that is no circuit."""
        if self.max_luts is not None:
            raise InputError("--max-luts chooses among circuits, and this model is a network")

    def require_rivals(self, rivals: int) -> None:
        """Refuses to give a margin unless the model has two or more classes or actions to choose from."""
        if self.scores and rivals < 2:
            raise InputError("--scores gives the winning class's margin, and this model predicts a number")

    def warn_of_fixed_margin(self, cause: str) -> None:
        if self.scores:
            self.warn(f"the margin is always 1, since {cause}")


class Exported(NamedTuple):
    """The source files of a model, and what the command says of them."""

    texts: dict[str, str]  # by file name
    facts: tuple[str, ...] = ()  # of a Verilog module, such as "12 LUTs"
    reading: str = ""  # a line that names the columns which the model reads


class Exports(Protocol):
    """What the module `exports` of each subject provides.

    `models` come best first, and the first that suits the request is exported. An option that does not apply is an
    InputError.
    """

    def c_files(self, models: list[Any], request: Request) -> Exported:
        """Gives NAME.h and NAME.c."""

    def verilog_files(self, models: list[Any], request: Request) -> Exported:
        """Gives NAME_net.v and NAME_tb.v."""
