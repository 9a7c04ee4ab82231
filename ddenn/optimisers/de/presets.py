"""DDE's presets for a user's function."""

import math
from collections.abc import Mapping
from typing import Any

from ddenn.optimisers.de.mutations import MUTATIONS
from ddenn.optimisers.protocol import Space

_MOST_ROTATED = 50  # variables; past this an island has too few members to show its principal axes
_FEWEST = 16  # members of all islands together, so that 16 ranks have work to the end


def settings_for(preset: str, space: Space, given: Mapping[str, Any]) -> dict[str, Any]:
    """The preset's departures from the defaults. Those `given` override them. The ranks play no part.

    The tuned preset is SHADE with a shrinking population, restarts, and crossover along the principal axes.
    """
    if preset == "paper":
        return {}
    islands, strategy = given.get("islands", 1), given.get("strategy", "current-to-pbest")
    least = max(MUTATIONS[strategy].donors + 1 if strategy in MUTATIONS else 5, given.get("migrants", 1) + 1)
    last = _multiple(max(least, _FEWEST / islands, given.get("final_population") or 0), islands)
    budget = given.get("evaluations") or math.inf
    wanted = min(8 * space.size, 0.2 * math.sqrt(budget), 512)
    first = given.get("population", max(last, _multiple(wanted / islands, islands)))
    settings = {
        "strategy": strategy,
        "islands": islands,
        "population": first,
        # A size that is given stays as it is.
        "final_population": last if "population" not in given and last < first else None,
        "boundary": "midpoint",
        "restart": True,
        "call_size": 64,
    }
    if strategy in MUTATIONS:
        settings |= {"adaptation": "shade", "crossover": 0.5, "archive": 2.6}
        settings["rotation"] = 0.5 if 1 < space.size <= _MOST_ROTATED else 0.0
    return settings


def _multiple(members: float, islands: int) -> int:
    """Rounds an island's size up, so that all islands together have a multiple of 16 members."""
    step = _FEWEST // math.gcd(_FEWEST, islands)
    return step * math.ceil(members / step)
