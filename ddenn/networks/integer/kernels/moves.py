"""Moves the centres of hidden units as `Subswarms` does, a tile at a time, and rounds them into the context."""

from typing import Any, NamedTuple

import numpy as np

from ddenn.kernels.compile import inline, kernel
from ddenn.kernels.vectors import (
    aligned,
    at,
    convert,
    fill,
    load,
    maximum,
    minimum,
    padded,
    round_even,
    store,
)
from ddenn.networks.integer.kernels.products import TILE, Room, multiply
from ddenn.networks.integer.scales import LARGEST_SUM, Scales
from ddenn.optimisers.pso.ranges import radius_at
from ddenn.optimisers.pso.settings import CPSOSettings


class _Rule(NamedTuple):
    """How one layer's centres move."""

    means: np.ndarray  # of the inputs, less the blank
    steps: np.ndarray  # the last is that of the bias
    bias_input: float
    low: float
    high: float
    inertia: float
    social: float
    max_velocity: float


@kernel
def _sum_gains(records: np.ndarray, gains_at: int, rows: int, totals: np.ndarray, squares: np.ndarray) -> None:
    for unit in range(0, len(totals), TILE):
        store(totals, unit, fill(0, np.int32, TILE))
        store(squares, unit, fill(0, np.int64, TILE))

    for row in range(rows):
        for unit in range(0, len(totals), TILE):
            gains = convert(load(records, row * records.shape[1] + gains_at + unit, TILE), np.int32)
            store(totals, unit, load(totals, unit, TILE) + gains)
            store(squares, unit, load(squares, unit, TILE) + convert(gains * gains, np.int64))


@inline
def _moved(rule: _Rule, centres: np.ndarray, velocities: np.ndarray, place: int, pull: Any, limit: float) -> Any:
    """Limits the pull of one line, follows `move_centres`, and gives its new centres."""
    pull = minimum(maximum(pull, -limit), limit)
    velocity = load(velocities, place, TILE) * rule.inertia + pull * rule.social
    velocity = minimum(maximum(velocity, -rule.max_velocity), rule.max_velocity)
    store(velocities, place, velocity)
    return load(centres, place, TILE) + velocity


@inline
def _round_tile(rule: _Rule, centres: np.ndarray, weights: np.ndarray, tile: int) -> None:
    inputs, start, to = len(rule.means), tile * centres.shape[1] * TILE, tile * weights.shape[1] * TILE
    sums_at_means = load(centres, start + inputs * TILE, TILE) * rule.bias_input
    biases = convert(round_even(minimum(maximum(sums_at_means, -LARGEST_SUM), LARGEST_SUM)), np.int32)

    for line in range(0, inputs, 2):
        even = convert(round_even(load(centres, start + line * TILE, TILE)), np.int32)
        odd = convert(round_even(load(centres, start + (line + 1) * TILE, TILE)), np.int32)
        store(weights, to + line // 2 * TILE, (even & 0xFFFF) | (odd << 16))
        biases = biases - even * at(rule.means, line) - odd * at(rule.means, line + 1)

    store(weights, to + inputs // 2 * TILE, biases)


@kernel
def _round(rule: _Rule, centres: np.ndarray, weights: np.ndarray) -> None:
    for tile in range(len(centres)):
        _round_tile(rule, centres, weights, tile)


@kernel
def _move(
    rule: _Rule,
    products: np.ndarray,
    totals: np.ndarray,
    shares: np.ndarray,
    limit: float,
    centres: np.ndarray,
    velocities: np.ndarray,
    weights: np.ndarray,
) -> None:
    inputs = len(rule.means)
    for tile in range(len(centres)):
        total, share = load(totals, tile * TILE, TILE), load(shares, tile * TILE, TILE)
        start = tile * (inputs + 1) * TILE

        for line in range(inputs):
            product = load(products, (tile * inputs + line) * TILE, TILE) - total * at(rule.means, line)
            pull = convert(product, np.float32) * at(rule.steps, line) * share
            centre = _moved(rule, centres, velocities, start + line * TILE, pull, limit)
            store(centres, start + line * TILE, minimum(maximum(centre, rule.low), rule.high))

        pull = convert(total, np.float32) * at(rule.steps, inputs) * share
        store(centres, start + inputs * TILE, _moved(rule, centres, velocities, start + inputs * TILE, pull, limit))
        _round_tile(rule, centres, weights, tile)


class TiledSubswarms:
    """The subswarms that one rank owns in a hidden layer. It keeps `weights`, their tiles of the context, up to date.

    Centres have the axes tile, input and unit. An odd number of inputs gets one more, whose weight stays zero.
    """

    def __init__(self, settings: CPSOSettings, scales: Scales, depth: int, blank: int, weights: np.ndarray) -> None:
        layer = scales.layers[depth]
        inputs = len(layer.means)
        lines = padded(inputs, 2)
        self._settings, self._weights = settings, weights
        self._largest_pull = layer.largest_pull
        self._lines_in_use = np.append(np.arange(inputs), lines)

        means, steps = np.zeros(lines, np.int32), np.zeros(lines + 1, np.float32)
        means[:inputs], steps[self._lines_in_use] = layer.means - blank, layer.steps
        rule = settings.inertia, settings.social, settings.max_velocity or np.inf
        self._rule = _Rule(means, steps, layer.bias_input, *scales.bounds, *map(float, rule))

        self._centres = aligned((len(weights), lines + 1, TILE), np.float32)
        self._velocities = aligned(self._centres.shape, np.float32)
        self._products = aligned((len(weights), lines, TILE), np.int32)
        self._totals, self._squares = (aligned(len(weights) * TILE, kind) for kind in (np.int32, np.int64))
        self._room = Room.for_columns(lines)

    def begin(self, centres: np.ndarray, velocities: np.ndarray | None = None) -> None:
        """Takes the arrays of `Subswarms`, which have a row for each unit."""
        self._units = len(centres)
        tiles, lines, _ = self._centres.shape
        for tiled, given in ((self._centres, centres), (self._velocities, velocities)):
            by_unit = np.zeros((tiles * TILE, lines), np.float32)
            if given is not None:
                by_unit[: len(given), self._lines_in_use] = given
            tiled[:] = by_unit.reshape(tiles, TILE, lines).swapaxes(1, 2)

        _round(self._rule, self._centres, self._weights)

    def state(self) -> list[np.ndarray]:
        """Gives the centres and the velocities, as `begin` takes them."""
        by_unit = (tiled.swapaxes(1, 2).reshape(-1, tiled.shape[1]) for tiled in (self._centres, self._velocities))
        return [values[: self._units, self._lines_in_use] for values in by_unit]

    def move(
        self, inputs: np.ndarray, inputs_at: int, records: np.ndarray, gains_at: int, rows: int, iteration: int
    ) -> None:
        """Moves each centre once. The hard rows' inputs and gains begin at these columns of their arrays."""
        multiply(inputs, inputs_at, records, gains_at, rows, self._products, self._room)
        _sum_gains(records, gains_at, rows, self._totals, self._squares)

        radius = radius_at(self._settings, iteration)
        shares = (radius / np.maximum(np.sqrt(self._squares), 1)).astype(np.float32)
        pulls = self._products, self._totals, shares, radius * self._largest_pull
        _move(self._rule, *pulls, self._centres, self._velocities, self._weights)
