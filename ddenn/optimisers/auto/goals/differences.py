"""Jacobians from finite differences, whose steps are sized to the noise in the outputs (after Moré and Wild 2011).

Steps are in the units of the `Box`, so they are shares of the variables' ranges.
"""

from typing import NamedTuple

import numpy as np

from ddenn.optimisers.auto.box import Box

# The noise is measured along one line, at three scales. The places are uneven, so that rounding cannot repeat.
_SCALES = np.array([1e-8, 1e-4, 1e-2])
_PLACES = np.array([0, 0.17, 0.43, 0.59, 0.83, 1])
_FIT = np.linalg.pinv(np.vander(_PLACES, 3))  # gives a parabola's three coefficients
_MISFIT = np.eye(len(_PLACES)) - np.vander(_PLACES, 3) @ _FIT
_OUTPUTS_AT_ONCE = 2**15  # bounds the memory for a fit with very many residuals

_EPSILON = np.finfo(float).eps
_LEAST_STEP, _MOST_STEP = 1e-13, 0.02
_EXACT_STEP = 1e-6  # outputs that need no longer step have all their digits


class Noise(NamedTuple):
    levels: np.ndarray  # each output's standard deviation about a smooth curve
    step: float  # of a forward difference

    @property
    def exact(self) -> bool:
        """Whether the outputs have no noise but that of floating-point arithmetic."""
        return self.step < _EXACT_STEP


def noise_line(point: np.ndarray, towards: np.ndarray) -> np.ndarray:
    """Gives the points at which to measure the noise."""
    direction = (towards - point) / max(np.abs(towards - point).max(), _SCALES[-1])
    return point + np.outer(_SCALES, _PLACES[1:]).reshape(-1, 1) * direction


def measured_noise(centre: np.ndarray, on_line: np.ndarray, joint: int, random: bool) -> Noise:
    """Estimates the noise from the outputs at a point and on its `noise_line`.

    The first `joint` outputs count as one vector. The step is the one at which a forward difference's error from the
    noise equals its truncation error, for the output whose noise is largest beside its variation.
    """
    parts = [slice(first, first + _OUTPUTS_AT_ONCE) for first in range(0, len(centre), _OUTPUTS_AT_ONCE)]
    levels, variations = np.hstack([_levels_and_variations(centre[part], on_line[:, part]) for part in parts])

    if random:  # the line's points may all share their noise, but the centre has its own
        changes = np.nan_to_num(on_line[: len(_PLACES) - 1] - centre)
        levels = np.maximum(levels, np.sqrt(np.mean(changes**2, axis=0) / 2))

    noises = np.append(levels[joint:], np.linalg.norm(levels[:joint]))
    variations = np.append(variations[joint:], np.linalg.norm(variations[:joint]))
    relative_noise = np.divide(noises, variations, out=np.zeros(len(variations)), where=variations > 0)

    step = 2 * np.sqrt(relative_noise.max()) if variations.any() else _MOST_STEP
    return Noise(levels, float(np.clip(step, _LEAST_STEP, _MOST_STEP)))


def _levels_and_variations(centre: np.ndarray, on_line: np.ndarray) -> np.ndarray:
    """Gives two rows: each output's noise, and about how much the output changes over a whole range."""
    changes = (on_line - centre).reshape(len(_SCALES), -1, len(centre))  # by scale, place and output
    changes = np.pad(changes, ((0, 0), (1, 0), (0, 0)))
    scored = np.isfinite(changes).all(axis=1)
    changes = np.where(scored[:, None], changes, 0)

    # Rounded outputs do not change at the finest scale. Each is judged at the first scale at which it does.
    rises = np.abs(np.diff(changes, axis=1))
    varies = np.count_nonzero(rises, axis=1) > len(_PLACES) / 2
    scale = np.where(varies.any(axis=0), varies.argmax(axis=0), len(_SCALES) - 1)
    scatter = np.linalg.norm(_MISFIT @ changes, axis=1) / np.sqrt(len(_PLACES) - len(_FIT))

    # Rounding is no coarser than the least change that was seen. More scatter than that is the function's own shape.
    coarsest = np.where(varies[0], np.inf, rises.min(axis=(0, 1), where=rises > 0, initial=np.inf))
    levels = np.maximum(np.minimum(np.choose(scale, scatter), coarsest), _EPSILON * np.abs(centre))

    # The variation is judged at the widest scale, where the noise matters least.
    curvature, slope, _ = np.abs(_FIT @ changes).swapaxes(0, 1) / _SCALES[:, None]
    variations = np.where(scored[-1], slope[-1] + curvature[-1] / _SCALES[-1], slope.max(axis=0))
    variations *= varies.any(axis=0)  # a flag that changes once is not noise
    return np.array([levels, variations])


def true_zero(box: Box) -> np.ndarray:
    """Gives the point at which each variable is zero, which may be outside the box."""
    return box.from_space(np.zeros(box.free[-1] + 1))


def step_sizes(box: Box, point: np.ndarray, noise: Noise, central: bool) -> np.ndarray:
    """Gives a step for each real variable. Central differences have less truncation error, and so take longer steps."""
    real = ~box.integer
    magnitudes = np.abs(point - true_zero(box))[real]
    representable = np.maximum(np.sqrt(_EPSILON) * np.minimum(magnitudes, 1), 1e3 * _EPSILON * magnitudes)
    steps = np.maximum(noise.step, np.maximum(representable, box.resolution(point)))
    if not central:
        return steps

    room = np.minimum(point - box.low, box.high - point)[real]
    return np.maximum(steps, np.minimum(steps ** (2 / 3) / 2, room))


def offsets(box: Box, point: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Gives a row for each real variable, which moves it by its step towards the middle of its range."""
    real = ~box.integer
    return np.eye(box.size)[real] * np.copysign(steps, (box.middle - point)[real])[:, None]


def jacobian(moves: np.ndarray, changes: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Fits a Jacobian to the changes of the outputs. It is zero in directions in which no move was made."""
    scored = np.isfinite(changes).all(axis=1)
    return (np.linalg.pinv(moves[scored] / steps, rtol=0.05) @ changes[scored]).T / steps


def nonlinearity(moves: np.ndarray, changes: np.ndarray, steps: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Gives, for each variable, the norm of the part of its differences that the `fitted` Jacobian does not explain.

    For central differences that is the second-order term over one step. Forward differences leave nothing over.
    """
    norms = np.zeros(len(steps))
    for move, change in zip(moves, changes, strict=True):
        variable = np.abs(move / steps).argmax()
        norms[variable] = np.fmax(norms[variable], np.linalg.norm(change - fitted @ move))
    return norms


def truncation_error(first_order: np.ndarray, second_order: np.ndarray) -> np.ndarray:
    """Estimates the third-order term that a central difference neglects, taking the terms to fall geometrically."""
    return second_order * np.minimum(second_order / np.maximum(first_order, 1e-300), 1)


def best_stretch(first_order: np.ndarray, second_order: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Gives the factor for each step of a central difference that makes its `truncation_error` equal to its noise.

    Where there is no first-order term, it is the factor at which the second-order term just shows above the noise.
    """
    second_order = np.maximum(second_order, 1e-100)
    return np.maximum(np.cbrt(noise / second_order * first_order / second_order), np.sqrt(2 * noise / second_order))
