"""Cooperative PSO (Van den Bergh and Engelbrecht 2004), with the equations of Rakitianskaia and Engelbrecht 2014."""

from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ddenn import streams
from ddenn.errors import InputError
from ddenn.optimisers import comparison
from ddenn.optimisers.protocol import Space
from ddenn.optimisers.pso import swarm
from ddenn.optimisers.pso.ask_tell import Asking, AskTell
from ddenn.optimisers.pso.grouping import deal, groups_for, places_of
from ddenn.optimisers.pso.ranges import Ranges, bound_at, first_particles, limits, radius_at, ranges_of
from ddenn.optimisers.pso.settings import CPSOSettings
from ddenn.options import in_keywords

_MOST_ROTATED = 1024  # the cost of finding the principal axes grows with the cube of their number
_NOTICEABLE = 1e-12  # a smaller share of an error is rounding, and does not keep a subswarm from being renewed


class _Turn(NamedTuple):
    """The subswarms that move together: one, or all. The arrays have an entry for each of their variables."""

    subswarms: slice
    variables: np.ndarray
    owners: np.ndarray  # its subswarm, counted from the first of this turn
    slots: np.ndarray  # its place in that subswarm's group

    @property
    def swarms(self) -> int:
        """The number of subswarms."""
        return int(self.owners[-1]) + 1


