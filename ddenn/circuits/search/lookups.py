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
# Noise takes the place of a temperature. From the first iteration to the last, each class's sample grows from and to
# these rows, and their gains are rounded to ever more quanta.
_SAMPLE_ROWS, _QUANTA = (4000, 24_000), (2000, 16_000)
_REFIT_START = 0.3  # how far along that way refitting begins
_YOSYS_EXCESS = 1.04  # of its count over the gates, as a first guess
_TRIM_SHARE, _TRIM_POLISHES, _TRIM_PROGRESS = 0.99, 15, 0.9
_MOST_SWEEPS = 2  # in one iteration; each takes new samples
_STRIDE = 101  # between the units that a lookup reads at first
_TINY = 1e-9


class Lookups(NamedTuple):
    inputs: np.ndarray  # of each lookup, as places among the units
    tables: np.ndarray


class UnitBits:
    """The units that lookups may read, and whether each holds for each training row and each shifted copy of it."""

    def __init__(self, ports: tuple[Port, ...], units: list[Unit], x: np.ndarray, image: Image | None) -> None:
        self.ports, self.units = ports, list(islice(cycle(units), padded(len(units), LANES)))
        holds, shifts = unit_outputs(ports, x), _SHIFTS if image else _SHIFTS[:1]
        planes = np.zeros((len(self.units) // 8, padded(len(x), LANES), len(shifts)), np.uint8)
        for copy, shift in enumerate(shifts):
            plane = np.zeros((len(planes), len(x)), np.uint8)
            for place, unit in enumerate(self.units):
                moved = replace(unit, column=_shifted(image, unit.column, *shift)) if image else unit
                plane[place // 8] |= holds(moved).view(np.uint8) << place % 8
            planes[:, : len(x), copy] = plane
        self.copies, self.planes = len(shifts), np.ascontiguousarray(planes[:, :, 0])
        self.copied_planes = planes.reshape(len(planes), -1)  # a row's copies are neighbours
        self.copied_rows = np.ascontiguousarray(self.copied_planes.T)


def _shifted(image: Image, pixel: int, down: int, along: int) -> int:
    height, width = image.height // image.pool, image.width // image.pool
    return int(np.ravel_multi_index((pixel // width + down, pixel % width + along), (height, width), mode="clip"))


class LookupTrainer(IslandTrainer[Lookups]):
    def __init__(self, task: Task, bits: UnitBits) -> None:
        super().__init__(task)
        self.bits, self._copied_y = bits, np.repeat(self.y, bits.copies)

    def first(self, number: int) -> Island[Lookups]:
        """Half of each class's lookups always vote, so that a score can fall as well as rise."""
        count = self._lookups_within(self.plans[number].size / _YOSYS_EXCESS)
        inputs = np.arange(count * MOST_INPUTS, dtype=np.int32).reshape(count, -1) * _STRIDE % len(self.bits.units)
        return Island(Lookups(inputs, -(np.arange(count) // self.classes % 2)))

    def _lookups_within(self, gates: float) -> int:
        """About the most lookups that fit so many gates, with the units and the choice of the class."""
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
        plan, genome = self.plans[number], Lookups(*(array.copy() for array in island.genome))
        size, quanta = (first * (last / first) ** progress for first, last in (_SAMPLE_ROWS, _QUANTA))
        rows, count = rows * self.bits.copies, len(genome.tables)
        draws = 2 * (padded(rows, LANES) + max(visits, LANES))  # at least twice the longest sample, with its padding
        words = philox.words(draws, self.settings.seed, run, iteration, streams.CIRCUIT + number)
        uniform, random = (words >> 8).astype(np.float32) * 2**-24, words[:2].view(np.uint64).copy()
        visited = (iteration * visits + np.arange(visits)) % count
        for sweep in np.array_split(visited, min(_MOST_SWEEPS, math.ceil(visits / count))):
            uniform = np.roll(uniform, rows // 3 + 1)
            for label, sample in enumerate(self.samples(plan, genome, rows, size, uniform)):
                own = sweep[sweep % self.classes == label]
                revise_lookups(sample, scratch_for(sample), *genome, own, plan.sharpness, int(quanta), random)
        return replace(island, genome=genome, evaluations=island.evaluations + visits)

    def samples(
        self, plan: IslandPlan, genome: Lookups, rows: int, size: float, uniform: np.ndarray
    ) -> Iterator[Sample]:
        """For each class, up to about `size` of the first rows, mostly those whose loss depends much on its score.

        The loss is that of all votes, 1 - sqrt(p). Its slope is that of the cross-entropy times sqrt(p).
        """
        y, scores = self._copied_y[:rows], self._scores(self.bits.copied_planes, genome, rows)
        odds = np.exp((scores - scores.max(axis=0)).astype(np.float32) * np.float32(math.log(plan.sharpness)))
        own = y * rows + np.arange(rows)
        odds.ravel()[own] /= plan.margin
        odds /= odds.sum(axis=0)
        weights = np.sqrt(odds.ravel()[own]) * (self.goal.weights / self.goal.weights.max()).astype(np.float32)[y]
        for label, probability in enumerate(odds):
            wanted = y == label
            slope = np.abs(wanted - probability) * weights + _TINY
            chance = slope + np.sqrt(slope * (slope.mean() / 4))  # easy rows keep a chance, since they may turn hard
            chance *= size / chance.sum()
            taken = np.flatnonzero(uniform[:rows] < chance)
            taken, count = np.pad(taken, (0, LANES - len(taken) % LANES)), len(taken)
            units, p = self.bits.copied_rows.take(taken, axis=0), probability[taken].clip(_TINY, 1 - 1e-6)
            weight = weights[taken] / chance[taken].clip(max=1)
            weight[count:] = 0
            yield Sample(
                units.T.copy(), units.view(np.int32), weight, wanted[taken].astype(np.float32), p / (1 - p), uniform
            )

    def circuit(self, plan: IslandPlan, genome: Lookups) -> Circuit:
        """A truth table becomes an OR of products, so that lookups are rules like any others."""
        rules, start = [], np.zeros(self.classes, int)
        for lookup, (inputs, table) in enumerate(zip(genome.inputs.tolist(), genome.tables.tolist(), strict=True)):
            units = [self.bits.units[place] for place in inputs]
            table &= ONES
            for place, unit in enumerate(units):
                if (first := units.index(unit)) < place:  # a unit that is read twice has one value
                    low, high = halves(table, place)
                    table = high & INPUT_TABLES[first] | low & ~INPUT_TABLES[first]
            start[lookup % self.classes] += table == ONES
            if table not in (0, ONES):
                products = _cover(table, table, MOST_INPUTS)[0]
                factors = tuple(tuple(Factor(units[place], negated) for place, negated in p) for p in products)
                rules.append(Rule(lookup % self.classes, 1, factors))
        rules.sort(key=lambda rule: rule.label)
        return Circuit(
            self.bits.ports, True, tuple((start - start.min()).tolist()), tuple(rules), lut_inputs=MOST_INPUTS
        )

    def trimmed(
        self, run: int, number: int, island: Island[Lookups], size_of: Callable[[Circuit], int]
    ) -> tuple[Island[Lookups], int]:
        """While the circuit is too large, it loses its last lookups in proportion, and the others make up for them."""
        plan, iterations = self.plans[number], self.settings.iterations
        rows, polishes = self.rows if refits(self.settings) else self.fitted, iter(range(POLISHES))
        while (luts := size_of(self.circuit(plan, island.genome))) > plan.size:
            kept = int(len(island.genome.tables) * plan.size / luts * _TRIM_SHARE)
            island = replace(island, genome=Lookups(*(array[:kept] for array in island.genome)))
            for polish in islice(polishes, _TRIM_POLISHES if kept else 0):
                island = self._revised(run, iterations + 1 + polish, number, island, rows, _TRIM_PROGRESS, plan.polish)
        return island, luts


@lru_cache(256)
def _gates_of(lookups: int, classes: int) -> int:
    """One gate for each lookup, and those that count the votes and choose the class."""
    rules = tuple(Rule(lookup % classes, 1, ((Factor(AtLeast(lookup, 1), False),),)) for lookup in range(lookups))
    return (
        lookups
        + logic_of(Circuit((Port("", 1),) * lookups, True, (0,) * classes, rules, lut_inputs=MOST_INPUTS)).count()
    )


@lru_cache(2**16)
def _cover(least: int, most: int, inputs: int) -> tuple[list[tuple[tuple[int, bool], ...]], int]:
    """Products, none of them needless, whose OR has all the 1s of the table `least` and only those of `most`.

    It also gives the table of that OR. A factor is a place, and whether it is negated. The method is Minato's (1992).
    """
    if not least or most == ONES:
        return ([()], ONES) if least else ([], 0)
    place = inputs - 1
    (least_low, least_high), (most_low, most_high) = halves(least, place), halves(most, place)
    lows, low = _cover(least_low & ~most_high, most_low, place)
    highs, high = _cover(least_high & ~most_low, most_high, place)
    others, other = _cover(least_low & ~low | least_high & ~high, most_low & most_high, place)
    products = [(*p, (place, True)) for p in lows] + [(*p, (place, False)) for p in highs] + others
    return products, low & ~INPUT_TABLES[place] | high & INPUT_TABLES[place] | other
