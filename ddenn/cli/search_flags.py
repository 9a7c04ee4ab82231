"""The flags of the commands that search, and their help. Most follow from the declarations of the settings."""

import argparse
from collections.abc import Mapping
from dataclasses import Field
from functools import partial
from typing import Any, NamedTuple

from ddenn.data.options import DataOptions
from ddenn.engine.config import spell
from ddenn.engine.handling import Handling
from ddenn.methods import AUTO, METHODS, OWN
from ddenn.options import ROWS, flag, options_of, switch

METHODS_OF_MINIMIZE = (AUTO, "dde", "cpso")

_HELP_WIDTH = 100
_ROWS = "monk1, monk2, monk3, mnist, a table, or a folder of IDX files"

# What stands for a flag's value in the help. Any other flag has X.
_NAMES_BY_VALUE = {
    "N": "seed iterations evaluations islands population subswarms particles hidden max_luts max_inputs parallel "
    "retries max_failures train_rows levels input_bits ranks_per_evaluation call_size record_limit",
    "COLUMN": "target groups",
    "COLUMNS": "ignore categorical",
    "FILE": "test",
    "DIR": "folder",
    "NAME": "strategy activation",
    "SECONDS": "timeout",
    "SHARE": "holdout validation false_alarms choose_on",
    "FORMATS": "input_format",
    "WEIGHTS": "class_weight",
    "4|6": "lut_inputs",
    "raise|skip": "on_error",
}
_VALUES = {name: value for value, names in _NAMES_BY_VALUE.items() for name in names.split()}
_BUDGET_OF_MINIMIZE = (
    "the budget (default 1,000 for a program, and otherwise 10,000 for each variable, up to 2 million)"
)


class _Command(NamedTuple):
    problem: str
    examples: tuple[str, ...]
    main: str  # the flags that most users need, in the order of the help
    papers: str = ""
    lacks: str = ""  # the data options that do not apply


_COMMANDS = {
    "dde": _Command(
        f"{_ROWS}; or a problem as `ddenn minimize` takes it",
        ("mpirun -n 16 ddenn dde monk1", "ddenn dde parts.csv --target faulty --out parts.h5"),
        "target ignore out runs preset seed",
        "strategy islands mutation crossover phi iterations",
        lacks="regression",
    ),
    "cpso": _Command(
        f"{_ROWS}; or a problem as `ddenn minimize` takes it",
        ("mpirun -n 5 ddenn cpso mnist", "ddenn cpso parts.csv --target faulty --hidden 20 --out parts.h5"),
        "target ignore regression bits out runs preset seed",
        "hidden activation subswarms particles bound iterations",
    ),
    "circuit": _Command(
        _ROWS,
        ("ddenn circuit parts.csv --target faulty --max-luts 100 --out parts.h5",),
        "target ignore max_luts out lut_inputs max_inputs input_format class_weight test groups time_order seed",
        lacks="regression levels",
    ),
    "minimize": _Command(
        "a program in a TOML file, or a ddenn.Problem as FILE.py:NAME or MODULE:NAME",
        (
            "mpirun -n 16 ddenn minimize amp.toml --evaluations 1000 --timeout 600 --on-error skip",
            "ddenn minimize task.py:problem --evaluations 1000 --out task.h5",
        ),
        "evaluations out objective stop_error start timeout on_error retries parallel asynchronous method seed",
    ),
}


def add_saving_flags(parser: Any) -> None:
    parser.add_argument(
        "--checkpoint-every", default=60, metavar="SECONDS", help="most time between saves (default 60)"
    )
    parser.add_argument(
        "--ranks-per-run",
        metavar="N",
        help="MPI processes that share a run, which changes no result; 1 is quickest for many runs (default: chosen "
        "for the job)",
    )
    parser.add_argument("--quiet", action="store_true", help="show no progress bar")


def add_search_flags(parser: argparse.ArgumentParser, command: str) -> None:
    """`minimize` takes the settings of all its methods, but shows only those of the one that --method names."""
    flags = _Flags(parser, command)
    flags.add_general_flags()

    if command == "minimize":
        flags.add_settings_of_minimize(_method_among(getattr(parser, "words", ())))
    else:
        flags.add_settings_of_method()
    flags.add_help()


def _method_among(words: list[str] | tuple[()]) -> str:
    """Finds the method before the flags are parsed, since the help comes before the end of that."""
    finder = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    finder.add_argument("--method", nargs="?")
    method = (finder.parse_known_args(words)[0].method or AUTO).lower()
    return method if method in METHODS_OF_MINIMIZE else OWN if ":" in method else AUTO


