"""The push primitive: the fingers' edges move an object along its support, from behind."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from mir_cell.scene import get_orientation
from mir_sim_bridge.physics.gripper import PAD_HALF_WIDTH_M, compute_reach_m
from mir_sim_bridge.planning.cartesian_trajectory import GripperMotion
from mir_sim_bridge.planning.grasps import compute_heading
from mir_tracking_agent.trackers.sampling.convex_collision import UP, ConvexPolytope, compute_clearance_m
from mir_tracking_agent.trackers.sampling.elastic_band import KNOT_SPACING_M, deform_path, get_knots_m
from mir_tracking_agent.trackers.sampling.primitive import (
    GripperTrajectory,
    MovePlanningProblem,
    compute_gripper_poses,
)

_BLUR_M = 0.006
_HEADING_BLUR_M = 0.015
_SETTLE_S = 0.2


@dataclass(frozen=True)
class PushSettings:
    """The parameters of push proposals.

    Attributes:
        run_up_m: the fingers' distance from the object before and after the push.
        tip_clearance_m: the fingertips' height above the support.
        openings_m: the candidates, best first. Two separate contacts keep the object from rotating.
        max_skew_rad: the largest angle between the path and a rear face that the fingers align with.
        clearance_m: from other objects at the start; less than this adds to the cost.
        carried_cost_m: the penalty if the object carries another, which the fingers may push off.
        min_travel_m: a shorter move, such as a rotation in place, has no direction to push in.
    """

    run_up_m: float = 0.01
    tip_clearance_m: float = 0.006
    openings_m: tuple[float, ...] = (0.024, 0.008)
    max_skew_rad: float = 0.5
    clearance_m: float = 0.005
    carried_cost_m: float = 0.025
    min_travel_m: float = 0.015


@dataclass(frozen=True, eq=False)
class Push:
    """The fingers are `opening_m` apart, and `skew_rad` from perpendicular to the path."""

    problem: MovePlanningProblem
    opening_m: float
    skew_rad: float
    settings: PushSettings

    @property
    def name(self) -> tuple[object, ...]:
        return "push", self.opening_m, self.skew_rad == 0

    @property
    def cost_m(self) -> float:
        problem, start = self.problem, self._compute_poses(np.zeros_like(self.sampling_std))[0][0]
        gripper = ConvexPolytope.from_gripper(start[:3], Rotation.from_rotvec(start[3] * UP), self.opening_m)
        clearance_m = compute_clearance_m(gripper, [*problem.static_objects.values(), *problem.obstacles])
        carried_cost_m = self.settings.carried_cost_m * bool(problem.move.carried_indices)
        return float(
            carried_cost_m
            + max(self.settings.clearance_m - clearance_m, 0)
            + 0.1 * (self.settings.openings_m[0] - self.opening_m)
        )

    @property
    def sampling_std(self) -> np.ndarray:
        """Of the end position, the fingers' lateral offset, their height and their skew."""
        return np.array([0.004, 0.004, 0.004, 0.002, 0.12])

    def create_trajectory(self, parameter_offset: np.ndarray) -> GripperTrajectory:
        problem = self.problem
        poses, path_m, detour_m = self._compute_poses(parameter_offset)
        motion = GripperMotion(problem.compute_pose_above(poses[0], problem.scene), self.opening_m).follow(
            poses[0], problem.free_speed_m_s
        )
        motion.wait(_SETTLE_S / 2).follow(poses[1:-1], problem.loaded_speed_m_s).wait(_SETTLE_S)
        retreat_poses = np.array(
            [poses[-1], problem.compute_pose_above(poses[-1], problem.scene.apply_move(problem.move))]
        )
        return GripperTrajectory(
            motion.follow(retreat_poses, problem.free_speed_m_s).waypoints, path_m, None, detour_m
        )

    def _compute_poses(self, parameter_offset: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the gripper's poses from run-up to retreat, the object's path, and that path's detour."""
        problem, (across_m, raise_m, skew_rad) = self.problem, parameter_offset[2:]
        start_m, orientation = problem.pose[:3], get_orientation(problem.pose)
        end_m = problem.move.poses[-1, :3] + np.append(parameter_offset[:2], 0)
        path_m = get_knots_m(problem.move.poses[:, :3], start_m, end_m, _BLUR_M)
        deformed_path = deform_path(
            problem, path_m, [ConvexPolytope.from_shape(problem.shape, path_m, orientation)], airborne=False
        )
        facing_rad = _compute_headings_rad(deformed_path.path_m) + self.skew_rad + skew_rad
        forward, sideways = compute_heading(facing_rad), compute_heading(facing_rad + np.pi / 2)

        # A pushed object quickly aligns a face with the fingers.
        corners_m = problem.solid.corners_m - start_m
        rear_normal = _find_rear_normal(problem, facing_rad[0])
        behind_m = (corners_m @ rear_normal).max() + PAD_HALF_WIDTH_M
        pinches_m = deformed_path.path_m - behind_m * forward + across_m * sideways
        clear_m = (corners_m @ -forward[0]).max() + PAD_HALF_WIDTH_M + self.settings.run_up_m - behind_m
        pinches_m = np.vstack(
            [
                pinches_m[0] - clear_m * forward[0],
                pinches_m,
                pinches_m[-1] - self.settings.run_up_m * forward[-1],
            ]
        )
        pinches_m[:, 2] += (
            corners_m[:, 2].min() + compute_reach_m(self.opening_m) + self.settings.tip_clearance_m + raise_m
        )
        attitudes = Rotation.from_rotvec(np.outer(np.pad(facing_rad, 1, "edge") + np.pi / 2, UP))
        fingers = ConvexPolytope.from_gripper(pinches_m, attitudes, self.opening_m)[:2]
        gaps_m = problem.cell.basket.compute_clearance_m(
            np.hstack([finger.corners_m for finger in fingers])
        ).min(1)
        pinches_m[:, 2] += np.maximum(self.settings.tip_clearance_m / 2 - gaps_m, 0)
        return compute_gripper_poses(pinches_m, attitudes), deformed_path.path_m, deformed_path.detour_m


def propose_pushes(problem: MovePlanningProblem, settings: PushSettings) -> list[Push]:
    """Return pushes along the path and, if that differs slightly, along the rear face's normal."""
    reference_m = problem.move.poses[:, :3]
    if (
        problem.move.lifted
        or np.linalg.norm((reference_m - reference_m[0])[:, :2], axis=1).max() < settings.min_travel_m
    ):
        return []
    facing_rad = _compute_headings_rad(get_knots_m(reference_m, reference_m[0], reference_m[-1], _BLUR_M))[0]
    ahead, rear_normal = compute_heading(facing_rad), _find_rear_normal(problem, facing_rad)
    skew_rad = float(np.arcsin(np.cross(ahead, -rear_normal)[2]))
    skews_rad = (0.0, skew_rad) if 0.05 < abs(skew_rad) < settings.max_skew_rad else (0.0,)
    return [
        Push(problem, opening_m, skew, settings) for opening_m in settings.openings_m for skew in skews_rad
    ]


def _compute_headings_rad(path_m: np.ndarray) -> np.ndarray:
    steps_m = gaussian_filter1d(np.gradient(path_m, axis=0), _HEADING_BLUR_M / KNOT_SPACING_M, axis=0)
    return np.unwrap(np.arctan2(steps_m[:, 1], steps_m[:, 0]))


def _find_rear_normal(problem: MovePlanningProblem, facing_rad: float) -> np.ndarray:
    """Return the horizontal normal of the face that points most nearly against `facing_rad`."""
    rear_normal = problem.solid.normals[(problem.solid.normals @ compute_heading(facing_rad)).argmin()] * (
        1,
        1,
        0,
    )
    return rear_normal / np.linalg.norm(rear_normal)
