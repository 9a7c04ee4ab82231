"""One evaluation: draws one factor of a product anew, with the rest of the circuit held fixed."""

import math

import numpy as np

from ddenn.circuits.kernels.chance import below, logistic, uniform
from ddenn.circuits.kernels.context import buy, factor_price, list_gains, sell, total_gain, words_of
from ddenn.circuits.kernels.row_sets import copy, narrow
from ddenn.circuits.kernels.state import BINS, FACTORS, LEAST_SCALE, NONE, STIFFNESS, Context, Genome, Objective, Table
from ddenn.kernels.compile import inline, routine
from ddenn.kernels.vectors import at, put

# A proposal reads a window of rows, keeps a sample of them by the size of their gains, and tries some features on that.
_WINDOW = np.int64(768)
_SAMPLE = 100
_FEATURES = 24

_NOISE_REACH = 5  # in temperatures; a feature that is further behind the best draws no noise
_COUNTLESS = 1e9  # more quanta than any sample has

# A feature is of the first of these kinds that a uniform number is below, and else of any kind.
_SINGLE = 0.35
_IN_USE = 0.6
_NEAR = 0.8


@inline
def penalty_at(objective: Objective, price: float) -> float:
    """Gives what one LUT costs at this price, in units of loss."""
    return max(
        objective.least_penalty,
        objective.penalty * math.exp(STIFFNESS * (price - objective.limit) / (objective.limit + LEAST_SCALE)),
    )


@inline
def bin_of(table: Table, feature: int, row: int) -> int:
    return table.terms[table.feature_terms[feature, 0], row] + table.terms[table.feature_terms[feature, 1], row]


@inline
def holds_for(table: Table, unit: int, row: int) -> bool:
    feature, low = divmod(unit, BINS)
    return bin_of(table, feature, row) == low if table.categorical[feature] else bin_of(table, feature, row) >= low


@inline
def factor_count(genome: Genome, product: int) -> int:
    count = 0
    while count < FACTORS and genome.factors[product, count] != NONE:
        count += 1
    return count


@routine
def some_used_unit(genome: Genome, context: Context) -> int:
    product = below(context.random, context.products[0])
    return genome.factors[product, below(context.random, factor_count(genome, product))] >> 1


@inline
def _some_feature(table: Table, genome: Genome, context: Context, near: int) -> int:
    """Draws a feature: of one column, or in use, or with a column of the feature `near`, or any at all."""
    random = context.random
    kind = uniform(random)
    if kind < _SINGLE:
        return table.offered[below(random, table.singles)]
    if kind < _IN_USE:
        return some_used_unit(genome, context) // BINS
    if kind < _NEAR:
        column = table.feature_columns[near, below(random, 2)]
        first, pairs = table.column_starts[column]
        end = pairs if uniform(random) < 0.25 and pairs > first else table.column_starts[column + 1, 0]
        return table.by_column[first + below(random, end - first)]
    return table.offered[below(random, len(table.offered))]


@routine
def _thin(context: Context, count: int, lenience: float) -> tuple[int, float]:
    """Rounds the listed gains to whole quanta, and drops the rows that get none. Gives how many stay, and the quantum.

    Each row's remainder is carried on to the next of the same sign, so the sums stay right on average.
    """
    gains, listed = context.gains, context.listed
    total = 0.0
    for place in range(count):
        gain = at(gains, place)
        gain = max(gain, gain * lenience)
        put(gains, place, gain)
        total += abs(gain)

    quantum = total / (_SAMPLE if count > _SAMPLE else 16 * _SAMPLE) + 1e-300
    per_quantum = 1 / quantum

    # This is systematic sampling, with a running sum for each sign that starts at a random phase.
    gained = uniform(context.random)
    lost = -uniform(context.random)
    kept = 0
    for place in range(count):
        quanta = at(gains, place) * per_quantum
        before = int(gained) + int(lost)
        gained += max(quanta, 0.0)
        lost += min(quanta, 0.0)
        share = int(gained) + int(lost) - before

        put(listed, kept, at(listed, place))
        put(context.shares, kept, share)
        kept += share != 0
    return kept, quantum


@inline
def _draw_sample(
    table: Table, genome: Genome, objective: Objective, context: Context, rule: int, rows: np.ndarray, lenience: float
) -> tuple[int, int, float]:
    """Lists a sample of `rows`. Gives its size, the sum of its quanta, and the loss that one quantum stands for."""
    first_word = below(context.random, words_of(objective))
    count, share_read = list_gains(table, genome, objective, context, rule, rows, first_word, _WINDOW)
    count, quantum = _thin(context, count, lenience)

    total = 0
    for place in range(count):
        total += at(context.shares, place)

    for padding in range(count, count + 3):  # the histogram takes four rows at a time
        context.listed[padding] = 0
        context.shares[padding] = 0
    return count, total, quantum / share_read


