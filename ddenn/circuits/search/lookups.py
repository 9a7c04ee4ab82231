"""Trains the circuits whose rules are *lookups*: LUTs that each read six units, and vote by a learnt truth table.

The classes have equal shares of the lookups, and take turns: lookup k votes for class k % classes.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

from ddenn import streams
from ddenn.circuits.gates import INPUT_TABLES, MOST_INPUTS, ONES, halves
from ddenn.circuits.kernels.lookups import LANES, Sample, add_votes, revise_lookups, scratch_for
from ddenn.circuits.logic import Logic, logic_of
from ddenn.circuits.network import AtLeast, Circuit, Factor, Rule, Unit, unit_outputs
from ddenn.circuits.ports import Port
from ddenn.circuits.search.islands import Island, IslandTrainer, Task, read_only
from ddenn.circuits.search.plan import LUTS_A_LOOKUP, POLISHES, IslandPlan, refits
from ddenn.data.encoder import Image
from ddenn.kernels import philox
from ddenn.kernels.vectors import padded

_SHIFTS = (0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)  # in pixels, of the copies of each training image

# Sampling noise takes the place of a temperature. Both of these grow from the first iteration to the last.
_SAMPLE_ROWS = 4000, 24_000  # the rows of each class's sample
_QUANTA = 2000, 16_000  # the whole numbers among which their gains are shared
_REFIT_START = 0.3  # how far along that way refitting begins

_YOSYS_EXCESS = 1.04  # a first guess at the ratio of yosys's count to the gates
_TRIM_SHARE = 0.99  # trimming aims a little below the budget
_TRIM_POLISHES = 15  # after each step of trimming
_TRIM_PROGRESS = 0.9  # how far along the way above those polishes are
_MOST_SWEEPS = 2  # in one iteration; each takes new samples
_STRIDE = 101  # between the units that a lookup reads at first
_TINY = 1e-9


class Lookups(NamedTuple):
    inputs: np.ndarray  # of each lookup, as places among the units
    tables: np.ndarray


class UnitBits:
    """The units that lookups may read, and whether each holds for each training row and each shifted copy of it."""

    def __init__(self, ports: tuple[Port, ...], units: list[Unit], x: np.ndarray, image: Image | None) -> None:
        self.ports = ports
        self.units = list(islice(cycle(units), padded(len(units), LANES)))
        holds = unit_outputs(ports, x)
        shifts = _SHIFTS if image else _SHIFTS[:1]

        planes = np.zeros((len(self.units) // 8, padded(len(x), LANES), len(shifts)), np.uint8)
        for copy, shift in enumerate(shifts):
            plane = np.zeros((len(planes), len(x)), np.uint8)
            for place, unit in enumerate(self.units):
                moved = replace(unit, column=_shifted(image, unit.column, *shift)) if image else unit
                plane[place // 8] |= holds(moved).view(np.uint8) << place % 8
            planes[:, : len(x), copy] = plane

        self.copies = len(shifts)
        self.planes = np.ascontiguousarray(planes[:, :, 0])
        self.copied_planes = planes.reshape(len(planes), -1)  # a row's copies are neighbours
        self.copied_rows = np.ascontiguousarray(self.copied_planes.T)


def _shifted(image: Image, pixel: int, down: int, along: int) -> int:
    height, width = image.height // image.pool, image.width // image.pool
    return int(np.ravel_multi_index((pixel // width + down, pixel % width + along), (height, width), mode="clip"))


class LookupTrainer(IslandTrainer[Lookups]):
    """Trains islands by coordinate descent over their lookups, on importance samples of the rows."""

    def __init__(self, task: Task, bits: UnitBits) -> None:
        super().__init__(task)
        self.bits = bits
        self._copied_y = np.repeat(self.y, bits.copies)

    def first(self, number: int) -> Island[Lookups]:
        """Makes an island where half of the lookups always vote, so that a score can fall as well as rise."""
        count = self._lookups_within(self.plans[number].size / _YOSYS_EXCESS)
        inputs = np.arange(count * MOST_INPUTS, dtype=np.int32).reshape(count, -1) * _STRIDE % len(self.bits.units)
        return Island(Lookups(inputs, -(np.arange(count) // self.classes % 2)))

    def _lookups_within(self, gates: float) -> int:
        """Estimates the most lookups that fit so many gates, with the units and the choice of the class."""
        logic = Logic(self.bits.ports, self.classes, MOST_INPUTS)
        gates -= len(logic.gates.widths([logic.unit(unit) for unit in self.bits.units]))
        count = max(1, int(gates / LUTS_A_LOOKUP))
        for _ in range(3):
            count = max(1, count + math.floor((gates - _gates_of(count, self.classes)) / LUTS_A_LOOKUP))
        return count

    def _scores(self, planes: np.ndarray, genome: Lookups, rows: int) -> np.ndarray:
        scores = np.zeros((self.classes, padded(rows, LANES)), np.int32)
        for label, own in enumerate(scores):
            add_votes(read_only(planes), *(array[label :: self.classes].copy() for array in genome), own)
        return scores[:, :rows]

    def predictions(self, plan: IslandPlan, genome: Lookups) -> np.ndarray:
        return self._scores(self.bits.planes, genome, self.rows).argmax(axis=0)

    def train(self, run: int, iteration: int, number: int, island: Island[Lookups], migrants: Any) -> Island[Lookups]:
        stage = self.stage(iteration)
        start = 0 if stage.fitting else _REFIT_START
        progress = start + (1 - start) * stage.done / stage.of
        return self._revised(run, iteration, number, island, stage.rows, progress, self.plans[number].evaluations)

    def _revised(
        self, run: int, iteration: int, number: int, island: Island[Lookups], rows: int, progress: float, visits: int
    ) -> Island[Lookups]:
        """Visits the lookups in sweeps. Within a sweep, each class takes the others' scores to be as they were."""
        plan = self.plans[number]
        genome = Lookups(*(array.copy() for array in island.genome))
        sample_rows, quanta = (first * (last / first) ** progress for first, last in (_SAMPLE_ROWS, _QUANTA))
        rows *= self.bits.copies

        draws = 2 * (padded(rows, LANES) + max(visits, LANES))  # at least twice the longest sample, with its padding
        words = philox.words(draws, self.settings.seed, run, iteration, streams.CIRCUIT + number)
        uniform = (words >> 8).astype(np.float32) * 2**-24
        random = words[:2].view(np.uint64).copy()

        lookups = len(genome.tables)
        visited = (iteration * visits + np.arange(visits)) % lookups
        for sweep in np.array_split(visited, min(_MOST_SWEEPS, math.ceil(visits / lookups))):
            uniform = np.roll(uniform, rows // 3 + 1)
            for label, sample in enumerate(self.samples(plan, genome, rows, sample_rows, uniform)):
                own = sweep[sweep % self.classes == label]
                revise_lookups(sample, scratch_for(sample), *genome, own, plan.sharpness, int(quanta), random)

        return replace(island, genome=genome, evaluations=island.evaluations + visits)

    def samples(
        self, plan: IslandPlan, genome: Lookups, rows: int, size: float, uniform: np.ndarray
    ) -> Iterator[Sample]:
        """Yields for each class an importance sample of up to about `size` of the first rows.

        It favours the rows whose loss has a large gradient in that class's score. The loss is that of all votes,
        1 - sqrt(p), whose gradient is that of the cross-entropy times sqrt(p).
        """
        y = self._copied_y[:rows]
        scores = self._scores(self.bits.copied_planes, genome, rows)
        own = y * rows + np.arange(rows)  # the place of each row's own class

        softmax = np.exp((scores - scores.max(axis=0)).astype(np.float32) * np.float32(math.log(plan.sharpness)))
        softmax.ravel()[own] /= plan.margin
        softmax /= softmax.sum(axis=0)
        weights = np.sqrt(softmax.ravel()[own]) * (self.goal.weights / self.goal.weights.max()).astype(np.float32)[y]

        for label, probability in enumerate(softmax):
            wanted = y == label
            gradient = np.abs(wanted - probability) * weights + _TINY
            chance = gradient + np.sqrt(gradient * (gradient.mean() / 4))  # easy rows keep one, as they may turn hard
            chance *= size / chance.sum()

            drawn = np.flatnonzero(uniform[:rows] < chance)
            taken = np.pad(drawn, (0, LANES - len(drawn) % LANES))
            sample_weights = weights[taken] / chance[taken].clip(max=1)
            sample_weights[len(drawn) :] = 0

            units = self.bits.copied_rows.take(taken, axis=0)
            p = probability[taken].clip(_TINY, 1 - 1e-6)
            yield Sample(
                planes=units.T.copy(),
                units=units.view(np.int32),
                weights=sample_weights,
                wanted=wanted[taken].astype(np.float32),
                odds=p / (1 - p),
                dither=uniform,
            )

    def circuit(self, plan: IslandPlan, genome: Lookups) -> Circuit:
        """Turns each truth table into an OR of products, so that lookups are rules like any others."""
        rules = []
        start = np.zeros(self.classes, int)
        for lookup, (inputs, table) in enumerate(zip(genome.inputs.tolist(), genome.tables.tolist(), strict=True)):
            label = lookup % self.classes
            units = [self.bits.units[place] for place in inputs]
            table = _without_repeats(table & ONES, units)

            if table == ONES:
                start[label] += 1
            elif table:
                products = _cover(table, table, MOST_INPUTS)[0]
                factors = tuple(tuple(Factor(units[place], negated) for place, negated in p) for p in products)
                rules.append(Rule(label, 1, factors))

        rules.sort(key=lambda rule: rule.label)
        start -= start.min()
        return Circuit(self.bits.ports, True, tuple(start.tolist()), tuple(rules), lut_inputs=MOST_INPUTS)

    def trimmed(
        self, run: int, number: int, island: Island[Lookups], size_of: Callable[[Circuit], int]
    ) -> tuple[Island[Lookups], int]:
        """Drops the last lookups, in proportion, while the circuit is too large. The others then make up for them."""
        plan = self.plans[number]
        rows = self.rows if refits(self.settings) else self.fitted
        spare_iterations = iter(range(self.settings.iterations + 1, self.settings.iterations + 1 + POLISHES))

        while (luts := size_of(self.circuit(plan, island.genome))) > plan.size:
            kept = int(len(island.genome.tables) * plan.size / luts * _TRIM_SHARE)
            island = replace(island, genome=Lookups(*(array[:kept] for array in island.genome)))
            for iteration in islice(spare_iterations, _TRIM_POLISHES if kept else 0):
                island = self._revised(run, iteration, number, island, rows, _TRIM_PROGRESS, plan.polish)

        return island, luts


def _without_repeats(table: int, units: list[Unit]) -> int:
    """Makes a truth table depend only on the first place of a unit that it reads twice."""
    for place, unit in enumerate(units):
        first = units.index(unit)
        if first < place:
            low, high = halves(table, place)
            table = high & INPUT_TABLES[first] | low & ~INPUT_TABLES[first]
    return table


@lru_cache(256)
def _gates_of(lookups: int, classes: int) -> int:
    """Counts one gate for each lookup, and those that count the votes and choose the class."""
    rules = tuple(Rule(lookup % classes, 1, ((Factor(AtLeast(lookup, 1), False),),)) for lookup in range(lookups))
    counters = Circuit((Port("", 1),) * lookups, True, (0,) * classes, rules, lut_inputs=MOST_INPUTS)
    return lookups + logic_of(counters).count()


@lru_cache(2**16)
def _cover(least: int, most: int, inputs: int) -> tuple[list[tuple[tuple[int, bool], ...]], int]:
    """Finds an irredundant sum of products (Minato 1992) with all the 1s of the table `least`, and only `most`'s.

    It gives the products, and the table of their OR. A factor is a place, and whether it is negated.
    """
    if not least or most == ONES:
        return ([()], ONES) if least else ([], 0)

    place = inputs - 1
    least_low, least_high = halves(least, place)
    most_low, most_high = halves(most, place)

    lows, low = _cover(least_low & ~most_high, most_low, place)
    highs, high = _cover(least_high & ~most_low, most_high, place)
    others, other = _cover(least_low & ~low | least_high & ~high, most_low & most_high, place)

    products = [(*p, (place, True)) for p in lows] + [(*p, (place, False)) for p in highs] + others
    return products, low & ~INPUT_TABLES[place] | high & INPUT_TABLES[place] | other
