"""CPSO's presets for a user's function."""

import math
from collections.abc import Mapping
from typing import Any

from ddenn.optimisers.protocol import Space
from ddenn.optimisers.pso.settings import CPSOSettings

_MOST_FOR_ONE_SWARM = 30  # variables
_GROUP = 5  # variables of a subswarm, where there are more
_TUNED = {"inertia": 0.4, "cognitive": 1.7, "social": 1.7, "at_bound": "clip", "context_update": "improving"}


def settings_for(preset: str, space: Space, given: Mapping[str, Any]) -> dict[str, Any]:
    """Gives the preset's departures from the defaults. Those `given` are not among them, and override them.

    The tuned preset has one swarm for a few variables, since only that can follow a valley through all of them.
    For many, it has small random groups, each of which takes several steps before they are dealt anew.
    """
    if preset == "paper":
        return {"subswarms": min(CPSOSettings.subswarms, space.size), "context_update": "improving"}

    subswarms = given.get("subswarms", 1 if space.size <= _MOST_FOR_ONE_SWARM else math.ceil(space.size / _GROUP))
    if subswarms > 1:
        return _TUNED | {"subswarms": subswarms, "particles": 16, "grouping": "random", "steps": 5, "renew_after": 2}

    # A larger budget pays for more particles. Multiples of 16 keep 16 ranks busy.
    evaluations = given.get("evaluations") or 5000 * space.size
    particles = 16 * min(max(round(evaluations**0.5 / 50), 1), 8)
    return _TUNED | {
        "subswarms": 1,
        "particles": particles,
        "inertia": 0.4 if particles > 48 else 0.6,
        "topology": "von-neumann" if particles > 48 else "gbest",
        "rotated_share": 0.9 if space.size < particles else 0.0,
        "renew_after": 15,
    }
