"""The settings of `ddenn cpso --bits`, scaled to the training rows. The paper has none, so both presets take these."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ddenn.data.rows import Rows
from ddenn.errors import InputError
from ddenn.networks.integer.scales import LARGEST_BATCH
from ddenn.optimisers.pso.settings import CPSOSettings
from ddenn.options import flag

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
    rows = len(train.y)
    return _FIXED | {
        "activation": "threshold",
        "hidden": int(np.clip(2 ** round(np.log2(4 * rows**0.5)), 32, 1024)),
        "iterations": 1000,
        "batch_size": LARGEST_BATCH,
        "focus_rows": 512,
        "radius": 0.02,
        "output_radius": 0.3,
        "inertia": 0.8,
        "social": 1.0,
        "image_shift": "auto",
    }
