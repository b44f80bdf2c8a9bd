"""Evaluation of a simulated trajectory against a demonstration's ground truth."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mir_cell.cell import Cell
from mir_cell.object_set import ObjectSet
from mir_cell.polyline import compute_deviations_m
from mir_cell.scene import Scene, Stacks, get_orientation
from mir_cell.trajectory import Trajectory
from mir_perception.tracking.support_relations import find_stacks, find_support
from mir_sim_bridge.physics.arm_simulator import OBSTACLE, ROBOT, CellSim

PATH_TOLERANCE_M, END_TOLERANCE_M = 0.035, 0.03
END_TOLERANCE_RAD = np.radians(20)
_AIRBORNE_M, _MOVED_M = 0.012, 0.025
_HELD_CLEARANCE_M = 0.005
_SETTLE_STEPS = 10


@dataclass(frozen=True)
class EvaluationResult:
    """How an imitation compares with its demonstration.

    Attributes:
        lifted, stacked: the paper's two stages: each shown lift occurs, and the released stacks match.
        path_error_m: the mean distance from the demonstrated path, for the worst moved object.
        orientation_error_rad: the largest at the end, modulo each object's symmetry.
    """

    success: bool
    lifted: bool
    stacked: bool
    path_error_m: float
    orientation_error_rad: float


def compute_true_stacks(poses: np.ndarray, objects: ObjectSet, cell: Cell) -> Stacks:
    return find_stacks(Scene(objects, poses[-1]), cell.basket)


def evaluate_trajectory(
    trajectory: Trajectory,
    true_poses: np.ndarray,
    objects: ObjectSet,
    cell: Cell,
    friction: float,
    is_path_claimed: bool = True,
) -> EvaluationResult:
    """Simulate `trajectory` open loop from the first of `true_poses` (N, K, 7), and compare with them.

    If the cell has an obstacle, which the demonstration did not, the path tolerance does not apply.
    Nor does it without `is_path_claimed`.
    """
    sim, poses, is_within_limits = CellSim(cell, objects), [], True
    sim.reset(trajectory.joints_rad[0], trajectory.opening_m[0], true_poses[0], friction)
    for waypoint_index in np.minimum(np.arange(len(trajectory) + _SETTLE_STEPS), len(trajectory) - 1):
        sim.step(trajectory.joints_rad[waypoint_index], trajectory.opening_m[waypoint_index])
        poses.append(sim.poses)
        is_within_limits &= (
            sim.compute_basket_force_n() < cell.limits.contact_force_n
            and not sim.compute_contacts()[OBSTACLE].any()
        )
    simulated_poses = np.array(poses)
    deviations_m = [
        compute_deviations_m(simulated_poses[:, index, :3], true_poses[:, index, :3])
        for index in range(len(objects))
    ]
    lifted, expected_lifted = (
        _find_lifted_indices(simulated_poses, objects, cell),
        _find_lifted_indices(true_poses, objects, cell),
    )
    # A rotation in place needs little height, so a demonstrated lift is met by any clear gap.
    lifted |= {
        index
        for index in expected_lifted - lifted
        if any(
            find_support(Scene(objects, frame), index, cell.basket).gap_m > _HELD_CLEARANCE_M
            for frame in simulated_poses
        )
    }
    stacked = not sim.compute_contacts()[ROBOT].any() and sim.find_stacks() == compute_true_stacks(
        true_poses, objects, cell
    )
    orientation_error_rad = max(
        float(entry.symmetry.compute_error_rad(get_orientation(pose), get_orientation(expected_pose)))
        for entry, pose, expected_pose in zip(objects, simulated_poses[-1], true_poses[-1], strict=True)
    )
    success = (
        is_within_limits
        and stacked
        and lifted == expected_lifted
        and np.linalg.norm(simulated_poses[-1, :, :3] - true_poses[-1, :, :3], axis=1).max() < END_TOLERANCE_M
        and orientation_error_rad < END_TOLERANCE_RAD
        and (bool(cell.obstacles) or not is_path_claimed or max(map(np.max, deviations_m)) < PATH_TOLERANCE_M)
    )
    path_error_m = max(
        (float(deviations_m[index].mean()) for index in _list_moved_indices(true_poses)), default=0.0
    )
    return EvaluationResult(
        bool(success), lifted >= expected_lifted, stacked, path_error_m, orientation_error_rad
    )


def _list_moved_indices(poses: np.ndarray) -> list[int]:
    return np.flatnonzero(np.linalg.norm(poses[..., :3] - poses[0, :, :3], axis=2).max(0) > _MOVED_M).tolist()


def _find_lifted_indices(poses: np.ndarray, objects: ObjectSet, cell: Cell) -> set[int]:
    return {
        index
        for index in _list_moved_indices(poses)
        if any(find_support(Scene(objects, frame), index, cell.basket).gap_m > _AIRBORNE_M for frame in poses)
    }
