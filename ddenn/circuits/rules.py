"""A circuit as rules in the user's own column names, units and classes."""

from decimal import Decimal

from ddenn.circuits.network import AtLeast, Circuit, Equals, Factor, Missing, PairAtLeast, Rule
from ddenn.circuits.ports import LEVEL_BITS, Port
from ddenn.data.encoder import CategoryColumn, Encoder
from ddenn.errors import in_full


def _shown(text: str) -> str:
    """In quotes unless it is one plain word, so that no name can pass for a part of a rule."""
    return text if text.isidentifier() or text.isdecimal() else repr(text)


def _value(port: Port, code: int) -> str:
    """The least number that has this code."""
    if port.scale or port.floating:
        return in_full(float(port.value(code)))
    return f"{Decimal(code + port.skipped).scaleb(-port.decimals):f}"


def _steps(port: Port, count: int) -> str:
    return in_full(float(port.step * count)) if port.scale else f"{Decimal(count).scaleb(-port.decimals):f}"


def _fill(port: Port) -> str:
    return in_full(float(port.origin + port.step * port.fill)) if port.scale else _value(port, port.fill)


def size_in_words(circuit: Circuit, luts: int) -> str:
    return f"{luts:,} {'six-input ' * (circuit.lut_inputs == 6)}LUT{'s' * (luts != 1)}"


class _Wording:
    def __init__(self, circuit: Circuit, encoder: Encoder) -> None:
        self.ports, self.encoder = circuit.ports, encoder
        self.names = [_shown(port.name) if not port.name.isdecimal() else f"column_{port.name}" for port in self.ports]
        self.grades: dict[tuple[int, int], str] = {}

    def rule(self, rule: Rule, indent: str) -> str:
        return f"\n{indent}or ".join(" and ".join(map(self._factor, product)) for product in rule.products)

    def _factor(self, factor: Factor) -> str:
        port, name = self.ports[factor.unit.column], self.names[factor.unit.column]
        sign, verb = ("<", "is not") if factor.negated else (">=", "is")
        match factor.unit:
            case AtLeast(_, code):
                return f"{name} {sign} {_value(port, code)}"
            case Missing():
                return f"{name} {verb} missing"
            case Equals(column, code):
                described = self.encoder.columns[column]
                assert isinstance(described, CategoryColumn)
                if code not in port.categories:
                    return f"{name} {verb} missing or new"
                return f"{name} {verb} {described.categories[port.categories.index(code)]!r}"
            case PairAtLeast(column, drop, plus, other, other_drop, threshold):
                first, second = self._grade(column, drop), self._grade(other, other_drop)
                return f"{first} {'+' if plus > 0 else '-'} {second} {sign} {threshold}"

    def _grade(self, column: int, drop: int) -> str:
        """The name of a column's level without its `drop` lowest bits. Its meaning is noted in `grades`."""
        port, name = self.ports[column], self.names[column]
        shift, first = port.level_shift + drop, port.level_base << port.level_shift
        if port.exact and not first and port.bits - port.level_shift <= LEVEL_BITS:
            return f"floor({name} / {2**shift})" if shift else name
        top = (2 ** min(LEVEL_BITS, port.bits - port.level_shift) - 1) >> drop
        grade, start = f"grade{top}({name})", _value(port, first)
        if port.floating:
            edges = ", ".join(_value(port, first + (level << shift)) for level in range(1, top + 1))
            self.grades[column, drop] = f"{grade} = how many of these it reaches: {edges}"
        else:
            above = f"({name} {'+' if start.startswith('-') else '-'} {start.lstrip('-')})" if float(start) else name
            self.grades[column, drop] = f"{grade} = floor({above} / {_steps(port, 2**shift)}), held within 0 and {top}"
        return grade


def rules_text(circuit: Circuit, encoder: Encoder) -> str:
    """Followed by hand, the text gives the same class as `predict`."""
    wording, classes = _Wording(circuit, encoder), [repr(name) for name in encoder.classes]
    bound = "" if circuit.counted else "at most "
    size = "" if circuit.luts is None else f" in {bound}{size_in_words(circuit, circuit.luts)}"
    lines = [f"{len(circuit.rules)} rule{'s' * (len(circuit.rules) != 1)} for {_shown(encoder.target_name)}{size}."]
    if read := circuit.columns_read:
        names = ", ".join(wording.names[column] for column in read)
        lines += [f"The circuit reads {len(read):,} of the {circuit.inputs:,} inputs: {names}."]
    if circuit.voting:
        lines += ["Each rule that holds changes its class's score. The first class with the top score is named."]
        for label, name in enumerate(classes):
            lines += ["", f"{name} starts at {circuit.start[label]}"]
            own = [rule for rule in circuit.rules if rule.label == label]
            lines += [f"  {rule.vote:+d} if {wording.rule(rule, ' ' * 5)}" for rule in own]
    else:
        lines += ["The first rule that holds names the class.", ""]
        lines += [f"{classes[rule.label]}\n  if {wording.rule(rule, '  ')}" for rule in circuit.rules]
        lines += [f"{classes[circuit.default]}\n  otherwise"]
    if wording.grades:
        lines += ["", *(meaning for _, meaning in sorted(wording.grades.items()))]
    fills = [
        f"A missing {wording.names[column]} counts as {_fill(port)} in comparisons."
        for column in read
        if (port := circuit.ports[column]).flags_missing
    ]
    return "\n".join([*lines, *[""] * bool(fills), *fills])
