"""The route of every migrant, as one rank sees it.

Whatever the topology, a rank sends only to the next rank. A migrant is passed on from rank to rank, as far as the last
that hosts one of its possible receivers.
"""

from typing import NamedTuple

import numpy as np

from ddenn.portions import portion


class Routes(NamedTuple):
    """The islands whose migrants one rank receives, sends and forwards. Islands are numbered across the whole run."""

    receivers: np.ndarray  # the topology, by sender, alternative and receiver
    first: int  # the first hosted island
    senders: np.ndarray  # the islands, hosted or not, that may send to a hosted one, in rising order
    awaited: np.ndarray  # those of them that other ranks host
    awaited_index: np.ndarray  # for each island, its index in `awaited`, or -1
    leaving: np.ndarray  # the hosted islands whose migrants go to the next rank
    passing: np.ndarray  # for each island, whether its migrants come from the rank before and go on to the next


class Links(NamedTuple):
    """The islands whose migrants come from the rank before, and those whose migrants go to the next."""

    incoming: np.ndarray
    outgoing: np.ndarray


def routes_for(receivers: np.ndarray, rank: int, ranks: int) -> tuple[Routes, Links]:
    """Finds the routes and links of one of the `ranks` that share a run's islands."""
    islands = len(receivers)
    shares = [portion(islands, other, ranks) for other in range(ranks)]
    hosts = np.repeat(np.arange(ranks), [share.stop - share.start for share in shares])
    is_hosted = hosts == rank

    # A hop takes a migrant from one rank to the next.
    hops_needed = np.zeros(islands, np.int64)
    sends_here = np.zeros(islands, bool)
    for island, destinations in enumerate(receivers):
        hops_needed[island] = ((hosts[destinations] - hosts[island]) % ranks).max(initial=0)
        sends_here[island] = (hosts[destinations] == rank).any()

    hops_so_far = (rank - hosts) % ranks
    is_incoming = ~is_hosted & (hops_so_far <= hops_needed)
    is_outgoing = hops_so_far < hops_needed

    awaited = np.flatnonzero(sends_here & ~is_hosted)
    awaited_index = np.full(islands, -1)
    awaited_index[awaited] = np.arange(len(awaited))

    routes = Routes(
        receivers=receivers,
        first=shares[rank].start,
        senders=np.flatnonzero(sends_here),
        awaited=awaited,
        awaited_index=awaited_index,
        leaving=np.flatnonzero(is_outgoing & is_hosted),
        passing=is_incoming & is_outgoing,
    )
    return routes, Links(np.flatnonzero(is_incoming), np.flatnonzero(is_outgoing))
