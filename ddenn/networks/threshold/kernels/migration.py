"""Migration inside the kernel, along the routes of any topology. `optimisers/de/migration.py` states its rules."""

from typing import NamedTuple

import numpy as np

from ddenn.kernels.compile import inline
from ddenn.kernels.philox import draw, word_buffer
from ddenn.kernels.vectors import at, put
from ddenn.networks.threshold.kernels.breeding import DEConstants, Islands, copy_weights, note_score
from ddenn.networks.threshold.kernels.epochs import COST, MOMENT, NOTED, POSTED, SENDER, WRONG, Epoch, Migrants, sends
from ddenn.networks.threshold.kernels.routes import Routes
from ddenn.streams import COINS, VICTIM

_NOTICE = -1  # in place of WRONG, it says that the run has stopped, at the generation that stands in place of COST


class Arrivals(NamedTuple):
    """Room for one migration of one run."""

    counts: np.ndarray  # for each hosted island; all are 0 between migrations
    rows: np.ndarray  # for each hosted island, where in the inbox its migrants are, the best first
    spared: np.ndarray  # the members of one island that may not be replaced, in rising order
    words: np.ndarray


def arrivals_for(hosted: int, islands: int, population: int) -> Arrivals:
    counts, rows = np.zeros(hosted, np.int64), np.zeros((hosted, population), np.int64)
    return Arrivals(counts, rows, np.zeros(population, np.int64), word_buffer(max(2 * islands, population)))


@inline
def _post(islands: Islands, slot: int, island: int, migrants: Migrants, migrant: int) -> None:
    hosted, population, width = islands.members.shape[1:]
    best = (slot * hosted + island) * population + at(islands.best, slot * hosted + island)
    copy_weights(islands.members, best * width, migrants.weights, migrant * migrants.weights.shape[1], width)
    migrants.reals[migrant, COST], migrants.reals[migrant, WRONG] = at(islands.cost, best), at(islands.wrong, best)


