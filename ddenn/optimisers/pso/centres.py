"""Cooperative search in which each subswarm's centre moves, and its particles only probe around it (`--move centre`).

Eqs. 1 and 2 move the centre, with no personal best, and with a pull from all particles in place of that of the best
one. That makes it an evolution strategy with momentum: it learns from every score, where the paper's swarm learns only
from the lowest.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ddenn import streams
from ddenn.optimisers import comparison
from ddenn.optimisers.protocol import Space
from ddenn.optimisers.pso.ask_tell import Asking, AskTell
from ddenn.optimisers.pso.grouping import groups_for, places_of
from ddenn.optimisers.pso.ranges import Ranges, bound_at, first_particles, radius_at
from ddenn.optimisers.pso.settings import CPSOSettings
from ddenn.optimisers.pso.swarm import coefficients, two_fractions


def pair_offsets(settings: CPSOSettings, width: int, draws: streams.Draws, iteration: int) -> np.ndarray:
    """Draws an offset for each mirrored pair of particles. All subswarms use these, so a scorer can share its work."""
    words = draws.words(settings.particles // 2 * width, iteration, streams.RESTART).reshape(-1, width)
    return radius_at(settings, iteration) * (2 * two_fractions(words)[1] - 1)


def probe_diversity(offsets: np.ndarray, places: np.ndarray, ranges: Ranges) -> float:
    """Measures diversity (eq. 8). Mirrored particles lie around the context, so it is their offsets' mean length."""
    radii = np.append(ranges.radius, 0)[places]
    return float(np.sqrt(np.einsum("sw,pw->sp", radii**2, offsets**2)).mean())


def move_centres(
    centres: np.ndarray,
    velocities: np.ndarray,
    pulls: np.ndarray,
    inertia: float,
    social: float,
    max_velocity: float | None = None,
) -> None:
    """Moves `centres` and updates their `velocities`, both in place. This rule serves every kind of network.

    A centre's pull is `gains @ offsets / norm(gains)`, over its mirrored pairs of probes. A pair's gain is how much
    better it scores ahead of the centre than behind. So the pull estimates the direction of the slope from scores,
    and its length does not depend on their scale.
    """
    velocities *= inertia
    velocities += social * pulls  # eq. 2
    if max_velocity:
        velocities.clip(-max_velocity, max_velocity, out=velocities)

    centres += velocities  # eq. 1


class CentredPSO(AskTell):
    """One run on the weights of a network. The arguments are those of `CooperativePSO`; the result is `context`."""

    _KEPT = ("context", "velocity", "places")

    def __init__(
        self,
        space: Space,
        settings: CPSOSettings,
        draws: streams.Draws,
        x0: np.ndarray | None,
        groups: Sequence[np.ndarray] | None,
        ranges: Ranges,
    ) -> None:
        self.settings, self.draws, self._ranges = settings, draws, ranges
        self.places = places_of(groups or groups_for(settings, space.size, draws, 0), space.size)

        self._starts = first_particles(ranges, 1, draws)[0] if x0 is None else x0
        self.context = self._starts[0].astype(float)
        self.velocity = np.zeros(space.size)
        super().__init__(space, self.context, len(self.places) * settings.particles + len(self._starts))

    def observe(self) -> dict[str, Any]:
        """Gives the `diversity` of the last iteration's probes."""
        offsets = pair_offsets(self.settings, self.places.shape[1], self.draws, max(self.iteration - 1, 0))
        return {"diversity": probe_diversity(offsets, self.places, self._ranges)}

    def _iterate(self) -> Asking:
        settings, size = self.settings, self.space.size
        if self.iteration == 0:
            errors = yield self._starts
            self.context = self._starts[comparison.best(errors)].astype(float)
            return

        if settings.grouping == "random":
            self.places = places_of(groups_for(settings, size, self.draws, self.iteration), size)

        shared_offsets = pair_offsets(settings, self.places.shape[1], self.draws, self.iteration)
        scored_in = self.context.copy() if settings.update == "parallel" else self.context
        for places in self.places:
            group = places[places < size]
            offsets = shared_offsets[:, : len(group)] * self._ranges.radius[group]
            yield from self._take_turn(group, offsets, scored_in)

    def _take_turn(self, group: np.ndarray, offsets: np.ndarray, scored_in: np.ndarray) -> Asking:
        """Scores one subswarm's mirrored pairs in the context `scored_in`, and moves its centre."""
        settings, bound = self.settings, bound_at(self.settings, self.iteration)
        candidates = np.tile(scored_in, (settings.particles, 1))
        candidates[:, group] = (scored_in[group] + np.concatenate([offsets, -offsets])).clip(-bound, bound)
        errors = yield candidates

        # Each pair pulls towards its better particle, by how much better that is.
        ahead, behind = errors.reshape(2, -1)
        gains = np.subtract(behind, ahead, out=np.zeros(len(ahead)), where=ahead + behind < np.inf)
        pull = gains @ offsets / (np.linalg.norm(gains) or 1)

        inertia, _, c2 = coefficients(settings)
        centre, velocity = self.context[group], self.velocity[group]
        move_centres(centre, velocity, pull, inertia, c2, settings.max_velocity)
        self.context[group] = centre.clip(-bound, bound)
        self.velocity[group] = velocity
