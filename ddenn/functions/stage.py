"""A stretch of a run between two restarts: one optimiser, and the evaluations that it knows of.

Most runs have one stage. Another begins when noise is found, when failures have been mended, or when the record cannot
be replayed. Its optimiser is given all the evaluations so far as a warm start.
"""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ddenn.columns import Columns, take
from ddenn.engine.drivers import WithReplay, WithState
from ddenn.engine.loop import Stop
from ddenn.functions.batch import Batch
from ddenn.functions.history import History
from ddenn.functions.noise import same_scores
from ddenn.functions.problem import Problem
from ddenn.functions.record import RecordLimit, Restart, RowFormat, Tables, keys_of, scores_of
from ddenn.functions.stopping import Stopping
from ddenn.optimisers.comparison import INFEASIBLE, Scores, beats

if TYPE_CHECKING:
    from ddenn.functions.trainer import ObjectiveTrainer

FINAL = "final."  # begins the name of an observed column that only /runs has
START_DIFFERS = "the start file's best point scores otherwise now, so its other evaluations are not used"
WITHOUT_NOISE = {"error_stderr": 0.0, "samples": 1}  # a file has these columns of /runs only if some run has noise


def observed_columns(
    problem: Problem, values: np.ndarray, error: float, failures: int, estimates: dict[str, Any]
) -> dict[str, Any]:
    observed = {"x": values, "error": error, "failures": failures}
    if problem.known:
        observed["known_constraints"] = problem.known(values[None])[0]
    return observed | {FINAL + name: value for name, value in (WITHOUT_NOISE | estimates).items()}


