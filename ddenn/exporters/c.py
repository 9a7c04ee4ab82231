"""A model as a C99 header and source file. Only networks with real weights need floating point, or a library."""

from string import Template

from ddenn.circuits.network import Circuit
from ddenn.data.encoder import CategoryColumn, Encoder, NumberColumn
from ddenn.exporters.c_circuit import circuit_source
from ddenn.exporters.c_dense import dense_parts
from ddenn.exporters.c_inputs import category_finder, encoding, image_encoding
from ddenn.exporters.c_networks import perceptron, threshold_network
from ddenn.exporters.c_ports import port_encoding, raw_in_words, raw_range
from ddenn.exporters.c_syntax import FLASH, Parts, Winner, integer_type, least_of, string, unless_integer_only
from ddenn.exporters.comments import (
    category_lines,
    class_lines,
    column_lines,
    comment,
    heading,
    image_rule,
    margin_lines,
    missing_lines,
    number_rule,
    reading_lines,
    scaled_value,
    shown,
)
from ddenn.exporters.cuts import decimals_of
from ddenn.model import Model
from ddenn.networks.dense import DenseModel
from ddenn.networks.mlp.network import MLP

_HEADER = """
#ifndef DDENN_${{NAME}}_H
#define DDENN_${{NAME}}_H

#include <stdint.h>

{}
#ifdef __cplusplus
extern "C" {{
#endif

{}
#ifdef __cplusplus
}}
#endif

#endif
"""
_FROM_PIXELS = "void ${name}_encode(const uint8_t pixels[${NAME}_PIXELS], ${name}_input x[${NAME}_INPUTS]);\n"
_FROM_REALS = """
// The number of a category in a column, or -1. The text is UTF-8, and must match byte for byte.
int ${name}_category(int column, const char *text);

// raw holds for each column its number (NAN if missing) or the number of its category (-1 if missing).
void ${name}_encode(const double raw[${NAME}_COLUMNS], ${name}_input x[${NAME}_INPUTS]);
"""
_FROM_INTEGERS = """\
// raw holds for each column its raw integer, the number of its category, or ${NAME}_MISSING.
void ${name}_encode_int(const ${name}_raw raw[${NAME}_COLUMNS], ${name}_input x[${NAME}_INPUTS]);
"""
_IN_TWO_STEPS_OR_ONE = """{}
// Both steps: from raw integers to the class number, with no floating point.
{}
// Define ${{NAME}}_INTEGER_ONLY when compiling to leave out all text and all floating point."""
_LABELS = """
// The label of each class.
extern const char *const ${name}_labels[${NAME}_CLASSES];
"""


def c_files(
    model: Model | DenseModel, name: str, decimals: int | None = None, with_margin: bool = False
) -> dict[str, str]:
    """The text of NAME.h and NAME.c. `decimals` replaces those that each column of an integer network had."""

    def named(code: str) -> str:
        return Template(code).substitute(name=name, NAME=name.upper())

    if isinstance(model, DenseModel):
        parts = dense_parts(model, with_margin)
    else:
        parts = _parts(model, decimals, Winner("predict", "${name}_input x[${NAME}_INPUTS]", with_margin))
    header = comment(["", *parts.about]) + named(_HEADER.format(parts.definitions, parts.declarations))
    source = named(f'#include "${{name}}.h"\n{FLASH}{parts.source}')
    return {f"{name}.h": heading(model) + header, f"{name}.c": heading(model) + source}


def _parts(model: Model, wanted_decimals: int | None, predict: Winner) -> Parts:
    network, encoder = model.network, model.encoder
    if isinstance(network, MLP):
        return _perceptron_parts(model, network, predict._replace(kind="double"))
    if isinstance(network, Circuit):
        decimals, meanings = [port.decimals for port in network.ports], list(map(raw_in_words, network.ports))
        largest = max(max(2**port.bits, *(abs(end) + 1 for end in raw_range(port))) for port in network.ports)
        input_type = "uint8_t" if encoder.image else _raw_type(largest)
        source = image_encoding(encoder) if encoder.image else port_encoding(network.ports)
        source += circuit_source(network, input_type, predict)
    else:
        decimals = [decimals_of(c, wanted_decimals) if isinstance(c, NumberColumn) else 0 for c in encoder.columns]
        meanings = list(map(scaled_value, decimals))
        ends = [(c.low, c.high) if isinstance(c, NumberColumn) else (0, 0) for c in encoder.columns]
        largest = max(
            (int(max(-low, high) * 10.0**d) + 1 for (low, high), d in zip(ends, decimals, strict=True)), default=0
        )
        input_type, source = "int8_t", encoding(encoder, decimals) + threshold_network(model, network, predict)
    definitions = _definitions(encoder, input_type) + predict.margin_type("int")
    if encoder.image:
        encode, raw, declarations, with_text = "encode", "uint8_t raw[${NAME}_PIXELS]", _FROM_PIXELS, _LABELS
    else:
        encode, raw = "encode_int", "${name}_raw raw[${NAME}_COLUMNS]"
        declarations, with_text = _FROM_INTEGERS, _FROM_REALS + _LABELS
        definitions += _raw_definitions(decimals, largest)
    classify = Winner("classify", raw, predict.with_margin)
    declarations += _IN_TWO_STEPS_OR_ONE.format(predict.declarations, classify.declarations)
    if encoder.raw and not (encoder.image and encoder.image.pool > 1):  # encoding would only copy
        source += classify.by_way_of(predict, "", "raw")
    else:
        encoded = f"    ${{name}}_input x[${{NAME}}_INPUTS];\n    ${{name}}_{encode}(raw, x);\n"
        source += classify.by_way_of(predict, encoded, "x")
    about = _about(model, meanings) + margin_lines(model) * predict.with_margin
    source += unless_integer_only(_texts(encoder))
    return Parts(about, definitions, declarations + unless_integer_only(with_text), source)