class _Help(argparse.Action):
    """Shows the help without the groups in `const`, which only --help-all has."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, values: Any, flag: str | None = None) -> None:
        if self.const is not None:
            parser._action_groups = [group for group in parser._action_groups if group not in self.const]
            parser.epilog = f"{parser.prog} --help-all lists every flag."
        parser.print_help()
        parser.exit()


class _Flags:
    """Adds a command's flags to its parser, each in its section of the help."""

    def __init__(self, parser: argparse.ArgumentParser, command: str) -> None:
        self._parser = parser
        self._name = command
        self._command = own = _COMMANDS[command]

        parser.usage = f"ddenn {command} PROBLEM [flags]"
        parser.description = f"{parser.description}\n\nexamples:\n" + "\n".join(f"  {line}" for line in own.examples)
        parser.formatter_class = partial(argparse.RawDescriptionHelpFormatter, max_help_position=27, width=_HELP_WIDTH)
        parser._positionals.title = "the problem"
        parser._optionals.title = "help"
        parser.add_argument("problem", metavar="PROBLEM", help=own.problem)

        self._main = parser.add_argument_group("main flags")
        self._papers = parser.add_argument_group("the paper's settings, with the defaults of --preset paper")
        titles = {
            "saving": "saving and ranks",
            "settings": "more settings" + (", with the defaults of --preset paper" if own.papers else ""),
            "evaluations": "evaluations of your own program or function",
            "data": "data",
        }
        self._more = {section: parser.add_argument_group(title) for section, title in titles.items()}

    def _add(self, name: str, section: str, **keywords: Any) -> None:
        """A flag that is not given stays out of the parsed arguments, unless it has a default here."""
        group = self._more[section]
        if name in self._command.main.split():
            group = self._main
        elif name in self._command.papers.split():
            group = self._papers
        keywords.setdefault("default", argparse.SUPPRESS)
        group.add_argument(flag(name), **keywords)

    def _add_option(self, entry: Field[Any], section: str, text: str) -> None:
        is_switch = entry.metadata["parse"] is switch
        kind = {"action": argparse.BooleanOptionalAction} if is_switch else {"metavar": _VALUES.get(entry.name, "X")}
        self._add(entry.name, section, help=text.replace("%", "%%"), **kind)

    def _add_options(self, declared: type, section: str, defaults: Mapping[str, Any]) -> None:
        for name, entry in options_of(declared).items():
            if name not in self._command.lacks.split():
                self._add_option(entry, section, _help_with_default(entry, defaults.get(name, entry.default)))

    def add_general_flags(self) -> None:
        runs = 1 if self._name == "minimize" else METHODS[self._name].default_runs
        self._add("runs", "settings", default=runs, metavar="N", help="independent runs (default %(default)s)")

        text = "result file, which the same command continues (default: one in results/)"
        self._add("out", "saving", default=None, metavar="FILE", help=text)
        text = "replace the file, where the default is to continue it"
        self._add("overwrite", "saving", default=False, action="store_true", help=text)

        if self._name != "circuit":
            text = "continue the file though your objective has changed, since its stored evaluations still hold"
            self._add("same_objective", "saving", action="store_true", help=text)
            text = (
                "the output to minimise, in place of the problem's own; --objective=-NAME maximises; repeat for a front"
            )
            self._add("objective", "evaluations", action="append", metavar="NAME", help=text)
            self._add_options(Handling, "evaluations", {})
        add_saving_flags(self._more["saving"])

    def add_settings_of_method(self) -> None:
        if self._name != "circuit":
            usual = "paper for monk1 to monk3 and mnist, and otherwise tuned"
            text = f"the paper's method, or our improvements (default {usual})"
            self._add("preset", "settings", metavar="paper|tuned", help=text)

        self._add_options(METHODS[self._name].settings, "settings", paper_defaults(self._name))
        self._add_options(DataOptions, "data", {})

        # A file that this command began with the default search is continued by the same command.
        for name in ("parallel", "asynchronous") if self._name == "dde" else ():
            self._add_option(options_of(METHODS[AUTO].settings)[name], "settings", argparse.SUPPRESS)

    def add_settings_of_minimize(self, method: str) -> None:
        text = "the search: auto (the default), dde, cpso, or your own optimiser as FILE.py:MAKE; the help follows it"
        self._add("method", "settings", default=None, metavar="NAME", help=text)
        text = "the paper's method, or our improvements (default tuned)"
        self._add(
            "preset", "settings", metavar="paper|tuned", help=text if method in ("dde", "cpso") else argparse.SUPPRESS
        )

        # A setting that the default search has too is described as there, with no word of networks on rows.
        shown = options_of(METHODS[method].settings).keys()
        for name, entry in options_of(*(METHODS[name].settings for name in reversed(METHODS_OF_MINIMIZE))).items():
            if entry.metadata["kinds"] == ROWS:
                continue
            text = _help_with_default(entry, entry.default if name in ("seed", "parallel") else None)
            text = _BUDGET_OF_MINIMIZE if name == "evaluations" else text
            self._add_option(entry, "settings", text if name in shown else argparse.SUPPRESS)

    def add_help(self) -> None:
        parser = self._parser
        for group, names in ((self._main, self._command.main), (self._papers, self._command.papers)):
            order = {name: place for place, name in enumerate(names.split())}
            group._group_actions = sorted(group._group_actions, key=lambda action: order[action.dest])

        parser.conflict_handler = parser._optionals.conflict_handler = "resolve"
        more = list(self._more.values())
        shared: dict[str, Any] = {"action": _Help, "nargs": 0, "default": argparse.SUPPRESS}
        parser.add_argument("-h", "--help", const=more, help="show the main flags", **shared)
        parser.add_argument("--help-all", help="show every flag", **shared)


def paper_defaults(method: str) -> dict[str, Any]:
    """Gives the values of the paper preset on rows, where they are not the settings' own defaults."""
    if method != "cpso":
        return {}

    from ddenn.optimisers.pso.settings import paper_settings

    return paper_settings({})


def _help_with_default(entry: Field[Any], default: Any) -> str:
    shows_default = entry.metadata["parse"] is not switch and default not in (None, ())
    return entry.metadata["help"] + (f" (default {spell(default)})" if shows_default else "")
