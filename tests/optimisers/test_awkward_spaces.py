"""Plain DE and CPSO on fixed, tiny, huge and whole variables, for long enough that their populations collapse."""

import numpy as np
import pytest

from ddenn import CooperativePSO, CPSOSettings, DDESettings, DifferentialEvolution, InputError, Space
from ddenn.user_code import UserFunction

pytestmark = pytest.mark.filterwarnings("error")
RANGES = [(0.1, 0.1), (0.7, 0.7), (0, 1e-300), (1, 1 + 1e-15), (-1e100, 1e100), (-3, 7), (-2, 2), (-3, -0.0), (4, 4)]
SHADE = {"islands": 1, "strategy": "current-to-pbest", "adaptation": "shade", "archive": 2, "rotation": 0.5}
SEARCHES = {
    "shade": (DifferentialEvolution, DDESettings(**SHADE, boundary="midpoint", restart=True)),
    "reflect": (DifferentialEvolution, DDESettings(islands=2, population=10, rotation=1, boundary="reflect")),
    "wrap": (DifferentialEvolution, DDESettings(islands=2, population=10, rotation=1)),
    "swarm": (CooperativePSO, CPSOSettings(subswarms=1, rotated_share=0.9, at_bound="clip", renew_after=15)),
    "subswarms": (CooperativePSO, CPSOSettings(subswarms=3, rotated_share=0.5, grouping="random")),
}


@pytest.mark.parametrize("size", [3, 12, 40])
@pytest.mark.parametrize("name", SEARCHES)
def test_every_point_is_allowed_and_the_best_is_true(name, size):
    kinds = np.random.default_rng(size).permutation(np.arange(size) % len(RANGES))
    low, high = np.array(RANGES)[kinds].T
    space = Space(low, high, kinds >= 6)

    def f(x):
        return (((x - low) / np.maximum(high - low, 1e-300) - 0.6) ** 2).sum(axis=-1)

    make, settings = SEARCHES[name]
    search = make(space, settings)
    for _ in range(200):
        points = search.ask()
        assert np.array_equal(points, space.nearest(points))
        assert not np.signbit(points[:, space.integer][points[:, space.integer] == 0]).any()
        search.tell(f(points))
    assert search.error == f(search.best)
    assert np.isfinite(search.observe()["diversity"])


def by_name(candidate, population, *, rng):
    return population[candidate] + rng.random(2)


def by_place(candidate, population, generator):
    return by_name(candidate, population, rng=generator)


def test_a_strategy_takes_its_generator_by_name_or_by_place():
    trials = []
    for strategy in (by_name, by_place):
        search = DifferentialEvolution(Space.uniform(2, -9, 9), DDESettings(strategy=UserFunction.of(strategy)))
        search.tell(search.ask().sum(axis=1))
        trials.append(search.ask())
        assert (trials[-1] != search.members.reshape(-1, 2)).all()
    assert np.array_equal(*trials)


def second_trials(strategy, **settings):
    """Gives the first members and the trial vectors of the next generation, where the error is the sum."""
    settings = DDESettings(strategy=UserFunction.of(strategy), islands=1, **settings)
    search = DifferentialEvolution(Space.uniform(4, -99, 99), settings)
    members = search.ask()
    search.tell(members.sum(axis=1))
    return members, search.ask()


def test_a_strategy_gets_the_keywords_that_it_names():
    def report(candidate, population, generator, generation, errors, *, F, CR=None):
        assert errors.tolist() == population.sum(axis=1).tolist()
        assert isinstance(generator, np.random.Generator)
        return [errors[candidate] / 4, F, CR, generation]

    members, trials = second_trials(report, mutation=0.3, crossover=0.2)
    assert trials.tolist() == [[member.sum() / 4, 0.3, 0.2, 1] for member in members]


def test_a_strategy_keeps_its_own_defaults_and_needs_no_generator():
    _, trials = second_trials(lambda candidate, population, F=0.8: [F] * 4, mutation=0.3)
    assert (trials == 0.8).all()


def test_a_strategy_that_names_an_unknown_keyword_is_told_the_known_ones():
    with pytest.raises(InputError, match=r"takes \(i, population, rng, fitness\).* rng, errors, F, CR, generation"):
        second_trials(lambda i, population, rng, fitness: population[i])
