"""What the commands that search share: their flags, their help, and the way to the result file."""

import argparse
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ddenn.cli.console import Console
from ddenn.data.options import DataOptions
from ddenn.engine.cluster.ranks import Cluster
from ddenn.engine.config import RANKS, RUNS, Request, spell
from ddenn.engine.handling import Handling
from ddenn.engine.plain import Stop
from ddenn.errors import ObjectiveError
from ddenn.methods import METHODS, SETTINGS_CLASSES
from ddenn.optimisers.pso.settings import paper_settings
from ddenn.options import ROWS, checked, flag, number, options_of, switch

_HELP_WIDTH = 100
_ROWS = "monk1, monk2, monk3, mnist, a table, or a folder of IDX files"


# What stands for a flag's value in the help. Any other flag has X.
_VALUES = {
    name: value
    for value, names in {
        "N": "seed iterations evaluations islands population subswarms particles hidden max_luts max_inputs parallel "
        "retries max_failures train_rows levels input_bits ranks_per_evaluation",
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
    }.items()
    for name in names.split()
}
# The settings' own texts also speak of networks on rows.
_HELP_OF_MINIMIZE = {
    "evaluations": "the budget (default 1,000 for a program, and otherwise 10,000 for each variable, up to 2 million)",
    "stop_error": "stop once the value that is minimised is under this; 0 never stops",
    "iterations": "most iterations of a run",
    "hidden": "hidden units of a NetworkProblem; 8,4 makes two layers",
}


class _Command(NamedTuple):
    problem: str
    examples: tuple[str, ...]
    main: str  # the flags that most users need, in the order of the help
    papers: str = ""
    hidden: str = ""  # flags that were released, but do nothing here


