"""A rank's side of cooperative PSO: the subswarms that it hosts, of every run in flight."""

import math
from typing import NamedTuple

import numpy as np

from ddenn.engine.workers import RankGroup
from ddenn.kernels.vectors import aligned
from ddenn.networks.mlp.blocks import LANES
from ddenn.networks.mlp.kernels import turns
from ddenn.networks.mlp.kernels.batches import Batch
from ddenn.networks.mlp.kernels.grouping import Parts, parts_for
from ddenn.networks.mlp.kernels.particles import Moment, Swarms, constants_for
from ddenn.networks.mlp.kernels.training import RowsWorker, Scoring, Training
from ddenn.networks.mlp.scorer import forget, memo_for
from ddenn.optimisers.pso.grouping import deal
from ddenn.optimisers.pso.settings import CPSOSettings
from ddenn.optimisers.pso.swarm import squared_distances

_MOST_MEMO_BYTES = 2**27


class TurnRequest(NamedTuple):
    moment: Moment
    first: int  # the subswarm whose turn it is
    context: np.ndarray | None  # None if it comes from the rank before, or in parallel order with the command before
    batch: Batch | None
    passes_on: bool = False  # whether the context then goes to the next rank, in place of the leader


class _Hosted(NamedTuple):
    """A rank's subswarms of one run."""

    first: int
    parts: Parts
    swarms: Swarms


class SwarmWorker(RowsWorker):
    def __init__(self, settings: CPSOSettings, training: Training, group: RankGroup) -> None:
        super().__init__(settings, training, group)
        self.constants = constants_for(settings)
        blocks = math.ceil((self.sampling.batch_rows or len(training.order)) / LANES)
        self.scoring = Scoring(self.net, training.blocks, np.arange(blocks), memo_for(self.net, blocks))
        self._packed_for = -1, -1
        self.first_parts = parts = parts_for(settings, training.network, 0, 0)
        width, most_units = parts.places.shape[1], int(np.diff(parts.spans[:, :2]).max())
        most_units = self.net.hidden if settings.grouping == "random" else most_units
        self.buffers = turns.buffers_for(self.net, settings.particles, width, most_units)
        self.proposals = aligned((math.ceil(settings.parts / group.size), width), np.float32)
        self.runs: dict[int, _Hosted] = {}
        self._memos = [self.scoring.memo]
        if settings.grouping == "unit" and settings.update == "parallel":
            self.proposed = memo_for(self.net, len(self.scoring.picks))
            self.merged_sums = aligned((2, self.proposed.sums.size), np.float32)

    def clear(self) -> None:
        self.runs.clear()

    def load(self, run: int, first: int, parts: Parts, swarms: Swarms) -> None:
        own = Swarms._make(aligned(array.shape, array.dtype) for array in swarms)
        for target, array in zip(own, swarms, strict=True):
            target[:] = array
        self.runs[run] = _Hosted(first, Parts._make(np.array(array) for array in parts), own)

    def swarms(self, run: int) -> Swarms:
        return self.runs[run].swarms

    def distances(self, run: int, context: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The hosted subswarms' part of the diversity."""
        _, parts, swarms = self.runs[run]
        return squared_distances(swarms.positions - deal(parts.places, context[None]), self.settings.parts)

    def _held(self) -> np.ndarray:
        return self.context[: self.training.network.size].copy()

    def _use(self, batch: Batch, run: int, iteration: int) -> None:
        if self._packed_for != (run, iteration):
            self._packed_for, blocks = (run, iteration), self.packed(batch)
            self.scoring = self.scoring._replace(blocks=blocks, picks=np.arange(len(blocks.shares)))
            forget(self.scoring.memo)

    def _recall_memo(self, run: int) -> None:
        """With a memo for each run in flight, a turn computes only the units that changed since that run's last."""
        place = list(self.runs).index(run) % max(1, _MOST_MEMO_BYTES // self.scoring.memo.hidden.nbytes)
        while place >= len(self._memos):
            self._memos.append(memo_for(self.net, len(self.scoring.picks)))
        self.scoring = self.scoring._replace(memo=self._memos[place])

    def take_turns_in_order(self, requests: list[TurnRequest]) -> dict[int, np.ndarray]:
        """Gives the contexts that go back to the leader, by run."""
        arrived: dict[int, np.ndarray] = {}
        for_leader: dict[int, np.ndarray] = {}
        for request in requests:
            run = request.moment.run
            while request.context is None and run not in arrived:
                arrived.update(self.group.receive(wait=True))
            self.take_turns(request._replace(context=arrived.pop(run, request.context)))
            if request.passes_on and self.group.size > 1:
                self.group.send((run, self._held()), (self.group.rank + 1) % self.group.size)
            else:
                (arrived if request.passes_on else for_leader)[run] = self._held()
        return for_leader

    def take_turns(self, request: TurnRequest) -> tuple[np.ndarray, np.ndarray]:
        """Gives the proposals and their errors. In sequential order, the context has taken them already."""
        if request.batch:
            self._use(request.batch, request.moment.run, request.moment.iteration)
        else:
            self._recall_memo(request.moment.run)
        first, parts, swarms = self.runs[request.moment.run]
        proposals, errors = self.proposals[: len(parts.places)], np.zeros(len(parts.places))
        place = first, max(request.first - first, 0)
        arguments = self.constants, request.moment, self.scoring, self.buffers, swarms, parts, *place
        turns.take_turns(*arguments, self.hold(request.context), proposals, errors)
        return proposals, errors

    def merge(self, order: np.ndarray, places: np.ndarray, proposals: np.ndarray) -> np.ndarray:
        """The context of the last turns, with those proposals that do not make it worse when taken in `order`."""
        scoring, context = self.scoring, self.context
        if self.settings.grouping != "unit":
            turns.merge(scoring, context, places, proposals, order, self.buffers.kept)
            return self._held()
        if self.room:
            forget(self.proposed)
        turns.merge_units(scoring, self.buffers, self.proposed, self.merged_sums, context, places, proposals, order)
        return self._held()
