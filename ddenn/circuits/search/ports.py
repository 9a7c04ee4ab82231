"""Chooses each column's port from the training rows, unless the user has stated it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from ddenn.circuits.formats import OTHER_COLUMNS, stated_ports
from ddenn.circuits.ports import LEVEL_BITS, MOST_BITS, MOST_STEPS, Port
from ddenn.data.encoder import CategoryColumn, Encoder
from ddenn.data.tables import column_key, listed
from ddenn.errors import InputError, in_full
from ddenn.options import suggestion

_DISTINCT_QUANTILES = 256
_FEW_DIGITS = 10**4
_MOST_MERGED_PAIRS = 0.05  # of all pairs of rows, the share that may differ in their values but not in their codes
_MOST_LOST_INFORMATION = 0.01  # the share of the labels' entropy that one threshold within a code may explain
_CHANCE_NATS = 8  # beyond what the best of so many thresholds explains of random labels
_ROUNDING_ULPS = 4  # fractions as near as this differ only by the rounding of whatever computed them
_FEW_ULPS = 1000
_NEAR_CODES = 1000
_LARGEST = 1e200


def fit_ports(
    encoder: Encoder,
    x: np.ndarray,
    input_bits: int | None,
    y: np.ndarray | None = None,
    input_format: str | None = None,
    warn: Callable[[str], None] = lambda notice: None,
) -> tuple[Port, ...]:
    """Fits ports to a raw encoder's inputs `x` and their class numbers `y`. `warn` is told what a port loses."""
    stated = _stated(encoder, input_format)
    labels = np.zeros(len(x), np.int64) if y is None else y

    ports = []
    for place, (name, values) in enumerate(zip(encoder.names, x.T, strict=True)):
        column = encoder.columns[place] if encoder.columns else None
        port = stated.get(name)
        if isinstance(column, CategoryColumn):
            ports.append(_category_port(name, column, port, input_bits))
            continue

        gaps = np.isnan(values)
        if port:
            port = _checked(port, values[~gaps], labels[~gaps], int(gaps.sum()), warn)
        elif input_bits:
            port = Port(name, input_bits, exact=True)
        else:
            port = replace(_number_port(name, values[~gaps], labels[~gaps], warn), flags_missing=bool(gaps.any()))
        ports.append(_with_levels(port, port.codes(values)))

    return tuple(ports)


def _stated(encoder: Encoder, input_format: str | None) -> dict[str, Port]:
    """Gives the ports that the user stated, by the names of their columns."""
    if input_format is None:
        return {}
    if encoder.image:
        raise InputError("--input-format is for the columns of a table; for images, give --input-bits")

    given = stated_ports(input_format)
    others = given.pop(OTHER_COLUMNS, None)
    for name in encoder.left_out:
        if others or column_key(name) in map(column_key, given):
            raise InputError(
                f"column {name!r} has no category in the training rows, so it would lose its field of --input-format "
                "and the bus would move; give it a value in a training row, or leave it out with --ignore"
            )

    names = encoder.names
    ports = {}
    for spelt, port in given.items():
        found = [spelt] if spelt in names else [name for name in names if column_key(name) == column_key(spelt)]
        if len(found) != 1:
            advice = suggestion(spelt, names) or f"; the inputs are {listed(names)}"
            raise InputError(f"--input-format names {spelt!r}, which is not an input column{advice}")
        if found[0] in ports:
            raise InputError(f"--input-format names the column {found[0]!r} twice")

        ports[found[0]] = replace(port, name=found[0])
        is_category = isinstance(encoder.columns[names.index(found[0])], CategoryColumn)
        if is_category and port != Port(spelt, port.bits, scale="1"):
            raise InputError(f"column {found[0]!r} holds categories, so --input-format may give it only u1 to u32")

    return {name: replace(others, name=name) for name in names if others} | ports


def _category_port(name: str, column: CategoryColumn, stated: Port | None, input_bits: int | None) -> Port:
    """Numbers a column's categories. Of a stated port only the width counts, as it may be the one for all columns."""
    count = len(column.categories)
    bits = stated.width if stated else input_bits
    if not bits:
        return Port(name, max(1, count.bit_length()), fill=count, categories=tuple(range(count)))

    numbered = all(category.isdecimal() for category in column.categories)
    codes = tuple(map(int, column.categories)) if numbered else tuple(range(count))
    if len(set(codes)) < count:  # as with 7 and 007
        codes = tuple(range(count))
    if max(codes) >= 2**bits:
        found = f"the category {max(codes)}" if numbered else f"{count} categories"
        room = f"--input-format u{bits}" if stated else f"--input-bits {bits}"
        raise InputError(f"column {name!r} has {found}, which {room} cannot hold")

    spare = min(set(range(count + 1)) - set(codes))
    return Port(name, bits, fill=spare % 2**bits, categories=codes, exact=True)


