"""Time an evaluation of differential evolution on one core, all overhead included: ddenn, evosax and SciPy.

The work is a 17-2-1 Pi-Sigma network on MONK-2, with 16 islands of 36 under rand/1/bin. The first table stops after
100 generations from random members, long before they converge, and sets one run against one and many against many.
The second gives the time to the same result: a training error under 1%. Compiling and set-up are left out.
"""

# ruff: noqa: E402 (threads are counted at import, so the limits come first)
import os

os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from evosax.algorithms import DifferentialEvolution
from scipy.optimize import differential_evolution

from ddenn.columns import stack
from ddenn.data.monks import load_monk
from ddenn.data.options import DataOptions
from ddenn.data.rows import Rows
from ddenn.engine.trainer import solo_queue
from ddenn.networks.threshold.trainer import DDETrainer
from ddenn.optimisers.de.settings import DDESettings

SETTINGS = DDESettings(strategy="dde2", population=36, iterations=100, stop_error=0)
MONK = load_monk("monk2", DataOptions(), integer=True, seed=0)
INPUTS = np.hstack([MONK.train_x, np.ones((len(MONK.train_y), 1))]).astype(np.float32)
MEMBERS, WEIGHTS = SETTINGS.islands * SETTINGS.population, 2 * INPUTS.shape[1]
MANY, TO_GOAL_RUNS, GOAL, MOST_GENERATIONS = 100, 20, 0.01, 1000

Work = Callable[[], tuple[int, Any]]  # gives the evaluations that it made, and each run's training error


