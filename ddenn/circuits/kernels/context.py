"""Keeps the context in step with the genome, and says what a product gains on each row.

A list's loss on a row is 1 if it is wrong. That of votes is 1 - sqrt(p), where p is the probability that a softmax of
the scores gives to the row's class. Both are multiplied by the weight of that class.
"""

import math
from typing import Any

import numpy as np

from ddenn.circuits.kernels.lanes import gather, root
from ddenn.circuits.kernels.row_sets import clear, copy, first_rows, lowest_bit, narrow, remove, unite
from ddenn.circuits.kernels.state import FACTORS, IN, LANES, NONE, Context, Genome, Objective, Table
from ddenn.kernels.compile import inline, kernel, routine
from ddenn.kernels.vectors import at, convert, fill, load, put, store, where


@inline
def words_of(objective: Objective) -> int:
    return (objective.rows + 63) >> 6


@routine
def default_class(genome: Genome) -> int:
    best = 0
    for label in range(len(genome.start)):
        if genome.start[label] > genome.start[best]:
            best = label
    return best


@inline
def factor_price(table: Table, objective: Objective, context: Context, factor: int) -> float:
    """Gives what adding this factor costs. A unit that is in use already is free."""
    if factor == NONE:
        return 0.0
    return objective.factor_price + (0.0 if context.uses[factor >> 1] else table.unit_prices[factor >> 1])


@inline
def buy(table: Table, objective: Objective, context: Context, factor: int) -> None:
    if factor != NONE:
        context.price[0] += factor_price(table, objective, context, factor)
        context.uses[factor >> 1] += 1


@inline
def sell(table: Table, objective: Objective, context: Context, factor: int) -> None:
    if factor != NONE:
        context.uses[factor >> 1] -= 1
        context.price[0] -= factor_price(table, objective, context, factor)


@routine
def enrol(table: Table, genome: Genome, objective: Objective, context: Context, product: int, change: int) -> None:
    """Counts a product into the price and its rule's members, or out of them. `change` is IN or OUT."""
    rule = genome.rule_of[product]
    was_used = context.members[rule] > 0
    context.members[rule] += change
    is_used = context.members[rule] > 0
    context.price[0] += change * (objective.product_price + objective.rule_price * (was_used != is_used))

    for factor in genome.factors[product]:
        if change > 0:
            buy(table, objective, context, factor)
        else:
            sell(table, objective, context, factor)


@inline
def loss(objective: Objective, own: float, rivals: float) -> float:
    return 1 - math.sqrt(own / (own + objective.margin * rivals))


@inline
def _losses(objective: Objective, own: Any, rivals: Any) -> Any:
    """Does what `loss` does, for vectors of odds."""
    return 1 - root(own / (own + objective.margin * rivals))


@inline
def scale_odds(table: Table, context: Context, label: int, row: int, factor: float) -> None:
    if at(table.y, row) == label:
        put(context.own_odds, row, at(context.own_odds, row) * factor)
    else:
        place = label * len(table.y) + row
        old = at(context.odds, place)
        put(context.odds, place, old * factor)
        put(context.rival_odds, row, max(at(context.rival_odds, row) + old * (factor - 1), old * factor))


@routine
def set_rule_rows(
    table: Table, genome: Genome, objective: Objective, context: Context, rule: int, rows: np.ndarray
) -> None:
    """Notes the rows for which a rule now holds, and updates the odds of those whose vote changes."""
    old = context.rule_rows[rule]
    if objective.voting:
        label = genome.label[rule]
        up = objective.sharpness ** genome.vote[rule]
        down = 1 / up
        for word in range(words_of(objective)):
            changed = old[word] ^ rows[word]
            while changed:
                bit = lowest_bit(changed)
                changed &= changed - 1
                scale_odds(table, context, label, (word << 6) + bit, up if rows[word] >> bit & 1 else down)

    copy(rows, old)


@routine
def find_product_rows(table: Table, genome: Genome, objective: Objective, context: Context, product: int) -> None:
    rows = context.product_rows[product]
    first_rows(objective.rows, rows)
    for place in range(FACTORS):
        if genome.factors[product, place] != NONE:
            narrow(table, genome.factors[product, place], rows, rows)


@kernel
def rebuild(table: Table, genome: Genome, objective: Objective, context: Context) -> None:
    """Fills a new context."""
    tie = math.sqrt(objective.sharpness)  # the earlier class wins a tie, which is worth half a vote
    clear(context.rival_odds)
    for label in range(len(genome.start) if objective.voting else 0):
        odds = objective.sharpness ** genome.start[label]
        for row in range(objective.rows):
            if label == table.y[row]:
                context.own_odds[row], context.odds[label, row] = odds, 0
            else:
                context.odds[label, row] = odds * tie if label < table.y[row] else odds / tie
                context.rival_odds[row] += context.odds[label, row]

    for product, rule in enumerate(genome.rule_of):
        if rule != NONE:
            context.products[0] += 1
            if not context.members[rule]:
                clear(context.rule_rows[rule])
            enrol(table, genome, objective, context, product, IN)
            find_product_rows(table, genome, objective, context, product)
            copy(context.rule_rows[rule], context.sets[0])
            unite(context.product_rows[product], context.sets[0])
            set_rule_rows(table, genome, objective, context, np.int32(rule), context.sets[0])


