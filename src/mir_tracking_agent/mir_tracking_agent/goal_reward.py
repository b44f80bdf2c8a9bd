"""The goal reward: one for each goal embedding that a run comes near, in the demonstrated order."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mir_tracking_agent.scene_embedder import EmbeddingMetric


@dataclass(frozen=True)
class RewardSettings:
    """Which frames are goals, and their radii. Distances are in `EmbeddingMetric` units.

    Attributes:
        min_change: a frame nearer than this to the first is no goal, since an idle robot would reach it.
        max_radius: allows for the distance between a demonstrator's embedding and the Sawyer's.
        radius_ratio: bounds a goal's radius by this fraction of its distance from the first frame.
        max_residual: a frame farther than this from every rendered scene is occluded, and is no goal.
    """

    min_change: float
    max_radius: float
    radius_ratio: float = 0.75
    max_residual: float = 2.5


WITH_POSITIONS = RewardSettings(min_change=1.35, max_radius=1.0)
WITHOUT_POSITIONS = RewardSettings(min_change=2.3, max_radius=2.8)


@dataclass(frozen=True, eq=False)
class GoalSequence:
    """G goals: their demonstrated `time_s` (G,), `features` (G, D) under `metric`, and `radii` (G,)."""

    time_s: np.ndarray
    features: np.ndarray
    radii: np.ndarray
    metric: EmbeddingMetric

    def __len__(self) -> int:
        return len(self.time_s)


def create_goal_sequence(
    time_s: np.ndarray,
    embeddings: np.ndarray,
    metric: EmbeddingMetric,
    has_positions: bool,
    residuals: np.ndarray | float = 0.0,
) -> GoalSequence:
    """Select goals among N frames with `embeddings` (N, D), of which the first shows the start scene.

    Args:
        residuals: (N,) each frame's distance from the rendered scene that explains it best.
    """
    settings = WITH_POSITIONS if has_positions else WITHOUT_POSITIONS
    features = metric.transform(embeddings)
    changes = np.linalg.norm(features - features[0], axis=1)
    is_goal = (changes > settings.min_change) & (residuals < settings.max_residual)
    radii = np.minimum(settings.radius_ratio * changes, settings.max_radius)
    return GoalSequence(time_s[is_goal], features[is_goal], radii[is_goal], metric)


class GoalReward:
    """Scores one run, frame by frame. The return is the length of the longest in-order match of goals.

    Unlike in the paper, a goal that is missed does not block those after it.
    """

    def __init__(self, sequence: GoalSequence) -> None:
        self._sequence = sequence
        # Entry g is the longest match among the first g goals: (goal index, frame index) pairs.
        self._matches: list[tuple[tuple[int, int], ...]] = [()] * (len(sequence) + 1)
        self._frame_count = 0

    @property
    def matches(self) -> tuple[tuple[int, int], ...]:
        """The index of each goal that was reached, with that of the frame that reached it."""
        return self._matches[-1]

    @property
    def active_index(self) -> int:
        """The goal after the last one reached, or the last goal."""
        return min(self.matches[-1][0] + 1 if self.matches else 0, len(self._sequence) - 1)

    def update(self, features: np.ndarray) -> int:
        """Return the reward for the next frame's `features` (D,): how much longer the match becomes."""
        previous_count = len(self.matches)
        is_reached = np.linalg.norm(self._sequence.features - features, axis=1) < self._sequence.radii
        for index, reached in enumerate(is_reached):
            match = self._matches[index] + (((index, self._frame_count),) if reached else ())
            if len(match) > len(self._matches[index + 1]):
                self._matches[index + 1] = match
        self._frame_count += 1
        return len(self.matches) - previous_count
