"""The default search with about 1,500 variables, against evosax's evolution strategies and a (1+1)-ES.

`network` trains a small convolutional network on its accuracy over 512 rows of MNIST, and `swimmer` and `cheetah`
controllers for Gymnasium's Swimmer and HalfCheetah. Each peer gets the best of a grid of settings, by the objective for
a seed of its own. `starts` improves good starts, where the (1+1)-ES gets the best of its settings on the very seeds
that are reported.
"""

import argparse
from collections.abc import Callable
from functools import cache, partial
from itertools import product

import numpy as np
from threadpoolctl import threadpool_limits

import ddenn
from ddenn.data import idx
from ddenn.data.mnist import fetch_mnist

SEEDS = range(11, 19)
NETWORK_SEEDS = range(11, 35)  # its runs are quick, and differ by more than the methods do
TUNING_SEED = 10
POPULATION = 32

# Each peer's grid: its first standard deviation, and its learning rate if it has one.
NETWORK_GRIDS = {
    "Open_ES": list(product([0.03, 0.1], [0.015, 0.03, 0.06])),
    "PGPE": list(product([0.03, 0.1], [0.1, 0.3, 0.9])),
    "SNES": [(0.01, 1.0), (0.03, 1.0), (0.1, 1.0), (0.1, 0.3), (0.3, 0.3)],
    "Sep_CMA_ES": [(0.01, None), (0.03, None), (0.1, None), (0.3, None)],
}
CONTROLLER_GRIDS = {
    "Open_ES": [(0.03, 0.03), (0.1, 0.06), (0.3, 0.1)],
    "PGPE": [(0.03, 0.3), (0.1, 0.9), (0.3, 2.7)],
    "SNES": [(0.03, 1.0), (0.1, 1.0), (0.3, 1.0)],
    "Sep_CMA_ES": [(0.03, None), (0.1, None), (0.3, None)],
}

Objective = Callable[[np.ndarray], float]
Method = Callable[..., np.ndarray]  # takes an objective, a start, a budget and a seed


@cache
def mnist(part: str) -> tuple[np.ndarray, np.ndarray]:
    """Gives up to 36,000 images of "train" or "t10k", at 14x14 and standardised, and their labels."""
    folder = fetch_mnist()
    images = idx.read_idx(next(folder.glob(f"{part}-images*")), 3)[:36_000]
    labels = idx.read_idx(next(folder.glob(f"{part}-labels*")), 1)[:36_000]
    return (images.reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4), dtype=np.float32) / 255 - 0.13) / 0.28, labels


class ConvolutionalNetwork:
    """The error rate of a network with 1,502 weights: 8 filters of 4x4, 12 of 3x3, and a dense layer."""

    def __init__(self, part: str, rows: slice) -> None:
        images, labels = mnist(part)
        self.labels = labels[rows]
        patches = np.lib.stride_tricks.sliding_window_view(images[rows], (4, 4), (1, 2))[:, ::2, ::2]

        # The 6x6 patches are ordered so that each 3x3 block of the second layer is contiguous.
        patches = patches.reshape(-1, 2, 3, 2, 3, 16).transpose(0, 1, 3, 2, 4, 5).reshape(-1, 16)
        self.patches = np.column_stack([patches, np.ones(len(patches), np.float32)])

    def __call__(self, weights: np.ndarray) -> float:
        weights = weights.astype(np.float32)
        hidden = np.maximum(self.patches @ weights[:136].reshape(17, 8), 0)
        hidden = np.maximum(hidden.reshape(-1, 72) @ weights[136:1000].reshape(72, 12) + weights[1000:1012], 0)
        sums = hidden.reshape(-1, 48) @ weights[1012:1492].reshape(48, 10) + weights[1492:]
        return float(np.mean(sums.argmax(axis=1) != self.labels))


