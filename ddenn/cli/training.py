"""What `ddenn dde` and `ddenn cpso` share: all but the method's name."""

import argparse
from contextlib import closing
from pathlib import Path
from typing import Any

from ddenn.cli.console import Console
from ddenn.cluster.ranks import Cluster
from ddenn.config import RANKS, RUNS, Request, spell
from ddenn.data.options import DataOptions
from ddenn.methods import METHODS
from ddenn.optimisers.pso.settings import paper_settings
from ddenn.options import checked, flag, number, options_of, switch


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


def add_training_flags(parser: argparse.ArgumentParser, method: str) -> None:
    own = "" if method == "circuit" else "; or a ddenn.Problem of your own, as FILE.py:NAME or MODULE:NAME"
    parser.add_argument(
        "problem", metavar="PROBLEM", help=f"monk1, monk2, monk3, mnist, a table, or a folder of IDX files{own}"
    )
    parser.add_argument(
        "--preset",
        metavar="paper|tuned",
        default=argparse.SUPPRESS,
        help="paper (the default for the four named problems) or tuned (for any other); flags override it"
        if own
        else "has no effect, since circuits have one preset",
    )
    parser.add_argument(
        "--runs", default=METHODS[method].default_runs, metavar="N", help="independent runs (%(default)s)"
    )
    parser.add_argument("--out", metavar="FILE", help=f"result file (results/{method}-PROBLEM-CONFIGID.h5)")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace the file, where the default is to continue it"
    )
    if own:
        parser.add_argument(
            "--same-objective",
            action="store_true",
            help="continue the file though your objective has been edited, since it gives the same values as before",
        )
    add_saving_flags(parser)
    paper = paper_settings({}) if method == "cpso" else {}
    for title, options in (
        ("settings" if method == "circuit" else "settings (the paper's value)", METHODS[method].settings),
        ("data", DataOptions),
    ):
        group = parser.add_argument_group(title)
        for name, entry in options_of(options).items():
            is_switch = entry.metadata["parse"] is switch
            kind: Any = {"action": argparse.BooleanOptionalAction} if is_switch else {"metavar": "X"}
            value = paper.get(name, entry.default)
            default = "" if is_switch or value in (None, ()) else f" ({spell(value)})"
            text = (entry.metadata["help"] + default).replace("%", "%%")
            group.add_argument(flag(name), default=argparse.SUPPRESS, help=text, **kind)


def train(method: str, arguments: argparse.Namespace, cluster: Cluster) -> None:
    known = ("preset", "same_objective", *options_of(METHODS[method].settings, DataOptions))
    values = {name: value for name, value in vars(arguments).items() if name in known}
    request = Request.parse(method, arguments.problem, values)
    runs, interval = checked("runs", arguments.runs, RUNS), checkpoint_interval(arguments)
    sharing = ranks_per_run(arguments)

    # Imported only where they are needed, so that --help, a bad flag and the start of the other ranks are quick.
    from ddenn.experiment.conduct import conduct
    from ddenn.experiment.plan import Assignment

    console, path = Console(arguments.quiet), Path()

    def assign() -> Assignment:
        from ddenn.experiment.assigning import assignment_for

        nonlocal path
        out = None if arguments.out is None else Path(arguments.out)
        assignment = assignment_for(request, out, runs, arguments.overwrite, interval, Path("results"))
        for notice in assignment.setup.notices:
            console.note(notice)
        path = assignment.path or path
        return assignment._replace(ranks_per_run=sharing)

    with closing(console):
        results = conduct(cluster, assign, console)
    if results:
        from ddenn.cli.summary import summarise

        print(summarise(results, runs, path))
