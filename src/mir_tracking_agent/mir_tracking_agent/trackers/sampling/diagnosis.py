"""Explanations of why the gripper cannot reproduce a demonstrated move."""

from __future__ import annotations

import numpy as np

from mir_cell.scene import Move
from mir_perception.tracking.support_relations import MOVED_M
from mir_sim_bridge.planning.success_criteria import MoveFailure
from mir_tracking_agent.trackers.sampling.grasp_generation import MAX_WIDTH_M, find_closing_axes
from mir_tracking_agent.trackers.sampling.primitive import MovePlanningProblem

_GRAVITY_M_S2 = 9.81
_PAD_FRICTION = 0.5
_FALL_TIME_FACTOR = 3.0  # Toppling takes longer than a free fall from the same height.
_THROW_SPEED_M_S = 1.2
_BALLISTIC_REMEDY = "The arm can only carry and push: show the object being put down."


def check_payload(problem: MovePlanningProblem) -> MoveFailure | None:
    """Return a failure if friction at the cell's grip force cannot lift the object and what it carries."""
    move, objects, force_n = problem.move, problem.scene.objects, problem.cell.robot.grip_force_n
    mass_kg = sum(objects[index].shape.mass_kg for index in (move.index, *move.carried_indices))
    required_n = mass_kg * _GRAVITY_M_S2 / (2 * _PAD_FRICTION)
    if not move.lifted or required_n < force_n:
        return None
    reason = f"{problem.object_name} is too heavy, at {mass_kg:g} kg, for a grip force of {force_n:g} N"
    remedy = f"Correct its mass, or raise robot.grip_force_n to {1.5 * required_n:.0f}."
    return MoveFailure(float(move.time_s[0]), reason, remedy)


def explain_missing_grasps(problem: MovePlanningProblem) -> MoveFailure:
    """Return the failure for a move that has no geometrically feasible proposal."""
    start_s, name = float(problem.move.time_s[0]), problem.object_name
    widths_m = np.ptp(problem.solid.corners_m @ find_closing_axes(problem).T, axis=0)
    if widths_m.min(initial=np.inf) > MAX_WIDTH_M:
        verb = "lifted" if problem.move.lifted else "rotated"
        return MoveFailure(
            start_s,
            f"{name} is {verb}, but is too wide for the gripper as it stands",
            f"Use an object that is under {MAX_WIDTH_M * 1000:.0f} mm across, or stand it on another face.",
        )
    reason = f"no grasp of {name} reaches its final orientation with the gripper clear of the work surface"
    return MoveFailure(start_s, reason, "Show the rotation in smaller steps.")


def detect_ballistic_motion(move: Move, name: str) -> MoveFailure | None:
    """Return a failure if the object fell or was thrown in the demonstration."""
    path_m, time_s = move.poses[:, :3], move.time_s
    speeds_m_s = np.linalg.norm(np.diff(path_m, axis=0), axis=1) / np.diff(time_s).clip(1e-3)
    if speeds_m_s.max() > _THROW_SPEED_M_S and move.lifted:
        reason = f"{name} is thrown, at {speeds_m_s.max():.1f} m/s"
        return MoveFailure(float(time_s[speeds_m_s.argmax()]), reason, _BALLISTIC_REMEDY)
    drop_m = path_m[:, 2].max() - path_m[-1, 2]
    if drop_m < MOVED_M:
        return None
    start = np.flatnonzero(path_m[:, 2] >= path_m[-1, 2] + 0.9 * drop_m)[-1]
    end = start + np.flatnonzero(path_m[start:, 2] <= path_m[-1, 2] + 0.1 * drop_m)[0]
    if time_s[end] - time_s[start] > _FALL_TIME_FACTOR * np.sqrt(2 * drop_m / _GRAVITY_M_S2):
        return None
    return MoveFailure(float(time_s[start]), f"{name} falls by {drop_m * 1000:.0f} mm", _BALLISTIC_REMEDY)
