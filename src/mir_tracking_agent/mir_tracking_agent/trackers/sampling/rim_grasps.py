"""Grasps of a concave object by its wall, with one finger inside it."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from mir_sim_bridge.physics.gripper import PAD_HALF_WIDTH_M, compute_reach_m
from mir_sim_bridge.planning.grasps import compute_heading
from mir_tracking_agent.trackers.sampling.convex_collision import UP
from mir_tracking_agent.trackers.sampling.grasp_generation import GraspPose, list_carry_rotations
from mir_tracking_agent.trackers.sampling.placement import Placement
from mir_tracking_agent.trackers.sampling.primitive import MovePlanningProblem

_HEADING_COUNT = 16
_MAX_DEPTH_M, _MIN_DEPTH_M = 0.018, 0.006  # Of the fingertips below the rim.
_BOTTOM_GAP_M = 0.01
_MAX_WALL_M = 0.025
_MIN_POINT_COUNT = 4
_RIM_COST_M = 0.015  # The load hangs off-centre, so a grasp around the whole object is preferred.


def generate_rim_grasps(problem: MovePlanningProblem, placement: Placement) -> list[GraspPose]:
    """Return vertical grasps around the rim; none for a convex object, or for one that must be tipped."""
    if not problem.shape.is_concave:
        return []
    rotations = list_carry_rotations(problem, placement)
    rotation = rotations[int(rotations.magnitude().argmin())]
    points_m = problem.sample_surface_m(problem.move.index) - problem.pose[:3]
    rim_m = points_m[:, 2].max()
    depth_m = min(_MAX_DEPTH_M, np.ptp(points_m[:, 2]) - _BOTTOM_GAP_M)
    if depth_m < _MIN_DEPTH_M:
        return []
    points_m = points_m[points_m[:, 2] > rim_m - depth_m]
    grasps = []
    for index in range(_HEADING_COUNT):
        yaw_rad = 2 * np.pi * index / _HEADING_COUNT
        radii_m, offsets_m = (
            points_m @ compute_heading(yaw_rad),
            points_m @ compute_heading(yaw_rad + np.pi / 2),
        )
        wall_m = radii_m[(radii_m > 0) & (abs(offsets_m) < PAD_HALF_WIDTH_M)]
        if len(wall_m) < _MIN_POINT_COUNT or (width_m := float(np.ptp(wall_m))) > _MAX_WALL_M:
            continue
        pinch_m = (wall_m.min() + width_m / 2) * compute_heading(yaw_rad) + (
            rim_m - depth_m + compute_reach_m(width_m)
        ) * UP
        gripper = Rotation.from_rotvec(yaw_rad * UP)
        cost_m = _RIM_COST_M + 0.5 * width_m
        grasps.append(
            GraspPose((("rim", index),), problem.pose[:3] + pinch_m, gripper, width_m, cost_m, rotation)
        )
    return [grasp for grasp in grasps if not grasp.is_tipping]
