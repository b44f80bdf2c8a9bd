"""Comparison of the robot's feedback with the reference: tracking errors, frozen values and jumps.

A real Sawyer at rest repeats its joint angles bit for bit for seconds. So an unchanged value is a fault only
if the reference has moved.
"""

from __future__ import annotations

import math

import numpy as np

from mir_sawyer import channels
from mir_sawyer.errors import DriverFault
from mir_sawyer.kinematics import compute_pinch_distance_m
from mir_sawyer.reference import ReferenceTrajectory
from mir_sawyer.robot import JOINT_NAMES, RobotState

# From a velocity command to the measured motion, as fitted to logs of a real Sawyer.
RESPONSE_LAG_S = 0.025

_MAX_RESPONSE_LAG_S = 0.1
# Reference travel that must change some joint's reading, and travel that must change each joint's.
# A real wrist joint loses up to 0.005 rad of motion when it reverses.
_MIN_DETECTABLE_M = 0.0005
_MIN_DETECTABLE_RAD = np.array([0.004, 0.004, 0.005, 0.005, 0.009, 0.009, 0.03])
_MAX_ERROR_RAD, _MAX_JUMP_RAD = 0.05, 0.008
# Both limits grow with the speed, and stay raised while the error of a fast move decays.
_TIMING_JITTER_S, _TRANSIENT_TIME_CONSTANT_S = 0.02, 0.3
# Limits on feedback for a joint whose reading is unchanged: enough to overcome its dead band and lost motion.
_MAX_UNCONFIRMED_ERROR_RAD = np.array([0.002, 0.002, 0.003, 0.003, 0.005, 0.005, 0.01])
_MAX_UNCONFIRMED_CORRECTION_RAD = np.array([0.001, 0.001, 0.002, 0.002, 0.005, 0.005, 0.01])


