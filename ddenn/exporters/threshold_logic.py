"""Layers of threshold units as logic with no multiplier.

Every term of a sum is unsigned: a level's number shifted left, with its bits inverted where the weight is negative.
What this leaves over is constant, and joins the bias. So no adder has to extend a sign.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ddenn.exporters.bus import Field, offsets, signed_bits
from ddenn.exporters.tournament import first_largest, lut_depth, widened
from ddenn.exporters.wires import Wire

_ADDER_DELAY = 2


def largest_sum_wires(layers: list[np.ndarray], fields: list[Field], with_margin: bool) -> list[Wire]:
    """Gives the logic from the bus `x` to `label`, the number of the first of the largest sums in the last layer."""
    wires, fields = hidden_wires(layers[:-1], fields)

    # Raising all the sums alike keeps their order, and lets them be compared without signs.
    least = min(unit[-1] + sum(field.shares(unit).min() for field in fields) for unit in layers[-1])
    raised = [np.append(unit[:-1], unit[-1] - least) for unit in layers[-1]]
    sums = [Sum(f"sum{place}", fields, unit, "value") for place, unit in enumerate(raised)]

    wires += [wire for total in sums for wire in total.wires]
    return [*wires, *first_largest([total.wires[-1] for total in sums], with_margin)]


def hidden_wires(layers: list[np.ndarray], fields: list[Field]) -> tuple[list[Wire], list[Field]]:
    """Gives the logic from the bus `x` through any hidden `layers`, and the fields that the next layer reads."""
    wires = _input_wires(fields)

    for depth, layer in enumerate(layers):
        for place, unit in enumerate(layer):
            total = Sum(f"hidden{depth}_{place}", fields, unit, "positive")
            wires += [*total.wires, Wire(f"off{depth}_{place}", 1, total.sign, delay=0)]

        # A hidden unit is like a column with one category: the value 0 stands for +1, and 1 for -1.
        fields = [Field(f"off{depth}_{place}", place, 1, range(2)) for place in range(len(layer))]

    return wires, fields


def balanced_tree(terms: Sequence[str], operator: str) -> str:
    """Joins terms so that the depth of the logic grows with the logarithm of their number."""
    if len(terms) == 1:
        return terms[0]

    middle = (len(terms) + 1) // 2
    return f"({balanced_tree(terms[:middle], operator)} {operator} {balanced_tree(terms[middle:], operator)})"


def _codes(field: Field) -> tuple[int, int]:
    """Gives the width of the field's wire, and the number on that wire when the field has its first value."""
    if field.values.start >= 0:
        return field.bits, 0

    bits = field.bits - (field.values.step == 2)  # if all levels are odd, the lowest bit says nothing
    return bits, field.values.start // field.values.step + 2 ** (bits - 1)


def _input_wires(fields: list[Field]) -> list[Wire]:
    """Takes each field from the bus. Inverting the sign bit makes a signed level unsigned."""
    wires = []
    for field, end in zip(fields, offsets([field.bits for field in fields])[1:], strict=True):
        bits = _codes(field)[0]
        flip = f" ^ {bits}'d{2 ** (bits - 1)}" if field.values.start < 0 else ""
        wires.append(Wire(field.wire, bits, f"x[{end - 1}:{end - bits}]{flip}", delay=0))
    return wires


def _powers(weight: int) -> Iterator[tuple[int, int]]:
    """Yields signs and shifts whose powers of two add up to `weight`: the non-adjacent form, which has the fewest."""
    shift = 0
    while weight:
        if weight % 2:
            sign = weight // 3 if abs(weight) == 3 else 2 - weight % 4  # 2 + 1 is narrower than 4 - 1
            weight -= sign
            yield sign, shift
        weight //= 2
        shift += 1


@dataclass(frozen=True, order=True)
class _Term:
    largest: int
    expression: str  # as wide as the sum


