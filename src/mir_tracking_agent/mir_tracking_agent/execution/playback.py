"""Executing a trajectory at a variable speed, forwards or backwards, with a pause at any point."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mir_cell.trajectory import Trajectory

_MAX_RATE_CHANGE = 0.25  # In one period: from rest to full speed in 0.2 s.


class Playback:
    """A position in a trajectory. The arm is at rest there whenever `generate_set_points` is exhausted.

    Attributes:
        position: a waypoint index, which may be fractional.
        speed: the fraction of the trajectory's own speed. Zero decelerates to rest.
    """

    def __init__(self, trajectory: Trajectory) -> None:
        self._waypoints = trajectory.waypoints
        self.position = 0.0
        self.speed = 1.0

    @property
    def fraction(self) -> float:
        """`position`, from 0 at the first waypoint to 1 at the last."""
        return self.position / max(len(self._waypoints) - 1, 1)

    def generate_set_points(self, goal_index: float) -> Iterator[tuple[np.ndarray, float]]:
        """Yield (joints, opening) for each period. The last two are equal, which ends a stream."""
        rate, change = 0.0, _MAX_RATE_CHANGE
        yield self._interpolate_set_point()
        while remaining := abs(goal_index - self.position):
            braking_limit = np.sqrt(2 * change * remaining + change**2 / 4) - change / 2
            rate = min(np.clip(self.speed, rate - change, rate + change), braking_limit)
            if rate <= 0:
                break
            is_arriving = remaining <= min(rate, change) + 1e-9
            step = np.copysign(rate, goal_index - self.position)
            self.position = goal_index if is_arriving else self.position + step
            yield self._interpolate_set_point()
        yield self._interpolate_set_point()

    def _interpolate_set_point(self) -> tuple[np.ndarray, float]:
        index, weight = int(self.position), self.position % 1
        following = self._waypoints[min(index + 1, len(self._waypoints) - 1)]
        values = (1 - weight) * self._waypoints[index] + weight * following
        return values[:7], float(values[7])
