"""Batched convex polytopes and their penetration depths, by the separating-axis test.

Only face normals serve as axes, so the distance between two oblique edges may be underestimated.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.cell import Obstacle
from mir_cell.scene import Scene, get_orientation
from mir_cell.shape import Shape
from mir_sim_bridge.physics.gripper import compute_bounding_boxes_m

UP = np.array([0.0, 0.0, 1.0])
_NEAR_M = 0.015  # Larger distances to points are not measured.
_BOX_CORNERS = np.array(list(product((0, 1), repeat=3)))
_BOX_NORMALS = np.vstack([np.eye(3), -np.eye(3)])


@dataclass(frozen=True, eq=False)
class ConvexPolytope:
    """Corners (..., V, 3) and outward normals (..., F, 3) in `base`."""

    corners_m: np.ndarray
    normals: np.ndarray

    @classmethod
    def from_shape(cls, shape: Shape, positions_m: np.ndarray, orientations: Rotation) -> ConvexPolytope:
        return cls._transform(shape.vertices_m, shape.faces[:, :3], positions_m, orientations)

    @classmethod
    def from_scene(cls, scene: Scene, index: int) -> ConvexPolytope:
        return cls.from_shape(
            scene.objects[index].shape, scene.positions_m[index], get_orientation(scene.poses[index])
        )

    @classmethod
    def from_obstacle(cls, obstacle: Obstacle) -> ConvexPolytope:
        corners_m, rotation = (
            (_BOX_CORNERS - 0.5) * obstacle.size_m,
            Rotation.from_rotvec(obstacle.yaw_rad * UP),
        )
        return cls._transform(corners_m, _BOX_NORMALS, np.array(obstacle.position_m), rotation)

    @classmethod
    def from_gripper(
        cls, pinches_m: np.ndarray, orientations: Rotation, opening_m: np.ndarray | float
    ) -> list[ConvexPolytope]:
        """Return the bounding boxes of both fingers, the palm and the wrist."""
        low_m, high_m = (corner_m[..., None, :] for corner_m in compute_bounding_boxes_m(opening_m))
        parts_m = np.moveaxis(low_m + _BOX_CORNERS * (high_m - low_m), -3, 0)
        return [cls._transform(corners_m, _BOX_NORMALS, pinches_m, orientations) for corners_m in parts_m]

    @classmethod
    def _transform(
        cls, corners_m: np.ndarray, normals: np.ndarray, positions_m: np.ndarray, orientations: Rotation
    ) -> ConvexPolytope:
        transposed = orientations.as_matrix().swapaxes(-1, -2)
        return cls(corners_m @ transposed + positions_m[..., None, :], normals @ transposed)


def compute_overlap(moving: ConvexPolytope, fixed: ConvexPolytope) -> tuple[np.ndarray, np.ndarray]:
    """Return candidate axes (..., K, 3), and the translation (..., K) along each that clears `fixed`."""
    batch = moving.corners_m.shape[:-2]
    normals = (np.broadcast_to(n, (*batch, *n.shape[-2:])) for n in (fixed.normals, -moving.normals))
    axes = np.concatenate(list(normals), axis=-2)
    transposed = axes.swapaxes(-1, -2)
    return axes, (fixed.corners_m @ transposed).max(-2) - (moving.corners_m @ transposed).min(-2)


def measure_gripper_clearance_m(
    points_m: np.ndarray, pinches_m: np.ndarray, orientations: Rotation, openings_m: np.ndarray
) -> np.ndarray:
    """Return the distance (O, N) from `points_m` (P, 3) to the gripper in N poses with O openings each."""
    clearances_m = np.empty(openings_m.shape)
    low_m, high_m = compute_bounding_boxes_m(openings_m)
    for index, (pinch_m, matrix) in enumerate(zip(pinches_m, orientations.as_matrix(), strict=True)):
        local_m = (points_m - pinch_m) @ matrix
        is_near = (local_m[:, 2] > low_m[:, index, :, 2].min() - _NEAR_M) & (
            abs(local_m[:, 1]) < 0.04 + _NEAR_M
        )
        coordinates_m = local_m[is_near].T
        outside_m = np.maximum(
            low_m[:, index, ..., None] - coordinates_m, coordinates_m - high_m[:, index, ..., None]
        )
        clearances_m[:, index] = outside_m.max(2).min((1, 2), initial=_NEAR_M)
    return clearances_m


def compute_clearance_m(moving: list[ConvexPolytope], fixed: list[ConvexPolytope]) -> np.ndarray:
    """Return the minimum distance (...) between the two groups; negative where they overlap."""
    gaps_m = [-compute_overlap(part, obstacle)[1].min(-1) for part in moving for obstacle in fixed]
    return np.min([np.full(moving[0].corners_m.shape[:-2], np.inf), *gaps_m], axis=0)