@inline
def _fill_histogram(table: Table, context: Context, feature: int, count: int) -> None:
    """Sums the shares by bin. Rows take turns among four histograms, so that an addition seldom waits for the last."""
    first, second = table.terms[table.feature_terms[feature, 0]], table.terms[table.feature_terms[feature, 1]]
    histogram, listed, shares = context.histogram, context.listed, context.shares
    for place in range(4 * BINS):
        put(histogram, place, 0)

    for start in range(0, count, 4):  # apart from the additions, so that the loads need not wait for them
        for turn in range(4):
            row = at(listed, start + turn)
            put(context.places, start + turn, turn * BINS + at(first, row) + at(second, row))

    for start in range(0, count, 4):
        for turn in range(4):
            place = at(context.places, start + turn)
            put(histogram, place, at(histogram, place) + at(shares, start + turn))

    for place in range(BINS):
        total = at(histogram, place) + at(histogram, BINS + place)
        put(histogram, place, total + at(histogram, 2 * BINS + place) + at(histogram, 3 * BINS + place))


@inline
def _best_of_feature(
    table: Table,
    objective: Objective,
    context: Context,
    feature: int,
    total: int,
    worth: float,
    penalty: float,
    old: int,
    row: int,
    least: float,
) -> tuple[float, int]:
    """Gives the value and number of a feature's best factor but `old`. With a `row`, it must hold for that row.

    Most factors could not reach the value `least` even if they were free, and are passed over quickly.
    """
    hopeless = int(min(max(least / worth, -_COUNTLESS), _COUNTLESS)) - 2
    categorical = table.categorical[feature]
    room = objective.most_price - context.price[0] - objective.factor_price
    own = bin_of(table, feature, row) if row != NONE else 0

    best, choice = -np.inf, NONE
    above = 0  # the quanta of the rows for which the unit holds
    for low in range(table.bins[feature] - 1, 0, -1):
        above = at(context.histogram, low) + (0 if categorical else above)
        if max(above, total - above) < hopeless:
            continue

        unit = feature * BINS + low
        price = at(table.unit_prices, unit) * (at(context.uses, unit) == 0)
        negated = 2 * above < total if row == NONE else (own != low if categorical else own < low)
        value = worth * (total - above if negated else above) - penalty * price
        if value > best and price <= room and 2 * unit + negated != old:
            best, choice = value, 2 * unit + negated

    return best - penalty * objective.factor_price, choice


@inline
def _gain_of_change(
    table: Table, genome: Genome, objective: Objective, context: Context, rule: int, old: np.int32, new: np.int32
) -> float:
    """Gives the loss that is saved on all rows by a new factor. The first spare set has those of the other factors."""
    rest, won, lost = context.sets[0], context.sets[1], context.sets[2]
    narrow(table, new, rest, won)
    narrow(table, old, rest, lost)
    for word in range(len(rest)):
        both = at(won, word) & at(lost, word)
        put(won, word, at(won, word) ^ both)
        put(lost, word, at(lost, word) ^ both)

    gain = total_gain(table, genome, objective, context, rule, won)
    return gain - total_gain(table, genome, objective, context, rule, lost)


@routine
def redraw(
    table: Table,
    genome: Genome,
    objective: Objective,
    context: Context,
    product: int,
    place: int,
    row: int,
    lenience: float,
) -> None:
    """Proposes the best factor of a few features on a sample of rows, and judges it against the old one on all rows.

    The factor at `place` may be NONE, before or after. While a new product grows, it must hold for its seed `row`,
    the rows that it spoils count only `lenience` times, and the proposal is taken without being judged.
    """
    factors = genome.factors[product]
    rule = genome.rule_of[product]
    old = factors[place]

    rest = context.sets[0]  # the rows at stake for which the other factors hold
    copy(context.at_stake, rest)
    for other in range(FACTORS):
        if other != place and factors[other] != NONE:
            narrow(table, factors[other], rest, rest)
    count, total, worth = _draw_sample(table, genome, objective, context, rule, rest, lenience)

    penalty = penalty_at(objective, context.price[0])
    sell(table, objective, context, old)
    near = factors[place if old != NONE else 0] // (2 * BINS)
    excluded = old if row == NONE else NONE
    may_be_empty = factors[1 if place == 0 else 0] != NONE and (old != NONE or row != NONE)

    # Adding Gumbel noise and taking the largest draws a feature from the Boltzmann distribution.
    best, new = (worth * total, NONE) if may_be_empty else (-np.inf, old)
    noise_reach = _NOISE_REACH * objective.temperature
    for attempt in range(_FEATURES):
        feature = near if attempt == 0 else _some_feature(table, genome, context, near)
        _fill_histogram(table, context, feature, count)
        least = best - noise_reach + penalty * objective.factor_price
        value, factor = _best_of_feature(
            table, objective, context, feature, total, worth, penalty, excluded, row, least
        )
        if value + noise_reach > best:
            value -= objective.temperature * math.log(-math.log(uniform(context.random)))
            if value > best:
                best, new = value, factor

    if row == NONE and new != old:
        gain = _gain_of_change(table, genome, objective, context, rule, old, np.int32(new))
        gain -= penalty * (factor_price(table, objective, context, new) - factor_price(table, objective, context, old))
        if gain + objective.temperature * logistic(context.random) < 0:
            new = old

    buy(table, objective, context, new)
    factors[place] = new
    if new == NONE:  # the factors in use come first
        for later in range(place, FACTORS - 1):
            factors[later] = factors[later + 1]
        factors[FACTORS - 1] = NONE
