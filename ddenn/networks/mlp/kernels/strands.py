"""How ranks share the rows on which probes are scored, so that the sums have the same bits on any number of them.

A strand is every sixteenth row of a batch. Its gains are summed on one rank, in the order of its rows. That rank sends
the host of each subswarm only those subtotals, which are far fewer than the rows. More than 16 ranks form teams, and
each team scores all rows for the subswarms that its ranks host.
"""

import math
from typing import NamedTuple

import numpy as np

from ddenn.kernels.vectors import aligned
from ddenn.portions import portion

STRANDS = 16


class Subtotals(NamedTuple):
    """Gains, summed by strand. Row r of `values` is first for rank r, and after the ranks have traded, from it."""

    values: np.ndarray  # (ranks, units of a rank, strands of a rank, pairs)
    first_unit: int  # the range of units that this rank scores
    stop_unit: int
    of_unit: np.ndarray  # before the trade, a gain's offset in `values` is that of its unit plus that of its row
    of_row: np.ndarray
    of_strand: np.ndarray  # after the trade, each strand's offset for the first hosted unit


def _team_of(rank: int, ranks: int) -> range:
    """Gives the ranks that share the strands with this one."""
    count = max(1, ranks // STRANDS)
    teams = (range(ranks)[portion(ranks, team, count)] for team in range(count))
    return next(team for team in teams if rank in team)


def _strands_of(rank: int, team: range) -> range:
    """Gives the strands that a rank scores for its team."""
    return range(STRANDS)[portion(STRANDS, rank - team.start, len(team))]


def rows_of(rank: int, ranks: int, rows: int) -> np.ndarray:
    """Gives the places in a batch of the rows that a rank scores."""
    strands = _strands_of(rank, _team_of(rank, ranks))
    return np.flatnonzero(np.isin(np.arange(rows) % STRANDS, strands))


def subtotals_for(rank: int, ranks: int, units: int, rows: int, lanes: int) -> Subtotals:
    """Makes room for a rank that scores at most so many `rows`, with so many `lanes` of pairs."""
    team = _team_of(rank, ranks)
    most_strands = math.ceil(STRANDS / min(ranks, STRANDS))
    values = aligned((ranks, math.ceil(units / ranks), most_strands, lanes), np.float32)
    offsets = np.arange(0, values.size, lanes).reshape(values.shape[:3])

    hosted = [range(units)[portion(units, host, ranks)] for host in range(ranks)]
    return Subtotals(
        values=values,
        first_unit=hosted[team[0]].start,
        stop_unit=hosted[team[-1]].stop,
        of_unit=np.concatenate([offsets[host, : len(own), 0] for host, own in enumerate(hosted)]),
        of_row=np.resize(offsets[0, 0, : len(_strands_of(rank, team))], rows),
        of_strand=np.concatenate([offsets[member, 0, : len(_strands_of(member, team))] for member in team]),
    )
