"""The problems of the sample files. The paused ones were made with PAUSE_AT set."""

import itertools
import os
import signal

import numpy as np

import ddenn

CALLS = itertools.count(1)


def _count():
    if str(next(CALLS)) == os.environ.get("PAUSE_AT"):
        signal.raise_signal(signal.SIGUSR1)


def valley(x):
    _count()
    return float(np.sum(10 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2))


def shaky(x, rng):
    return valley(x) + rng.normal()


def steer(network):
    _count()
    return abs(network([0.5, 1.0])[0] - 1.5) + abs(network([1.0, 0.0])[0] + 1)


problem = ddenn.Problem(valley, [(-3, 3)] * 3, integer=[False, False, True])
noisy = ddenn.Problem(shaky, [(-3, 3)] * 3)
controller = ddenn.NetworkProblem(steer, inputs=2, outputs=1, hidden=2)
