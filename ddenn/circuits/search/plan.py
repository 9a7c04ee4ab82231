"""The islands of a run: the size, the form and the evaluations of each."""

import math
from typing import NamedTuple

from ddenn.circuits.kernels.state import LONGEST_VISIT
from ddenn.circuits.settings import CircuitSettings
from ddenn.errors import InputError

POLISHES = 30  # of each size while it is trimmed, at most, and as many again to meet a false-alarm rate
LUTS_A_LOOKUP = 2.1  # one for its truth table, and the rest to count its vote
_EVALUATIONS = 1_200_000  # of a run with the default settings on a table of some thousand rows
_LUTS_A_VOTE = 5.5  # of four inputs, for a rule of products
_FITTING_SHARE = 0.7  # of the iterations; the others refit
_LEAST_LOOKUP_LUTS = 12  # for each class; below that, counting the votes takes too much of the budget
_LOOKUP_COST = 3  # an evaluation of a lookup takes about as long as this many of a factor
_TEAM_LUTS = 56  # a circuit of n * n times this size has n teams
_LEAST_TEAM_ROWS = 20_000  # with fewer, an iteration is too short to be worth sharing
_LEAST_TEAM_EVALUATIONS = 100  # likewise, for each team


class Form(NamedTuple):
    voting: bool
    sharpness: float = 1.0  # a vote multiplies a class's odds by this
    margin: float = 1.0  # the odds by which a row's class must lead for its probability to be a half
    lookups: bool = False  # whether each rule is one LUT with any truth table, and not an OR of a few products


class IslandPlan(NamedTuple):
    size: int  # in LUTs
    room: int  # the four-input LUTs that hold about as much logic
    voting: bool
    sharpness: float
    margin: float
    lookups: bool
    evaluations: int  # in each iteration
    teams: int  # of classes, which share those evaluations and can each have a rank
    least_penalty: float  # the rows that a LUT must put right, however much room is left

    @property
    def polish(self) -> int:
        """The evaluations of one polish."""
        return self.evaluations // 4

    @property
    def gates(self) -> float:
        """The gates to aim at. A small circuit is quick to count, so it starts too large and is trimmed to fit."""
        return self.size * (0.95 + 0.9 / math.sqrt(self.size))


def refits(settings: CircuitSettings) -> bool:
    """Says whether the winners go on to train on all rows. A false-alarm rate needs rows that they have not seen."""
    return settings.refit and settings.false_alarms is None


def fitting_iterations(settings: CircuitSettings) -> int:
    """Counts the iterations before the best island of each size is chosen."""
    return round(_FITTING_SHARE * settings.iterations) if refits(settings) else settings.iterations


def _room(size: int, lut_inputs: int) -> int:
    """Converts a size to four-input LUTs. In a tree of gates, each LUT joins one signal fewer than it has inputs."""
    return size * (lut_inputs - 1) // 3


def _votes(votes_a_class: float, scale: float, lead: float, lookups: bool = False) -> Form:
    """Gives a form of votes. The more votes a class can afford, the less each one counts."""
    return Form(True, math.exp(min(2.4, scale / math.sqrt(votes_a_class))), math.exp(lead), lookups)


def _forms(settings: CircuitSettings, size: int, classes: int, images: bool) -> list[Form]:
    """Lists the forms worth trying. Counting votes takes LUTs for each class, and long lists overfit.

    Blunt votes resist noise, and sharp ones fit detail.
    """
    form, room = settings.form, _room(size, settings.lut_inputs)
    wants_lookups = form == "lookups" or (form == "both" and images and settings.allows_lookups)
    if wants_lookups and size >= _LEAST_LOOKUP_LUTS * classes:
        return [_votes(size / (LUTS_A_LOOKUP * classes), scale, lead, True) for scale, lead in ((4, 0.5), (5.5, 1))]

    votes = room / (_LUTS_A_VOTE * classes)
    sharp, medium, blunt = (_votes(votes, scale, lead) for scale, lead in ((7, -1), (5, -0.5), (3.2, 0)))
    if form == "list" or (form != "votes" and classes > 2 and room < 14 * classes):
        return [Form(False)]
    return [blunt, sharp] if form == "votes" or room > 30 * classes else [Form(False), medium]


def _teams(settings: CircuitSettings, form: Form, size: int, rows: int, classes: int, evaluations: int) -> int:
    """Counts an island's teams. A larger circuit has more, and each has at least two classes."""
    if not form.voting or form.lookups or settings.max_inputs or rows < _LEAST_TEAM_ROWS:
        return 1
    return max(1, min(classes // 2, round(math.sqrt(size / _TEAM_LUTS)), evaluations // _LEAST_TEAM_EVALUATIONS))


def _least_penalty(form: Form, rare_weight: float) -> float:
    """Gives the floor of the penalty for a LUT.

    A list has no margin to spend LUTs on. And a LUT must do more than fence off one heavy row of a rare class.
    """
    return max(0.03, (rare_weight - 1) / 2) if form.voting else max(0.3, rare_weight - 1)


def _evaluations_by_size(settings: CircuitSettings, rows: int) -> list[int]:
    """Shares a run's evaluations among the sizes, and gives those of one island in one iteration."""
    shares = [6 + math.sqrt(size) for size in settings.sizes]
    polishing = POLISHES / 4 * (1 if settings.false_alarms is None else 2)
    iterations = (settings.islands - 1) * fitting_iterations(settings) + settings.iterations + polishing  # of a size

    least = math.ceil(4 * LONGEST_VISIT * iterations * sum(shares) / shares[0])
    if settings.evaluations and settings.evaluations < least:
        raise InputError(
            f"--evaluations {settings.evaluations} is too few for {settings.parts} islands and {settings.iterations} "
            f"iterations; give at least {least}, or lower --iterations, --islands or --max-luts"
        )

    total = _EVALUATIONS * settings.effort * (settings.max_luts / 1600) ** 0.2 * min(1, math.sqrt(rows / 2000))
    total = total * settings.islands / 2
    total = min(max(total, least), settings.evaluations or math.inf)
    return [int(total * share / sum(shares) / iterations) for share in shares]


def plan_islands(
    settings: CircuitSettings, rows: int, classes: int, images: bool = False, rare_weight: float = 1
) -> list[IslandPlan]:
    """Plans `settings.islands` islands for each size, by rising size. `Goal.rare_weight` gives `rare_weight`."""
    plans = []
    for size, evaluations in zip(settings.sizes, _evaluations_by_size(settings, rows), strict=True):
        forms = _forms(settings, size, classes, images)
        for island in range(settings.islands):
            form = forms[island % len(forms)]
            own = evaluations // _LOOKUP_COST if form.lookups else evaluations
            teams = _teams(settings, form, size, rows, classes, own)
            room = _room(size, settings.lut_inputs)
            plans.append(IslandPlan(size, room, *form, own, teams, _least_penalty(form, rare_weight)))
    return plans
