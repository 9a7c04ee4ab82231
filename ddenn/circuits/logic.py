"""The gates of a circuit, from the input bus to the class number."""

from collections.abc import Sequence
from itertools import accumulate

from ddenn.circuits import arithmetic
from ddenn.circuits.arithmetic import Number
from ddenn.circuits.gates import FALSE, TRUE, Gates
from ddenn.circuits.network import AtLeast, Circuit, Equals, Missing, PairAtLeast, Unit
from ddenn.circuits.ports import LEVEL_BITS, Port
from ddenn.exporters.wires import Wire


class Logic:
    """Gates that read the ports. Whoever builds on it sets `label`."""

    def __init__(self, ports: Sequence[Port], classes: int, lut_inputs: int = 4) -> None:
        self.ports = ports
        self.label_bits = (classes - 1).bit_length()
        self._starts = [0, *accumulate(port.width for port in ports)]
        self._levels: dict[int, Number] = {}
        self.gates = Gates(self._starts[-1], lut_inputs)
        self.fired: list[int] = []  # the signal of each rule
        self.label: Number = []
        self.margin: Number = []  # stays empty unless it is asked for

    @property
    def outputs(self) -> Number:
        return self.label + self.margin

    def count(self) -> int:
        return self.gates.count(self.outputs)

    def wires(self) -> list[Wire]:
        return self.gates.wires(self.outputs)

    def class_number(self, label: int) -> Number:
        return arithmetic.constant(label, self.label_bits)

    def unit(self, unit: Unit) -> int:
        """Builds the gates of a unit, and gives its signal."""
        port = self.ports[unit.column]
        match unit:
            case AtLeast(column, code):
                return arithmetic.at_least(self.gates, self._above_low(column), code - port.low)
            case Equals(column, code):
                return arithmetic.equals(self.gates, self._above_low(column), code - port.low)
            case Missing(column):
                return self.gates.bus(self._starts[column] + port.bits, 1)[0]
            case PairAtLeast(column, drop, sign, other, other_drop, threshold):
                first, second = self.level(column)[drop:], self.level(other)[other_drop:]
                if sign < 0:  # inverting a number's bits takes it from its largest value
                    second, threshold = [signal ^ 1 for signal in second], threshold + 2 ** len(second) - 1
                return arithmetic.sum_at_least(self.gates, first, second, threshold)

    def level(self, column: int) -> Number:
        """Gives a column's level, which saturates at both ends."""
        if column not in self._levels:
            port, gates = self.ports[column], self.gates
            coarse = self._above_low(column)[port.level_shift :]
            base = port.level_base - (port.low >> port.level_shift)
            if base or len(coarse) > LEVEL_BITS:
                within = arithmetic.at_least(gates, coarse, base)
                beyond = arithmetic.at_least(gates, coarse, base + 2**LEVEL_BITS)
                bits = [_bit_of_difference(gates, coarse[:LEVEL_BITS], base, bit) for bit in range(LEVEL_BITS)]
                coarse = [gates.any([beyond, gates.all([within, bit])]) for bit in bits]
            self._levels[column] = coarse
        return self._levels[column]

    def _above_low(self, column: int) -> Number:
        """Gives the code less the port's lowest code, which in two's complement only inverts the top bit."""
        *lower, top = self.gates.bus(self._starts[column], self.ports[column].bits)
        return [*lower, top ^ self.ports[column].signed]


def _bit_of_difference(gates: Gates, number: Number, less: int, bit: int) -> int:
    return gates.function(lambda *bits: (sum(b << i for i, b in enumerate(bits)) - less) >> bit & 1, *number)


