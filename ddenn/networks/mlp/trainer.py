"""Trains a multilayer perceptron on rows by cooperative PSO."""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ddenn.columns import Columns
from ddenn.data.rows import Rows
from ddenn.engine.loop import Search
from ddenn.engine.plain import PlainTrainer
from ddenn.engine.trainer import Spread, Trainer, group_size_for
from ddenn.engine.workers import RankGroup, Workers
from ddenn.errors import InputError
from ddenn.kernels.philox import KernelDraws
from ddenn.networks.description import describe_network
from ddenn.networks.integer import tuning as integer_tuning
from ddenn.networks.mlp import measures as mlp_measures
from ddenn.networks.mlp import tuning as mlp_tuning
from ddenn.networks.mlp.activations import is_own, shape_of
from ddenn.networks.mlp.blocks import similar_together, source_for
from ddenn.networks.mlp.kernels import centres
from ddenn.networks.mlp.kernels.batches import Sampling
from ddenn.networks.mlp.kernels.context import ContextSearch
from ddenn.networks.mlp.kernels.subswarms import SwarmWorker
from ddenn.networks.mlp.kernels.training import Training
from ddenn.networks.mlp.layers import net_for
from ddenn.networks.mlp.network import MLP, network_for
from ddenn.networks.mlp.rows import PackedRows, PlainRows, ScoredRows
from ddenn.optimisers.protocol import Space
from ddenn.optimisers.pso import CooperativePSO
from ddenn.optimisers.pso.centres import CentredPSO
from ddenn.optimisers.pso.ranges import weight_ranges, weight_space
from ddenn.optimisers.pso.settings import CPSOSettings, paper_settings
from ddenn.optimisers.settings import MOST_ITERATIONS, Start, settle
from ddenn.optimisers.start import check_start

if TYPE_CHECKING:
    from ddenn.data.encoder import Encoder

MOST_PARTICLE_WEIGHTS = 2**27  # particles times weights
MOST_UNIT_ROWS = 2**29  # hidden units and outputs, times the rows that they are kept for
_LARGEST_START = 1e6  # of a weight that has no bound
_PRODUCTS_WORTH_A_RANK = 2 * 10**7  # in an iteration; fewer take no longer than the messages do

# The settings that the kernels implement.
_COVERED = (
    *("seed", "iterations", "evaluations", "start", "hidden", "activation", "output", "loss", "input_range"),
    *("target_range", "weight_decay", "bound", "final_bound", "at_bound", "init_range", "subswarms", "particles"),
    *("grouping", "update", "move", "global_best", "context_update", "inertia", "cognitive", "social", "constriction"),
    *("max_velocity", "topology", "rescore", "steps", "batch_size", "focus_rows", "radius", "final_radius"),
    "output_radius",
)


def has_shortcut(settings: CPSOSettings) -> bool:
    """Says whether the kernels can take the run. Any setting that they do not know must be at its default."""
    if any(getattr(settings, entry.name) != entry.default for entry in fields(settings) if entry.name not in _COVERED):
        return False
    if is_own(settings.activation):
        return False
    return isinstance(settings.hidden, int) and (settings.move == "particles" or centres.applies(settings))


