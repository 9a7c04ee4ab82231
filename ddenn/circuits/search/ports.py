"""Chooses each column's port from the training rows."""

import math
from dataclasses import replace

import numpy as np

from ddenn.circuits.ports import LEVEL_BITS, Port
from ddenn.data.encoder import CategoryColumn, Encoder
from ddenn.errors import InputError

MOST_BITS = 32
_DISTINCT_QUANTILES = 256
_FEW_DIGITS = 10**4


def fit_ports(encoder: Encoder, x: np.ndarray, input_bits: int | None) -> tuple[Port, ...]:
    """`x` has a raw encoder's inputs."""
    ports = []
    names = (encoder.dialect and encoder.dialect.spellings) or [column.name for column in encoder.columns]
    for place, values in enumerate(x.T):
        column, name = (encoder.columns[place], names[place]) if names else (None, f"pixel_{place}")
        if isinstance(column, CategoryColumn):
            ports.append(_category_port(name, column, input_bits))
        else:
            port = Port(name, input_bits, exact=True) if input_bits else _number_port(name, values[~np.isnan(values)])
            port = _with_levels(port, port.codes(values))
            ports.append(replace(port, flags_missing=bool(np.isnan(values).any())))
    return tuple(ports)


def _category_port(name: str, column: CategoryColumn, input_bits: int | None) -> Port:
    count = len(column.categories)
    if not input_bits:
        return Port(name, max(1, count.bit_length()), fill=count, categories=tuple(range(count)))
    numbered = all(category.isdecimal() for category in column.categories)
    codes = tuple(map(int, column.categories)) if numbered else tuple(range(count))
    if max(codes) >= 2**input_bits:
        found = f"the category {max(codes)}" if numbered else f"{count} categories"
        raise InputError(f"column {name!r} has {found}, which --input-bits {input_bits} cannot hold")
    spare = min(set(range(count + 1)) - set(codes))
    return Port(name, input_bits, fill=spare % 2**input_bits, categories=codes, exact=True)


def _number_port(name: str, known: np.ndarray) -> Port:
    """Takes the fewest decimals that lose nothing. Long fractions are cut where they no longer tell rows apart."""
    if not len(known):
        return Port(name, 1)
    quantiles = np.unique(np.quantile(known, np.linspace(0, 1, _DISTINCT_QUANTILES), method="nearest"))
    largest = float(np.abs(quantiles).max()) or 1.0
    if not 1e-200 < largest < 1e200:
        raise InputError(f"the values of column {name!r} reach {largest:g}; give them in another unit")
    # A few far outliers may be held at the end of the range, rather than cost all other rows their precision.
    most = math.floor(
        math.log10((2 ** (MOST_BITS - 1) - 1) / (float(np.abs(quantiles[1:-1]).max(initial=0)) or largest))
    )
    for decimals in range(min(0, most), most + 1):
        port = Port(name, MOST_BITS, signed=True, decimals=decimals)
        codes, apart = port.codes(known), np.diff(port.codes(quantiles)).all()
        if np.array_equal(port.value(codes), known) or (apart and np.ptp(codes) >= _FEW_DIGITS):
            break
    low, high = int(codes.min()), int(codes.max())
    bits = max(high, -low - 1, 0).bit_length() + (low < 0)
    return replace(port, bits=max(1, bits), signed=low < 0, fill=int(np.quantile(codes, 0.5, method="lower")))


def _with_levels(port: Port, codes: np.ndarray) -> Port:
    """The top bits need no logic, so they are the level unless most rows would then share a few levels."""
    low, high = (int(code) for code in np.quantile(codes, [0.02, 0.98], method="nearest"))
    shift = max(0, port.bits - LEVEL_BITS)
    if not shift or (high >> shift) - (low >> shift) >= 6:
        return replace(port, level_shift=shift, level_base=port.low >> shift)
    shift = next(shift for shift in range(port.bits) if (high >> shift) - (low >> shift) // 4 * 4 < 2**LEVEL_BITS)
    return replace(port, level_shift=shift, level_base=(low >> shift) // 4 * 4)
