"""The way of every migrant, as one rank sees it.

Whatever the topology, a rank sends only to the next rank. A migrant is passed on from rank to rank, as far as the last
that hosts one of its possible receivers.
"""

from typing import NamedTuple

import numpy as np

from ddenn.portions import portion


class Routes(NamedTuple):
    """Islands have the numbers that they have in the whole run."""

    receivers: np.ndarray  # the topology, by sender, alternative and receiver
    first: int  # of the hosted islands
    senders: np.ndarray  # the islands, hosted or not, that may send to a hosted one, in rising order
    awaited: np.ndarray  # those of them that other ranks host
    place: np.ndarray  # for each island, where it is among `awaited`, or -1
    leaving: np.ndarray  # the hosted islands whose migrants go to the next rank
    passing: np.ndarray  # for each island, whether its migrants come from the rank before and go on to the next


class Links(NamedTuple):
    """The islands whose migrants come from the rank before, and those whose migrants go to the next."""

    incoming: np.ndarray
    outgoing: np.ndarray


def routes_for(receivers: np.ndarray, rank: int, ranks: int) -> tuple[Routes, Links]:
    """For one of the `ranks` among which the islands are dealt."""
    shares = [portion(len(receivers), other, ranks) for other in range(ranks)]
    hosts = np.repeat(np.arange(ranks), [share.stop - share.start for share in shares])

    # A hop takes a migrant from one rank to the next.
    hops_needed, sends_here = np.zeros(len(hosts), np.int64), np.zeros(len(hosts), bool)
    for island, own in enumerate(receivers):
        hops_needed[island] = ((hosts[own] - hosts[island]) % ranks).max(initial=0)
        sends_here[island] = (hosts[own] == rank).any()
    hops_so_far = (rank - hosts) % ranks

    is_hosted = hosts == rank
    comes, goes = ~is_hosted & (hops_so_far <= hops_needed), hops_so_far < hops_needed
    awaited = np.flatnonzero(sends_here & ~is_hosted)
    place = np.full(len(hosts), -1)
    place[awaited] = np.arange(len(awaited))

    senders, leaving = np.flatnonzero(sends_here), np.flatnonzero(goes & is_hosted)
    routes = Routes(receivers, shares[rank].start, senders, awaited, place, leaving, comes & goes)
    return routes, Links(np.flatnonzero(comes), np.flatnonzero(goes))
