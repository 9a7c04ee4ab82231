"""Writes a circuit's rules as C. ${name} stands for the prefix of public names.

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
PIXEL = "uint8_t"  # the type of an image's inputs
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

# The functions that interpret the tables of a large circuit.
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
    """A unit as a test of raw integers. For a pair, `column` and `other` are indices into the list of levels."""

    kind: str  # a key of _TESTS
    column: int = 0
    value: int = 0
    other: int = 0
    drop: int = 0  # the low bits that are dropped from the first level, beyond those that its `_Level` drops
    other_drop: int = 0


class _Level(NamedTuple):
    """The quantisation of a column that pairs read.

    A raw integer from `first` to `last` has the level (raw - first) >> shift. Below them it has 0, and above `top`.
    """

    column: int
    first: int
    last: int
    shift: int
    top: int
    if_missing: int


def circuit_source(circuit: Circuit, input_type: str, winner: Winner) -> str:
    """Writes the C functions that `winner` declares. Inputs that are bytes are pixels, and are never missing."""
    pixels = input_type == PIXEL

    drops: dict[int, int] = {}  # by paired column, the lowest bits of its level that no unit reads
    for unit in circuit.units:
        if isinstance(unit, PairAtLeast):
            for column, drop in ((unit.column, unit.drop), (unit.other, unit.other_drop)):
                drops[column] = min(drop, drops.get(column, drop))

    levels = [_level_for(circuit.ports[column], column, drop, pixels) for column, drop in drops.items()]
    tests = {unit: _test_for(unit, circuit.ports[unit.column], drops, pixels) for unit in circuit.units}

    factors = sum(len(product) for rule in circuit.rules for product in rule.products)
    if factors > MOST_PLAIN_FACTORS:
        return _table_code(circuit, list(tests.values()), levels, pixels) + winner.source("find_scores")
    return _plain_code(circuit, tests, levels, input_type, winner)


def _level_for(port: Port, column: int, drop: int, pixels: bool) -> _Level:
    """Restates a port's level, without its lowest `drop` bits, in terms of raw integers."""
    first_code = port.level_base << port.level_shift
    last_code = min(port.high, first_code + (2**LEVEL_BITS << port.level_shift) - 1)
    missing_code = first_code if pixels else port.fill
    top, if_missing = (port.levels(np.array([last_code, missing_code])) >> drop).tolist()

    return _Level(
        column=column,
        first=first_code + port.skipped,
        last=last_code + port.skipped,
        shift=port.level_shift + drop,
        top=top,
        if_missing=if_missing,
    )


def _test_for(unit: Unit, port: Port, drops: dict[int, int], pixels: bool) -> _Test:
    """Restates a unit, which reads its port's codes, in terms of raw integers."""
    match unit:
        case AtLeast(column, code):
            highest_code = min(port.high, _BRIGHTEST) if pixels else port.high
            if not port.low < code <= highest_code:
                return _Test("CONSTANT", value=int(code <= port.low))

            holds_if_missing = port.fill >= code and not pixels
            return _Test("AT_LEAST_OR_MISSING" if holds_if_missing else "AT_LEAST", column, code + port.skipped)

        case Equals(column, code):
            if code in port.categories:
                return _Test("CATEGORY_IS", column, port.categories.index(code))
            return _Test("NO_CATEGORY", column, len(port.categories))

        case Missing(column):
            return _Test("IS_MISSING", column)

        case PairAtLeast(column, drop, sign, other, other_drop, threshold):
            paired_columns = list(drops)
            return _Test(
                kind="SUM_AT_LEAST" if sign > 0 else "DIFFERENCE_AT_LEAST",
                column=paired_columns.index(column),
                value=threshold,
                other=paired_columns.index(other),
                drop=drop - drops[column],
                other_drop=other_drop - drops[other],
            )


def _plain_code(
    circuit: Circuit, tests: dict[Unit, _Test], levels: list[_Level], input_type: str, winner: Winner
) -> str:
    """Writes a small circuit as an `if` statement for each rule."""
    used_tests = [tests[unit] for rule in circuit.rules for product in rule.products for unit, _ in product]
    level_uses = Counter(index for test in used_tests if test.kind in _PAIRS for index in (test.column, test.other))
    conditions = [_condition(rule, tests, level_uses) for rule in circuit.rules]

    # The function with the rules begins with these. The cast keeps a compiler from warning of an unused parameter.
    preamble = ["(void)x;"] if all(test.kind == "CONSTANT" for test in used_tests) else []
    preamble += [
        f"const uint8_t level{index} = find_level{index}(x);" for index, uses in level_uses.items() if uses > 1
    ]

    source = "".join(_level_function(index, level, input_type) for index, level in enumerate(levels))
    if any(test.kind == "AT_LEAST_OR_MISSING" for test in used_tests):
        source += _OR_MISSING.format(kind=input_type, most=2 ** (_bits(input_type) - 1) - 1)

    if not circuit.voting:
        return source + _decision_list(circuit, conditions, preamble, winner)
    if circuit.classes == 2:
        return source + _two_class_vote(circuit, conditions, preamble, winner)
    return source + _multiclass_vote(circuit, conditions, preamble, winner)


