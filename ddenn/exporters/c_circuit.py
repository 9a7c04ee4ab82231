"""A circuit's rules as C tables, and the functions that follow them. ${name} stands for the prefix of public names."""

import numpy as np

from ddenn.circuits.network import AtLeast, Circuit, Equals, Missing, PairAtLeast, Unit
from ddenn.circuits.ports import LEVEL_BITS
from ddenn.data.encoder import Encoder
from ddenn.exporters.c_inputs import image_encoding
from ddenn.exporters.c_syntax import integer_type, least_of, records, table, unless_integer_only

_ENCODE = """
static ${name}_input code_of(const struct port *port, ${name}_raw raw)
{
    if (port->categories)
        return raw >= 0 && raw < port->categories ? READ(${name}_input, codes[port->first_code + raw]) : NO_CODE;
    if (raw == ${NAME}_MISSING)
        return NO_CODE;
    return (${name}_input)(raw < port->low ? port->low : raw > port->high ? port->high : raw);
}

void ${name}_encode_int(const ${name}_raw raw[${NAME}_COLUMNS], ${name}_input x[${NAME}_INPUTS])
{
    for (int c = 0; c < ${NAME}_COLUMNS; c++) {
        struct port port = READ(struct port, ports[c]);
        x[c] = code_of(&port, raw[c]);
    }
}
"""
_ENCODE_REALS = """
// The product may fall just short of a whole number, as 0.29 * 100 does, so the quotients decide.
static ${name}_raw rounded_down(const struct port *port, double v, double times, double over)
{
    double product = v * times / over;
    if (v != v)
        return ${NAME}_MISSING;
    if (!port->categories && (product <= port->low || product >= port->high + 1.0))
        return product <= port->low ? port->low : port->high;
    if (port->categories && (v < 0 || v >= port->categories))
        return ${NAME}_MISSING;
    ${name}_raw whole = (${name}_raw)product;
    if ((double)(whole * over / times) > v)
        return whole - 1;
    return whole + ((double)((whole + 1) * over / times) <= v);
}

void ${name}_encode(const double raw[${NAME}_COLUMNS], ${name}_input x[${NAME}_INPUTS])
{
    for (int c = 0; c < ${NAME}_COLUMNS; c++) {
        struct port port = READ(struct port, ports[c]);
        x[c] = code_of(&port, rounded_down(&port, raw[c], READ(double, scales[c][0]), READ(double, scales[c][1])));
    }
}
"""
_UNIT_HOLDS = """
static ${name}_input code(const ${name}_input *x, int column)
{
    return x[column] == NO_CODE ? READ(${name}_input, ports[column].fill) : x[column];
}

// The coarse level that a unit of two columns reads.
static int level(const ${name}_input *x, int column)
{
    ${name}_input whole = code(x, column), base = READ(${name}_input, ports[column].level_base);
    int shift = READ(int8_t, ports[column].level_shift);
    whole = whole < 0 ? ~(~whole >> shift) : whole >> shift; // C leaves the shift of a negative number open
    return whole <= base ? 0 : whole - base > TOP_LEVEL ? TOP_LEVEL : (int)(whole - base);
}

static int holds(const ${name}_input *x, int place)
{
    struct unit unit = READ(struct unit, units[place]);
    switch (unit.test) {
    case AT_LEAST: return code(x, unit.column) >= unit.value;
    case EQUALS: return code(x, unit.column) == unit.value;
    case IS_MISSING: return x[unit.column] == NO_CODE;
    }
    int first = level(x, unit.column) >> unit.drop, second = level(x, unit.other) >> unit.other_drop;
    return (unit.test == SUM_AT_LEAST ? first + second : first - second) >= unit.value;
}
"""
_PREDICT = """
int ${name}_predict(const ${name}_input x[${NAME}_INPUTS])
{
    int scores[${NAME}_CLASSES], best = 0;
    const factor_type *next = factors;
    for (int c = 0; c < ${NAME}_CLASSES; c++)
        scores[c] = READ(int, starts[c]);
    for (int r = 0; r < RULES; r++) {
        struct rule rule = READ(struct rule, rules[r]);
        int any = 0;
        for (int p = 0; p < rule.products; p++, next++) {
            int all = !any;
            for (int factor; (factor = READ(factor_type, *next)) != 0; next++)
                all = all && (factor > 0 ? holds(x, factor - 1) : !holds(x, -factor - 1));
            any |= all;
        }
        if (any && !VOTING)
            return rule.label;
        scores[rule.label] += any * rule.vote;
    }
    for (int c = 1; c < ${NAME}_CLASSES; c++)
        if (scores[c] > scores[best])
            best = c;
    return best;
}
"""


