"""The help of the commands that search is short, and shows only what applies."""

import re

import pytest

from ddenn.cli.main import _command


def flags_in_help(capsys, command, flag):
    with pytest.raises(SystemExit):
        _command([command, flag])
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= 100
    return re.findall(r"^  (--[\w-]+)", text, re.MULTILINE)[1:]


@pytest.mark.parametrize(
    ("command", "first", "hidden"),
    [
        ("dde", "--target", ["--regression"]),
        ("cpso", "--target", ["--levels", "9"]),
        ("circuit", "--target", ["--preset", "paper"]),
        ("minimize", "--evaluations", []),
    ],
)
def test_the_help_has_a_dozen_flags_and_those_that_it_hides_are_still_parsed(capsys, command, first, hidden):
    main, every = (flags_in_help(capsys, command, flag) for flag in ("--help", "--help-all"))
    assert main[0] == first and len(main) <= 13 and set(main) < set(every) and not set(hidden) & set(every)
    _command([command, "problem", *hidden])  # raises InputError for an unknown flag
