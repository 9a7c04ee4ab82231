"""The settings of cooperative PSO."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ddenn.errors import InputError
from ddenn.optimisers.settings import (
    BITS,
    EVALUATIONS,
    ITERATIONS,
    SEED,
    call_size_option,
    count_repeats_option,
    layer_sizes,
    record_limit_option,
    start_option,
)
from ddenn.options import (
    NETWORKS,
    ROWS,
    SCORES,
    choice,
    flag,
    in_keywords,
    number,
    option,
    optional,
    several,
    switch,
    whole,
    word_or,
)
from ddenn.user_code import word_or_function

ACTIVATIONS = ("sigmoid", "tanh", "elliott", "relu", "threshold")
BOUND_RULES = ("redraw", "redraw-at-rest", "clip", "reflect")
_POSITIVE = number(1e-9, 1e6)


def _interval(value: Any) -> tuple[float, ...]:
    ends = several(number(-1e3, 1e3))(value)
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError("LOW,HIGH with LOW below HIGH")
    return ends


@dataclass(frozen=True)
class CPSOSettings:
    """The settings of `ddenn cpso`, with `_` for `-` in their names.

    A stored file that lacks a setting is read as having its default. `--preset paper` differs from these in three.
    """

    seed: int = option(0, SEED, "seed of every random draw")
    iterations: int = option(500, ITERATIONS, "iterations of a run; in each, every subswarm has one turn")
    evaluations: int | None = option(None, EVALUATIONS, "most evaluations of a run")
    stop_error: float = option(
        0.0, number(-sys.float_info.max, sys.float_info.max), "a run ends at an error below this; 0 for never", SCORES
    )
    start: str | None = start_option()
    call_size: int = call_size_option()
    hidden: int | tuple[int, ...] = option(
        100, layer_sizes(100_000), "hidden units, or those of several layers, as in 64,32", NETWORKS
    )
    activation: str = option(
        "sigmoid",
        word_or_function(choice(*ACTIVATIONS)),
        f"hidden activation: {', '.join(ACTIVATIONS)}, or FILE.py:FUNCTION",
        ROWS,
    )
    output: str = option("same", choice("same", "linear"), "output activation: same as the hidden one, or linear", ROWS)
    loss: str = option("mse", choice("mse", "hinge"), "mse, or hinge: an output past its target costs nothing", ROWS)
    input_range: tuple[float, float] | str = option(
        "activation",
        word_or({word: word for word in ("activation", "centred", "standard")}, _interval),
        "inputs are scaled to: activation (its output range), centred (mean 0), standard (mean 0, sd 1), or LOW,HIGH",
        ROWS,
    )
    target_range: tuple[float, float] | str = option(
        "activation",
        word_or({"activation": "activation"}, _interval),
        "targets of the outputs: LOW,HIGH, or activation (0.1,0.9 for sigmoid and relu outputs, else -0.9,0.9)",
        ROWS,
    )
    weight_decay: float = option(0.0, number(0, 1e3), "adds this times the sum of squared weights to the error", ROWS)
    bound: float | None = option(
        0.5, optional(_POSITIVE), "weights stay within plus and minus this; none for no bound", ROWS
    )
    final_bound: float | None = option(None, optional(_POSITIVE), "the bound moves linearly to this over the run", ROWS)
    at_bound: str = option(
        "redraw",
        choice(*BOUND_RULES),
        "a component that leaves its bounds: redraw (anywhere, and the jump is its velocity); "
        "or, with no velocity left, redraw-at-rest, clip or reflect",
    )
    init_range: float | None = option(
        None,
        optional(_POSITIVE),
        "first positions lie within plus and minus this; none takes half the bound, or 1",
        ROWS,
    )
    subswarms: int = option(5, whole(1, 100_000), "subswarms, whatever the number of ranks; 1 is plain PSO")
    particles: int = option(10, whole(1, 4096), "particles of a subswarm")
    grouping: str = option(
        "contiguous",
        choice("contiguous", "random", "unit"),
        "a subswarm's variables: contiguous, random (anew in each iteration), or unit (those of one hidden unit)",
    )
    update: str = option(
        "sequential", choice("sequential", "parallel"), "subswarms move in turn (sequential) or all at once (parallel)"
    )
    move: str = option(
        "particles",
        choice("particles", "centre"),
        "what moves: the particles, as in the paper; or each subswarm's centre, pulled by particles that only probe "
        "around it, which needs --radius",
        ROWS,
    )
    global_best: str = option(
        "recorded",
        choice("recorded", "context"),
        "what a subswarm follows: the personal best with the lowest recorded error, or its own part of the context",
    )
    context_update: str = option(
        "always",
        choice("always", "improving"),
        "the context takes a subswarm's best: always, or only where that is improving; "
        "--update parallel, --rescore and --radius imply the latter",
    )
    inertia: float = option(0.729844, number(0, 100), "inertia weight: the share of its velocity that a particle keeps")
    cognitive: float = option(1.496180, number(0, 100), "pull c1 towards the personal best")
    social: float = option(1.496180, number(0, 100), "pull c2 towards the neighbourhood best")
    constriction: bool = option(False, switch, "Clerc's factor in place of the inertia weight; c1 and c2 become 2.05")
    max_velocity: float | None = option(
        None, optional(_POSITIVE), "limit on each component of a velocity; for a function, a share of half its range"
    )
    topology: str = option("gbest", choice("gbest", "ring", "von-neumann"), "neighbourhood: gbest, ring or von-neumann")
    rescore: bool = option(False, switch, "score personal bests again at each turn, in the present context")
    steps: int = option(1, whole(1, 1000), "PSO steps of a subswarm in one turn")
    rotated_share: float = option(
        0.0,
        number(0, 1),
        "share of particles whose random pulls lie along the main axes of the personal bests, not along the variables",
        SCORES,
    )
    renew_after: int | None = option(
        None, optional(whole(1, 10**8)), "scatter a subswarm anew after this many turns with no better best", SCORES
    )
    batch_size: int | None = option(
        None, optional(whole(1, 10**8)), "rows drawn for each iteration; none takes all", ROWS
    )
    focus_rows: int | None = option(
        None,
        optional(whole(1, 10**8)),
        "score only this many rows of the batch, drawn by the size of their error",
        ROWS,
    )
    radius: float | None = option(
        None,
        optional(_POSITIVE),
        "at each turn, restart the particles within this distance of the context; "
        "for a function, a share of half a variable's range",
    )
    final_radius: float = option(0.0, number(0, 1e6), "the radius shrinks to this over the run")
    output_radius: float = option(0.15, number(0, 1e3), "radius of output weights, as a share of the radius", ROWS)
    bits: int | str | None = option(
        None, BITS, "integer weights of this many bits, or ternary, for threshold or relu units; none is real", ROWS
    )
    probe_width: float = option(
        0.4, number(0.01, 10), "with --bits, how far a probe moves a unit's sum, as a share of a typical sum", ROWS
    )
    output_margin: float = option(
        2.5, number(0.01, 10), "with --bits, the lead that a row's own output needs, in typical output sums", ROWS
    )
    image_shift: int | str = option(
        0,
        word_or({"auto": "auto"}, whole(0, 8)),
        "with --bits, move each training image by up to this many pixels each way; auto goes by the images' size",
        ROWS,
    )
    count_repeats: bool = count_repeats_option()
    record_limit: int | None = record_limit_option()

    @in_keywords
    def __post_init__(self) -> None:
        if self.final_bound is not None and self.bound is None:
            raise InputError("--final-bound needs a --bound to start from")
        if self.bound is not None and self.init_range is not None and self.init_range > self.bound:
            raise InputError(f"--init-range {self.init_range} reaches past --bound {self.bound}")
        if self.constriction and self.cognitive + self.social <= 4:
            raise InputError(
                f"--constriction needs --cognitive plus --social above 4, not {self.cognitive + self.social}"
            )
        if self.move == "centre" and (self.radius is None or self.steps > 1 or self.particles % 2):
            raise InputError("--move centre needs a --radius, --steps 1 and an even number of --particles")

        if self.bits is None:
            if self.activation == "threshold":
                raise InputError("--activation threshold needs --bits, such as --bits ternary")
            for name in ("probe_width", "output_margin", "image_shift"):
                if getattr(self, name) != getattr(CPSOSettings, name):
                    raise InputError(f"{flag(name)} is for integer networks, and so needs --bits")

    @property
    def parts(self) -> int:
        """The number of subswarms."""
        if self.grouping != "unit":
            return self.subswarms
        return sum(self.hidden) if isinstance(self.hidden, tuple) else self.hidden

    @property
    def candidates_at_once(self) -> int:
        return self.particles * (self.parts if self.update == "parallel" else 1)

    def evaluations_after(self, iteration: int) -> int:
        """The particles that a run has scored by the end of `iteration`. Checks of the context are not among them."""
        particles = self.parts * self.particles
        return (particles if self.move == "particles" else 1) + iteration * particles * (self.steps + self.rescores)

    @property
    def errors_go_stale(self) -> bool:
        """Whether the rows or the bound change, so that the errors of two iterations cannot be compared."""
        return any((self.batch_size, self.focus_rows, self.final_bound))

    @property
    def rescores(self) -> bool:
        """Whether a turn begins by scoring the personal bests again. A restart keeps none."""
        return self.radius is None and (self.rescore or self.grouping == "random" or self.errors_go_stale)

    @property
    def trusts_records(self) -> bool:
        """Whether a subswarm's global best is chosen by errors that were recorded in earlier contexts."""
        return self.global_best == "recorded" and self.radius is None and not self.rescores

    @property
    def context_may_worsen(self) -> bool:
        """Whether the context takes a subswarm's global best without a check."""
        return self.trusts_records and self.update == "sequential" and self.context_update == "always"

    def length_matters(self) -> str | None:
        """Why a run with more iterations does not begin as this one does, or None if it does."""
        if self.radius is not None and self.final_radius != self.radius:
            return "the radius shrinks over the run"
        if self.final_bound not in (None, self.bound):
            return "the bound moves over the run"
        return None


def paper_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """Where `--preset paper` differs from the defaults, for a network on rows with the activation `given`.

    The paper's section III-C1 requires the context's rule. It is silent on the others, which were fitted to Table II.
    """
    targets = (-0.9, 0.9) if given.get("activation") == "elliott" else (0.1, 0.9)
    return {"context_update": "improving", "output": "linear", "target_range": targets}
