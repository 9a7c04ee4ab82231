"""Island differential evolution written plainly, one number at a time. The kernels must give the same members."""

import numpy as np

from ddenn import streams
from ddenn.kernels import philox
from ddenn.optimisers.de.settings import DONORS


def mutate(strategy, f, own, best, r):
    if strategy == "dde1":
        return best + f * (r[0] - r[1])
    if strategy == "dde2":
        return r[0] + f * (r[1] - r[2])
    if strategy == "current-to-best":
        return own + f * (best - own + r[0] - r[1])
    if strategy == "best2":
        return best + f * (r[0] - r[1] + r[2] - r[3])
    return r[0] + f * (r[1] - r[2] + r[3] - r[4])


def confine(value, low, high):
    whole = round(float(value))  # Python rounds halves to even
    return whole if low <= whole <= high else int(np.sign(whole)) * (abs(whole) % -low)


def first_members(settings, run, size):
    low, high = settings.weight_range
    islands = []
    for island in range(settings.islands):
        draws = philox.words(settings.population * size, settings.seed, run, 0, streams.START + island)
        islands.append([low + int(draw) * (high - low + 1) // 2**32 for draw in draws])
    return np.array(islands).reshape(settings.islands, settings.population, size)


def best_of(island, cost):
    return int(np.argmin([cost(member) for member in island]))


def next_island(settings, run, generation, number, island, cost):
    population, size = island.shape
    donors = DONORS[settings.strategy]
    words = philox.words(population * (donors + size), settings.seed, run, generation, streams.BREED + number)
    picks = words[: donors * population].reshape(donors, population) >> 12
    chances = words[donors * population :].view(np.uint16)[: island.size].reshape(island.shape) >> 1
    best = island[best_of(island, cost)]
    survivors = []
    for i, parent in enumerate(island):
        others = [other for other in range(population) if other != i]
        drawn = [island[others.pop(int(pick) * len(others) // 2**20)] for pick in picks[:, i]]
        mutant = [
            confine(u, *settings.weight_range)
            for u in mutate(settings.strategy, settings.mutation, parent, best, drawn)
        ]
        trial = np.where(chances[i] < round(settings.crossover * 2**15), mutant, parent)
        survivors.append(trial if cost(trial) <= cost(parent) else parent)
    return np.array(survivors)


def migrate(settings, run, generation, islands, cost):
    """The islands after the migration that follows `generation`, and which of them sent their best."""
    coins = philox.words(settings.islands, settings.seed, run, generation, streams.COINS)
    sends = (coins < int(settings.phi * 2**32)) & (settings.islands > 1)
    after = islands.copy()
    for sender in np.flatnonzero(sends):
        receiver = (sender + 1) % settings.islands
        others = [i for i in range(settings.population) if i != best_of(islands[receiver], cost)]
        draw = int(philox.words(1, settings.seed, run, generation, streams.VICTIM + int(receiver))[0])
        after[receiver, others[draw * len(others) // 2**32]] = islands[sender, best_of(islands[sender], cost)]
    return after, sends


def evolve(settings, run, size, cost):
    """The members after the last generation, which no migration follows, and the migrants that each island sent."""
    islands, sent = first_members(settings, run, size), np.zeros(settings.islands, int)
    for generation in range(1, settings.iterations + 1):
        if generation > 1:
            islands, sends = migrate(settings, run, generation - 1, islands, cost)
            sent += sends
        islands = np.array([next_island(settings, run, generation, *pair, cost) for pair in enumerate(islands)])
    return islands, sent