class TrackingMonitor:
    """Checks each `RobotState` against the reference, and limits feedback on readings that may be frozen."""

    def __init__(
        self, reference: ReferenceTrajectory, state: RobotState, pinch_offset_m: float, now_s: float
    ) -> None:
        self._reference, self._pinch_offset_m = reference, pinch_offset_m
        self._joints_rad, self._errors_rad, self._update_time_s = state.joints_rad, np.zeros(7), now_s
        self._has_changed = np.ones(7, bool)
        # For each joint: when its reading last changed, the reference then, and travel since.
        self._change_times_s, self._reference_at_change_rad = np.full(7, now_s), state.joints_rad
        self._reference_travel_rad, self._correction_rad = np.zeros(7), np.zeros(7)
        self._reference_at_any_change_rad = state.joints_rad
        self._force_n, self._force_change_time_s = state.force_n, now_s
        self._joints_at_force_change_rad = state.joints_rad
        self._step_s = self._recent_speed_rad_s = 0.0

    def update(self, state: RobotState, now_s: float) -> None:
        """Record a state. Raise `DriverFault` if it is inconsistent with the reference."""
        # Comparing with the reference at the sample's own time keeps latency out of the error.
        reference_time_s = now_s - state.ages_s[channels.JOINT_STATES] - RESPONSE_LAG_S
        expected_rad = self._reference.get_position_rad(reference_time_s)
        errors_rad = expected_rad - state.joints_rad
        self._step_s, self._update_time_s = now_s - self._update_time_s, now_s
        self._check_errors(errors_rad, abs(self._reference.get_velocity_rad_s(reference_time_s)))

        self._has_changed = has_changed = state.joints_rad != self._joints_rad
        self._joints_rad, self._errors_rad = state.joints_rad, errors_rad
        self._change_times_s[has_changed], self._correction_rad[has_changed] = now_s, 0
        self._reference_at_change_rad = np.where(has_changed, expected_rad, self._reference_at_change_rad)
        self._reference_travel_rad = abs(expected_rad - self._reference_at_change_rad)
        if has_changed.any():
            self._reference_at_any_change_rad = expected_rad
        self._check_joints_respond(now_s)
        self._check_force_responds(state, now_s)

    def compute_feedback_rad_s(self, gain_per_s: float) -> np.ndarray:
        """Return proportional feedback (7,) for the last update. Call it at most once per update.

        Feedback on a frozen reading would drive the arm away without bound, so it saturates for each
        joint until that joint's reading changes.
        """
        has_budget = self._correction_rad < _MAX_UNCONFIRMED_CORRECTION_RAD + self._reference_travel_rad
        limits_rad = np.where(self._has_changed, np.inf, has_budget * _MAX_UNCONFIRMED_ERROR_RAD)
        feedback_rad_s = gain_per_s * np.clip(self._errors_rad, -limits_rad, limits_rad)
        self._correction_rad += abs(feedback_rad_s) * self._step_s
        return feedback_rad_s

    def _check_errors(self, errors_rad: np.ndarray, speeds_rad_s: np.ndarray) -> None:
        decay = math.exp(-self._step_s / _TRANSIENT_TIME_CONSTANT_S)
        self._recent_speed_rad_s = max(speeds_rad_s.max(), decay * self._recent_speed_rad_s)
        jitter_rad = _TIMING_JITTER_S * self._recent_speed_rad_s
        jumps_rad = abs(errors_rad - self._errors_rad)
        excess_rad = jumps_rad - (_MAX_JUMP_RAD + jitter_rad + speeds_rad_s * self._step_s)
        index = excess_rad.argmax()
        if excess_rad[index] > 0:
            raise DriverFault(
                "tracking",
                f"{JOINT_NAMES[index]} jumped by {jumps_rad[index]:.3f} rad in {self._step_s:.3f} s. "
                "Check whether the arm was struck; if not, restart the robot.",
            )
        index = abs(errors_rad).argmax()
        if abs(errors_rad[index]) > _MAX_ERROR_RAD + jitter_rad:
            raise DriverFault(
                "tracking",
                f"{JOINT_NAMES[index]} is {abs(errors_rad[index]):.2f} rad from its reference "
                f"(limit {_MAX_ERROR_RAD} rad). Check whether the arm is obstructed.",
            )

    def _check_joints_respond(self, now_s: float) -> None:
        is_constant = now_s - self._change_times_s > channels.JOINT_STATES.timeout_s
        if not is_constant.any():
            return
        overdue_rad = self._reference.get_position_rad(now_s - _MAX_RESPONSE_LAG_S)
        # A joint that was ahead of its reference may rightly stand still until the reference passes it.
        overdue_travel_rad = np.minimum(
            abs(overdue_rad - self._reference_at_change_rad), abs(overdue_rad - self._joints_rad)
        )
        is_frozen = is_constant & (overdue_travel_rad > _MIN_DETECTABLE_RAD)
        if is_constant.all() and self._is_detectable(self._reference_at_any_change_rad, overdue_rad):
            is_frozen = is_constant
        if is_frozen.any():
            names = "the joints" if is_constant.all() else JOINT_NAMES[is_frozen.argmax()]
            raise DriverFault(
                "no_response",
                f"The reported position of {names} does not change under a motion command: "
                f"{channels.JOINT_STATES.name} is frozen, or the robot ignores commands. "
                "End any other program that controls it, or restart it.",
            )

    def _check_force_responds(self, state: RobotState, now_s: float) -> None:
        # The robot derives the force from joint torques and angles, so any motion changes it.
        if state.force_n != self._force_n:
            self._force_n, self._force_change_time_s = state.force_n, now_s
            self._joints_at_force_change_rad = state.joints_rad
        elif now_s - self._force_change_time_s > channels.ENDPOINT_STATE.timeout_s and self._is_detectable(
            self._joints_at_force_change_rad, state.joints_rad
        ):
            raise DriverFault(
                channels.ENDPOINT_STATE.timeout_code,
                f"The force on {channels.ENDPOINT_STATE.name} is frozen at {state.force_n:.3f} N "
                "while the arm moves. Restart the robot.",
            )

    def _is_detectable(self, from_rad: np.ndarray, to_rad: np.ndarray) -> bool:
        return compute_pinch_distance_m(from_rad, to_rad, self._pinch_offset_m) > _MIN_DETECTABLE_M
