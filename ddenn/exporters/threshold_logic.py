"""A network of threshold units as logic with no multiplier.

Every term of a sum is unsigned: a level's number shifted left, with its bits inverted where the weight is negative.
What this leaves over is constant, and joins the bias. So no adder has to extend a sign.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ddenn.circuits.wires import Wire
from ddenn.exporters.bus import Field, offsets, signed_bits
from ddenn.exporters.tournament import MARGIN_OF_ONE, first_largest, lut_depth, widened
from ddenn.networks.threshold.network import PiSigma, ThresholdNetwork

_ADDER_DELAY = 2


def threshold_wires(
    network: ThresholdNetwork, weights: np.ndarray, fields: list[Field], with_margin: bool
) -> list[Wire]:
    """The logic from the bus `x` to the class number `label`, and to the `margin` in votes."""
    layers, wires = network.layers(weights.astype(np.int64)), _inputs(fields)
    if isinstance(network, PiSigma):
        wires += _products(fields, layers)
    else:
        fields = _add_hidden_layers(wires, fields, layers[:-1])
        for place, unit in enumerate(layers[-1]):
            total = _Sum(f"sum{place}", fields, unit, "positive")
            wires += [*total.wires, Wire(f"fire{place}", 1, f"~{total.sign}", delay=0)]
    return [*wires, *_election(network.votes, with_margin)]


def action_wires(layers: list[np.ndarray], fields: list[Field], with_margin: bool) -> list[Wire]:
    """The logic from the bus `x` to `label`, the number of the first of the largest sums in the last layer."""
    wires = _inputs(fields)
    fields = _add_hidden_layers(wires, fields, layers[:-1])
    least = min(unit[-1] + sum(field.shares(unit).min() for field in fields) for unit in layers[-1])
    # Raising all the sums alike keeps their order, and lets them be compared without signs.
    raised = [np.append(unit[:-1], unit[-1] - least) for unit in layers[-1]]
    sums = [_Sum(f"sum{place}", fields, unit, "value") for place, unit in enumerate(raised)]
    wires += [wire for total in sums for wire in total.wires]
    return [*wires, *first_largest([total.wires[-1] for total in sums], with_margin)]


def _codes(field: Field) -> tuple[int, int]:
    """The width of the field's wire, and the number on that wire when the field has its first value."""
    if field.values.start >= 0:
        return field.bits, 0
    bits = field.bits - (field.values.step == 2)
    return bits, field.values.start // field.values.step + 2 ** (bits - 1)


def _inputs(fields: list[Field]) -> list[Wire]:
    """Inverting the sign bit makes a signed level unsigned. If all levels are odd, the lowest bit says nothing."""
    wires = []
    for field, end in zip(fields, offsets([field.bits for field in fields])[1:], strict=True):
        bits = _codes(field)[0]
        flip = f" ^ {bits}'d{2 ** (bits - 1)}" if field.values.start < 0 else ""
        wires.append(Wire(field.wire, bits, f"x[{end - 1}:{end - bits}]{flip}", delay=0))
    return wires


def _tree(terms: Sequence[str], operator: str) -> str:
    """Balanced, so that the depth of the logic grows with the logarithm of the number of terms."""
    if len(terms) == 1:
        return terms[0]
    middle = (len(terms) + 1) // 2
    return f"({_tree(terms[:middle], operator)} {operator} {_tree(terms[middle:], operator)})"


def _powers(weight: int) -> Iterator[tuple[int, int]]:
    """Signs and shifts whose powers of two add up to `weight`: the non-adjacent form, which has the fewest."""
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


