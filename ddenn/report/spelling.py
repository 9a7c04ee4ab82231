"""Settings and users' names as text that is safe to show."""

import re
from collections.abc import Sequence
from typing import Any

# The folders of an absolute path. A folder's name may hold spaces, but does not end with one.
_FOLDERS = re.compile(r"""(?<![\w.)\]/])(?:~\w*)?/+(?:[^\s/'"]+(?: [^\s/'"]+)*/+)+""")
_LONGEST_VALUE = 60


def spell(value: Any) -> str:
    """Writes a value as its flag takes it, on one line and with no control codes."""
    if isinstance(value, tuple):
        return ",".join(map(spell, value)) or "none"
    if isinstance(value, str):
        return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in value)
    return repr(value).lower().removesuffix(".0")


def without_folders(text: str) -> str:
    """Cuts each absolute path down to its last name, since reports are passed on to other people."""
    return _FOLDERS.sub(".../", text)


def setting_word(setting: str) -> str:
    return spell(setting).replace("_", "-")


def assignment(setting: str, value: Any) -> str:
    """Writes a setting with its value, for a label or a note. A long value, such as a start point, is cut short."""
    text = without_folders(spell(value))
    if len(text) > _LONGEST_VALUE:
        text = f"{text[: _LONGEST_VALUE // 2]}..."
    return f"{setting_word(setting)}={text}"


def frozen(value: Any) -> Any:
    """Turns a value from JSON into a form that can be a key."""
    if isinstance(value, dict):
        return tuple(f"{name}={spell(frozen(item))}" for name, item in value.items())
    return tuple(map(frozen, value)) if isinstance(value, list) else value


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def capitalised(text: str) -> str:
    """Capitalises the first letter. Unlike `str.capitalize`, it leaves the others as they are."""
    return text[:1].upper() + text[1:]


def ranges(numbers: Sequence[int], most: int = 20) -> str:
    """Writes sorted run numbers as "0-3, 7", cut short after `most` spans."""
    present = set(numbers)
    starts = [number for number in numbers if number - 1 not in present]
    ends = [number for number in numbers if number + 1 not in present]
    spans = [str(start) if start == end else f"{start}-{end}" for start, end in zip(starts, ends, strict=True)]

    if len(spans) > most:
        spans[most:] = [f"... ({len(numbers)} in all)"]
    return ", ".join(spans)