def errors(weights: Any, numpy: Any) -> Any:
    """The peers' objective, for a matrix of members, in numpy or JAX."""
    whole = numpy.round(weights).astype(np.float32)
    product = (whole[:, : WEIGHTS // 2] @ INPUTS.T) * (whole[:, WEIGHTS // 2 :] @ INPUTS.T)
    return ((product > 0) != (MONK.train_y == 1)).mean(axis=1)


def ddenn_work(runs: int, **changes: Any) -> Work:
    """With migration, the trace, and the test error of each of its rows."""
    rows = Rows(MONK.train_x, MONK.train_y), Rows(MONK.test_x, MONK.test_y)
    trainer = DDETrainer(replace(SETTINGS, **changes), *rows, 2)

    def work() -> tuple[int, np.ndarray]:
        finished = stack([trainer.measure(observed)[0] for observed in solo_queue(trainer, runs)])
        return finished["evaluations"].sum(), finished["train_error"]

    return work


def evosax_work(generator: str, runs: int, batched: bool = True, to_goal: bool = False, elitism: bool = False) -> Work:
    """One compiled program a run: `vmap` over islands inside a `lax` loop, with no migration or trace.

    If `batched`, one more `vmap` takes all runs at once. evosax clips weights where the paper wraps them.
    """
    search = DifferentialEvolution(SETTINGS.population, jnp.zeros(WEIGHTS))
    params = search.default_params.replace(
        elitism=elitism, crossover_rate=SETTINGS.crossover, differential_weight=SETTINGS.mutation
    )
    last, goal = (MOST_GENERATIONS, GOAL) if to_goal else (SETTINGS.iterations, 0)

    def start(key: Any) -> Any:
        members = jax.random.uniform(key, (SETTINGS.population, WEIGHTS), minval=-32, maxval=32)
        return search.init(key, members, errors(members, jnp), params)

    def step(key: Any, state: Any) -> Any:
        trials, state = search.ask(key, state, params)
        trials = jnp.clip(trials, -32, 32)
        return search.tell(key, trials, errors(trials, jnp), state, params)[0]

    def run(key: Any) -> Any:
        def keys(generation: Any) -> Any:
            return jax.random.split(jax.random.fold_in(key, generation), SETTINGS.islands)

        generations, states = jax.lax.while_loop(
            lambda now: (now[0] < last) & ((now[1].fitness.min() >= goal) if to_goal else True),
            lambda now: (now[0] + 1, jax.vmap(step)(keys(now[0] + 1), now[1])),
            (0, jax.vmap(start)(keys(0))),
        )
        return MEMBERS * (generations + 1), states.fitness.min()

    compiled = jax.jit(jax.vmap(run) if batched and runs > 1 else lambda keys: jax.lax.map(run, keys))

    def work() -> tuple[int, np.ndarray]:
        evaluations, reached = compiled(jax.random.split(jax.random.key(0, impl=generator), runs))
        return int(evaluations.sum()), np.asarray(reached)

    return work


def scipy_work() -> tuple[int, float]:
    """One population, as SciPy has no islands."""
    result = differential_evolution(
        lambda columns: errors(columns.T, np),
        [(-32, 32)] * WEIGHTS,
        strategy="rand1bin",
        maxiter=SETTINGS.iterations,
        init=np.random.default_rng(0).uniform(-32, 32, (MEMBERS, WEIGHTS)),
        mutation=SETTINGS.mutation,
        recombination=SETTINGS.crossover,
        tol=0,
        polish=False,
        updating="deferred",
        vectorized=True,
        seed=0,
    )
    return MEMBERS * (result.nit + 1), result.fun


class Timing(NamedTuple):
    seconds: float  # of CPU time, in the quickest try
    evaluations: int
    errors: np.ndarray

    @property
    def nanoseconds(self) -> float:
        return 1e9 * self.seconds / self.evaluations


def measure(work: Work, tries: int = 7) -> Timing:
    work()
    times = []
    for _ in range(tries):
        started = time.process_time()
        evaluations, reached = work()
        times.append(time.process_time() - started)
    return Timing(min(times), evaluations, np.atleast_1d(reached))


def main() -> None:
    alone = {name: measure(evosax_work(name, 1)) for name in ("threefry2x32", "rbg", "unsafe_rbg")}
    generator = min(alone, key=lambda name: alone[name].seconds)
    many = min((measure(evosax_work(generator, MANY, batched), 1) for batched in (True, False)), key=itemgetter(0))
    print(f"| DDE on MONK-2, ns an evaluation | ddenn | evosax ({generator}) | Ratio | SciPy, vectorised |")
    print("|---|" + "--:|" * 4)
    for name, runs, peer in ("One run", 1, alone[generator]), (f"{MANY} runs", MANY, many):
        ours = measure(ddenn_work(runs)).nanoseconds
        scipy = f"{measure(scipy_work, 2).nanoseconds:,.0f}" if runs == 1 else ""
        print(
            f"| {name} | {ours:,.0f} | {peer.nanoseconds:,.0f} | {peer.nanoseconds / ours:.1f} | {scipy} |", flush=True
        )

    to_goal = partial(ddenn_work, TO_GOAL_RUNS, stop_error=GOAL, iterations=MOST_GENERATIONS)
    works = {
        "ddenn, DDE2, the paper's wrap": to_goal(),
        "ddenn, DDE2, `--boundary clip`": to_goal(boundary="clip"),
        "ddenn, DDE2, clip, `--migration none`": to_goal(boundary="clip", migration="none"),
        "evosax, rand/1": evosax_work(generator, TO_GOAL_RUNS, batched=False, to_goal=True),
        "ddenn, DDE1, the paper's wrap": to_goal(strategy="dde1"),
        "ddenn, DDE1, `--boundary clip`": to_goal(strategy="dde1", boundary="clip"),
        "ddenn, DDE1, clip, `--migration none`": to_goal(strategy="dde1", boundary="clip", migration="none"),
        "evosax, best/1": evosax_work(generator, TO_GOAL_RUNS, batched=False, to_goal=True, elitism=True),
    }
    print(f"\n| To a training error under 1% | Solved of {TO_GOAL_RUNS} | Evaluations a success | ms a success |")
    print("|---|" + "--:|" * 3)
    for name, work in works.items():
        seconds, evaluations, reached = measure(work, 1)
        solved = np.sum(reached < GOAL)
        costs = f"{evaluations / solved:,.0f} | {1e3 * seconds / solved:,.1f}" if solved else " | "
        print(f"| {name} | {solved} | {costs} |", flush=True)


if __name__ == "__main__":
    main()
