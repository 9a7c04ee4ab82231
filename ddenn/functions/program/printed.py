"""Numbers in the text that a program prints. The last statement of a name decides, and must be readable as a whole."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from ddenn.functions.causes import without_secrets
from ddenn.functions.program.errors import ProgramError

MAX_NAMES = 1000
_BLOCK_CHARACTERS = 2**20
_LONGEST_MATCH = 2**16
_CONTEXT = 1000  # characters on either side of an equals sign; "%f" of the largest double has 316
_LONGEST_VERBATIM = 24  # of an unreadable value, past which it is more likely a message than a number
_LONGEST_QUOTE = 200

# Fortran writes an exponent with D or Q, and leaves out the letter before one of three digits.
_NUMBER = re.compile(
    r"""(?P<mantissa>[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))
        (?: [edq](?P<exponent>[-+]?[0-9]+) | (?<=[0-9])(?P<bare_exponent>[-+][0-9]{3}) )?
        | [-+]?(?:nan|inf(?:inity)?)""",
    re.IGNORECASE | re.VERBOSE,
)
SI_PREFIX = r"(?:[kunpf\u00b5\u03bc]|(?i:meg))(?!\S)"
_DETACHED_EXPONENT = r"[edqEDQ]\s*[-+\u2212]?\s*\d | \(?[xX*\u00d7\u00b7]\s*\(?\d"
# What may follow a number is the end, the next statement, or text that does not go on with the number.
_END_OF_NUMBER = re.compile(
    rf"""[,;.|]?\s*$
        | [\s,;|]+[^\W\d][^\s=]*\s*=
        | [,;.]?\s+(?![\s*^\u00d7\u00b7] | [-+\u2212/.,:]?\s*\d | {_DETACHED_EXPONENT} | {SI_PREFIX})""",
    re.VERBOSE,
)

# An equals sign states a value, unless it is part of a comparison or an arrow.
_EQUALS = re.compile(r"=(?<![=<>!]=)(?![=>])")
# A field of fixed width may leave no space before the next name, above all if its number has overflowed.
_NAME = re.compile(r"(?:^|[,;:|]|\*\*|\d\.\d+(?:[edED][-+]?\d+)?+)([^\W\d]\S*)$")
_BEGINS_STATEMENT = re.compile(r"(?:^|[\d:,;|\]>]|\.\.|\*\*)$")
# These words may end an earlier number or be a part of the name. A short or plural one is taken for a unit.
_DIVERGED = re.compile(r"(?<!\S)[-+]?(?i:nan|inf|infinity)\s+$")
_QUALIFIER = re.compile(r"\b(?:[^\W\d_]{4,}(?<![^su]s)|(?i:min|max|avg|old|new)) $")
_SET_OFF_WORD = re.compile(r"\S(?:[,;]|\s\s)\s*[^\W\d_]+ $")
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def parse_number(text: str) -> float | None:
    """Gives the number that is the whole of `text`, or None."""
    number = _NUMBER.fullmatch(text.strip())
    if number is None or (number["bare_exponent"] and "." not in number["mantissa"]):
        return None

    exponent = number["exponent"] or number["bare_exponent"]
    return float(f"{number['mantissa']}e{exponent}" if exponent else number[0])


def read_statements(path: Path, needed: Collection[str]) -> dict[str, float]:
    """Gives the value of each `name = number` in a file.

    A name whose last value cannot be read, or may be that of another name, is left out. If it is `needed`, the
    evaluation has failed.
    """
    last_values: dict[str, str] = {}
    stated_plainly: set[str] = set()
    doubts: dict[str, str] = {}  # the word before a name's last statement, if "best cost" could be meant for "cost"

    room = MAX_NAMES - len(needed)
    for equals in matches_in(_EQUALS, path):
        before, after = rest_of_line(equals)
        name, word = _stated_name(before)
        if name and (name in last_values or name in needed or len(last_values) < room):
            last_values[name] = after
            doubts[name] = word
            if not word:
                stated_plainly.add(name)

    outputs = {}
    for name, text in last_values.items():
        value = _leading_number(text)
        is_ambiguous = doubts[name] and name in stated_plainly
        if value is not None and not is_ambiguous:
            outputs[name] = value
        elif name in needed:
            raise _ambiguous(name, doubts[name]) if is_ambiguous else unreadable(name, text)
    return outputs


def last_line(path: Path) -> str:
    """Gives the end of the last line of a file that is not blank."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _LONGEST_MATCH))
        lines = file.read(_LONGEST_MATCH).decode(errors="replace").strip().splitlines()
    return lines[-1].strip()[:_LONGEST_QUOTE] if lines else ""


