"""The run in which a free rank gets a new point at once.

Each result is recorded with its place in the order of results, and with the number of points that had been asked for by
then. That is enough to replay the search.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ddenn.engine.drivers import WithReplay
from ddenn.engine.loop import Stop
from ddenn.engine.scoring import Task
from ddenn.functions.batch import Batch
from ddenn.functions.evaluator import Evaluation
from ddenn.functions.record import Restart
from ddenn.functions.run import FunctionRun


class AsynchronousRun(FunctionRun):
    """Each point is a batch of its own. For the trace and the callback, an iteration is `parallel` results.

    Start points still make a round, which comes first.
    """

    asynchronous = True

    def _begin_stage(self, restart: Restart, state: Mapping[str, Any]) -> None:
        super()._begin_stage(restart, state)
        self._under_way: dict[int, Batch] = {}  # by the number of the evaluation
        self._waiting: dict[int, list[Batch]] = defaultdict(list)  # repeats of points that are under way
        self._asked = 0
        self._results = 0
        self._next_order: int | None = None  # until the record has been replayed
        self._stop = Stop.NOT_YET  # the run ends only when all that is under way has come back

    def ask(self) -> Sequence[Task]:
        stage = self.stage
        if getattr(stage.driver, "start", None) is not None or self._finish_later:
            return super().ask()

        tasks = self._replay() if self._next_order is None else self._ask_repeats()
        if tasks or self.stage is not stage:
            return tasks or self.ask()

        while not (self._stop or stage.limit_reached or (self._gauge and self._gauge.found)):
            batch = self._ask_one()
            if len(batch.new):
                return (self._task(batch),)
        return ()

    def _task(self, batch: Batch) -> Task:
        """Each evaluation meets noise of its own, so its number stands for the iteration."""
        return Task(self.number, int(batch.numbers[0]), batch.numbers, batch.values)

    def _ask_one(self) -> Batch:
        batch = self.stage.next_batch()
        self._asked += 1

        if len(batch.new):
            self._under_way[int(batch.numbers[0])] = batch
        elif batch.scores():
            self._tell_one(batch)
        else:
            self._waiting[int(batch.numbers[0])].append(batch)
        return batch

    def _replay(self) -> Sequence[Task]:
        """Asks and tells in the recorded order. Gives the points that were under way when the record ended."""
        stage = self.stage
        told = stage.history.stored.in_order_told()
        first = stage.spent
        self.is_live = False

        for number, asked in zip(told["evaluation"].tolist(), told["asked"].tolist(), strict=True) if told else ():
            if number < first:
                continue
            while self._asked < asked and stage.numbered < stage.budget:
                self._ask_one()

            batch = self._under_way.get(number)
            if not batch or not stage.recall(batch) or len(batch.unscored()):
                self._leave_record(stage.driver.iteration)
                return ()
            self._take_result(number)

        self.is_live = True
        self._next_order = int(told["order"].max(initial=-1)) + 1 if told else 0
        return [self._task(batch) for batch in self._under_way.values()]

    def tell(self, task: Task, results: list[Evaluation]) -> None:
        number = int(task.numbers[0])
        if number not in self._under_way:
            super().tell(task, results)
            return

        assert self._next_order is not None
        order = {"order": np.array([self._next_order]), "asked": np.array([self._asked])}
        self._next_order += 1
        self._add(self._under_way[number], task, results, order)
        self._take_result(number)

    def _take_result(self, number: int) -> None:
        batch = self._under_way.pop(number)
        for answered in (batch, *self._waiting.pop(number, ())):
            self._tell_one(answered)

        stage = self.stage
        stage.history.release_vectors(batch.numbers, batch.values)
        self._results += 1
        if self._results % self._trainer.settings.parallel:
            return

        assert isinstance(stage.driver, WithReplay)
        iteration = stage.driver.iteration
        stage.driver.iteration += 1
        stop = self._stop_after(iteration, Stop.NOT_YET)
        self._stop = self._stop or stop
        if self.tracer.is_due(iteration):
            self.tracer.add_row(stage, iteration)

    def _tell_one(self, batch: Batch) -> None:
        scores = batch.scores()
        assert scores
        stop = self._tell_batch(batch, scores)
        self._stop = self._stop or stop

    def end_round(self) -> None:
        stage = self.stage
        responds_to_noise = self._gauge and self._gauge.found and self._stop != Stop.CALLBACK
        if self._next_order is None or self._finish_later or responds_to_noise:
            super().end_round()
        else:
            stop = self._stop or stage.limit_reached
            self._finish(stop, partial(self.tracer.finish, stage, stage.driver.iteration, stop, is_regular=False))
