"""Planning from goal embeddings alone: infer the moves, then carry them out with the sampling tracker."""

from __future__ import annotations

import numpy as np

from mir_cell.cell import Cell
from mir_cell.robots.sawyer import NEUTRAL_RAD
from mir_cell.scene import Goals, Move
from mir_sim_bridge.plan import Plan, PlanningError, PlanningOptions, Progress, ignore_progress
from mir_tracking_agent.trackers.embedding.goals import InferredTask, infer_remaining_task
from mir_tracking_agent.trackers.sampling.tracker import SamplingTracker

_END_TOLERANCE_M = 0.04


class EmbeddingTracker:
    """Infers the moves from embeddings, and plans those. The trackers that learn replace `plan_task`."""

    def plan(
        self,
        goals: Goals,
        cell: Cell,
        search: PlanningOptions,
        near_rad: np.ndarray = NEUTRAL_RAD,
        progress: Progress = ignore_progress,
    ) -> Plan:
        """See `mir_sim_bridge.plan.Tracker`.

        One plan is made, from `EmbeddingGoals`. The detector's moves can only reject it afterwards, so that
        a misread demonstration does not move an arm.
        """
        task = self.create_task(goals, cell, progress)
        task.require_moves()
        plan = self.plan_task(task, cell, search, near_rad, progress)
        if disagreement := _find_disagreement(task.goals, goals):
            raise PlanningError(
                f"{disagreement} Use the default encoder and tracker.", plan.trajectory, plan.curve
            )
        return plan

    def create_task(self, goals: Goals, cell: Cell, progress: Progress) -> InferredTask:
        return infer_remaining_task(goals, cell, progress)

    def plan_task(
        self,
        task: InferredTask,
        cell: Cell,
        search: PlanningOptions,
        near_rad: np.ndarray = NEUTRAL_RAD,
        progress: Progress = ignore_progress,
    ) -> Plan:
        """Return a plan that is verified against the inferred moves."""
        return SamplingTracker().plan(task.goals, cell, search, near_rad, progress)


def _find_disagreement(inferred: Goals, detected: Goals) -> str | None:
    """Describe how the moves inferred from embeddings differ from the detector's, if it has any."""
    if not detected.moves:
        return None
    names = detected.objects.names
    first, second = ([_describe_move(move, names) for move in goals.moves] for goals in (inferred, detected))
    if first != second:
        return f"The embeddings show {', then '.join(first)}, but the detector saw {', then '.join(second)}."
    for move, expected in zip(inferred.moves, detected.moves, strict=True):
        error_m = np.linalg.norm(move.poses[-1, :3] - expected.poses[-1, :3])
        if error_m > _END_TOLERANCE_M:
            return f"The embeddings put {names[move.index]} {1000 * error_m:.0f} mm from its detected end."
    return None


def _describe_move(move: Move, names: tuple[str, ...]) -> str:
    support = "the work surface" if move.support is None else names[move.support]
    return f"{names[move.index]} {'lifted onto' if move.lifted else 'pushed along'} {support}"
