"""Scores many integer networks at once, one a vector lane.

Neighbouring inputs form groups with few distinct patterns. A table holds each pattern's share of each sum, so a row
costs one look-up a group in place of one multiplication an input: two in all for a MONK's problem.
"""

from typing import Any, NamedTuple

import numpy as np

from ddenn.errors import InputError
from ddenn.kernels.compile import inline, kernel, routine
from ddenn.kernels.vectors import (
    aligned,
    at,
    convert,
    fill,
    load,
    magnitude,
    maximum,
    minimum,
    padded,
    store,
    transpose,
    where,
)
from ddenn.networks.threshold.network import Feedforward, PiSigma, ThresholdNetwork

LANES = 32
MOST_TABLED = 2**28
_PATTERNS = 32  # most in a group: more would save look-ups, but cost more to tabulate than they save
_WEIGHTS_AT_ONCE = 2**16  # which stay in cache
_LARGEST_TALLY = 2**15 - 1  # of a 16-bit lane


class Objective(NamedTuple):
    """Rows to classify, and the network that is to do it."""

    lowest: np.ndarray  # of each input. Table entry 0 is zero, and entry 1 is the sum with all inputs at their lowest
    recipe: np.ndarray  # entry e + 2 is entry recipe[e, 0] + weight recipe[e, 1] * recipe[e, 2]
    lookups: np.ndarray  # (rows, groups): where in the table each row's patterns start
    class_starts: np.ndarray  # the rows are sorted by class
    orders: np.ndarray  # sums of each output of a Pi-Sigma network; none for a feedforward one
    sides: np.ndarray  # (outputs, 2): the class that an output votes against (or a spare slot), and for
    units: int  # sums over the inputs
    inputs: int
    size: int
    largest_sum: int
    penalty: float = 0.0
    margin: int = 0

    @property
    def lookups_a_member(self) -> int:
        return self.lookups.size + len(self.recipe)

    def costing(self, penalty: float, margin: int) -> "Objective":
        """The objective as kernels take it: read-only, as shared memory is, so that they are compiled only once."""
        for array in self:
            if isinstance(array, np.ndarray):
                array.flags.writeable = False
        return self._replace(penalty=float(penalty), margin=int(margin))


class Scratch(NamedTuple):
    weights: np.ndarray  # (weights, LANES)
    table: np.ndarray  # (entries, units, LANES), of a type that no sum overflows
    hidden: np.ndarray
    votes: np.ndarray