class Controller:
    """Minus the mean reward of a network with two layers of 32 tanh units, over episodes of 200 steps."""

    def __init__(self, world: str, episodes: range) -> None:
        import gymnasium

        self.world = gymnasium.make(world).unwrapped
        self.episodes = episodes

        self.fan_ins = [self.world.observation_space.shape[0], 32, 32]
        self.units = [32, 32, self.world.action_space.shape[0]]
        self.sizes = [(fan_in + 1) * units for fan_in, units in zip(self.fan_ins, self.units, strict=True)]

    def __call__(self, weights: np.ndarray) -> float:
        parts = np.split(weights.astype(np.float64), np.cumsum(self.sizes[:-1]))
        layers = [part.reshape(-1, units) for part, units in zip(parts, self.units, strict=True)]

        total = 0.0
        for episode in self.episodes:
            signal, _ = self.world.reset(seed=episode)
            for _ in range(200):
                for layer in layers:
                    signal = np.tanh(signal @ layer[:-1] + layer[-1])
                signal, reward, *_ = self.world.step(signal)
                total += reward
        return -total / len(self.episodes)


def first_weights(seed: int, fan_ins: list[int], sizes: list[int]) -> np.ndarray:
    """Draws weights as PyTorch does by default."""
    return np.random.default_rng(seed).uniform(-1, 1, sum(sizes)) / np.sqrt(np.repeat(fan_ins, sizes))


def by_ddenn(f: Objective, x0: np.ndarray, budget: int, seed: int, **options: object) -> np.ndarray:
    return ddenn.minimize(lambda x: f(x), x0=x0, evaluations=budget, seed=seed, **options).x


@cache
def evosax_strategy(name: str, sigma: float, rate: float | None, size: int, population: int = POPULATION) -> tuple:
    import optax
    from evosax import algorithms
    from evosax.core.optimizer import clipup

    make = partial(getattr(algorithms, name), population, np.zeros(size, np.float32))
    if name == "Open_ES":
        strategy = make(optimizer=optax.adam(rate), std_schedule=optax.constant_schedule(sigma))
        return strategy, strategy.default_params

    if name == "PGPE":
        strategy = make(optimizer=clipup(rate, 2 * rate))
    else:
        strategy = make(optimizer=optax.sgd(rate)) if rate else make()
    return strategy, strategy.default_params.replace(std_init=sigma)


