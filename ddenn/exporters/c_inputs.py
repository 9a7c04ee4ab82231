"""The C that turns raw values into a network's inputs. ${name} and ${NAME} stand for the prefix of public names."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ddenn.data.encoder import FARTHEST, CategoryColumn, Encoder, NumberColumn, level_step, top_level
from ddenn.exporters.c_syntax import character, integer_type, records, table, unless_integer_only
from ddenn.exporters.cuts import narrow_cut, real_cuts, whole_cut

_FIND_CATEGORY = """
int ${name}_category(int column, const char *text)
{
    if (column < 0 || column >= ${NAME}_COLUMNS)
        return -1;
    int first = READ(int, first_names, [column]), end = READ(int, first_names, [column + 1]);
    for (int k = first; k < end; k++) {
        int32_t known = READ(int32_t, name_starts, [k]);
        const char *given = text;
        while (*given && READ(char, names, [known]) == *given)
            known++, given++;
        if (READ(char, names, [known]) == *given)
            return k - first;
    }
    return -1;
}
"""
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
_ENCODE_IMAGE = """
void ${name}_encode(const uint8_t pixels[${NAME}_PIXELS], ${name}_input x[${NAME}_INPUTS])
{
    for (long top = 0; top < HEIGHT; top += POOL)
        for (long left = 0; left < WIDTH; left += POOL) {
            int sum = 0;
            for (int k = 0; k < POOL * POOL; k++)
                sum += pixels[(top + k / POOL) * WIDTH + left + k % POOL];
            *x++ = from_sum(sum);
        }
}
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
    """NAME_encode and, for an integer network on a table, NAME_encode_int."""
    if encoder.image:
        return image_encoding(encoder)
    return _scaled_columns(encoder) if encoder.levels is None else _levels(encoder, encoder.levels, decimals)


def category_finder(encoder: Encoder) -> str:
    """NAME_category."""
    lists = [column.categories if isinstance(column, CategoryColumn) else () for column in encoder.columns]
    names = [f"{name}\0".encode() for categories in lists for name in categories] or [b"\0"]  # C has no empty arrays
    return (
        "\n// Every category's name in UTF-8, each with a 0 after it.\n"
        + table("char", "names", [character(byte) for name in names for byte in name])
        + table("int32_t", "name_starts", np.cumsum([0, *map(len, names[:-1])]))
        + table("int", "first_names", np.cumsum([0, *map(len, lists)]))
        + _FIND_CATEGORY
    )


def _real_constant(cut: float) -> str:
    """A cut that divides written numbers alike on every target."""
    narrow = narrow_cut(cut)
    return repr(cut) if not np.isfinite(narrow) or narrow == np.float32(cut) else f"CUT({cut!r},{narrow!s})"


def _level_sizes(levels: int) -> str:
    return (
        "\n// A number's level is the count of the cuts that it reaches.\n"
        f"enum {{ CUTS = {levels - 1}, LOWEST = {-top_level(levels)}, STEP = {level_step(levels)} }};\n"
    )


def _levels(encoder: Encoder, levels: int, decimals: Sequence[int]) -> str:
    rows: dict[tuple[NumberColumn, int], int] = {}  # columns with the same levels share a row of cuts
    columns = []
    for column, places in zip(encoder.columns, decimals, strict=True):
        if isinstance(column, CategoryColumn):
            columns.append((column.width, 0, 0))
            continue
        row = rows.setdefault((replace(column, name="", fill=0), places), len(rows)) if column.high > column.low else -1
        columns.append((0, row, column.encode(np.array([np.nan]), levels).item()))
    real = [real_cuts(column, levels).tolist() for column, _ in rows]
    whole = [[whole_cut(cut, places) for cut in cuts] for cuts, (_, places) in zip(real, rows, strict=True)]
    real, whole = real or [[0.0] * (levels - 1)], whole or [[0] * (levels - 1)]  # C has no empty arrays
    members = ["int categories; // 0 for a number", "int cut_row; // -1 if it never varied", "int8_t if_missing;"]
    cut_type = integer_type(whole)
    return (
        _level_sizes(levels)
        + records("column", members, columns)
        + table(cut_type, "whole_cuts", whole)
        + _LEVELS_OF_COLUMNS.format(
            function="encode_int",
            raw="${name}_raw",
            missing="raw[c] == ${NAME}_MISSING",
            cut=cut_type,
            cuts="whole_cuts",
        )
        + unless_integer_only(
            _CUT
            + table("double", "real_cuts", [list(map(_real_constant, cuts)) for cuts in real])
            + _LEVELS_OF_COLUMNS.format(
                function="encode", raw="double", missing="raw[c] != raw[c]", cut="double", cuts="real_cuts"
            )
        )
    )


def _scaled_columns(encoder: Encoder) -> str:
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


def image_encoding(encoder: Encoder) -> str:
    """NAME_encode for pixels."""
    image, levels = encoder.image, encoder.levels
    assert image
    sizes = f"\nenum {{ HEIGHT = {image.height}, WIDTH = {image.width}, POOL = {image.pool} }};\n"
    if encoder.raw:
        from_sum = "\nstatic ${name}_input from_sum(int sum) { return (${name}_input)(sum / (POOL * POOL)); }\n"
    elif levels is None:
        from_sum = f"{_SCALED}\nstatic float from_sum(int sum) {{ return scaled(sum, 0, {image.brightest}); }}\n"
    else:
        cuts = np.ceil(real_cuts(NumberColumn("", 0.0, float(image.brightest), 0.0), levels)).astype(int)
        from_sum = _level_sizes(levels) + table("int16_t", "cuts", cuts) + _LEVEL_OF_SUM
    return sizes + from_sum + _ENCODE_IMAGE
