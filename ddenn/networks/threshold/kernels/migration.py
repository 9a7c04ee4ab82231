"""Migration inside the kernel, along the routes of any topology. `optimisers/de/migration.py` states its rules."""

from typing import NamedTuple

import numpy as np

from ddenn.kernels.compile import inline
from ddenn.kernels.philox import draw, word_buffer
from ddenn.kernels.vectors import at, put
from ddenn.networks.threshold.kernels.breeding import DEConstants, Islands, copy_weights, record_score
from ddenn.networks.threshold.kernels.epochs import COST, FILED, MOMENT, POSTED, SENDER, WRONG, Epoch, Migrants, sends
from ddenn.networks.threshold.kernels.routes import Routes
from ddenn.streams import COINS, VICTIM

# A row with this value as its WRONG says that the run has stopped. Its COST is then the generation of the stop.
_STOP_NOTICE = -1


class Arrivals(NamedTuple):
    """Scratch space for one migration of one run. Each hosted island has a queue of the migrants that reach it."""

    counts: np.ndarray  # the length of each queue; all are 0 between migrations
    rows: np.ndarray  # each queue's migrants as rows of the inbox, the best first
    spared: np.ndarray  # the members of one island that may not be replaced, in rising order
    words: np.ndarray  # random 32-bit words


def arrivals_for(hosted: int, islands: int, population: int) -> Arrivals:
    return Arrivals(
        counts=np.zeros(hosted, np.int64),
        rows=np.zeros((hosted, population), np.int64),
        spared=np.zeros(population, np.int64),
        words=word_buffer(max(2 * islands, population)),
    )


@inline
def _post(islands: Islands, slot: int, island: int, migrants: Migrants, row: int) -> None:
    """Copies a hosted island's best member and its score to a row of `migrants`."""
    hosted, population, width = islands.members.shape[1:]
    flat_island = slot * hosted + island
    best = flat_island * population + at(islands.best, flat_island)
    copy_weights(islands.members, best * width, migrants.weights, row * migrants.weights.shape[1], width)

    cost, wrong = at(islands.cost, best), at(islands.wrong, best)
    migrants.reals[row, COST] = cost
    migrants.reals[row, WRONG] = wrong


