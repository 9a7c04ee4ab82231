"""Comparisons and counts from gates. A number is a list of signals, lowest bit first, and has no sign."""

from collections.abc import Sequence
from functools import cache
from itertools import zip_longest

from ddenn.circuits.gates import FALSE, LUT_INPUTS, TRUE, Gates, table_of

Number = list[int]

_ODD = table_of(lambda a, b, c: a ^ b ^ c, 3)
_MAJORITY = table_of(lambda a, b, c: a + b + c >= 2, 3)
_LOW_BIT_OF_LARGER = table_of(lambda a0, a1, b0, b1: max(a0 + 2 * a1, b0 + 2 * b1) & 1, 4)


@cache
def _sum_reaches(weights: tuple[int, ...], threshold: int) -> int:
    return table_of(lambda *bits: sum(w * b for w, b in zip(weights, bits, strict=True)) >= threshold, len(weights))


def constant(value: int, bits: int) -> Number:
    return [value >> bit & 1 for bit in range(bits)]


def at_least(gates: Gates, number: Number, threshold: int) -> int:
    if not 0 < threshold < 2 ** len(number):
        return TRUE if threshold <= 0 else FALSE
    while threshold % 2 == 0:
        number, threshold = number[1:], threshold // 2
    if len(number) <= LUT_INPUTS:
        return gates.gate(_sum_reaches((1, 2, 4, 8)[: len(number)], threshold), *number)
    if len(number) - threshold.bit_length() >= LUT_INPUTS:
        # The small thresholds of a skewed column share the gates that find a high bit set.
        high = gates.any(number[-LUT_INPUTS:])
        return at_least(gates, [*number[:-LUT_INPUTS], high], threshold)
    low = at_least(gates, number[:LUT_INPUTS], threshold % 2**LUT_INPUTS)
    return at_least(gates, [low, *number[LUT_INPUTS:]], threshold >> LUT_INPUTS << 1 | 1)


def equals(gates: Gates, number: Number, value: int) -> int:
    return gates.all([signal ^ 1 ^ (value >> bit & 1) for bit, signal in enumerate(number)])


def sum_at_least(gates: Gates, a: Number, b: Number, threshold: int) -> int:
    """Whether a + b >= threshold. The top bits decide, with up to two such tests of the lower bits as carries."""
    if not 0 < threshold <= 2 ** len(a) + 2 ** len(b) - 2:
        return TRUE if threshold <= 0 else FALSE
    if len(a) + len(b) <= LUT_INPUTS:
        return gates.gate(_sum_reaches((1, 2, 4, 8)[: len(a)] + (1, 2, 4, 8)[: len(b)], threshold), *a, *b)
    low = max(len(a), len(b)) - 1
    if len(a[low - 1 :] + b[low - 1 :]) < LUT_INPUTS and low > 2 and (threshold + 1) % 2 ** (low - 1) < 2:
        low -= 1  # there is one carry, so the last gate has room for three bits
    whole, part = divmod(threshold, 2**low)
    carries = [sum_at_least(gates, a[:low], b[:low], part + step) for step in (0, 2**low)]
    carries = [carry for carry in carries if carry != FALSE]
    certain, carries = carries.count(TRUE), [carry for carry in carries if carry != TRUE]
    weights = (1, 2)[: len(a[low:])] + (1, 2)[: len(b[low:])] + (1,) * len(carries)
    return gates.gate(_sum_reaches(weights, whole + 1 - certain), *a[low:], *b[low:], *carries)


def greater(gates: Gates, a: Number, b: Number) -> int:
    result = FALSE
    for mine, theirs in zip_longest(a, b, fillvalue=FALSE):
        result = gates.gate(_MAJORITY, mine, theirs ^ 1, result)
    return result


def chosen(gates: Gates, condition: int, yes: Number, no: Number) -> Number:
    return [gates.choice(condition, *pair) for pair in zip_longest(yes, no, fillvalue=FALSE)]


def larger(gates: Gates, a: Number, b: Number) -> Number:
    """The top two bits of the larger number follow from the top two of each, so they need not wait for `greater`."""
    a, b = ([*number, *[FALSE] * (max(len(a), len(b), 2) - len(number))] for number in (a, b))
    top = [gates.gate(_LOW_BIT_OF_LARGER, *a[-2:], *b[-2:]), gates.any([a[-1], b[-1]])]
    return chosen(gates, greater(gates, a, b), a[:-2], b[:-2]) + top


def count(gates: Gates, signals: Sequence[int], plus: int = 0) -> Number:
    """How many of `signals` are 1, and `plus` more, by full adders that each turn three bits into two."""
    total, column = [], list(signals)
    for place in range((len(signals) + plus).bit_length()):
        column, carries = column + [TRUE] * (plus >> place & 1), []
        while len(column) > 1:
            three = [*column[:3], FALSE][:3]
            column = [*column[3:], gates.gate(_ODD, *three)]
            carries.append(gates.gate(_MAJORITY, *three))
        total.append(column[0] if column else FALSE)
        column = carries
    return total
