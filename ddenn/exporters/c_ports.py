"""The C that turns values into a circuit's raw integers. ${name} and ${NAME} stand for the prefix of public names."""

from collections.abc import Sequence

from ddenn.circuits.ports import Port
from ddenn.exporters.c_syntax import records, unless_integer_only
from ddenn.exporters.comments import code_in_words, scaled_value

_ENCODE = """
#include <string.h>

void ${name}_encode_int(const ${name}_raw raw[${NAME}_COLUMNS], ${name}_input x[${NAME}_INPUTS])
{
    memcpy(x, raw, ${NAME}_COLUMNS * sizeof *x);
}
"""
_RAW_INTEGER = """
static double least_value(const struct port *port, ${name}_raw raw)
{
    return ((double)raw * port->times + port->plus) / port->over;
}

static ${name}_raw raw_integer(const struct port *port, double v)
{
    if (v != v || (port->kind == CATEGORY && (v < port->low || v >= port->high + 1.0)))
        return ${NAME}_MISSING;
    if (port->kind == FLOATING) {
        union { float number; int32_t bits; } single = {(float)v};
        return single.bits < 0 ? -(single.bits & INT32_MAX) : single.bits;
    }
    double guess = (v * port->over - port->plus) / port->times;
    if (guess <= port->low || guess >= port->high + 1.0)
        return guess <= port->low ? port->low : port->high;
    ${name}_raw raw = (${name}_raw)guess;
    raw -= raw > guess;
    // The guess may fall just short of a whole number, as 0.29 * 100 does, so the quotients decide.
    return least_value(port, raw) > v ? raw - 1 : raw + (least_value(port, raw + 1) <= v);
}

void ${name}_encode(const double raw[${NAME}_COLUMNS], ${name}_input x[${NAME}_INPUTS])
{
    for (int c = 0; c < ${NAME}_COLUMNS; c++) {
        struct port port = READ(struct port, ports, [c]);
        x[c] = raw_integer(&port, raw[c]);
    }
}
"""


def raw_range(port: Port) -> tuple[int, int]:
    """The raw integers that a port tells apart."""
    return (0, len(port.categories) - 1) if port.categories else (port.low + port.skipped, port.high + port.skipped)


def raw_in_words(port: Port) -> str:
    """A fitted offset is left out, since the C adds it to the thresholds."""
    return code_in_words(port) if port.scale or port.floating else scaled_value(port.decimals)


def port_encoding(ports: Sequence[Port]) -> str:
    """NAME_encode and NAME_encode_int."""
    members = ["int8_t kind;", "${name}_raw low, high;", "double times, plus, over;"]
    rows = [
        ("CATEGORY" if port.categories else "FLOATING" if port.floating else "FIXED", *raw_range(port), *port.line())
        for port in ports
    ]
    reals = "enum { FIXED, FLOATING, CATEGORY };\n" + records("port", members, rows) + _RAW_INTEGER
    return _ENCODE + unless_integer_only(reals)
