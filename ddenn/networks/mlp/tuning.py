"""CPSO's tuned preset, scaled to the size and shape of the training rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ddenn.data.rows import Rows
from ddenn.networks.mlp.activations import is_own
from ddenn.networks.mlp.network import deviations, input_scaling
from ddenn.optimisers.pso.settings import CPSOSettings

_DENSE = 0.6  # features are dense if more than this share of the cells is above its column's minimum
_MANY_ROWS = 10_000  # on fewer, moving the particles is as accurate and takes only seconds

# These settings have a meaning only where the particles move.
_PARTICLE_SETTINGS = ("cognitive", "topology", "rescore", "context_update", "global_best", "at_bound")
_FOR_CENTRES = {"move": "centre", "steps": 1, "grouping": "unit", "update": "parallel", "bound": None}

# Without a kernel, each particle costs a pass through the whole network, so there are few of them.
_ON_THE_PLAIN_PATH = {"grouping": "contiguous", "subswarms": 4, "particles": 64, "batch_size": 256, "focus_rows": None}


def _rounded(value: float, most: float = 1e3) -> float:
    """Caps a value and rounds it to two digits, which read well and do not depend on the order of a sum."""
    return float(f"{min(value, most):.2g}")


def _shared(train: Rows, classes: int, given: Mapping[str, Any]) -> tuple[dict[str, Any], float]:
    """Gives the settings that both kinds of move share, and the length of a typical row of inputs."""
    rows = len(train.y)

    # Standardising would blow up a pixel or a category that is hardly ever on.
    is_dense = np.mean(train.x > train.x.min(axis=0)) > _DENSE
    input_range = "standard" if is_dense else "centred"
    scale, _ = input_scaling(CPSOSettings(input_range=given.get("input_range", input_range)), train.x)

    # A change of r in each weight of a unit moves its sum by about r times this length.
    length = max(float(np.linalg.norm(deviations(train.x) * scale)), 0.1)

    # The error is a mean over outputs, and in regression it grows with the spread of the targets.
    error_scale = 1 / classes if classes else float(train.y.std())

    values = {
        "hidden": int(np.clip(2 * rows**0.5, 16, 100)),
        "grouping": "unit",
        "update": "parallel",
        "activation": "relu",
        "output": "linear",
        "loss": "hinge" if classes else "mse",
        "input_range": input_range,
        "target_range": (-1.0, 1.0),
        "weight_decay": _rounded(0.03 * length * error_scale / rows**0.5),
        "bound": None,
        "init_range": min(_rounded(0.9 / length, most=0.5), (given.get("bound") or 1) / 2),
        "output_radius": _rounded(0.047 * length),
    }
    return values, length


def for_particles(train: Rows, classes: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """Gives the settings for a small swarm on each hidden unit, restarted at each turn."""
    values, length = _shared(train, classes, given)
    iterations = int(_rounded(max(300, len(train.y) / 6), most=10_000))

    # A longer run has the time for finer steps.
    step_size = min(0.12, 0.12 * (1000 / given.get("iterations", iterations)) ** 0.4)

    search = {"iterations": iterations, "radius": _rounded(step_size / length), "steps": 5}
    return values | search | {"batch_size": 8192, "focus_rows": 256}


def for_centres(train: Rows, classes: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """Gives the settings for many probes around each hidden unit, and few iterations."""
    values, length = _shared(train, classes, given)
    iterations = int(_rounded(max(1000, len(train.y) / 60), most=3000))
    step_size = 0.085 * min(1.5, (300 / given.get("iterations", iterations)) ** 0.4)

    unit_weights = train.x.shape[1] + 1 + (classes or 1)
    pairs = min(max(unit_weights, 16), 128)

    search = {"iterations": iterations, "radius": _rounded(step_size / length), "particles": 2 * pairs}
    return values | _FOR_CENTRES | search | {"batch_size": 16384, "focus_rows": 1024}


def tuned(train: Rows, classes: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """Gives the preset's values, to suit the rows and the settings that the user has `given`.

    The centres move if there are many rows or the network has no kernel, unless a setting needs the particles to.
    """
    has_no_kernel = isinstance(given.get("hidden"), tuple) or is_own(given.get("activation", "relu"))
    leaves_kernel = "subswarms" in given or any(given.get(name, value) != value for name, value in _FOR_CENTRES.items())

    has_no_radius = given.get("radius", 1) is None
    has_unpaired_particle = given.get("particles", 2) % 2
    needs_particles = any(name in given for name in _PARTICLE_SETTINGS) or has_no_radius or has_unpaired_particle

    suits_centres = (has_no_kernel or len(train.y) >= _MANY_ROWS) and not (leaves_kernel or needs_particles)
    moves_centres = given.get("move", "centre" if suits_centres else "particles") == "centre"
    values = for_centres(train, classes, given) if moves_centres else for_particles(train, classes, given)

    if has_no_kernel or (moves_centres and leaves_kernel):
        values |= _ON_THE_PLAIN_PATH
    if "subswarms" in given:
        values["grouping"] = "contiguous"
    if has_no_radius:  # with no restarts, nothing else would keep the swarms from diverging
        values["max_velocity"] = values["radius"]
    return values