def _tabulate(x: np.ndarray, lowest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The recipe of the table, and each row's entry in each group."""
    rows, inputs = x.shape
    recipe: list[tuple[int, int, int]] = []
    # The first group starts from entry 1, and the others from zero.
    groups, entries, pattern = [], np.array([1]), np.zeros(rows, np.int64)
    for column in range(inputs):
        rise = x[:, column] - lowest[column]
        seen = np.flatnonzero(np.bincount(pattern * 256 + rise))
        if len(seen) > max(_PATTERNS, len(entries)) and len(entries) > 1:
            groups.append(entries[pattern].astype(np.int32))
            entries, pattern = np.array([0]), np.zeros(rows, np.int64)
            seen = np.flatnonzero(np.bincount(rise))
        pattern, entries = np.searchsorted(seen, pattern * 256 + rise), entries[seen // 256]
        for raised in np.flatnonzero(seen % 256):
            recipe.append((entries[raised], column, seen[raised] % 256))
            entries[raised] = len(recipe) + 1
    groups.append(entries[pattern].astype(np.int32))
    return np.array(recipe, np.int32).reshape(-1, 3), np.stack(groups, axis=1)


def objective(network: ThresholdNetwork, x: np.ndarray, y: np.ndarray, largest_weight: int) -> Objective:
    by_class = np.argsort(y, kind="stable")
    lowest = x.min(axis=0, initial=127).astype(np.int64)
    recipe, entries = _tabulate(np.asfortranarray(x[by_class]), lowest)
    orders = network.orders if isinstance(network, PiSigma) else ()
    units = network.hidden if isinstance(network, Feedforward) else sum(orders)
    assert isinstance(units, int), "the kernel takes one hidden layer"
    if (size := (len(recipe) + 2) * units * LANES) > MOST_TABLED:
        raise InputError(
            f"the table of partial sums would have {size:,} cells, and the limit is {MOST_TABLED:,}; "
            "lower --levels, --order or --hidden, or take --coding pairs"
        )
    votes = network.votes
    against = np.where(votes.min(axis=1) < 0, votes.argmin(axis=1), network.classes)
    widest_row = int(np.abs(x.astype(np.int16)).sum(axis=1).max(initial=0))
    return Objective(
        lowest=lowest,
        recipe=recipe,
        lookups=entries * np.int32(units * LANES),
        class_starts=np.searchsorted(y[by_class], np.arange(network.classes + 1)),
        orders=np.array(orders, np.int64),
        sides=np.stack([against, votes.argmax(axis=1)], axis=1),
        units=units,
        inputs=network.inputs,
        size=network.size,
        largest_sum=largest_weight * (max(widest_row, units) + 1),
    )


def output_objectives(network: ThresholdNetwork, x: np.ndarray, y: np.ndarray, largest_weight: int) -> list[Objective]:
    """Objectives over consecutive stretches of the weights that do not depend on one another.

    An output for a pair of classes answers only for their rows, so it is a two-class problem of its own.
    """
    if not isinstance(network, PiSigma) or network.coding != "pairs":
        return [objective(network, x, y, largest_weight)]
    pairs = []
    for order, votes in zip(network.orders, network.votes, strict=True):
        rows = votes[y] != 0
        pair = PiSigma(network.inputs, 2, (order,))
        pairs.append(objective(pair, x[rows], (votes[y[rows]] > 0).astype(np.int64), largest_weight))
    return pairs


def scratch_for(objectives: list[Objective]) -> Scratch:
    largest = max(goal.largest_sum for goal in objectives)
    dtype = next(kind for kind in (np.int16, np.int32, np.int64) if largest <= np.iinfo(kind).max)
    return Scratch(
        weights=aligned(max(padded(goal.size, 16) for goal in objectives) * LANES, np.int16),
        table=aligned(max((len(goal.recipe) + 2) * goal.units for goal in objectives) * LANES, dtype),
        hidden=aligned(max(goal.units for goal in objectives) * LANES, dtype),
        votes=aligned(max(len(goal.class_starts) for goal in objectives) * LANES, dtype),
    )


@inline
def _weight(scratch: Scratch, index: int) -> Any:
    return convert(load(scratch.weights, index * LANES, LANES), scratch.table.dtype)


@inline
def _fill_table(goal: Objective, scratch: Scratch, units: int) -> None:
    table, recipe = scratch.table, goal.recipe
    for unit in range(units):
        start = _weight(scratch, unit * (goal.inputs + 1) + goal.inputs)
        for column in range(goal.inputs):
            start = start + _weight(scratch, unit * (goal.inputs + 1) + column) * at(goal.lowest, column)
        store(table, unit * LANES, fill(0, table.dtype, LANES))
        store(table, (units + unit) * LANES, start)
    for step in range(len(recipe)):
        source, column, factor = at(recipe, 3 * step), at(recipe, 3 * step + 1), at(recipe, 3 * step + 2)
        for unit in range(units):
            added = _weight(scratch, unit * (goal.inputs + 1) + column) * factor
            entry = load(table, (source * units + unit) * LANES, LANES) + added
            store(table, ((step + 2) * units + unit) * LANES, entry)


@inline
def _sum(goal: Objective, scratch: Scratch, row: int, unit: int, groups: int) -> Any:
    result = load(scratch.table, at(goal.lookups, row * groups) + unit * LANES, LANES)
    for group in range(1, groups):
        result = result + load(scratch.table, at(goal.lookups, row * groups + group) + unit * LANES, LANES)
    return result


@inline
def _times(a: Any, b: Any) -> Any:
    """The sign of a * b with the smaller of their sizes: all that a threshold needs, and it cannot overflow."""
    return maximum(minimum(a, b), 0 - maximum(a, b))


@inline
def _product(goal: Objective, scratch: Scratch, row: int, first: int, order: int, groups: int) -> Any:
    result = _sum(goal, scratch, row, first, groups)
    for unit in range(first + 1, first + order):
        result = _times(result, _sum(goal, scratch, row, unit, groups))
    return result


@inline
def _two_sums(goal: Objective, scratch: Scratch, row: int, units: int, groups: int) -> Any:
    """The sums of a network of order 2, which share their look-ups. For order 1, the second is a stand-in."""
    a = b = fill(0, scratch.table.dtype, LANES)
    for group in range(groups):
        entry = at(goal.lookups, row * groups + group)
        a = a + load(scratch.table, entry, LANES)
        if units == 2:
            b = b + load(scratch.table, entry + LANES, LANES)
    return a, b if units == 2 else b + _LARGEST_TALLY


@inline
def _clip(signal: Any, margin: int) -> Any:
    return minimum(maximum(signal, -margin), margin)


@inline
def _tally_low_order(
    goal: Objective, scratch: Scratch, label: int, start: int, stop: int, units: int, groups: int
) -> Any:
    """`_tally_any` for one output of order 1 or 2."""
    fired = lead = fill(0, scratch.table.dtype, LANES)
    if goal.margin:
        for row in range(start, stop):
            signal = _times(*_two_sums(goal, scratch, row, units, groups))
            fired, lead = fired + convert(signal > 0, scratch.table.dtype), lead + _clip(signal, goal.margin)
    else:
        for row in range(start, stop):
            a, b = _two_sums(goal, scratch, row, units, groups)
            # The sign bit is set where both sums are positive or both negative.
            fired = fired + convert(((0 - minimum(a, b)) | maximum(a, b)) < 0, scratch.table.dtype)
    if label == 1:
        return (stop - start) - fired, convert(lead, np.float64)
    return fired, convert(0 - lead, np.float64)


@inline
def _output_sum(goal: Objective, scratch: Scratch, output: int) -> Any:
    first = goal.units * (goal.inputs + 1) + output * (goal.units + 1)
    result = _weight(scratch, first + goal.units)
    for unit in range(goal.units):
        result = result + _weight(scratch, first + unit) * load(scratch.hidden, unit * LANES, LANES)
    return result


@inline
def _elected(votes: np.ndarray, classes: int) -> Any:
    top, winner = load(votes, 0, LANES), fill(0, votes.dtype, LANES)
    for label in range(1, classes):
        score = load(votes, label * LANES, LANES)
        top, winner = maximum(top, score), where(score > top, label, winner)
    return winner


@inline
def _tally_any(goal: Objective, scratch: Scratch, label: int, start: int, stop: int) -> Any:
    """Rows wrong, and the lead: the sum of the signals, each clipped to the margin and signed by its being right."""
    groups, classes, votes = goal.lookups.shape[1], len(goal.class_starts) - 1, scratch.votes
    wrong = zero = fill(0, votes.dtype, LANES)
    lead = fill(0, np.float64, LANES)
    for row in range(start, stop):
        if not len(goal.orders):
            for unit in range(goal.units):
                store(scratch.hidden, unit * LANES, where(_sum(goal, scratch, row, unit, groups) > 0, 1, zero - 1))
        for slot in range(classes):
            store(votes, slot * LANES, zero)
        first = 0
        for output in range(len(goal.sides)):
            if len(goal.orders):
                signal = _product(goal, scratch, row, first, at(goal.orders, output), groups)
                first += at(goal.orders, output)
            else:
                signal = _output_sum(goal, scratch, output)
            vote, against, favoured = where(signal > 0, 1, zero - 1), goal.sides[output, 0], goal.sides[output, 1]
            store(votes, against * LANES, load(votes, against * LANES, LANES) - vote)
            store(votes, favoured * LANES, load(votes, favoured * LANES, LANES) + vote)
            if goal.margin:
                lead = lead + convert(_clip(signal if label == favoured else 0 - signal, goal.margin), np.float64)
        wrong = wrong + convert(_elected(votes, classes) != label, votes.dtype)
    return wrong, lead


@routine
def _tally(goal: Objective, scratch: Scratch, wrong: np.ndarray, cost: np.ndarray, first: int) -> None:
    rows, groups = goal.lookups.shape
    order = goal.units if len(goal.orders) == 1 else 0
    # The constant arguments let the compiler unroll the usual cases.
    if order == 2:
        _fill_table(goal, scratch, 2)
    else:
        _fill_table(goal, scratch, goal.units)
    missed, lead = fill(0, np.int32, LANES), fill(0, np.float64, LANES)
    for label in range(len(goal.class_starts) - 1):
        start, end = at(goal.class_starts, label), at(goal.class_starts, label + 1)
        while start < end:
            stop = min(start + (_LARGEST_TALLY // goal.margin if goal.margin else _LARGEST_TALLY), end)
            if order == 2 and groups == 2:
                more_missed, more_lead = _tally_low_order(goal, scratch, label, start, stop, 2, 2)
            elif order == 2:
                more_missed, more_lead = _tally_low_order(goal, scratch, label, start, stop, 2, groups)
            elif order == 1:
                more_missed, more_lead = _tally_low_order(goal, scratch, label, start, stop, 1, groups)
            else:
                more_missed, more_lead = _tally_any(goal, scratch, label, start, stop)
            missed, lead, start = missed + convert(more_missed, np.int32), lead + more_lead, stop
    # With a margin, an output costs 0 for a row that is right by the margin, rising to 1 for one as far wrong.
    most = rows * len(goal.sides) * goal.margin
    result = (most - lead) / (2 * goal.margin) if goal.margin else convert(missed, np.float64)
    if goal.penalty:
        size = fill(0, np.int32, LANES)
        for index in range(goal.size):
            size = size + convert(magnitude(load(scratch.weights, index * LANES, LANES)), np.int32)
        result = result + convert(size, np.float64) * goal.penalty
    store(wrong, first, missed)
    store(cost, first, result)


@kernel
def score(
    goal: Objective, scratch: Scratch, candidates: np.ndarray, count: int, wrong: np.ndarray, cost: np.ndarray
) -> None:
    """Rows misclassified by each of `count` candidates, and the cost that a search minimises.

    The arrays have room for `count` rounded up to LANES, and a candidate's row is padded to 16 weights.
    """
    width = candidates.shape[1]
    for first in range(0, count, LANES):
        for lane in range(0, LANES, 16):
            for index in range(0, goal.size, 16):
                start = (first + lane) * width + index
                transpose(candidates, start, width, scratch.weights, index * LANES + lane, LANES)
        _tally(goal, scratch, wrong, cost, first)


def scores(goal: Objective, scratch: Scratch, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`score` for plain rows of weights."""
    room = padded(len(weights), LANES)
    wrong, cost = np.empty(room, np.int32), np.empty(room)
    step = padded(1 + _WEIGHTS_AT_ONCE // goal.size, LANES)
    candidates = np.zeros((min(room, step), padded(goal.size, 16)), np.int16)
    for first in range(0, len(weights), step):
        count = min(step, len(weights) - first)
        candidates[:count, : goal.size] = weights[first : first + step]
        score(goal, scratch, candidates, count, wrong[first:], cost[first:])
    return wrong[: len(weights)], cost[: len(weights)]
