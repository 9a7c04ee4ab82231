"""A circuit as C, with the code that turns values into its raw integers. ${name} stands for the prefix of names."""

from collections.abc import Sequence

from ddenn.circuits.exports.about import (
    NUMBER_RULE,
    closing_lines_of,
    code_in_words,
    heading_of,
    names_read,
    warn_of_list,
    within_budget,
)
from ddenn.circuits.exports.c_rules import PIXEL, circuit_source
from ddenn.circuits.ports import Port
from ddenn.data.encoder import CategoryColumn, Encoder
from ddenn.exporters.c import c_texts
from ddenn.exporters.c_interface import RawIntegers, image_encoding, integer_parts, predictor
from ddenn.exporters.c_syntax import records, unless_integer_only
from ddenn.exporters.comments import category_lines, image_rule, missing_lines, reading_summary, scaled_value, shown
from ddenn.exporters.request import Exported, Request
from ddenn.model import Model

_MEAN_OF_SQUARE = "\nstatic ${name}_input from_sum(int sum) { return (${name}_input)(sum / (POOL * POOL)); }\n"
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


def c_files(models: list[Model], request: Request) -> Exported:
    model = within_budget(models, request)[0]
    warn_of_list(model, request)
    encoder, ports = model.encoder, model.network.ports

    largest = max(max(2**port.bits, *(abs(end) + 1 for end in _raw_range(port))) for port in ports)
    raw = RawIntegers([port.decimals for port in ports], largest)
    if encoder.image:
        input_type, source = PIXEL, image_encoding(encoder.image, _MEAN_OF_SQUARE)
    else:
        input_type, source = raw.c_type, _port_encoding(ports)

    predict = predictor(request.scores)
    source += circuit_source(model.network, input_type, predict)
    about = _about(encoder, ports) + closing_lines_of(model, request.scores)

    parts = integer_parts(encoder, about, source, predict, input_type, raw)
    texts = c_texts(heading_of(model), parts, request.name)
    return Exported(texts, reading=reading_summary(encoder, names_read(model)))


def _about(encoder: Encoder, ports: Sequence[Port]) -> list[str]:
    """Says how the user's values become raw integers."""
    if encoder.image:
        return [NUMBER_RULE, *image_rule(encoder)]

    about = [NUMBER_RULE, *missing_lines(encoder), "", "Columns:"]
    for place, (name, column, port) in enumerate(zip(encoder.names, encoder.columns, ports, strict=True)):
        if isinstance(column, CategoryColumn):
            about += [f"  raw[{place}]  {shown(name)}: a category", *category_lines(column, range(column.width))]
            continue

        # A fitted offset is left out, since the C adds it to the thresholds.
        meaning = code_in_words(port) if port.scale or port.floating else scaled_value(port.decimals)
        about += [f"  raw[{place}]  {shown(name)}: a number", f"      its raw integer is {meaning}"]
    return about


def _raw_range(port: Port) -> tuple[int, int]:
    """Gives the least and the greatest of the raw integers that a port tells apart."""
    return (0, len(port.categories) - 1) if port.categories else (port.low + port.skipped, port.high + port.skipped)


def _port_encoding(ports: Sequence[Port]) -> str:
    """Writes NAME_encode and NAME_encode_int."""
    members = ["int8_t kind;", "${name}_raw low, high;", "double times, plus, over;"]
    rows = [
        ("CATEGORY" if port.categories else "FLOATING" if port.floating else "FIXED", *_raw_range(port), *port.line())
        for port in ports
    ]
    reals = "enum { FIXED, FLOATING, CATEGORY };\n" + records("port", members, rows) + _RAW_INTEGER
    return _ENCODE + unless_integer_only(reals)
