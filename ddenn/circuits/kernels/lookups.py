"""Trains votes that are whole look-up tables. Such a *lookup* reads six units, and has a truth table over them.

A row's *cell* in a lookup is the number that those units spell, with the first as the lowest bit. The lookup votes for
its class where bit `cell` of its truth table is 1. Rows come as *planes*: byte `row` of plane `u // 8` has unit `u` in
bit `u % 8`. Their number is a multiple of LANES, and so is that of the units.
"""

from typing import NamedTuple

import numpy as np

from ddenn.circuits.kernels.chance import below
from ddenn.circuits.kernels.row_sets import clear, lanes_of
from ddenn.kernels.compile import inline, kernel, routine
from ddenn.kernels.vectors import at, convert, fill, load, magnitude, maximum, put, store, total, where

LANES = 32
_CELLS = 64
_BLOCK = 4096  # rows whose planes stay in the cache together


class Sample(NamedTuple):
    """The rows on which one class's lookups are trained."""

    planes: np.ndarray
    units: np.ndarray  # the same bits row by row, in words of LANES
    weights: np.ndarray  # float32, as are the next three
    wanted: np.ndarray  # 1 for a row of the class, and else 0
    odds: np.ndarray  # of the class against all others
    dither: np.ndarray  # uniform numbers for rounding, at least twice as many as the rows


class Scratch(NamedTuple):
    cells: np.ndarray  # of each row
    gains: np.ndarray
    quanta: np.ndarray  # the gains, rounded to whole numbers
    listed: np.ndarray  # the rows that have any
    sums: np.ndarray  # int16, for each cell and unit: the quanta of the cell's rows for which the unit holds
    totals: np.ndarray  # for each cell: the quanta of all its rows
    values: np.ndarray  # for each unit


def scratch_for(sample: Sample) -> Scratch:
    rows, units = len(sample.odds), 8 * len(sample.planes)
    by_row = (np.zeros(rows, kind) for kind in (np.uint8, np.float32, np.int16, np.int32))
    return Scratch(*by_row, *(np.zeros(shape, np.int16) for shape in ((_CELLS, units), _CELLS, units)))


@inline
def _inputs_of(inputs: np.ndarray, lookup: int) -> tuple[int, ...]:
    """Gives a lookup's inputs as a tuple, which stays in registers while a loop writes to memory."""
    own = inputs[lookup]
    return own[0], own[1], own[2], own[3], own[4], own[5]


@inline
def _cells(planes: np.ndarray, inputs: tuple[int, ...], first: int) -> np.ndarray:
    cells = fill(0, np.uint8, LANES)
    for place in range(len(inputs)):
        unit = inputs[place]
        holds = load(planes, (unit >> 3) * planes.shape[1] + first, LANES) & (1 << (unit & 7)) != 0
        cells = where(holds, cells | 1 << place, cells)
    return cells


@inline
def _votes(table: int, cells: np.ndarray) -> np.ndarray:
    halves = where(cells < 32, fill(table, np.int32, LANES), table >> 32)
    return halves >> convert(cells & 31, np.int32) & 1


@kernel
def add_votes(planes: np.ndarray, inputs: np.ndarray, tables: np.ndarray, scores: np.ndarray) -> None:
    """Adds the votes of some lookups to each row's score, an int32."""
    for block in range(0, len(scores), _BLOCK):
        for lookup in range(len(tables)):
            own, table = _inputs_of(inputs, lookup), tables[lookup]
            for first in range(block, min(block + _BLOCK, len(scores)), LANES):
                store(scores, first, load(scores, first, LANES) + _votes(table, _cells(planes, own, first)))


@routine
def _scale_odds(sample: Sample, scratch: Scratch, inputs: tuple[int, ...], table: int, factor: float) -> None:
    """Multiplies the odds of the rows that get a lookup's vote, and notes every row's cell."""
    for first in range(0, len(sample.odds), LANES):
        cells, odds = _cells(sample.planes, inputs, first), load(sample.odds, first, LANES)
        store(scratch.cells, first, cells)
        store(sample.odds, first, where(_votes(table, cells) != 0, odds * factor, odds))