def by_evosax(name: str, setting: tuple, f: Objective, x0: np.ndarray, budget: int, seed: int) -> np.ndarray:
    """Gives the better of the final mean and the best sample."""
    import jax

    strategy, parameters = evosax_strategy(name, *setting, len(x0))
    first_key, *keys = jax.random.split(jax.random.key(seed), 1 + budget // POPULATION)
    state = strategy.init(first_key, x0.astype(np.float32), parameters)
    for key in keys:
        points, state = strategy.ask(key, state, parameters)
        errors = np.array([f(point) for point in np.asarray(points)], np.float32)
        state, _ = strategy.tell(key, points, errors, state, parameters)
    return min(np.asarray(state.mean), np.asarray(state.best_solution), key=f)


def compare(trained: Callable[[Method, int], tuple[float, float]], seeds: range, grids: dict[str, list]) -> None:
    """`trained` gives the figure that a method reaches on the objective and on the test. Higher is better."""

    def report(label: str, method: Method) -> None:
        train, tested = np.array([trained(method, seed) for seed in seeds]).T
        print(f"| {label} | {train.mean():.1f} | {tested.mean():.1f} | {tested.round(1).tolist()} |", flush=True)

    print("| Method | Objective | Test | For each seed |\n|---|--:|--:|---|")
    report("ddenn", by_ddenn)
    for name, grid in grids.items():
        setting = max(grid, key=lambda setting: trained(partial(by_evosax, name, setting), TUNING_SEED)[0])
        report(f"{name} {setting}", partial(by_evosax, name, setting))


def network() -> None:
    test = ConvolutionalNetwork("t10k", slice(None))

    def accuracies(method: Method, seed: int) -> tuple[float, float]:
        train = ConvolutionalNetwork("train", slice(1000 * seed, 1000 * seed + 512))
        weights = method(train, first_weights(seed, [16, 72, 48], [136, 876, 490]), 6400, seed)
        return 100 * (1 - train(weights)), 100 * (1 - test(weights))

    compare(accuracies, NETWORK_SEEDS, NETWORK_GRIDS)


def control(world: str) -> None:
    test = Controller(world, range(100, 110))

    def rewards(method: Method, seed: int) -> tuple[float, float]:
        train = Controller(world, range(seed, seed + 1))
        weights = method(train, first_weights(seed, train.fan_ins, train.sizes), 960, seed)
        return -train(weights), -test(weights)

    compare(rewards, SEEDS, CONTROLLER_GRIDS)


def one_plus_one(f: Objective, x0: np.ndarray, budget: int, seed: int, strength: float, ternary: bool) -> np.ndarray:
    """`strength` is the first step size, for the one-fifth rule, or the number of ternary weights that a step moves."""
    rng = np.random.default_rng(seed)
    point, error = x0, f(x0)
    for _ in range(budget):
        trial = point.copy()
        if ternary:
            moved = rng.integers(len(point), size=int(strength))
            trial[moved] = np.where(point[moved] == 0, rng.choice([-1, 1], len(moved)), 0)
        else:
            trial += strength * rng.standard_normal(len(point))

        trial_error = f(trial)
        if not ternary:
            strength *= np.exp(((trial_error <= error) - 0.2) / 5)
        if trial_error <= error:
            point, error = trial, trial_error
    return point


def sphere(seed: int) -> tuple[Objective, np.ndarray]:
    """Each variable is about 0.01 off, and the start's error is about 100."""
    optimum, offset = np.random.default_rng(seed).standard_normal((2, 1500))
    return lambda x: float(np.mean((x - optimum) ** 2) * 1e6), optimum + 0.01 * offset


def classifier(seed: int, ternary: bool) -> tuple[Objective, np.ndarray]:
    """The percentage of 1,024 rows that a linear classifier with 1,440 weights misses, from a ridge regression."""
    images, labels = mnist("train")
    rows = slice(1000 * seed, 1000 * seed + 1024)
    x, y = images[rows, 1:13, 1:13].reshape(-1, 144), labels[rows]

    start = np.linalg.solve(x.T @ x + 40 * np.eye(144), x.T @ (np.eye(10)[y] - 0.1)).ravel()
    if ternary:
        start = np.rint(start / start.std() / 1.2).clip(-1, 1)
    return lambda w: float(100 * np.mean((x @ w.astype(np.float32).reshape(144, 10)).argmax(axis=1) != y)), start


def starts() -> None:
    def mean_error(make: Callable[[int], tuple[Objective, np.ndarray]], method: Method) -> float:
        return float(np.mean([f(method(f, x0, 3200, seed)) for seed in SEEDS for f, x0 in [make(seed)]]))

    print("| Problem | Start | ddenn | (1+1)-ES |\n|---|--:|--:|--:|")
    for label, make, ternary in [
        ("Sphere", sphere, False),
        ("Real weights", partial(classifier, ternary=False), False),
        ("Ternary weights", partial(classifier, ternary=True), True),
    ]:
        options = {"bounds": [(-1, 1)] * 1440, "integer": True} if ternary else {}
        strengths = (1, 3) if ternary else (3e-4, 3e-3)
        start = mean_error(make, lambda f, x0, budget, seed: x0)
        ours = mean_error(make, partial(by_ddenn, **options))
        peer = min(mean_error(make, partial(one_plus_one, strength=each, ternary=ternary)) for each in strengths)
        print(f"| {label} | {start:.1f} | {ours:.1f} | {peer:.1f} |", flush=True)


PARTS = {
    "network": network,
    "swimmer": partial(control, "Swimmer-v5"),
    "cheetah": partial(control, "HalfCheetah-v5"),
    "starts": starts,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    with threadpool_limits(1):
        PARTS[parser.parse_args().part]()
