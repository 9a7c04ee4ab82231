"""The line that says how a search of a user's problem stands, in the progress bar and in `ddenn status`."""

import time
from typing import Any

_MOST_VARIABLES = 8


def status_line(status: dict[str, Any]) -> str:
    """Words the figures that a search keeps in its file's `effort`."""
    parts = [f"{status['evaluations']:,} evaluations", f"{status['failures']:,} failed"]

    age = time.time() - status["oldest_started"] if status["oldest_started"] else 0
    if age >= 1:
        parts.append(f"oldest under way {age:,.0f} s")

    parts.append("no feasible point yet" if status["best"] is None else _best(status))
    return ", ".join(parts)


def _best(status: dict[str, Any]) -> str:
    best = f"best {status['objective']} {status['best']:.6g}"
    point = status["best_point"] or {}
    if not 0 < len(point) <= _MOST_VARIABLES:
        return best

    values = (f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}" for name, value in point.items())
    return f"{best} at {' '.join(values)}"
