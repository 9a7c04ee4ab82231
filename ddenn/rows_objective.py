"""A network on labelled rows as a problem for any optimiser. It joins two subjects, so it stands above both."""

import hashlib
from typing import Any

import numpy as np

from ddenn.engine.experiment.rows import load_data, settings_on_rows
from ddenn.engine.request import Request
from ddenn.functions.problem import Problem
from ddenn.functions.variables import Variables
from ddenn.methods import METHODS


class RowsObjective(Problem):
    """The training error of a network as a function of its weights. `ddenn.objective` makes one."""

    def __init__(self, request: Request) -> None:
        data = load_data(request)
        classes = len(data.encoder.classes)
        settings = settings_on_rows(request, data.train, classes)
        learner: Any = METHODS[request.method].learner()

        self.network, space, self.f = learner.objective_for(settings, data.train, classes)
        self.variables = Variables(space)
        self.vectorized = True
        self.name = data.name
        self._rows = {"train": data.train, "test": data.test}
        self._digest = hashlib.sha256(f"{data.digest()}{settings}".encode()).hexdigest()

    def measure(self, x: Any) -> dict[str, float]:
        """The training and the test accuracy of the weights `x`. Use the latter only to report, never to choose."""
        weights = self.space.nearest(np.asarray(x, np.float64))
        return {
            f"{name}_accuracy": float(np.mean(self.network.predict(weights, rows.x) == rows.y))
            for name, rows in self._rows.items()
        }

    def digests(self) -> tuple[str, str]:
        """Gives no digest of the code, since none of it is the user's."""
        return "", self._digest
