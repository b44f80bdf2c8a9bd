"""Geometric analysis of parallel-jaw grasps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mir_cell.robots.sawyer import STROKE_M
from mir_cell.scene import Scene, get_orientation

_OPEN_FINGERS_M = (-0.05, 0.05)
_YAWS_RAD = np.radians(np.arange(0, 180, 2.0))
_MAX_WIDTH_M = STROKE_M - 0.004


@dataclass(frozen=True)
class GraspAxis:
    """A horizontal closing direction, the object's width along it, and the contact faces' inclination."""

    yaw_rad: float
    width_m: float
    slant_rad: float


def compute_heading(yaw_rad: np.ndarray | float) -> np.ndarray:
    """Return the horizontal unit vectors (..., 3) at `yaw_rad`."""
    return np.stack([np.cos(yaw_rad), np.sin(yaw_rad), np.zeros_like(yaw_rad)], axis=-1)


def find_grasps(scene: Scene, index: int) -> list[GraspAxis]:
    """Return the closing axes of object `index` by increasing inclination; none if it is too wide.

    A squeezed object rotates until its width is at a local minimum, so the axes are those minima.
    """
    directions = compute_heading(_YAWS_RAD)
    widths_m = np.ptp(scene.compute_corners_m(index) @ directions.T, axis=0)
    is_minimum = (
        (widths_m <= np.roll(widths_m, 1)) & (widths_m < np.roll(widths_m, -1)) & (widths_m < _MAX_WIDTH_M)
    )
    normals = get_orientation(scene.poses[index]).apply(scene.objects[index].shape.faces[:, :3])
    cosines = (normals @ directions.T).clip(-1, 1)
    slants_rad = (np.arccos(cosines.max(0)) + np.arccos(-cosines.min(0))) / 2
    grasps = [GraspAxis(_YAWS_RAD[i], widths_m[i], slants_rad[i]) for i in np.flatnonzero(is_minimum)]
    return sorted(grasps, key=lambda grasp: grasp.slant_rad)


def compute_finger_clearance_m(centres_m: np.ndarray, index: int, yaw_rad: float) -> float:
    """Return the distance from the open fingers around object `index` to the nearest other centre."""
    others_m = np.delete(centres_m, index, axis=0) - centres_m[index]
    return float(
        np.linalg.norm(others_m[:, None] - np.outer(_OPEN_FINGERS_M, compute_heading(yaw_rad)), axis=2).min(
            initial=np.inf
        )
    )
