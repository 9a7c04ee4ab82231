"""The settings of distributed differential evolution. The defaults are the 2006 paper's."""

from dataclasses import dataclass, replace

from ddenn.errors import InputError
from ddenn.optimisers.de.adaptation import ADAPTATIONS
from ddenn.optimisers.de.boundaries import BOUNDARIES
from ddenn.optimisers.de.migration import TOPOLOGIES
from ddenn.optimisers.de.mutations import MUTATIONS
from ddenn.optimisers.settings import (
    ANY_NUMBER,
    BITS,
    EVALUATIONS,
    ITERATIONS,
    SEED,
    call_size_option,
    count_repeats_option,
    layer_sizes,
    range_of_bits,
    record_limit_option,
    start_option,
)
from ddenn.options import NETWORKS, ROWS, choice, in_keywords, number, option, optional, switch, whole, word_or
from ddenn.user_code import word_or_function

_OWN_STRATEGY_DONORS = 4  # SciPy never has a population under 5
DONORS = {name: mutation.donors for name, mutation in MUTATIONS.items()}


@dataclass(frozen=True)
class DDESettings:
    """The settings of `ddenn dde`, with `_` for `-` in their names. The reference of commands describes each."""

    seed: int = option(0, SEED, "seed of every random draw")
    iterations: int = option(5000, ITERATIONS, "most generations of a run")
    evaluations: int | None = option(None, EVALUATIONS, "most evaluations of a run")
    stop_error: float = option(
        0.01, ANY_NUMBER, "stop once the error (on rows, the share misclassified) is under this; 0 never stops"
    )
    strategy: str = option(
        "dde1",
        word_or_function(choice(*MUTATIONS), by_functions_alone=True),
        f"mutation: {', '.join(MUTATIONS)}, or FILE.py:FUNCTION",
    )
    islands: int = option(16, whole(1, 4096), "islands on the ring, whatever the number of ranks")
    population: int = option(20, whole(1, 4096), "members of an island")
    mutation: float = option(0.5, number(1e-6, 2), "mutation constant F, or its first value under --adaptation")
    crossover: float = option(0.7, number(0, 1), "crossover constant CR, or its first value under --adaptation")
    phi: float = option(0.1, number(0, 1), "chance that an island sends its best on after a generation")
    migration: str = option("ring", choice(*TOPOLOGIES), "to whom an island sends: " + ", ".join(TOPOLOGIES))
    migration_interval: int = option(1, ITERATIONS, "generations between the chances to migrate")
    migrants: int = option(1, whole(1, 4096), "how many of its best members an island sends")
    boundary: str = option("wrap", choice(*BOUNDARIES), "what happens out of bounds: " + ", ".join(BOUNDARIES))
    adaptation: str = option("none", choice(*ADAPTATIONS), "how F and CR adapt: " + ", ".join(ADAPTATIONS))
    pbest: float = option(0.11, number(0, 1), "share of an island's members that current-to-pbest moves towards")
    archive: float = option(0.0, number(0, 100), "beaten parents kept as donors, as a multiple of the population")
    final_population: int | None = option(
        None, optional(whole(1, 4096)), "islands shrink evenly to this many members over the run"
    )
    rotation: float = option(0.0, number(0, 1), "share of crossovers that follow the members' principal axes")
    restart: bool = option(False, switch, "draw an island anew once its members have converged")
    start: str | None = start_option()
    call_size: int = call_size_option()
    network: str = option("pisigma", choice("pisigma", "feedforward"), "pisigma or feedforward", ROWS)
    order: int | tuple[int, ...] = option(
        2, layer_sizes(1000), "sums of a Pi-Sigma output; a list such as 2,3,2 sets each", ROWS
    )
    hidden: int | tuple[int, ...] = option(
        4, layer_sizes(1000), "hidden units of the feedforward network; 8,4 makes two layers", NETWORKS
    )
    coding: str = option(
        "class",
        choice("class", "pairs"),
        "Pi-Sigma outputs for 3 or more classes: one a class, or one a pair (pairs)",
        ROWS,
    )
    bits: int | str | None = option(
        None,
        BITS,
        "bits of a two's-complement weight, or ternary; none is the paper's -32 to 32",
        ROWS,
    )
    penalty: float | str = option(
        0.0,
        word_or({"auto": "auto"}, number(0, 1e6)),
        "rows that a unit of absolute weight costs; auto cross-validates",
        ROWS,
    )
    margin: int | str = option(
        0,
        word_or({"auto": "auto"}, whole(0, 4096)),
        "sums nearer to zero than this are partly wrong; auto cross-validates",
        ROWS,
    )
    sample_rows: int | None = option(
        None,
        optional(whole(2, 10**9)),
        "search on a stratified sample of this many training rows; none takes all",
        ROWS,
    )
    count_repeats: bool = count_repeats_option()
    record_limit: int | None = record_limit_option()

    @in_keywords
    def __post_init__(self) -> None:
        least = DONORS.get(self.strategy, _OWN_STRATEGY_DONORS) + 1
        for name, size in (("population", self.population), ("final-population", self.final_population)):
            if size is not None and size < least:
                raise InputError(f"--{name} must be at least {least} for --strategy {self.strategy}, not {size}")
        if self.final_population is not None and self.final_population > self.population:
            raise InputError(f"--final-population {self.final_population} is more than --population {self.population}")
        if self.migrants >= (self.final_population or self.population):
            raise InputError(f"--migrants {self.migrants} must be fewer than the members of an island")
        if self.strategy not in MUTATIONS and (self.adaptation != "none" or self.archive or self.rotation):
            raise InputError(
                "a --strategy of your own makes the whole trial vector, so --adaptation, --archive and --rotation "
                "cannot act on it"
            )
        if self.network == "feedforward" and self.coding == "pairs":
            raise InputError("--coding pairs needs --network pisigma, whose outputs share no weights")

    def length_matters(self) -> str | None:
        """Why a longer run would not begin as this one does, if that is so."""
        if self.final_population:
            return "the islands shrink over the run"
        if "auto" in (self.penalty, self.margin):
            return "cross-validation chose the penalty or the margin for runs of the stored length"
        return None

    def share_of(self, outputs: int) -> "DDESettings":
        """For one of several outputs that evolve by themselves, and share the budget."""
        return replace(self, evaluations=self.evaluations and self.evaluations // outputs)

    @property
    def parts(self) -> int:
        return self.islands

    @property
    def candidates_at_once(self) -> int:
        return self.islands * self.population

    @property
    def weight_range(self) -> tuple[int, int]:
        return (-32, 32) if self.bits is None else range_of_bits(self.bits)
