"""The settings of the search for circuits."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ddenn.circuits.formats import input_format as _input_format
from ddenn.data.options import names
from ddenn.errors import InputError
from ddenn.optimisers.settings import EVALUATIONS, SEED
from ddenn.options import choice, number, option, optional, switch, text, whole

ROUND_SIZES = 6, 12, *(25 * 2**doublings for doublings in range(9))
_WEIGHT = number(1e-6, 1e6)


def class_weights(value: str) -> dict[str, float]:
    """From CLASS=W,... A class whose name has a comma goes in quotes with its weight."""
    entries = [entry.rpartition("=") for entry in names(value)]
    if not entries or not all(equals for _, equals, _ in entries):
        raise ValueError(value)
    return {name.strip(): _WEIGHT(weight) for name, _, weight in entries}


def _class_weight(value: Any) -> str | None:
    if isinstance(value, Mapping):
        value = ",".join('"{}={}"'.format(str(name).replace('"', '""'), weight) for name, weight in value.items())
    if str(value).lower() in ("none", "balanced"):
        return None if str(value).lower() == "none" else "balanced"
    try:
        class_weights(str(value))
    except ValueError:
        raise ValueError("balanced, or a list such as fault=10,ok=1 with weights from 1e-6 to 1e6") from None
    return str(value)


def _lut_inputs(value: Any) -> int:
    if str(value) not in ("4", "6"):
        raise ValueError("4 or 6")
    return int(value)


@dataclass(frozen=True)
class CircuitSettings:
    seed: int = option(0, SEED, "seed of every random draw")
    max_luts: int = option(1600, whole(1, 10_000), "most look-up tables (LUTs) of any circuit")
    input_bits: int | None = option(
        None,
        optional(whole(1, 32)),
        "the inputs are whole numbers of this many bits, and reach the circuit as they are; none fits each column",
    )
    class_weight: str | None = option(
        None, _class_weight, "what an error costs for each class: balanced, or CLASS=W,... with 1 for the others"
    )
    false_alarms: float | None = option(
        None,
        optional(number(0, 0.99)),
        "for two classes: seek the best recall while at most this share of the other class's rows raise an alarm",
    )
    positive: str | None = option(None, text, "the class that --false-alarms is to find; the rarer one if not given")
    form: str = option(
        "both",
        choice("both", "list", "votes", "lookups"),
        "how rules name the class: list (first match), votes, or lookups (votes of whole LUTs); both chooses",
    )
    pairs: bool = option(True, switch, "allow tests of the sum or difference of two columns")
    choose_on: float = option(
        0.2, number(0.01, 0.9), "share of the training rows that is set aside to choose among circuits"
    )
    refit: bool = option(True, switch, "after the choice, go on training each circuit on all training rows")
    effort: float = option(1.0, number(0.001, 1000), "multiplies the number of evaluations")
    evaluations: int | None = option(None, EVALUATIONS, "most evaluations of a run; each draws one factor anew")
    iterations: int = option(50, whole(4, 10**5), "steps in which the temperature falls; islands migrate after each")
    islands: int = option(2, whole(1, 64), "islands for each size of circuit, whatever the number of ranks")
    lut_inputs: int = option(
        4, _lut_inputs, "inputs of one LUT: 4, as in an iCE40, or 6, as in AMD's and Intel's parts"
    )
    max_inputs: int | None = option(None, optional(whole(1, 10**6)), "most columns that any circuit reads")
    input_format: str | None = option(
        None,
        _input_format,
        "each column's field on the bus, as COLUMN=TYPE[:SCALE[:OFFSET]],... such as ax=s12,heat=u10:0.25:-40",
    )
    tree: bool = option(True, switch, "also grow decision trees of the same sizes, for comparison")

    def __post_init__(self) -> None:
        if self.false_alarms is not None and self.class_weight:
            raise InputError("--false-alarms finds the classes' weights itself, so leave out --class-weight")
        if self.false_alarms is None and self.positive is not None:
            raise InputError("--positive names the class for --false-alarms, so give that too")
        if self.form == "lookups" and not self.allows_lookups:
            raise InputError("--form lookups needs --lut-inputs 6, and allows neither --max-inputs nor --false-alarms")

    @property
    def allows_lookups(self) -> bool:
        return self.lut_inputs == 6 and self.max_inputs is None and self.false_alarms is None

    def length_matters(self) -> str | None:
        """Why a longer run would not begin as this one does."""
        return "the temperature falls over the run"

    @property
    def sizes(self) -> tuple[int, ...]:
        """The budgets of the front, in LUTs. One may lie just below `max_luts`, to leave room for a pipeline."""
        spare = {self.max_luts - 4 - self.max_luts // 50} if 25 < self.max_luts <= 800 else set()
        return tuple(sorted({size for size in ROUND_SIZES if size < self.max_luts} | spare | {self.max_luts}))

    @property
    def parts(self) -> int:
        return self.islands * len(self.sizes)