@kernel
def tally(table: Table, genome: Genome, voting: bool, scores: np.ndarray, sets: np.ndarray) -> None:
    """Fills `scores`, zeros for each row and class, so that the first top score is that of the class that is named."""
    holds, product_holds = sets[0], sets[1]
    for row in range(len(scores)):
        copy(genome.start, scores[row])

    for rule in range(len(genome.label)):
        clear(holds)
        for product in range(len(genome.rule_of)):
            if at(genome.rule_of, product) == rule:
                first_rows(len(scores), product_holds)
                for place in range(FACTORS):
                    narrow(table, genome.factors[product, place], product_holds, product_holds)
                unite(product_holds, holds)

        label = genome.label[rule]
        rank = len(genome.label) + 1 - rule  # in a list, an earlier rule outranks the later ones
        for word in range(len(holds)):
            bits = holds[word]
            while bits:
                row = (word << 6) + lowest_bit(bits)
                bits &= bits - 1
                scores[row, label] = scores[row, label] + genome.vote[rule] if voting else max(scores[row, label], rank)


@routine
def right_after(table: Table, genome: Genome, context: Context, rule: int, right: np.ndarray) -> None:
    """Writes to `right` the rows that a list would get right with only the rules after this one."""
    copy(table.of_class[default_class(genome)], right)
    for later in range(len(genome.label) - 1, rule, -1):
        if context.members[later]:
            holds, wanted = context.rule_rows[later], table.of_class[genome.label[later]]
            for word in range(len(right)):
                put(right, word, at(right, word) & ~at(holds, word) | at(holds, word) & at(wanted, word))


@routine
def focus(table: Table, genome: Genome, objective: Objective, context: Context, product: int) -> None:
    """Finds the rows that are at stake while this product changes and all the others stay."""
    rule = genome.rule_of[product]
    siblings, at_stake = context.siblings, context.at_stake

    clear(siblings)
    for other in range(context.products[0] if context.members[rule] > 1 else 0):
        if at(genome.rule_of, other) == rule and other != product:
            unite(context.product_rows[other], siblings)

    first_rows(objective.rows, at_stake)
    remove(siblings, at_stake)

    if not objective.voting:  # a row is at stake only if no earlier rule takes it, and this one changes its result
        right, wanted = context.sets[0], table.of_class[genome.label[rule]]
        right_after(table, genome, context, np.int64(rule), right)
        for word in range(len(right)):
            put(at_stake, word, at(at_stake, word) & (at(right, word) ^ at(wanted, word)))
        for earlier in range(rule):
            if context.members[earlier]:
                remove(context.rule_rows[earlier], at_stake)


@routine
def list_gains(
    table: Table,
    genome: Genome,
    objective: Objective,
    context: Context,
    rule: int,
    rows: np.ndarray,
    first: int,
    most: int,
) -> tuple[int, float]:
    """Lists `rows`, which are at stake, each with the loss that is saved if the rule holds for it.

    It begins at the word `first`, and stops once it has `most` rows. Gives their number, and the share of words read.
    """
    listed, gains = context.listed, context.gains
    label = genome.label[rule]
    words = words_of(objective)

    count = 0
    read = 0
    while read < words and count < most:
        word = first + read - words * (first + read >= words)
        bits = at(rows, word)
        read += 1
        while bits:
            put(listed, count, (word << 6) + lowest_bit(bits))
            bits &= bits - 1
            count += 1

    if not objective.voting:
        for place in range(count):
            y = at(table.y, at(listed, place))
            put(gains, place, at(objective.class_weights, y) * (2 * (y == label) - 1))
        return count, read / words

    holds, odds = context.rule_rows[rule], context.odds[label]
    up = objective.sharpness ** genome.vote[rule]
    ups = fill(up, np.float64, LANES)
    store(listed, count, fill(0, np.uint32, LANES))

    for place in range(0, count, LANES):
        some = load(listed, place, LANES)
        y = gather(table.y, some)
        own, rivals = gather(context.own_odds, some), gather(context.rival_odds, some)
        held = gather(holds, some >> 6) >> convert(some & 63, np.int64) & 1 != 0

        # These are the odds if the rule's vote on the row were the opposite.
        change = where(held, 1 / up, ups)
        is_rival = y != label
        own_then = where(is_rival, own, own * change)
        rivals_then = where(is_rival, rivals + gather(odds, some) * (change - 1), rivals)

        saved = _losses(objective, own, rivals) - _losses(objective, own_then, rivals_then)
        store(gains, place, gather(objective.class_weights, y) * where(held, saved * -1, saved))
    return count, read / words


@routine
def total_gain(
    table: Table, genome: Genome, objective: Objective, context: Context, rule: int, rows: np.ndarray
) -> float:
    """Sums the loss that is saved if the rule holds for `rows`."""
    count, _ = list_gains(table, genome, objective, context, rule, rows, np.int64(0), objective.rows)
    total = 0.0
    for place in range(count):
        total += at(context.gains, place)
    return total
