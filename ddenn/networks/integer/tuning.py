"""The settings of `ddenn cpso --bits`, scaled to the training rows. The paper has none, so both presets take these."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ddenn.data.rows import Rows
from ddenn.errors import InputError
from ddenn.networks.integer.scales import LARGEST_BATCH
from ddenn.optimisers.pso.settings import CPSOSettings
from ddenn.options import flag

_MANY_ROWS = 30_000

# What the method is, in the terms of CPSO's settings.
_FIXED = {
    "move": "centre",
    "grouping": "unit",
    "update": "parallel",
    "particles": 2,
    "bound": None,
    "output": "linear",
    "loss": "hinge",
}
_FREE = (
    *("seed", "iterations", "evaluations", "start", "hidden", "activation", "bits"),
    *("probe_width", "output_margin", "image_shift", "batch_size", "focus_rows"),
    *("radius", "final_radius", "output_radius", "inertia", "social", "max_velocity"),
)


def _check(given: Mapping[str, Any]) -> None:
    if (activation := given.get("activation", "threshold")) not in ("threshold", "relu"):
        raise InputError(f"--bits needs --activation threshold or relu, since {activation} has no integer form")

    if given.get("radius", 1) is None:
        raise InputError("--bits needs a --radius, which is the length of a centre's step")

    for name, value in given.items():
        if name not in _FREE and value != _FIXED.get(name, getattr(CPSOSettings, name)):
            raise InputError(
                f"{flag(name)} does not go with --bits, where each unit is a subswarm whose centre follows "
                "one pair of probes; leave it out"
            )


def tuned(train: Rows, classes: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """Gives the departures from the default settings. A setting `given` that has no meaning here is an InputError."""
    _check(given)
    rows, inputs = train.x.shape
    hidden = given.get("hidden", int(np.clip(2 ** round(np.log2(4 * rows**0.5)), 256, 1024)))

    # Many rows pay for large batches, which also keep many ranks busy. A short run needs its steps more.
    iterations = given.get("iterations", 600 if rows >= _MANY_ROWS else 1000)
    focus_rows = int(np.clip(2 * iterations, 256, 1024)) if rows >= _MANY_ROWS else 256

    return _FIXED | {
        "activation": "threshold",
        "hidden": hidden,
        "iterations": iterations,
        "batch_size": LARGEST_BATCH,
        "focus_rows": focus_rows,
        "probe_width": round(float(np.clip(0.2 * inputs**0.21, 0.3, 0.8)), 2),
        "output_margin": 4.0 if isinstance(hidden, tuple) and given.get("activation") != "relu" else 2.5,
        "radius": float(f"{0.02 * min(1, (1000 / iterations) ** 0.4):.2g}"),  # a long run has time for finer steps
        "output_radius": 0.3,
        "inertia": 0.8,
        "social": 1.0,
        "image_shift": "auto",
    }
