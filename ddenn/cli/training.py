"""What the commands that search share: their flags, their help, and the way to the result file."""

import argparse
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ddenn.cli.console import Console
from ddenn.cluster.ranks import Cluster
from ddenn.config import RANKS, RUNS, Request, spell
from ddenn.data.options import DataOptions
from ddenn.engine.handling import Handling
from ddenn.engine.plain import Stop
from ddenn.errors import ObjectiveError
from ddenn.methods import METHODS, SETTINGS_CLASSES
from ddenn.optimisers.pso.settings import paper_settings
from ddenn.options import ROWS, checked, flag, number, options_of, switch

_HELP_WIDTH = 100
_ROWS = "monk1, monk2, monk3, mnist, a table, or a folder of IDX files"


class _Command(NamedTuple):
    problem: str
    examples: tuple[str, ...]
    main: str  # the flags that most users need
    papers: str = ""
    hidden: str = ""  # flags that were released, but do nothing here


_COMMANDS = {
    "dde": _Command(
        f"{_ROWS}; or a problem as `ddenn minimize` takes it",
        ("mpirun -n 16 ddenn dde monk1", "ddenn dde parts.csv --target faulty --out parts.h5"),
        "runs out preset seed target ignore",
        "strategy islands mutation crossover phi iterations",
    ),
    "cpso": _Command(
        f"{_ROWS}; or a problem as `ddenn minimize` takes it",
        ("mpirun -n 5 ddenn cpso mnist", "ddenn cpso parts.csv --target faulty --hidden 20 --out parts.h5"),
        "runs out preset seed target ignore",
        "hidden activation subswarms particles bound iterations",
    ),
    "circuit": _Command(
        _ROWS,
        ("ddenn circuit parts.csv --target faulty --max-luts 100 --out parts.h5",),
        "out seed target ignore test groups time_order max_luts lut_inputs max_inputs input_bits class_weight",
        hidden="preset regression levels",
    ),
    "minimize": _Command(
        "a program in a TOML file, or a ddenn.Problem as FILE.py:NAME or MODULE:NAME",
        (
            "mpirun -n 16 ddenn minimize amp.toml --evaluations 1000 --timeout 600 --on-error skip",
            "ddenn minimize task.py:problem --evaluations 1000 --out task.h5",
        ),
        "out method seed evaluations stop_error start parallel asynchronous timeout retries on_error max_failures",
    ),
}


def add_saving_flags(parser: Any) -> None:
    parser.add_argument("--checkpoint-every", default=60, metavar="SECONDS", help="most time between saves (60)")
    parser.add_argument(
        "--ranks-per-run",
        metavar="N",
        help="how many ranks share a run, which changes no result; 1 is quickest for many runs (chosen for the job)",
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
    parser.add_argument("problem", metavar="PROBLEM", help=own.problem)
    main = parser.add_argument_group("main flags")
    papers = parser.add_argument_group("the paper's settings, with its values")
    more = {
        title: parser.add_argument_group(title)
        for title in ("saving and ranks", "more settings", "evaluations", "data")
    }

    def add(name: str, section: str, **keywords: Any) -> None:
        group = main if name in own.main.split() else papers if name in own.papers.split() else more[section]
        hidden: dict[str, Any] = {"help": argparse.SUPPRESS} if name in own.hidden.split() else {}
        group.add_argument(flag(name), **keywords | hidden)

    runs = 1 if command == "minimize" else METHODS[command].default_runs
    add("runs", "more settings", default=runs, metavar="N", help="independent runs (%(default)s)")
    add("out", "", metavar="FILE", help="result file, which the same command continues (one in results/)")
    presets = "the paper's method, or our improvements (paper for a named problem, else tuned)"
    add("preset", "more settings", metavar="paper|tuned", default=argparse.SUPPRESS, help=presets)
    if command == "minimize":
        add("method", "", default="dde", metavar="NAME", help="dde, cpso, or your own optimiser as FILE.py:MAKE (dde)")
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
            kind: Any = {"action": argparse.BooleanOptionalAction} if is_switch else {"metavar": "X"}
            value = defaults.get(name, entry.default)
            by_preset = command == "minimize" and section == "more settings" and name not in ("seed", "parallel")
            default = "" if is_switch or by_preset or value in (None, ()) else f" ({spell(value)})"
            add(
                name,
                section,
                default=argparse.SUPPRESS,
                help=(entry.metadata["help"] + default).replace("%", "%%"),
                **kind,
            )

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
    from ddenn.experiment.plan import Assignment
    from ddenn.experiment.running import run_experiment

    console, path = Console(arguments.quiet, "searching" if request.is_own_objective else "training"), Path()

    def assign() -> Assignment:
        from ddenn.experiment.assigning import assignment_for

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
        from ddenn.cli.summary import summarise
        from ddenn.experiment.doubts import doubts_about

        print(summarise(results, runs, path), flush=True)
        for doubt in doubts_about(results):
            console.warn(doubt)
        if "stop" in results.runs and (results.runs["stop"][:runs] == Stop.FAILURES).any():
            raise ObjectiveError(
                "too many evaluations failed in a row; mend the cause, and give the same command again"
            )