def logic_of(circuit: Circuit, with_margin: bool = False) -> Logic:
    """Builds the gates of a circuit. The margin is how far the winner's score leads the next best."""
    logic = Logic(circuit.ports, circuit.classes, circuit.lut_inputs)
    gates = logic.gates
    units = {unit: logic.unit(unit) for unit in circuit.units}
    gates.name("unit")

    for number, rule in enumerate(circuit.rules, 1):
        products = [[units[unit] ^ negated for unit, negated in product] for product in rule.products]
        whole = gates.whole(products) if circuit.lut_inputs > 4 else None
        logic.fired.append(gates.any_of_all(products) if whole is None else whole)
        gates.name(f"rule{number}")

    if not circuit.voting:
        logic.label = _first_match(logic, circuit, logic.fired)
        logic.margin = [TRUE] if with_margin else []
    elif with_margin:
        logic.label, logic.margin = _most_votes_with_margin(logic, circuit, logic.fired)
    else:
        logic.label = _most_votes(logic, circuit, logic.fired)
    gates.name("choice")
    return logic


def _first_match(logic: Logic, circuit: Circuit, fired: list[int]) -> Number:
    label = logic.class_number(circuit.default)
    for rule, signal in zip(circuit.rules[::-1], fired[::-1], strict=True):
        label = arithmetic.chosen(logic.gates, signal, logic.class_number(rule.label), label)
    return label


def _votes_of(circuit: Circuit, fired: list[int]) -> tuple[list[list[int]], list[int]]:
    """Gives for each class the signals that each add 1 to its score, and the score that it starts from.

    A vote of -1 is counted as +1 where its rule does not hold, from a start that is lower by 1.
    """
    starts = list(circuit.start)
    votes: list[list[int]] = [[] for _ in starts]
    for rule, signal in zip(circuit.rules, fired, strict=True):
        votes[rule.label].append(signal ^ (rule.vote < 0))
        starts[rule.label] -= rule.vote < 0
    return votes, starts


def _most_votes(logic: Logic, circuit: Circuit, fired: list[int]) -> Number:
    """Gives the number of the first class with the top score."""
    gates = logic.gates
    votes, starts = _votes_of(circuit, fired)
    if circuit.classes == 2:
        lead = arithmetic.count(gates, [*votes[1], *(signal ^ 1 for signal in votes[0])])
        gates.name("count")
        return [arithmetic.at_least(gates, lead, starts[0] - starts[1] + len(votes[0]) + 1)]

    possible = [label for label, start in enumerate(starts) if start + len(votes[label]) >= max(starts)]
    least = min(starts[label] for label in possible)
    entrants = [(arithmetic.count(gates, votes[c], starts[c] - least), logic.class_number(c)) for c in possible]
    gates.name("count")

    while len(entrants) > 1:  # a tournament, in which the earlier class wins a tie
        winners = []
        for (score, label), (rival, rival_label) in zip(entrants[::2], entrants[1::2], strict=False):
            beaten = arithmetic.greater(gates, rival, score)
            winners.append(
                (arithmetic.larger(gates, rival, score), arithmetic.chosen(gates, beaten, rival_label, label))
            )
        entrants = winners + entrants[2 * len(winners) :]
    return entrants[0][1]


def _most_votes_with_margin(logic: Logic, circuit: Circuit, fired: list[int]) -> tuple[Number, Number]:
    """Gives the winner and its margin. Every class's votes are counted, since one that cannot win may come second."""
    gates = logic.gates
    votes, starts = _votes_of(circuit, fired)
    counts = [arithmetic.count(gates, own, start - min(starts)) for own, start in zip(votes, starts, strict=True)]
    gates.name("count")

    # Each entrant stands for some classes, and has the best of their scores, its label, and the next best score.
    entrants: list[tuple[Number, Number, Number]] = [(n, logic.class_number(c), []) for c, n in enumerate(counts)]
    while len(entrants) > 1:
        winners = []
        for first, rival in zip(entrants[::2], entrants[1::2], strict=False):
            beaten = arithmetic.greater(gates, rival[0], first[0])
            best, label, second = (arithmetic.chosen(gates, beaten, *pair) for pair in zip(rival, first, strict=True))
            loser = arithmetic.chosen(gates, beaten, first[0], rival[0])
            winners.append((best, label, arithmetic.larger(gates, loser, second) if second else loser))
        entrants = winners + entrants[2 * len(winners) :]

    best, label, second = entrants[0]
    return label, arithmetic.difference(gates, best, second)[: len(best)] or [FALSE]
