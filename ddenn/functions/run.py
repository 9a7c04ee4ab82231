"""One run on a user's problem, round by round, with every evaluation on record."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ddenn.columns import Columns, merge
from ddenn.engine.loop import Stop
from ddenn.engine.progress import RunStatus
from ddenn.engine.scoring import Task
from ddenn.errors import InputError
from ddenn.functions.batch import Batch
from ddenn.functions.evaluator import Evaluation
from ddenn.functions.folders import FolderKeeper
from ddenn.functions.noise import NoiseGauge
from ddenn.functions.record import Restart, Tables, rows_of_run, scores_of
from ddenn.functions.stage import Stage
from ddenn.functions.trace import Tracer
from ddenn.methods import AUTO, OWN
from ddenn.optimisers.comparison import INFEASIBLE, Scores, beats, best

if TYPE_CHECKING:
    from ddenn.functions.trainer import ObjectiveTrainer

_DOUBTFUL_UNDER_NOISE = (Stop.GOAL, Stop.EXHAUSTED, Stop.NOTHING_NEW)


class FunctionRun:
    """A `Run`. The record is saved more often than the state, and a continued run catches up with it for free."""

    asynchronous = False

    def __init__(self, trainer: "ObjectiveTrainer", record: Tables, number: int, state: Mapping[str, Any]) -> None:
        self.number = number
        self.tracer = Tracer(number, state)
        self.is_live = True  # whether the last batch needed an evaluation, or else came from the record
        self._trainer = trainer
        self._batch: Batch | None = None  # the round that is under way
        self._errors_in_state = state.get("batch_errors", np.empty(0))

        self._record = {name: rows_of_run(table, number) for name, table in record.items()}
        self._unsaved: list[Tables] = []  # the new rows of earlier stages that the file has yet to get
        self._saved: list[Tables] = []  # new rows that it has got, while another stage may need them

        self._begin_stage(Restart.last_in(record, number), state)
        self._folders = FolderKeeper(trainer.folder, number, self.stage.history.stored.rows)

    @property
    def trace(self) -> list[Columns]:
        return self.tracer.rows

    @property
    def finished(self) -> bool:
        return bool(self.tracer.final_state)

    def _begin_stage(self, restart: Restart, state: Mapping[str, Any]) -> None:
        self.stage = Stage(self._trainer, self.number, self._record, restart, state)
        self._gauge = self._gauge_for(self.stage)
        self._finish_later: Callable[[], None] | None = None  # if the gauge finds no noise

    def _gauge_for(self, stage: Stage) -> NoiseGauge | None:
        """Only the default search responds to noise. A continued run has been tested for it before."""
        problem, stored = self._trainer.problem, stage.history.stored
        is_untested = stored.failures > stored.last or self._trainer.shows_noise
        if self._trainer.method != AUTO or stage.is_noisy or not (is_untested or stage.restart.noise):
            return None

        # A fit measures the noise of its residuals for itself, and a further restart would lose its averages.
        if problem.goals.residuals and stage.restart.noise:
            return None

        may_race = problem.goals.count == 1 and not problem.goals.residuals
        gauge = NoiseGauge(stage.restart, problem.space.size, problem.vectorized, may_race)
        if stage.spent and stored.rows:
            gauge.watch(stored.rows["x"], scores_of(stored.rows, problem.goals), 0)
        return gauge

    def _restart(self, restart: Restart) -> None:
        """Begins a new stage, and records where, so that a replay can begin there."""
        self._unsaved.append(self.stage.history.take_new())
        parts = [self._record, *self._saved, *self._unsaved]
        self._record = {name: merge([part.get(name, {}) for part in parts]) for name in ("evaluations", "scores")}
        self._saved = []

        self._unsaved.append({"restarts": restart.row(self.number)})
        self._begin_stage(restart, {})

    def _leave_record(self, iteration: int) -> None:
        """Goes on after the end of the record, since the optimiser has asked for other points than that holds."""
        stage = self.stage
        if self._trainer.method == OWN:
            raise InputError(
                f"the search cannot be continued, since on replay the optimiser asks for something else than it did "
                f"at about evaluation {stage.spent}. It must be the same optimiser, and take all its random numbers "
                "from the seed. The file is left as it is, and can be the --start of a new search"
            )
        self._trainer.warn(
            f"run {self.number} asks for other points than its record holds, as it can after a change of CPU or of "
            "version. It goes on from all its evaluations, but will not end as an unbroken run would"
        )

        after_last = stage.history.stored.last + 1
        if self._trainer.is_replayed:
            iteration = max(iteration, self.tracer.first_new_iteration)
            self._restart(stage.restart._replace(evaluation=after_last, iteration=iteration))
        else:
            self._begin_stage(stage.restart, stage.state(None) | {"spent": after_last})

    def ask(self) -> Sequence[Task]:
        if self._batch or self.stage.limit_reached:
            return ()
        repeats = self._ask_repeats()
        return repeats if repeats or self._finish_later else self._ask_round()

    def _ask_repeats(self) -> Sequence[Task]:
        """Each repeat is a call of its own, since a vectorised function may give all rows of a call the same noise."""
        if not self._gauge or self.stage.is_replaying:
            return ()
        iteration, values = self.stage.driver.iteration, self._gauge.values[None]
        return [Task(self.number, iteration, np.array([number]), values) for number in self._gauge.ask()]

    def _ask_round(self) -> Sequence[Task]:
        if self._gauge and self._gauge.is_busy and not self.stage.is_replaying:
            return ()

        stage = self.stage
        is_replaying = stage.is_replaying
        batch = stage.next_batch()
        if is_replaying and not stage.recall(batch):
            self._leave_record(int(stage.history.stored.rows["iteration"].max()) + 1)
            return self.ask()

        rows = batch.unscored() if is_replaying else batch.new
        self.is_live = len(rows) > 0 or not is_replaying
        if len(self._errors_in_state):
            stage.fill_from_state(batch, self._errors_in_state)
            self._errors_in_state = np.empty(0)
            rows = batch.unscored()

        self._batch = batch
        return (Task(self.number, stage.driver.iteration, batch.numbers[rows], batch.values[rows]),)

    def tell(self, task: Task, results: list[Evaluation]) -> None:
        if task.numbers[0] < 0:
            self._tell_repeat(task, results)
        else:
            assert self._batch
            self._add(self._batch, task, results, {})

    def _add(self, batch: Batch, task: Task, results: list[Evaluation], order: Columns) -> None:
        self.stage.stopping.note(results)
        batch.fill(task.numbers, self.stage.history.add(task.numbers, task.iteration, task.candidates, results, order))

    def _tell_repeat(self, task: Task, results: list[Evaluation]) -> None:
        assert self._gauge
        row_format = self.stage.history.format
        _, matrix = row_format.rows(self.number, task.numbers, task.iteration, task.candidates, results)
        self._folders.remove(task.numbers.tolist())

        self._gauge.tell(matrix[0])
        if self._gauge.is_done:
            self._gauge = None
            self._saved = []

    def end_round(self) -> None:
        stage = self.stage
        if self._batch:
            self._tell_round(self._batch)
        elif self._gauge and self._gauge.found:
            self._restart(Restart(stage.spent, stage.driver.iteration, *self._gauge.found))
        elif self._finish_later and not (self._gauge and self._gauge.is_busy):
            self._finish_later()
        elif stage.limit_reached:  # the run was taken up at its very end
            self.tracer.finish(stage, stage.driver.iteration - 1, stage.limit_reached, is_regular=False)

    def _tell_round(self, batch: Batch) -> None:
        stage = self.stage
        iteration = stage.driver.iteration
        scores = batch.scores()
        assert scores

        # A longer run has the whole of a round that the budget has cut short, so it goes on from before that.
        state_before = self.state() if batch.is_cut_short else None
        self._batch = None
        stop = self._tell_batch(batch, scores)

        is_whole = stage.driver.iteration > iteration
        if is_whole or stop:
            stop = self._stop_after(iteration, stop)
        is_regular = is_whole and not batch.is_cut_short and self.tracer.is_due(iteration)

        if stop:
            self._finish(stop, partial(self.tracer.finish, stage, iteration, stop, is_regular, state_before))
        elif is_regular:
            self.tracer.add_row(stage, iteration)

    def _tell_batch(self, batch: Batch, scores: Scores) -> Stop:
        stage = self.stage
        stage.tell(batch, scores, self.is_live)

        if self._gauge:
            self._gauge.watch(batch.values[batch.new], batch.matrix[batch.new], stage.spent)
        if self.is_live:
            self._folders.tidy(batch, stage.history.best.number)
        if not self.asynchronous:
            stage.history.release_vectors(batch.new_numbers, batch.values[batch.new])
        return stage.stopping.after(batch, stage.spent, self.is_live)

    def _stop_after(self, iteration: int, stop: Stop) -> Stop:
        """Adds the goal, the callback and the limit of iterations to the reasons to stop."""
        stage, settings, callback = self.stage, self._trainer.settings, self._trainer.callback

        # Under noise, a single score may be luck.
        reaches_goal = settings.stop_error and stage.best()[1] < min(settings.stop_error, INFEASIBLE)
        if reaches_goal and stage.driver.estimates().get("samples") != 1:
            stop = Stop.GOAL

        if callback and self.is_live:
            share = min(1.0, max(stage.spent / stage.budget, stage.driver.iteration / (settings.iterations + 1)))
            if callback(*stage.result(), iteration, stage.spent, share) and stop != Stop.GOAL:
                stop = Stop.CALLBACK

        if not stop and iteration >= settings.iterations:
            stop = Stop.ITERATIONS
        return stop

    def _finish(self, stop: Stop, finish: Callable[[], None]) -> None:
        """A run that has budget left, and has not been tested for noise yet, is tested before it ends."""
        has_budget = not (self.stage.limit_reached or self.stage.is_replaying)
        if stop in _DOUBTFUL_UNDER_NOISE and has_budget and self._gauge and self._gauge.test_now():
            self._finish_later = finish
        else:
            finish()

    def _scored(self) -> int:
        """Counts the points that have been scored so far in this round."""
        return len(self._batch.new) - len(self._batch.unscored()) if self._batch else 0

    def progress(self) -> float:
        stage, scored = self.stage, self._scored()
        by_budget = self._trainer.settings.iterations * (stage.spent + scored) / stage.budget
        # Fractions count, so that progress shows while a slow first round is being scored.
        of_round = scored / len(self._batch.numbers) if self._batch and scored else 0
        return max(by_budget, stage.driver.iteration or of_round)

    def status(self) -> RunStatus:
        """Looks at the present round too, since a round may take hours."""
        stage, batch = self.stage, self._batch
        values, error = stage.result()

        rows = np.flatnonzero(batch.matrix[:, 0] < np.inf) if batch else np.empty(0, np.intp)
        if batch and len(rows) and (error == np.inf or not stage.is_noisy):
            errors = stage.history.format.feasible_errors(batch.matrix[rows])
            place = best(errors)
            if beats(errors[place], error):
                values, error = batch.values[rows[place]], float(errors[place])
        return RunStatus(self.number, stage.spent + self._scored(), stage.history.failures, error, values)

    def state(self) -> Columns:
        return self.tracer.state(self.stage, self._batch)

    def take_new_rows(self) -> list[Tables]:
        """Gives the rows of the record that the file has yet to get."""
        parts = [part for part in (*self._unsaved, self.stage.history.take_new()) if part]
        self._unsaved = []
        if self._gauge:
            self._saved += parts
        return parts
