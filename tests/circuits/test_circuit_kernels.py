"""The annealing kernels against the plain statement of the search in reference_circuit.py."""

from dataclasses import replace

import numpy as np
import pytest
from reference_circuit import PlainAnnealer, changed
from samples.circuits import PORTS, random_circuit, random_rows

from ddenn.circuits.kernels.context import tally
from ddenn.circuits.kernels.products import anneal, drop_cheapest
from ddenn.circuits.kernels.state import BINS, NONE, Genome
from ddenn.circuits.network import NO_WEIGHTS, unit_outputs
from ddenn.circuits.ports import Port
from ddenn.circuits.search.annealing import NO_MIGRANTS, Annealer
from ddenn.circuits.search.goal import Goal
from ddenn.circuits.search.islands import Task
from ddenn.circuits.search.plan import plan_islands
from ddenn.circuits.search.teams import joined, keep_team
from ddenn.circuits.search.units import Catalogue
from ddenn.circuits.settings import CircuitSettings
from ddenn.data.rows import Rows

ROWS, FITTED, CLASSES = 333, 270, 3
X = random_rows(ROWS, seed=2)
Y = np.where(X[:, 0] % 5 == 0, X[:, 5], random_circuit(True, CLASSES, 20).predict(NO_WEIGHTS, X)).astype(int)


def annealer_for(ports, rows, weights, fitted, settings):
    task = Task(settings, plan_islands(settings, len(rows.y), len(weights)), Goal(np.array(weights)), rows.y, fitted)
    return Annealer(task, Catalogue(ports, rows, len(weights), fitted, settings))


class Case:
    """An island after some annealing, with its context as the kernels have kept it."""

    def __init__(self, form, seed, evaluations=1500):
        settings = CircuitSettings(seed=seed, max_luts=100, form=form)
        self.annealer = annealer = annealer_for(PORTS, Rows(X, Y), [1.0, 3, 0.5], FITTED, settings)
        self.catalogue = annealer.catalogue
        island, self.table = annealer.first(settings.parts - 1), annealer.table
        self.genome, self.objective = island.genome, annealer.objective(annealer.plans[-1], island, FITTED, 0.5)
        self.context = annealer.context(self.genome, self.objective, 0, 1, 0)
        self.plain = PlainAnnealer(self.table, self.objective)
        self.anneal(self.objective, evaluations)

    def anneal(self, objective, evaluations):
        return anneal(self.table, self.genome, objective, self.context, NO_MIGRANTS, evaluations)


cases = pytest.mark.parametrize(("form", "seed"), [(form, seed) for form in ("list", "votes") for seed in range(3)])


def test_every_unit_on_offer_means_the_same_to_the_kernels_and_to_the_circuit():
    catalogue, holds = Catalogue(PORTS, Rows(X, Y), CLASSES, FITTED, CircuitSettings()), unit_outputs(PORTS, X)
    table, kinds = catalogue.table, set()
    for feature, terms in enumerate(table.feature_terms):
        bins = table.terms[terms].sum(axis=0)[:ROWS]
        assert bins.max() < table.bins[feature] <= BINS
        for low in range(1, table.bins[feature]):
            unit = catalogue.unit(feature * BINS + low)
            kinds.add(type(unit).__name__)
            assert np.array_equal(holds(unit), bins == low if table.categorical[feature] else bins >= low), unit
    assert kinds == {"AtLeast", "Equals", "Missing", "PairAtLeast"}


@cases
def test_the_context_stays_in_step_with_the_circuit(form, seed):
    case = Case(form, seed)
    kept, fresh = case.context, case.annealer.context(case.genome, case.objective, 0, 1, 0)
    used = kept.members > 0
    assert kept.products[0] == fresh.products[0] > 3
    assert kept.price[0] == pytest.approx(case.plain.price(case.genome))
    assert np.array_equal(kept.uses, fresh.uses)
    assert np.array_equal(kept.members, fresh.members)
    assert np.array_equal(kept.rule_rows[used], fresh.rule_rows[used])
    if form == "votes":
        p = kept.own_odds[:FITTED] / (kept.own_odds[:FITTED] + case.objective.margin * kept.rival_odds[:FITTED])
        assert (1 - np.sqrt(p)) @ case.objective.class_weights[Y[:FITTED]] == pytest.approx(
            case.plain.loss(case.genome)
        )


@cases
def test_tally_names_the_classes_that_the_circuit_does(form, seed):
    case, scores = Case(form, seed), np.zeros((ROWS, CLASSES), np.int32)
    tally(case.table, case.genome, case.objective.voting, scores, case.context.sets)
    expected = case.catalogue.circuit(case.genome, case.objective.voting).scores(NO_WEIGHTS, X)
    assert np.array_equal(scores.argmax(axis=1), expected.argmax(axis=1))
    assert np.array_equal(case.plain.scores(case.genome).argmax(axis=1), expected.argmax(axis=1)[:FITTED])


