"""Paired training data: each episode is simulated once and rendered in several domains."""

from __future__ import annotations

import hashlib
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from mir_cell.camera import Cameras, stack_projections
from mir_cell.cell import Cell
from mir_cell.scene import Scene
from mir_cell.trajectory import PERIOD_S
from mir_perception.detectors.blobs import Colours
from mir_perception.imaging.rectification import get_cell_views
from mir_perception.training_data import PairedEpisode, get_episode_path, prepare_dataset
from mir_sim_bridge.physics.gripper import compute_opening_m
from mir_sim_bridge.physics.model_builder import make_qpos
from mir_sim_bridge.planning.ik import ArmKinematics
from mir_sim_bridge.rendering.scene_renderer import SceneRenderer
from mir_sim_bridge.synthetic import colours, domains, manipulator_geometry
from mir_sim_bridge.synthetic.demonstrator import BEHAVIOURS, Episode, simulate_behaviour
from mir_sim_bridge.synthetic.shapes import sample_objects
from mir_utils.errors import InputError, JobError
from mir_utils.parallel import Workers

DEFAULT_MIX = ("hand",) * 7 + ("stick",) * 4 + ("random",) * 3 + ("robot",) * 4 + ("canonical", "invisible")
_ABSENT_PROBABILITY = 0.06
_BACKDROP_PROBABILITY = 0.5
_CLUTTER_PROBABILITY, _INTRUDER_PROBABILITY = 0.06, 0.3


@dataclass(frozen=True)
class DatasetConfig:
    """The settings that determine a data set, apart from its episode count. They are stored in it.

    Attributes:
        domains: names from `DOMAINS`; one that is repeated is drawn more often.
        renderings: how many of them each episode is rendered in.
        frames: frames kept from each episode, evenly spaced.
        roaming_share: the fraction of random scenes that have clutter and a random viewpoint.
        behaviours: names from `BEHAVIOURS`, drawn as the domains are.
        mishaps: whether random scenes may have clutter, or lack an object.
        intruders: whether a hand may reach in beside the robot.
        masks: whether each pixel is labelled, which doubles the rendering.
    """

    seed: int = 0
    domains: tuple[str, ...] = DEFAULT_MIX
    renderings: int = 2
    frames: int = 12
    roaming_share: float = 0.3
    behaviours: tuple[str, ...] = tuple(BEHAVIOURS)
    mishaps: bool = True
    intruders: bool = True
    masks: bool = True

    def __post_init__(self) -> None:
        if unknown := set(self.domains) - set(domains.DOMAINS):
            raise InputError(
                f"There is no domain {min(unknown)!r}. Choose from {', '.join(domains.DOMAINS)}."
            )
        if not 2 <= self.renderings <= len(self.domains):
            raise InputError(
                f"Each episode needs from 2 to {len(self.domains)} renderings; list more domains."
            )


RECIPES = {
    "default": DatasetConfig(),
    "no-hands": DatasetConfig(
        domains=tuple(d for d in DEFAULT_MIX if not domains.DOMAINS[d].build_manipulator), intruders=False
    ),
    # The paper's episodes come from stacking policies at all stages of their training.
    "paper": DatasetConfig(
        domains=("random", "arm", "invisible"),
        renderings=3,
        frames=50,
        roaming_share=0.0,
        behaviours=("stack",) * 4 + ("putback", "wander"),
        mishaps=False,
        intruders=False,
        masks=False,
    ),
}


@dataclass(frozen=True, eq=False)
class SceneConfig:
    """The cell to render, RGB photographs of the empty cell, and any non-default object colours."""

    cell: Cell
    photographs: tuple[np.ndarray, ...] = ()
    colours: Colours | None = None

    def describe(self) -> dict[str, object]:
        return {
            "cell": self.cell.model_dump(mode="json"),
            "photographs": [
                hashlib.sha256(photograph.tobytes()).hexdigest() for photograph in self.photographs
            ],
            "colours": self.colours and self.colours.model_dump(),
        }


def generate(
    directory: Path, episode_count: int, config: DatasetConfig, scene_config: SceneConfig, workers: Workers
) -> None:
    """Write the episodes that `directory` lacks. Each depends only on the recipe and its index."""
    if scene_config.photographs and not config.masks:
        raise InputError("Photographs go behind the masks, which this recipe lacks. Leave one of them out.")
    prepare_dataset(directory, asdict(config) | scene_config.describe())
    missing_indices = [
        episode_index
        for episode_index in range(episode_count)
        if not get_episode_path(directory, episode_index).exists()
    ]
    for episode, episode_index in zip(
        workers.map(partial(make_episode, config, scene_config), missing_indices, "episodes"),
        missing_indices,
        strict=True,
    ):
        episode.save(get_episode_path(directory, episode_index))


