"""How the evaluations of a user's problem are made. These may change between the launches of one search."""

from dataclasses import dataclass

from ddenn.errors import InputError
from ddenn.options import SCORES, choice, number, option, optional, switch, text, whole


@dataclass(frozen=True)
class Handling:
    """Time-outs, further tries, and the processes and folders in which evaluations run."""

    timeout: float | None = option(
        None, optional(number(1e-3, 1e9)), "seconds after which an evaluation and all its processes are ended", SCORES
    )
    retries: int = option(0, whole(0, 1000), "further tries of an evaluation that fails", SCORES)
    on_error: str = option(
        "raise", choice("raise", "skip"), "raise stops at a failed evaluation; skip records it and goes on", SCORES
    )
    max_failures: int | None = option(
        None, optional(whole(1, 10**15)), "failures in a row that stop the search; 50 under --on-error skip", SCORES
    )
    isolate: bool | None = option(
        None,
        optional(switch),
        "true calls the function in a child process; the default with --timeout, skip or --asynchronous",
        SCORES,
    )
    ranks_per_evaluation: int | None = option(
        None, optional(whole(1, 10**6)), "ranks that make each evaluation together, and give it their comm", SCORES
    )
    folder: str | None = option(
        None, text, "where a program's evaluations run; by default beside the result file", SCORES
    )

    def __post_init__(self) -> None:
        if self.ranks_per_evaluation and (self.timeout or self.isolate):
            raise InputError(
                "--ranks-per-evaluation cannot go with --timeout or --isolate, since a rank cannot be ended by itself; "
                "make the simulator a Program that mpirun or srun starts"
            )

        if self.timeout and self.isolate is False:
            raise InputError("--timeout needs the function in a child process, so --isolate cannot be false")

    def isolates(self, asynchronous: bool) -> bool:
        """Says whether a function is called in a child process."""
        if self.isolate is not None:
            return self.isolate
        return not self.ranks_per_evaluation and bool(self.timeout or self.on_error == "skip" or asynchronous)
