"""A user's PyTorch module on a score, as a problem. `NetworkProblem(score, module=...)` makes one."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ddenn import module_state
from ddenn.columns import Columns
from ddenn.errors import InputError
from ddenn.functions.problem import Problem
from ddenn.functions.variables import MOST_VARIABLES, Variables
from ddenn.module_copy import copy_of
from ddenn.module_state import StoredWeights
from ddenn.optimisers.protocol import NO_BOUND, Space
from ddenn.options import checked_argument, number

if TYPE_CHECKING:
    from torch.nn import Module

UNCHANGING_SCORE = "the score never changed, so nothing was learnt; check that it uses the module that it is given"


class ModuleProblem(Problem):
    """The variables are the module's trained parameters, and their present values are the start."""

    kind = "network"

    def __init__(
        self,
        f: Callable[..., Any],
        module: "Module",
        integer: bool = False,
        bound: float | None = None,
        name: str | None = None,
        **goals: Any,
    ) -> None:
        module_state.require_trainable(module)
        for keyword in goals.keys() & {"inputs", "outputs", "hidden", "activation", "input_range", "vectorized"}:
            raise InputError(f"{keyword} is for a network that ddenn builds; leave it out, or leave out the module")
        if integer and bound is None:
            raise InputError("integer weights need a bound; bound=1 makes them ternary")

        self._module = copy_of(module)
        self._module.eval()
        self._trained = module_state.trained_tensors(self._module)
        self._frozen = [tensor for tensor in self._module.parameters() if not tensor.requires_grad]
        self._fixed_digest = module_state.digest_of(module_state.fixed_tensors(self._module))
        self._bound = NO_BOUND if bound is None else checked_argument("bound", bound, number(1e-30, 1e30))
        self._integer = bool(integer)

        weights = module_state.flatten(self._trained.values()).astype(np.float64)
        if len(weights) > MOST_VARIABLES:
            raise InputError(
                f"the module has {len(weights):,} weights to train, and the limit is {MOST_VARIABLES:,}; freeze some, "
                "or give ddenn.train a loss for each row"
            )
        self.start = np.rint(weights) if integer else weights
        if np.abs(self.start).max() > self._bound:
            raise InputError(f"the module has a weight of size {np.abs(weights).max():g}, past the bound of {bound}")

        super().__init__(f, [(0, 0)], name=name)
        self.variables = Variables(Space.uniform(len(weights), -self._bound, self._bound, self._integer))
        self._set_goals(goals)

    def model_at(self, values: np.ndarray) -> "Module":
        """Gives a copy of the module with these weights."""
        module_state.assign(self._trained.values(), values)
        return copy_of(self._module)

    def call(self, values: np.ndarray, keywords: Mapping[str, Any]) -> Any:
        with module_state.on_one_thread():
            return super().call(values, keywords)

    def _argument(self, values: np.ndarray) -> "Module":
        """Gives a new copy, so that nothing which one evaluation leaves in the module reaches another."""
        module_state.assign(self._trained.values(), values)
        return copy_of(self._module, shared=self._frozen)

    def _describe_variables(self) -> dict[str, Any]:
        network = {
            "kind": "module",
            "tensors": module_state.shapes_of(self._trained),
            "fixed_digest": self._fixed_digest,
            "integer": self._integer,
        }
        return {"network": network, "bound": self._bound}


def never_changed(record: Mapping[str, Columns]) -> bool:
    """Says whether several evaluations are recorded, and all have one score."""
    errors = record.get("evaluations", {}).get("error", np.empty(0))
    return len(errors) > 1 and bool(np.isfinite(errors[0]) and (errors == errors[0]).all())


def stored_weights(description: Mapping[str, Any], values: np.ndarray) -> StoredWeights:
    return StoredWeights(description["tensors"], values, description["fixed_digest"])