class Sum:
    """The wires of a unit's sum, of which the last keeps only what is needed.

    That is the sum's "value"; or its "sign", which includes being zero; or whether it is "positive", in which case
    the sign bit is clear.
    """

    def __init__(
        self, name: str, fields: list[Field], unit: np.ndarray, need: Literal["value", "sign", "positive"]
    ) -> None:
        self.name = name
        self.wires: list[Wire] = []

        # The sum is `first` where every field has its first value, and each field adds a step from there.
        shares = [field.shares(unit) for field in fields]
        first = int(unit[-1]) + sum(int(share[0]) for share in shares) - (need == "positive")
        steps = [share - share[0] for share in shares]

        # A factor that all the steps share changes no sign. If the constant lacks it, the sum is never zero.
        common = math.gcd(*(int(np.gcd.reduce(step)) for step in steps))
        factor = common if common and need != "value" else 1
        steps = [step // factor for step in steps]
        self.constant = first // factor

        low = self.constant + sum(int(step.min()) for step in steps)
        high = self.constant + sum(int(step.max()) for step in steps)
        self.bits = signed_bits(low, high)
        self.may_be_zero = need == "sign" and first % factor == 0 and low <= 0 <= high
        self.sign = f"{name}[{self.bits - 1}]"

        terms: list[_Term] = []
        for field, step in zip(fields, steps, strict=True):
            if step.any():
                terms += self._shifts(field, int(step[1])) if field.levels else [self._look_up(field, step)]
        self._add_up(terms)

    def _shifts(self, field: Field, step: int) -> Iterator[_Term]:
        """Yields shifted copies of a level's wire, which together add `step` for each level."""
        bits, first_code = _codes(field)
        self.constant -= step * first_code

        for sign, shift in _powers(step):
            largest = (2**bits - 1) << shift
            if sign < 0:
                self.constant -= largest

            kept = min(bits, self.bits - shift)  # higher bits cancel out, since the whole sum fits
            if kept <= 0:
                continue

            code = f"{field.wire}[{kept - 1}:0]" if kept < bits else field.wire
            if sign < 0:
                code = f"~{code}"
            if shift:
                code = f"{{{code}, {shift}'d0}}"
            yield _Term(largest, widened(code, kept + shift, self.bits))

    def _look_up(self, field: Field, share: np.ndarray) -> _Term:
        """Gives a category's share, less the least of them. Any number past the categories has the last share."""
        self.constant += int(share.min())
        *known, missing = (share - share.min()).tolist()
        largest = max(*known, missing)
        bits = largest.bit_length()

        cases = [
            f"({field.wire} == {field.bits}'d{value} ? {bits}'d{amount ^ missing} : {bits}'d0)"
            for value, amount in enumerate(known)
            if amount != missing
        ]
        expression = balanced_tree(cases, "|") + (f" ^ {bits}'d{missing}" if missing else "")

        self.wires.append(Wire(f"{self.name}_{field.wire}", bits, expression, lut_depth(field.bits)))
        return _Term(largest, widened(self.wires[-1].name, bits, self.bits))

    def _add_up(self, terms: list[_Term]) -> None:
        """Adds the two smallest terms first, which keeps adders narrow. A part may wrap round, as the whole fits.

        Parts are declared as wide as the whole, since yosys then merges their adders into one carry-save tree.
        """
        constant = self.constant % 2**self.bits
        if constant or not terms:
            terms.append(_Term(constant, f"{self.bits}'d{constant}"))

        heapq.heapify(terms)
        while len(terms) > 2:
            left, right = heapq.heappop(terms), heapq.heappop(terms)
            name = f"{self.name}_part{len(self.wires)}"
            self.wires.append(Wire(name, self.bits, f"{left.expression} + {right.expression}", _ADDER_DELAY))
            heapq.heappush(terms, _Term(left.largest + right.largest, name))

        self.wires.append(Wire(self.name, self.bits, " + ".join(term.expression for term in terms), _ADDER_DELAY))
