"""A circuit's rules as C. ${name} stands for the prefix of public names.

The circuit's inputs are the raw integers themselves, and each threshold is moved to suit them. So no time or flash goes
into a column that is not read. A small circuit becomes plain comparisons, and a large one tables, which are smaller.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ddenn.circuits.network import AtLeast, Circuit, Equals, Missing, PairAtLeast, Rule, Unit
from ddenn.circuits.ports import LEVEL_BITS, Port
from ddenn.exporters.c_syntax import Winner, integer_type, records, table
from ddenn.exporters.comments import wrapped

MOST_PLAIN_FACTORS = 64  # about where the tables become smaller, on an AVR
PIXEL = "uint8_t"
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
_PAIRS = "SUM_AT_LEAST", "DIFFERENCE_AT_LEAST"
_PLAIN_TESTS = _TESTS | {"AT_LEAST_OR_MISSING": "AT_LEAST_OR_MISSING(x[{column}], {value})"}
_OR_MISSING = """
// One comparison does for two: the sum makes ${{NAME}}_MISSING the largest value, and keeps the others' order.
#define AT_LEAST_OR_MISSING(v, least) ((u{kind})(v) + {most}u >= (u{kind})(least) + {most}u)
"""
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


def circuit_source(circuit: Circuit, input_type: str, winner: Winner) -> str:
    """The functions of `winner`. Inputs that are bytes are pixels, and are never missing."""
    pixels = input_type == PIXEL
    drops: dict[int, int] = {}  # by paired column, the lowest bits of its level that no unit reads
    for unit in circuit.units:
        if isinstance(unit, PairAtLeast):
            for column, drop in ((unit.column, unit.drop), (unit.other, unit.other_drop)):
                drops[column] = min(drop, drops.get(column, drop))
    levels = [_level(circuit.ports[column], column, drop, pixels) for column, drop in drops.items()]
    tests = {unit: _test(unit, circuit.ports[unit.column], drops, pixels) for unit in circuit.units}
    if sum(len(product) for rule in circuit.rules for product in rule.products) > MOST_PLAIN_FACTORS:
        return _tables(circuit, list(tests.values()), levels, pixels) + winner.source("find_scores")
    return _plain_code(circuit, tests, levels, input_type, winner)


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


def _plain_code(circuit: Circuit, tests: dict[Unit, _Test], levels: list[_Level], kind: str, winner: Winner) -> str:
    """`kind` is the type of an input. A level that is read once is found where it is read, which spares registers."""
    read = [tests[unit] for rule in circuit.rules for product in rule.products for unit, _ in product]
    uses = Counter(place for test in read if test.kind in _PAIRS for place in (test.column, test.other))
    shared = [f"const uint8_t level{place} = find_level{place}(x);" for place, count in uses.items() if count > 1]

    def level(place: int, drop: int) -> str:
        whole = f"level{place}" if uses[place] > 1 else f"find_level{place}(x)"
        return f"({whole} >> {drop})" if drop else whole

    def factor(test: _Test, negated: bool) -> str:
        first, second = level(test.column, test.drop), level(test.other, test.other_drop)
        expression = _PLAIN_TESTS[test.kind].format(**test._asdict(), first=first, second=second)
        return f"!({expression})" if negated else expression

    def condition(rule: Rule) -> str:
        products = [" && ".join(factor(tests[unit], negated) for unit, negated in p) or "1" for p in rule.products]
        return " || ".join(f"({product})" for product in products) if products[1:] else products[0]

    def function(signature: str, statements: list[str]) -> str:
        unread = all(test.kind == "CONSTANT" for test in read)
        return _function(signature, [*["(void)x;"] * unread, *shared, *statements])

    source = "".join(_level_function(place, one, kind) for place, one in enumerate(levels))
    if any(test.kind == "AT_LEAST_OR_MISSING" for test in read):
        source += _OR_MISSING.format(kind=kind, most=2 ** (_bits(kind) - 1) - 1)
    if not circuit.voting:
        statements = [f"if ({condition(rule)}) return {rule.label};" for rule in circuit.rules]
        source += function(winner.signature, [*statements, f"return {circuit.default};"])
        return source + winner.margin_of_one()
    if circuit.classes == 2:  # one narrow count is smaller and quicker than an array of scores
        start, votes = circuit.start[1] - circuit.start[0], [r.vote if r.label else -r.vote for r in circuit.rules]
        count = integer_type(abs(start) + sum(map(abs, votes)))
        statements = [f"if ({condition(r)}) lead += {vote};" for r, vote in zip(circuit.rules, votes, strict=True)]
        signature = f"static {count} lead_of_class_1(const ${{name}}_input *x)"
        source += function(signature, [f"{count} lead = {start};", *statements, "return lead;"])
        twin = ["int lead = lead_of_class_1(x);", "*margin = lead < 0 ? -lead : lead;", "return lead > 0;"]
        source += _function(winner.signature, ["return lead_of_class_1(x) > 0;"])
        return source + _function(winner.margin_signature, twin) * winner.with_margin
    statements = [f"scores[{label}] = {start};" for label, start in enumerate(circuit.start)]
    statements += [f"if ({condition(rule)}) scores[{rule.label}] += {rule.vote};" for rule in circuit.rules]
    signature = "static void find_scores(const ${name}_input *x, int *scores)"
    return source + function(signature, statements) + winner.source("find_scores")


def _function(signature: str, statements: list[str]) -> str:
    return f"\n{signature}\n{{\n" + "".join(wrapped(line, 4, hanging=4) + "\n" for line in statements) + "}\n"


def _level_function(place: int, level: _Level, kind: str) -> str:
    """A small processor shifts one bit at a time, but moves whole bytes for nothing, so shifts go by way of those.

    Where the level lies within one byte, that byte is held within its range, and shifted last.
    """
    column, first, last, shift, top, if_missing = level
    span, up, wide = max(last - first, 2**shift), -shift % 8, max(32, _bits(kind))
    narrow = next(bits for bits in (8, 16, 32) if span < 2**bits)
    later, part = shift % 8 if span >> (shift // 8 * 8) < 256 else 0, f"(uint{narrow}_t)above"
    if not later and 0 < up < 4 and span << up < 2**narrow:
        part, shift = f"(uint{narrow}_t)({part} << {up})", shift + up
    # Without a sign, the values above the range come first, then MISSING, and then those below the range.
    missing, moved = f"{2 ** (wide - 1) - first}u", f" {'-' if first > 0 else '+'} {abs(first)}u" * bool(first)
    beyond = f"above == {missing} ? {if_missing << later} : above > {missing} ? 0 : {top << later}"
    statements = [
        f"const uint{wide}_t above = (uint{wide}_t)x[{column}]{moved};",
        f"uint8_t held = (uint8_t)({part} >> {shift - later});",
        f"if (above > {last - first}u) held = {beyond};",
        f"return held >> {later};" if later else "return held;",
    ]
    return _function(f"static uint8_t find_level{place}(const ${{name}}_input *x)", statements)


def _bits(kind: str) -> int:
    return np.iinfo(kind.removesuffix("_t")).bits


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
