"""Verification of a trajectory by simulating it in the full cell."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from mir_cell.cell import Cell
from mir_cell.scene import Goals, Move
from mir_cell.trajectory import PERIOD_S, Trajectory
from mir_sim_bridge.physics.arm_simulator import BASKET, OBSTACLE, ROBOT, CellSim
from mir_sim_bridge.physics.perturbation import (
    NO_PERTURBATION,
    Perturbation,
    TrackingError,
    sample_perturbations,
    sample_tracking_error,
)
from mir_sim_bridge.plan import Plan
from mir_sim_bridge.planning.collision_checker import CollisionChecker
from mir_sim_bridge.planning.success_criteria import MoveFailure, check_contacts, evaluate_move
from mir_utils.errors import JobError
from mir_utils.parallel import get_core_count

_RISE_M = 0.008  # An object held lower than this is being slid, not lifted.
_SPEED_HEADROOM = 1.05


@dataclass(frozen=True)
class TrajectorySegment:
    """The waypoints of one move, the index of its grasp if any, and the deviation that obstacles force."""

    waypoint_range: slice
    grasp_index: int | None = None
    detour_m: float = 0.0


@dataclass(frozen=True)
class VerificationFailure:
    """The index of the move that failed, and the failure."""

    move: int
    cause: MoveFailure

    @classmethod
    def from_move(cls, goals: Goals, move: int, *reason_and_remedy: str) -> VerificationFailure:
        return cls(move, MoveFailure(float(goals.moves[move].time_s[0]), *reason_and_remedy))


@dataclass(frozen=True, eq=False)
class _Attempt:
    """The objects' poses (N, K, 7) up to the end of the last simulated move, and any failure."""

    poses: np.ndarray
    failure: VerificationFailure | None


def verify(
    trajectory: Trajectory,
    segments: Sequence[TrajectorySegment],
    goals: Goals,
    cell: Cell,
    attempt_count: int,
    rng: np.random.Generator,
    checker: CollisionChecker | None = None,
) -> tuple[Plan | None, VerificationFailure | None]:
    """Simulate `trajectory` `attempt_count` times: once unperturbed, and otherwise with random errors.

    Args:
        segments: one for each move. Together they cover every waypoint.
        checker: a collision checker for `cell`, to avoid building another.

    Returns:
        A plan if the unperturbed attempt and a majority succeed, and the first failure of any attempt.
    """
    checker = checker or CollisionChecker(cell)
    for move_index, segment in enumerate(segments):
        try:
            checker.check(
                Trajectory(
                    trajectory.joints_rad[segment.waypoint_range],
                    trajectory.opening_m[segment.waypoint_range],
                )
            )
        except JobError as error:
            return None, VerificationFailure.from_move(
                goals, move_index, "the arm cannot follow the gripper", str(error)
            )

    template = CellSim(cell, goals.objects)

    def simulate_attempt(perturbation: Perturbation, tracking_error: TrackingError | None) -> _Attempt:
        sim = template.copy()
        if tracking_error:
            sim.apply_tracking_error(tracking_error)
        start_poses = perturbation.apply_to(goals.start.poses)
        sim.reset(trajectory.joints_rad[0], trajectory.opening_m[0], start_poses, perturbation.friction)
        return _simulate_moves(sim, trajectory, segments, goals, cell)

    object_errors = [NO_PERTURBATION, *sample_perturbations(attempt_count - 1, len(goals.objects), rng)]
    tracking_errors = [None, *(sample_tracking_error(rng) for _ in range(attempt_count - 1))]
    with ThreadPoolExecutor(get_core_count()) as pool:  # MuJoCo releases the GIL.
        attempts = list(pool.map(simulate_attempt, object_errors, tracking_errors))
    failures = [attempt.failure for attempt in attempts if attempt.failure]
    if attempts[0].failure or len(failures) >= attempt_count / 2:
        return None, failures[0]
    end_indices, grasp_indices = zip(
        *((segment.waypoint_range.stop - 1, segment.grasp_index) for segment in segments), strict=True
    )
    plan = Plan(
        trajectory,
        attempts[0].poses,
        end_indices,
        grasp_indices,
        1 - len(failures) / attempt_count,
        attempt_count,
    )
    return plan, next(iter(failures), None)