@inline
def receive(islands: Islands, routes: Routes, epoch: Epoch, received: int) -> None:
    """Files the new ones among the first `received` rows of the inbox, and forwards those that have further to go."""
    inbox, outbox = epoch.inbox, epoch.outbox
    length = inbox.weights.shape[1]

    for row in range(epoch.counters[FILED], received):
        moment = np.int64(inbox.reals[row, MOMENT])
        sender = np.int64(inbox.reals[row, SENDER])

        if inbox.reals[row, WRONG] == _STOP_NOTICE:
            slot = at(epoch.slots, moment // epoch.length)
            put(islands.stopped, slot, min(at(islands.stopped, slot), np.int32(inbox.reals[row, COST])))

        if at(routes.awaited_index, sender) >= 0:
            put(epoch.rows, moment * len(routes.awaited) + at(routes.awaited_index, sender), row)

        if routes.passing[sender]:
            copy_weights(inbox.weights, row * length, outbox.weights, epoch.counters[POSTED] * length, length)
            epoch.counters[POSTED] += 1

    epoch.counters[FILED] = received


@inline
def send(islands: Islands, routes: Routes, epoch: Epoch, k: int) -> None:
    """Posts the migrants that run k owes the next rank.

    A stopped run posts a notice for each migrant still to come, so that the next rank neither waits nor goes on.
    """
    slot = at(epoch.slots, k)
    steps_taken = at(epoch.steps, k)
    has_stopped = at(islands.stopped, slot) <= at(epoch.done, k) + steps_taken
    steps_owed = epoch.length if has_stopped else min(steps_taken + 1, epoch.length)

    for step in range(at(epoch.sent, k), steps_owed):
        for index in range(len(routes.leaving)):
            sender = at(routes.leaving, index)
            if sends(epoch, k, sender, step):
                row = epoch.counters[POSTED]
                _post(islands, slot, sender - routes.first, epoch.outbox, row)
                epoch.outbox.reals[row, MOMENT] = k * epoch.length + step
                epoch.outbox.reals[row, SENDER] = sender

                if has_stopped:
                    epoch.outbox.reals[row, WRONG] = _STOP_NOTICE
                    epoch.outbox.reals[row, COST] = at(islands.stopped, slot)
                epoch.counters[POSTED] = row + 1
        put(epoch.sent, k, step + 1)


@inline
def _enqueue(arrivals: Arrivals, inbox: Migrants, island: int, row: int) -> None:
    """Inserts a migrant in an island's queue, behind all that are no worse. A full queue drops its worst."""
    population = arrivals.rows.shape[1]
    position = at(arrivals.counts, island)
    put(arrivals.counts, island, min(position + 1, population - 1))  # the island's best is never replaced

    queue = island * population
    while position and inbox.reals[at(arrivals.rows, queue + position - 1), COST] > inbox.reals[row, COST]:
        put(arrivals.rows, queue + position, at(arrivals.rows, queue + position - 1))
        position -= 1
    put(arrivals.rows, queue + position, row)


@inline
def _settle(islands: Islands, arrivals: Arrivals, inbox: Migrants, flat_island: int, island: int) -> None:
    """Lets each migrant in an island's queue replace a random member, but not the best, nor an earlier migrant."""
    population, width = islands.members.shape[2:]
    put(arrivals.spared, 0, at(islands.best, flat_island))

    for migrant in range(at(arrivals.counts, island)):
        # The draw is an index among the members that are not spared, so the spared ones below the victim add to it.
        index = (np.int64(at(arrivals.words, migrant)) * (population - 1 - migrant)) >> 32

        # Those above the victim move up in the sorted list, to make room for it.
        spared_below = migrant + 1
        while spared_below and at(arrivals.spared, spared_below - 1) >= index + spared_below:
            put(arrivals.spared, spared_below, at(arrivals.spared, spared_below - 1))
            spared_below -= 1
        victim = index + spared_below
        row = at(arrivals.rows, island * population + migrant)
        put(arrivals.spared, spared_below, victim)

        source = row * inbox.weights.shape[1]
        target = (flat_island * population + victim) * width
        copy_weights(inbox.weights, source, islands.members, target, width)
        record_score(islands, flat_island, victim, inbox.reals[row, COST], np.int64(inbox.reals[row, WRONG]))

    put(arrivals.counts, island, 0)


@inline
def migrate(constants: DEConstants, islands: Islands, routes: Routes, arrivals: Arrivals, epoch: Epoch, k: int) -> bool:
    """Does the migration before run k's next step. If a migrant has yet to come, it does nothing and gives False."""
    slot = at(epoch.slots, k)
    step = at(epoch.steps, k)
    inbox = epoch.inbox
    hosted = len(arrivals.counts)

    first_filed = (k * epoch.length + step) * len(routes.awaited)  # this moment's offset in `epoch.rows`
    for index in range(len(routes.awaited)):
        if sends(epoch, k, at(routes.awaited, index), step) and at(epoch.rows, first_filed + index) < 0:
            return False

    run = at(islands.runs, slot)
    generation = at(epoch.done, k) + step
    all_islands, alternatives, fan_out = routes.receivers.shape
    if alternatives > 1:  # each island has a word for its coin, and after all of those, one for its choice
        draw(arrivals.words, 2 * all_islands, constants.key, run, generation, np.int64(COINS))

    # All migrants leave before any arrives.
    for index in range(len(routes.senders)):
        sender = at(routes.senders, index)
        if not sends(epoch, k, sender, step):
            continue

        if at(routes.awaited_index, sender) >= 0:
            row = np.int64(at(epoch.rows, first_filed + at(routes.awaited_index, sender)))
        else:  # a hosted sender has a spare row at the end of the inbox
            row = len(inbox.reals) - hosted + sender - routes.first
            _post(islands, slot, sender - routes.first, inbox, row)

        alternative = (np.int64(at(arrivals.words, all_islands + sender)) * alternatives) >> 32
        choice = sender * alternatives + alternative
        for link in range(choice * fan_out, (choice + 1) * fan_out):
            island = at(routes.receivers, link) - routes.first
            if 0 <= island < hosted:
                _enqueue(arrivals, inbox, island, row)

    for island in range(hosted):
        count = at(arrivals.counts, island)
        if count:
            draw(arrivals.words, count, constants.key, run, generation, VICTIM + constants.stream + island)
            _settle(islands, arrivals, inbox, slot * hosted + island, island)
    return True