def _condition(rule: Rule, tests: dict[Unit, _Test], level_uses: Counter[int]) -> str:
    """Writes a rule as an OR of ANDs. A level that is read once is computed where it is read, to spare registers."""

    def level(index: int, drop: int) -> str:
        whole = f"level{index}" if level_uses[index] > 1 else f"find_level{index}(x)"
        return f"({whole} >> {drop})" if drop else whole

    def factor(test: _Test, negated: bool) -> str:
        first = level(test.column, test.drop)
        second = level(test.other, test.other_drop)
        expression = _PLAIN_TESTS[test.kind].format(**test._asdict(), first=first, second=second)
        return f"!({expression})" if negated else expression

    products = []
    for product in rule.products:
        factors = [factor(tests[unit], negated) for unit, negated in product]
        products.append(" && ".join(factors) or "1")
    return " || ".join(f"({product})" for product in products) if len(products) > 1 else products[0]


def _decision_list(circuit: Circuit, conditions: list[str], preamble: list[str], winner: Winner) -> str:
    """Writes the functions of a circuit in which the first rule that holds gives the class."""
    statements = [
        f"if ({condition}) return {rule.label};" for condition, rule in zip(conditions, circuit.rules, strict=True)
    ]
    return _function(winner.signature, [*preamble, *statements, f"return {circuit.default};"]) + winner.margin_of_one()


def _two_class_vote(circuit: Circuit, conditions: list[str], preamble: list[str], winner: Winner) -> str:
    """Writes the functions of a vote between two classes. One narrow count is smaller and quicker than two scores."""
    start = circuit.start[1] - circuit.start[0]
    votes = [rule.vote if rule.label else -rule.vote for rule in circuit.rules]
    lead_type = integer_type(abs(start) + sum(map(abs, votes)))

    statements = [f"if ({condition}) lead += {vote};" for condition, vote in zip(conditions, votes, strict=True)]
    signature = f"static {lead_type} lead_of_class_1(const ${{name}}_input *x)"
    source = _function(signature, [*preamble, f"{lead_type} lead = {start};", *statements, "return lead;"])
    source += _function(winner.signature, ["return lead_of_class_1(x) > 0;"])

    with_margin = ["int lead = lead_of_class_1(x);", "*margin = lead < 0 ? -lead : lead;", "return lead > 0;"]
    return source + winner.if_margin(_function(winner.margin_signature, with_margin))


def _multiclass_vote(circuit: Circuit, conditions: list[str], preamble: list[str], winner: Winner) -> str:
    """Writes the functions of a vote with a score for each class."""
    statements = [f"scores[{label}] = {start};" for label, start in enumerate(circuit.start)]
    for condition, rule in zip(conditions, circuit.rules, strict=True):
        statements.append(f"if ({condition}) scores[{rule.label}] += {rule.vote};")

    signature = "static void find_scores(const ${name}_input *x, int *scores)"
    return _function(signature, [*preamble, *statements]) + winner.source("find_scores")


def _function(signature: str, statements: list[str]) -> str:
    body = "".join(wrapped(statement, 4, hanging=4) + "\n" for statement in statements)
    return f"\n{signature}\n{{\n{body}}}\n"


