"""The number that a user's regular expression finds in a program's output.

A pattern such as `CD = ([0-9.]+)` does not match `CD = ****`, and takes only the start of `0.43+105`. Either would let
a run that has diverged report a good value, so both are failures here.
"""

import re
from collections import deque
from pathlib import Path

from ddenn.functions.program.printed import SI_PREFIX, matches_in, parse_number, rest_of_line, unreadable

# The parts of a regular expression: an escape, a class, the opening of a group, or any other character.
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]])*\]|\(\?(?!P<)|.", re.DOTALL)
_FINAL_SPACES = re.compile(r"(?:(?:\\s|\\?[ ])[*+?]?)*$")
_FAILED_NUMBER = r"(?:[ \t]*\*+|[ \t]+[-+]?(?i:nan|inf|\.?\d)\S*)"
# The stretch of an expression that matches a number, such as [\d.]+ or -?\d+\.\d*, or else any one token.
_QUANTIFIER = r"(?:[*+?]|\{[\d,]+\})*"
_DIGITS = rf"(?:\\d|\[[-+.\\eEdD]*(?:\\d|0-9)[-+.\\eEdD]*\]){_QUANTIFIER}"
_NUMBER_OR_TOKEN = re.compile(
    rf"(?P<number>(?:-\?|\[[-+]+\]\?)?{_DIGITS}(?:\\\.\??(?:{_DIGITS})?)?)|{_TOKEN.pattern}", re.DOTALL
)

_EXPONENT = re.compile(r"\s?(?:[edqEDQ][-+]\d | [x*\u00d7]\s?10\^) | [edqEDQ]\d", re.VERBOSE)
_MORE_OF_ANY_NUMBER = re.compile(rf"[-+]\d{{3}}(?![\d.]) | \.?\d | \.?\#[A-Z] | {SI_PREFIX}", re.VERBOSE)
_MORE_OF_A_WHOLE_NUMBER = re.compile(r",\d|[ '\u00a0\u202f]\d{3}(?!\d)")


def read_pattern(path: Path, name: str, pattern: re.Pattern[str]) -> float | None:
    """Gives the number in the group of the last match of `pattern`, or None if nothing matches."""
    found = deque(matches_in(_also_matching_failures(pattern), path), maxlen=1)
    if not found:
        return None

    # After a lazy wildcard, the widened pattern can take a good number for a failed one.
    last = pattern.fullmatch(found[0].string, *found[0].span()) or found[0]
    if last[1] is None:
        before, after = rest_of_line(last)
        raise unreadable(name, (before + last[0] + after).rpartition("=")[2])

    value = parse_number(last[1].rstrip().rstrip(",;"))
    if value is None or _is_cut_short(last):
        raise unreadable(name, last.string[last.start(1) : last.end()] + rest_of_line(last)[1])
    return value


def _also_matching_failures(pattern: re.Pattern[str]) -> re.Pattern[str]:
    """Widens a pattern so that its label also matches, with an unset group, where the number is not as expected."""
    before, group, after = _split_at_group(pattern.pattern)
    label = _FINAL_SPACES.sub("", before, count=1)
    spaces = before[len(label) :]

    if label.endswith(("=", ":")):
        failure = r"[ \t]*\S*"
    elif any(token.isalpha() for token in _TOKEN.findall(label + after)):
        failure = _FAILED_NUMBER
    else:  # nothing tells this pattern's lines from others
        return pattern
    return re.compile(f"{_or_diverged(label)}(?:{spaces}{group}|{failure}){_or_diverged(after)}", pattern.flags)


def _or_diverged(expression: str) -> str:
    """Widens the other numbers that a pattern passes over, since those diverge along with the one that it reads."""
    if "(?<" in expression:  # a look-behind must have a fixed width
        return expression

    def widened(part: re.Match[str]) -> str:
        return rf"(?:{part[0]}|\*\*+|[-+]?(?i:nan|inf(?:inity)?))" if part["number"] else part[0]

    return _NUMBER_OR_TOKEN.sub(widened, expression)


def _split_at_group(expression: str) -> tuple[str, str, str]:
    """Gives what stands before the one capturing group, that group with its brackets, and what follows."""
    tokens = _TOKEN.findall(expression)
    start = tokens.index("(")

    depth = 0
    for end, token in enumerate(tokens[start:], start + 1):
        depth += token.startswith("(") - (token == ")")
        if not depth:
            return "".join(tokens[:start]), "".join(tokens[start:end]), "".join(tokens[end:])
    raise ValueError(f"the brackets of {expression!r} do not match")


def _is_cut_short(match: re.Match[str]) -> bool:
    """Says whether the text after a match's group goes on with its number."""
    text, end = match.string, match.end(1)
    if _EXPONENT.match(text, end):
        return True
    if end < match.end():  # the pattern itself says what follows
        return False

    is_whole = match[1].strip().lstrip("-+").isdecimal()
    return bool(_MORE_OF_ANY_NUMBER.match(text, end) or (is_whole and _MORE_OF_A_WHOLE_NUMBER.match(text, end)))
