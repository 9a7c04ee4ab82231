"""Pieces of C. Constant tables are marked IN_FLASH and read with READ, which keeps them out of an AVR's RAM."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ddenn.exporters.comments import wrapped

FLASH = """
#ifdef __AVR__ // where a plain constant would be copied to RAM
#include <avr/pgmspace.h>
#define IN_FLASH PROGMEM
#ifdef __AVR_HAVE_ELPM__ // a table may lie past the 64 KB that a pointer reaches
#define READ(type, table, place) __extension__({ \\
    type copy; \\
    uint16_t bytes_in = (uint16_t)((const char *)&table place - (const char *)table); \\
    memcpy_PF(&copy, pgm_get_far_address(table) + bytes_in, sizeof copy); \\
    copy; })
#else
#define READ(type, table, place) __extension__({ \\
    type copy; \\
    if (sizeof copy > 1) memcpy_P(&copy, &table place, sizeof copy); \\
    else *(uint8_t *)&copy = pgm_read_byte(&table place); \\
    copy; })
#endif
#else
#define IN_FLASH
#define READ(type, table, place) (table place)
#endif
"""
_FIRST_LARGEST = """
{signature}
{{
    {kind} scores[{count}];
    int best = 0;
    {find}(x, scores);
    for (int c = 1; c < {count}; c++)
        if (scores[c] > scores[best])
            best = c;
{margin}    return best;
}}
"""
_MARGIN = """\
    int second = best == 0;
    for (int c = 1; c < {count}; c++)
        if (c != best && scores[c] > scores[second])
            second = c;
    *margin = (${{name}}_margin)scores[best] - (${{name}}_margin)scores[second];
"""


def integer_type(values: Any) -> str:
    """Names the narrowest signed type that holds `values` and their negatives."""
    reach = max(abs(int(np.min(values))), abs(int(np.max(values))))
    return next(f"int{bits}_t" for bits in (8, 16, 32, 64) if reach < 2 ** (bits - 1))


def least_of(integer: str) -> str:
    """Writes out the least value of a type, since avr-libc hides INT32_MIN and its kin from C++."""
    return f"(-{np.iinfo(integer.removesuffix('_t')).max} - 1)"


def string(text: str) -> str:
    """Writes a string literal. Its octal escapes have a fixed length, so no following character can join one.

    A bare ? could form a trigraph, and a bare $ would be taken for the start of ${name}.
    """
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\?$' else f"\\{b:03o}" for b in text.encode()) + '"'


def character(byte: int) -> str:
    """Writes one byte of a table of text, since C99 lets a compiler refuse a string of over 4,095 bytes."""
    return f"'{chr(byte)}'" if byte < 128 and chr(byte).isalnum() else f"'\\{byte:o}'"


def table(kind: str, name: str, values: np.ndarray | Sequence[Any]) -> str:
    """Writes a constant array of one or two dimensions, whose items are numbers or code with no user's text."""

    def row(items: np.ndarray) -> str:
        return ", ".join(f"{item:.8e}f" if kind == "float" else str(item) for item in items.tolist())

    array = np.asarray(values)
    rows = [row(array)] if array.ndim == 1 else [f"{{{row(items)}}}," for items in array]
    body = "\n".join(wrapped(text, 4) for text in rows)
    return f"static const {kind} {name}{''.join(f'[{size}]' for size in array.shape)} IN_FLASH = {{\n{body}\n}};\n"


def records(name: str, members: Iterable[str], rows: Iterable[Iterable[Any]]) -> str:
    """Writes a `struct NAME`, and a constant array of them that is called NAMEs."""
    declared = "".join(f"    {member}\n" for member in members)
    listed = "".join(f"    {{{', '.join(map(str, row))}}},\n" for row in rows)
    return f"\nstatic const struct {name} {{\n{declared}}} {name}s[] IN_FLASH = {{\n{listed}}};\n"


def unless_integer_only(code: str) -> str:
    return f"\n#ifndef ${{NAME}}_INTEGER_ONLY\n{code.strip()}\n#endif\n"


class Winner(NamedTuple):
    """The public function that names the first of the largest scores, and its twin that also gives the margin."""

    function: str  # without the prefix
    inputs: str  # the declaration of its parameter
    with_margin: bool
    kind: str = "int"  # the type of a score
    rivals: str = "${NAME}_CLASSES"  # how many scores there are

    @property
    def signature(self) -> str:
        return f"int ${{name}}_{self.function}(const {self.inputs})"

    @property
    def margin_signature(self) -> str:
        return f"int ${{name}}_{self.function}_margin(const {self.inputs}, ${{name}}_margin *margin)"

    @property
    def declarations(self) -> str:
        return f"{self.signature};\n" + self.if_margin(f"{self.margin_signature};\n")

    def if_margin(self, code: str) -> str:
        """Gives `code` if the margin was asked for, and otherwise nothing."""
        return code if self.with_margin else ""

    def source(self, find: str) -> str:
        """Defines these functions. `find` names the function that fills in the scores."""
        parts = {"kind": self.kind, "count": self.rivals, "find": find}
        plain = _FIRST_LARGEST.format(signature=self.signature, margin="", **parts)
        twin = _FIRST_LARGEST.format(signature=self.margin_signature, margin=_MARGIN.format(**parts), **parts)
        return plain + self.if_margin(twin)

    def margin_of_one(self) -> str:
        """Defines the twin of a function that has no scores."""
        body = f"    *margin = 1;\n    return ${{name}}_{self.function}(x);\n"
        return self.if_margin(f"\n{self.margin_signature}\n{{\n{body}}}\n")

    def by_way_of(self, other: "Winner", before: str, argument: str) -> str:
        """Defines these functions as calls of the `other`'s with `argument`, after the statements `before`."""
        call = f"{{\n{before}    return ${{name}}_{other.function}"
        plain = f"\n{self.signature}\n{call}({argument});\n}}\n"
        twin = f"\n{self.margin_signature}\n{call}_margin({argument}, margin);\n}}\n"
        return plain + self.if_margin(twin)

    def margin_type(self, kind: str) -> str:
        return self.if_margin(f"typedef {kind} ${{name}}_margin;\n")
