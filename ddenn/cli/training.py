"""What the commands that search share: the way from their flags to the result file and its summary."""

import argparse
from contextlib import closing
from pathlib import Path
from typing import Any

from ddenn.cli.console import Console
from ddenn.engine.cluster.ranks import Cluster
from ddenn.engine.experiment.assignment import Assignment, Launch
from ddenn.engine.loop import Stop
from ddenn.engine.request import Request
from ddenn.errors import ObjectiveError

_NOT_OF_THE_REQUEST = ("command", "action", "problem", "method", "out", "quiet", *Launch._fields)


def train(method: Any, arguments: argparse.Namespace, cluster: Cluster) -> None:
    values = {name: value for name, value in vars(arguments).items() if name not in _NOT_OF_THE_REQUEST}
    request = Request.parse(method, arguments.problem, values)
    launch = Launch.parse(arguments.overwrite, arguments.checkpoint_every, arguments.ranks_per_run)
    console = Console(arguments.quiet, "searching" if request.is_own_objective else "training")
    path = Path()

    # Imported only where they are needed, so that --help, a bad flag and the start of the other ranks are quick.
    from ddenn.engine.experiment.running import run_experiment

    def assign() -> Assignment:
        from ddenn.engine.experiment.continuing import assignment_for

        nonlocal path
        console.expect_progress()
        out = None if arguments.out is None else Path(arguments.out)
        assignment = assignment_for(request, out, launch, Path("results"))
        for notice in assignment.setup.notices:
            console.note(notice)

        path = assignment.path or path
        return assignment

    with closing(console):
        results = run_experiment(cluster, assign, console, request.call)
    if not results:
        return

    from ddenn.report.summary import summarise
    from ddenn.report.warnings import warnings_for

    print(summarise(results, request.runs, path), flush=True)
    for warning in warnings_for(results):
        console.warn(warning)
    if "stop" in results.runs and (results.runs["stop"][: request.runs] == Stop.FAILURES).any():
        raise ObjectiveError("too many evaluations failed in a row; mend the cause, and give the same command again")