_COMMANDS = {
    "dde": _Command(
        f"{_ROWS}; or a problem as `ddenn minimize` takes it",
        ("mpirun -n 16 ddenn dde monk1", "ddenn dde parts.csv --target faulty --out parts.h5"),
        "target ignore out runs preset seed",
        "strategy islands mutation crossover phi iterations",
        hidden="regression",
    ),
    "cpso": _Command(
        f"{_ROWS}; or a problem as `ddenn minimize` takes it",
        ("mpirun -n 5 ddenn cpso mnist", "ddenn cpso parts.csv --target faulty --hidden 20 --out parts.h5"),
        "target ignore regression out runs preset seed",
        "hidden activation subswarms particles bound iterations",
        hidden="levels",
    ),
    "circuit": _Command(
        _ROWS,
        ("ddenn circuit parts.csv --target faulty --max-luts 100 --out parts.h5",),
        "target ignore max_luts out lut_inputs max_inputs input_format class_weight test groups time_order seed",
        hidden="preset regression levels",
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


def checkpoint_interval(arguments: argparse.Namespace) -> float:
    return checked("checkpoint_every", arguments.checkpoint_every, number(0, 1e9))


def ranks_per_run(arguments: argparse.Namespace) -> int | None:
    return checked("ranks_per_run", arguments.ranks_per_run, RANKS)


class _Help(argparse.Action):
    """--help leaves out the groups that only --help-all shows."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, values: Any, flag: str | None = None) -> None:
        if self.const is not None:
            parser._action_groups = [group for group in parser._action_groups if group not in self.const]
            parser.epilog = f"{parser.prog} --help-all lists every flag."
        parser.print_help()
        parser.exit()


def add_training_flags(parser: argparse.ArgumentParser, command: str) -> None:
    """Every released flag is accepted, but the help shows only those that apply to the command."""
    own, methods = _COMMANDS[command], ("dde", "cpso") if command == "minimize" else (command,)
    parser.usage = f"ddenn {command} PROBLEM [flags]"
    parser.description = f"{parser.description}\n\nexamples:\n" + "\n".join(f"  {line}" for line in own.examples)
    parser.formatter_class = partial(argparse.RawDescriptionHelpFormatter, max_help_position=27, width=_HELP_WIDTH)
    parser._positionals.title, parser._optionals.title = "the problem", "help"
    parser.add_argument("problem", metavar="PROBLEM", help=own.problem)
    main = parser.add_argument_group("main flags")
    papers = parser.add_argument_group("the paper's settings, with the defaults of --preset paper")
    titles = {
        "saving and ranks": "saving and ranks",
        "more settings": "more settings" + ", with the defaults of --preset paper" * bool(own.papers),
        **{method: f"settings of --method {method}" for method in methods},
        "evaluations": "evaluations of your own program or function",
        "data": "data",
    }
    more = {section: parser.add_argument_group(title) for section, title in titles.items()}

    def add(name: str, section: str, **keywords: Any) -> None:
        group = main if name in own.main.split() else papers if name in own.papers.split() else more[section]
        hidden: dict[str, Any] = {"help": argparse.SUPPRESS} if name in own.hidden.split() else {}
        group.add_argument(flag(name), **keywords | hidden)

    runs = 1 if command == "minimize" else METHODS[command].default_runs
    add("runs", "more settings", default=runs, metavar="N", help="independent runs (default %(default)s)")
    add("out", "", metavar="FILE", help="result file, which the same command continues (default: one in results/)")
    usual = "tuned" if command == "minimize" else "paper for monk1 to monk3 and mnist, and otherwise tuned"
    presets = f"the paper's method, or our improvements (default {usual})"
    add("preset", "more settings", metavar="paper|tuned", default=argparse.SUPPRESS, help=presets)
    if command == "minimize":
        text = (
            "the search: dde (the default, which adds local steps to DE), cpso, or your own optimiser as FILE.py:MAKE"
        )
        add("method", "", default="dde", metavar="NAME", help=text)
    saving = more["saving and ranks"]
    saving.add_argument(
        "--overwrite", action="store_true", help="replace the file, where the default is to continue it"
    )
    if command != "circuit":
        text = "continue the file though your objective has changed, since its stored evaluations still hold"
        saving.add_argument("--same-objective", action="store_true", help=text)
        text = "the output to minimise, in place of the problem's own; --objective=-NAME maximises; repeat for a front"
        add("objective", "evaluations", action="append", metavar="NAME", default=argparse.SUPPRESS, help=text)
    add_saving_flags(saving)

    defaults = paper_settings({}) if command == "cpso" else {}
    settings = options_of(*(METHODS[method].settings for method in reversed(methods)))
    sections = {"more settings": settings, "evaluations": options_of(Handling), "data": options_of(DataOptions)}
    for section, options in sections.items():
        if (command, section) in (("minimize", "data"), ("circuit", "evaluations")):
            continue
        for name, entry in options.items():
            if command == "minimize" and entry.metadata["kinds"] == ROWS:
                continue
            is_switch = entry.metadata["parse"] is switch
            kind: Any = {"action": argparse.BooleanOptionalAction} if is_switch else {"metavar": _VALUES.get(name, "X")}
            value = defaults.get(name, entry.default)
            by_preset = command == "minimize" and section == "more settings" and name not in ("seed", "parallel")
            default = "" if is_switch or by_preset or value in (None, ()) else f" (default {spell(value)})"
            text, place = entry.metadata["help"], section
            if command == "minimize":
                users = [method for method in methods if name in options_of(METHODS[method].settings)]
                text, place = _HELP_OF_MINIMIZE.get(name, text), users[0] if len(users) == 1 else section
            add(name, place, default=argparse.SUPPRESS, help=(text + default).replace("%", "%%"), **kind)
    for group, names in ((main, own.main), (papers, own.papers)):
        order = {name: place for place, name in enumerate(names.split())}
        group._group_actions = sorted(group._group_actions, key=lambda action: order[action.dest])

    parser.conflict_handler = parser._optionals.conflict_handler = "resolve"
    parser.add_argument("-h", "--help", action=_Help, nargs=0, const=list(more.values()), help="show the main flags")
    parser.add_argument("--help-all", action=_Help, nargs=0, help="show every flag")


def train(method: str, arguments: argparse.Namespace, cluster: Cluster) -> None:
    known = ("preset", "same_objective", "objective", *options_of(*SETTINGS_CLASSES, DataOptions, Handling))
    values = {name: value for name, value in vars(arguments).items() if name in known}
    request = Request.parse(method, arguments.problem, values)
    runs, interval = checked("runs", arguments.runs, RUNS), checkpoint_interval(arguments)
    sharing = ranks_per_run(arguments)

    # Imported only where they are needed, so that --help, a bad flag and the start of the other ranks are quick.
    from ddenn.engine.experiment.plan import Assignment
    from ddenn.engine.experiment.running import run_experiment

    console, path = Console(arguments.quiet, "searching" if request.is_own_objective else "training"), Path()

    def assign() -> Assignment:
        from ddenn.engine.experiment.assigning import assignment_for

        nonlocal path
        console.expect_progress()
        out = None if arguments.out is None else Path(arguments.out)
        assignment = assignment_for(request, out, runs, arguments.overwrite, interval, Path("results"))
        for notice in assignment.setup.notices:
            console.note(notice)
        path = assignment.path or path
        return assignment._replace(ranks_per_run=sharing)

    with closing(console):
        results = run_experiment(cluster, assign, console, request.call if request.is_own_objective else None)
    if results:
        from ddenn.report.summary import summarise
        from ddenn.report.warnings import warnings_for

        print(summarise(results, runs, path), flush=True)
        for warning in warnings_for(results):
            console.warn(warning)
        if "stop" in results.runs and (results.runs["stop"][:runs] == Stop.FAILURES).any():
            raise ObjectiveError(
                "too many evaluations failed in a row; mend the cause, and give the same command again"
            )
