"""A circuit as rules in the user's own column names, units and classes."""

from decimal import Decimal

from ddenn.circuits.network import AtLeast, Circuit, Equals, Factor, Missing, PairAtLeast, Rule
from ddenn.circuits.ports import LEVEL_BITS, Port
from ddenn.data.encoder import CategoryColumn, Encoder
from ddenn.errors import in_full
from ddenn.exporters.comments import counted


def _shown(text: str) -> str:
    """Quotes a name unless it is one plain word, so that no name can pass for a part of a rule."""
    return text if text.isidentifier() or text.isdecimal() else repr(text)


def _value(port: Port, code: int) -> str:
    """Writes the least number that has this code."""
    if port.scale or port.floating:
        return in_full(float(port.value(code)))
    return f"{Decimal(code + port.skipped).scaleb(-port.decimals):f}"


def _steps(port: Port, count: int) -> str:
    return in_full(float(port.step * count)) if port.scale else f"{Decimal(count).scaleb(-port.decimals):f}"


def _fill(port: Port) -> str:
    return in_full(float(port.origin + port.step * port.fill)) if port.scale else _value(port, port.fill)


def size_in_words(circuit: Circuit, luts: int) -> str:
    return counted(luts, "six-input LUT" if circuit.lut_inputs == 6 else "LUT")


class _Wording:
    """Writes rules, and gathers the meaning of each grade that they use."""

    def __init__(self, circuit: Circuit, encoder: Encoder) -> None:
        self.ports = circuit.ports
        self.encoder = encoder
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
        """Names a column's level without its `drop` lowest bits. Its meaning is noted in `grades`."""
        port, name = self.ports[column], self.names[column]
        shift = port.level_shift + drop
        first = port.level_base << port.level_shift
        if port.exact and not first and port.bits - port.level_shift <= LEVEL_BITS:
            return f"floor({name} / {2**shift})" if shift else name

        top = (2 ** min(LEVEL_BITS, port.bits - port.level_shift) - 1) >> drop
        grade = f"grade{top}({name})"
        if port.floating:
            edges = ", ".join(_value(port, first + (level << shift)) for level in range(1, top + 1))
            self.grades[column, drop] = f"{grade} = how many of these it reaches: {edges}"
        else:
            start = _value(port, first)
            above = f"({name} {'+' if start.startswith('-') else '-'} {start.lstrip('-')})" if float(start) else name
            self.grades[column, drop] = f"{grade} = floor({above} / {_steps(port, 2**shift)}), held within 0 and {top}"
        return grade


def rules_text(circuit: Circuit, encoder: Encoder) -> str:
    """Writes a circuit in words. Followed by hand, the text gives the same class as `predict`."""
    wording = _Wording(circuit, encoder)
    classes = [repr(name) for name in encoder.classes]
    read = circuit.columns_read

    bound = "" if circuit.counted else "at most "
    size = "" if circuit.luts is None else f" in {bound}{size_in_words(circuit, circuit.luts)}"
    lines = [f"{counted(len(circuit.rules), 'rule')} for {_shown(encoder.target_name)}{size}."]
    if read:
        names = ", ".join(wording.names[column] for column in read)
        lines.append(f"The circuit reads {len(read):,} of the {circuit.inputs:,} inputs: {names}.")

    lines += _vote_lines(circuit, wording, classes) if circuit.voting else _list_lines(circuit, wording, classes)
    if wording.grades:
        lines += ["", *(meaning for _, meaning in sorted(wording.grades.items()))]

    with_gaps = [column for column in read if circuit.ports[column].flags_missing]
    if with_gaps:
        lines.append("")
    for column in with_gaps:
        lines.append(f"A missing {wording.names[column]} counts as {_fill(circuit.ports[column])} in comparisons.")

    return "\n".join(lines)


def _vote_lines(circuit: Circuit, wording: _Wording, classes: list[str]) -> list[str]:
    lines = ["Each rule that holds changes its class's score. The first class with the top score is named."]
    for label, name in enumerate(classes):
        lines += ["", f"{name} starts at {circuit.start[label]}"]
        lines += [f"  {rule.vote:+d} if {wording.rule(rule, ' ' * 5)}" for rule in circuit.rules if rule.label == label]
    return lines


def _list_lines(circuit: Circuit, wording: _Wording, classes: list[str]) -> list[str]:
    return [
        "The first rule that holds names the class.",
        "",
        *(f"{classes[rule.label]}\n  if {wording.rule(rule, '  ')}" for rule in circuit.rules),
        f"{classes[circuit.default]}\n  otherwise",
    ]
