"""Keeps the promise of --max-luts for the module that is really written, with its registers and handshake."""

from collections.abc import Callable, Sequence

from ddenn.circuits.logic import logic_of
from ddenn.circuits.network import Circuit
from ddenn.circuits.size import count_luts, has_yosys, high_estimate
from ddenn.errors import InputError
from ddenn.exporters.design import circuit_design
from ddenn.exporters.verilog import module_text
from ddenn.model import Model

_HANDSHAKE_LUTS = 2


def circuit_of(model: Model) -> Circuit:
    assert isinstance(model.network, Circuit)
    return model.network


def module_luts(model: Model, name: str, stages: int | None) -> int:
    """yosys's count or, without yosys, a size that errs high."""
    circuit = circuit_of(model)
    counted = count_luts(module_text(circuit_design(model, circuit), name, stages), f"{name}_net")
    if counted is not None:
        return counted
    if not stages and circuit.luts is not None:
        return circuit.luts
    return high_estimate(logic_of(circuit).count()) + _HANDSHAKE_LUTS


def best_that_fits(
    models: Sequence[Model], max_luts: int | None, name: str, stages: int | None, warn: Callable[[str], None]
) -> tuple[Model, int]:
    """The first of `models`, which come best first, whose module is within `max_luts`, and its LUTs."""
    what = f"with --pipeline {stages}" if stages else "as a module"
    too_large: list[int] = []
    smallest = None
    for model in models:
        plain = circuit_of(model).luts or 0
        if smallest is not None and plain >= smallest:
            continue  # no --max-luts would make `ddenn predict` take this one
        smallest, luts = plain, module_luts(model, name, stages)
        if max_luts is None or luts <= max_luts:
            if too_large:
                warn(
                    f"{what}, the best circuit within --max-luts {max_luts} has {size_in_words(too_large[0])}, so "
                    f"this is a smaller one; `ddenn predict --max-luts {plain}` gives its answers. Training with "
                    "a slightly smaller budget leaves room for the pipeline"
                )
            return model, luts
        too_large.append(luts)
    raise InputError(f"no circuit fits --max-luts {max_luts}: {what}, the smallest has {size_in_words(min(too_large))}")


def size_in_words(luts: int) -> str:
    words = f"{luts} LUT{'s' * (luts != 1)}"
    return words if has_yosys() else f"at most {words} (an estimate, since yosys is not installed)"
