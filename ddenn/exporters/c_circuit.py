"""A circuit as C. ${name} stands for the prefix of public names.

The circuit's inputs are the raw integers themselves, and each threshold is moved to suit them. So no time or flash goes
into a column that is not read. A small circuit becomes plain comparisons, and a large one tables, which are smaller.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ddenn.circuits.network import AtLeast, Circuit, Equals, Missing, PairAtLeast, Rule, Unit
from ddenn.circuits.ports import LEVEL_BITS, Port
from ddenn.exporters.c_syntax import Winner, integer_type, records, table
from ddenn.exporters.comments import wrapped

MOST_PLAIN_FACTORS = 64  # about where the tables become smaller, on an AVR
_BRIGHTEST = 255

# Each kind of test as a C expression. `first` and `second` are the two levels of a pair, without their dropped bits.
_TESTS = {
    "CONSTANT": "{value}",
    "AT_LEAST": "x[{column}] >= {value}",
    "AT_LEAST_OR_MISSING": "(x[{column}] >= {value} || x[{column}] == ${{NAME}}_MISSING)",
    "IS_MISSING": "x[{column}] == ${{NAME}}_MISSING",
    "CATEGORY_IS": "x[{column}] == {value}",
    "NO_CATEGORY": "(x[{column}] < 0 || x[{column}] >= {value})",
    "SUM_AT_LEAST": "(int8_t)({first} + {second}) >= {value}",
    "DIFFERENCE_AT_LEAST": "(int8_t)({first} - {second}) >= {value}",
}
_LEVEL = """
static int level(const ${{name}}_input *x, int place)
{{
    struct level level = READ(struct level, levels, [place]);
    ${{name}}_input v = x[level.column];
    return {missing}v < level.first ? 0 : v > level.last ? level.top : (int)((v - level.first) >> level.shift);
}}
"""
_HOLDS = """
static int holds(const ${{name}}_input *x, int place)
{{
    struct unit unit = READ(struct unit, units, [place]);
{tests}    return 0;
}}
"""
_FOLLOW_RULES = """
static void find_scores(const ${{name}}_input *x, int *scores)
{{
    {index} next = 0;
    for (int c = 0; c < ${{NAME}}_CLASSES; c++)
        scores[c] = READ(int, starts, [c]);
    for (int r = 0; r < RULES; r++) {{
        struct rule rule = READ(struct rule, rules, [r]);
        int any = 0;
        for (int p = 0; p < rule.products; p++, next++) {{
            int all = !any;
            for (int factor; (factor = READ(factor_type, factors, [next])) != 0; next++)
                all = all && (factor > 0 ? holds(x, factor - 1) : !holds(x, -factor - 1));
            any |= all;
        }}
        {outcome}
    }}
}}
"""
_VOTE = "scores[rule.label] += any * rule.vote;"
_FIRST_MATCH = """if (any) {{
            scores[{default}] = 0;
            scores[rule.label] = 1;
            return;
        }}"""


class _Test(NamedTuple):
    """A unit in terms of raw integers. For a pair, `column` and `other` are places among the levels."""

    kind: str
    column: int = 0
    value: int = 0
    other: int = 0
    drop: int = 0
    other_drop: int = 0


class _Level(NamedTuple):
    """A raw integer from `first` to `last` has the level (raw - first) >> shift. Above them it has `top`."""

    column: int
    first: int
    last: int
    shift: int
    top: int
    if_missing: int


def circuit_source(circuit: Circuit, pixels: bool, winner: Winner) -> str:
    """The functions of `winner`. Inputs that are `pixels` are bytes, and are never missing."""
    drops: dict[int, int] = {}  # by paired column, the lowest bits of its level that no unit reads
    for unit in circuit.units:
        if isinstance(unit, PairAtLeast):
            for column, drop in ((unit.column, unit.drop), (unit.other, unit.other_drop)):
                drops[column] = min(drop, drops.get(column, drop))
    levels = [_level(circuit.ports[column], column, drop, pixels) for column, drop in drops.items()]
    tests = {unit: _test(unit, circuit.ports[unit.column], drops, pixels) for unit in circuit.units}
    if sum(len(product) for rule in circuit.rules for product in rule.products) > MOST_PLAIN_FACTORS:
        return _tables(circuit, list(tests.values()), levels, pixels) + winner.source("find_scores")
    return _plain_code(circuit, tests, levels, pixels, winner)


def _level(port: Port, column: int, drop: int, pixels: bool) -> _Level:
    first = port.level_base << port.level_shift
    last = min(port.high, first + (2**LEVEL_BITS << port.level_shift) - 1)
    top, if_missing = (port.levels(np.array([last, first if pixels else port.fill])) >> drop).tolist()
    return _Level(column, first + port.skipped, last + port.skipped, port.level_shift + drop, top, if_missing)


def _test(unit: Unit, port: Port, drops: dict[int, int], pixels: bool) -> _Test:
    match unit:
        case AtLeast(column, code):
            if not port.low < code <= min(port.high, _BRIGHTEST if pixels else code):
                return _Test("CONSTANT", value=int(code <= port.low))
            kind = "AT_LEAST_OR_MISSING" if port.fill >= code and not pixels else "AT_LEAST"
            return _Test(kind, column, code + port.skipped)
        case Equals(column, code):
            if code in port.categories:
                return _Test("CATEGORY_IS", column, port.categories.index(code))
            return _Test("NO_CATEGORY", column, len(port.categories))
        case Missing(column):
            return _Test("IS_MISSING", column)
        case PairAtLeast(column, drop, sign, other, other_drop, threshold):
            kind = "SUM_AT_LEAST" if sign > 0 else "DIFFERENCE_AT_LEAST"
            first, second = map(list(drops).index, (column, other))
            return _Test(kind, first, threshold, second, drop - drops[column], other_drop - drops[other])


def _plain_code(circuit: Circuit, tests: dict[Unit, _Test], levels: list[_Level], pixels: bool, winner: Winner) -> str:
    def factor(test: _Test, negated: bool) -> str:
        first, second = (
            f"(level{place} >> {drop})" if drop else f"level{place}"
            for place, drop in ((test.column, test.drop), (test.other, test.other_drop))
        )
        expression = _TESTS[test.kind].format(**test._asdict(), first=first, second=second)
        return f"!({expression})" if negated else expression

    def condition(rule: Rule) -> str:
        products = [" && ".join(factor(tests[unit], negated) for unit, negated in p) or "1" for p in rule.products]
        return " || ".join(f"({product})" for product in products) if products[1:] else products[0]

    def function(signature: str, statements: list[str]) -> str:
        lines = [*_level_statements(levels, pixels), *statements]
        lines = ["(void)x;"] * all("x[" not in line for line in lines) + lines
        return f"\n{signature}\n{{\n" + "".join(wrapped(line, 4, hanging=4) + "\n" for line in lines) + "}\n"

    if not circuit.voting:
        statements = [f"if ({condition(rule)}) return {rule.label};" for rule in circuit.rules]
        return function(winner.signature, [*statements, f"return {circuit.default};"]) + winner.margin_of_one()
    statements = [f"scores[{label}] = {start};" for label, start in enumerate(circuit.start)]
    statements += [f"if ({condition(rule)}) scores[{rule.label}] += {rule.vote};" for rule in circuit.rules]
    signature = "static void find_scores(const ${name}_input *x, int *scores)"
    return function(signature, statements) + winner.source("find_scores")


def _level_statements(levels: list[_Level], pixels: bool) -> Iterator[str]:
    """A small processor shifts one bit at a time, but moves whole bytes for nothing, so shifts go by way of those."""
    for place, (column, first, last, shift, top, if_missing) in enumerate(levels):
        v, up = f"x[{column}]", -shift % 8
        bits = next(bits for bits in (8, 16, 32) if max(last - first, 2**shift) < 2**bits)
        above = f"(uint{bits}_t)" + (f"({v} - {first})" if first > 0 else f"({v} + {-first})" if first else v)
        if up < 4 and max(last - first, 2**shift) << up < 2**bits:
            above, shift = f"(uint{bits}_t)({above} << {up})" if up else above, shift + up
        level = f"{above} >> {shift}"
        # A compiler warns of a test that no pixel can pass.
        if first > 0 or not pixels:
            below = f"({v} == ${{NAME}}_MISSING ? {if_missing} : 0)" if if_missing else "0"
            level = f"{v} < {first} ? {below} : {level}"
        if last < _BRIGHTEST or not pixels:
            level = f"{v} > {last} ? {top} : {level}"
        yield f"const uint8_t level{place} = (uint8_t)({level});"


def _tables(circuit: Circuit, tests: list[_Test], levels: list[_Level], pixels: bool) -> str:
    rules = circuit.describe()["rules"]
    factors = [factor for *_, products in rules for product in products for factor in (*product, 0)]
    kinds, place_type = [kind for kind in _TESTS if any(t.kind == kind for t in tests)], integer_type(circuit.inputs)
    source = f"\nenum {{ {', '.join(kinds)} }};\nenum {{ RULES = {len(rules)} }};\n"
    if levels:
        ends = integer_type([level[1:3] for level in levels])
        members = [f"{place_type} column;", f"{ends} first, last;", "int8_t shift, top, if_missing;"]
        source += records("level", members, levels)
        source += _LEVEL.format(missing="" if pixels else "v == ${NAME}_MISSING ? level.if_missing\n        : ")
    members = ["int8_t kind;", f"{place_type} column;", f"{integer_type([test.value for test in tests])} value;"]
    members += [f"{place_type} other;", "int8_t drop, other_drop;"] * bool(levels)
    parts = {"column": "unit.column", "value": "unit.value", "first": "(level(x, unit.column) >> unit.drop)"}
    parts["second"] = "(level(x, unit.other) >> unit.other_drop)"
    cases = "".join(f"    if (unit.kind == {kind})\n        return {_TESTS[kind].format(**parts)};\n" for kind in kinds)
    rule_rows = [(label, vote, len(products)) for label, vote, products in rules]
    starts = circuit.start if circuit.voting else [int(label == circuit.default) for label in range(circuit.classes)]
    outcome = _VOTE if circuit.voting else _FIRST_MATCH.format(default=circuit.default)
    return (
        source
        + records("unit", members, (test if levels else test[:3] for test in tests))
        + _HOLDS.format(tests=cases)
        + "\n// A rule holds where any of its products does, and a product where all of its factors do.\n"
        + "// A factor is a unit's place from 1, and is negative where the unit must not hold. 0 ends a product.\n"
        + f"typedef {integer_type(factors)} factor_type;\n"
        + table("factor_type", "factors", factors)
        + records("rule", [f"{integer_type(rule_rows)} label, vote, products;"], rule_rows)
        + "\n// The score of each class before any rule.\n"
        + table("int", "starts", starts)
        + _FOLLOW_RULES.format(index=integer_type(len(factors)), outcome=outcome)
    )
