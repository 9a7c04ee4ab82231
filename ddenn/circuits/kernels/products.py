"""Anneals a circuit by visits to its products: a visit changes, moves, starts or drops one."""

import numpy as np

from ddenn.circuits.kernels.chance import below, logistic, uniform
from ddenn.circuits.kernels.context import (
    default_class,
    enrol,
    find_product_rows,
    focus,
    loss,
    right_after,
    scale_odds,
    set_rule_rows,
    total_gain,
)
from ddenn.circuits.kernels.factors import factor_count, holds_for, penalty_at, redraw, some_used_unit
from ddenn.circuits.kernels.row_sets import clear, copy, unite
from ddenn.circuits.kernels.state import BINS, FACTORS, IN, LONGEST_VISIT, NONE, OUT, Context, Genome, Objective, Table
from ddenn.kernels.compile import inline, kernel, routine
from ddenn.kernels.vectors import at, put

_JOINING = 0.7  # the chance that a new product joins a rule that exists
_AGAINST = 0.2  # the chance that it votes against a class
_LENIENCE = 0.3  # how much the rows that it spoils count at first, since later factors may shut them out
_REUSING = 0.7  # the chance that its first unit is one that is in use
_SEEDS = 4  # for each team, the tries to start a product for a class of this one

# A visit's kind is the first of these that a uniform number is below. All other visits revise a product in its place.
_SHIFTS = 0.005
_MIGRATIONS = 0.05
_STARTS = 0.25
_MOVES = 0.35


@routine
def _empty(factors: np.ndarray) -> None:
    for place in range(FACTORS):
        factors[place] = NONE


@routine
def _appraise(
    table: Table, genome: Genome, objective: Objective, context: Context, product: int
) -> tuple[float, float]:
    """Gives the loss that the product in focus saves, and the part of the price that would go with it."""
    find_product_rows(table, genome, objective, context, product)
    rows = context.sets[0]
    for word in range(len(rows)):
        put(rows, word, at(context.at_stake, word) & context.product_rows[product, word])
    gain = total_gain(table, genome, objective, context, genome.rule_of[product], rows)

    price = context.price[0]
    enrol(table, genome, objective, context, product, OUT)
    own_price = price - context.price[0]
    enrol(table, genome, objective, context, product, IN)
    return gain, own_price


@routine
def _worth(table: Table, genome: Genome, objective: Objective, context: Context, product: int) -> float:
    """Gives the loss that the product in focus saves, less the penalty for its size."""
    gain, price = _appraise(table, genome, objective, context, product)
    penalty = penalty_at(objective, context.price[0] - price / 2)
    return gain - penalty * price if context.price[0] <= objective.most_price else -np.inf


@routine
def _settle(table: Table, genome: Genome, objective: Objective, context: Context, product: int, keep: bool) -> None:
    """Ends the visit to the product in focus. If that is dropped, the last product takes its number."""
    rows = context.siblings
    if keep:
        unite(context.product_rows[product], rows)
    set_rule_rows(table, genome, objective, context, genome.rule_of[product], rows)

    if not keep:
        last = context.products[0] - 1
        enrol(table, genome, objective, context, product, OUT)
        copy(genome.factors[last], genome.factors[product])
        copy(context.product_rows[last], context.product_rows[product])
        genome.rule_of[product] = genome.rule_of[last]
        _empty(genome.factors[last])
        genome.rule_of[last] = NONE
        context.products[0] = last


@routine
def _add(table: Table, genome: Genome, objective: Objective, context: Context, rule: int) -> int:
    """Puts a new product with the spare factors in focus. It has no effect on the others until `_settle` keeps it."""
    product = context.products[0]
    context.products[0] += 1
    genome.rule_of[product] = rule
    copy(context.spare_factors, genome.factors[product])
    if not context.members[rule]:
        clear(context.rule_rows[rule])
    enrol(table, genome, objective, context, product, IN)
    focus(table, genome, objective, context, product)
    return product


