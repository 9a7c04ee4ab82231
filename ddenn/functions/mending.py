"""Tries failed evaluations again once their cause has been mended, such as a licence server that was down.

When a search is continued, a few failed points are scored again. If they still fail, nothing changes. Otherwise all
that failed in the same way are made again under their own numbers, so they cost no more of the budget.
"""

import re
from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ddenn.columns import Columns, merge, run_numbers, take
from ddenn.engine.loop import Stop
from ddenn.functions.description import causes_in
from ddenn.functions.record import Restart, rows_of_run
from ddenn.functions.rescoring import Probe

if TYPE_CHECKING:
    from ddenn.engine.store.results import Results

_MAX_CAUSES = 3  # that are tried in one launch

# An outage makes evaluations fail in a row. Without such a streak, NaN or a time-out is the point's own doing.
_MIN_STREAKS = {b"nan": 16, b"timeout": 4}
_LONG_STREAK = 8


class Failures(NamedTuple):
    """The evaluations that failed in one way."""

    probes: list[Probe]
    samples: list[Probe]  # those that show whether the cause has been mended
    longest_streak: int


def failures_in(results: "Results", runs: np.ndarray, timeout: float | None) -> list[Failures]:
    """Groups the failures of these runs by their cause, with the likeliest outage first."""
    rows = results.record.get("evaluations")
    if not rows:
        return []

    ended = results.runs
    satisfied = ended["run"][np.isin(ended["stop"], (Stop.GOAL, Stop.CALLBACK))]
    rows = take(rows, (rows["status"] != b"ok") & np.isin(rows["run"], np.setdiff1d(runs, satisfied)))
    streaks = _streak_lengths(rows)

    causes = causes_in(results.record)
    groups: dict[tuple[bytes, str], list[int]] = defaultdict(list)
    for row, place in enumerate(zip(rows["run"].tolist(), rows["evaluation"].tolist(), strict=True)):
        status = bytes(rows["status"][row])
        has_more_time = status == b"timeout" and rows["seconds"][row] < 0.9 * (timeout or np.inf)
        if has_more_time or streaks[row] >= _MIN_STREAKS.get(status, 1):
            groups[status, re.sub(r"[-+.e\d]*\d", "", causes.get(place, ""))].append(row)

    found = [_as_failures(take(rows, np.array(members)), streaks[members]) for members in groups.values()]
    return sorted(found, key=lambda failures: -failures.longest_streak)[:_MAX_CAUSES]


def _streak_lengths(rows: Columns) -> np.ndarray:
    """Gives for each failure the number of failures in a row that it is one of."""
    begins = (np.diff(rows["evaluation"], prepend=-2) != 1) | (np.diff(rows["run"], prepend=-1) != 0)
    streak = np.cumsum(begins)
    return np.bincount(streak)[streak]


def _as_failures(rows: Columns, streaks: np.ndarray) -> Failures:
    columns = (rows[name].tolist() for name in ("run", "iteration", "evaluation"))
    probes = [Probe(values, *rest) for values, *rest in zip(rows["x"], *columns, strict=True)]

    # A point may also fail by its own doing, so an outage gets a second try.
    in_longest = np.flatnonzero(streaks == streaks.max())
    chosen = [in_longest[len(in_longest) // 2], in_longest[-1]] if streaks.max() >= _LONG_STREAK else in_longest[-1:]
    return Failures(probes, [probes[row]._replace(number=-1) for row in chosen], int(streaks.max()))


def restart_after_record(results: "Results", runs: np.ndarray) -> None:
    """Has these unfinished runs go on from all their evaluations. With other scores, a replay would go astray."""
    restarts = []
    for run in runs.tolist():
        tables = [rows_of_run(results.record.get(name, {}), run) for name in ("evaluations", "scores")]
        last = max(int(table["evaluation"].max(initial=-1)) for table in tables if table)

        states = results.checkpoint
        iteration = int(states["iteration"][states["run"] == run].max(initial=1)) if len(run_numbers(states)) else 1
        if "order" not in tables[0]:
            iteration = max(iteration, int(tables[0]["iteration"][tables[0]["evaluation"] >= 0].max()) + 1)

        restarts.append(
            Restart.last_in(results.record, run)._replace(evaluation=last + 1, iteration=iteration).row(run)
        )
    results.record["restarts"] = merge([results.record.get("restarts", {}), *restarts])


def replace_failures(results: "Results", mended: list[Columns]) -> None:
    """Puts rows of evaluations that have now succeeded in the place of their failures."""
    record, rows = results.record, merge(mended)
    if not rows:
        return

    def among_mended(table: Columns) -> np.ndarray:
        places = set(zip(rows["run"].tolist(), rows["evaluation"].tolist(), strict=True))
        own = zip(table["run"].tolist(), table["evaluation"].tolist(), strict=True)
        return np.array([place in places for place in own], bool)

    failed = take(record["evaluations"], record["evaluations"]["status"] != b"ok")
    rows |= {name: failed[name][among_mended(failed)] for name in ("order", "asked") if name in failed}
    record["evaluations"] = merge([record["evaluations"], rows])

    if "causes" in record:
        record["causes"] = take(record["causes"], ~among_mended(record["causes"]))
        if not len(record["causes"]["run"]):
            del record["causes"]
