"""One rank's share of a run: it probes some shards of each batch, and moves a stretch of the weights.

A shard is the same work on any rank, and the shards' pulls are added in one order. So the ranks change no bit.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ddenn import streams
from ddenn.columns import Columns
from ddenn.engine.workers import RankGroup
from ddenn.module_state import assign, flatten
from ddenn.modules.context import Context
from ddenn.modules.rows import Rows
from ddenn.modules.settings import SHARD_ROWS, TrainSettings
from ddenn.modules.subswarms import Probing, Shard, Subswarm
from ddenn.optimisers.pso.centres import move_centres
from ddenn.portions import portion

_HALF_RATE_ITERATIONS = 1000  # the step falls as 1 / sqrt(1 + 3 t / this)
_AVERAGING = 8  # iteration t has a weight of about t ** (this - 1) in the average (Shamir and Zhang, 2013)
_MEASURED_AT_ONCE = 250


class Job(NamedTuple):
    """What rank 0 gives all ranks."""

    settings: TrainSettings
    train: Rows
    test: Rows | None
    first_weights: np.ndarray
    fixed_values: np.ndarray  # frozen parameters and buffers
    has_classes: bool


class _Sum(NamedTuple):
    """What some shards have found, added up."""

    pulls: np.ndarray
    squares: np.ndarray  # for each subswarm
    passes: int

    def plus(self, other: "_Sum") -> "_Sum":
        return _Sum(self.pulls + other.pulls, self.squares + other.squares, self.passes + other.passes)


def _halves(shards: range) -> tuple[range, range]:
    return shards[: len(shards) // 2], shards[len(shards) // 2 :]


def _branches_within(shards: range, own: range) -> Iterator[range]:
    """Yields the largest branches of the tree of halves that lie within `own`."""
    if own.start <= shards.start and shards.stop <= own.stop:
        yield shards
    elif own.start < shards.stop and shards.start < own.stop and len(shards) > 1:
        for half in _halves(shards):
            yield from _branches_within(half, own)


def _tree_sum(shards: range, known: Callable[[range], _Sum | None]) -> _Sum:
    """Adds by halves. A rank can then add its own branches before it sends them, and the rounding is the same."""
    found = known(shards)
    if found:
        return found
    first, second = _halves(shards)
    return _tree_sum(first, known).plus(_tree_sum(second, known))


class ModuleWorker:
    def __init__(self, job: Job, context: Context, subswarms: list[Subswarm], group: RankGroup) -> None:
        self.job = job
        self.context = context
        self.subswarms = subswarms
        self.group = group

        self._stretches: dict[int, slice] = {}  # of the weights, by the identity of each parameter
        size = 0
        for parameter in context.trained.values():
            self._stretches[id(parameter)] = slice(size, size + parameter.numel())
            size += parameter.numel()
        self._own = portion(size, group.rank, group.size)
        self._probings = self._choose_probings()

    def _choose_probings(self) -> list[Probing]:
        """Suits each subswarm's probes to the first weights and the rows alone, so that all launches agree."""
        settings, rows = self.job.settings, len(self.job.train.y)
        assign(self.context.trained.values(), self.job.first_weights)
        spread_out = np.arange(min(rows, SHARD_ROWS)) * rows // min(rows, SHARD_ROWS)
        clean = self.context.record_finite(*self.job.train.tensors(spread_out, self.context.like), seed=0)

        suitable = (subswarm.suitable_probing(clean) for subswarm in self.subswarms)
        return [Probing(settings.sigma or sigma, settings.probes * probes) for sigma, probes in suitable]

    def begin(self, run: int, saved: Columns) -> None:
        first = self.job.first_weights
        self.centres = np.array(saved["context"][0] if saved else first)
        self.velocities = np.array(saved["velocity"][0] if saved else np.zeros_like(first))[self._own]
        self.average = np.array(saved["average"][0] if saved else first)  # only the own stretch is kept current
        self.passes = int(saved["evaluations"][0]) if saved else 0

        self._draws = streams.NumpyDraws(self.job.settings.seed, run)
        self._order = -1, np.empty(0, np.int64)  # an epoch, and its order of the rows

    def state(self) -> tuple[np.ndarray, np.ndarray]:
        return self.velocities, self.average[self._own]

    def iterate(self, iterations: range) -> None:
        for iteration in iterations:
            assign(self.context.trained.values(), self.centres)
            self._move(self._probe_batch(iteration), iteration)
            self.group.share_rows(self.centres)

    def _batch(self, iteration: int) -> np.ndarray:
        rows = len(self.job.train.y)
        batches = self.job.settings.batches(rows)
        epoch, place = divmod(iteration - 1, batches)
        if self._order[0] != epoch:
            self._order = epoch, self._draws.generator(epoch, streams.BATCH).permutation(rows)
        return self._order[1][portion(rows, place, batches)]

    def _probe_batch(self, iteration: int) -> _Sum:
        """Gives the sum over all shards, with the pulls on this rank's stretch of the weights."""
        group, batch = self.group, self._batch(iteration)
        shards = range(self.job.settings.parts)

        def probe(branch: range) -> _Sum | None:
            if len(branch) > 1:
                return None
            rng = self._draws.generator(iteration, streams.NOISE + branch.start)
            return self.probe_shard(batch[portion(len(batch), branch.start, len(shards))], rng)

        own = shards[portion(len(shards), group.rank, group.size)]
        sums = {branch: _tree_sum(branch, probe) for branch in _branches_within(shards, own)}

        stretches = [portion(len(self.centres), rank, group.size) for rank in range(group.size)]
        messages = [
            {branch: found._replace(pulls=found.pulls[stretch]) for branch, found in sums.items()}
            for stretch in stretches
        ]
        heard = {branch: found for message in group.all_to_all(messages) for branch, found in message.items()}
        return _tree_sum(shards, heard.get)

    def probe_shard(self, rows: np.ndarray, rng: np.random.Generator) -> _Sum:
        context = self.context
        context.passes = 0
        inputs, targets = self.job.train.tensors(rows, context.like)
        shard = Shard(context.record_finite(inputs, targets, int(rng.integers(2**31))), rng)

        tensors: dict[int, Tensor] = {}
        squares = []
        for subswarm, probing in zip(self.subswarms, self._probings, strict=True):
            pull = subswarm.pull(shard, *probing)
            tensors.update(zip(map(id, subswarm.parameters), pull.tensors, strict=True))
            squares.append(pull.square)
        return _Sum(flatten(tensors[key] for key in self._stretches), np.array(squares), context.passes)

    def _move(self, found: _Sum, iteration: int) -> None:
        """Each subswarm's pull is divided by the length that it would have if its shards did not agree at all.

        So a step does not depend on the scale of the loss, and is longer where the shards agree.
        """
        settings, own = self.job.settings, self._own
        for subswarm, square in zip(self.subswarms, found.squares.tolist(), strict=True):
            size = sum(parameter.numel() for parameter in subswarm.parameters)
            for parameter, scale in zip(subswarm.parameters, subswarm.scales, strict=True):
                stretch = self._stretches[id(parameter)]
                overlap = slice(max(stretch.start - own.start, 0), max(stretch.stop - own.start, 0))
                found.pulls[overlap] *= scale * math.sqrt(size / square) if square else 0

        rate = settings.learning_rate / math.sqrt(1 + 3 * iteration / _HALF_RATE_ITERATIONS)
        move_centres(self.centres[own], self.velocities, found.pulls, settings.inertia, (1 - settings.inertia) * rate)

        # The average sheds the noise of the steps, as a rate that fell to zero would, but needs no known end.
        self.average[own] += _AVERAGING / (iteration + _AVERAGING - 1) * (self.centres[own] - self.average[own])
        self.passes += found.passes

    def measure(self, most_rows: int | None) -> list[np.ndarray]:
        """Scores the averaged weights on this rank's blocks of the training rows and of any test rows.

        For each of the two, it gives a row for each block: its rows, their total loss, how many have a class, and how
        many of those are named rightly.
        """
        self.group.share_rows(self.average)
        assign(self.context.trained.values(), self.average)

        measured = []
        for rows in filter(None, (self.job.train, self.job.test)):
            count = min(len(rows.y), most_rows or len(rows.y))
            chosen = np.arange(count) * len(rows.y) // count
            blocks = np.array_split(chosen, math.ceil(count / _MEASURED_AT_ONCE))
            own = blocks[portion(len(blocks), self.group.rank, self.group.size)]
            measured.append(np.reshape([self._measure_block(rows, block) for block in own], (-1, 4)))
        return measured

    def _measure_block(self, rows: Rows, block: np.ndarray) -> tuple[float, ...]:
        inputs, targets = rows.tensors(block, self.context.like)
        outputs: Tensor = self.context.outputs(inputs, seed=int(block[0]))
        labelled = right = 0
        if self.job.has_classes:
            labelled = int((targets >= 0).sum())  # PyTorch's losses ignore a target of -100
            right = int((outputs.argmax(dim=1) == targets).sum())
        return len(block), float(self.context.losses(outputs, targets).sum()), labelled, right
