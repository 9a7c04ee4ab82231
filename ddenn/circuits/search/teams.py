"""Parts a circuit of votes among *teams* of classes, so that several ranks can anneal it in one iteration.

Class k belongs to team k % teams. Each team changes only its own votes, and takes the others' to be as they were.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ddenn.circuits.kernels.state import NONE, Context, Genome, empty_genome


class TeamWork(NamedTuple):
    genome: Genome  # with only the team's products
    price: float  # the team's part of it
    evaluations: int


def keep_team(genome: Genome, context: Context, team: int, teams: int) -> None:
    """Takes the other teams' products out of reach. Their votes, rules and units stay in the context.

    The team is given an equal part of the price, so that all teams together answer a penalty as one circuit would.
    """
    own = np.flatnonzero((genome.rule_of != NONE) & (genome.label[genome.rule_of] % teams == team))
    for array in (genome.factors, genome.rule_of, context.product_rows):
        array[: len(own)] = array[own]
    genome.factors[len(own) :] = NONE
    genome.rule_of[len(own) :] = NONE

    context.products[0] = len(own)
    context.price[0] /= teams


def joined(genomes: Sequence[Genome]) -> Genome:
    """Joins the teams' genomes, in order. Products for which there is no room are left out."""
    whole = empty_genome(len(genomes[0].rule_of), len(genomes[0].start))
    products = rules = 0

    for team, genome in enumerate(genomes):
        count = min(int((genome.rule_of != NONE).sum()), len(whole.rule_of) - products)
        used, places = np.unique(genome.rule_of[:count], return_inverse=True)
        whole.factors[products : products + count] = genome.factors[:count]
        whole.rule_of[products : products + count] = rules + places
        whole.label[rules : rules + len(used)] = genome.label[used]
        whole.vote[rules : rules + len(used)] = genome.vote[used]
        whole.start[team :: len(genomes)] = genome.start[team :: len(genomes)]
        products += count
        rules += len(used)

    return whole