@routine
def _some_rule(genome: Genome, context: Context, label: np.int32, vote: np.int32) -> int:
    """Draws one of the rules with this label and vote, or an unused one that is given them."""
    rules = len(genome.label)
    choice = NONE
    if uniform(context.random) < _JOINING:
        seen = 0  # for reservoir sampling
        for rule in range(rules):
            if context.members[rule] and genome.label[rule] == label and genome.vote[rule] == vote:
                seen += 1
                if below(context.random, seen) == 0:
                    choice = rule

    while choice == NONE:
        unused = below(context.random, rules)
        if not context.members[unused]:
            choice = unused

    genome.label[choice] = label
    genome.vote[choice] = vote
    return choice


@routine
def _poor_row(table: Table, genome: Genome, objective: Objective, context: Context) -> int:
    """Draws one of a few random rows, with a chance in proportion to its loss."""
    right = context.sets[0]
    if not objective.voting:
        right_after(table, genome, context, NONE, right)

    choice = 0
    total = 0.0
    for _ in range(64):
        row = below(context.random, objective.rows)
        if objective.voting:
            weight = loss(objective, context.own_odds[row], context.rival_odds[row])
        else:
            weight = 1.0 - (right[row >> 6] >> (row & 63) & 1)
        weight = weight * objective.class_weights[table.y[row]] + 1e-9
        total += weight
        if uniform(context.random) * total < weight:
            choice = row
    return choice


@routine
def _seed(table: Table, genome: Genome, objective: Objective, context: Context, row: int) -> int:
    """Puts a factor that holds for `row` in the spare factors. Gives a rule for its class, or against its rival."""
    label, vote = table.y[row], 1
    if objective.voting and len(genome.start) > 2 and uniform(context.random) < _AGAINST:
        for rival in range(len(genome.start)):
            if rival != table.y[row] and (vote > 0 or context.odds[rival, row] > context.odds[label, row]):
                label, vote = rival, -1

    if context.products[0] and uniform(context.random) < _REUSING:
        unit = some_used_unit(genome, context)
    else:
        feature = table.offered[below(context.random, table.singles)]
        unit = feature * BINS + 1 + below(context.random, table.bins[feature] - 1)

    _empty(context.spare_factors)
    context.spare_factors[0] = 2 * unit + (not holds_for(table, unit, row))
    return _some_rule(genome, context, np.int32(label), np.int32(vote))


@inline
def _shift_score(table: Table, genome: Genome, objective: Objective, context: Context, label: int, step: int) -> None:
    """Adds `step` to a class's score on every row, if that saves enough loss."""
    factor = objective.sharpness**step
    gain = 0.0
    for row in range(objective.rows):
        own, rivals = context.own_odds[row], context.rival_odds[row]
        if table.y[row] == label:
            after = loss(objective, own * factor, rivals)
        else:
            after = loss(objective, own, rivals + context.odds[label, row] * (factor - 1))
        gain += (loss(objective, own, rivals) - after) * objective.class_weights[table.y[row]]

    if gain > 2 * penalty_at(objective, context.price[0]):
        genome.start[label] += step
        for row in range(objective.rows):
            scale_odds(table, context, label, row, factor)


@inline
def _change_default(table: Table, genome: Genome, objective: Objective, context: Context, label: int) -> None:
    """Makes a class the default of a list, if that saves loss."""
    taken = context.sets[0]
    clear(taken)
    for product in range(context.products[0]):
        unite(context.product_rows[product], taken)

    default = default_class(genome)
    gain = 0.0
    for row in range(objective.rows):
        if not taken[row >> 6] >> (row & 63) & 1:
            gain += objective.class_weights[table.y[row]] * (int(table.y[row] == label) - int(table.y[row] == default))

    if gain > 0:
        genome.start[default] = 0
        genome.start[label] = 1