def _simulate_moves(
    sim: CellSim, trajectory: Trajectory, segments: Sequence[TrajectorySegment], goals: Goals, cell: Cell
) -> _Attempt:
    poses: list[np.ndarray] = []
    names = goals.objects.names
    for move_index, (move, segment) in enumerate(zip(goals.moves, segments, strict=True)):
        contacts, pinches_m, forces_n = [sim.compute_contacts()], [sim.pinch_m], []
        for joints_rad, opening_m in zip(
            trajectory.joints_rad[segment.waypoint_range],
            trajectory.opening_m[segment.waypoint_range],
            strict=True,
        ):
            sim.step(joints_rad, opening_m)
            poses.append(sim.poses)
            contacts.append(sim.compute_contacts())
            pinches_m.append(sim.pinch_m)
            forces_n.append(sim.compute_basket_force_n())
        move_poses = np.array(poses[segment.waypoint_range])
        support_indices = {bottom for top, bottom in sim.find_stacks() if top == move.index}
        speed_m_s = np.linalg.norm(np.diff(pinches_m, axis=0), axis=1).max() / PERIOD_S
        failure = (
            _check_safety_limits(move, names, np.array(contacts), max(forces_n), speed_m_s, cell)
            or evaluate_move(move, goals.objects, move_poses, support_indices, segment.detour_m).failure
            or _check_lifts(move, names, np.array(contacts[1:]), move_poses[..., :3])
        )
        if failure:
            return _Attempt(np.array(poses), VerificationFailure(move_index, failure))
    for top, bottom in goals.stacks - sim.find_stacks():
        failure = MoveFailure(float(goals.time_s[-1]), f"{names[top]} does not stay on {names[bottom]}")
        return _Attempt(np.array(poses), VerificationFailure(len(segments) - 1, failure))
    return _Attempt(np.array(poses), None)


def _check_safety_limits(
    move: Move, names: Sequence[str], contacts: np.ndarray, force_n: float, speed_m_s: float, cell: Cell
) -> MoveFailure | None:
    """Check contacts, force and speed. `contacts` (N, K + 3, K + 3) is from `CellSim.compute_contacts`."""
    start_s, name = float(move.time_s[0]), names[move.index]
    if contacts[[0, -1], ROBOT].any():
        return MoveFailure(start_s, f"the arm is not clear before and after it moves {name}")
    if speed_m_s > _SPEED_HEADROOM * cell.limits.pinch_speed_m_s:
        return MoveFailure(start_s, f"the gripper reaches {speed_m_s:.2f} m/s as it moves {name}")
    hit_obstacle = (contacts[:, OBSTACLE] > contacts[0, OBSTACLE]).any()
    return check_contacts(move, name, hit_obstacle, force_n, cell.limits.contact_force_n)


def _check_lifts(
    move: Move, names: Sequence[str], contacts: np.ndarray, positions_m: np.ndarray
) -> MoveFailure | None:
    """Check that exactly the demonstrated lifts occur. A lifted object touches only the gripper."""
    contacts = contacts.copy()
    contacts[:, move.index, list(move.carried_indices)] = False
    is_held = contacts[:, :ROBOT, ROBOT] & ~contacts[:, :ROBOT, :ROBOT].any(2) & ~contacts[:, :ROBOT, BASKET]
    if move.lifted and not is_held[:, move.index].any():
        return MoveFailure(float(move.time_s[0]), f"{names[move.index]} is dragged, not lifted")
    max_heights_m = positions_m[0, :, 2] + _RISE_M
    max_heights_m[list(move.carried_indices)] = np.inf
    max_heights_m[move.index] = np.inf if move.lifted else move.poses[:, 2].max() + _RISE_M
    for index in np.flatnonzero((is_held & (positions_m[..., 2] > max_heights_m)).any(0)):
        return MoveFailure(float(move.time_s[0]), f"{names[index]} is lifted, which was not shown")
    return None
