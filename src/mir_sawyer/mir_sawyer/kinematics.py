"""Forward kinematics for the limit checks, independent of the planner's model."""

from __future__ import annotations

import math

import numpy as np

_RIGHT_ANGLE_RAD = math.pi / 2
_FLANGE_OFFSET_M = 0.0245
# Each joint's x, y, z, roll, pitch and yaw in its parent link, as Rethink's URDF gives them.
_JOINT_ORIGINS = (
    (0, 0, 0.08, 0, 0, 0),
    (0.081, 0.05, 0.237, -_RIGHT_ANGLE_RAD, _RIGHT_ANGLE_RAD, 0),
    (0, -0.14, 0.1425, _RIGHT_ANGLE_RAD, 0, 0),
    (0, -0.042, 0.26, -_RIGHT_ANGLE_RAD, 0, 0),
    (0, -0.125, -0.1265, _RIGHT_ANGLE_RAD, 0, 0),
    (0, 0.031, 0.275, -_RIGHT_ANGLE_RAD, 0, 0),
    (0, -0.11, 0.1053, -_RIGHT_ANGLE_RAD, -0.17453, 3.1416),
)


def compute_pinch_position_m(joints_rad: np.ndarray, pinch_offset_m: float) -> np.ndarray:
    """Return (3,) the point in `base` that lies `pinch_offset_m` along the flange's z axis."""
    # Scalar arithmetic: this runs several times per control cycle, and small numpy calls are slower.
    x, y, z = 0.0, 0.0, _FLANGE_OFFSET_M + pinch_offset_m
    for origin, angle_rad in zip(reversed(_JOINT_ORIGINS), reversed(joints_rad.tolist())):
        origin_x, origin_y, origin_z, roll_rad, pitch_rad, yaw_rad = origin
        x, y = _rotate_2d(x, y, angle_rad)
        y, z = _rotate_2d(y, z, roll_rad)
        z, x = _rotate_2d(z, x, pitch_rad)
        x, y = _rotate_2d(x, y, yaw_rad)
        x, y, z = x + origin_x, y + origin_y, z + origin_z
    return np.array([x, y, z])


def compute_pinch_distance_m(from_rad: np.ndarray, to_rad: np.ndarray, pinch_offset_m: float) -> float:
    """Return the distance between the pinch points of two joint configurations."""
    return math.dist(
        compute_pinch_position_m(from_rad, pinch_offset_m), compute_pinch_position_m(to_rad, pinch_offset_m)
    )


def _rotate_2d(first: float, second: float, angle_rad: float) -> tuple[float, float]:
    cosine, sine = math.cos(angle_rad), math.sin(angle_rad)
    return cosine * first - sine * second, sine * first + cosine * second