@routine
def _shift_start(table: Table, genome: Genome, objective: Objective, context: Context) -> None:
    """Tries one vote more or less for a class on every row, or in a list another default class."""
    label = below(context.random, len(genome.start))
    step = 2 * below(context.random, 2) - 1
    if label % objective.teams != objective.team:
        return

    if objective.voting:
        _shift_score(table, genome, objective, context, label, step)
    else:
        _change_default(table, genome, objective, context, label)


@kernel
def anneal(
    table: Table, genome: Genome, objective: Objective, context: Context, migrants: np.ndarray, most: int
) -> int:
    """Makes visits at one temperature, and gives the number of evaluations, which is at most `most`.

    A row of `migrants` has the label, the vote and the factors of another island's product.
    """
    spare, random = context.spare_factors, context.random
    done = 0
    while done + LONGEST_VISIT <= most:
        kind = uniform(random)
        has_room = context.products[0] < len(genome.rule_of)
        product = below(random, context.products[0])
        rule = NONE  # that a product with the spare factors is to join
        home = NONE  # the rule that a moving product came from
        row = NONE  # that a new product grows around
        least = 0.0  # the worth that the product must have to be kept

        if kind < _SHIFTS:
            _shift_start(table, genome, objective, context)
            done += 1
            continue

        if kind < _MIGRATIONS and has_room and len(migrants):
            migrant = migrants[below(random, len(migrants))]
            for place in range(FACTORS):
                spare[place] = migrant[2 + place]
            rule = _some_rule(genome, context, migrant[0], migrant[1])
            steps = 2
        elif (kind < _STARTS and has_room) or not context.products[0]:
            for _ in range(_SEEDS * objective.teams):
                row = _poor_row(table, genome, objective, context)
                rule = _seed(table, genome, objective, context, row)
                if genome.label[rule] % objective.teams == objective.team:
                    break
            else:
                done += 1
                continue
            steps = LONGEST_VISIT
        else:
            focus(table, genome, objective, context, product)
            steps = 3
            if kind < _MOVES:  # to another rule of its class, which in a list may stand at another place
                home = np.int64(genome.rule_of[product])
                least = max(0.0, _worth(table, genome, objective, context, product))
                copy(genome.factors[product], spare)
                _settle(table, genome, objective, context, product, np.False_)
                rule = _some_rule(genome, context, genome.label[home], genome.vote[home])
                steps = 1

        if rule != NONE:
            product = _add(table, genome, objective, context, rule)

        for step in range(steps):
            # A new product gains three factors round its row. Then its first, which was a guess, is drawn again.
            is_growing = row != NONE and step < 4
            count = factor_count(genome, product)
            place = count * (step < 3) if is_growing else below(random, min(FACTORS, count + 1))
            lenience = _LENIENCE ** (1 - step / 2) if is_growing and step < 2 else 1.0
            redraw(table, genome, objective, context, product, place, row if is_growing else NONE, lenience)
        done += steps

        keep = _worth(table, genome, objective, context, product) + objective.temperature * logistic(random) > least
        _settle(table, genome, objective, context, product, keep)
        if home != NONE and not keep:
            product = _add(table, genome, objective, context, home)
            _settle(table, genome, objective, context, product, _worth(table, genome, objective, context, product) > 0)

    return done


@kernel
def drop_cheapest(table: Table, genome: Genome, objective: Objective, context: Context, gains: np.ndarray) -> None:
    """Writes to `gains` the loss that each product saves, and drops the one that saves least for its price."""
    least, choice = np.inf, 0
    for product in range(context.products[0]):
        focus(table, genome, objective, context, product)
        gain, price = _appraise(table, genome, objective, context, product)
        gains[product] = gain
        if gain / price < least:
            least, choice = gain / price, product

    focus(table, genome, objective, context, choice)
    _settle(table, genome, objective, context, choice, np.False_)