class CooperativePSO(AskTell):
    """One run of cooperative PSO.

    Each subswarm searches a group of the variables. A particle is scored by putting it into the context vector, which
    holds the best values of all the others.

    Parameters
    ----------
    space
        The variables, with their bounds.
    settings
        Those that are about networks or rows are not used.
    draws
        The run's random numbers. The default is run 0 of `settings.seed`.
    x0
        A point to start from, or one in each row. They are scored first, and the best becomes the context.
    groups
        The indices of each subswarm's variables, in place of `settings.grouping` and `settings.subswarms`.
    ranges
        Where particles start, and the units of `radius` and `max_velocity`. The default follows from the bounds.

    Examples
    --------
    >>> search = CooperativePSO(Space.uniform(10, -5, 5), CPSOSettings(rescore=True))
    >>> while search.iteration <= 100:
    ...     search.tell((search.ask() ** 2).sum(axis=1))
    >>> search.error < 1e-6
    True
    """

    _KEPT = ("context", "context_error", "positions", "velocities", "bests", "best_errors", "idle_turns", "places")

    @in_keywords
    def __init__(
        self,
        space: Space,
        settings: CPSOSettings,
        draws: streams.Draws | None = None,
        x0: ArrayLike | None = None,
        groups: Sequence[np.ndarray] | None = None,
        ranges: Ranges | None = None,
    ) -> None:
        if groups is None and settings.grouping == "unit":
            raise InputError("--grouping unit is for networks; a function takes contiguous or random")
        if groups is None and settings.subswarms > space.size:
            raise InputError(f"--subswarms {settings.subswarms} is more than the {space.size} variables")

        self.settings = settings
        self.draws = draws or streams.NumpyDraws(settings.seed, 0)
        self._ranges = ranges or ranges_of(space)
        self._low, self._high = limits(space)
        self._neighbours = swarm.neighbours(settings.topology, settings.particles)

        self._regroups = groups is None and settings.grouping == "random"
        if groups is None:
            groups = groups_for(settings, space.size, self.draws, 0)
        self.places = places_of(groups, space.size)
        if settings.rotated_share and self.places.shape[1] > _MOST_ROTATED:
            raise InputError(f"--rotated-share takes at most {_MOST_ROTATED} variables a subswarm; raise --subswarms")

        # Row i of these holds particle i of every subswarm, each in its own variables.
        self.positions, self.velocities = first_particles(self._ranges, settings.particles, self.draws)
        self.bests = self.positions.copy()  # the personal bests
        self.best_errors = np.full((len(self.places), settings.particles), np.inf)
        self.idle_turns = np.zeros(len(self.places), np.int64)  # since each subswarm last improved the context

        self._starts = self.positions[:1].copy() if x0 is None else space.nearest(np.atleast_2d(x0).astype(float))
        self.context = self._starts[0].copy()
        self.context_error = np.inf

        self.evaluations_an_iteration = self.best_errors.size * (settings.steps + settings.rescores)
        super().__init__(space, self.context, self.evaluations_an_iteration + len(self.places) + len(self._starts))

    def observe(self) -> dict[str, Any]:
        """Gives the swarm's `diversity` (eq. 8)."""
        return {"diversity": swarm.diversity(deal(self.places, self.positions - self.context))}

    def _iterate(self) -> Asking:
        """Takes step 2 of the paper's pseudocode. Each `yield` gives candidates and takes their errors."""
        settings, size = self.settings, self.space.size
        if settings.final_bound is not None:
            self._move_bound()

        if self.iteration == 0:
            yield from self._score_starts()
        elif settings.rescore or settings.errors_go_stale:
            (self.context_error,) = yield self.context[None]

        if self._regroups:
            self.places = places_of(groups_for(settings, size, self.draws, self.iteration), size)

        together = len(self.places) if settings.update == "parallel" else 1
        for first in range(0, len(self.places), together):
            subswarms = slice(first, first + together)
            places = self.places[subswarms]
            owners, slots = np.nonzero(places < size)
            yield from self._take_turn(_Turn(subswarms, places[owners, slots], owners, slots))

    def _move_bound(self) -> None:
        self._high = np.full(self.space.size, bound_at(self.settings, self.iteration))
        self._low = -self._high
        self.context = self.context.clip(self._low, self._high)
        self.bests = self.bests.clip(self._low, self._high)

    def _score_starts(self) -> Asking:
        """Makes the best start points the first particles, and the best of all the context."""
        errors = yield self._starts
        leading = self._starts[comparison.ranking(errors)[: self.settings.particles]]

        self.positions[: len(leading)] = leading
        self.bests[: len(leading)] = leading
        self.context, self.context_error = leading[0].copy(), errors.min()

    def _take_turn(self, turn: _Turn) -> Asking:
        """Moves and scores the particles of a turn's subswarms, and offers their global bests to the context."""
        settings, variables, owners = self.settings, turn.variables, turn.owners
        recorded = self.best_errors[turn.subswarms]
        by_record = self.iteration > 0 and settings.trusts_records
        global_best, lowest = self._global_bests(turn, by_record)
        to_beat = lowest

        # Iteration 0 only scores the first positions. Step -1 scores the personal bests again.
        steps = range(-settings.rescores, settings.steps) if self.iteration else range(1)
        for step in steps:
            if step < 0:
                recorded[:] = np.inf
            elif self.iteration and step == 0 and settings.radius is not None:
                self._restart(turn, global_best)
            elif self.iteration:
                self._move(turn, global_best, step)

            points = (self.bests if step < 0 else self.positions)[:, variables]
            errors = yield from self._score(turn, points)

            better = comparison.beats(errors, recorded)
            recorded[better] = errors[better]
            self.bests[:, variables] = np.where(better[owners].T, points, self.bests[:, variables])

            leaders = points[comparison.best(errors, axis=1)[owners], np.arange(len(variables))]
            global_best = np.where(comparison.beats(errors.min(axis=1), lowest)[owners], leaders, global_best)
            lowest = np.minimum(lowest, errors.min(axis=1))

        if by_record and settings.context_may_worsen:
            self.context[variables] = global_best
        else:
            yield from self._offer(turn, global_best, lowest, comparison.beats(lowest, to_beat))

        if settings.renew_after is not None:
            self._renew_idle(turn, improved=comparison.beats(lowest + _NOTICEABLE * np.abs(lowest), to_beat))

    def _global_bests(self, turn: _Turn, by_record: bool) -> tuple[np.ndarray, np.ndarray]:
        """Gives the global bests of a turn's subswarms, in one row, and the error of each.

        A global best is the context's own slice. In the paper it is chosen `by_record`: it is the personal best with
        the lowest error, though that error was recorded in an earlier context.
        """
        recorded = self.best_errors[turn.subswarms]
        in_context = self.context[turn.variables]
        if not by_record:
            return in_context, np.full(len(recorded), self.context_error)

        lowest = recorded.min(axis=1)
        remembered = self.bests[comparison.best(recorded, axis=1)[turn.owners], turn.variables]
        return np.where(lowest[turn.owners] < np.inf, remembered, in_context), lowest

    def _score(self, turn: _Turn, points: np.ndarray) -> Generator[np.ndarray, np.ndarray, np.ndarray]:
        """Asks for the error of each particle of each subswarm, when it is put into the context vector."""
        candidates = np.tile(self.context, (turn.swarms, len(points), 1))
        candidates[turn.owners, :, turn.variables] = points.T

        errors = yield candidates.reshape(-1, self.space.size)
        return errors.reshape(turn.swarms, len(points))

    def _offer(self, turn: _Turn, global_best: np.ndarray, errors: np.ndarray, found_now: np.ndarray) -> Asking:
        """Puts into the context each global best that makes it no worse. Slices that each help can hurt together."""
        unchanged = True
        for subswarm in comparison.ranking(errors)[: np.count_nonzero(errors < np.inf)]:
            own = turn.owners == subswarm
            offered = self.context.copy()
            offered[turn.variables[own]] = global_best[own]
            if np.array_equal(offered, self.context):
                continue

            if found_now[subswarm] and unchanged:  # it was scored in this very context
                error = errors[subswarm]
            else:
                (error,) = yield offered[None]

            if comparison.accepts(error, self.context_error) and error < np.inf:
                self.context, self.context_error = offered, error
                unchanged = False

    def _fractions(self, turn: _Turn, rows: int, stream: int) -> tuple[np.ndarray, np.ndarray]:
        """Draws two random fractions for each variable, in `rows` rows. Each subswarm has its own stream."""
        width = self.places.shape[1]
        words = self.draws.words(rows * width, self.iteration, stream + turn.subswarms.start, turn.swarms)
        words = words.reshape(turn.swarms, rows, width)
        return swarm.two_fractions(words[turn.owners, :, turn.slots].T)

    def _neighbourhood_bests(self, turn: _Turn, global_best: np.ndarray) -> np.ndarray:
        """Gives the point that each particle follows."""
        if not self._neighbours.size:
            return global_best

        place = comparison.best(self.best_errors[turn.subswarms, self._neighbours], axis=2)
        best_neighbour = self._neighbours[np.arange(self.settings.particles), place]
        return self.bests[best_neighbour[turn.owners].T, turn.variables]

    def _move(self, turn: _Turn, global_best: np.ndarray, step: int) -> None:
        """Updates the velocities and positions of a turn's particles (eqs. 1 to 3)."""
        settings, variables, count = self.settings, turn.variables, self.settings.particles
        x = self.positions[:, variables]
        first, second = self._fractions(turn, 2 * count, streams.MOVE + step * swarm.STEP_STREAMS)
        r1, r2 = first[:count], second[:count]

        inertia, c1, c2 = swarm.coefficients(settings)
        cognitive = c1 * (self.bests[:, variables] - x)
        social = c2 * (self._neighbourhood_bests(turn, global_best) - x)
        pulls = r1 * cognitive + r2 * social
        if settings.rotated_share:
            self._rotate(turn, pulls, (r1, cognitive), (r2, social))

        velocity = inertia * self.velocities[:, variables] + pulls  # eq. 2
        if settings.max_velocity is not None:
            limit = settings.max_velocity * self._ranges.velocity[variables]
            velocity = velocity.clip(-limit, limit)
        moved = x + velocity  # eq. 1

        low, high = self._low[variables], self._high[variables]
        nearest = moved.clip(low, high)
        anywhere = low + second[count:] * (high - low)
        returned, returned_velocity = swarm.AT_BOUND[settings.at_bound](x, moved, nearest, anywhere)  # eq. 3

        inside = moved == nearest
        self.positions[:, variables] = np.where(inside, moved, returned.clip(low, high))
        self.velocities[:, variables] = np.where(inside, velocity, returned_velocity)

    def _rotate(self, turn: _Turn, pulls: np.ndarray, *terms: tuple[np.ndarray, np.ndarray]) -> None:
        """Gives some particles, evenly spaced, their random pulls along the principal axes of the personal bests."""
        rotated_so_far = np.floor(np.arange(len(pulls) + 1) * self.settings.rotated_share)
        rows = np.flatnonzero(np.diff(rotated_so_far))[:, None]

        for subswarm in range(turn.swarms):
            own = np.flatnonzero((turn.owners == subswarm) & (self._ranges.velocity[turn.variables] > 0))
            unit = self._ranges.velocity[turn.variables[own]]
            axes = swarm.main_axes(self.bests[:, turn.variables[own]] / unit)

            along_axes = sum(r[rows, own] * (pull[rows, own] / unit @ axes) for r, pull in terms)
            pulls[rows, own] = along_axes @ axes.T * unit

    def _restart(self, turn: _Turn, centre: np.ndarray) -> None:
        """Puts the particles at rest within the radius of `centre`, in mirrored pairs."""
        variables, count = turn.variables, self.settings.particles
        reach = radius_at(self.settings, self.iteration) * self._ranges.radius[variables]
        _, fractions = self._fractions(turn, (count + 1) // 2, streams.RESTART)
        offsets = reach * (2 * fractions - 1)
        mirrored = np.stack([offsets, -offsets], axis=1).reshape(-1, len(variables))[:count]

        self._put_at_rest(variables, (centre + mirrored).clip(self._low[variables], self._high[variables]))
        self.best_errors[turn.subswarms] = np.inf

    def _renew_idle(self, turn: _Turn, improved: np.ndarray) -> None:
        """Scatters the particles of each subswarm that has found nothing better for `renew_after` turns."""
        idle_turns = self.idle_turns[turn.subswarms]
        idle_turns[:] = np.where(improved, 0, idle_turns + 1)
        idle = idle_turns == self.settings.renew_after
        if not idle.any():
            return

        own = idle[turn.owners]
        variables = turn.variables[own]
        fractions, _ = self._fractions(turn, len(self.bests), streams.REDRAW)
        scattered = self._ranges.centre[variables] + self._ranges.start[variables] * (2 * fractions[:, own] - 1)

        self._put_at_rest(variables, scattered)
        self.best_errors[turn.subswarms][idle] = np.inf
        idle_turns[idle] = 0

    def _put_at_rest(self, variables: np.ndarray, positions: np.ndarray) -> None:
        """Gives the particles new positions in these variables, which are also their personal bests."""
        self.positions[:, variables] = positions
        self.bests[:, variables] = positions
        self.velocities[:, variables] = 0
