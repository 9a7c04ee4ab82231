"""Reads --input-format, with which the user states each column's field on the bus."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ddenn.circuits.ports import MOST_BITS, MOST_STEPS, Port
from ddenn.data.options import names

OTHER_COLUMNS = ""  # stands for the name in an entry that has none
_DECIMAL = r"[+-]?(?:\d{1,20}\.?\d{0,20}|\.\d{1,20})(?:e[+-]?\d\d?)?"
_NUMBER = rf"{_DECIMAL}(?:/{_DECIMAL})?"
_FORMAT = re.compile(
    rf"(?:float|(?P<sign>[su])(?P<bits>\d\d?)(?::(?P<scale>{_NUMBER})(?::(?P<offset>{_NUMBER}))?)?)(?P<gaps>:gaps)?",
    re.ASCII,
)
_EXPECTED = (
    f"entries COLUMN=TYPE[:SCALE[:OFFSET]][:gaps] with commas between them, where TYPE is u1 to u{MOST_BITS}, "
    f"s1 to s{MOST_BITS} or float, such as ax=s12,heat=u10:0.25:-40"
)


def input_format(value: Any) -> str | None:
    """The setting's parser. It also takes a mapping from names to formats, and gives one spelling for one meaning."""
    if value is None or str(value).lower() == "none":
        return None
    if isinstance(value, Mapping):
        value = [f"{name}={spelt}" for name, spelt in value.items()]
    entries = [f"{name}={spelt}" if name else spelt for name, spelt in sorted(_entries(value).items())]
    stated_ports(entries)
    return ",".join('"{}"'.format(entry.replace('"', '""')) if re.search('[,"]', entry) else entry for entry in entries)


def stated_ports(value: Any) -> dict[str, Port]:
    """By the name in each entry, a port that still lacks what the training rows decide: its fill and its levels."""
    return {name: _port(name, spelt) for name, spelt in _entries(value).items()}


def _entries(value: Any) -> dict[str, str]:
    """An entry whose name has a comma goes in quotes, as in a line of CSV."""
    pairs = [entry.rpartition("=")[::2] for entry in names(value)]
    entries = {name.strip(): "".join(spelt.lower().split()) for name, spelt in pairs}
    if len(entries) < len(pairs):
        raise ValueError("a list that names each column once, and has at most one entry without a name")
    if not entries:
        raise ValueError(_EXPECTED)
    return entries


def _port(name: str, spelt: str) -> Port:
    parts = _FORMAT.fullmatch(spelt)
    if not parts or not 1 <= (bits := int(parts["bits"] or MOST_BITS)) <= MOST_BITS:
        raise ValueError(_EXPECTED)
    if not parts["sign"]:
        return Port(name, bits, signed=True, flags_missing=bool(parts["gaps"]), floating=True)
    scale, offset = parts["scale"] or "1", parts["offset"] or "0"
    port = Port(name, bits, parts["sign"] == "s", flags_missing=bool(parts["gaps"]), scale=scale, offset=offset)
    with suppress(ZeroDivisionError):
        if port.step > 0 and abs(port.origin) / port.step < MOST_STEPS:
            return port
    raise ValueError(f"formats in which SCALE is above 0, and OFFSET is within {MOST_STEPS:.0e} times SCALE of 0")
