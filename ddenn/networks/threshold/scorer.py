"""Scores many integer networks at once, one in each vector lane.

Neighbouring inputs form groups with few distinct patterns. A table holds each pattern's share of each sum, so a row
costs one look-up per group in place of one multiplication per input: two in all for a MONK's problem.

An output's *signal* is a number that is positive where it fires. The cost of a network is the number of rows that it
misclassifies or, with a margin, a ramp loss on its signals. To that is added an L1 penalty on the weights.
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
MOST_TABLED = 2**28  # cells in the table of partial sums
_MAX_PATTERNS = 32  # in a group: more would save look-ups, but cost more to tabulate than they save
_WEIGHTS_AT_ONCE = 2**16  # few enough to stay in cache
_INT16_MAX = 2**15 - 1  # the largest tally that the narrowest lanes hold


class Objective(NamedTuple):
    """Training rows and the shape of a network, in the form that the scoring kernel takes."""

    lowest: np.ndarray  # each input's minimum. Table entry 0 is zero, and entry 1 is the sum with all inputs at these
    recipe: np.ndarray  # entry e + 2 is entry recipe[e, 0] + weight recipe[e, 1] * recipe[e, 2]
    lookups: np.ndarray  # (rows, groups): where in the table each row's patterns start
    class_starts: np.ndarray  # the rows are sorted by class
    orders: np.ndarray  # the number of sums of each output of a Pi-Sigma network; empty for a feedforward one
    sides: np.ndarray  # (outputs, 2): the class that an output votes against (or a spare slot), and for
    units: int  # the number of sums over the inputs
    inputs: int
    size: int  # the number of weights
    largest_sum: int  # a bound on the magnitude of any sum
    penalty: float = 0.0
    margin: int = 0

    @property
    def lookups_a_member(self) -> int:
        """The work of scoring one network, which is to fill the table and to read it for every row."""
        return self.lookups.size + len(self.recipe)

    def costing(self, penalty: float, margin: int) -> "Objective":
        """Gives the objective with this penalty and margin, ready for the kernels.

        Its arrays become read-only, as those in shared memory are, so that the kernels are compiled only once.
        """
        for array in self:
            if isinstance(array, np.ndarray):
                array.flags.writeable = False
        return self._replace(penalty=float(penalty), margin=int(margin))


class Scratch(NamedTuple):
    """Flat working arrays for scoring LANES networks."""

    weights: np.ndarray  # (weights, LANES)
    table: np.ndarray  # (entries, units, LANES), of a type that no sum overflows
    hidden: np.ndarray  # (units, LANES): the hidden layer's outputs for one row
    votes: np.ndarray  # (classes and a spare slot, LANES), for one row


def _tabulate(x: np.ndarray, lowest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Groups the inputs greedily, and gives the recipe of the table and each row's entry in each group."""
    rows, inputs = x.shape
    recipe: list[tuple[int, int, int]] = []
    groups = []

    # The first group starts from entry 1, and the others from entry 0.
    entries = np.array([1])  # the table entry of each pattern of the current group
    pattern = np.zeros(rows, np.int64)  # each row's pattern in that group

    for column in range(inputs):
        # A pattern that is extended by this input is coded as pattern * 256 + rise.
        rise = x[:, column] - lowest[column]
        codes = np.flatnonzero(np.bincount(pattern * 256 + rise))

        if len(codes) > max(_MAX_PATTERNS, len(entries)) and len(entries) > 1:  # this input begins a new group
            groups.append(entries[pattern].astype(np.int32))
            entries = np.array([0])
            pattern = np.zeros(rows, np.int64)
            codes = np.flatnonzero(np.bincount(rise))

        pattern = np.searchsorted(codes, pattern * 256 + rise)
        entries = entries[codes // 256]

        # An input at its lowest adds nothing, so only the patterns in which it is higher need new entries.
        for raised in np.flatnonzero(codes % 256):
            recipe.append((entries[raised], column, codes[raised] % 256))
            entries[raised] = len(recipe) + 1

    groups.append(entries[pattern].astype(np.int32))
    return np.array(recipe, np.int32).reshape(-1, 3), np.stack(groups, axis=1)


def objective(network: ThresholdNetwork, x: np.ndarray, y: np.ndarray, largest_weight: int) -> Objective:
    """Builds the objective of a whole network on these rows, with no penalty and no margin."""
    by_class = np.argsort(y, kind="stable")
    lowest = x.min(axis=0, initial=127).astype(np.int64)
    recipe, entries = _tabulate(np.asfortranarray(x[by_class]), lowest)

    orders = network.orders if isinstance(network, PiSigma) else ()
    units = network.hidden if isinstance(network, Feedforward) else sum(orders)
    assert isinstance(units, int), "the kernel takes one hidden layer"

    cells = (len(recipe) + 2) * units * LANES
    if cells > MOST_TABLED:
        raise InputError(
            f"the table of partial sums would have {cells:,} cells, and the limit is {MOST_TABLED:,}; "
            "lower --levels, --order or --hidden, or take --coding pairs"
        )

    votes = network.votes
    against = np.where(votes.min(axis=1) < 0, votes.argmin(axis=1), network.classes)
    favoured = votes.argmax(axis=1)
    largest_l1_norm = int(np.abs(x.astype(np.int16)).sum(axis=1).max(initial=0))

    return Objective(
        lowest=lowest,
        recipe=recipe,
        lookups=entries * np.int32(units * LANES),
        class_starts=np.searchsorted(y[by_class], np.arange(network.classes + 1)),
        orders=np.array(orders, np.int64),
        sides=np.stack([against, favoured], axis=1),
        units=units,
        inputs=network.inputs,
        size=network.size,
        largest_sum=largest_weight * (max(largest_l1_norm, units) + 1),
    )


def output_objectives(network: ThresholdNetwork, x: np.ndarray, y: np.ndarray, largest_weight: int) -> list[Objective]:
    """Splits a network's objective into independent ones, over consecutive slices of the weights.

    An output for a pair of classes answers only for their rows, so it is a two-class problem of its own.
    """
    if not isinstance(network, PiSigma) or network.coding != "pairs":
        return [objective(network, x, y, largest_weight)]

    objectives = []
    for order, votes in zip(network.orders, network.votes, strict=True):
        in_pair = votes[y] != 0
        labels = (votes[y[in_pair]] > 0).astype(np.int64)
        output = PiSigma(network.inputs, 2, (order,))
        objectives.append(objective(output, x[in_pair], labels, largest_weight))
    return objectives


def scratch_for(objectives: list[Objective]) -> Scratch:
    """Allocates scratch space that suits all these objectives, in the narrowest type that holds their sums."""
    largest_sum = max(objective.largest_sum for objective in objectives)
    dtype = next(kind for kind in (np.int16, np.int32, np.int64) if largest_sum <= np.iinfo(kind).max)

    return Scratch(
        weights=aligned(max(padded(objective.size, 16) for objective in objectives) * LANES, np.int16),
        table=aligned(max((len(objective.recipe) + 2) * objective.units for objective in objectives) * LANES, dtype),
        hidden=aligned(max(objective.units for objective in objectives) * LANES, dtype),
        votes=aligned(max(len(objective.class_starts) for objective in objectives) * LANES, dtype),
    )


@inline
def _weight(scratch: Scratch, index: int) -> Any:
    """Loads one weight of every network, in the type of the sums."""
    return convert(load(scratch.weights, index * LANES, LANES), scratch.table.dtype)


@inline
def _fill_table(objective: Objective, scratch: Scratch, units: int) -> None:
    """Computes the table of partial sums from the networks' weights, by the objective's recipe."""
    table = scratch.table
    recipe = objective.recipe
    inputs = objective.inputs

    for unit in range(units):
        first_weight = unit * (inputs + 1)
        sum_at_lowest = _weight(scratch, first_weight + inputs)  # the bias
        for column in range(inputs):
            sum_at_lowest = sum_at_lowest + _weight(scratch, first_weight + column) * at(objective.lowest, column)

        store(table, unit * LANES, fill(0, table.dtype, LANES))
        store(table, (units + unit) * LANES, sum_at_lowest)

    for step in range(len(recipe)):
        source = at(recipe, 3 * step)
        column = at(recipe, 3 * step + 1)
        rise = at(recipe, 3 * step + 2)
        for unit in range(units):
            added = _weight(scratch, unit * (inputs + 1) + column) * rise
            entry = load(table, (source * units + unit) * LANES, LANES) + added
            store(table, ((step + 2) * units + unit) * LANES, entry)


@inline
def _sum(objective: Objective, scratch: Scratch, row: int, unit: int, groups: int) -> Any:
    """Gives a unit's weighted sum for one row, by adding a table entry for each group."""
    result = load(scratch.table, at(objective.lookups, row * groups) + unit * LANES, LANES)
    for group in range(1, groups):
        result = result + load(scratch.table, at(objective.lookups, row * groups + group) + unit * LANES, LANES)
    return result


@inline
def _signed_minimum(a: Any, b: Any) -> Any:
    """Gives sign(a * b) * min(|a|, |b|). A threshold treats that as it does the product, and it cannot overflow."""
    return maximum(minimum(a, b), 0 - maximum(a, b))


@inline
def _pisigma_signal(objective: Objective, scratch: Scratch, row: int, first: int, order: int, groups: int) -> Any:
    """Gives the signal of a Pi-Sigma output, whose `order` sums begin with the unit `first`."""
    result = _sum(objective, scratch, row, first, groups)
    for unit in range(first + 1, first + order):
        result = _signed_minimum(result, _sum(objective, scratch, row, unit, groups))
    return result


@inline
def _two_sums(objective: Objective, scratch: Scratch, row: int, units: int, groups: int) -> Any:
    """Gives both sums of an output of order 2, which share their look-ups. For order 1, the second is a constant."""
    a = b = fill(0, scratch.table.dtype, LANES)
    for group in range(groups):
        entry = at(objective.lookups, row * groups + group)
        a = a + load(scratch.table, entry, LANES)
        if units == 2:
            b = b + load(scratch.table, entry + LANES, LANES)

    # The constant is positive and no less than the margin, so the first sum alone decides the clipped signal.
    return a, (b if units == 2 else b + _INT16_MAX)


@inline
def _clip(signal: Any, margin: int) -> Any:
    return minimum(maximum(signal, -margin), margin)


@inline
def _tally_low_order(
    objective: Objective, scratch: Scratch, label: int, start: int, stop: int, units: int, groups: int
) -> Any:
    """Gives what `_tally_any` does, but faster, for a Pi-Sigma network with one output of order 1 or 2."""
    fired = lead = fill(0, scratch.table.dtype, LANES)
    if objective.margin:
        for row in range(start, stop):
            signal = _signed_minimum(*_two_sums(objective, scratch, row, units, groups))
            fired = fired + convert(signal > 0, scratch.table.dtype)
            lead = lead + _clip(signal, objective.margin)
    else:
        for row in range(start, stop):
            a, b = _two_sums(objective, scratch, row, units, groups)
            # The sign bit is set where both sums are positive or both negative.
            same_sign = ((0 - minimum(a, b)) | maximum(a, b)) < 0
            fired = fired + convert(same_sign, scratch.table.dtype)

    if label == 1:  # the output should fire
        return (stop - start) - fired, convert(lead, np.float64)
    return fired, convert(0 - lead, np.float64)


@inline
def _feedforward_signal(objective: Objective, scratch: Scratch, output: int) -> Any:
    """Gives the signal of a feedforward output, which is its weighted sum of `scratch.hidden`."""
    first_weight = objective.units * (objective.inputs + 1) + output * (objective.units + 1)
    result = _weight(scratch, first_weight + objective.units)  # the bias
    for unit in range(objective.units):
        result = result + _weight(scratch, first_weight + unit) * load(scratch.hidden, unit * LANES, LANES)
    return result


@inline
def _elect(votes: np.ndarray, classes: int) -> Any:
    """Gives for each network the first class with the most votes."""
    most = load(votes, 0, LANES)
    winner = fill(0, votes.dtype, LANES)
    for label in range(1, classes):
        count = load(votes, label * LANES, LANES)
        winner = where(count > most, label, winner)
        most = maximum(most, count)
    return winner


@inline
def _tally_any(objective: Objective, scratch: Scratch, label: int, start: int, stop: int) -> Any:
    """Gives the number misclassified and the lead, over the rows from `start` to `stop`, whose class is `label`.

    The lead is the sum of the signals, each clipped to the margin, and negated if its output should not fire.
    """
    groups = objective.lookups.shape[1]
    classes = len(objective.class_starts) - 1
    votes = scratch.votes
    wrong = zero = fill(0, votes.dtype, LANES)
    lead = fill(0, np.float64, LANES)

    for row in range(start, stop):
        if not len(objective.orders):  # a feedforward network has a hidden layer
            for unit in range(objective.units):
                activation = where(_sum(objective, scratch, row, unit, groups) > 0, 1, zero - 1)
                store(scratch.hidden, unit * LANES, activation)

        for slot in range(classes):
            store(votes, slot * LANES, zero)

        first_unit = 0
        for output in range(len(objective.sides)):
            if len(objective.orders):
                signal = _pisigma_signal(objective, scratch, row, first_unit, at(objective.orders, output), groups)
                first_unit += at(objective.orders, output)
            else:
                signal = _feedforward_signal(objective, scratch, output)

            vote = where(signal > 0, 1, zero - 1)
            against, favoured = objective.sides[output, 0], objective.sides[output, 1]
            store(votes, against * LANES, load(votes, against * LANES, LANES) - vote)
            store(votes, favoured * LANES, load(votes, favoured * LANES, LANES) + vote)

            if objective.margin:
                signed = signal if label == favoured else 0 - signal
                lead = lead + convert(_clip(signed, objective.margin), np.float64)

        wrong = wrong + convert(_elect(votes, classes) != label, votes.dtype)
    return wrong, lead


@routine
def _tally(objective: Objective, scratch: Scratch, wrong: np.ndarray, cost: np.ndarray, first: int) -> None:
    """Scores the LANES networks in `scratch.weights`, and stores the results in `wrong` and `cost` from `first` on."""
    rows, groups = objective.lookups.shape
    margin = objective.margin
    order = objective.units if len(objective.orders) == 1 else 0  # 0 unless there is just one Pi-Sigma output

    # Here and below, the constant arguments let the compiler unroll the usual cases.
    if order == 2:
        _fill_table(objective, scratch, 2)
    else:
        _fill_table(objective, scratch, objective.units)

    misclassified = fill(0, np.int32, LANES)
    lead = fill(0, np.float64, LANES)
    for label in range(len(objective.class_starts) - 1):
        start, end = at(objective.class_starts, label), at(objective.class_starts, label + 1)
        while start < end:
            block_rows = _INT16_MAX // margin if margin else _INT16_MAX  # so few that 16-bit tallies cannot overflow
            stop = min(start + block_rows, end)

            if order == 2 and groups == 2:
                block_wrong, block_lead = _tally_low_order(objective, scratch, label, start, stop, 2, 2)
            elif order == 2:
                block_wrong, block_lead = _tally_low_order(objective, scratch, label, start, stop, 2, groups)
            elif order == 1:
                block_wrong, block_lead = _tally_low_order(objective, scratch, label, start, stop, 1, groups)
            else:
                block_wrong, block_lead = _tally_any(objective, scratch, label, start, stop)

            misclassified = misclassified + convert(block_wrong, np.int32)
            lead = lead + block_lead
            start = stop

    # With a margin, an output costs 0 for a row that is right by the margin, rising to 1 for one as far wrong.
    best_lead = rows * len(objective.sides) * margin
    loss = (best_lead - lead) / (2 * margin) if margin else convert(misclassified, np.float64)

    if objective.penalty:
        l1_norm = fill(0, np.int32, LANES)
        for index in range(objective.size):
            l1_norm = l1_norm + convert(magnitude(load(scratch.weights, index * LANES, LANES)), np.int32)
        loss = loss + convert(l1_norm, np.float64) * objective.penalty

    store(wrong, first, misclassified)
    store(cost, first, loss)


@kernel
def score(
    objective: Objective, scratch: Scratch, candidates: np.ndarray, count: int, wrong: np.ndarray, cost: np.ndarray
) -> None:
    """Stores for each of `count` candidates the number of rows misclassified, and the cost that a search minimises.

    The arrays have room for `count` rounded up to LANES, and a candidate's row is padded to a multiple of 16 weights.
    """
    width = candidates.shape[1]
    for first in range(0, count, LANES):
        # Each candidate goes from a row to a lane, in tiles of 16 by 16 weights.
        for lane in range(0, LANES, 16):
            for index in range(0, objective.size, 16):
                start = (first + lane) * width + index
                transpose(candidates, start, width, scratch.weights, index * LANES + lane, LANES)

        _tally(objective, scratch, wrong, cost, first)


def scores(objective: Objective, scratch: Scratch, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives the number of rows misclassified and the cost, for any number of unpadded weight vectors."""
    padded_count = padded(len(weights), LANES)
    wrong = np.empty(padded_count, np.int32)
    cost = np.empty(padded_count)

    batch_size = padded(1 + _WEIGHTS_AT_ONCE // objective.size, LANES)
    candidates = np.zeros((min(padded_count, batch_size), padded(objective.size, 16)), np.int16)
    for first in range(0, len(weights), batch_size):
        count = min(batch_size, len(weights) - first)
        candidates[:count, : objective.size] = weights[first : first + batch_size]
        score(objective, scratch, candidates, count, wrong[first:], cost[first:])

    return wrong[: len(weights)], cost[: len(weights)]