def _perceptron_parts(model: Model, network: MLP, predict: Winner) -> Parts:
    encoder = model.encoder
    declarations = (_FROM_PIXELS if encoder.image else _FROM_REALS.lstrip()) + "\n"
    declarations += (
        predict.declarations + _LABELS if encoder.classes else f"double ${{name}}_predict(const {predict.inputs});\n"
    )
    source = "\n#include <math.h>\n" + _texts(encoder) + encoding(encoder, ()) + perceptron(model, network, predict)
    about = _about(model, None) + margin_lines(model) * predict.with_margin
    return Parts(about, _definitions(encoder, "float") + predict.margin_type("double"), declarations, source)


def _definitions(encoder: Encoder, input_type: str) -> str:
    pixels = encoder.image.height * encoder.image.width if encoder.image else 0
    sizes = {
        "PIXELS": pixels,
        "COLUMNS": len(encoder.columns),
        "INPUTS": encoder.inputs,
        "CLASSES": len(encoder.classes),
    }
    defined = "".join(f"#define ${{NAME}}_{what} {count}\n" for what, count in sizes.items() if count)
    return f"{defined}\ntypedef {input_type} ${{name}}_input;\n"


def _raw_type(largest: int) -> str:
    return integer_type([largest, 2**31 - 1])


def _raw_definitions(decimals: list[int], largest: int) -> str:
    raw_type = _raw_type(largest)
    return (
        f"typedef {raw_type} ${{name}}_raw;\n\n"
        f"#define ${{NAME}}_MISSING {least_of(raw_type)}\n"
        "// A number's raw integer is its value times ten to the power of its column's decimals, unless the list of\n"
        "// columns above gives another rule.\n"
        f"#define ${{NAME}}_DECIMALS {{{', '.join(map(str, decimals))}}}\n"
    )


def _texts(encoder: Encoder) -> str:
    labels = "".join(f"    {string(label)},\n" for label in encoder.classes)
    defined = f"\nconst char *const ${{name}}_labels[${{NAME}}_CLASSES] = {{\n{labels}}};\n" if labels else ""
    return defined + ("" if encoder.image else category_finder(encoder))


def _about(model: Model, meanings: list[str] | None) -> list[str]:
    """`meanings` says what each column's raw integer is."""
    encoder = model.encoder
    closing = ["", *reading_lines(model), "", *class_lines(encoder)]
    if encoder.image:
        return [*number_rule(encoder), *image_rule(encoder), *closing]
    about = number_rule(encoder)
    if not encoder.raw:
        about += [
            "A category becomes one input for each of the column's categories: +1 for its own, -1 for the others.",
            "A missing or unknown category is -1 in all of them.",
        ]
    about += [*missing_lines(encoder), "", "Columns:"]
    first = 0
    for place, (name, column) in enumerate(zip(encoder.names, encoder.columns, strict=True)):
        if not encoder.raw:
            inputs = f"{first}" if column.width == 1 else f"{first}..{first + column.width - 1}"
            about += column_lines(f"raw[{place}] -> x[{inputs}]", name, column, encoder.levels)
        elif isinstance(column, CategoryColumn):
            about += [f"  raw[{place}]  {shown(name)}: a category", *category_lines(column, range(column.width))]
        else:
            about.append(f"  raw[{place}]  {shown(name)}: a number")
        if meanings and isinstance(column, NumberColumn):
            about.append(f"      its raw integer is {meanings[place]}")
        first += column.width
    return about + closing