def make_episode(config: DatasetConfig, scene_config: SceneConfig, episode_index: int) -> PairedEpisode:
    rng = np.random.default_rng([config.seed, episode_index])
    cell = scene_config.cell
    if rng.random() < config.roaming_share / 2:
        cell = cell.model_copy(update={"basket": cell.basket.model_copy(update={"wall_slope_rad": 0.0})})
    episode = simulate_behaviour(rng.choice(config.behaviours), cell, sample_objects(rng), rng)
    steps = ((rng.random() + np.arange(config.frames)) * len(episode.poses) / config.frames).astype(int)
    try:
        joints_rad = ArmKinematics(cell).solve(episode.gripper[steps]).joints_rad
    except JobError as error:
        raise InputError(f"The cell file's basket is beyond the arm's reach. {error}") from error

    names = rng.choice(config.domains, config.renderings, replace=False)
    with SceneRenderer(cell, episode.objects, domains.sample_textures(rng)) as renderer:
        render_frame = partial(
            _render_frame, rng, renderer, config, scene_config, get_cell_views(scene_config.cell), episode
        )
        renderings = [
            render_frame(domains.DOMAINS[name], *frame)
            for name in names
            for frame in zip(steps, joints_rad, strict=True)
        ]
    images, labels, matrices, present = (
        np.reshape(x, (len(names), len(steps), *x[0].shape)) for x in zip(*renderings, strict=True)
    )

    scenes = [Scene(episode.objects, poses) for poses in episode.poses[steps]]
    max_vertex_count = max(len(shape.vertices_m) for shape in episode.objects.shapes)
    velocities = np.gradient(episode.commands[:, [0, 1, 2, 3, 6]], PERIOD_S, axis=0)
    return PairedEpisode.from_images(
        images,
        labels,
        domains=names,
        steps=steps,
        actions=velocities[steps],
        centres_m=episode.poses[steps, :, :3],
        corners_m=np.array(
            [
                [
                    np.resize(scene.compute_corners_m(i), (max_vertex_count, 3))
                    for i in range(len(scene.objects))
                ]
                for scene in scenes
            ]
        ),
        projections=matrices,
        present=present,
    )


def _render_frame(
    rng: np.random.Generator,
    renderer: SceneRenderer,
    config: DatasetConfig,
    scene_config: SceneConfig,
    views: Cameras,
    episode: Episode,
    domain: domains.Domain,
    step: int,
    joints_rad: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Return the images, labels, projections and presence flags of one step, in a new random appearance.

    Randomizing each frame generalizes better than randomizing each episode.
    """
    floor_m = np.array(scene_config.cell.basket.position_m)
    gripper, poses = episode.gripper[step], episode.poses[step]
    has_random_viewpoint = domain.random_scene and rng.random() < config.roaming_share
    appearance = domains.sample_appearance(
        rng, domain, is_patterned=has_random_viewpoint and rng.random() < 0.4
    )
    parts = (
        domain.build_manipulator(rng, gripper[:3], gripper[3], compute_opening_m(gripper[6]))
        if domain.build_manipulator
        else []
    )
    if has_random_viewpoint:
        cameras = domains.sample_viewpoints(rng, floor_m)
    else:
        noise_scale = 1.0 if domain.random_scene else 0.4
        cameras = domains.perturb_cameras(rng, views, 0.018 * noise_scale, 0.03 * noise_scale)
    has_distractors = config.mishaps and domain.random_scene
    if has_random_viewpoint or (has_distractors and rng.random() < _CLUTTER_PROBABILITY):
        parts += manipulator_geometry.build_clutter(rng, floor_m, poses[:, :3])
    if (
        config.intruders
        and domain.robot_visible
        and domain.random_scene
        and rng.random() < _INTRUDER_PROBABILITY
    ):
        parts += manipulator_geometry.build_intruder(rng, floor_m)
    present = rng.random(3) >= _ABSENT_PROBABILITY * (3 if has_random_viewpoint else has_distractors)
    rgb = (
        [colours.sample_range_colour(rng, hsv_range) for hsv_range in scene_config.colours.hsv_ranges]
        if scene_config.colours
        else (np.eye(3) if appearance.object_rgba is None else appearance.object_rgba[:, :3])
    )
    renderer.set_appearance(replace(appearance, object_rgba=np.column_stack([rgb, present])))
    renderer.set_state(make_qpos(joints_rad, compute_opening_m(gripper[6]), poses), parts)
    images = np.stack([renderer.render_rgb(camera) for camera in cameras])
    labels = np.zeros((2, 1, 1), np.uint8)
    if config.masks:
        labels = np.stack([renderer.render_labels(camera, renderer.geom_labels) for camera in cameras])
    if scene_config.photographs and rng.random() < _BACKDROP_PROBABILITY:
        images = np.stack(
            [
                _composite_over_photograph(rng, *view, scene_config.photographs)
                for view in zip(images, labels, strict=True)
            ]
        )
    return images, labels, stack_projections(cameras), present


def _composite_over_photograph(
    rng: np.random.Generator, image: np.ndarray, labels: np.ndarray, photographs: tuple[np.ndarray, ...]
) -> np.ndarray:
    """Composite the objects and the manipulator over a random square crop of a photograph."""
    photograph = photographs[rng.integers(len(photographs))]
    side_px = round(min(photograph.shape[:2]) * rng.uniform(0.6, 1))
    top, left = rng.integers(np.subtract(photograph.shape[:2], side_px - 1))
    square = photograph[top : top + side_px, left : left + side_px]
    backdrop = cv2.resize(square, labels.shape, interpolation=cv2.INTER_AREA)
    alpha = cv2.GaussianBlur((labels > 0).astype(np.float32), (3, 3), 0.5)
    return cv2.blendLinear(image, backdrop, alpha, 1 - alpha)
