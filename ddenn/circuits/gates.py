"""Builds logic from gates of at most four or six inputs, each of which fits one look-up table (LUT).

yosys's `synth -lut` maps logic as it is written and hardly restructures it. So the structure is chosen here, and the
number of gates is a close estimate of its count.

A *signal* is twice the number of a gate or an input bit, plus 1 if it is inverted. A gate's *table* has 64 bits, one
for each combination of its inputs, of which the first counts 1.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from operator import and_
from typing import NamedTuple

from ddenn.exporters.wires import Wire

MOST_INPUTS = 6
FALSE, TRUE = 0, 1
ONES = 2**64 - 1
_SEARCHED_INPUTS = 4  # the shortest formula of a wider gate would take too long to find
_REMEMBERED = 2**16  # tables and formulas


class Gate(NamedTuple):
    inputs: tuple[int, ...]  # numbers of gates or input bits
    table: int


def table_of(function: Callable[..., object], inputs: int) -> int:
    rows = range(2**inputs)
    return widened(sum(bool(function(*(row >> i & 1 for i in range(inputs)))) << row for row in rows), inputs)


def widened(table: int, inputs: int) -> int:
    """Repeats a table of 2**inputs bits until it has 64."""
    return table * (ONES // (2**2**inputs - 1))


INPUT_TABLES = [table_of(lambda *bits: bits[-1], place + 1) for place in range(MOST_INPUTS)]
_ALL = [table_of(lambda *bits: all(bits), inputs) for inputs in range(MOST_INPUTS + 1)]
_CHOICE = table_of(lambda condition, yes, no: yes if condition else no, 3)


def halves(table: int, place: int) -> tuple[int, int]:
    """Gives the Shannon cofactors: the tables that remain when one input is 0, and when it is 1."""
    low, high = table & ~INPUT_TABLES[place], table & INPUT_TABLES[place]
    return low | low << 2**place, high | high >> 2**place


@lru_cache(_REMEMBERED)
def _composed(table: int, inputs: tuple[int, ...]) -> int:
    """Gives the table of a gate whose inputs have the tables `inputs`."""
    if not inputs:
        return ONES * (table & 1)
    low, high = (_composed(half, inputs[:-1]) for half in halves(table, len(inputs) - 1))
    return inputs[-1] & high | ~inputs[-1] & low


@lru_cache(_REMEMBERED)
def _support(table: int) -> list[int]:
    """Lists the places of the inputs that matter."""
    return [place for place in range(MOST_INPUTS) if len(set(halves(table, place))) == 2]


def _splits_simply(low: int, high: int) -> bool:
    """Says whether one cofactor decides the table, so that the input is joined to it by AND, OR or XOR."""
    return low in (0, ONES) or high in (0, ONES) or low ^ high == ONES


@lru_cache(_REMEMBERED)
def _formula(table: int) -> str:
    """Finds a short Verilog expression by Shannon expansion in the best order. {0} to {5} stand for the inputs."""
    if table in (0, ONES):
        return f"1'b{table & 1}"

    places = _support(table)
    if len(places) > _SEARCHED_INPUTS:
        places = [max(places, key=lambda place: _splits_simply(*halves(table, place)))]

    formulas = []
    for place in places:
        low, high = halves(table, place)
        name = f"{{{place}}}"
        if {low, high} == {0, ONES}:
            return name if high else f"~{name}"
        if not low or not high:
            formulas.append(f"({'~' * (not high)}{name} & {_formula(low | high)})")
        elif ONES in (low, high):
            formulas.append(f"({'~' * (low == ONES)}{name} | {_formula(low & high)})")
        elif low ^ high == ONES:
            formulas.append(f"({name} ^ {_formula(low)})")
        else:
            formulas.append(f"({name} ? {_formula(high)} : {_formula(low)})")

    return min(formulas, key=lambda text: (text.count("{"), text.count("~")))


def formula(table: int, operands: Sequence[str]) -> str:
    """Writes a table as a Verilog expression of its inputs."""
    return _formula(table).removeprefix("(").removesuffix(")").format(*operands)


class Gates:
    """A netlist under construction, with constant folding and structural hashing: no gate is made twice."""

    def __init__(self, bus_bits: int, lut_inputs: int = 4) -> None:
        self.bus_bits = bus_bits
        self.lut_inputs = lut_inputs
        self._gates: dict[int, Gate] = {}
        self._numbers: dict[Gate, int] = {}
        self._names: dict[int, str] = {}

    def bus(self, start: int, bits: int) -> list[int]:
        """Gives the signals of some input bits, lowest first."""
        return [2 * (1 + bit) for bit in range(start, start + bits)]

    def gate(self, table: int, *signals: int) -> int:
        """Gives the signal of a table of some signals. The gate is stored with sorted, plain inputs that matter."""
        inputs = sorted({signal >> 1 for signal in signals} - {0})
        tables = dict(zip([0, *inputs], [0, *INPUT_TABLES], strict=False))
        table = _composed(table, tuple(tables[signal >> 1] ^ ONES * (signal & 1) for signal in signals))

        needed = _support(table)
        if len(needed) < len(inputs):
            return self.gate(table, *(2 * number * (place in needed) for place, number in enumerate(inputs)))

        inverted = table & 1
        if len(inputs) < 2:
            return 2 * sum(inputs) + inverted

        gate = Gate(tuple(inputs), table ^ ONES * inverted)
        number = self._numbers.setdefault(gate, 1 + self.bus_bits + len(self._numbers))
        self._gates[number] = gate
        return 2 * number + inverted

    def function(self, function: Callable[..., object], *signals: int) -> int:
        return self.gate(table_of(function, len(signals)), *signals)

    def choice(self, condition: int, yes: int, no: int) -> int:
        return self.gate(_CHOICE, condition, yes, no)

    def all(self, signals: Sequence[int]) -> int:
        last = self._last_inputs(signals)
        return self.gate(_ALL[len(last)], *last)

    def whole(self, products: Sequence[Sequence[int]]) -> int | None:
        """Makes an OR of ANDs as one gate, or gives None if it has too many inputs for that."""
        inputs = sorted({signal >> 1 for product in products for signal in product})
        if len(inputs) > self.lut_inputs:
            return None

        tables = dict(zip(inputs, INPUT_TABLES, strict=False))
        table = 0
        for product in products:
            table |= reduce(and_, (tables[signal >> 1] ^ ONES * (signal & 1) for signal in product), ONES)
        return self.gate(table, *(2 * number for number in inputs))

    def _last_inputs(self, signals: Sequence[int]) -> list[int]:
        """Builds an AND up to its last gate, and gives that one's inputs. Any spare ones let it merge with a reader."""
        waiting = [signal for signal in dict.fromkeys(signals) if signal != TRUE]
        while len(waiting) > self.lut_inputs:
            waiting = [*waiting[self.lut_inputs :], self.gate(_ALL[self.lut_inputs], *waiting[: self.lut_inputs])]
        return waiting

    def any(self, signals: Sequence[int]) -> int:
        return self.all([signal ^ 1 for signal in signals]) ^ 1

    def any_of_all(self, products: Sequence[Sequence[int]]) -> int:
        """Makes an OR of ANDs. They are packed into LUTs by first fit, and spare inputs take other LUTs' outputs."""
        luts: list[list[list[int]]] = []
        for product in sorted(map(self._last_inputs, products), key=len, reverse=True):
            roomy = [lut for lut in luts if sum(map(len, lut)) + len(product) <= self.lut_inputs]
            if roomy:
                roomy[0].append(product)
            else:
                luts.append([product])

        outputs: list[int] = []
        for lut in sorted(luts, key=lambda lut: sum(map(len, lut)), reverse=True):
            spare = self.lut_inputs - sum(map(len, lut))
            outputs = [*outputs[spare:], self.any([*map(self.all, lut), *outputs[:spare]])]
        return self.any(outputs)

    def name(self, prefix: str) -> None:
        """Gives this start to the names of the gates that were made since the last call."""
        for number in range(1 + self.bus_bits + len(self._names), 1 + self.bus_bits + len(self._numbers)):
            self._names[number] = prefix

    def count(self, outputs: Sequence[int]) -> int:
        """Counts the LUTs that `outputs` need. An inverted input takes one, and so does a second polarity."""
        signals = set(outputs) - {FALSE, TRUE}
        inverted = [s for s in signals if s & 1 and (s >> 1 <= self.bus_bits or s ^ 1 in signals)]
        return len(self.packed(outputs)) + len(inverted)

    def widths(self, outputs: Sequence[int]) -> list[int]:
        """Counts the inputs of each gate that `outputs` need."""
        return [len(gate.inputs) for gate in self.packed(outputs).values()]

    def wires(self, outputs: Sequence[int]) -> list[Wire]:
        """Gives a wire for each gate that is needed, and last `label`, which has the `outputs`, lowest first."""
        names = {0: "1'b0"} | {1 + bit: f"x[{bit}]" for bit in range(self.bus_bits)}
        wires: list[Wire] = []
        for number, gate in self.packed(outputs).items():
            names[number] = f"{self._names.get(number, 'gate')}_{len(wires)}"
            wires.append(Wire(names[number], 1, formula(gate.table, [names[source] for source in gate.inputs])))

        bits = ["1'b1" if signal == TRUE else "~" * (signal & 1) + names[signal >> 1] for signal in outputs[::-1]]
        return [*wires, Wire("label", len(outputs), "{" + ", ".join(bits) + "}", delay=0)]

    def packed(self, outputs: Sequence[int]) -> dict[int, Gate]:
        """Gives the gates that `outputs` need, in order. One that fits into all of its readers is merged into them."""
        readers: dict[int, set[int]] = {signal >> 1: set() for signal in outputs}
        for number in reversed(self._gates):
            for source in self._gates[number].inputs if number in readers else ():
                readers.setdefault(source, set()).add(number)

        gates = {number: gate for number, gate in self._gates.items() if number in readers}
        kept = {signal >> 1 for signal in outputs}
        for number in sorted(gates.keys() - kept, key=lambda number: (len(gates[number].inputs), number)):
            gate = gates[number]
            if all(len({*gates[reader].inputs, *gate.inputs}) - 1 <= self.lut_inputs for reader in readers[number]):
                for reader in readers[number]:
                    gates[reader] = _merged(gates[reader], number, gate)
                for source in gates.pop(number).inputs:
                    readers[source] = readers[source] - {number} | readers[number]
        return gates


def _merged(reader: Gate, number: int, gate: Gate) -> Gate:
    """Puts `gate` in the place of the reader's input `number`."""
    inputs = tuple(sorted({*reader.inputs, *gate.inputs} - {number}))
    tables = dict(zip(inputs, INPUT_TABLES, strict=False))
    tables[number] = _composed(gate.table, tuple(tables[source] for source in gate.inputs))
    return Gate(inputs, _composed(reader.table, tuple(tables[source] for source in reader.inputs)))
