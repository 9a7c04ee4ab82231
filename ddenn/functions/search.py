"""The leader's side of a user's problem: one run at a time, round by round, with every evaluation on record."""

import math
import shutil
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ddenn.columns import Columns, one_row, stack
from ddenn.engine.plain import Stop
from ddenn.engine.progress import RunStatus
from ddenn.engine.schedule import next_trace_point
from ddenn.engine.scoring import SharedScoring, Task
from ddenn.engine.stepwise import StepwiseSearch
from ddenn.engine.workers import Workers
from ddenn.errors import InputError
from ddenn.functions.drivers import Checkpointed, Replayed
from ddenn.functions.evaluator import EvaluatingWorker, Evaluation, folder_of
from ddenn.functions.record import Tables, keys_of, scores_of
from ddenn.functions.rounds import Round
from ddenn.functions.stopping import Stopping, same_scores
from ddenn.optimisers.comparison import INFEASIBLE, Scores, beats, best
from ddenn.optimisers.settings import MOST_ITERATIONS

if TYPE_CHECKING:
    from ddenn.functions.trainer import ObjectiveTrainer


class FunctionSearch(StepwiseSearch):
    """A `RecordingSearch`. The record runs ahead of the checkpoint, and a continued run catches up with it for free."""

    def __init__(self, workers: Workers[EvaluatingWorker], trainer: "ObjectiveTrainer") -> None:
        super().__init__()
        self.trainer, self.problem, self.settings = trainer, trainer.problem, trainer.settings
        self.group = workers.group
        self.scoring = SharedScoring(workers, self._on_scored)
        self.budget = self.settings.evaluations or math.inf
        self.round: Round | None = None
        self._stored: Tables = {}
        self._new: list[Tables] = []
        self._final_states: list[Columns] = []
        self._ended: list[RunStatus] = []

    def start_recording(self, stored: Tables, meanwhile: Callable[[], None], watched: bool) -> None:
        self._stored, self.scoring.meanwhile = stored, meanwhile
        if (watched or len(self.scoring.ranks) > 1) and self.trainer.threads_allowed:
            self.scoring.listen_in_background()

    def close(self) -> None:
        self.scoring.close()

    def begin(self, runs: np.ndarray, saved: Columns) -> None:
        self.run, self.spent, self.round = int(runs[0]), 0, None
        self.driver = driver = self.trainer.driver(self.run)
        self.record = self.trainer.record(self.run, driver.replayed, self._stored)
        self.stopping = Stopping(self.settings, self.trainer.handling, self.problem, self.record)
        if self.trainer.folder and self.record.last_stored < 0:  # it may be left from a search that was overwritten
            shutil.rmtree(folder_of(self.trainer.folder, self.run, 0).parent, ignore_errors=True)
        state = {name: column[0] for name, column in saved.items()}
        self._traced = int(state.get("iteration", 0))  # the trace has the rows of the iterations before this one
        self._known_errors = state.get("batch_errors", np.empty(0))
        self._earlier = self.trainer.earlier
        self._keep_folder_of_best()
        if state and isinstance(driver, Checkpointed):
            driver.restore(state)
            self.spent = int(state["spent"])
            self.stopping.resume(self.record.adopt(self.spent) if self.spent else {}, driver.search.error)
            self._earlier = None if self.spent else self._earlier
            self._keep_folder_of_best()
        elif state.get("first_evaluation"):
            self._begin_again(int(state["first_evaluation"]), int(state["first_iteration"]))
        self.running = True

    def _begin_again(self, evaluation: int, iteration: int) -> None:
        """Goes on from this evaluation with all that the record holds before it, but without replaying that."""
        self.record = self.trainer.record(self.run, self.driver.replayed, self._stored)
        self.stopping = Stopping(self.settings, self.trainer.handling, self.problem, self.record)
        rows, self.spent, self._earlier = self.record.adopt(evaluation), evaluation, None
        self.stopping.resume(rows, self.record.best.error)
        self._keep_folder_of_best()
        if isinstance(self.driver, Replayed):
            self.driver.begin_again(evaluation, iteration, *self._as_warm_start(rows))

    def _as_warm_start(self, rows: Columns) -> tuple[np.ndarray, Scores]:
        matrix, known = scores_of(rows, self.problem.goals), self.problem.known
        scores = self.record.as_scores(np.hstack([matrix, known(rows["x"])]) if known else matrix)
        residuals = self.record.residuals(rows["evaluation"].tolist())
        return self.problem.space.nearest(self.problem.variables.points(rows["x"])), scores._replace(
            residuals=residuals
        )

    def iterations(self) -> np.ndarray:
        if not self.running:
            return np.zeros(0, np.int64)
        # Fractions count, so that progress shows while a slow first round is being scored.
        scored = self._scored()
        within = scored / len(self.round.numbers) if self.round and not self.driver.iteration else 0
        by_budget = self.settings.iterations * (self.spent + scored) / self.budget
        return np.array([max(self.driver.iteration, within, by_budget)])

    def _scored(self) -> int:
        """Of the evaluations that are not yet counted as spent."""
        return len(self.round.new) - len(self.round.unscored()) if self.round else 0

    def _step(self, deadline: float) -> bool:
        if self.round is None:
            if self.group.pause_wanted():
                return False
            self._ask()
        if not self.scoring.advance(deadline):
            return False
        self._tell()
        return True

    def replay(self, run: int, stored: Tables) -> None:
        """Goes through a run as far as its record does, and evaluates nothing."""
        self._stored = stored
        self.begin(np.array([run]), {})
        while self.running and self.spent <= self.record.last_stored:
            self._ask()
            if self._live:
                return
            self._tell()

    def _new_round(self, points: np.ndarray) -> Round:
        return Round(
            self.problem, self.record, points, self.spent, self.budget - self.spent, self.settings.count_repeats
        )

    def _ask(self) -> None:
        round = self._new_round(self.driver.ask())
        rows, self._live = round.new, True
        if self.spent <= self.record.last_stored:
            if not self._recall(round):
                self._leave_record()
                return self._ask()
            rows = round.unscored()
            self._live = len(rows) > 0
        if len(self._known_errors):
            rows = self._take_known_errors(round)
        self.round = round
        self.scoring.submit(Task(self.run, self.driver.iteration, round.numbers[rows], round.values[rows]))

    def _recall(self, round: Round) -> bool:
        """Fills in what earlier launches have scored, and says whether they asked for the same points."""
        found, scores, values_agree = self.record.recall(round.new_numbers, round.values[round.new])
        if values_agree:
            round.fill(round.new_numbers[found], scores)
            self.record.remember(round.new_numbers[found], scores)
        return values_agree

    def _take_known_errors(self, round: Round) -> np.ndarray:
        """A checkpoint has the errors of its round, which a record that is full or from version 0.2.0 lacks."""
        known, self._known_errors = self._known_errors, np.empty(0)
        rows = round.unscored()
        if not self.problem.goals.objectives:
            rows = rows[rows < len(known)]
            round.matrix[rows, 0] = known[rows]
            rows = rows[~np.isnan(known[rows])]
            self.record.remember(round.numbers[rows], round.matrix[rows])
        return round.unscored()

    def _leave_record(self) -> None:
        """The optimiser has asked for other points than the record holds."""
        if self.trainer.method == "own":
            raise InputError(
                f"the search cannot be continued, since on replay the optimiser asks for something else than it did "
                f"at about evaluation {self.spent}. It must be the same optimiser, and take all its random numbers "
                "from the seed. The file is left as it is, and can be the --start of a new search"
            )
        self.trainer.warn(
            f"run {self.run} asks for other points than its record holds, as it can after a change of CPU or of "
            "version. It goes on from all its evaluations, but will not end as an unbroken run would"
        )
        iteration = max(self._traced, int(self.record.stored["iteration"].max()) + 1)
        self._begin_again(self.record.last_stored + 1, self._after(iteration))

    def _after(self, iteration: int) -> int:
        """The iteration at which a search begins again, given the one after the record's last."""
        return iteration

    def _on_scored(self, task: Task, evaluations: list[Evaluation]) -> None:
        assert self.round
        self.stopping.note_statuses(evaluations)
        self.round.fill(task.numbers, self.record.add(task.numbers, task.iteration, task.candidates, evaluations, {}))

    def _tell(self) -> None:
        round, driver = self.round, self.driver
        assert round
        scores, iteration = round.scores(), driver.iteration
        assert scores
        # A longer run has the whole of a round that the budget has cut short, so it goes on from before that.
        before = self._state() if len(round.numbers) < round.asked else None
        self.round, self.spent = None, self.spent + round.cost
        self._note_told(round)
        if self._earlier:
            self._take_earlier(round, self._earlier)
        if round.asked:
            driver.tell(scores)
        stop = self.stopping.after_round(round, self.spent, self._live)
        if driver.iteration > iteration or stop:
            self._end_iteration(iteration, stop, driver.iteration > iteration, before)

    def _note_told(self, round: Round) -> None:
        self.record.note_told(round.new_numbers, round.values[round.new], round.matrix[round.new])
        if self.trainer.folder:
            scored = round.new_numbers[round.matrix[round.new, 0] < np.inf].tolist()
            for number in {*scored, self._best_folder} - {-1, self.record.best.number}:
                shutil.rmtree(folder_of(self.trainer.folder, self.run, number), ignore_errors=True)
            self._keep_folder_of_best()

    def _keep_folder_of_best(self) -> None:
        self._best_folder = max(self.record.best.number, -1)

    def _take_earlier(self, round: Round, earlier: Columns) -> None:
        """Trusts the record of the search that this one starts from, if its best point has scored the same again."""
        self._earlier = None
        keys = keys_of(earlier["x"])
        first = keys_of(round.values[:1])[0]
        then = scores_of(earlier, self.problem.goals)[keys.index(first)] if first in keys else None
        if then is None or not same_scores(then, round.matrix[0], vectorized=self.problem.vectorized):
            if self._live:
                self.trainer.warn(
                    "the start file's best point scores otherwise now, so its other evaluations are not used"
                )
            return
        self.record.add_earlier(earlier)
        numbers = dict(self.record.numbers)
        rows = self.record.adopt(0)
        self.record.numbers.update(numbers)
        if isinstance(self.driver, Replayed):
            self.driver.earlier = self._as_warm_start(rows)

    def _end_iteration(self, iteration: int, stop: Stop, whole: bool = True, before: Columns | None = None) -> None:
        goal = self.settings.stop_error
        # Under noise, a single score may be luck.
        if goal and self._best()[1] < min(goal, INFEASIBLE) and self.driver.estimates().get("samples") != 1:
            stop = Stop.GOAL
        if (
            self._live
            and self.trainer.callback
            and self.trainer.callback(*self._result(), iteration, self._told(), self._share())
        ):
            stop = Stop.GOAL if stop == Stop.GOAL else Stop.CALLBACK
        if not stop and iteration >= self.settings.iterations:
            stop = Stop.ITERATIONS
        self._trace(iteration, stop, whole, before)

    def _trace(self, iteration: int, stop: Stop, whole: bool = True, before: Columns | None = None) -> None:
        """A run that ends leaves its state, with the number of its last trace rows that a longer run would not have."""
        regular = (
            whole
            and before is None
            and (not iteration or next_trace_point(iteration - 1, MOST_ITERATIONS) == iteration)
        )
        if not stop and (not regular or iteration < self._traced):
            return
        regular &= iteration >= self._traced
        state = before or (self._state() if stop and not regular else None)
        row = {"run": self.run, "iteration": iteration, "evaluations": self._told(), "finished": bool(stop)}
        self._due.append(one_row(row | {"stop": np.uint8(stop)} | self.observe()))
        if stop:
            self._final_states.append((state or self._state()) | {"extra_rows": np.array([int(not regular)])})
            self._ended.append(self._status())
            self._new.append(self.record.take_new())
            self.running = False

    def _told(self) -> int:
        return self.spent

    def _share(self) -> float:
        """Of the run's limit that has been used."""
        return min(1.0, max(self._told() / self.budget, self.driver.iteration / (self.settings.iterations + 1)))

    def _best(self) -> tuple[np.ndarray, float]:
        """The values and the single error. Only the optimiser can judge noisy scores."""
        search, recorded = self.driver.search, self.record.best
        # A named output, or the logarithm of a value, is found again only by the record's own values.
        by_record = self.problem.goals.objectives or len(self.problem.variables.log)
        if not self.problem.noisy and recorded.error < np.inf and (by_record or beats(recorded.error, search.error)):
            return recorded.values, recorded.error
        return self.problem.variables.values(search.best), search.error

    def _result(self) -> tuple[np.ndarray, float]:
        """The best point's values, and its objective if it is feasible."""
        values, error = self._best()
        return values, error if error < INFEASIBLE or not self.problem.goals.constraints else np.inf

    def observe(self) -> dict[str, Any]:
        values, error = self._result()
        own = {"x": values, "error": error, "failures": self.record.failures}
        if self.problem.known:
            own["known_constraints"] = self.problem.known(values[None])[0]
        return own | self.driver.observe() | {f"final.{name}": value for name, value in self.driver.estimates().items()}

    def _state(self) -> Columns:
        driver = self.driver
        state = driver.state() | {
            "run": self.run,
            "iteration": max(driver.iteration, self._traced),
            "spent": self.spent,
        }
        if not driver.replayed:
            known = state["batch_errors"] = np.full(self.trainer.most_candidates, np.nan)
            if self.round and not self.problem.goals.objectives:
                known[: len(self.round.matrix)] = self.round.matrix[: len(known), 0]
        return one_row(state)

    def save(self) -> Columns:
        if self.group.pause_wanted():
            self.scoring.collect()
        return self._state()

    def _status(self) -> RunStatus:
        values, error = self._result()
        if self.round and len(rows := np.flatnonzero(self.round.matrix[:, 0] < np.inf)):  # a round may take hours
            errors = self.record.feasible_errors(self.round.matrix[rows])
            if beats(errors[place := best(errors)], error) and (error == np.inf or not self.problem.noisy):
                values, error = self.round.values[rows[place]], float(errors[place])
        age = self.scoring.oldest_seconds()
        started = None if age is None else time.time() - age
        return RunStatus(self.run, self.spent + self._scored(), self.record.failures, error, values, started)

    def news(self) -> tuple[list[Tables], list[RunStatus]]:
        tables, statuses, self._new, self._ended = self._new, self._ended, [], []
        if self.running:
            tables, statuses = [*tables, self.record.take_new()], [*statuses, self._status()]
        return [own for own in tables if own], statuses

    def final_states(self) -> Columns:
        states, self._final_states = self._final_states, []
        return stack(states)
