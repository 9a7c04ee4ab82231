"""Moves and rounds the centres of a layer's units, as `Subswarms` does."""

from typing import Any, NamedTuple

import numpy as np

from ddenn.kernels.compile import inline, kernel
from ddenn.kernels.vectors import aligned, at, convert, fill, load, maximum, minimum, padded, put, round_even, store
from ddenn.networks.integer.kernels.products import TILE, Room, dot, multiply
from ddenn.networks.integer.scales import LARGEST_SUM, Scales
from ddenn.optimisers.pso.ranges import radius_at
from ddenn.optimisers.pso.settings import CPSOSettings


class _Rule(NamedTuple):
    """How one layer's centres move."""

    means: np.ndarray  # int16; of the inputs, less the blank
    steps: np.ndarray  # laid out as a centre is
    largest_pull: float
    bias_input: float
    low: float
    high: float
    inertia: float
    social: float
    max_velocity: float


class _State(NamedTuple):
    """A row for each unit. A centre has whole tiles of inputs, and then a tile whose first lane is its bias."""

    centres: np.ndarray
    velocities: np.ndarray
    weights: np.ndarray  # int16
    biases: np.ndarray


@inline
def _round_unit(rule: _Rule, state: _State, unit: int) -> None:
    width, start = len(rule.means), unit * len(rule.steps)
    for column in range(0, width, TILE):
        weights = convert(round_even(load(state.centres, start + column, TILE)), np.int32)
        store(state.weights, unit * width + column, convert(weights, np.int16))

    sum_at_means = at(state.centres, start + width) * np.float32(rule.bias_input)
    rounded = int(np.rint(min(max(sum_at_means, -LARGEST_SUM), LARGEST_SUM)))
    put(state.biases, unit, rounded - dot(state.weights, unit * width, rule.means, 0, width))


@kernel
def _round(rule: _Rule, state: _State) -> None:
    for unit in range(len(state.centres)):
        _round_unit(rule, state, unit)


@kernel
def _sum_gains(records: np.ndarray, gains_at: int, rows: int, totals: np.ndarray, squares: np.ndarray) -> None:
    for unit in range(0, len(totals), TILE):
        store(totals, unit, fill(0, np.int32, TILE))
        store(squares, unit, fill(0, np.uint32, TILE))

    for row in range(rows):
        for unit in range(0, len(totals), TILE):
            gains = convert(load(records, row * records.shape[1] + gains_at + unit, TILE), np.int32)
            store(totals, unit, load(totals, unit, TILE) + gains)
            store(squares, unit, load(squares, unit, TILE) + convert(gains * gains, np.uint32))


@inline
def _moved(rule: _Rule, state: _State, place: int, pull: Any, limit: float) -> Any:
    """Limits the pull on a tile of one centre, follows `move_centres`, and gives the tile's new values."""
    pull = minimum(maximum(pull, -limit), limit)
    velocity = load(state.velocities, place, TILE) * rule.inertia + pull * rule.social
    velocity = minimum(maximum(velocity, -rule.max_velocity), rule.max_velocity)

    store(state.velocities, place, velocity)
    return load(state.centres, place, TILE) + velocity


@kernel
def _move(
    rule: _Rule, state: _State, products: np.ndarray, totals: np.ndarray, squares: np.ndarray, radius: float
) -> None:
    width, limit = len(rule.means), radius * rule.largest_pull
    for unit in range(len(state.centres)):
        start, total = unit * len(rule.steps), at(totals, unit)
        share = radius / max(np.sqrt(np.float64(at(squares, unit))), 1)

        for column in range(0, width, TILE):
            means = convert(load(rule.means, column, TILE), np.int32)
            product = load(products, unit * width + column, TILE) - means * total
            pull = convert(product, np.float32) * load(rule.steps, column, TILE) * share
            centre = _moved(rule, state, start + column, pull, limit)
            store(state.centres, start + column, minimum(maximum(centre, rule.low), rule.high))

        pull = fill(total, np.float32, TILE) * load(rule.steps, width, TILE) * share
        store(state.centres, start + width, _moved(rule, state, start + width, pull, limit))
        _round_unit(rule, state, unit)


class KernelSubswarms:
    """The subswarms of some `units` of one layer, with the `weights` and `biases` that their centres round to.

    The inputs are taken less `blank`, and the biases make up for that.
    """

    def __init__(self, settings: CPSOSettings, scales: Scales, depth: int, units: range, blank: int = 0) -> None:
        layer = scales.layers[depth]
        inputs, width = len(layer.means), padded(len(layer.means), TILE)
        self.units, self._settings = units, settings
        self._columns_in_use = np.append(np.arange(inputs), width)

        means, steps = aligned(width, np.int16), aligned(width + TILE, np.float32)
        means[:inputs] = layer.means - blank
        steps[self._columns_in_use] = layer.steps
        motion = settings.inertia, settings.social, settings.max_velocity or np.inf
        self._rule = _Rule(means, steps, layer.largest_pull, layer.bias_input, *scales.bounds, *map(float, motion))

        centres, velocities = (aligned((len(units), width + TILE), np.float32) for _ in range(2))
        self.weights, self.biases = aligned((len(units), width), np.int16), np.zeros(len(units), np.int32)
        self._state = _State(centres, velocities, self.weights, self.biases)

        self.products = aligned((len(units), width), np.int32)
        self._totals, self._squares = (aligned(padded(len(units), TILE), kind) for kind in (np.int32, np.uint32))
        self._room = Room.for_columns(len(units))

    def begin(self, centres: np.ndarray, velocities: np.ndarray | float = 0) -> None:
        """Takes the arrays of `Subswarms`."""
        self._state.centres[:, self._columns_in_use] = centres
        self._state.velocities[:, self._columns_in_use] = velocities
        _round(self._rule, self._state)

    def state(self) -> list[np.ndarray]:
        """Gives the centres and the velocities, as `begin` takes them."""
        return [values.take(self._columns_in_use, axis=1) for values in (self._state.centres, self._state.velocities)]

    def multiply(
        self, records: np.ndarray, gains_at: int, inputs: np.ndarray, inputs_at: int, rows: int, out: np.ndarray
    ) -> None:
        """Finds `gains @ inputs`, for as many inputs as `out` has columns. Both begin at these columns."""
        multiply(records, gains_at, inputs, inputs_at, rows, out, self._room)

    def move(self, records: np.ndarray, gains_at: int, rows: int, iteration: int) -> None:
        """Moves each centre once, by the gains of the hard rows and by `products`."""
        _sum_gains(records, gains_at, rows, self._totals, self._squares)
        radius = radius_at(self._settings, iteration)
        _move(self._rule, self._state, self.products, self._totals, self._squares, radius)
