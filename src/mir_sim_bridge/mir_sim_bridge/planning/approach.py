"""Slow, collision-checked motions from the arm's current state to a plan's start or the parked pose."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from mir_cell.arm import ArmState
from mir_cell.cell import Cell
from mir_cell.robots.sawyer import JOINT_RANGE_RAD, STROKE_M, STROKE_S
from mir_cell.scene import Scene
from mir_cell.trajectory import PERIOD_S, Trajectory
from mir_sim_bridge.planning.cartesian_trajectory import compute_easing
from mir_sim_bridge.planning.collision_checker import STEP_RAD, CollisionChecker
from mir_sim_bridge.planning.ik import ArmKinematics
from mir_utils.errors import JobError

PINCH_SPEED_M_S, JOINT_SPEED_RAD_S = 0.1, 0.35

_RAMP_STEPS = 8
_PARK_HEIGHT_M = 0.25  # Above a tower of three, with an object in the fingers.
_LIFT_STEP_M, _LIFT_DAMPING = 0.005, 1e-4
_OVER_BASKET_M = 0.3
_DETOUR_COUNT, _MAX_DETOUR_STD_RAD = 400, 0.7
_SQUEEZE_M = 0.02
_LOAD_RADIUS_M = 0.045
_REMEDY = "Squeeze the cuff, and guide the gripper to above the basket, pointing down."


def plan_approach(
    cell: Cell, scene: Scene | None, state: ArmState, goal_rad: np.ndarray, goal_opening_m: float
) -> Trajectory:
    """Return a collision-free trajectory from rest at `state` to rest at `goal_rad` and `goal_opening_m`.

    Raises:
        JobError: there is no short collision-free path, or the gripper holds an object.
    """
    if state.holding:
        raise JobError("The gripper holds something. Take hold of it, and confirm its release first.")
    checker = CollisionChecker(cell, scene)
    joints_rad = _plan_joint_path(cell, checker, state, goal_rad)
    if violation := checker.find_violation_between(goal_rad, goal_rad, goal_opening_m):
        raise JobError(
            f"The plan's start would take {violation}. Clear that place, or correct the cell file."
        )
    step_count = int(abs(goal_opening_m - state.opening_m) / STROKE_M * STROKE_S / PERIOD_S) + 2
    return Trajectory(
        np.vstack([joints_rad, np.tile(goal_rad, (step_count, 1))]),
        np.r_[
            np.full(len(joints_rad), state.opening_m),
            np.linspace(state.opening_m, goal_opening_m, step_count),
        ],
    )


def compute_parked_joints_rad(cell: Cell) -> np.ndarray:
    """Return the joint angles (7,) that hold the gripper above the centre of the basket."""
    waypoint = np.r_[np.add(cell.basket.position_m, (0, 0, _PARK_HEIGHT_M)), 0, 0, 0, STROKE_M]
    return ArmKinematics(cell).solve(waypoint[None]).joints_rad[0]


def plan_park(cell: Cell, scene: Scene | None, state: ArmState) -> Trajectory:
    """Return a trajectory vertically out of the basket, then to the parked pose. A held object is kept.

    Raises:
        JobError: there is no short collision-free path.
    """
    goal_rad = compute_parked_joints_rad(cell)
    load_radius_m = max(shape.radius_m for shape in scene.objects.shapes) if scene else _LOAD_RADIUS_M
    joints_rad = _plan_joint_path(
        cell, CollisionChecker(cell, scene, state.holding * load_radius_m), state, goal_rad
    )
    opening_m = max(state.opening_m - _SQUEEZE_M * state.holding, 0)
    return Trajectory(joints_rad, np.full(len(joints_rad), opening_m))


def _plan_joint_path(
    cell: Cell, checker: CollisionChecker, state: ArmState, goal_rad: np.ndarray
) -> np.ndarray:
    """Return set-points (N, 7) from `state` to `goal_rad`. The arm stops at each via point."""
    # The fingers may enclose an object, so the lift is checked against the static geometry only.
    static_checker = CollisionChecker(cell)
    static_checker.allow_initial_violations(state.joints_rad, state.opening_m)
    lift_rad = _plan_vertical_lift(cell, static_checker, state, static_checker.compute_pinch_m(goal_rad)[2])
    checker.allow_initial_violations(lift_rad[-1], state.opening_m)
    via_points_rad = _find_via_points(checker, lift_rad[-1], goal_rad, state.opening_m)
    segments = [lift_rad] + [
        np.linspace(start, end, int(abs(end - start).max() / STEP_RAD) + 2)
        for start, end in pairwise(via_points_rad)
    ]
    speed_m_s = min(PINCH_SPEED_M_S, cell.limits.pinch_speed_m_s)
    return np.vstack(
        [state.joints_rad, *(_apply_speed_limit(checker, segment, speed_m_s) for segment in segments)]
    )


def _plan_vertical_lift(
    cell: Cell, checker: CollisionChecker, state: ArmState, goal_height_m: float
) -> np.ndarray:
    """Return joint angles (N, 7) that raise the gripper vertically, up to the goal height or a collision."""
    path_rad = [state.joints_rad]
    offset_m = checker.compute_pinch_m(state.joints_rad) - cell.basket.position_m
    if np.hypot(*offset_m[:2]) < _OVER_BASKET_M:
        rise_m = min(_PARK_HEIGHT_M, goal_height_m - cell.basket.position_m[2]) - offset_m[2]
        for _ in range(round(rise_m / _LIFT_STEP_M)):
            jacobian = checker.compute_jacobian(path_rad[-1])
            task_step = np.linalg.solve(jacobian @ jacobian.T + _LIFT_DAMPING * np.eye(6), np.eye(6)[2])
            higher_rad = path_rad[-1] + _LIFT_STEP_M * jacobian.T @ task_step
            if checker.find_violation_between(path_rad[-1], higher_rad, state.opening_m):
                break
            path_rad.append(higher_rad)
    return np.array(path_rad)


def _find_via_points(
    checker: CollisionChecker, start_rad: np.ndarray, goal_rad: np.ndarray, opening_m: float
) -> np.ndarray:
    """Return the via points (N, 7) of the straight path, or of the shortest free path with two more.

    The search is deliberately incomplete: a complete planner could return a path that surprises the operator.
    """
    if violation := checker.find_violation_between(goal_rad, goal_rad, opening_m):
        raise JobError(f"The move would end with {violation}. Clear that place, or correct the cell file.")
    straight = np.linspace(start_rad, goal_rad, 4)
    if not (violation := checker.find_violation_between(start_rad, goal_rad, opening_m)):
        return straight[[0, -1]]
    rng = np.random.default_rng(0)
    detours = np.tile(straight, (_DETOUR_COUNT, 1, 1))
    std_rad = rng.uniform(0, _MAX_DETOUR_STD_RAD, (_DETOUR_COUNT, 1, 1))
    offsets_rad = std_rad * (
        rng.normal(size=(_DETOUR_COUNT, 1, 7)) + rng.normal(0, 0.5, (_DETOUR_COUNT, 2, 7))
    )
    detours[:, 1:3] = np.clip(straight[1:3] + offsets_rad, *JOINT_RANGE_RAD.T)
    for via_points_rad in detours[np.argsort(np.linalg.norm(np.diff(detours, axis=1), axis=2).sum(1))]:
        moves = [(via_point, via_point) for via_point in via_points_rad[1:3]] + list(pairwise(via_points_rad))
        if not any(checker.find_violation_between(*move, opening_m) for move in moves):
            return via_points_rad
    raise JobError(f"The way from where the arm is would take {violation}. {_REMEDY}")


def _apply_speed_limit(checker: CollisionChecker, path_rad: np.ndarray, speed_m_s: float) -> np.ndarray:
    """Resample a dense joint path (N, 7) into rest-to-rest set-points within the speed limits."""
    travel_m = np.linalg.norm(
        np.diff([checker.compute_pinch_m(joints) for joints in path_rad], axis=0), axis=1
    )
    step_s = np.maximum(travel_m / speed_m_s, abs(np.diff(path_rad, axis=0)).max(1) / JOINT_SPEED_RAD_S)
    return compute_easing(path_rad, step_s, _RAMP_STEPS) if step_s.any() else path_rad[-1:]
