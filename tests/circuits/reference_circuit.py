"""The annealing of one circuit in plain numpy. The kernels minimise the same error by the same kinds of change.

They differ in how they propose a factor: they try a few features on a sample of the rows, and this tries all on all.
"""

import numpy as np

from ddenn.circuits.kernels.state import BINS, FACTORS, NONE, Genome


class PlainAnnealer:
    def __init__(self, table, objective):
        self.table, self.objective, self.y = table, objective, table.y[: objective.rows]
        self.units = [feature * BINS + low for feature, bins in enumerate(table.bins) for low in range(1, bins)]

    def holds(self, factor):
        feature, low = divmod(factor // 2, BINS)
        bins = self.table.terms[self.table.feature_terms[feature], : len(self.y)].sum(axis=0)
        return (bins == low if self.table.categorical[feature] else bins >= low) != factor % 2

    def scores(self, genome):
        """Of each row and class. In a list, the class that is named has 1."""
        voting, classes = self.objective.voting, np.eye(len(genome.start))
        scores = np.tile(genome.start if voting else classes[genome.start.argmax()], (len(self.y), 1))
        for rule in np.setdiff1d(genome.rule_of, NONE)[::-1]:
            products = genome.factors[genome.rule_of == rule]
            fires = np.any([np.all([self.holds(f) for f in own[own != NONE]], axis=0) for own in products], axis=0)
            named = classes[genome.label[rule]]
            scores[fires] = scores[fires] + genome.vote[rule] * named if voting else named
        return scores

    def loss(self, genome):
        objective, scores, y = self.objective, self.scores(genome), self.y
        own = scores[np.arange(len(y)), y]
        if not objective.voting:
            return (1 - own) @ objective.class_weights[y]
        leads = scores - own[:, None] + 0.5 * np.sign(y[:, None] - np.arange(scores.shape[1]))  # a tie's half vote
        rivals = (objective.sharpness**leads).sum(axis=1) - 1
        return (1 - (1 + objective.margin * rivals) ** -0.5) @ objective.class_weights[y]

    def price(self, genome):
        rules, factors = genome.rule_of[genome.rule_of != NONE], genome.factors[genome.factors != NONE]
        prices = self.objective.factor_price, self.objective.product_price, self.objective.rule_price
        units = self.table.unit_prices[np.unique(factors // 2)].sum(dtype=float)
        return units + np.dot(prices, [len(factors), len(rules), len(set(rules))])

    def error(self, genome):
        """With a steady penalty. The search raises it above `least_penalty` as the price nears its limit."""
        return self.loss(genome) + self.objective.least_penalty * self.price(genome)

    def redrawn(self, genome, product, place):
        """With the best factor, or none, at one place of a product."""
        factors = [NONE, *(2 * unit + negated for unit in self.units for negated in (0, 1))]
        return min((changed(genome, product, place, factor) for factor in factors), key=self.error)

    def visit(self, genome, rng):
        """Revises a product, or starts one in any rule. The circuit keeps it if it is worth its price, give or take."""
        genome, product = Genome(*map(np.copy, genome)), rng.integers(len(genome.rule_of))
        if genome.rule_of[product] == NONE:
            rule = rng.integers(len(genome.label))
            if rule not in genome.rule_of:
                genome.label[rule] = rng.choice(self.y)
            genome.rule_of[product], genome.factors[product, 0] = rule, 2 * rng.choice(self.units) + rng.integers(2)
        for place in [*rng.choice(FACTORS, 2, replace=False), 0]:
            if genome.rule_of[product] != NONE:
                genome = self._accepted(genome, self.redrawn(genome, product, place), rng)
        return self._accepted(genome, changed(genome, product, slice(None), NONE), rng)

    def _accepted(self, old, new, rng):
        return new if self.error(new) < self.error(old) + self.objective.temperature * rng.logistic() else old


def changed(genome, product, place, factor):
    """A product that loses its last factor is dropped."""
    genome = Genome(*map(np.copy, genome))
    genome.factors[product, place] = factor
    if (genome.factors[product] == NONE).all():
        genome.rule_of[product] = NONE
    return genome