@routine
def _round_gains(sample: Sample, scratch: Scratch, sharpness: float, quanta: int, offset: int) -> int:
    """Shares about `quanta` among the rows, by what one more vote gains on each. Lists and counts those that get any.

    The gain is the gradient of the cross-entropy half a vote further on.
    """
    sizes = fill(0, np.float32, LANES)
    for first in range(0, len(sample.odds), LANES):
        odds = load(sample.odds, first, LANES) * np.sqrt(sharpness)
        gains = load(sample.weights, first, LANES) * (load(sample.wanted, first, LANES) - odds / (odds + 1))
        store(scratch.gains, first, gains)
        sizes = sizes + magnitude(gains)

    scale = quanta / (total(sizes) + 1e-20)
    for first in range(0, len(sample.odds), LANES):
        gains = load(scratch.gains, first, LANES)
        whole = convert(magnitude(gains) * scale + load(sample.dither, offset + first, LANES), np.int16)
        store(scratch.quanta, first, where(gains < 0, 0 - whole, whole))

    count = 0
    for row in range(len(sample.odds)):
        put(scratch.listed, count, row)
        count += at(scratch.quanta, row) != 0
    return count


@routine
def _sum_by_cell(sample: Sample, scratch: Scratch, count: int) -> None:
    sums, words = scratch.sums, sample.units.shape[1]
    for first in range(0, sums.size, LANES):
        store(sums, first, fill(0, np.int16, LANES))
    clear(scratch.totals)

    for place in range(count):
        row = at(scratch.listed, place)
        cell, quanta = at(scratch.cells, row), at(scratch.quanta, row)
        put(scratch.totals, cell, at(scratch.totals, cell) + quanta)
        for word in range(words):
            first = (cell * words + word) * LANES
            old = load(sums, first, LANES)
            store(sums, first, where(lanes_of(at(sample.units, row * words + word)), old + quanta, old))


@routine
def _best_unit(scratch: Scratch, place: int) -> tuple[int, int]:
    """Gives the quanta that the best truth table gains with the best unit at this place, and that unit."""
    sums, totals = scratch.sums, scratch.totals
    units = len(scratch.values)
    bit = 1 << place
    for first in range(0, units, LANES):
        values = fill(0, np.int16, LANES)
        for cell in range(len(totals)):
            if not cell & bit:
                holding = load(sums, cell * units + first, LANES) + load(sums, (cell | bit) * units + first, LANES)
                values = values + maximum(holding, 0) + maximum(at(totals, cell) + at(totals, cell | bit) - holding, 0)
        store(scratch.values, first, values)

    best, choice = -1, 0
    for unit in range(units):
        if at(scratch.values, unit) > best:
            best, choice = at(scratch.values, unit), unit
    return best, choice


@routine
def _best_table(scratch: Scratch, place: int, unit: int) -> int:
    """Gives the table with a 1 for each cell whose rows gain by a vote, once `unit` stands at `place`."""
    table, bit = 0, 1 << place
    for cell in range(len(scratch.totals)):
        gain = scratch.sums[cell & ~bit, unit] + scratch.sums[cell | bit, unit]
        if not cell & bit:
            gain = scratch.totals[cell] + scratch.totals[cell | bit] - gain
        table |= (1 if gain > 0 else 0) << cell
    return table


@kernel
def revise_lookups(
    sample: Sample,
    scratch: Scratch,
    inputs: np.ndarray,
    tables: np.ndarray,
    visited: np.ndarray,
    sharpness: float,
    quanta: int,
    random: np.ndarray,
) -> None:
    """Gives each `visited` lookup the best change of one input and the best truth table, with the others held fixed.

    The gains are rounded to about `quanta` whole numbers, at most 2**14. The fewer they are, the noisier the choice.
    """
    for lookup in visited:
        _scale_odds(sample, scratch, _inputs_of(inputs, lookup), tables[lookup], 1 / sharpness)
        _sum_by_cell(sample, scratch, _round_gains(sample, scratch, sharpness, quanta, below(random, len(sample.odds))))

        best, place, unit = -1, 0, 0
        for tried in range(inputs.shape[1]):
            value, choice = _best_unit(scratch, tried)
            if value > best:
                best, place, unit = value, tried, choice

        inputs[lookup, place], tables[lookup] = unit, _best_table(scratch, place, unit)
        _scale_odds(sample, scratch, _inputs_of(inputs, lookup), tables[lookup], sharpness)
