"""The problems of the sample files. The paused ones were made with PAUSE_AT set."""

import itertools
import os
import signal

import numpy as np
from scipy.optimize import LinearConstraint

import ddenn

CALLS = itertools.count(1)
TIMES = np.linspace(0, 4, 12)
MEASURED = 3 / (1 + 0.7 * TIMES) + 0.01 * (-1.0) ** np.arange(12)


def _count():
    if str(next(CALLS)) == os.environ.get("PAUSE_AT"):
        signal.raise_signal(signal.SIGUSR1)


def valley(x):
    _count()
    return float(np.sum(10 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2))


def shaky(x, rng):
    return valley(x) + rng.normal()


def fragile(x):
    error = valley(x)
    return error if x[0] < 2 else float("nan")


def beam(point):
    _count()
    density, stiffness = {"steel": (7.8, 200), "wood": (0.6, 11)}[point["material"]]
    area = point["width"] * point["ribs"]
    return {"mass": density * area, "sag": 100 / (stiffness * area * point["width"])}


def misfit(point):
    _count()
    return point["height"] / (1 + point["rate"] * TIMES) - MEASURED


def steer(network):
    _count()
    return abs(network([0.5, 1.0])[0] - 1.5) + abs(network([1.0, 0.0])[0] + 1)


class RandomSearch:
    def __init__(self, space, seed):
        self.space, self.rng = space, np.random.default_rng(seed)

    def ask(self):
        return self.rng.uniform(self.space.low, self.space.high, (10, self.space.size))

    def tell(self, points, errors):
        pass


BEAM = {"width": ddenn.Log(0.1, 10), "ribs": ddenn.Integer(1, 6), "material": ddenn.Choice(["steel", "wood"])}

problem = ddenn.Problem(valley, [(-3, 3)] * 3, integer=[False, False, True])
noisy = ddenn.Problem(shaky, [(-3, 3)] * 3)
declared = ddenn.Problem(valley, [(-3, 3)] * 3, noisy=True)
failing = ddenn.Problem(fragile, [(-3, 3)] * 3)
known = ddenn.Problem(valley, [(-3, 3)] * 3, constraints=LinearConstraint([1, 1, 1], 2, 2))
constrained = ddenn.Problem(beam, BEAM, objective="mass", constraints={"sag": (None, 0.5)})
front = ddenn.Problem(beam, BEAM, objective=["mass", "sag"])
fit = ddenn.Problem(misfit, {"height": (0, 10), "rate": ddenn.Log(0.01, 10)}, residuals=True)
controller = ddenn.NetworkProblem(steer, inputs=2, outputs=1, hidden=2)
