"""The settings of the two methods. The defaults are the papers'."""

from dataclasses import dataclass
from typing import Any

from ddenn.errors import InputError
from ddenn.options import choice, number, option, optional, several, switch, whole, word_or

# How many other members each mutation draws.
DONORS = {"dde1": 2, "dde2": 3, "current-to-best": 2, "best2": 4, "rand2": 5}
SEED = whole(0, 2**64 - 1)
ITERATIONS = whole(1, 10**8)


def _orders(value: Any) -> int | tuple[int, ...]:
    orders = several(whole(1, 1000))(value)
    return orders[0] if len(orders) == 1 else orders


def _interval(value: Any) -> tuple[float, ...]:
    ends = several(number(-1e3, 1e3))(value)
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError("LOW,HIGH with LOW below HIGH")
    return ends


@dataclass(frozen=True)
class DDESettings:
    seed: int = option(0, SEED, "seed of every random draw")
    iterations: int = option(5000, ITERATIONS, "most generations of a run")
    stop_error: float = option(0.01, number(0, 1), "stop once training error is under this; 0 never stops early")
    strategy: str = option("dde1", choice(*DONORS), "mutation: " + ", ".join(DONORS))
    islands: int = option(16, whole(1, 4096), "islands on the ring, whatever the number of ranks")
    population: int = option(20, whole(1, 4096), "members of an island")
    mutation: float = option(0.5, number(1e-6, 2), "mutation constant F")
    crossover: float = option(0.7, number(0, 1), "crossover constant CR")
    phi: float = option(0.1, number(0, 1), "chance that an island sends its best on after a generation")
    network: str = option("pisigma", choice("pisigma", "feedforward"), "pisigma or feedforward")
    order: int | tuple[int, ...] = option(2, _orders, "sums of a Pi-Sigma output; a list such as 2,3,2 sets each")
    hidden: int = option(4, whole(1, 1000), "hidden units of the feedforward network")
    coding: str = option(
        "class", choice("class", "pairs"), "Pi-Sigma outputs for 3 or more classes: one a class, or one a pair (pairs)"
    )
    bits: int | str | None = option(
        None,
        word_or({"ternary": "ternary", "none": None}, whole(2, 12)),
        "bits of a two's-complement weight, or ternary; none is the paper's -32 to 32",
    )
    penalty: float | str = option(
        0.0,
        word_or({"auto": "auto"}, number(0, 1e6)),
        "rows that a unit of absolute weight costs; auto cross-validates",
    )
    margin: int | str = option(
        0,
        word_or({"auto": "auto"}, whole(0, 4096)),
        "sums nearer to zero than this are partly wrong; auto cross-validates",
    )
    sample_rows: int | None = option(
        None, optional(whole(2, 10**9)), "search on a stratified sample of this many training rows; none takes all"
    )

    def __post_init__(self) -> None:
        if self.population <= DONORS[self.strategy]:
            raise InputError(
                f"--population must be at least {DONORS[self.strategy] + 1} for --strategy {self.strategy}, which "
                f"draws {DONORS[self.strategy]} other members, not {self.population}"
            )
        if self.network == "feedforward" and self.coding == "pairs":
            raise InputError("--coding pairs needs --network pisigma, whose outputs share no weights")

    @property
    def parts(self) -> int:
        return self.islands

    @property
    def weight_range(self) -> tuple[int, int]:
        if self.bits is None:
            return -32, 32
        if isinstance(self.bits, str):
            return -1, 1
        return -(2 ** (self.bits - 1)), 2 ** (self.bits - 1) - 1


ACTIVATIONS = ("sigmoid", "tanh", "elliott", "relu")
_POSITIVE = number(1e-9, 1e6)


