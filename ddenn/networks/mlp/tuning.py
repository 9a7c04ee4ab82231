"""CPSO's tuned preset, scaled to the size and shape of the training rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ddenn.data.rows import Rows
from ddenn.networks.mlp.activations import is_own
from ddenn.networks.mlp.network import deviations, input_scaling
from ddenn.optimisers.pso.settings import CPSOSettings

_DENSE = 0.6  # share of cells above their column's least
_MANY_ROWS = 10_000  # on fewer, moving the particles is as accurate and takes only seconds
# These have a meaning only where the particles move.
_OF_PARTICLES = ("cognitive", "topology", "rescore", "context_update", "global_best", "at_bound")
_FOR_CENTRES = {"move": "centre", "steps": 1, "grouping": "unit", "update": "parallel", "bound": None}
# There, each particle costs a pass through the whole network, so there are few of them.
_ON_THE_PLAIN_PATH = {"grouping": "contiguous", "subswarms": 4, "particles": 64, "batch_size": 256, "focus_rows": None}


def _rounded(value: float, most: float = 1e3) -> float:
    """To two digits, which read well and do not depend on the order of a sum."""
    return float(f"{min(value, most):.2g}")


def _shared(train: Rows, classes: int, given: Mapping[str, Any]) -> tuple[dict[str, Any], float]:
    """The network and its error, and the length of a typical row of inputs."""
    rows = len(train.y)
    # Standardising would blow up a pixel or a category that is hardly ever on.
    input_range = "standard" if np.mean(train.x > train.x.min(axis=0)) > _DENSE else "centred"
    scale, _ = input_scaling(CPSOSettings(input_range=given.get("input_range", input_range)), train.x)
    # A change of r in each weight of a unit moves its sum by about r times this length.
    length = max(float(np.linalg.norm(deviations(train.x) * scale)), 0.1)
    # The error is a mean over outputs, and in regression it grows with the spread of the targets.
    error_scale = 1 / classes if classes else float(train.y.std())
    return {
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
    }, length


def for_particles(train: Rows, classes: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """A small swarm for each hidden unit, restarted at each turn."""
    values, length = _shared(train, classes, given)
    iterations = int(_rounded(max(300, len(train.y) / 6), most=10_000))
    # A longer run has the time for finer steps.
    step = min(0.12, 0.12 * (1000 / given.get("iterations", iterations)) ** 0.4)
    search = {"iterations": iterations, "radius": _rounded(step / length), "steps": 5}
    return values | search | {"batch_size": 8192, "focus_rows": 256}


def for_centres(train: Rows, classes: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """Many probes around each hidden unit, and few iterations."""
    values, length = _shared(train, classes, given)
    rows, weights = len(train.y), train.x.shape[1] + 1 + (classes or 1)
    iterations = int(_rounded(max(1000, rows / 60), most=3000))
    step = 0.085 * min(1.5, (300 / given.get("iterations", iterations)) ** 0.4)
    search = {"iterations": iterations, "radius": _rounded(step / length), "particles": 2 * min(max(weights, 16), 128)}
    return values | _FOR_CENTRES | search | {"batch_size": 16384, "focus_rows": 1024}


def tuned(train: Rows, classes: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """On many rows, or for a network without a kernel, the centres move, unless a setting needs the particles to."""
    has_no_kernel = isinstance(given.get("hidden"), tuple) or is_own(given.get("activation", "relu"))
    leaves_kernel = "subswarms" in given or any(given.get(name, value) != value for name, value in _FOR_CENTRES.items())
    needs_particles = (
        any(name in given for name in _OF_PARTICLES) or given.get("radius", 1) is None or given.get("particles", 2) % 2
    )
    suits_centres = (has_no_kernel or len(train.y) >= _MANY_ROWS) and not (leaves_kernel or needs_particles)
    centres = given.get("move", "centre" if suits_centres else "particles") == "centre"
    values = (for_centres if centres else for_particles)(train, classes, given)
    if has_no_kernel or (centres and leaves_kernel):
        values |= _ON_THE_PLAIN_PATH
    if "subswarms" in given:
        values["grouping"] = "contiguous"
    if given.get("radius", 1) is None:  # with no restarts, nothing else would keep the swarms from diverging
        values["max_velocity"] = values["radius"]
    return values
