"""The velocity controller: from set-points at 20 Hz to joint velocities at 100 Hz."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from mir_sawyer import channels
from mir_sawyer.errors import DriverFault
from mir_sawyer.limits import LimitChecker
from mir_sawyer.reference import PERIOD_S, ReferenceTrajectory
from mir_sawyer.robot import RobotState
from mir_sawyer.tracking import TrackingMonitor

_GAIN_PER_S = 4.0
_MAX_QUEUED_S = 6.5 * PERIOD_S
_SETTLE_S = 0.5
_SET_POINT_RESOLUTION = 1e-6  # Radians or metres.
_ENCODER_NOISE_RAD = 1e-3


class Servo:
    """Follows the set-points of one run. Discard it after any method raises `DriverFault`.

    Attributes:
        opening_m: the gripper set-point that is due; None before the first.
    """

    def __init__(self, limits: LimitChecker, state: RobotState, now_s: float) -> None:
        self._limits = limits
        self._reference = ReferenceTrajectory(state.joints_rad, now_s)
        self._monitor = TrackingMonitor(self._reference, state, limits.pinch_offset_m, now_s)
        self.opening_m: float | None = None
        self._queued_openings: deque[tuple[float, float]] = deque()  # (due time, opening)
        self._last_opening_m: float | None = None
        self._update_time_s, self._arrival_time_s = now_s, -math.inf
        self._is_streaming = False

    def is_active(self, now_s: float) -> bool:
        """Return whether the arm is in velocity mode: during a stream of set-points, and while it settles."""
        return now_s < self._arrival_time_s + _SETTLE_S

    def add_set_point(self, joints_rad: np.ndarray, opening_m: float, now_s: float) -> None:
        """Queue a set-point. A stream must end with two equal set-points, or it counts as interrupted."""
        if not np.isfinite(joints_rad).all():
            raise DriverFault("nan", f"The set-point {joints_rad.tolist()} rad is not finite.")
        self._check_timeouts(now_s)
        self._limits.check_step(self._reference.end_rad, joints_rad, PERIOD_S)
        if self._reference.end_time_s - now_s > _MAX_QUEUED_S:
            raise DriverFault("speed", f"Set-points arrive faster than {1 / PERIOD_S:g} Hz.")
        step_rad = abs(joints_rad - self._reference.end_rad).max()
        if self._last_opening_m is None:  # The first is compared with a measurement.
            self._is_streaming = step_rad > _ENCODER_NOISE_RAD
        else:
            self._is_streaming = max(step_rad, abs(opening_m - self._last_opening_m)) > _SET_POINT_RESOLUTION
        self._arrival_time_s, self._last_opening_m = now_s, opening_m
        self._queued_openings.append((self._reference.append(joints_rad, now_s), opening_m))

    def compute_velocities(self, state: RobotState, now_s: float) -> np.ndarray | None:
        """Return the velocities (7,) to send, or None while the robot should hold its own position."""
        self._limits.check_force(state.force_n)
        self._check_timeouts(now_s)
        self._update_time_s = now_s
        self._monitor.update(state, now_s)
        while self._queued_openings and self._queued_openings[0][0] <= now_s:
            _, self.opening_m = self._queued_openings.popleft()
        if not self.is_active(now_s):
            return None
        # In contact, position feedback would increase the force without bound.
        gain_per_s = _GAIN_PER_S * max(0, 1 - 2 * state.force_n / self._limits.contact_force_n)
        feedback_rad_s = self._monitor.compute_feedback_rad_s(gain_per_s)
        velocities_rad_s = self._reference.get_velocity_rad_s(now_s) + feedback_rad_s
        return self._limits.limit_velocities(state.joints_rad, velocities_rad_s)

    def _check_timeouts(self, now_s: float) -> None:
        if self.is_active(self._update_time_s) and now_s - self._update_time_s > channels.TIMEOUT_S:
            raise DriverFault(
                channels.JOINT_COMMAND.timeout_code,
                f"The driver's control loop stalled for {now_s - self._update_time_s:.3f} s during motion "
                f"(timeout {channels.TIMEOUT_S} s). {channels.JOINT_COMMAND.remedy}",
            )
        if self._is_streaming:
            channels.CLIENT.check_age(now_s - self._arrival_time_s)