@cases
def test_the_product_that_is_dropped_saves_least_for_its_price(form, seed):
    case = Case(form, seed)
    for _ in range(3):
        loss, price = case.plain.loss(case.genome), case.plain.price(case.genome)

        def rate(genome, loss=loss, price=price):
            return (case.plain.loss(genome) - loss) / (price - case.plain.price(genome))

        without = [changed(case.genome, product, slice(None), NONE) for product in range(case.context.products[0])]
        least, gains = min(map(rate, without)), np.zeros(len(without))
        drop_cheapest(case.table, case.genome, case.objective, case.context, gains)
        assert gains == pytest.approx([case.plain.loss(genome) - loss for genome in without], abs=1e-6)
        assert rate(case.genome) == pytest.approx(least, abs=1e-6)


@cases
def test_without_heat_no_visit_raises_the_error_or_passes_the_most_price(form, seed):
    case = Case(form, seed, evaluations=200)
    objective = case.objective._replace(
        temperature=0.0, penalty=0.0, least_penalty=0.05, most_price=case.plain.price(case.genome) + 3
    )
    errors = []
    for _ in range(100):
        errors.append(case.plain.loss(case.genome) + 0.05 * case.plain.price(case.genome))
        assert 0 < case.anneal(objective, 8) <= 8
        assert case.plain.price(case.genome) <= objective.most_price + 1e-6
    assert np.diff(errors).max() < 1e-6
    assert errors[-1] < errors[0]


@pytest.mark.parametrize("form", ["list", "votes"])
def test_the_kernels_end_where_the_plain_search_can_improve_nothing_and_do_as_well_as_it(form):
    rng = np.random.default_rng(1)
    x = rng.integers(0, 4, (200, 3))
    y = ((x[:, 0] > 1) & (x[:, 1] > 0) | (x[:, 2] > 2)) ^ (rng.random(200) < 0.1)
    settings = CircuitSettings(max_luts=6, form=form, pairs=False)
    annealer = annealer_for((Port("", 2),) * 3, Rows(x.astype(float), y.astype(int)), [1.0, 1.0], 200, settings)
    island, table = annealer.first(0), annealer.table
    steady = annealer.objective(annealer.plans[0], island, 200, 0)._replace(penalty=0.0, least_penalty=1.0)
    ours, theirs = island.genome, annealer.first(0).genome
    context = annealer.context(ours, steady, 0, 1, 0)
    for temperature in (1.0, 0.3, 0.0):
        plain = PlainAnnealer(table, steady._replace(temperature=temperature))
        anneal(table, ours, plain.objective, context, NO_MIGRANTS, 3000)
        for _ in range(12):
            theirs = plain.visit(theirs, rng)
    assert plain.error(ours) <= plain.error(theirs) + 1e-6 < 0.6 * plain.error(annealer.first(0).genome)
    for product, place in np.ndindex(context.products[0], 4):
        assert plain.error(plain.redrawn(ours, product, place)) == pytest.approx(plain.error(ours))


def test_an_island_takes_up_a_migrant_that_it_would_hardly_find():
    bits = np.random.default_rng(0).integers(0, 2, (4000, 400))
    y, ports = bits[:, :6].all(axis=1).astype(int), tuple(Port(str(column), 1) for column in range(400))
    settings = CircuitSettings(max_luts=6, form="list", effort=0.1, pairs=False)
    annealer = annealer_for(ports, Rows(bits.astype(float), y), [1.0, 1.0], 4000, settings)
    migrant = np.array([[1, 1, *(2 * (column * BINS + 1) for column in range(6))]], np.int32)
    empty = replace(annealer.first(0), penalty=1.0)
    alone, helped = (annealer.iterate(0, 1, 0, empty, own) for own in (NO_MIGRANTS, migrant))
    assert alone.accuracy < helped.accuracy == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_team_lowers_the_whole_circuits_error_by_its_own_classes_votes_alone(seed):
    case, teams, genomes = Case("votes", seed, evaluations=300), 2, []
    before, price = case.plain.scores(case.genome), case.plain.price(case.genome)
    steady = case.objective._replace(temperature=0.0, penalty=0.0, least_penalty=0.05, teams=teams)
    idle = [Genome(*map(np.copy, case.genome)) for _ in range(teams)]
    for team, genome in enumerate(idle):
        keep_team(genome, case.annealer.context(genome, steady, 0, 1, 0), team, teams)
    assert np.array_equal(case.plain.scores(joined(idle)), before)
    for team in range(teams):
        genomes.append(genome := Genome(*map(np.copy, case.genome)))
        context = case.annealer.context(genome, steady, 0, 1, 0)
        keep_team(genome, context, team, teams)
        anneal(case.table, genome, steady._replace(team=team), context, NO_MIGRANTS, 100)
        assert set(genome.label[genome.rule_of[genome.rule_of != NONE]] % teams) == {team}
        whole = joined([*idle[:team], genome, *idle[team + 1 :]])
        p = context.own_odds[:FITTED] / (context.own_odds[:FITTED] + steady.margin * context.rival_odds[:FITTED])
        assert (1 - np.sqrt(p)) @ steady.class_weights[Y[:FITTED]] == pytest.approx(case.plain.loss(whole))
        assert context.price[0] - price / teams == pytest.approx(case.plain.price(whole) - price)
        assert case.plain.loss(whole) + 0.05 * case.plain.price(whole) < case.plain.loss(case.genome) + 0.05 * price
    own = np.arange(CLASSES) % teams
    expected = np.where(own == 0, *map(case.plain.scores, genomes))
    assert np.array_equal(case.plain.scores(joined(genomes)), expected)
