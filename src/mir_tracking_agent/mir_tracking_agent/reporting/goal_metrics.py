"""Rendering a planned run, and scoring it with the goal reward for the report."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mir_cell.camera import Cameras
from mir_cell.cell import Cell
from mir_cell.scene import Goals
from mir_cell.trajectory import PERIOD_S, Trajectory
from mir_perception.embedders import FrameEmbedder
from mir_sim_bridge.physics.model_builder import make_qpos
from mir_tracking_agent.goal_reward import GoalReward, GoalSequence
from mir_tracking_agent.scene_embedder import SceneEmbedder
from mir_tracking_agent.trackers.embedding.goals import create_task
from mir_utils.parallel import map_overlapped

_STEP_M = 0.008
_MAX_WAYPOINT_STRIDE = 4


@dataclass(frozen=True, eq=False)
class Rendering:
    """A run in the canonical look, at F times.

    Attributes:
        images: (F, 2, H, W, 3).
        embeddings: (F, D).
    """

    time_s: np.ndarray
    images: np.ndarray
    embeddings: np.ndarray


@dataclass(frozen=True, eq=False)
class GoalProgress:
    """For each goal at which something has changed: when it was shown, and when it was reached or NaN."""

    demonstrated_s: np.ndarray
    reached_s: np.ndarray

    @property
    def reached(self) -> np.ndarray:
        return ~np.isnan(self.reached_s)

    def align_times_s(self, time_s: np.ndarray, duration_s: float) -> np.ndarray:
        """Return the demonstration's times, warped so that it reaches each goal when the run does."""
        demonstrated_s, reached_s = self.demonstrated_s[self.reached], self.reached_s[self.reached]
        return np.interp(time_s, [0, *demonstrated_s, time_s[-1]], [0, *reached_s, duration_s])


def score_run(
    goals: Goals,
    cell: Cell,
    cameras: Cameras,
    embedder: FrameEmbedder,
    trajectory: Trajectory,
    poses: np.ndarray,
) -> tuple[Rendering, GoalProgress]:
    """Render the trajectory with the objects at `poses` (N, K, 7), and collect its goal reward."""
    with SceneEmbedder(cell, goals.objects, embedder, cameras) as renderer:
        rendering = render_trajectory(renderer, trajectory, poses)
    return rendering, match_goals(create_task(goals, cell).sequence, rendering)


def render_trajectory(renderer: SceneEmbedder, trajectory: Trajectory, poses: np.ndarray) -> Rendering:
    indices = _select_waypoints(poses[..., :3])
    states = (make_qpos(trajectory.joints_rad[i], trajectory.opening_m[i], poses[i]) for i in indices)
    frames = map_overlapped(renderer.embed_pair, map(renderer.render, states))
    images, embeddings = map(np.stack, zip(*frames, strict=True))
    return Rendering(PERIOD_S * np.array(indices), images, embeddings)


def match_goals(sequence: GoalSequence, rendering: Rendering) -> GoalProgress:
    reward, reached_s = GoalReward(sequence), np.full(len(sequence), np.nan)
    for features in sequence.metric.transform(rendering.embeddings):
        reward.update(features)
    for goal_index, frame_index in reward.matches:
        reached_s[goal_index] = rendering.time_s[frame_index]
    return GoalProgress(sequence.time_s, reached_s)


def _select_waypoints(positions_m: np.ndarray) -> list[int]:
    """Return waypoint indices: five a second, and more while an object moves."""
    rows = [0]
    for row in range(1, len(positions_m)):
        moved_m = np.linalg.norm(positions_m[row] - positions_m[rows[-1]], axis=1).max()
        if moved_m > _STEP_M or row - rows[-1] >= _MAX_WAYPOINT_STRIDE or row == len(positions_m) - 1:
            rows.append(row)
    return rows
