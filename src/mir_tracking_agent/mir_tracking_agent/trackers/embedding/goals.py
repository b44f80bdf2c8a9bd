"""The part of a demonstration that embedding-based trackers may read, and what they infer from it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from mir_cell.cell import Cell
from mir_cell.scene import Goals, Scene
from mir_perception.embedders import FrameEmbedder
from mir_perception.encoder import load_embedder
from mir_perception.tracking.support_relations import find_stacks
from mir_sim_bridge.plan import Progress, ignore_progress
from mir_tracking_agent.goal_reward import GoalSequence, create_goal_sequence
from mir_tracking_agent.retarget import move_goals, skip_moves
from mir_tracking_agent.scene_embedder import SceneEmbedder, create_position_metric
from mir_tracking_agent.trackers.embedding.move_inference import infer_moves
from mir_utils.errors import JobError


@dataclass(frozen=True, eq=False)
class EmbeddingGoals:
    """The start scene and G goal embeddings. It has no field for a track, a move or an outcome.

    Attributes:
        time_s: (G,) of the goal frames. The first shows `start`.
        embeddings: (G, D).
        encoder: the name or file of the one that made the embeddings.
    """

    start: Scene
    time_s: np.ndarray
    embeddings: np.ndarray
    encoder: str

    @classmethod
    def from_goals(cls, goals: Goals) -> EmbeddingGoals:
        """Embeddings with positions are retargeted along with `goals.start`; the others cannot be."""
        start = goals.start if goals.located else goals.demonstration_start or goals.start
        return cls(start, goals.time_s, goals.embeddings, goals.encoder)

    def load_embedder(self) -> FrameEmbedder:
        return load_embedder(self.encoder, self.start.objects)


@dataclass(frozen=True, eq=False)
class InferredTask:
    """What the embeddings show: `goals` holds the inferred moves, and `sequence` defines the goal reward."""

    goals: Goals
    sequence: GoalSequence

    def load_embedder(self) -> FrameEmbedder:
        return EmbeddingGoals.from_goals(self.goals).load_embedder()

    def require_goals(self) -> None:
        self.require_moves()
        if not len(self.sequence):
            raise JobError(
                f"No embedding of {self.goals.encoder} is far enough from the first to be a goal. "
                "Use the encoder mir."
            )

    def require_moves(self) -> None:
        if not self.goals.moves:
            raise JobError(
                f"No motion of any object explains the embeddings of {self.goals.encoder} better than the "
                "start scene does. Use the encoder mir."
            )


def create_task(goals: Goals, cell: Cell, progress: Progress = ignore_progress) -> InferredTask:
    """Return `goals` with their reward if the embeddings hold positions, and otherwise infer the task."""
    if not goals.located:
        return infer_remaining_task(goals, cell, progress)
    metric = create_position_metric()
    return InferredTask(
        goals, create_goal_sequence(goals.time_s, goals.embeddings, metric, has_positions=True)
    )


def infer_remaining_task(goals: Goals, cell: Cell, progress: Progress = ignore_progress) -> InferredTask:
    """Infer the task in the demonstration's scene, and transfer what is left of it to `goals.start`."""
    task = _infer_task_cached(EmbeddingGoals.from_goals(goals), cell, progress)
    if goals.located or goals.demonstration_start is None:
        return task
    return replace(
        task, goals=move_goals(skip_moves(task.goals, goals.skipped_move_count), goals.start, cell.basket)
    )


_task_cache: list[tuple[EmbeddingGoals, Cell, InferredTask]] = []


def _infer_task_cached(goals: EmbeddingGoals, cell: Cell, progress: Progress) -> InferredTask:
    """Reuse the last inference: the report and each replanning ask for that of the same demonstration."""
    for cached_goals, cached_cell, task in _task_cache:
        if (
            cached_goals.embeddings is goals.embeddings
            and cached_goals.start is goals.start
            and cached_cell == cell
        ):
            return task
    task = infer_task(goals, cell, progress)
    _task_cache[:] = [(goals, cell, task)]
    return task


def infer_task(goals: EmbeddingGoals, cell: Cell, progress: Progress = ignore_progress) -> InferredTask:
    """Search rendered motions of every object for those whose embeddings are nearest to the goals.

    Raises:
        JobError: the encoder ignores the objects' positions.
    """
    embedder = goals.load_embedder()
    with SceneEmbedder(cell, goals.start.objects, embedder) as renderer:
        metric = renderer.fit_metric(goals.start)
        moves, residuals = infer_moves(
            goals.start,
            goals.time_s,
            metric.transform(goals.embeddings),
            cell.basket,
            lambda poses: metric.transform(renderer.embed_poses(poses)),
            progress=progress,
        )
    stacks = find_stacks(reduce(Scene.apply_move, moves, goals.start), cell.basket)
    return InferredTask(
        Goals(
            goals.start, moves, goals.time_s, goals.embeddings, stacks, encoder=goals.encoder, located=False
        ),
        create_goal_sequence(goals.time_s, goals.embeddings, metric, embedder.has_positions, residuals),
    )