def code_type(circuit: Circuit) -> str:
    """It has a bit to spare, so that differences fit and its least value can mark a missing one."""
    return integer_type([2**port.bits + 2 ** (LEVEL_BITS + 1) for port in circuit.ports])


def circuit_source(circuit: Circuit, encoder: Encoder) -> str:
    return _ports(circuit) + (image_encoding(encoder) if encoder.image else _encoding(circuit)) + _rules(circuit)


def _ports(circuit: Circuit) -> str:
    firsts = np.cumsum([0, *(len(port.categories) for port in circuit.ports)]).tolist()
    members = ["int categories, first_code;", "${name}_input low, high, fill, level_base;", "int8_t level_shift;"]
    rows = [
        (len(port.categories), first, port.low, port.high, port.fill, port.level_base, port.level_shift)
        for port, first in zip(circuit.ports, firsts, strict=False)
    ]
    missing = f"\n#define NO_CODE {least_of(code_type(circuit))} // the input of a missing value\n"
    return missing + records("port", members, rows)


def _encoding(circuit: Circuit) -> str:
    codes = [code for port in circuit.ports for code in port.categories]
    scales = [[10.0 ** max(port.decimals, 0), 10.0 ** max(-port.decimals, 0)] for port in circuit.ports]
    reals = "// A column's value, times the first of these and over the second, is its raw integer.\n"
    reals += table("double", "scales", scales) + _ENCODE_REALS
    return table("${name}_input", "codes", codes or [0]) + _ENCODE + unless_integer_only(reals)


def _unit_record(unit: Unit) -> tuple[object, ...]:
    match unit:
        case AtLeast(column, code):
            return "AT_LEAST", column, 0, 0, 0, code
        case Equals(column, code):
            return "EQUALS", column, 0, 0, 0, code
        case Missing(column):
            return "IS_MISSING", column, 0, 0, 0, 0
        case PairAtLeast(column, drop, sign, other, other_drop, threshold):
            return "SUM_AT_LEAST" if sign > 0 else "DIFFERENCE_AT_LEAST", column, other, drop, other_drop, threshold


def _rules(circuit: Circuit) -> str:
    """C has no empty arrays, so each table of a circuit with no rules gets an entry that is never read."""
    rules = circuit.describe()["rules"]
    factors = [factor for *_, products in rules for product in products for factor in (*product, 0)] or [0]
    column = integer_type(circuit.inputs)
    unit_members = ["int8_t test;", f"{column} column, other;", "int8_t drop, other_drop;", "${name}_input value;"]
    rule_rows = [(label, vote, len(products)) for label, vote, products in rules] or [(0, 0, 0)]
    return (
        "\nenum { AT_LEAST, EQUALS, IS_MISSING, SUM_AT_LEAST, DIFFERENCE_AT_LEAST };\n"
        f"enum {{ TOP_LEVEL = {2**LEVEL_BITS - 1}, RULES = {len(rules)}, VOTING = {int(circuit.voting)} }};\n"
        + records("unit", unit_members, map(_unit_record, circuit.units or [Missing(0)]))
        + "\n// A rule holds where any of its products does, and a product where all of its factors do.\n"
        + "// A factor is a unit's place from 1, and is negative where the unit must not hold. 0 ends a product.\n"
        + f"typedef {integer_type(factors)} factor_type;\n"
        + table("factor_type", "factors", factors)
        + records("rule", [f"{integer_type(rule_rows)} label, vote, products;"], rule_rows)
        + "\n// The score of each class before any vote.\n"
        + table("int", "starts", circuit.start)
        + _UNIT_HOLDS
        + _PREDICT
    )
