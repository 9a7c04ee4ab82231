"""The entry point of the default search, and the table of its parts."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ddenn.optimisers.auto import race
from ddenn.optimisers.auto.cma_es import CMAES, LocalCMAES
from ddenn.optimisers.auto.hill_climber import ParallelHillClimber
from ddenn.optimisers.auto.large_scale import LargeScaleES
from ddenn.optimisers.auto.part import Part, Run
from ddenn.optimisers.auto.portfolio import Portfolio
from ddenn.optimisers.auto.quadratic_surrogate import QuadraticSurrogate
from ddenn.optimisers.auto.quasi_newton import QuasiNewtonSearch
from ddenn.optimisers.auto.separable import SeparableSearch
from ddenn.optimisers.auto.shade import SteadyStateSHADE
from ddenn.optimisers.auto.tuning import MANY_VARIABLES
from ddenn.optimisers.comparison import Formulation
from ddenn.streams import Draws


class Traits(NamedTuple):
    """The facts about a problem by which its parts are chosen."""

    variables: int  # those that are not fixed
    reals: int
    unbounded: bool  # whether any variable has no bounds
    objectives: int
    constrained: bool
    noisy: bool
    fit: bool
    plain: bool  # one objective, with no constraints, residuals or noise

    @classmethod
    def of(cls, run: Run) -> "Traits":
        formulation = run.formulation
        has_goals = formulation.objectives > 1 or formulation.residuals or len(formulation.equalities) > 0
        return cls(
            variables=run.box.size,
            reals=int(np.count_nonzero(~run.box.integer)),
            unbounded=run.box.any_unbounded,
            objectives=formulation.objectives,
            constrained=len(formulation.equalities) > 0,
            noisy=formulation.noisy,
            fit=formulation.residuals,
            plain=not has_goals and not formulation.noisy,
        )

    @property
    def plain_in_box(self) -> bool:
        """Whether the problem is plain, and every variable has bounds."""
        return self.plain and not self.unbounded

    @property
    def needs_trust_region(self) -> bool:
        """Whether local searches must take account of constraints, residuals or further objectives."""
        return not self.plain and (self.fit or not self.noisy) and 0 < self.reals <= MANY_VARIABLES

    @property
    def needs_large_scale_es(self) -> bool:
        """Whether there are too many real variables for quasi-Newton steps, and one objective with no constraints."""
        return self.reals > MANY_VARIABLES and self.objectives == 1 and not self.constrained

    @property
    def needs_hill_climber(self) -> bool:
        """Whether there are many integers, and one objective without noise."""
        return self.variables - self.reals > MANY_VARIABLES and self.objectives == 1 and not self.noisy


class Entry(NamedTuple):
    """A row of the table of parts."""

    make: Callable[[Run], Part | Sequence[Part]]
    suits: Callable[[Traits], bool]


# The parts in `goals` are imported when they are made. They need SciPy's solvers, which take long to import.


def _trust_region_searches(run: Run) -> list[Part]:
    from ddenn.optimisers.auto.goals import restarts

    return restarts.descent_parts(run)


def _front_searches(run: Run) -> list[Part]:
    from ddenn.optimisers.auto.goals import front, front_searches, surrogate

    model = surrogate.Surrogate(run)
    archive = front.Archive(run, model)
    parts: list[Part] = [front.Population(run, model), archive]
    if Traits.of(run).needs_trust_region:
        parts += front_searches.local_searches(run, archive)
    return parts


# The order matters: the parts draw from one generator, and of two that are equally due the earlier is asked.
PARTS = (
    Entry(SteadyStateSHADE, lambda problem: problem.objectives == 1),
    Entry(CMAES, lambda problem: problem.objectives == 1 and problem.variables <= 100_000),
    Entry(LocalCMAES, lambda problem: problem.plain and problem.variables <= 100_000),
    Entry(SeparableSearch, lambda problem: problem.plain_in_box and problem.variables <= 1000),
    Entry(QuasiNewtonSearch, lambda problem: problem.plain and 0 < problem.reals <= MANY_VARIABLES),
    Entry(QuadraticSurrogate, lambda problem: problem.plain_in_box and problem.reals < problem.variables <= 20),
    Entry(LargeScaleES, lambda problem: problem.needs_large_scale_es),
    Entry(ParallelHillClimber, lambda problem: problem.needs_hill_climber),
    Entry(_trust_region_searches, lambda problem: problem.objectives == 1 and problem.needs_trust_region),
    Entry(_front_searches, lambda problem: problem.objectives > 1),
)


def suitable_parts(run: Run) -> list[Part]:
    """Makes the parts of the table that suit the run's problem."""
    traits = Traits.of(run)
    parts: list[Part] = []
    for entry in PARTS:
        if entry.suits(traits):
            made = entry.make(run)
            parts += [made] if isinstance(made, Part) else made
    return parts


def auto_search(
    formulation: Formulation,
    draws: Draws,
    parallel: int,
    asynchronous: bool,
    make_parts: Callable[[Run], Iterable[Part]] = suitable_parts,
) -> Portfolio:
    """Makes one run of the default search, for `parallel` evaluations at a time.

    An asynchronous run is driven by `ask_one` and `tell_one`, and any other by `ask` and `tell`.
    """
    run = Run(formulation, draws, parallel, asynchronous)
    if formulation.noisy and not asynchronous:
        race.reserve_places(run)

    if formulation.known and run.box.size:
        from ddenn.optimisers.auto.goals.known import FeasibleBox

        run.box = FeasibleBox(formulation, run.rng)

    parts = list(make_parts(run)) if run.box.size else [_OnlyPoint(run)]
    return race.NoisyPortfolio(run, parts) if formulation.noisy else Portfolio(run, parts)


class _OnlyPoint(Part):
    """Gives the one point of a problem whose variables are all fixed."""

    def ask(self, limit: int) -> np.ndarray:
        return np.zeros((1, 0))
