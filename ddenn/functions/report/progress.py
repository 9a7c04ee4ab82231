"""How a search of a user's problem stands, from its files. This is a line of `ddenn status`."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from ddenn.engine.store.results import Results
from ddenn.functions.status import status_line
from ddenn.report.reading import runs_begun


def progress_line(files: Mapping[Path, Results], busy: Sequence[Path]) -> str:
    # Files of the same runs are copies, of which the furthest counts.
    by_progress = sorted(files.values(), key=lambda file: file.effort.get("evaluations", 0))
    distinct = {frozenset(runs_begun(file)): file for file in by_progress}.values()

    leader = min(distinct, key=lambda file: (file.effort.get("best") is None, _lowest_error(file)))
    totals = {name: sum(file.effort.get(name, 0) for file in distinct) for name in ("evaluations", "failures")}
    if "failures" not in leader.effort:  # older files have the best error only in their tables
        spent, error = f"{totals['evaluations']:,} evaluations", _lowest_error(leader)
        return f"{spent}, best error {error:.6g}" if error < math.inf else spent

    starts = [files[path].effort.get("oldest_started") for path in busy]
    return status_line(leader.effort | totals | {"oldest_started": min(filter(None, starts), default=None)})


def _lowest_error(file: Results) -> float:
    errors = [float(error) for table in (file.runs, file.trace) for error in table.get("error", ())]
    return min(errors, default=math.inf)
