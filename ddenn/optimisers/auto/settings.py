"""The settings of the default search, which chooses all else for itself."""

from dataclasses import dataclass

from ddenn.optimisers.settings import (
    ANY_NUMBER,
    EVALUATIONS,
    ITERATIONS,
    SEED,
    call_size_option,
    count_repeats_option,
    layer_sizes,
    record_limit_option,
    start_option,
)
from ddenn.options import NETWORKS, number, option, optional, switch, whole


@dataclass(frozen=True)
class AutoSettings:
    seed: int = option(0, SEED, "seed of every random draw")
    iterations: int = option(5000, ITERATIONS, "most rounds of a run")
    evaluations: int | None = option(None, EVALUATIONS, "most evaluations of a run")
    stop_error: float = option(0.0, ANY_NUMBER, "stop once the value that is minimised is under this; 0 never stops")
    start: str | None = start_option()
    step: float | None = option(
        None,
        optional(number(1e-100, 1e90)),
        "first distance to search at from --start; by default found by trial",
    )
    call_size: int = call_size_option(64)
    hidden: int | tuple[int, ...] = option(
        4, layer_sizes(1000), "hidden units of a NetworkProblem; 8,4 makes two layers", NETWORKS
    )
    parallel: int = option(16, whole(1, 4096), "evaluations that the search plans to have under way")
    sprint: bool = option(True, switch, "with constraints or a fit, let one local search go first in every round")
    asynchronous: bool = option(False, switch, "give a free rank a new point at once; timing then shapes the result")
    count_repeats: bool = count_repeats_option(False)
    record_limit: int | None = record_limit_option()

    @property
    def parts(self) -> int:
        """The number of ranks that a run can keep busy."""
        return self.parallel

    @property
    def candidates_at_once(self) -> int:
        return self.parallel
