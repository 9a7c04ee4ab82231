"""The public functions and types of a model that reads columns or pixels, whatever finds its answer."""

from typing import NamedTuple

import numpy as np

from ddenn.data.encoder import CategoryColumn, Encoder, Image
from ddenn.exporters.c import Parts
from ddenn.exporters.c_syntax import Winner, character, integer_type, least_of, string, table, unless_integer_only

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


class RawIntegers(NamedTuple):
    """How the columns' values are given to code that has no floating point."""

    decimals: list[int]  # of each column
    largest: int  # the magnitude that their type must hold

    @property
    def c_type(self) -> str:
        return integer_type([self.largest, 2**31 - 1])


def predictor(with_margin: bool, score_type: str = "int") -> Winner:
    """Describes NAME_predict, which takes the encoded inputs."""
    return Winner("predict", "${name}_input x[${NAME}_INPUTS]", with_margin, score_type)


def integer_parts(
    encoder: Encoder, about: list[str], source: str, predict: Winner, input_type: str, raw: RawIntegers
) -> Parts:
    """Completes a classifier that needs no floating point. `source` defines the encoding and `predict`."""
    # The difference of two sums may need one bit more than they do. Votes are few.
    margin_type = "int" if predict.kind == "int" else f"u{predict.kind}"
    definitions = _definitions(encoder, input_type) + predict.margin_type(margin_type)

    if encoder.image:
        encode, parameter = "encode", "uint8_t raw[${NAME}_PIXELS]"
        declarations, with_text = _FROM_PIXELS, _LABELS
    else:
        encode, parameter = "encode_int", "${name}_raw raw[${NAME}_COLUMNS]"
        declarations, with_text = _FROM_INTEGERS, _FROM_REALS + _LABELS
        definitions += _raw_definitions(raw)

    classify = Winner("classify", parameter, predict.with_margin)
    declarations += _IN_TWO_STEPS_OR_ONE.format(predict.declarations, classify.declarations)
    declarations += unless_integer_only(with_text)

    if encoder.raw and not (encoder.image and encoder.image.pool > 1):  # encoding would only copy
        source += classify.by_way_of(predict, "", "raw")
    else:
        encoded = f"    ${{name}}_input x[${{NAME}}_INPUTS];\n    ${{name}}_{encode}(raw, x);\n"
        source += classify.by_way_of(predict, encoded, "x")

    return Parts(about, definitions, declarations, source + unless_integer_only(_texts(encoder)))


def real_parts(encoder: Encoder, about: list[str], source: str, predict: Winner) -> Parts:
    """Completes a classifier or regressor whose inputs are floats. `source` defines the encoding and `predict`."""
    declarations = (_FROM_PIXELS if encoder.image else _FROM_REALS.lstrip()) + "\n"
    if encoder.classes:
        declarations += predict.declarations + _LABELS
    else:
        declarations += f"double ${{name}}_predict(const {predict.inputs});\n"

    definitions = _definitions(encoder, "float") + predict.margin_type("double")
    return Parts(about, definitions, declarations, "\n#include <math.h>\n" + _texts(encoder) + source)


def image_encoding(image: Image, from_sum: str) -> str:
    """Writes NAME_encode for pixels. `from_sum` defines the function of that name, from a square's sum to an input."""
    sizes = f"\nenum {{ HEIGHT = {image.height}, WIDTH = {image.width}, POOL = {image.pool} }};\n"
    return sizes + from_sum + _ENCODE_IMAGE


def _definitions(encoder: Encoder, input_type: str) -> str:
    sizes = {
        "PIXELS": encoder.image.height * encoder.image.width if encoder.image else 0,
        "COLUMNS": len(encoder.columns),
        "INPUTS": encoder.inputs,
        "CLASSES": len(encoder.classes),
    }
    defined = "".join(f"#define ${{NAME}}_{what} {count}\n" for what, count in sizes.items() if count)
    return f"{defined}\ntypedef {input_type} ${{name}}_input;\n"


def _raw_definitions(raw: RawIntegers) -> str:
    return (
        f"typedef {raw.c_type} ${{name}}_raw;\n\n"
        f"#define ${{NAME}}_MISSING {least_of(raw.c_type)}\n"
        "// A number's raw integer is its value times ten to the power of its column's decimals, unless the list of\n"
        "// columns above gives another rule.\n"
        f"#define ${{NAME}}_DECIMALS {{{', '.join(map(str, raw.decimals))}}}\n"
    )


def _texts(encoder: Encoder) -> str:
    """Writes all that holds the user's text: NAME_labels and NAME_category."""
    source = ""
    if encoder.classes:
        labels = "".join(f"    {string(label)},\n" for label in encoder.classes)
        source += f"\nconst char *const ${{name}}_labels[${{NAME}}_CLASSES] = {{\n{labels}}};\n"
    if not encoder.image:
        source += _category_finder(encoder)
    return source


def _category_finder(encoder: Encoder) -> str:
    lists = [column.categories if isinstance(column, CategoryColumn) else () for column in encoder.columns]
    names = [f"{name}\0".encode() for categories in lists for name in categories] or [b"\0"]  # C has no empty arrays
    return (
        "\n// Every category's name in UTF-8, each with a 0 after it.\n"
        + table("char", "names", [character(byte) for name in names for byte in name])
        + table("int32_t", "name_starts", np.cumsum([0, *map(len, names[:-1])]))
        + table("int", "first_names", np.cumsum([0, *map(len, lists)]))
        + _FIND_CATEGORY
    )
