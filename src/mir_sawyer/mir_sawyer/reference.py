"""The continuous reference trajectory through a stream of set-points."""

from __future__ import annotations

import numpy as np

PERIOD_S = 0.05

_HISTORY_S = 1.0
_FILTER_TAPS_S = (np.arange(5) + 0.5) * PERIOD_S / 5


class ReferenceTrajectory:
    """Linear interpolation between set-points, smoothed by a moving average over `PERIOD_S`.

    The smoothing makes the velocity continuous. If the stream ends abruptly, the reference decelerates
    to the last set-point instead of overshooting it. Queries never look ahead of the given time.

    Attributes:
        end_time_s: when the interpolation reaches the last set-point.
        end_rad: (7,) the last set-point.
    """

    def __init__(self, joints_rad: np.ndarray, now_s: float) -> None:
        self.end_time_s, self.end_rad = now_s, joints_rad
        self._times_s, self._knots_rad = np.array([now_s - PERIOD_S, now_s]), np.array([joints_rad] * 2)

    def append(self, joints_rad: np.ndarray, now_s: float) -> float:
        """Add a ramp of `PERIOD_S` to `joints_rad`, and return when it starts.

        Ramps are queued, so two set-points that arrive together do not double the speed.
        """
        start_s = max(now_s, self.end_time_s)
        first_index = max(int(self._times_s.searchsorted(now_s - _HISTORY_S)) - 1, 0)
        self._times_s = np.append(self._times_s[first_index:], [start_s, start_s + PERIOD_S])
        self._knots_rad = np.vstack([self._knots_rad[first_index:], self.end_rad, joints_rad])
        self.end_time_s, self.end_rad = start_s + PERIOD_S, joints_rad
        return start_s

    def get_position_rad(self, time_s: float) -> np.ndarray:
        return self._interpolate(time_s - _FILTER_TAPS_S).sum(0) / len(_FILTER_TAPS_S)

    def get_velocity_rad_s(self, time_s: float) -> np.ndarray:
        earlier_rad, later_rad = self._interpolate(np.array([time_s - PERIOD_S, time_s]))
        return (later_rad - earlier_rad) / PERIOD_S

    def _interpolate(self, times_s: np.ndarray) -> np.ndarray:
        knot_count = len(self._times_s)
        fractional_indices = np.interp(times_s, self._times_s, np.arange(knot_count))
        indices = np.minimum(fractional_indices.astype(int), knot_count - 2)
        lower_rad = self._knots_rad[indices]
        return lower_rad + (fractional_indices - indices)[:, None] * (
            self._knots_rad[indices + 1] - lower_rad
        )
