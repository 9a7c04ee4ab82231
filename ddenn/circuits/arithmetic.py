"""Comparisons and counts from gates. A number is a list of signals, lowest bit first, and has no sign."""

from collections.abc import Sequence
from functools import cache
from itertools import zip_longest

from ddenn.circuits.gates import FALSE, TRUE, Gates, table_of

Number = list[int]

_ODD = table_of(lambda a, b, c: a ^ b ^ c, 3)
_MAJORITY = table_of(lambda a, b, c: a + b + c >= 2, 3)
_LOW_BIT_OF_LARGER = table_of(lambda a0, a1, b0, b1: max(a0 + 2 * a1, b0 + 2 * b1) & 1, 4)


@cache
def _sum_reaches(weights: tuple[int, ...], threshold: int) -> int:
    return table_of(lambda *bits: sum(w * b for w, b in zip(weights, bits, strict=True)) >= threshold, len(weights))


def _weights(number: Number) -> tuple[int, ...]:
    return tuple(2**bit for bit in range(len(number)))


def constant(value: int, bits: int) -> Number:
    return [value >> bit & 1 for bit in range(bits)]


def at_least(gates: Gates, number: Number, threshold: int) -> int:
    """Compares a number with a constant, from its lowest bits up."""
    if not 0 < threshold < 2 ** len(number):
        return TRUE if threshold <= 0 else FALSE

    while threshold % 2 == 0:
        number, threshold = number[1:], threshold // 2
    if len(number) <= gates.lut_inputs:
        return gates.gate(_sum_reaches(_weights(number), threshold), *number)

    if len(number) - threshold.bit_length() >= gates.lut_inputs:
        # The small thresholds of a skewed column share the gates that find a high bit set.
        high = gates.any(number[-gates.lut_inputs :])
        return at_least(gates, [*number[: -gates.lut_inputs], high], threshold)

    low = at_least(gates, number[: gates.lut_inputs], threshold % 2**gates.lut_inputs)
    return at_least(gates, [low, *number[gates.lut_inputs :]], threshold >> gates.lut_inputs << 1 | 1)


def equals(gates: Gates, number: Number, value: int) -> int:
    return gates.all([signal ^ 1 ^ (value >> bit & 1) for bit, signal in enumerate(number)])


def sum_at_least(gates: Gates, a: Number, b: Number, threshold: int) -> int:
    """Tests whether a + b >= threshold. The top bits decide, with up to two such tests of the lower bits as carries."""
    if not 0 < threshold <= 2 ** len(a) + 2 ** len(b) - 2:
        return TRUE if threshold <= 0 else FALSE
    if len(a) + len(b) <= gates.lut_inputs:
        return gates.gate(_sum_reaches(_weights(a) + _weights(b), threshold), *a, *b)

    low = max(len(a), len(b)) - 1
    if low > 2:
        most_carries = 1 if (threshold + 1) % 2 ** (low - 1) < 2 else 2
        low -= len(a[low - 1 :] + b[low - 1 :]) + most_carries <= gates.lut_inputs  # the last gate takes more bits

    whole, part = divmod(threshold, 2**low)
    carries = [sum_at_least(gates, a[:low], b[:low], part + step) for step in (0, 2**low)]
    carries = [carry for carry in carries if carry != FALSE]
    certain = carries.count(TRUE)
    carries = [carry for carry in carries if carry != TRUE]

    weights = _weights(a[low:]) + _weights(b[low:]) + (1,) * len(carries)
    return gates.gate(_sum_reaches(weights, whole + 1 - certain), *a[low:], *b[low:], *carries)


def greater(gates: Gates, a: Number, b: Number) -> int:
    result = FALSE
    for mine, theirs in zip_longest(a, b, fillvalue=FALSE):
        result = gates.gate(_MAJORITY, mine, theirs ^ 1, result)
    return result


def difference(gates: Gates, a: Number, b: Number) -> Number:
    """Subtracts b from a, which must be at least as large."""
    result = []
    borrow = FALSE
    for mine, theirs in zip_longest(a, b, fillvalue=FALSE):
        result.append(gates.gate(_ODD, mine, theirs, borrow))
        borrow = gates.gate(_MAJORITY, mine ^ 1, theirs, borrow)
    return result


def chosen(gates: Gates, condition: int, yes: Number, no: Number) -> Number:
    return [gates.choice(condition, *pair) for pair in zip_longest(yes, no, fillvalue=FALSE)]


def larger(gates: Gates, a: Number, b: Number) -> Number:
    """Gives the larger number. Its top two bits follow from the top two of each, and need not wait for `greater`."""
    a, b = ([*number, *[FALSE] * (max(len(a), len(b), 2) - len(number))] for number in (a, b))
    top = [gates.gate(_LOW_BIT_OF_LARGER, *a[-2:], *b[-2:]), gates.any([a[-1], b[-1]])]
    return chosen(gates, greater(gates, a, b), a[:-2], b[:-2]) + top


def count(gates: Gates, signals: Sequence[int], plus: int = 0) -> Number:
    """Counts the `signals` that are 1, and `plus` more, by full adders that each turn three bits into two."""
    if gates.lut_inputs > 4:
        return _count_by_sixes(gates, signals, plus)

    total = []
    column = list(signals)
    for place in range((len(signals) + plus).bit_length()):
        column += [TRUE] * (plus >> place & 1)
        carries = []
        while len(column) > 1:
            three = [*column[:3], FALSE][:3]
            column = [*column[3:], gates.gate(_ODD, *three)]
            carries.append(gates.gate(_MAJORITY, *three))
        total.append(column[0] if column else FALSE)
        column = carries
    return total


@cache
def _bit_of_sum(weights: tuple[int, ...], bit: int) -> int:
    return table_of(lambda *bits: sum(w * b for w, b in zip(weights, bits, strict=True)) >> bit & 1, len(weights))


def _count_by_sixes(gates: Gates, signals: Sequence[int], plus: int) -> Number:
    """Counts by 6:3 compressors, each of three LUTs, so that a vote takes about one LUT and not two.

    Where a place has fewer than six bits left, bits of the next place join them, while the sum stays below 8.
    """
    places = (len(signals) + plus).bit_length()
    columns = [[TRUE] * (plus >> place & 1) for place in range(places + 2)]
    columns[0] += signals

    for place in range(places):
        while len(columns[place]) > 1:
            ones = columns[place][: gates.lut_inputs]
            twos = columns[place + 1][: min(gates.lut_inputs - len(ones), (7 - len(ones)) // 2)]
            twos *= len(ones) > 3 or len(twos) > 1  # one such bit alone would cost a LUT and save none
            del columns[place][: len(ones)], columns[place + 1][: len(twos)]

            weights = (1,) * len(ones) + (2,) * len(twos)
            for bit in range(sum(weights).bit_length()):
                columns[place + bit].append(gates.gate(_bit_of_sum(weights, bit), *ones, *twos))

    return [column[0] if column else FALSE for column in columns[:places]]
