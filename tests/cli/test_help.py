"""The help of the commands that search is short, and shows only what applies."""

import re

import pytest

from ddenn.cli.main import _command
from ddenn.errors import InputError


def flags_in_help(capsys, command, flag, *more):
    with pytest.raises(SystemExit):
        _command([command, flag, *more])
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= 100
    return re.findall(r"^  (--[\w-]+)", text, re.MULTILINE)[1:]


@pytest.mark.parametrize("command", ["dde", "cpso", "circuit", "minimize"])
def test_the_short_help_has_a_dozen_of_the_flags(capsys, command):
    main, every = (flags_in_help(capsys, command, flag) for flag in ("--help", "--help-all"))
    assert main[0] == ("--evaluations" if command == "minimize" else "--target")
    assert len(main) <= 14 and set(main) < set(every)


def test_minimize_shows_only_the_flags_of_the_chosen_method(capsys):
    auto, dde, cpso = (
        set(flags_in_help(capsys, "minimize", "--help-all", *method))
        for method in ([], ["--method", "dde"], ["--method=cpso"])
    )
    assert len(auto) <= 28 and "--parallel" in auto - dde - cpso
    assert "--islands" in dde - auto - cpso and "--particles" in cpso - auto - dde
    _command(["minimize", "a.toml", "--islands", "2"])  # which then means differential evolution


@pytest.mark.parametrize(
    "words", ["dde x --regression", "circuit x --preset paper", "circuit x --levels 9", "minimize x --hybrid"]
)
def test_a_flag_that_would_do_nothing_is_refused(words):
    with pytest.raises(InputError, match="unknown flag"):
        _command(words.split())
