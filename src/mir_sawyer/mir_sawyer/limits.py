"""Position, speed and force limits."""

from __future__ import annotations

from typing import Any

import numpy as np

from mir_sawyer.errors import DriverFault
from mir_sawyer.kinematics import compute_pinch_distance_m, compute_pinch_position_m
from mir_sawyer.robot import JOINT_NAMES, RobotInterface

_SETTING_RANGES = {
    "pinch_offset_m": (0.15, 0.35),
    "pinch_speed_m_s": (0.01, 1.0),
    "contact_force_n": (1.0, 150.0),
    "grip_force_n": (20.0, 235.0),
}
# A plan may run at exactly the speed limit; rounding and feedback need a margin above it.
_MAX_SET_POINT_SPEED_RATIO, _MAX_COMMAND_SPEED_RATIO = 1.05, 1.2
_START_MARGIN_M = 0.02


def read_setting(settings: dict[str, Any], name: str) -> float:
    """Return one of the cell file's values. Raise `DriverFault` if it is outside the accepted range."""
    low, high = _SETTING_RANGES[name]
    if not low <= settings[name] <= high:
        raise DriverFault(
            "bad_limits", f"{name} is {settings[name]:g}. Set it from {low:g} to {high:g} in the cell file."
        )
    return float(settings[name])


class LimitChecker:
    """Enforces the robot's own joint limits and the cell file's `settings`.

    The ranges are widened to include `start_rad`, so that an arm outside them can be moved back.
    """

    def __init__(self, settings: dict[str, Any], robot: RobotInterface, start_rad: np.ndarray) -> None:
        self.contact_force_n = read_setting(settings, "contact_force_n")
        self.pinch_offset_m = read_setting(settings, "pinch_offset_m")
        self._max_speed_m_s = read_setting(settings, "pinch_speed_m_s")
        self._max_speed_rad_s = robot.max_speed_rad_s
        self._low_rad = np.minimum(robot.range_rad[:, 0], start_rad)
        self._high_rad = np.maximum(robot.range_rad[:, 1], start_rad)
        low_m, high_m = np.array(settings["workspace_m"], float).reshape(2, 3)
        start_m = compute_pinch_position_m(start_rad, self.pinch_offset_m)
        self._low_m = np.where(start_m < low_m, start_m - _START_MARGIN_M, low_m)
        self._high_m = np.where(start_m > high_m, start_m + _START_MARGIN_M, high_m)

    def check_step(self, from_rad: np.ndarray, to_rad: np.ndarray, duration_s: float) -> None:
        """Raise `DriverFault` if moving between two set-points in `duration_s` would exceed a limit."""
        for name, low_rad, angle_rad, high_rad in zip(JOINT_NAMES, self._low_rad, to_rad, self._high_rad):
            if not low_rad <= angle_rad <= high_rad:
                raise DriverFault(
                    "joint_limit",
                    f"The set-point of {name} is {angle_rad:.2f} rad, "
                    f"outside its range of {low_rad:.2f} to {high_rad:.2f} rad.",
                )
        position_m = compute_pinch_position_m(to_rad, self.pinch_offset_m)
        if not ((self._low_m <= position_m) & (position_m <= self._high_m)).all():
            x, y, z = position_m
            raise DriverFault(
                "workspace", f"The set-point ({x:.2f}, {y:.2f}, {z:.2f}) m is outside robot.workspace."
            )
        joint_ratio, pinch_ratio = self._compute_speed_ratios(from_rad, to_rad, duration_s)
        if joint_ratio > 1 or pinch_ratio > _MAX_SET_POINT_SPEED_RATIO:
            ratio = max(joint_ratio, pinch_ratio)
            raise DriverFault("speed", f"A set-point requires {ratio:.0%} of the speed limit.")

    def check_force(self, force_n: float) -> None:
        if force_n > self.contact_force_n:
            raise DriverFault(
                "force",
                f"The force at the tool is {force_n:.0f} N, and limits.contact_force_n is "
                f"{self.contact_force_n:.0f} N. If the tool is in contact, guide it clear by the cuff; "
                "if not, set its mass on the robot.",
            )

    def limit_velocities(self, joints_rad: np.ndarray, velocities_rad_s: np.ndarray) -> np.ndarray:
        """Return the velocities (7,), scaled down uniformly to satisfy the speed limits."""
        step_s = 1e-3
        joint_ratio, pinch_ratio = self._compute_speed_ratios(
            joints_rad, joints_rad + step_s * velocities_rad_s, step_s
        )
        return velocities_rad_s / max(1, joint_ratio, pinch_ratio / _MAX_COMMAND_SPEED_RATIO)

    def _compute_speed_ratios(
        self, from_rad: np.ndarray, to_rad: np.ndarray, duration_s: float
    ) -> tuple[float, float]:
        """Return a move's joint speed and pinch speed, each as a fraction of its limit."""
        distance_m = compute_pinch_distance_m(from_rad, to_rad, self.pinch_offset_m)
        joint_ratio = (abs(to_rad - from_rad) / self._max_speed_rad_s).max() / duration_s
        return float(joint_ratio), distance_m / self._max_speed_m_s / duration_s