class _Sum:
    """The wires of a unit's sum, of which the last keeps only what is needed.

    That is the sum's "value"; or its "sign", which includes being zero; or whether it is "positive", in which case
    the sign bit is clear.
    """

    def __init__(
        self, name: str, fields: list[Field], unit: np.ndarray, need: Literal["value", "sign", "positive"]
    ) -> None:
        shares = [field.shares(unit) for field in fields]
        first = int(unit[-1]) + sum(int(share[0]) for share in shares) - (need == "positive")
        # A factor that all the steps share changes no sign. If the constant lacks it, the sum is never zero.
        common = math.gcd(*(int(np.gcd.reduce(share - share[0])) for share in shares))
        factor = common if common and need != "value" else 1
        shares = [(share - share[0]) // factor for share in shares]
        self.name, self.constant = name, first // factor
        low, high = (self.constant + sum(int(end(share)) for share in shares) for end in (np.min, np.max))
        self.bits = signed_bits(low, high)
        self.may_be_zero = need == "sign" and first % factor == 0 and low <= 0 <= high
        self.sign = f"{name}[{self.bits - 1}]"
        self.wires: list[Wire] = []
        terms: list[_Term] = []
        for field, share in zip(fields, shares, strict=True):
            if share.any():
                terms += self._shifts(field, int(share[1])) if field.levels else [self._look_up(field, share)]
        self._add_up(terms)

    def _shifts(self, field: Field, step: int) -> Iterator[_Term]:
        bits, first_code = _codes(field)
        self.constant -= step * first_code
        for sign, shift in _powers(step):
            largest = (2**bits - 1) << shift
            if sign < 0:
                self.constant -= largest
            if (kept := min(bits, self.bits - shift)) > 0:  # higher bits cancel out, since the whole sum fits
                code = "~" * (sign < 0) + field.wire + f"[{kept - 1}:0]" * (kept < bits)
                shifted = f"{{{code}, {shift}'d0}}" if shift else code
                yield _Term(largest, widened(shifted, kept + shift, self.bits))

    def _look_up(self, field: Field, share: np.ndarray) -> _Term:
        """A category's share, less the least of them. Any number past the categories has the last share."""
        self.constant += int(share.min())
        *known, missing = (share - share.min()).tolist()
        largest = max(*known, missing)
        bits = largest.bit_length()
        cases = [
            f"({field.wire} == {field.bits}'d{value} ? {bits}'d{amount ^ missing} : {bits}'d0)"
            for value, amount in enumerate(known)
            if amount != missing
        ]
        expression = _tree(cases, "|") + (f" ^ {bits}'d{missing}" if missing else "")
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
            name, largest = f"{self.name}_part{len(self.wires)}", left.largest + right.largest
            self.wires.append(Wire(name, self.bits, f"{left.expression} + {right.expression}", _ADDER_DELAY))
            heapq.heappush(terms, _Term(largest, name))
        self.wires.append(Wire(self.name, self.bits, " + ".join(term.expression for term in terms), _ADDER_DELAY))


def _products(fields: list[Field], layers: list[np.ndarray]) -> Iterator[Wire]:
    for output, layer in enumerate(layers):
        need: Literal["sign", "positive"] = "sign" if len(layer) > 1 else "positive"
        sums = [_Sum(f"sum{output}_{place}", fields, unit, need) for place, unit in enumerate(layer)]
        for total in sums:
            yield from total.wires
        tests = [f"(|{total.name})" for total in sums if total.may_be_zero]
        tests.append("~" + _tree([total.sign for total in sums], "^"))
        yield Wire(
            f"fire{output}",
            1,
            _tree(tests, "&"),
            lut_depth(sum(total.bits if total.may_be_zero else 1 for total in sums)),
            "A product is positive where none of its sums is zero and an even number are negative." * (output == 0),
        )


def _add_hidden_layers(wires: list[Wire], fields: list[Field], layers: list[np.ndarray]) -> list[Field]:
    """Appends to `wires`, and returns the fields that the next layer reads."""
    for depth, layer in enumerate(layers):
        for place, unit in enumerate(layer):
            total = _Sum(f"hidden{depth}_{place}", fields, unit, "positive")
            wires += [*total.wires, Wire(f"off{depth}_{place}", 1, total.sign, delay=0)]
        # A hidden unit is like a column with one category: the value 0 stands for +1, and 1 for -1.
        fields = [Field(f"off{depth}_{place}", place, 1, range(2)) for place in range(len(layer))]
    return fields


def _election(votes: np.ndarray, with_margin: bool) -> list[Wire]:
    """Every class has as many voters as any other, so counting the votes for it gives the order of the scores."""
    if votes.shape[1] == 2:
        return [*[MARGIN_OF_ONE] * with_margin, Wire("label", 1, "fire0", delay=0)]
    bits, counts = int(np.count_nonzero(votes[:, 0])).bit_length(), []
    for label, column in enumerate(votes.T):
        ballots = [widened(f"{'~' * int(column[m] < 0)}fire{m}", 1, bits) for m in np.flatnonzero(column)]
        note = "The first class with the most votes is named." * (label == 0)
        counts.append(Wire(f"votes{label}", bits, _tree(ballots, "+"), bits - 1, note))
    return counts + first_largest(counts, with_margin)
