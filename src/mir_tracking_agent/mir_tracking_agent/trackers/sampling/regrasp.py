"""A reorientation in two grasps: the object is first tipped by 90° in place."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.scene import Move, get_orientation, make_poses
from mir_perception.tracking.support_relations import find_support
from mir_sim_bridge.planning.cartesian_trajectory import GripperMotion
from mir_tracking_agent.trackers.sampling.convex_collision import UP
from mir_tracking_agent.trackers.sampling.grasp_generation import find_closing_axes
from mir_tracking_agent.trackers.sampling.pick_place import PickPlace, PickPlaceSettings, propose_pick_places
from mir_tracking_agent.trackers.sampling.primitive import GripperTrajectory, MovePlanningProblem

_MAX_AXIS_COUNT = 3
_MIN_AXIS_ANGLE_RAD = np.radians(40)
_LIFT_M = 0.015  # Above the higher of the two resting positions.
_REGRASP_COST_M = 0.01


@dataclass(frozen=True, eq=False)
class Regrasp:
    """Two consecutive pick-and-place motions. The search varies the second."""

    first: PickPlace
    second: PickPlace

    @property
    def name(self) -> tuple[object, ...]:
        return "regrasp", self.first.name, self.second.name

    @property
    def cost_m(self) -> float:
        return (self.first.cost_m + self.second.cost_m) / 2 + _REGRASP_COST_M

    @property
    def sampling_std(self) -> np.ndarray:
        return self.second.sampling_std

    def create_trajectory(self, parameter_offset: np.ndarray) -> GripperTrajectory:
        first, second = (
            self.first.create_trajectory(np.zeros_like(parameter_offset)),
            self.second.create_trajectory(parameter_offset),
        )
        motion = GripperMotion(first.waypoints[0, :6], first.waypoints[0, 6]).extend(first.waypoints[1:])
        motion.follow(second.waypoints[0, :6], self.first.problem.free_speed_m_s).grip(second.waypoints[0, 6])
        path_m = np.vstack([first.path_m, second.path_m])
        return GripperTrajectory(
            motion.extend(second.waypoints).waypoints, path_m, first.grasp_index, second.detour_m
        )


def propose_regrasps(problem: MovePlanningProblem, settings: PickPlaceSettings) -> list[Regrasp]:
    """Return, for each way of tipping the object, the cheapest grasps of both steps."""
    if problem.move.carried_indices:
        return []
    axes: list[np.ndarray] = []
    for axis in find_closing_axes(problem):
        if abs(axis[2]) < 0.1 and all(abs(axis @ other) < np.cos(_MIN_AXIS_ANGLE_RAD) for other in axes):
            axes.append(axis)
    proposals = []
    for axis in axes[:_MAX_AXIS_COUNT]:
        for angle_rad in (np.pi / 2, -np.pi / 2):
            tipping = _make_tipping_move(problem, Rotation.from_rotvec(angle_rad * axis))
            for first in propose_pick_places(replace(problem, move=tipping), settings)[:1]:
                remainder = replace(
                    problem, scene=problem.scene.with_pose(problem.move.index, first.end_pose)
                )
                proposals += [
                    Regrasp(first, second) for second in propose_pick_places(remainder, settings)[:2]
                ]
    return proposals


def _make_tipping_move(problem: MovePlanningProblem, rotation: Rotation) -> Move:
    """Return a move that lifts the object, applies `rotation`, and puts it back on its support."""
    start_m, tipped = (
        problem.pose[:3],
        problem.shape.level_orientation(rotation * get_orientation(problem.pose)),
    )
    bottom_m = problem.solid.corners_m[:, 2].min()
    end_m = np.append(start_m[:2], bottom_m - tipped.apply(problem.shape.vertices_m)[:, 2].min())
    top_m = (
        np.append(start_m[:2], max(start_m[2], end_m[2], bottom_m + problem.shape.radius_m)) + _LIFT_M * UP
    )
    poses = np.array([problem.pose, make_poses(top_m, tipped), make_poses(end_m, tipped)])
    support = find_support(problem.scene, problem.move.index, problem.cell.basket)
    time_s = np.full(len(poses), problem.move.time_s[0])
    return Move(problem.move.index, time_s, poses, True, support.index, other_supports=support.indices[1:])