def _check(settings: CPSOSettings, network: MLP, rows: int) -> None:
    """Refuses settings that do not go together, or that would take too much memory."""
    sampling = Sampling(settings, rows)
    fast = has_shortcut(settings)

    if network.regression and settings.loss == "hinge":
        raise InputError("--loss hinge is for classes; --regression needs --loss mse")
    if settings.parts > network.size:
        raise InputError(f"--subswarms {settings.parts} is more than the network's {network.size} weights")
    if sampling.focusing and not fast:
        raise InputError(
            "--focus-rows needs one hidden layer with a built-in activation, and with --move centre also "
            "--grouping unit, --update parallel and --bound none; use --batch-size in its place"
        )

    if settings.move == "particles":
        held = (settings.particles if fast else settings.candidates_at_once) * network.size
    else:
        held = max(settings.particles * network.size // (settings.parts if fast else 1), network.size)
    if held > MOST_PARTICLE_WEIGHTS:
        raise InputError(
            f"the particles of a run would hold {held:,} weights, and the limit is {MOST_PARTICLE_WEIGHTS:,}; "
            "lower --hidden or --particles"
        )

    kept = network.widths[1] * (sampling.batch_rows or rows) + network.outputs * rows
    if fast and kept > MOST_UNIT_ROWS:
        raise InputError(
            f"a rank would keep {kept:,} outputs of units, and the limit is {MOST_UNIT_ROWS:,}; "
            "lower --hidden, --batch-size or --train-rows"
        )


def _ranked_starts(settings: CPSOSettings, train: ScoredRows) -> np.ndarray:
    """Gives the start points that the user has supplied, the best first. There may be none."""
    size = train.network.size
    if not isinstance(settings.start, Start):
        return np.zeros((0, size))

    points = settings.start.points
    bound = settings.bound or _LARGEST_START
    check_start(points, Space.uniform(size, -bound, bound), "weight")

    if len(points) <= 1:
        return points
    return points[np.argsort(_objective(settings, train, points), kind="stable")]


def _objective(settings: CPSOSettings, rows: ScoredRows, candidates: np.ndarray) -> np.ndarray:
    """Gives the error of each row of weights, with weight decay."""
    return rows.errors(candidates) + settings.weight_decay * np.square(candidates).sum(axis=1)


def optimiser_for(settings: CPSOSettings, network: MLP, run: int, starts: np.ndarray) -> CooperativePSO | CentredPSO:
    """Makes a run's numpy optimiser. It draws the numbers that the kernels do, and so takes the same steps."""
    optimiser = CooperativePSO if settings.move == "particles" else CentredPSO
    return optimiser(
        weight_space(settings, network.size),
        settings,
        KernelDraws(settings.seed, run),
        starts if len(starts) else None,
        network.unit_groups() if settings.grouping == "unit" else None,
        weight_ranges(settings, network.size, network.output_weights),
    )


class PlainMLPSearch(PlainTrainer):
    """The search in numpy, for networks and settings that no kernel covers. It observes what the kernels do."""

    call_size = 16

    def __init__(self, settings: CPSOSettings, network: MLP, train: Rows, starts: np.ndarray) -> None:
        super().__init__(settings, self, self._optimiser)
        self.network = network
        self.train = train
        self.starts = starts

        self._sampling = Sampling(settings, len(train.y))
        self._order = np.argsort(train.y, kind="stable")  # so that batches are stratified
        self._rows = PlainRows(network, *train, hinge=settings.loss == "hinge")
        self._drawn_for = -1, -1  # the run and the iteration whose batch is in `_rows`

    def _optimiser(self, run: int) -> CooperativePSO | CentredPSO:
        return optimiser_for(self.settings, self.network, run, self.starts)

    def score(self, candidates: np.ndarray, run: int, iteration: int) -> np.ndarray:
        """Gives the candidates' errors on this iteration's batch, or on all rows if there are no batches."""
        if self._drawn_for != (run, iteration) and (batch := self._sampling.draw(run, iteration, np.zeros(0))):
            rows = self._order[batch.rows]
            self._rows = PlainRows(self.network, self.train.x[rows], self.train.y[rows], self.settings.loss == "hinge")
            self._drawn_for = run, iteration
        return _objective(self.settings, self._rows, candidates)

    def observe(self, optimiser: Any) -> dict[str, Any]:
        return optimiser.observe() | {"weights": optimiser.context.astype(np.float32)}


class CPSOTrainer:
    """A perceptron and its rows, joined to cooperative PSO: by the kernels if they cover the run, and else by numpy."""

    slow_to_measure = True

    def __init__(self, settings: CPSOSettings, train: Rows, test: Rows, classes: int) -> None:
        self.settings = settings
        self._hinge = settings.loss == "hinge"
        self.network = network = network_for(settings, train.x, classes)
        _check(settings, network, len(train.y))

        self.train: ScoredRows
        self.test: ScoredRows
        self._plain: PlainMLPSearch | None = None
        if has_shortcut(settings):
            self._pack(train, test)
        else:
            self.train, self.test = (PlainRows(network, *rows, hinge=self._hinge) for rows in (train, test))
            self._plain = PlainMLPSearch(settings, network, train, _ranked_starts(settings, self.train))

        self.model = {"network": describe_network(network)}
        self.facts: dict[str, Any] = {
            "baseline_error": mlp_measures.constant_error(network, train.y),
            "histogram_range": shape_of(settings.activation)[:2],
        }
        if is_own(settings.activation):
            self.facts["activation_is_bounded"] = shape_of(settings.activation).is_bounded
            self.facts["activation_values"] = network.activation_values

    def _pack(self, train: Rows, test: Rows) -> None:
        """Packs both sets of rows into blocks for the kernels."""
        settings, network = self.settings, self.network
        least = train.x.min(axis=0)
        net = net_for(network, least, self._hinge, settings.weight_decay)

        source = source_for(network, train.x, train.y, least)
        order = similar_together(source)
        self.train = packed = PackedRows(network, net, source, order, train.y)

        test_source = source_for(network, test.x, test.y, least)
        self.test = PackedRows(network, net, test_source, np.argsort(test.y, kind="stable"), test.y)

        packs_again = Sampling(settings, len(order)).batch_rows or settings.move == "centre"
        kept_source = source if packs_again else None
        self.training = Training(network, net, packed.blocks, order, kept_source, _ranked_starts(settings, packed))

    def choose(self, spread: Spread) -> None:
        """Does nothing, since no setting of CPSO is left to the data."""

    def group_size(self, ranks: int, runs: int) -> int:
        if self._plain:
            return self._plain.group_size(ranks, runs)

        settings = self.settings
        rows = len(self.training.order)
        scored_rows = Sampling(settings, rows).batch_rows or rows
        products = settings.particles * settings.steps * self.network.size * scored_rows

        # Subswarms that take turns keep several ranks busy only with several runs.
        keeps_ranks_busy = settings.update == "parallel" or runs > ranks
        worth_sharing = keeps_ranks_busy and products >= ranks * _PRODUCTS_WORTH_A_RANK
        return group_size_for(ranks, runs, settings.parts, worth_sharing)

    def worker(self, group: RankGroup) -> Any:
        if self._plain:
            return self._plain.worker(group)
        if self.settings.move == "particles":
            return SwarmWorker(self.settings, self.training, group)
        return centres.CentreWorker(self.settings, self.training, group)

    def search(self, workers: Workers[Any]) -> Search:
        if self._plain:
            return self._plain.search(workers)
        if self.settings.move == "particles":
            return ContextSearch(workers)
        return centres.CentreSearch(workers)

    def measure(self, observed: Columns) -> tuple[Columns, Columns]:
        return mlp_measures.tables(observed, self.train, self.test, self._hinge)


def _within_budget(settings: CPSOSettings, given: dict[str, Any]) -> int:
    """Gives the number of iterations that `settings.evaluations` pays for, or fewer if fewer were given."""
    budget = settings.evaluations or 0
    at_start = settings.evaluations_after(0)
    after_one = settings.evaluations_after(1)
    if budget < after_one:
        raise InputError(
            f"--evaluations {budget} is too few: the first positions and one iteration take {after_one:,}; "
            "raise it, or lower --particles"
        )

    affordable = (budget - at_start) // (after_one - at_start)
    return min(affordable, given.get("iterations", MOST_ITERATIONS))


def settings_for(preset: str, train: Rows, classes: int, given: dict[str, Any]) -> CPSOSettings:
    """Completes the `given` settings from a preset."""
    values = partial(mlp_tuning.tuned, train, classes) if preset == "tuned" else paper_settings
    if given.get("bits"):
        values = partial(integer_tuning.tuned, train, classes)

    settings: Any = settle(CPSOSettings, values(given), given)
    if settings.evaluations:  # the tuned radius depends on the iterations
        given = given | {"iterations": _within_budget(settings, given)}
        settings = settle(CPSOSettings, values(given), given)
    return settings


def trainer_for(settings: CPSOSettings, train: Rows, test: Rows, encoder: "Encoder") -> Trainer:
    """Makes the trainer for real weights, or with `bits` that for integer ones."""
    if settings.bits:
        from ddenn.networks.integer.trainer import IntegerTrainer  # only such a network needs its kernels

        return IntegerTrainer(settings, train, test, encoder)

    return CPSOTrainer(settings, train, test, len(encoder.classes))


def objective_for(
    settings: CPSOSettings, train: Rows, classes: int
) -> tuple[MLP, Space, Callable[[np.ndarray], np.ndarray]]:
    """Gives the network, the space of its weights, and a function from rows of weights to their errors on `train`.

    Other optimisers need finite bounds, so weights with no `bound` get one of 2, the widest in the paper.
    """
    if settings.bits:
        raise InputError('--bits does not apply here; for integer weights take "dde", with --network feedforward')

    settings = replace(settings, move="particles", batch_size=None, focus_rows=None, bound=settings.bound or 2.0)
    trainer = CPSOTrainer(settings, train, train.take(slice(1)), classes)
    return trainer.network, weight_space(settings, trainer.network.size), partial(_objective, settings, trainer.train)
