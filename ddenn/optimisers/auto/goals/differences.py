"""Derivatives from differences, whose steps are sized to the noise in the outputs (after Moré and Wild 2011)."""

from typing import NamedTuple

import numpy as np

from ddenn.optimisers.auto.box import Box

# The noise is measured along one line, at three scales. The places are uneven, so that rounding cannot repeat.
_SCALES = np.array([1e-8, 1e-4, 1e-2])
_PLACES = np.array([0, 0.17, 0.43, 0.59, 0.83, 1])
_FIT = np.linalg.pinv(np.vander(_PLACES, 3))  # gives a parabola's three coefficients
_MISFIT = np.eye(len(_PLACES)) - np.vander(_PLACES, 3) @ _FIT
_DIGITS = np.finfo(float).eps
_LEAST_STEP, _MOST_STEP = 1e-13, 0.02  # in ranges
_EXACT_STEP = 1e-6  # outputs that need no longer step have all their digits


class Noise(NamedTuple):
    levels: np.ndarray  # each output's standard deviation about a smooth curve
    step: float  # of a forward difference, in ranges

    @property
    def exact(self) -> bool:
        return self.step < _EXACT_STEP


def noise_line(point: np.ndarray, towards: np.ndarray) -> np.ndarray:
    """The points at which to measure the noise."""
    direction = (towards - point) / max(np.abs(towards - point).max(), _SCALES[-1])
    return point + np.outer(_SCALES, _PLACES[1:]).reshape(-1, 1) * direction


def measured_noise(centre: np.ndarray, on_line: np.ndarray, joint: int) -> Noise:
    """From the outputs at a point and on its `noise_line`. The first `joint` outputs count as one vector."""
    changes = np.pad((on_line - centre).reshape(len(_SCALES), -1, len(centre)), ((0, 0), (1, 0), (0, 0)))
    scored = np.isfinite(changes).all(axis=1)
    changes = np.where(scored[:, None], changes, 0)
    # Rounded outputs do not change at the finest scale. Each is judged at the first scale at which it does.
    rises = np.abs(np.diff(changes, axis=1))
    varies = np.count_nonzero(rises, axis=1) > len(_PLACES) / 2
    scale = np.where(varies.any(axis=0), varies.argmax(axis=0), len(_SCALES) - 1)
    scatter = np.linalg.norm(_MISFIT @ changes, axis=1) / np.sqrt(len(_PLACES) - len(_FIT))
    # Rounding is no coarser than the least change that was seen. More scatter than that is the function's own shape.
    coarsest = np.where(varies[0], np.inf, rises.min(axis=(0, 1), where=rises > 0, initial=np.inf))
    levels = np.maximum(np.minimum(np.choose(scale, scatter), coarsest), _DIGITS * np.abs(centre))
    # How much each output changes over a whole range is judged at the widest scale, where the noise matters least.
    bend, slope, _ = np.abs(_FIT @ changes).swapaxes(0, 1) / _SCALES[:, None]
    sizes = np.where(scored[-1], slope[-1] + bend[-1] / _SCALES[-1], slope.max(axis=0))
    sizes *= varies.any(axis=0)  # a flag that changes once is not noise
    noises, sizes = (np.append(array[joint:], np.linalg.norm(array[:joint])) for array in (levels, sizes))
    shares = np.divide(noises, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
    step = 2 * np.sqrt(shares.max()) if sizes.any() else _MOST_STEP
    return Noise(levels, float(np.clip(step, _LEAST_STEP, _MOST_STEP)))


def true_zero(box: Box) -> np.ndarray:
    """Where each variable is zero, which may be outside the box."""
    return box.from_space(np.zeros(box.free[-1] + 1))


def step_sizes(box: Box, point: np.ndarray, noise: Noise, central: bool) -> np.ndarray:
    """A step for each real variable. Central differences are more exact, and so take longer steps."""
    real = ~box.integer
    magnitudes = np.abs(point - true_zero(box))[real]
    steps = np.maximum(noise.step, np.maximum(np.sqrt(_DIGITS) * np.minimum(magnitudes, 1), 1e3 * _DIGITS * magnitudes))
    if not central:
        return steps
    longer = np.minimum(steps ** (2 / 3) / 2, np.minimum(point - box.low, box.high - point)[real])
    return np.maximum(steps, longer)


def offsets(box: Box, point: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """A row for each real variable, which moves it by its step towards the middle of its range."""
    real = ~box.integer
    return np.eye(box.size)[real] * np.copysign(steps, (box.low + 0.5 - point)[real])[:, None]


def slopes(moves: np.ndarray, changes: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The Jacobian that fits the changes of the outputs. It is zero in directions in which no move was made."""
    scored = np.isfinite(changes).all(axis=1)
    return (np.linalg.pinv(moves[scored] / steps, rtol=0.05) @ changes[scored]).T / steps
