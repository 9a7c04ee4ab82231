"""What a result file may hold of a failure's message.

Files and reports are passed on, and messages quote paths, addresses, commands and credentials. So only plain words and
short numbers are kept. The terminal gets the whole message.
"""

import os
import re

_OMITTED = "..."
_WORD = re.compile(r"""[^\s'"`()\[\]{}<>,;=]+""")
_HARMLESS = re.compile(
    r"""(?:
        _*[^\W\d_][a-z]{0,19}(?:[-_][a-z]{1,20}){0,3}_*   # a word or a name
        | (?:[A-Z][a-z]{2,15}){2,4} | [A-Z]{1,8}          # a class or an abbreviation
        | \w{1,4} | [a-z_]{1,20}\.[a-z]{1,4}              # a short name, such as x0, or a file's
        | [-+]?\d{0,7}(?:\.\d{0,17})?(?:[eEdD]?[-+]\d{1,3})?[a-zA-Z%]{0,3}
        | \W+
    )[.:?!]?""",
    re.VERBOSE,
)
_CREDENTIAL = re.compile(
    r"""token | secret | pass(?:word|wd|phrase) | pwd | credential | bearer | authorization | cookie
        | (?:api|licen[cs]e|access)[-_ ]?key""",
    re.IGNORECASE | re.VERBOSE,
)
_SHORTEST_SECRET = 6  # of an environment variable's value


def without_secrets(message: str) -> str:
    """Gives `message` with dots for each word that is not plain, and for all after a word such as token."""
    credential = _CREDENTIAL.search(message)
    if credential:
        message = f"{message[: credential.end()]} {_OMITTED}"

    for name, value in os.environ.items():
        if len(value) >= _SHORTEST_SECRET and (_CREDENTIAL.search(name) or "KEY" in name):
            message = message.replace(value, _OMITTED)

    return _WORD.sub(lambda word: word[0] if _HARMLESS.fullmatch(word[0]) else _OMITTED, message)


def cause_of_exception(summary: str) -> str:
    """Gives what is stored for an exception, from its one-line `summary`, "Class: message"."""
    kind, separator, message = summary.partition(": ")
    return kind + separator + without_secrets(message[:1000])
