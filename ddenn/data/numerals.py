"""Numbers as people and spreadsheets write them, with either decimal mark and any separator of thousands."""

import re
from contextlib import suppress

import numpy as np

OTHER_MARK = {".": ",", ",": "."}
MINUS = "\u2212"
_SPACERS = " '\u2019\u00a0\u202f\u2009"  # between thousands


def _number_pattern(mark: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{OTHER_MARK[mark]}{_SPACERS}][0-9]{{3}})+"
    return rf"[-+{MINUS}]?(?:(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+{MINUS}]?[0-9]+)?"


# These three are by decimal mark.
_NUMBER = {mark: re.compile(_number_pattern(mark)) for mark in OTHER_MARK}
_NOT_PLAIN = {mark: re.compile(rf"[^-+0-9eE{mark}]") for mark in OTHER_MARK}
_TO_PLAIN = {
    mark: str.maketrans({**dict.fromkeys(other + _SPACERS), mark: ".", MINUS: "-"})
    for mark, other in OTHER_MARK.items()
}

# These two search a whole column at once, with a cell on each line. They find the numbers that can be read with only
# one decimal mark, such as 1,25, and those that can be read with either, such as 1,250.
ONLY_WITH = {
    mark: re.compile(rf"^(?!{_number_pattern(other)}$){_number_pattern(mark)}$", re.MULTILINE)
    for mark, other in OTHER_MARK.items()
}
EITHER_WAY = re.compile(rf"^[-+{MINUS}]?[1-9][0-9]{{0,2}}[.,][0-9]{{3}}$", re.MULTILINE)

DECIMAL = re.compile(r"[-+]?[0-9]+\.[0-9]*")


def is_number(text: str, marks: str = ".") -> bool:
    """Says whether the text is a number with one of these decimal marks."""
    return any(_NUMBER[mark].fullmatch(text) for mark in marks)


def number_in(text: str, mark: str = ".", otherwise: float = np.nan) -> float:
    return float(text.translate(_TO_PLAIN[mark])) if _NUMBER[mark].fullmatch(text) else otherwise


def numbers_in(texts: list[str], mark: str) -> np.ndarray:
    """Reads a column, with NaN for each text that is no number."""
    column = "".join(texts)
    if not _NOT_PLAIN[mark].search(column):
        is_ready = all(texts) and "," not in column
        plain = texts if is_ready else [text.replace(",", ".") or "nan" for text in texts]
        with suppress(ValueError):  # the usual column needs no pattern match for each cell
            return np.fromiter(map(float, plain), float, len(plain))

    values = {text: number_in(text, mark) for text in set(texts)}
    return np.array([values[text] for text in texts], float)
