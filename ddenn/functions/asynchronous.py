"""The schedule in which a free rank gets a new point at once.

Each result is recorded with its place in the order of results, and with the number of points that had been asked for by
then. That is enough to replay the search.
"""

from collections import defaultdict

import numpy as np

from ddenn.columns import Columns
from ddenn.engine.plain import Stop
from ddenn.engine.scoring import Task
from ddenn.functions.drivers import Replayed
from ddenn.functions.evaluator import Evaluation
from ddenn.functions.rounds import Round
from ddenn.functions.search import FunctionSearch


class AsynchronousSearch(FunctionSearch):
    """Each point is a `Round` of its own. An iteration is `parallel` results, for the trace and the callback."""

    driver: Replayed

    def begin(self, runs: np.ndarray, saved: Columns) -> None:
        self._under_way: dict[int, tuple[int, Round]] = {}  # the ticket and the round of each evaluation
        self._started, self._stop = False, Stop.NOT_YET
        self.scoring.refill = None
        super().begin(runs, saved)

    def _step(self, deadline: float) -> bool:
        if self.driver.start is not None:
            return super()._step(deadline)
        if not self._started:
            self._replay()
            self.scoring.refill = self._ask_new
        if self.group.pause_wanted() or not self.scoring.advance(deadline):
            return False
        self._trace(self.driver.iteration, self._stop or Stop.EVALUATIONS, whole=False)
        return True

    def _replay(self) -> None:
        self._repeats: dict[int, list[tuple[int, Round]]] = defaultdict(list)  # of points that are under way
        self._under_way, self._tickets, self._results, self._stop = {}, 0, 0, Stop.NOT_YET
        self._started, self._live, first = True, False, self.spent
        told = self.record.in_order_told()
        self._order = int(told["order"].max(initial=-1)) + 1 if told else 0
        for number, asked in zip(
            *(told.get(name, np.empty(0)).tolist() for name in ("evaluation", "asked")), strict=True
        ):
            if number < first:
                continue
            while self._tickets < asked:
                self._ask_one()
            if number not in self._under_way or not self._recall(self._under_way[number][1]):
                self._leave_record()
                return self._replay()
            self._tell_one(number)
        self._live = True
        for _, round in self._under_way.values():
            self._submit(round)

    def _after(self, iteration: int) -> int:
        return max(self._traced, self.driver.iteration)

    def _ask_one(self) -> Round:
        round, ticket = self._new_round(self.driver.ask_one()), self._tickets
        self._tickets, self.spent = ticket + 1, self.spent + round.cost
        if len(round.new):
            self._under_way[int(round.numbers[0])] = ticket, round
            return round
        if scores := round.scores():
            self.driver.tell_one(ticket, scores)
        else:
            self._repeats[int(round.numbers[0])].append((ticket, round))
        self._note_stop(self.stopping.after_round(round, self.spent, self._live))
        return round

    def _ask_new(self) -> bool:
        while not self._stop and self.spent < self.budget:
            if len((round := self._ask_one()).new):
                self._submit(round)
                return True
        return False

    def _submit(self, round: Round) -> None:
        """Each evaluation meets noise of its own, which its number decides."""
        self.scoring.submit(Task(self.run, int(round.numbers[0]), round.numbers, round.values))

    def _on_scored(self, task: Task, evaluations: list[Evaluation]) -> None:
        if self.round:
            return super()._on_scored(task, evaluations)
        number, place = int(task.numbers[0]), {"order": np.array([self._order]), "asked": np.array([self._tickets])}
        self._order += 1
        self.stopping.note_statuses(evaluations)
        scores = self.record.add(task.numbers, task.iteration, task.candidates, evaluations, place)
        self._under_way[number][1].fill(task.numbers, scores)
        self._tell_one(number)

    def _tell_one(self, number: int) -> None:
        ticket, round = self._under_way.pop(number)
        self._note_told(round)
        for own_ticket, own in [(ticket, round), *self._repeats.pop(number, ())]:
            self.driver.tell_one(own_ticket, own.scores())
        self._note_stop(self.stopping.after_round(round, self._told(), self._live))
        self._results += 1
        if self._results % self.settings.parallel == 0:
            self.driver.iteration += 1
            self._end_iteration(self.driver.iteration - 1, Stop.NOT_YET)

    def _note_stop(self, stop: Stop) -> None:
        self._stop = self._stop or stop

    def _trace(self, iteration: int, stop: Stop, whole: bool = True, before: Columns | None = None) -> None:
        """The run ends only when the evaluations that are under way have come back."""
        if self._started and whole:
            self._note_stop(stop)
            stop = Stop.NOT_YET
        super()._trace(iteration, stop, whole, before)

    def _told(self) -> int:
        return self.spent - len(self._under_way)

    def _scored(self) -> int:
        return super()._scored() - len(self._under_way)
