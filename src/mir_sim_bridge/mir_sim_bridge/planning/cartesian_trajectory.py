"""Cartesian gripper trajectories, built from rest-to-rest segments.

A gripper pose is six numbers: the pinch point's x, y, z, then intrinsic yaw, pitch and roll.
With all three angles zero the gripper points down and closes along x.
"""

from __future__ import annotations

from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.robots.sawyer import STROKE_M, STROKE_S
from mir_cell.trajectory import PERIOD_S

_ANGULAR_SPEED_RAD_S = 1.5
_RAMP_STEPS = 4


def get_gripper_orientation(poses: np.ndarray) -> Rotation:
    return Rotation.from_euler("ZYX", poses[..., 3:6])


def compute_easing(knots: np.ndarray, step_s: np.ndarray, ramp_steps: int) -> np.ndarray:
    """Interpolate `knots` (K, D) into rest-to-rest set-points, with at least `step_s` between knots.

    The speed ramps up and down over `ramp_steps` periods. The result is empty if `step_s` sums to zero.
    """
    knot_s = np.append(0, np.cumsum(step_s))
    if not (cruise_steps := int(np.ceil(knot_s[-1] / PERIOD_S))):
        return knots[:0]
    speed_profile = np.convolve(np.ones(cruise_steps), np.ones(ramp_steps))
    progress_s = knot_s[-1] * np.cumsum(speed_profile) / speed_profile.sum()
    return np.column_stack([np.interp(progress_s, knot_s, column) for column in knots.T])


class GripperMotion:
    """Set-points every `PERIOD_S`. `waypoints` is (N, 7): a gripper pose and the opening."""

    def __init__(self, pose: np.ndarray, opening_m: float) -> None:
        self.waypoints = np.append(pose, opening_m)[None]

    @property
    def pose(self) -> np.ndarray:
        return self.waypoints[-1, :6].copy()

    def follow(self, poses: np.ndarray, speed_m_s: float) -> Self:
        """Append a rest-to-rest segment through `poses`, (K, 6) or (6,), at no more than `speed_m_s`."""
        knots = np.vstack([self.pose, poses])
        steps = np.diff(knots, axis=0)
        step_s = np.maximum(
            np.linalg.norm(steps[:, :3], axis=1) / speed_m_s,
            np.linalg.norm(steps[:, 3:], axis=1) / _ANGULAR_SPEED_RAD_S,
        )
        path = compute_easing(knots, step_s, _RAMP_STEPS)
        return self.extend(np.column_stack([path, np.full(len(path), self.waypoints[-1, 6])]))

    def grip(self, opening_m: float) -> Self:
        """Append a finger motion to `opening_m`, at the gripper's nominal speed."""
        step_count = int(np.ceil(abs(opening_m - self.waypoints[-1, 6]) / STROKE_M * STROKE_S / PERIOD_S))
        return self.extend(
            np.linspace(self.waypoints[-1], np.append(self.pose, opening_m), step_count + 1)[1:]
        )

    def wait(self, duration_s: float) -> Self:
        return self.extend(np.tile(self.waypoints[-1], (round(duration_s / PERIOD_S), 1)))

    def extend(self, waypoints: np.ndarray) -> Self:
        self.waypoints = np.vstack([self.waypoints, waypoints])
        return self
