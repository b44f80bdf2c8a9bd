"""The planning problem of one move, and the interface of the motion primitives that solve it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.cell import Cell
from mir_cell.scene import Move, Scene, get_orientation
from mir_cell.shape import Shape
from mir_perception.tracking.support_relations import is_within_contour
from mir_sim_bridge.planning.cartesian_trajectory import get_gripper_orientation
from mir_tracking_agent.trackers.sampling.convex_collision import ConvexPolytope

_HEADROOM_M = 0.04
# Fractions of the cell's speed limit. The arm lags its set-points, and cuts corners at speed.
_FREE_SPEED_FRACTION, _LOADED_SPEED_FRACTION, _MAX_LOADED_SPEED_M_S = 0.8, 0.5, 0.11


@dataclass(frozen=True, eq=False)
class MovePlanningProblem:
    """A move, and the scene that the earlier moves are expected to leave."""

    move: Move
    scene: Scene
    cell: Cell

    @property
    def shape(self) -> Shape:
        return self.scene.objects[self.move.index].shape

    @property
    def object_name(self) -> str:
        return self.scene.objects[self.move.index].name

    @property
    def pose(self) -> np.ndarray:
        return self.scene.poses[self.move.index]

    @cached_property
    def solid(self) -> ConvexPolytope:
        return ConvexPolytope.from_scene(self.scene, self.move.index)

    @cached_property
    def static_objects(self) -> dict[int, ConvexPolytope]:
        """The polytopes of the objects that do not move, by index."""
        moving = (self.move.index, *self.move.carried_indices)
        return {
            i: ConvexPolytope.from_scene(self.scene, i)
            for i in range(len(self.scene.objects))
            if i not in moving
        }

    @cached_property
    def concave_points_m(self) -> dict[int, np.ndarray]:
        """Surface points (P, 3) of the concave `static_objects`, whose solids are only their hulls."""
        return {
            i: self.sample_surface_m(i)[::3]
            for i in self.static_objects
            if self.scene.objects[i].shape.is_concave
        }

    def sample_surface_m(self, index: int) -> np.ndarray:
        """Return points (P, 3) on the true surface of object `index`, in `base`."""
        pose = self.scene.poses[index]
        return get_orientation(pose).apply(self.scene.objects[index].shape.surface_samples[0]) + pose[:3]

    def get_containers(self, position_m: np.ndarray) -> list[int]:
        """Return the indices of the concave objects whose top-view contour contains `position_m`."""
        return [
            i for i, points_m in self.concave_points_m.items() if is_within_contour(points_m, position_m, 0)
        ]

    @cached_property
    def obstacles(self) -> list[ConvexPolytope]:
        return [ConvexPolytope.from_obstacle(obstacle) for obstacle in self.cell.obstacles]

    @property
    def free_speed_m_s(self) -> float:
        return _FREE_SPEED_FRACTION * self.cell.limits.pinch_speed_m_s

    @property
    def loaded_speed_m_s(self) -> float:
        return min(_LOADED_SPEED_FRACTION * self.cell.limits.pinch_speed_m_s, _MAX_LOADED_SPEED_M_S)

    def compute_pose_above(self, pose: np.ndarray, scene: Scene) -> np.ndarray:
        """Return the gripper `pose` (6,), retracted along its axis until it is above all objects."""
        top_m = max(scene.compute_corners_m(i)[:, 2].max() for i in range(len(scene.objects)))
        axis = get_gripper_orientation(pose).as_matrix()[:, 2]
        direction = np.append(axis[:2] / max(axis[2], 0.7), 1)
        return pose + np.append(direction, np.zeros(3)) * max(top_m + _HEADROOM_M - pose[2], _HEADROOM_M)


@dataclass(frozen=True, eq=False)
class GripperTrajectory:
    """A gripper motion that begins and ends at rest above the objects.

    Attributes:
        waypoints: (N, 7) as in `GripperMotion`.
        path_m: (K, 3) the predicted path of the object's centre.
        grasp_index: the waypoint at which the fingers have closed; None for a push.
        detour_m: how far obstacles force the path from the demonstrated one.
    """

    waypoints: np.ndarray
    path_m: np.ndarray
    grasp_index: int | None
    detour_m: float = 0.0


class MotionPrimitive(Protocol):
    """A parameterized way to perform a move. The search samples offsets of its parameters."""

    @property
    def name(self) -> tuple[object, ...]:
        """A key that is unique among the move's proposals, and stable under small changes of the scene."""

    @property
    def cost_m(self) -> float:
        """The prior cost, from geometry alone."""

    @property
    def sampling_std(self) -> np.ndarray:
        """(D,) the standard deviation of each parameter. The first two shift the end along x and y."""

    def create_trajectory(self, parameter_offset: np.ndarray) -> GripperTrajectory: ...


def compute_gripper_poses(pinches_m: np.ndarray, orientations: Rotation) -> np.ndarray:
    """Return gripper poses (N, 6) with a continuous yaw, as near zero as the gripper's symmetry allows."""
    angles_rad = orientations.as_euler("ZYX")
    angles_rad[:, 0] = np.unwrap(angles_rad[:, 0])
    half_turn_count = round((angles_rad[:, 0].min() + angles_rad[:, 0].max()) / 2 / np.pi)
    angles_rad[:, 0] -= np.pi * half_turn_count
    angles_rad[:, 1:] *= (-1) ** (half_turn_count % 2)
    return np.hstack([pinches_m, angles_rad])
