"""Predicting a rendering's features from the simulator's state, so that training needs no renderer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Protocol

import numpy as np

from mir_cell.cell import Cell
from mir_cell.robots.sawyer import STROKE_M
from mir_cell.scene import Scene
from mir_perception.embedding import replace_positions
from mir_sim_bridge.physics.model_builder import make_qpos
from mir_sim_bridge.planning.ik import ArmKinematics, IkError
from mir_tracking_agent.scene_embedder import EmbeddingMetric, SceneEmbedder
from mir_tracking_agent.trackers.embedding.goals import InferredTask
from mir_utils.errors import JobError


@dataclass(frozen=True)
class DistillationSettings:
    """A Gaussian process is fitted to `sample_count` rendered states.

    Attributes:
        length_scale_m: of its kernels over the pinch point and each object's centre.
        noise_variance: relative to one kernel's. It absorbs all rotations and the arm's redundancy.
    """

    sample_count: int = 360
    length_scale_m: float = 0.055
    noise_variance: float = 0.1


class DistilledEncoder(Protocol):
    def predict(self, pinch_m: np.ndarray, positions_m: np.ndarray) -> np.ndarray:
        """Return the features (D,) for the pinch point and the objects' centres `positions_m` (K, 3)."""


@dataclass(frozen=True, eq=False)
class _PositionEncoder:
    """For an embedding with positions: the true centres, and the rest of the start frame's embedding."""

    start_embedding: np.ndarray
    metric: EmbeddingMetric

    def predict(self, pinch_m: np.ndarray, positions_m: np.ndarray) -> np.ndarray:
        return self.metric.transform(replace_positions(self.start_embedding, positions_m))


@dataclass(frozen=True, eq=False)
class _GaussianProcessEncoder:
    """For any other embedding.

    Attributes:
        points: (K + 1, 3, N) the rendered states, in length scales.
        weights: (N, D).
    """

    points: np.ndarray
    weights: np.ndarray
    mean: np.ndarray
    length_scale_m: float

    def predict(self, pinch_m: np.ndarray, positions_m: np.ndarray) -> np.ndarray:
        point = np.vstack([pinch_m, positions_m], dtype=np.float32) / self.length_scale_m
        return _evaluate_kernel(self.points, point) @ self.weights + self.mean


def distil_encoder(
    task: InferredTask,
    cell: Cell,
    settings: DistillationSettings = DistillationSettings(),
) -> DistilledEncoder:
    """Approximate the task's features. Without positions, regress them on renderings all over the basket.

    Raises:
        JobError: the arm reaches too few of those states.
    """
    embedder = task.load_embedder()
    if embedder.has_positions:
        return _PositionEncoder(task.goals.embeddings[0], task.sequence.metric)
    samples = list(islice(_sample_states(task, cell, 4 * settings.sample_count), settings.sample_count))
    if len(samples) < settings.sample_count:
        raise JobError("The arm cannot reach most of the work surface. Move the objects closer to it.")
    with SceneEmbedder(cell, task.goals.objects, embedder) as renderer:
        features = task.sequence.metric.transform(
            renderer.embed_pairs(renderer.render(qpos) for qpos, _ in samples)
        )
    points = np.stack([points_m for _, points_m in samples], axis=2) / settings.length_scale_m
    covariance = np.array([_evaluate_kernel(points, point) for point in points.transpose(2, 0, 1)])
    mean = features.mean(0)
    weights = np.linalg.solve(covariance + settings.noise_variance * np.eye(len(samples)), features - mean)
    return _GaussianProcessEncoder(
        points.astype(np.float32), weights.astype(np.float32), mean, settings.length_scale_m
    )


def _evaluate_kernel(points: np.ndarray, point: np.ndarray) -> np.ndarray:
    """Sum a kernel for each body, a wider one for all together, and a wide one for each body's trend."""
    squares = np.square(points - point[..., None]).sum(1)
    return (np.exp(squares / -2) + 4 * np.exp(squares / -32)).sum(0) + np.exp(squares.sum(0) / -4)


def _sample_states(
    task: InferredTask, cell: Cell, attempt_count: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield reachable states: `qpos`, and the pinch point with the objects' centres (K + 1, 3)."""
    rng, kinematics, moves = np.random.default_rng(0), ArmKinematics(cell), task.goals.moves
    scenes = list(accumulate(moves, Scene.apply_move, initial=task.goals.start))
    start_m = task.goals.start.positions_m
    low_m, high_m = start_m.min(0) - (0.06, 0.06, 0), start_m.max(0) + np.array([0.06, 0.06, 0.09])
    for _ in range(attempt_count):
        move_index = rng.integers(len(moves))
        poses, index = scenes[move_index].poses.copy(), moves[move_index].index
        is_held = rng.random() < 0.6
        if (kind := rng.random()) < 0.35:
            poses[index, :3] = rng.choice(moves[move_index].poses)[:3] + rng.normal(0, 0.012, 3)
        elif kind < 0.75:
            poses[index := rng.integers(len(poses)), :3] = rng.uniform(low_m, high_m)
        else:
            poses, is_held = scenes[move_index + rng.integers(2)].poses, False
        pinch_m = poses[index, :3] + (0 if is_held else rng.uniform((-0.1, -0.1, 0), (0.1, 0.1, 0.13)))
        opening_m = rng.uniform(0.04, STROKE_M)
        with suppress(IkError):
            joints_rad = kinematics.solve(np.r_[pinch_m, rng.uniform(-1.6, 1.6), 0, 0, 0][None]).joints_rad[0]
            yield make_qpos(joints_rad, opening_m, poses), np.vstack([pinch_m, poses[:, :3]])