@dataclass(frozen=True)
class CPSOSettings:
    seed: int = option(0, SEED, "seed of every random draw")
    iterations: int = option(500, ITERATIONS, "iterations of a run; in each, every subswarm has one turn")
    hidden: int = option(100, whole(1, 100_000), "hidden units")
    activation: str = option("sigmoid", choice(*ACTIVATIONS), "hidden activation: " + ", ".join(ACTIVATIONS))
    output: str = option("same", choice("same", "linear"), "output activation: same as the hidden one, or linear")
    loss: str = option("mse", choice("mse", "hinge"), "mse, or hinge: an output past its target costs nothing")
    input_range: tuple[float, float] | str = option(
        "activation",
        word_or({word: word for word in ("activation", "centred", "standard")}, _interval),
        "activation (its output range), centred (mean 0), standard (mean 0, sd 1), or LOW,HIGH",
    )
    target_range: tuple[float, float] | str = option(
        "activation", word_or({"activation": "activation"}, _interval), "activation (0.1,0.9 or -0.9,0.9), or LOW,HIGH"
    )
    weight_decay: float = option(0.0, number(0, 1e3), "adds this times the sum of squared weights to the error")
    bound: float | None = option(0.5, optional(_POSITIVE), "weights stay within plus and minus this; none for no bound")
    final_bound: float | None = option(None, optional(_POSITIVE), "the bound moves linearly to this over the run")
    init_range: float | None = option(
        None, optional(_POSITIVE), "first positions lie within plus and minus this; none takes half the bound, or 1"
    )
    subswarms: int = option(5, whole(1, 100_000), "subswarms, whatever the number of ranks; 1 is plain PSO")
    particles: int = option(10, whole(1, 4096), "particles of a subswarm")
    grouping: str = option(
        "contiguous", choice("contiguous", "random", "unit"), "contiguous, random, or unit: a subswarm a hidden unit"
    )
    update: str = option("sequential", choice("sequential", "parallel"), "subswarms move: sequential or parallel")
    inertia: float = option(0.729844, number(0, 100), "inertia weight")
    cognitive: float = option(1.496180, number(0, 100), "pull c1 towards the personal best")
    social: float = option(1.496180, number(0, 100), "pull c2 towards the neighbourhood best")
    constriction: bool = option(False, switch, "Clerc's factor in place of the inertia weight; c1 and c2 become 2.05")
    max_velocity: float | None = option(None, optional(_POSITIVE), "limit on each component of a velocity")
    topology: str = option("gbest", choice("gbest", "ring", "von-neumann"), "neighbourhood: gbest, ring or von-neumann")
    rescore: bool = option(False, switch, "score personal bests again at each turn, in the present context")
    steps: int = option(1, whole(1, 1000), "PSO steps of a subswarm in one turn")
    batch_size: int | None = option(None, optional(whole(1, 10**8)), "rows drawn for each iteration; none takes all")
    focus_rows: int | None = option(
        None, optional(whole(1, 10**8)), "score only this many rows of the batch, drawn by the size of their error"
    )
    radius: float | None = option(
        None, optional(_POSITIVE), "at each turn, restart the particles within this distance of the context"
    )
    final_radius: float = option(0.0, number(0, 1e6), "the radius shrinks to this over the run")
    output_radius: float = option(0.15, number(0, 1e3), "radius of output weights, as a share of the radius")

    def __post_init__(self) -> None:
        if self.final_bound is not None and self.bound is None:
            raise InputError("--final-bound needs a --bound to start from")
        if self.bound is not None and self.init_range is not None and self.init_range > self.bound:
            raise InputError(f"--init-range {self.init_range:g} reaches past --bound {self.bound:g}")
        if self.constriction and self.cognitive + self.social <= 4:
            raise InputError(
                f"--constriction needs --cognitive plus --social above 4, not {self.cognitive + self.social:g}"
            )

    @property
    def parts(self) -> int:
        return self.hidden if self.grouping == "unit" else self.subswarms


Settings = DDESettings | CPSOSettings
METHODS: dict[str, type[DDESettings] | type[CPSOSettings]] = {"dde": DDESettings, "cpso": CPSOSettings}
