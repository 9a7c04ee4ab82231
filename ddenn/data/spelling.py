"""Decides which spellings of a category are one value."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

from ddenn.data.numerals import DECIMAL, MINUS

_WHOLE = re.compile(rf"([-+{MINUS}]?)(0|[1-9][0-9]*)(?:\.0*)?")
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_]{2})[-_](?=[^\W\d_]{2})")


def category_key(text: str, as_version_0_1: bool = False) -> str:
    """Gives one key to the spellings that saving a file can swap: 2, +2 and 2.0, True and TRUE, one space and another.

    Version 0.1 told +2 from 2, and took 3.10 for 3.1.
    """
    if as_version_0_1:
        if DECIMAL.fullmatch(text):
            return text.rstrip("0").rstrip(".")
    elif whole := _WHOLE.fullmatch(text):
        sign, digits = whole.groups()
        return digits if sign in "+" or digits == "0" else f"-{digits}"

    return text.lower() if text.lower() in ("true", "false") else " ".join(text.split())


def loose_key(text: str) -> str:
    """Gives one key also to the spellings that a typist can swap: day, Day and day., or part-time and part time."""
    plain = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    return category_key(_BETWEEN_WORDS.sub(" ", plain).removesuffix(".") or plain)


def usual_spellings(labels: Iterable[str], merge_all: bool = False) -> list[str]:
    """Gives the spellings that stand as categories of their own.

    Letter case can carry meaning, as in m and M, so a spelling is taken for a slip only where it is rare beside a like
    one: at most half the square root of that one's count. This allows 1 among 4, 5 among 100, and 50 among 10,000.
    With `merge_all`, only the commonest of like spellings stands.
    """
    families: dict[str, Counter[str]] = defaultdict(Counter)
    first_spelling: dict[str, str] = {}
    for label, count in sorted(Counter(labels).items()):
        families[loose_key(label)][first_spelling.setdefault(_exact_key(label), label)] += count

    usual = []
    for family in families.values():
        (commonest, most), *others = family.most_common()
        usual.append(commonest)
        if not merge_all:
            usual += [spelling for spelling, count in others if 4 * count**2 > most]
    return usual


def corrections(labels: Iterable[str], usual: Iterable[str]) -> dict[str, str]:
    """Maps each label that is none of the `usual` spellings, but is like exactly one of them, to that one."""
    families: dict[str, dict[str, str]] = defaultdict(dict)
    for spelling in usual:
        families[loose_key(spelling)][_exact_key(spelling)] = spelling

    found = {}
    for label in sorted(set(labels)):
        family = families.get(loose_key(label), {})
        if len(family) == 1 and _exact_key(label) not in family:
            (found[label],) = family.values()
    return found


def _exact_key(text: str) -> str:
    return category_key(unicodedata.normalize("NFC", text))