def _level_function(index: int, level: _Level, input_type: str) -> str:
    """Writes the function that computes a level from its raw integer.

    A small processor shifts one bit at a time, but moves whole bytes for nothing, so shifts go by way of those.
    """
    column, first, last, shift, top, if_missing = level
    span = max(last - first, 2**shift)
    wide_bits = max(32, _bits(input_type))
    narrow_bits = next(bits for bits in (8, 16, 32) if span < 2**bits)
    narrowed = f"(uint{narrow_bits}_t)above"

    # Where the level lies within one byte, that byte is clamped to its range, and shifted last.
    is_in_one_byte = span >> (shift // 8 * 8) < 256
    last_shift = shift % 8 if is_in_one_byte else 0

    # Otherwise a short shift to the left may bring the level to the edge of a byte.
    left_shift = -shift % 8
    if not last_shift and 0 < left_shift < 4 and span << left_shift < 2**narrow_bits:
        narrowed = f"(uint{narrow_bits}_t)({narrowed} << {left_shift})"
        shift += left_shift

    # As unsigned offsets from `first`, the values above the range come first, then MISSING, and then those below it.
    missing = f"{2 ** (wide_bits - 1) - first}u"
    out_of_range = f"above == {missing} ? {if_missing << last_shift} : above > {missing} ? 0 : {top << last_shift}"
    minus_first = f" {'-' if first > 0 else '+'} {abs(first)}u" if first else ""

    statements = [
        f"const uint{wide_bits}_t above = (uint{wide_bits}_t)x[{column}]{minus_first};",
        f"uint8_t held = (uint8_t)({narrowed} >> {shift - last_shift});",
        f"if (above > {last - first}u) held = {out_of_range};",
        f"return held >> {last_shift};" if last_shift else "return held;",
    ]
    return _function(f"static uint8_t find_level{index}(const ${{name}}_input *x)", statements)


def _bits(c_type: str) -> int:
    return np.iinfo(c_type.removesuffix("_t")).bits


def _table_code(circuit: Circuit, tests: list[_Test], levels: list[_Level], pixels: bool) -> str:
    """Writes a large circuit as tables of levels, units and rules, with the functions that interpret them."""
    kinds = [kind for kind in _TESTS if any(test.kind == kind for test in tests)]
    column_type = integer_type(circuit.inputs)

    source = f"\nenum {{ {', '.join(kinds)} }};\nenum {{ RULES = {len(circuit.rules)} }};\n"
    if levels:
        source += _level_table(levels, column_type, pixels)
    source += _unit_table(tests, kinds, column_type, has_pairs=bool(levels))
    return source + _rule_tables(circuit)


def _level_table(levels: list[_Level], column_type: str, pixels: bool) -> str:
    """Writes the table of levels, and the function `level` that computes one."""
    range_type = integer_type([(level.first, level.last) for level in levels])
    members = [f"{column_type} column;", f"{range_type} first, last;", "int8_t shift, top, if_missing;"]
    missing = "" if pixels else "v == ${NAME}_MISSING ? level.if_missing\n        : "
    return records("level", members, levels) + _LEVEL.format(missing=missing)


def _unit_table(tests: list[_Test], kinds: list[str], column_type: str, has_pairs: bool) -> str:
    """Writes the table of units, and the function `holds` that tests one."""
    value_type = integer_type([test.value for test in tests])
    members = ["int8_t kind;", f"{column_type} column;", f"{value_type} value;"]
    if has_pairs:
        members += [f"{column_type} other;", "int8_t drop, other_drop;"]
    rows = (test if has_pairs else test[:3] for test in tests)

    operands = {
        "column": "unit.column",
        "value": "unit.value",
        "first": "(level(x, unit.column) >> unit.drop)",
        "second": "(level(x, unit.other) >> unit.other_drop)",
    }
    cases = [f"    if (unit.kind == {kind})\n        return {_TESTS[kind].format(**operands)};\n" for kind in kinds]
    return records("unit", members, rows) + _HOLDS.format(tests="".join(cases))


def _rule_tables(circuit: Circuit) -> str:
    """Writes the tables of factors, rules and starting scores, and the function `find_scores` that follows them."""
    rules = circuit.describe()["rules"]
    factors = [factor for *_, products in rules for product in products for factor in (*product, 0)]
    rule_rows = [(label, vote, len(products)) for label, vote, products in rules]

    starts = circuit.start if circuit.voting else [int(label == circuit.default) for label in range(circuit.classes)]
    outcome = _VOTE if circuit.voting else _FIRST_MATCH.format(default=circuit.default)
    return (
        "\n// A rule holds where any of its products does, and a product where all of its factors do.\n"
        + "// A factor is a unit's place from 1, and is negative where the unit must not hold. 0 ends a product.\n"
        + f"typedef {integer_type(factors)} factor_type;\n"
        + table("factor_type", "factors", factors)
        + records("rule", [f"{integer_type(rule_rows)} label, vote, products;"], rule_rows)
        + "\n// The score of each class before any rule.\n"
        + table("int", "starts", starts)
        + _FOLLOW_RULES.format(index=integer_type(len(factors)), outcome=outcome)
    )
