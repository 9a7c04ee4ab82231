"""The islands of a run: the size, the form and the evaluations of each."""

import math
from typing import NamedTuple

from ddenn.circuits.kernels.state import LONGEST_VISIT
from ddenn.circuits.settings import CircuitSettings
from ddenn.errors import InputError

POLISHES = 30  # of each size while it is trimmed, at most, and as many again to meet a false-alarm rate
_EVALUATIONS = 1_200_000  # of a run with the default settings on a table of some thousand rows
_LUTS_A_VOTE = 5.5
_FITTING_SHARE = 0.7  # of the iterations; the others refit


class IslandPlan(NamedTuple):
    size: int  # in LUTs
    voting: bool
    sharpness: float  # a vote multiplies a class's odds by this
    margin: float  # the odds by which a row's class must lead for its probability to be a half
    evaluations: int  # in each iteration

    @property
    def polish(self) -> int:
        """The evaluations of one polish."""
        return self.evaluations // 4

    @property
    def least_charge(self) -> float:
        """The rows that a LUT must put right, however much room is left. A list has no margin to spend LUTs on."""
        return 0.03 if self.voting else 0.3

    @property
    def gates(self) -> float:
        """The gates to aim at. A small circuit is quick to count, so it starts too large and is trimmed to fit."""
        return self.size * (0.95 + 0.9 / math.sqrt(self.size))


def refits(settings: CircuitSettings) -> bool:
    """A false-alarm rate can only be checked on rows that training has not seen."""
    return settings.refit and settings.false_alarms is None


def fitting_iterations(settings: CircuitSettings) -> int:
    """The iterations before the best island of each size is chosen."""
    return round(_FITTING_SHARE * settings.iterations) if refits(settings) else settings.iterations


def _forms(form: str, size: int, classes: int) -> list[tuple[bool, float, float]]:
    """The forms worth trying, with sharpness and margin. Counting votes takes LUTs for each class; long lists overfit.

    The more votes a class can afford, the less each one counts. Blunt votes resist noise, and sharp ones fit detail.
    """
    spread = math.sqrt(size / (_LUTS_A_VOTE * classes))
    sharp, medium, blunt = (
        (True, math.exp(min(2.4, scale / spread)), math.exp(lead)) for scale, lead in ((7, -1), (5, -0.5), (3.2, 0))
    )
    first_match = False, 1.0, 1.0
    if form == "list" or (form == "both" and classes > 2 and size < 14 * classes):
        return [first_match]
    return [blunt, sharp] if form == "votes" or size > 30 * classes else [first_match, medium]


def plan_islands(settings: CircuitSettings, rows: int, classes: int) -> list[IslandPlan]:
    """By rising size, with `settings.islands` for each."""
    shares = [6 + math.sqrt(size) for size in settings.sizes]
    fitting = fitting_iterations(settings)
    iterations = (
        (settings.islands - 1) * fitting
        + settings.iterations
        + POLISHES / 4 * (1 + (settings.false_alarms is not None))
    )
    total = _EVALUATIONS * settings.effort * (settings.max_luts / 1600) ** 0.2 * min(1, math.sqrt(rows / 2000))
    total = total * settings.islands / 2
    least = math.ceil(4 * LONGEST_VISIT * iterations * sum(shares) / shares[0])
    if settings.evaluations and settings.evaluations < least:
        raise InputError(
            f"--evaluations {settings.evaluations} is too few for {settings.parts} islands and {settings.iterations} "
            f"iterations; give at least {least}, or lower --iterations, --islands or --max-luts"
        )
    total = min(max(total, least), settings.evaluations or math.inf)
    return [
        IslandPlan(size, *forms[island % len(forms)], int(total * share / sum(shares) / iterations))
        for size, share in zip(settings.sizes, shares, strict=True)
        for forms in [_forms(settings.form, size, classes)]
        for island in range(settings.islands)
    ]
