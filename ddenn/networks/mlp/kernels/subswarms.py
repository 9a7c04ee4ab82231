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

_MOST_MEMO_BYTES = 2**27  # of hidden outputs; beyond this, runs in flight share memos


class TurnRequest(NamedTuple):
    """The leader's request that a rank's subswarms of one run take their turns."""

    moment: Moment
    first: int  # the subswarm whose turn it is
    context: np.ndarray | None  # None if it comes from the rank before, or in parallel order with the command before
    batch: Batch | None
    passes_on: bool = False  # whether the context then goes to the next rank, in place of the leader


class _Hosted(NamedTuple):
    """A rank's subswarms of one run."""

    first: int  # the number of the first one among all subswarms
    parts: Parts
    swarms: Swarms


class SwarmWorker(RowsWorker):
    """The host of some subswarms, which takes their turns when the leader asks."""

    def __init__(self, settings: CPSOSettings, training: Training, group: RankGroup) -> None:
        super().__init__(settings, training, group)
        self.constants = constants_for(settings)
        self.runs: dict[int, _Hosted] = {}

        blocks = math.ceil((self.sampling.batch_rows or len(training.order)) / LANES)
        self.scoring = Scoring(self.net, training.blocks, np.arange(blocks), memo_for(self.net, blocks))
        self._memos = [self.scoring.memo]
        self._packed_for = -1, -1  # the run and the iteration whose batch is in `scoring`

        self.first_parts = parts = parts_for(settings, training.network, 0, 0)
        width = parts.places.shape[1]
        most_units = self.net.hidden if settings.grouping == "random" else int(np.diff(parts.spans[:, :2]).max())
        self.buffers = turns.buffers_for(self.net, settings.particles, width, most_units)
        self.proposals = aligned((math.ceil(settings.parts / group.size), width), np.float32)

        if settings.grouping == "unit" and settings.update == "parallel":  # room for `merge_units`
            self.proposed = memo_for(self.net, len(self.scoring.picks))
            self.merged_sums = aligned((2, self.proposed.sums.size), np.float32)

    def clear(self) -> None:
        """Drops the subswarms of all runs."""
        self.runs.clear()

    def load(self, run: int, first: int, parts: Parts, swarms: Swarms) -> None:
        """Takes aligned copies of a run's subswarms, of which the first has the number `first`."""
        own = Swarms._make(aligned(array.shape, array.dtype) for array in swarms)
        for target, array in zip(own, swarms, strict=True):
            target[:] = array
        self.runs[run] = _Hosted(first, Parts._make(np.array(array) for array in parts), own)

    def swarms(self, run: int) -> Swarms:
        return self.runs[run].swarms

    def distances(self, run: int, context: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gives the hosted subswarms' squared distances, from which the leader finds the diversity."""
        _, parts, swarms = self.runs[run]
        deviations = swarms.positions - deal(parts.places, context[None])
        return squared_distances(deviations, self.settings.parts)

    def _copy_of_context(self) -> np.ndarray:
        return self.context[: self.training.network.size].copy()

    def _use_batch(self, batch: Batch, run: int, iteration: int) -> None:
        """Makes this batch the rows on which particles are scored, unless it is already."""
        if self._packed_for == (run, iteration):
            return

        self._packed_for = run, iteration
        blocks = self.packed(batch)
        self.scoring = self.scoring._replace(blocks=blocks, picks=np.arange(len(blocks.shares)))
        forget(self.scoring.memo)

    def _recall_memo(self, run: int) -> None:
        """Switches to a run's own memo, so that a turn computes only the units that changed since that run's last."""
        most_memos = max(1, _MOST_MEMO_BYTES // self.scoring.memo.hidden.nbytes)
        place = list(self.runs).index(run) % most_memos
        while place >= len(self._memos):
            self._memos.append(memo_for(self.net, len(self.scoring.picks)))
        self.scoring = self.scoring._replace(memo=self._memos[place])

    def take_turns_in_order(self, requests: list[TurnRequest]) -> dict[int, np.ndarray]:
        """Serves the requests as one stage of a ring of ranks. Gives the contexts that go to the leader, by run."""
        arrived: dict[int, np.ndarray] = {}
        for_leader: dict[int, np.ndarray] = {}
        for request in requests:
            run = request.moment.run
            while request.context is None and run not in arrived:
                arrived.update(self.group.receive(wait=True))
            self.take_turns(request._replace(context=arrived.pop(run, request.context)))

            context = self._copy_of_context()
            if not request.passes_on:
                for_leader[run] = context
            elif self.group.size > 1:
                self.group.send((run, context), (self.group.rank + 1) % self.group.size)
            else:  # this rank is its own successor
                arrived[run] = context
        return for_leader

    def take_turns(self, request: TurnRequest) -> tuple[np.ndarray, np.ndarray]:
        """Gives the proposals and their errors. In sequential order, the context has taken them already."""
        moment = request.moment
        if request.batch:
            self._use_batch(request.batch, moment.run, moment.iteration)
        else:
            self._recall_memo(moment.run)

        first_hosted, parts, swarms = self.runs[moment.run]
        first_due = max(request.first - first_hosted, 0)
        context = self.hold(request.context)
        proposals = self.proposals[: len(parts.places)]
        errors = np.zeros(len(parts.places))

        turns.take_turns(
            self.constants,
            moment,
            self.scoring,
            self.buffers,
            swarms,
            parts,
            first_hosted,
            first_due,
            context,
            proposals,
            errors,
        )
        return proposals, errors

    def merge(self, order: np.ndarray, places: np.ndarray, proposals: np.ndarray) -> np.ndarray:
        """Gives the context of the last turns, with those proposals that do not make it worse when taken in `order`."""
        scoring, context = self.scoring, self.context
        if self.settings.grouping != "unit":
            turns.merge(scoring, context, places, proposals, order, self.buffers.kept)
            return self._copy_of_context()

        if self.room:  # the memo is of an earlier batch
            forget(self.proposed)
        turns.merge_units(scoring, self.buffers, self.proposed, self.merged_sums, context, places, proposals, order)
        return self._copy_of_context()