def matches_in(pattern: re.Pattern[str], path: Path) -> Iterator[re.Match[str]]:
    """Yields the matches in a file of any size. It is read in blocks that overlap, since a line may have no end."""
    text = ""
    start = 0
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        while True:
            block = file.read(_BLOCK_CHARACTERS)
            text += block
            if len(block) < _BLOCK_CHARACTERS:
                yield from pattern.finditer(text, start)
                return

            stop = len(text) - _LONGEST_MATCH
            resume = stop
            for match in pattern.finditer(text, start):
                if match.start() >= stop:
                    break
                resume = max(stop, match.end())
                yield match

            text = text[resume - _CONTEXT :]
            start = _CONTEXT


def rest_of_line(match: re.Match[str]) -> tuple[str, str]:
    """Gives what stands before and after a match on its line, without the codes that colour a terminal."""
    start, end = match.span()
    before = match.string[max(0, start - _CONTEXT) : start].rpartition("\n")[2]
    after = match.string[end : end + _CONTEXT].partition("\n")[0]
    if "\x1b" in before or "\x1b" in after:
        return _TERMINAL_CODE.sub("", before), _TERMINAL_CODE.sub("", after)
    return before, after


def _stated_name(before: str) -> tuple[str | None, str]:
    """Gives the name that stands `before` an equals sign, unless it only ends a longer one, as in "total cost".

    With it comes any word that could be either a part of the name or the end of the number before it.
    """
    earlier_statements, follows_statement, text = before.rstrip().rpartition("=")
    words = text.rsplit(None, 1)
    found = _NAME.search(words[-1].rpartition("..")[2]) if words else None
    if found is None:
        return None, ""

    name = found[1]
    lead = text.removesuffix(name)
    if _BEGINS_STATEMENT.search(lead.rstrip()[-2:]):
        return name, ""
    if diverged := _DIVERGED.search(lead):
        is_value = follows_statement and diverged[0] == lead.lstrip()
        return name, "" if is_value else diverged[0].strip()

    # After another statement, a word may be the unit of that one's number.
    if not follows_statement or _SET_OFF_WORD.search(lead) or name in earlier_statements.split():
        return None, ""
    word = _QUALIFIER.search(lead[-_LONGEST_VERBATIM:])
    return name, word[0].strip() if word else ""


def _ambiguous(name: str, word: str) -> ProgramError:
    fault = f"the last statement of {name!r} may be that of a longer name"
    return ProgramError(fault, in_full=f"{fault}, `{word} {name}`; declare the output with a pattern")


def _leading_number(text: str) -> float | None:
    """Gives the number with which `text` begins, or None if what follows might be a part of it."""
    is_cut = len(text) >= _CONTEXT
    text = text.lstrip()
    number = _NUMBER.match(text)
    if number is None or not _END_OF_NUMBER.match(text, number.end()) or (is_cut and number.end() == len(text)):
        return None
    return parse_number(number[0])


def unreadable(name: str, text: str) -> ProgramError:
    """Gives the failure for a last value that is no number. A result file gets only the plain words of a long one."""
    text = text.strip()[:_LONGEST_QUOTE]
    is_message = len(text) > _LONGEST_VERBATIM or text.count("/") > 1
    stored = without_secrets(text) if is_message else text

    fault = f"the last value of {name!r} cannot be read as a number"
    return ProgramError(f"{fault}: `{name} = {stored}`", in_full=f"{fault}: `{name} = {text}`")
