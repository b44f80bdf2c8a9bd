"""Verification of a trajectory that was not planned move by move, such as a policy's rollout."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mir_cell.cell import Cell
from mir_cell.scene import Goals, Move
from mir_cell.trajectory import Trajectory
from mir_sim_bridge.physics.arm_simulator import ROBOT, CellSim
from mir_sim_bridge.plan import CurvePoint, Plan, PlanningError, PlanningOptions
from mir_sim_bridge.planning.success_criteria import END_TOLERANCE_M
from mir_sim_bridge.planning.verification import TrajectorySegment, VerificationFailure, verify

_SETTLE_STEPS = 6
_REMEDY = "Raise --budget, or use the default encoder and tracker."


def adopt(
    trajectory: Trajectory,
    goals: Goals,
    cell: Cell,
    search: PlanningOptions,
    curve: tuple[CurvePoint, ...] = (),
) -> Plan:
    """Verify `trajectory` against the same criteria as any other plan, and return it as a `Plan`.

    Raises:
        PlanningError: the trajectory does not reproduce `goals`.
    """
    segments = _split_into_segments(trajectory, goals, cell)
    failure: VerificationFailure | None
    if len(segments) < len(goals.moves):
        name = goals.objects.names[goals.moves[len(segments)].index]
        plan, failure = (
            None,
            VerificationFailure.from_move(goals, len(segments), f"{name} is not taken to its place"),
        )
    else:
        plan, failure = verify(
            trajectory, segments, goals, cell, search.attempts, np.random.default_rng(search.seed)
        )
    if plan:
        return replace(plan, curve=curve)
    assert failure
    raise PlanningError(str(replace(failure.cause, remedy=_REMEDY).create_error()), trajectory, curve)


def _split_into_segments(trajectory: Trajectory, goals: Goals, cell: Cell) -> list[TrajectorySegment]:
    """Return one segment per completed move. It ends once the object is at its target and untouched."""
    sim, positions_m, is_clear = CellSim(cell, goals.start.objects), [], []
    sim.reset(trajectory.joints_rad[0], trajectory.opening_m[0], goals.start.poses)
    for set_point in zip(trajectory.joints_rad, trajectory.opening_m, strict=True):
        sim.step(*set_point)
        positions_m.append(sim.poses[:, :3])
        is_clear.append(not sim.compute_contacts()[ROBOT].any())
    segments, start_index = [], 0
    for move in goals.moves:
        is_complete = (
            _detect_arrival(move, np.array(positions_m)[start_index:, move.index]) & is_clear[start_index:]
        )
        settled_indices = np.flatnonzero(
            np.convolve(is_complete, np.ones(_SETTLE_STEPS))[: len(is_complete)] == _SETTLE_STEPS
        )
        if not len(settled_indices):
            break
        stop_index = (
            len(trajectory)
            if move is goals.moves[-1]
            else min(start_index + int(settled_indices[0]), len(trajectory) - 1)
        )
        grasp_index = (
            start_index + int(trajectory.opening_m[start_index:stop_index].argmin()) if move.lifted else None
        )
        segments.append(
            TrajectorySegment(slice(start_index, stop_index), grasp_index, np.inf if cell.obstacles else 0.0)
        )
        start_index = stop_index
    return segments


def _detect_arrival(move: Move, path_m: np.ndarray) -> np.ndarray:
    """Return (N,) whether the object is at the move's end, after having moved away from its start."""
    reference_m = move.poses[:, :3]
    is_away = (
        np.linalg.norm(path_m - reference_m[0], axis=1)
        > np.linalg.norm(reference_m - reference_m[0], axis=1).max() / 2
    )
    return np.logical_or.accumulate(is_away) & (
        np.linalg.norm(path_m - reference_m[-1], axis=1) < END_TOLERANCE_M
    )
