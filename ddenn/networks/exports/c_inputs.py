"""The C that turns raw values into a network's inputs. ${name} and ${NAME} stand for the prefix of public names."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ddenn.data.encoder import FARTHEST, CategoryColumn, Encoder, Image, NumberColumn, level_step, top_level
from ddenn.exporters.c_interface import image_encoding
from ddenn.exporters.c_syntax import integer_type, records, table, unless_integer_only
from ddenn.networks.exports.cuts import narrow_cut, real_cuts, whole_cut

_LEVELS_OF_COLUMNS = """
void ${{name}}_{function}(const {raw} raw[${{NAME}}_COLUMNS], ${{name}}_input x[${{NAME}}_INPUTS])
{{
    for (int c = 0; c < ${{NAME}}_COLUMNS; c++) {{
        struct column column = READ(struct column, columns, [c]);
        if (column.categories) {{
            for (int k = 0; k < column.categories; k++)
                *x++ = raw[c] == k ? 1 : -1;
        }} else if (column.cut_row < 0 || {missing}) {{
            *x++ = column.if_missing;
        }} else {{
            int k = 0;
            while (k < CUTS && raw[c] >= READ({cut}, {cuts}, [column.cut_row][k]))
                k++;
            *x++ = (int8_t)(LOWEST + STEP * k);
        }}
    }}
}}
"""
_SCALE_COLUMNS = """
void ${{name}}_encode(const double raw[${{NAME}}_COLUMNS], ${{name}}_input x[${{NAME}}_INPUTS])
{{
    for (int c = 0; c < ${{NAME}}_COLUMNS; c++) {{
        struct column column = READ(struct column, columns, [c]);
        double v = raw[c] == raw[c] ? raw[c] : column.fill;
        if (!column.categories)
            *x++ = {uneven}scaled(v, column.low, column.high);
        for (int k = 0; k < column.categories; k++)
            *x++ = raw[c] == k ? 1 : -1;
    }}
}}
"""
_BETWEEN_KNOTS = """
static float between_knots(double v, int first, int count)
{
    for (int k = 0; k + 1 < count; k++) {
        double low = READ(double, knots, [first + k]), high = READ(double, knots, [first + k + 1]);
        if (v < high)
            return (float)((k + (v < low ? 0 : (v - low) / (high - low))) * 2 / (count - 1) - 1);
    }
    return 1;
}
"""
_SCALED = f"""
static float scaled(double v, double low, double high)
{{
    if (!(high > low))
        return 0;
    double exact = (v - low) * 2 / (high - low) - 1;
    return (float)(exact < {-FARTHEST} ? {-FARTHEST} : exact > {FARTHEST} ? {FARTHEST} : exact);
}}
"""
_LEVEL_OF_SUM = """
static int8_t from_sum(int sum)
{
    int k = 0;
    while (k < CUTS && sum >= READ(int16_t, cuts, [k]))
        k++;
    return (int8_t)(LOWEST + STEP * k);
}
"""
_CUT = "// A cut for doubles of 64 bits, and for doubles of 32 where rounding it would move a value to another level.\n"
_CUT += "#define CUT(wide, narrow) (sizeof(double) < 8 ? (narrow) : (wide))\n"


def encoding(encoder: Encoder, decimals: Sequence[int]) -> str:
    """Writes NAME_encode and, for an integer network on a table, NAME_encode_int."""
    if encoder.image:
        return image_encoding(encoder.image, _input_of_square(encoder.image, encoder.levels))
    return _scaled_columns(encoder) if encoder.levels is None else _levels(encoder, encoder.levels, decimals)


def _real_constant(cut: float) -> str:
    """Writes a cut so that it divides written numbers alike on every target."""
    narrow = narrow_cut(cut)
    return repr(cut) if not np.isfinite(narrow) or narrow == np.float32(cut) else f"CUT({cut!r},{narrow!s})"


def _level_sizes(levels: int) -> str:
    return (
        "\n// A number's level is the count of the cuts that it reaches.\n"
        f"enum {{ CUTS = {levels - 1}, LOWEST = {-top_level(levels)}, STEP = {level_step(levels)} }};\n"
    )


def _levels(encoder: Encoder, levels: int, decimals: Sequence[int]) -> str:
    """Writes the encoding of an integer network's columns, from raw integers and from doubles."""
    cut_rows: dict[tuple[NumberColumn, int], int] = {}  # columns with the same levels share a row of cuts
    columns = []
    for column, places in zip(encoder.columns, decimals, strict=True):
        if isinstance(column, CategoryColumn):
            columns.append((column.width, 0, 0))
            continue

        cut_row = -1
        if column.high > column.low:
            cut_row = cut_rows.setdefault((replace(column, name="", fill=0), places), len(cut_rows))
        columns.append((0, cut_row, column.encode(np.array([np.nan]), levels).item()))

    real = [real_cuts(column, levels).tolist() for column, _ in cut_rows]
    whole = [[whole_cut(cut, places) for cut in cuts] for cuts, (_, places) in zip(real, cut_rows, strict=True)]
    if not cut_rows:  # C has no empty arrays
        real, whole = [[0.0] * (levels - 1)], [[0] * (levels - 1)]

    cut_type = integer_type(whole)
    from_integers = table(cut_type, "whole_cuts", whole) + _LEVELS_OF_COLUMNS.format(
        function="encode_int", raw="${name}_raw", missing="raw[c] == ${NAME}_MISSING", cut=cut_type, cuts="whole_cuts"
    )

    from_reals = _CUT + table("double", "real_cuts", [list(map(_real_constant, cuts)) for cuts in real])
    from_reals += _LEVELS_OF_COLUMNS.format(
        function="encode", raw="double", missing="raw[c] != raw[c]", cut="double", cuts="real_cuts"
    )

    members = ["int categories; // 0 for a number", "int cut_row; // -1 if it never varied", "int8_t if_missing;"]
    return _level_sizes(levels) + records("column", members, columns) + from_integers + unless_integer_only(from_reals)


def _scaled_columns(encoder: Encoder) -> str:
    """Writes the encoding of a perceptron's columns."""
    knots: list[float] = []
    columns: list[tuple[float, ...]] = []
    for column in encoder.columns:
        if isinstance(column, CategoryColumn):
            columns.append((column.width, 0, 0, 0, 0, 0))
        else:
            columns.append((0, len(knots), len(column.knots), column.low, column.high, column.fill))
            knots += column.knots

    members = ["int categories; // 0 for a number", "int first_knot, knots;", "double low, high, fill;"]
    source = _SCALED + records("column", members, columns)
    if not knots:
        return source + _SCALE_COLUMNS.format(uneven="")

    uneven = "column.knots ? between_knots(v, column.first_knot, column.knots) : "
    return source + table("double", "knots", knots) + _BETWEEN_KNOTS + _SCALE_COLUMNS.format(uneven=uneven)


def _input_of_square(image: Image, levels: int | None) -> str:
    """Writes the function `from_sum`, which turns the sum of a square of pixels into an input."""
    if levels is None:
        return f"{_SCALED}\nstatic float from_sum(int sum) {{ return scaled(sum, 0, {image.brightest}); }}\n"

    cuts = np.ceil(real_cuts(NumberColumn("", 0.0, float(image.brightest), 0.0), levels)).astype(int)
    return _level_sizes(levels) + table("int16_t", "cuts", cuts) + _LEVEL_OF_SUM