@inline
def receive(islands: Islands, routes: Routes, epoch: Epoch, received: int) -> None:
    """Files the first `received` rows of the inbox, and posts those that have further to go."""
    inbox, outbox = epoch.inbox, epoch.outbox
    length = inbox.weights.shape[1]
    for row in range(epoch.counters[NOTED], received):
        moment, sender = np.int64(inbox.reals[row, MOMENT]), np.int64(inbox.reals[row, SENDER])
        if inbox.reals[row, WRONG] == _NOTICE:
            slot = at(epoch.slots, moment // epoch.length)
            put(islands.stopped, slot, min(at(islands.stopped, slot), np.int32(inbox.reals[row, COST])))
        if at(routes.place, sender) >= 0:
            put(epoch.rows, moment * len(routes.awaited) + at(routes.place, sender), row)
        if routes.passing[sender]:
            copy_weights(inbox.weights, row * length, outbox.weights, epoch.counters[POSTED] * length, length)
            epoch.counters[POSTED] += 1
    epoch.counters[NOTED] = received


@inline
def send(islands: Islands, routes: Routes, epoch: Epoch, k: int) -> None:
    """Posts the migrants that run k owes the next rank.

    Once stopped, it posts a notice for each that is still to come, so that the next rank neither waits nor goes on.
    """
    slot, taken = at(epoch.slots, k), at(epoch.steps, k)
    has_stopped = at(islands.stopped, slot) <= at(epoch.done, k) + taken
    owed = epoch.length if has_stopped else min(taken + 1, epoch.length)
    for step in range(at(epoch.sent, k), owed):
        for place in range(len(routes.leaving)):
            sender = at(routes.leaving, place)
            if sends(epoch, k, sender, step):
                posted = epoch.counters[POSTED]
                _post(islands, slot, sender - routes.first, epoch.outbox, posted)
                epoch.outbox.reals[posted, MOMENT] = k * epoch.length + step
                epoch.outbox.reals[posted, SENDER] = sender
                if has_stopped:
                    epoch.outbox.reals[posted, WRONG] = _NOTICE
                    epoch.outbox.reals[posted, COST] = at(islands.stopped, slot)
                epoch.counters[POSTED] = posted + 1
        put(epoch.sent, k, step + 1)


@inline
def _admit(arrivals: Arrivals, inbox: Migrants, island: int, row: int) -> None:
    """Puts a migrant in an island's queue, behind all that are no worse. The queue has no room for the worst."""
    population, place = arrivals.rows.shape[1], at(arrivals.counts, island)
    put(arrivals.counts, island, min(place + 1, population - 1))
    queue = island * population
    while place and inbox.reals[at(arrivals.rows, queue + place - 1), COST] > inbox.reals[row, COST]:
        put(arrivals.rows, queue + place, at(arrivals.rows, queue + place - 1))
        place -= 1
    put(arrivals.rows, queue + place, row)


@inline
def _settle(islands: Islands, arrivals: Arrivals, inbox: Migrants, home: int, island: int) -> None:
    """Lets each migrant in an island's queue replace a random member, but not the best, nor an earlier migrant."""
    population, width = islands.members.shape[2:]
    put(arrivals.spared, 0, at(islands.best, home))
    for migrant in range(at(arrivals.counts, island)):
        # The draw is a place among the members that are not spared, and a spared one that is higher makes way.
        place = (np.int64(at(arrivals.words, migrant)) * (population - 1 - migrant)) >> 32
        lower = migrant + 1
        while lower and at(arrivals.spared, lower - 1) >= place + lower:
            put(arrivals.spared, lower, at(arrivals.spared, lower - 1))
            lower -= 1
        victim, row = place + lower, at(arrivals.rows, island * population + migrant)
        put(arrivals.spared, lower, victim)

        source, target = row * inbox.weights.shape[1], (home * population + victim) * width
        copy_weights(inbox.weights, source, islands.members, target, width)
        note_score(islands, home, victim, inbox.reals[row, COST], np.int64(inbox.reals[row, WRONG]))
    put(arrivals.counts, island, 0)


@inline
def migrate(constants: DEConstants, islands: Islands, routes: Routes, arrivals: Arrivals, epoch: Epoch, k: int) -> bool:
    """Does the migration before the next step of run k. If a migrant has yet to come, it does nothing, and says so."""
    slot, step, inbox, hosted = at(epoch.slots, k), at(epoch.steps, k), epoch.inbox, len(arrivals.counts)
    filed = (k * epoch.length + step) * len(routes.awaited)
    for place in range(len(routes.awaited)):
        if sends(epoch, k, at(routes.awaited, place), step) and at(epoch.rows, filed + place) < 0:
            return False

    run, generation = at(islands.runs, slot), at(epoch.done, k) + step
    everyone, alternatives, fan_out = routes.receivers.shape
    if alternatives > 1:  # each island has a word for its coin, and after all of those, one for its choice
        draw(arrivals.words, 2 * everyone, constants.key, run, generation, np.int64(COINS))

    # All migrants leave before any arrives.
    for place in range(len(routes.senders)):
        sender = at(routes.senders, place)
        if not sends(epoch, k, sender, step):
            continue
        if at(routes.place, sender) >= 0:
            row = np.int64(at(epoch.rows, filed + at(routes.place, sender)))
        else:
            row = len(inbox.reals) - hosted + sender - routes.first
            _post(islands, slot, sender - routes.first, inbox, row)

        choice = sender * alternatives + ((np.int64(at(arrivals.words, everyone + sender)) * alternatives) >> 32)
        for link in range(choice * fan_out, (choice + 1) * fan_out):
            island = at(routes.receivers, link) - routes.first
            if 0 <= island < hosted:
                _admit(arrivals, inbox, island, row)

    for island in range(hosted):
        count = at(arrivals.counts, island)
        if count:
            draw(arrivals.words, count, constants.key, run, generation, VICTIM + constants.stream + island)
            _settle(islands, arrivals, inbox, slot * hosted + island, island)
    return True
