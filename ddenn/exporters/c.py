"""Joins the parts of a model's C into a C99 header and a source file."""

from string import Template
from typing import NamedTuple

from ddenn.exporters.c_syntax import FLASH
from ddenn.exporters.comments import comment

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


class Parts(NamedTuple):
    """What differs between the C files of two models. In the code, ${name} and ${NAME} stand for the prefix."""

    about: list[str]  # lines of the header's opening comment
    definitions: str  # the header's sizes and types
    declarations: str
    source: str


def c_texts(heading: str, parts: Parts, name: str) -> dict[str, str]:
    """Gives the text of NAME.h and NAME.c. The first line of each is `heading`."""

    def named(code: str) -> str:
        return Template(code).substitute(name=name, NAME=name.upper())

    header = comment(["", *parts.about]) + named(_HEADER.format(parts.definitions, parts.declarations))
    source = named(f'#include "${{name}}.h"\n{FLASH}{parts.source}')
    return {f"{name}.h": heading + header, f"{name}.c": heading + source}