def _checked(port: Port, known: np.ndarray, y: np.ndarray, gaps: int, warn: Callable[[str], None]) -> Port:
    """Gives a stated port its fill, and warns of what it loses. It stays as the user wants it."""
    if not len(known):
        warn(f"column {port.name!r} is empty in the training rows, so it keeps its field but is not read")
        return port

    port = _filled(port, known)
    about = f"--input-format does not suit column {port.name!r}"
    beyond = known[(known < port.value(port.low)) | (known >= port.value(port.high + 1))]
    if len(beyond):
        warn(
            f"{about}: {len(beyond):,} of {len(known):,} training values, such as {in_full(beyond[0])}, lie beyond its "
            "field and are held at its ends. Check the type, scale and offset"
        )
    elif (loss := _loss(port, known, y)).telling > 1:
        warn(f"{about}: {loss.example}. Give it a smaller scale")

    if gaps and not port.flags_missing:
        warn(
            f"column {port.name!r} is missing in {gaps:,} training rows, which count as its median. To let the circuit "
            "see gaps, add :gaps to its --input-format"
        )
    return port


def _number_port(name: str, known: np.ndarray, y: np.ndarray, warn: Callable[[str], None]) -> Port:
    """Chooses the plainest format that keeps the digits that matter, or else the one that loses least."""
    if not len(known):
        return Port(name, 1)

    largest = float(np.abs(known).max())
    if not 1 / _LARGEST < (largest or 1) < _LARGEST:
        raise InputError(f"the values of column {name!r} reach {largest:g}; give them in another unit")
    if largest >= 2**53 and np.ptp(known) < _FEW_ULPS * np.spacing(largest):
        warn(
            f"the values of column {name!r}, such as {in_full(known[0])}, agree in their first 13 digits or more, and "
            "only about 16 digits are read. If the later ones matter, subtract a constant from the column"
        )

    tried = []
    for port in _formats(name, known, y):
        loss = _loss(port, known, y)
        if loss.severity <= 1:
            return _filled(port, known)
        tried.append((loss, port))

    loss, port = min(tried, key=lambda entry: entry[0].severity)
    warn(
        f"column {name!r} needs more digits than {MOST_BITS} bits hold: {loss.example}. Split it into two columns, or "
        "choose the range that matters with --input-format"
    )
    return _filled(port, known)


def _formats(name: str, known: np.ndarray, y: np.ndarray) -> Iterator[Port]:
    """Yields fixed point, the same from an offset, floating point, and fixed point around the worst of the losses."""
    quantiles = _quantiles(known)
    # A few far outliers may be held at the end of the range, rather than cost all other rows their precision.
    reach = float(np.abs(quantiles[1:-1]).max(initial=0)) or float(np.abs(quantiles).max()) or 1.0
    plain = next(_fixed_point(name, known, _decimals_within(2 ** (MOST_BITS - 1) - 1, reach), Decimal(0)))

    # Where fixed point runs out of bits and an offset does not, the rows need not prove that the lost digits matter.
    if _tells_apart(plain, quantiles) or not _tells_apart(next(_from_offset(name, known, known)), quantiles):
        yield plain
    yield from _from_offset(name, known, known)

    signed = bool(known.min() < 0)
    yield Port(name, MOST_BITS - (not signed), signed, floating=True)
    yield from _from_offset(name, known, known[np.abs(plain.codes(known) - _loss(plain, known, y).code) < _NEAR_CODES])


def _quantiles(values: np.ndarray) -> np.ndarray:
    return np.unique(np.quantile(values, np.linspace(0, 1, _DISTINCT_QUANTILES), method="nearest"))


def _tells_apart(port: Port, quantiles: np.ndarray) -> bool:
    return bool(np.diff(port.codes(quantiles)).all())


def _decimals_within(steps: int, reach: float) -> int:
    return math.floor(math.log10(steps / max(reach, 1 / _LARGEST)))


def _from_offset(name: str, known: np.ndarray, wanted: np.ndarray) -> Iterator[Port]:
    """Yields fixed point for the `wanted` values, from a round number below them. Others get the codes at the ends."""
    low, high = float(wanted.min()), float(wanted.max())
    unit = Decimal(10) ** math.ceil(math.log10(high - low))
    offset = (math.floor(Decimal(repr(low)) / unit) - int(known.min() < low)) * unit
    most = min(_decimals_within(2**30, high - float(offset)), _decimals_within(MOST_STEPS, max(-low, high)))
    return _fixed_point(name, wanted, most, offset, spare_codes=int(known.max() > high))


