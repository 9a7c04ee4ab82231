"""The annealing kernels against a plain statement of the loss and the price, from the circuit's own scores."""

from dataclasses import replace

import numpy as np
import pytest
from samples.circuits import PORTS, random_circuit, random_rows

from ddenn.circuits.kernels.context import FACTOR_PRICE, PRODUCT_PRICE, tally
from ddenn.circuits.kernels.products import anneal, drop_cheapest
from ddenn.circuits.kernels.state import BINS, NONE, Genome
from ddenn.circuits.network import NO_WEIGHTS, unit_outputs
from ddenn.circuits.ports import Port
from ddenn.circuits.search.goal import Goal
from ddenn.circuits.search.islands import NO_MIGRANTS, Annealer
from ddenn.circuits.search.units import Catalogue
from ddenn.circuits.settings import CircuitSettings

ROWS, FITTED, CLASSES = 333, 270, 3
X = random_rows(ROWS, seed=2)
Y = np.where(X[:, 0] % 5 == 0, X[:, 5], random_circuit(True, CLASSES, 20).predict(NO_WEIGHTS, X)).astype(int)


class Case:
    """An island after some annealing, with its context as the kernels have kept it."""

    def __init__(self, form, seed, evaluations=1500):
        self.catalogue = Catalogue(PORTS, X, Y, CLASSES, FITTED, pairs=True)
        settings = CircuitSettings(seed=seed, max_luts=100, form=form)
        self.annealer = annealer = Annealer(settings, self.catalogue, Goal(np.array([1.0, 3, 0.5])), ROWS, FITTED)
        island, self.table = annealer.first(settings.parts - 1), annealer.table
        self.genome, self.aim = island.genome, annealer.aim(annealer.plans[-1], island, FITTED, 0.5)
        self.context = annealer.context(self.genome, self.aim, 0, 1, 0)
        self.anneal(self.aim, evaluations)

    def anneal(self, aim, evaluations):
        return anneal(self.table, self.genome, aim, self.context, NO_MIGRANTS, evaluations)

    def scores(self, genome):
        return self.catalogue.circuit(genome, self.aim.voting).scores(NO_WEIGHTS, X)

    def loss(self, genome):
        scores, y = self.scores(genome)[:FITTED], Y[:FITTED]
        own = scores[np.arange(FITTED), y]
        if not self.aim.voting:
            return (1 - own) @ self.aim.class_weights[y]
        leads = scores - own[:, None] + 0.5 * np.sign(y[:, None] - np.arange(CLASSES))
        rivals = (self.aim.sharpness**leads).sum(axis=1) - 1
        return (1 - (1 + self.aim.margin * rivals) ** -0.5) @ self.aim.class_weights[y]

    def price(self, genome):
        rules, factors = genome.rule_of[genome.rule_of != NONE], genome.factors[genome.factors != NONE]
        units = self.table.unit_prices[np.unique(factors >> 1)].sum(dtype=float)
        return units + FACTOR_PRICE * len(factors) + PRODUCT_PRICE * len(rules) + self.aim.rule_price * len(set(rules))

    def without(self, product):
        genome = Genome(*(array.copy() for array in self.genome))
        genome.rule_of[product] = genome.factors[product] = NONE
        return genome


cases = pytest.mark.parametrize(("form", "seed"), [(form, seed) for form in ("list", "votes") for seed in range(3)])


def test_every_unit_on_offer_means_the_same_to_the_kernels_and_to_the_circuit():
    catalogue, holds = Catalogue(PORTS, X, Y, CLASSES, FITTED, pairs=True), unit_outputs(PORTS, X)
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
    kept, fresh = case.context, case.annealer.context(case.genome, case.aim, 0, 1, 0)
    used = kept.members > 0
    assert kept.products[0] == fresh.products[0] > 3
    assert kept.price[0] == pytest.approx(case.price(case.genome))
    assert np.array_equal(kept.uses, fresh.uses)
    assert np.array_equal(kept.members, fresh.members)
    assert np.array_equal(kept.rule_rows[used], fresh.rule_rows[used])
    if form == "votes":
        p = kept.own_odds[:FITTED] / (kept.own_odds[:FITTED] + case.aim.margin * kept.rival_odds[:FITTED])
        assert (1 - np.sqrt(p)) @ case.aim.class_weights[Y[:FITTED]] == pytest.approx(case.loss(case.genome))


@cases
def test_tally_names_the_classes_that_the_circuit_does(form, seed):
    case, scores = Case(form, seed), np.zeros((ROWS, CLASSES), np.int32)
    tally(case.table, case.genome, case.aim.voting, scores, case.context.sets)
    assert np.array_equal(scores.argmax(axis=1), case.scores(case.genome).argmax(axis=1))


@cases
def test_the_product_that_is_dropped_saves_least_for_its_price(form, seed):
    case = Case(form, seed)
    for _ in range(3):
        loss, price = case.loss(case.genome), case.price(case.genome)

        def rate(genome, loss=loss, price=price):
            return (case.loss(genome) - loss) / (price - case.price(genome))

        least = min(rate(case.without(product)) for product in range(case.context.products[0]))
        drop_cheapest(case.table, case.genome, case.aim, case.context)
        assert rate(case.genome) == pytest.approx(least, abs=1e-6)


@cases
def test_without_heat_no_visit_raises_the_error_or_passes_the_wall(form, seed):
    case = Case(form, seed, evaluations=200)
    aim = case.aim._replace(temperature=0.0, charge=0.0, least_charge=0.05, wall=case.price(case.genome) + 3)
    errors = []
    for _ in range(100):
        errors.append(case.loss(case.genome) + 0.05 * case.price(case.genome))
        assert 0 < case.anneal(aim, 8) <= 8
        assert case.price(case.genome) <= aim.wall + 1e-6
    assert np.diff(errors).max() < 1e-6
    assert errors[-1] < errors[0]


def test_an_island_takes_up_a_migrant_that_it_would_hardly_find():
    bits = np.random.default_rng(0).integers(0, 2, (4000, 400))
    y, ports = bits[:, :6].all(axis=1).astype(int), tuple(Port(str(column), 1) for column in range(400))
    catalogue = Catalogue(ports, bits.astype(float), y, 2, 4000, pairs=False)
    annealer = Annealer(CircuitSettings(max_luts=6, form="list", effort=0.1), catalogue, Goal(np.ones(2)), 4000, 4000)
    migrant = np.array([[1, 1, *(2 * (column * BINS + 1) for column in range(6))]], np.int32)
    empty = replace(annealer.first(0), charge=1.0)
    alone, helped = (annealer.iterate(0, 1, 0, empty, own) for own in (NO_MIGRANTS, migrant))
    assert alone.accuracy < helped.accuracy == 1