class Stage:
    """An optimiser that has a `state` is taken up from that. Any other begins at the `restart`, and is replayed."""

    def __init__(
        self, trainer: "ObjectiveTrainer", run: int, record: Tables, restart: Restart, state: Mapping[str, Any]
    ) -> None:
        self.restart = restart
        self.spent = 0  # the evaluations whose batches have been told
        self.numbered = 0  # the evaluations that have been asked for
        self.budget = trainer.settings.evaluations or math.inf
        self._trainer = trainer
        self._problem = problem = trainer.problem
        self._tickets = 0
        self._earlier = trainer.earlier

        formulation = problem.formulation()
        self.is_noisy = formulation.noisy or restart.noisy
        formulation = formulation._replace(noisy=self.is_noisy, noise=restart.noise)
        self.driver = trainer.driver(run, formulation, with_start=not restart.evaluation)

        # Under jitter a repeated point is worth scoring again, unless the search must be able to run out of points.
        looks_up = not self.is_noisy and (not restart.noise or problem.variables.count < math.inf)
        limit = RecordLimit.of(trainer.settings.record_limit, problem.space.size)
        replayed = isinstance(self.driver, WithReplay)
        self.history = History(run, RowFormat(problem.goals, formulation), limit, record, replayed, looks_up)
        self.stopping = Stopping(trainer.settings, trainer.handling, problem, self.history)

        if isinstance(self.driver, WithReplay):
            self.driver.iteration = restart.iteration
            self._skip_to(restart.evaluation)
        elif state:
            self.driver.restore(state)
            self._skip_to(int(state["spent"]))

    def _skip_to(self, evaluation: int) -> None:
        """Takes the stored evaluations before this one as told."""
        if not evaluation:
            return
        self.spent = self.numbered = evaluation
        self._earlier = None

        rows = self.history.stored.rows
        rows = rows and take(rows, rows["evaluation"] < evaluation)
        self.stopping.resume(rows, self.driver.optimiser.error)
        if not rows or not len(rows["evaluation"]):
            return

        self.history.adopt(rows)
        if isinstance(self.driver, WithReplay):
            matrix = scores_of(rows, self._problem.goals)
            self.driver.warm_start(*self._as_warm_start(rows["evaluation"], rows["x"], matrix))
        self.history.release_vectors(rows["evaluation"], rows["x"])

    def _as_warm_start(self, numbers: np.ndarray, values: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, Scores]:
        problem = self._problem
        if problem.known:
            matrix = np.hstack([matrix, problem.known(values)])
        return problem.space.nearest(problem.variables.points(values)), self.history.as_told(numbers, matrix)

    @property
    def is_replaying(self) -> bool:
        """Whether the record has evaluations that have not been asked for yet."""
        return self.numbered <= self.history.stored.last

    @property
    def limit_reached(self) -> Stop:
        """The limit that leaves no room for another batch, if any does."""
        if self.numbered >= self.budget:
            return Stop.EVALUATIONS
        return Stop.ITERATIONS if self.driver.iteration > self._trainer.settings.iterations else Stop.NOT_YET

    def next_batch(self) -> Batch:
        points = self.driver.ask()
        room = self.budget - self.numbered
        counts_repeats = self._trainer.settings.count_repeats
        batch = Batch(self._tickets, points, self._problem, self.history, self.numbered, room, counts_repeats)

        self._tickets += 1
        self.numbered += batch.cost
        return batch

    def recall(self, batch: Batch) -> bool:
        """Fills in what earlier launches have scored, and says whether they asked for the same points."""
        if not self.history.stored.agrees(batch.new_numbers, batch.values[batch.new]):
            return False
        batch.fill(*self.history.recall(batch.new_numbers))
        return True

    def tell(self, batch: Batch, scores: Scores, is_live: bool) -> None:
        self.spent += batch.cost
        self.history.note_told(batch.new_numbers, batch.values[batch.new], batch.matrix[batch.new])
        if self._earlier:
            self._take_earlier(batch, self._earlier, is_live)
        if batch.asked:
            self.driver.tell(batch.ticket, scores)

    def _take_earlier(self, first: Batch, earlier: Columns, is_live: bool) -> None:
        """Takes over the record of the search that this one starts from, unless the start point belies it."""
        self._earlier = None
        matrix = scores_of(earlier, self._problem.goals)
        keys = keys_of(earlier["x"])
        start = keys_of(first.values[:1])[0]

        if start in keys and not same_scores(matrix[keys.index(start)], first.matrix[0], 0, self._problem.vectorized):
            if is_live:
                self._trainer.warn(START_DIFFERS)
            return

        earlier = self.history.adopt_earlier(earlier)
        if isinstance(self.driver, WithReplay):
            own = first.new[:0] if start in keys else first.new
            self.driver.earlier = self._as_warm_start(
                np.concatenate([earlier["evaluation"], first.numbers[own]]),
                np.vstack([earlier["x"], first.values[own]]),
                np.vstack([scores_of(earlier, self._problem.goals), first.matrix[own]]),
            )

    def best(self) -> tuple[np.ndarray, float]:
        """Gives the best point's values and its single error. Only the optimiser can judge noisy scores."""
        problem, optimiser, recorded = self._problem, self.driver.optimiser, self.history.best
        is_averaged = problem.goals.residuals and self.restart.noise and optimiser.error < np.inf
        if not (self.is_noisy or is_averaged) and recorded.error < np.inf:
            # A named output, or the logarithm of a value, is found again only by the record's own values.
            needs_record = problem.goals.objectives or len(problem.variables.log)
            if needs_record or beats(recorded.error, optimiser.error):
                return recorded.values, recorded.error
        return problem.variables.values(optimiser.best), optimiser.error

    def result(self) -> tuple[np.ndarray, float]:
        """Gives the best point's values, and its objective if it is feasible."""
        values, error = self.best()
        return values, error if error < INFEASIBLE or not self._problem.goals.constraints else np.inf

    def observe(self) -> dict[str, Any]:
        """Gives the columns of a trace row that do not count the run's progress."""
        values, error = self.result()
        observed = observed_columns(self._problem, values, error, self.history.failures, self.driver.estimates())
        return observed | self.driver.observe()

    def state(self, under_way: Batch | None) -> dict[str, Any]:
        """Gives the stage's columns of the checkpoint, with the errors that are known of the batch `under_way`."""
        state = self.driver.state() | {"spent": self.spent}
        if isinstance(self.driver, WithState):
            errors = state["batch_errors"] = np.full(self._trainer.settings.candidates_at_once, np.nan)
            if under_way and not self._problem.goals.objectives:
                errors[: len(under_way.matrix)] = under_way.matrix[: len(errors), 0]
        return state

    def fill_from_state(self, batch: Batch, errors: np.ndarray) -> None:
        """Fills in the `errors` that a state holds of its batch. A record that is past its limit lacks them."""
        rows = batch.unscored()
        rows = rows[rows < len(errors)]
        rows = rows[~np.isnan(errors[rows])]
        batch.matrix[rows, 0] = errors[rows]
        self.history.remember(batch.numbers[rows], batch.matrix[rows])