def _fixed_point(name: str, values: np.ndarray, most: int, offset: Decimal, spare_codes: int = 0) -> Iterator[Port]:
    """Yields ports with ever more decimals, from the first that tells rows apart to one that is exact or has `most`."""
    quantiles = _quantiles(values)
    for decimals in range(min(0, most), most + 1):
        on_a_step = Decimal(math.floor(offset.scaleb(decimals))).scaleb(-decimals).normalize()
        port = Port(name, MOST_BITS, signed=True, decimals=decimals, offset=f"{on_a_step:f}")
        codes = port.codes(values)
        last = decimals == most or np.array_equal(port.value(codes), values)
        if last or (np.ptp(codes) >= _FEW_DIGITS and _tells_apart(port, quantiles)):
            low, high = int(codes.min()), int(codes.max()) + spare_codes
            yield replace(port, bits=max(1, max(high, -low - 1, 0).bit_length() + (low < 0)), signed=low < 0)
        if last:
            return


def _filled(port: Port, known: np.ndarray) -> Port:
    return replace(port, fill=int(np.quantile(port.codes(known), 0.5, method="lower")))


class _Loss(NamedTuple):
    """What a port loses by giving different values one code."""

    # Each of these matters above 1.
    telling: float = 0  # how much the lost digits say of the class
    merged: float = 0  # how many rows lose digits, which may tell the class together with another column
    code: int = 0  # where it loses most
    example: str = ""

    @property
    def severity(self) -> float:
        return max(self.telling, self.merged)


def _loss(port: Port, values: np.ndarray, y: np.ndarray) -> _Loss:
    """Measures what a port loses of some values, whose class numbers are `y`."""
    order = np.argsort(values, kind="stable")
    values, y = values[order], y[order]
    codes = port.codes(values)

    is_whole = (values == np.floor(values)) & (np.abs(values) <= 2**53)
    value_rises = np.diff(values) > _ROUNDING_ULPS * np.abs(np.spacing(values[1:])) * ~(is_whole[1:] & is_whole[:-1])
    code_changes = np.diff(codes) != 0
    hidden = np.flatnonzero(value_rises & ~code_changes)  # the rows after which a code hides a rise
    if not len(hidden):
        return _Loss()

    sharing_code = _run_lengths(code_changes)
    sharing_value = _run_lengths(value_rises | code_changes)
    merged = (sharing_code - sharing_value).mean() / len(values) / _MOST_MERGED_PAIRS

    explained = _explained_by_splits(codes, y)[hidden]
    class_rows = np.bincount(y)
    entropy = _n_log_n(len(y)) - _n_log_n(class_rows).sum()
    by_chance = math.log(len(hidden)) + 1.5 * min(len(class_rows), sharing_code.max()) + _CHANCE_NATS
    telling = explained.max() / max(by_chance, _MOST_LOST_INFORMATION * entropy)

    if telling > 1:
        row = hidden[explained.argmax()]
        remark = "though such digits separate the classes"
    else:
        row = hidden[sharing_code[hidden].argmax()]
        remark = f"with {sharing_code[row]:,} rows in all"

    example = f"{in_full(values[row])} and {in_full(values[row + 1])} get one code, {remark}"
    return _Loss(telling, merged, int(codes[row]), example)


def _run_lengths(breaks: np.ndarray) -> np.ndarray:
    """Counts the rows of each row's run. `breaks` says whether a run ends after each row but the last."""
    runs = np.cumsum(np.append(0, breaks))
    return np.bincount(runs)[runs]


def _n_log_n(counts: int | np.ndarray) -> np.ndarray:
    return counts * np.log(np.maximum(counts, 1))


def _explained_by_splits(codes: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Gives the information gain, in nats, of splitting a code after each row. The codes must be sorted."""

    def growth(keys: np.ndarray) -> np.ndarray:
        """Gives how the sum of n log n over each key's rows on either side changes as a split passes each row."""
        order = np.argsort(keys, kind="stable")
        before, after = np.empty((2, len(keys)), np.int64)
        before[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
        after[order] = np.searchsorted(keys[order], keys[order], "right") - 1 - np.arange(len(keys))
        return _n_log_n(before + 1) - _n_log_n(before) + _n_log_n(after) - _n_log_n(after + 1)

    # The changes within one code add up to zero, so one running sum serves them all.
    return np.cumsum(growth(codes * (y.max() + 1) + y) - growth(codes))


def _with_levels(port: Port, codes: np.ndarray) -> Port:
    """Sets a port's level: its top bits, which need no logic, unless most rows would then share a few levels."""
    low, high = (int(code) for code in np.quantile(codes, [0.02, 0.98], method="nearest"))
    shift = max(0, port.bits - LEVEL_BITS)
    if not shift or (high >> shift) - (low >> shift) >= 6:
        return replace(port, level_shift=shift, level_base=port.low >> shift)

    shift = next(shift for shift in range(port.bits) if (high >> shift) - (low >> shift) // 4 * 4 < 2**LEVEL_BITS)
    return replace(port, level_shift=shift, level_base=(low >> shift) // 4 * 4)
