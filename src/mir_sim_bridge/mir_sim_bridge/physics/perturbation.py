"""Random differences between the true cell and its estimate, for testing a plan's robustness."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.scene import get_orientation, make_poses

SHIFT_M, YAW_OFFSET_RAD, FRICTION_FRACTION = 0.003, np.radians(4), 0.2
"""The approximate errors of perception and of the assumed friction."""
TRACKING_OFFSET_M, TRACKING_LAG_FRACTION = 0.002, 0.25
"""A physical Sawyer's pinch point is 2 to 3 mm off its path when slow, and 20 mm more for each m/s."""


@dataclass(frozen=True, eq=False)
class Perturbation:
    """Horizontal offsets (K, 2) and yaw offsets (K,) of the objects, and a factor on all friction."""

    shifts_m: np.ndarray
    yaw_offsets_rad: np.ndarray
    friction: float

    def apply_to(self, poses: np.ndarray) -> np.ndarray:
        rotations = Rotation.from_rotvec(np.outer(self.yaw_offsets_rad, (0, 0, 1)))
        return make_poses(
            poses[:, :3] + np.insert(self.shifts_m, 2, 0, axis=1), rotations * get_orientation(poses)
        )


@dataclass(frozen=True, eq=False)
class TrackingError:
    """A constant offset (3,) of the pinch point, and a factor (7,) on each joint's lag."""

    offset_m: np.ndarray
    lag_factors: np.ndarray


def sample_tracking_error(rng: np.random.Generator) -> TrackingError:
    direction = rng.standard_normal(3)
    lag_factors = 1 + TRACKING_LAG_FRACTION * rng.uniform(-1, 1, 7)
    return TrackingError(TRACKING_OFFSET_M * direction / np.linalg.norm(direction), lag_factors)


NO_PERTURBATION = Perturbation(np.zeros((1, 2)), np.zeros(1), 1.0)


def sample_perturbations(
    count: int, object_count: int, rng: np.random.Generator, scale: float = 1.0
) -> list[Perturbation]:
    """Return `count` Latin hypercube samples, so that a few displace each object in all directions."""
    ranks = rng.permuted(np.tile(np.arange(count), (2 * object_count + 1, 1)), axis=1).T
    headings_rad = 2 * np.pi * (ranks[:, :object_count] / max(count, 1) + rng.random(object_count))
    shifts_m = scale * SHIFT_M * np.stack([np.cos(headings_rad), np.sin(headings_rad)], axis=-1)
    levels = scale * (
        2 * (ranks[:, object_count:] + rng.random((count, object_count + 1))) / max(count, 1) - 1
    )
    return [
        Perturbation(shift_m, YAW_OFFSET_RAD * level[:-1], float(1 + FRICTION_FRACTION * level[-1]))
        for shift_m, level in zip(shifts_m, levels, strict=True)
    ]
