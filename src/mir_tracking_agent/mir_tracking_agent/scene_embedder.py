"""Embedding simulated scenes, and measuring distances between those embeddings and a demonstration's."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mir_cell.camera import Cameras
from mir_cell.cell import Cell
from mir_cell.object_set import ObjectSet
from mir_cell.robots.sawyer import NEUTRAL_RAD, STROKE_M
from mir_cell.scene import Scene
from mir_perception.embedders import FrameEmbedder
from mir_perception.embedding import UNIT_M
from mir_perception.imaging.rectification import get_cell_views
from mir_sim_bridge.physics.model_builder import make_qpos
from mir_sim_bridge.planning.ik import ArmKinematics, IkError
from mir_sim_bridge.rendering.scene_renderer import Appearance, SceneRenderer
from mir_sim_bridge.synthetic import domains
from mir_utils.errors import JobError
from mir_utils.parallel import map_overlapped


@dataclass(frozen=True)
class MetricSettings:
    """How `SceneEmbedder.fit_metric` calibrates distances.

    Attributes:
        unit_m: displacing one object by this much is a distance of 1, whatever the encoder's scale.
        appearance_count: renderings of the start scene with random lights, colours and arm poses.
        ridge: added to the variance of those renderings along each axis, as a fraction of their total.
    """

    unit_m: float = 0.022
    appearance_count: int = 24
    ridge: float = 0.016


@dataclass(frozen=True, eq=False)
class EmbeddingMetric:
    """A linear map under which Euclidean distance discounts changes of appearance and of the arm's pose.

    Attributes:
        axes: (R, D) orthonormal directions along which such changes move an embedding.
        attenuations: (R,) the fraction of each component that is removed.
        unit: the distance, after that, of displacing one object by `MetricSettings.unit_m`.
    """

    axes: np.ndarray
    attenuations: np.ndarray
    unit: float

    def transform(self, embeddings: np.ndarray) -> np.ndarray:
        """Map `embeddings` (..., D) to features (..., D), whose distances are in units of `unit_m`."""
        if not len(self.axes):
            return embeddings / self.unit
        return (embeddings - (embeddings @ self.axes.T * self.attenuations) @ self.axes) / self.unit


def create_position_metric(settings: MetricSettings = MetricSettings()) -> EmbeddingMetric:
    """Return the metric of an embedding with positions, which has a known scale and ignores appearance."""
    return EmbeddingMetric(np.zeros((0, 0)), np.zeros(0), settings.unit_m / UNIT_M)


class SceneEmbedder:
    """Renders states of one cell and embeds them. Use it from one thread, and close it."""

    def __init__(
        self, cell: Cell, objects: ObjectSet, embedder: FrameEmbedder, cameras: Cameras | None = None
    ) -> None:
        self._cell, self._embedder, self._cameras = cell, embedder, cameras or get_cell_views(cell)
        self._renderer = SceneRenderer(cell, objects, domains.sample_textures(np.random.default_rng(0)))
        # Shadows cost more than the encoder, and bring a rendering no closer to a recording.
        self._renderer.shadows = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._renderer.close()

    def render(self, qpos: np.ndarray, appearance: Appearance | None = None) -> np.ndarray:
        """Return the stereo pair (2, H, W, 3) of a state, by default in the canonical appearance."""
        self._renderer.set_appearance(appearance or Appearance())
        self._renderer.set_state(qpos)
        return np.stack([self._renderer.render_rgb(camera) for camera in self._cameras])

    def embed_pair(self, images: np.ndarray) -> np.ndarray:
        return self._embedder.embed(images[None], self._cameras)[0]

    def embed_pairs(self, pairs: Iterable[np.ndarray]) -> np.ndarray:
        """Return the embeddings (N, D). Each pair is encoded while the next one is rendered."""
        return np.array([embedding for _, embedding in map_overlapped(self.embed_pair, pairs)])

    def embed_poses(self, poses: Iterable[np.ndarray]) -> np.ndarray:
        """Return the embeddings (N, D) of N arrays of object poses (K, 7), with no manipulator in view."""
        appearance = Appearance(robot_visible=False)
        return self.embed_pairs(
            self.render(make_qpos(NEUTRAL_RAD, STROKE_M, entry), appearance) for entry in poses
        )

    def fit_metric(self, start: Scene, settings: MetricSettings = MetricSettings()) -> EmbeddingMetric:
        """Calibrate distances from renderings of `start` alone: no label, and no manipulator but the Sawyer.

        Raises:
            JobError: the embedding does not depend on the objects' positions.
        """
        if self._embedder.has_positions:
            return create_position_metric(settings)
        count = len(start.objects)
        displacements = settings.unit_m * np.einsum("ik,aj->iakj", np.eye(count), np.eye(3, 7))
        origin, *displaced = self.embed_poses(
            [start.poses, *start.poses + displacements.reshape(-1, count, 7)]
        )
        variations = self.embed_pairs(self._render_variations(start, settings.appearance_count)) - origin
        _, deviations, axes = np.linalg.svd(variations, full_matrices=False)
        ridge = settings.ridge * np.square(deviations).sum() + 1e-20
        metric = EmbeddingMetric(axes, 1 - np.sqrt(ridge / (ridge + np.square(deviations))), 1.0)
        unit = float(np.median(np.linalg.norm(metric.transform(np.array(displaced) - origin), axis=1)))
        if not unit > 1e-6 * np.linalg.norm(origin):
            raise JobError(
                f"The embedding of {self._embedder.name} does not change when an object moves by "
                f"{1000 * settings.unit_m:.0f} mm, so it cannot define goals. Use another encoder."
            )
        return replace(metric, unit=unit)

    def _render_variations(self, scene: Scene, count: int) -> Iterable[np.ndarray]:
        rng, kinematics = np.random.default_rng(0), ArmKinematics(self._cell)
        for index in range(count):
            position_m = scene.positions_m[index % len(scene.objects)] + rng.uniform(-0.06, 0.06, 3)
            position_m[2] += 0.07
            try:
                joints_rad = kinematics.solve(
                    np.r_[position_m, rng.uniform(-1, 1), 0, 0, 0][None]
                ).joints_rad[0]
            except IkError:
                joints_rad = NEUTRAL_RAD
            rgb = scene.objects.display_rgb / 255
            rgb = rgb * rng.uniform(0.5, 1, (len(rgb), 1)) + rng.uniform(0, 0.25, rgb.shape)
            appearance = replace(
                domains.sample_appearance(rng, domains.DOMAINS["random"]),
                object_rgba=np.insert(rgb.clip(0, 1), 3, 1, axis=1),
            )
            yield self.render(make_qpos(joints_rad, rng.uniform(0, STROKE_M), scene.poses), appearance)
