"""What the kernels work on.

A *feature* gives each row a bin below BINS, as the sum of two *terms*. A unit is a feature and a bin: it holds where
the row's bin is at least that one, or for categories where it is that one. Its number is feature * BINS + bin, and a
factor's is twice its unit's, plus 1 if it is negated.
"""

from typing import Any, NamedTuple

import numpy as np

BINS = 64
FACTORS = 6  # of a product, at most
LANES = 4  # listed rows that are worked on at once
LONGEST_VISIT = 6  # evaluations
STIFFNESS = 8  # how steeply the penalty for a LUT rises with the price
LEAST_SCALE = 10  # LUTs that are added to the limit there, or the penalty of a small circuit would be too steep
# A plain constant would have numba compile a routine again for each value that it is called with.
NONE: Any = np.int64(-1)
IN, OUT = np.int64(1), np.int64(-1)


class Table(NamedTuple):
    """The training rows and the units on offer. Rows are padded to whole words."""

    terms: np.ndarray  # uint8, for each term and row; term 0 is all zeros
    y: np.ndarray
    of_class: np.ndarray  # the set of each class's rows
    feature_terms: np.ndarray  # two for each feature; the features of one column come first
    feature_columns: np.ndarray  # likewise
    bins: np.ndarray  # how many each feature has
    categorical: np.ndarray
    unit_prices: np.ndarray  # in LUTs
    offered: np.ndarray  # the features that new factors may have, in order
    singles: int  # how many of those read one column
    by_column: np.ndarray  # the offered features that read each column, those of that column alone first
    column_starts: np.ndarray  # where each column's stretch of `by_column` starts, and where its pairs do


class Genome(NamedTuple):
    """A circuit in arrays. The products in use come first. A list's rules are in order, with unused ones among them."""

    factors: np.ndarray  # of each product; those in use come first, and then NONE
    rule_of: np.ndarray  # for each product, or NONE
    label: np.ndarray  # of each rule
    vote: np.ndarray  # of each rule
    start: np.ndarray  # of each class


class Objective(NamedTuple):
    """The error that is to be made small is the loss, summed over rows, plus a penalty for each LUT of the price."""

    voting: bool
    rows: int  # the first rows of the table, which are the ones that count
    class_weights: np.ndarray
    sharpness: float  # a vote multiplies a class's odds by this
    margin: float  # the odds by which a row's class must lead for its probability to be a half
    limit: float  # of the price
    penalty: float  # at the limit; it rises steeply above it
    least_penalty: float
    most_price: float  # no change may take the price past this
    temperature: float
    factor_price: float  # in LUTs, as are the next two
    product_price: float
    rule_price: float
    teams: int = 1  # class k belongs to team k % teams
    team: int = 0  # the one whose votes may change


class Context(NamedTuple):
    """What follows from a genome, and room to work in."""

    product_rows: np.ndarray  # the set of rows for which each product holds
    rule_rows: np.ndarray
    members: np.ndarray  # how many products each rule has
    uses: np.ndarray  # how many factors have each unit
    odds: np.ndarray  # for each class and row: sharpness ** score
    own_odds: np.ndarray  # for each row: those of its class
    rival_odds: np.ndarray  # and the sum of the others'
    products: np.ndarray  # one number: how many are in use
    price: np.ndarray  # one number
    random: np.ndarray  # one number: the generator's state
    siblings: np.ndarray  # the rows for which another product of the visited one's rule holds
    at_stake: np.ndarray  # the rows whose loss depends on the visited product
    sets: np.ndarray  # three spare sets
    listed: np.ndarray  # rows
    gains: np.ndarray  # of the listed rows
    shares: np.ndarray  # the same, in whole quanta
    places: np.ndarray  # of the listed rows in the histogram
    histogram: np.ndarray
    spare_factors: np.ndarray


def empty_genome(products: int, classes: int) -> Genome:
    """Makes a genome with no product. It has more rules than products, so that a list has room at most places."""
    rules = 2 * products
    return Genome(
        np.full((products, FACTORS), NONE, np.int32),
        np.full(products, NONE, np.int32),
        np.zeros(rules, np.int32),
        np.ones(rules, np.int32),
        np.zeros(classes, np.int32),
    )


def context_for(table: Table, genome: Genome, seed: int = 0) -> Context:
    """Allocates a context, which `context.rebuild` fills. Pages that are never touched cost no memory."""
    classes, words = table.of_class.shape
    rows = len(table.y)
    return Context(
        product_rows=np.empty((len(genome.rule_of), words), np.int64),
        rule_rows=np.empty((len(genome.label), words), np.int64),
        members=np.zeros(len(genome.label), np.int32),
        uses=np.zeros(len(table.unit_prices), np.int16),
        odds=np.empty((classes, rows)),
        own_odds=np.empty(rows),
        rival_odds=np.empty(rows),
        products=np.zeros(1, np.int64),
        price=np.zeros(1),
        random=np.array([seed], np.uint64),
        siblings=np.zeros(words, np.int64),
        at_stake=np.zeros(words, np.int64),
        sets=np.zeros((3, words), np.int64),
        listed=np.empty(rows + LANES, np.uint32),
        gains=np.empty(rows + LANES),
        shares=np.empty(rows + LANES, np.int32),
        places=np.empty(rows + LANES, np.uint8),
        histogram=np.zeros((4, BINS), np.int32),
        spare_factors=np.zeros(FACTORS, np.int32),
    )
