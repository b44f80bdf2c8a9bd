"""Rendered demonstrations with their ground truth, for the demo, the tests and the benchmark."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.camera import Cameras, make_pose_matrix
from mir_cell.cell import CANONICAL_CAMERAS, Cell
from mir_cell.object_set import ObjectSet
from mir_cell.trajectory import PERIOD_S, Trajectory
from mir_perception.imaging.camera_effects import CameraEffects
from mir_perception.imaging.rectification import get_cell_views
from mir_perception.imaging.stereo import StereoPair
from mir_sim_bridge.physics.gripper import compute_opening_m
from mir_sim_bridge.physics.model_builder import make_qpos
from mir_sim_bridge.planning.ik import ArmKinematics
from mir_sim_bridge.rendering.scene_renderer import Appearance, SceneRenderer
from mir_sim_bridge.synthetic import domains, manipulator_geometry
from mir_sim_bridge.synthetic.animation import animate_steps
from mir_sim_bridge.synthetic.demonstrator import BEHAVIOURS, Episode, simulate_behaviour
from mir_sim_bridge.synthetic.everyday_tasks import create_task
from mir_utils.errors import InputError, JobError

MANIPULATORS = {
    **{name: domains.DOMAINS[name] for name in ("hand", "stick", "robot", "arm", "invisible", "canonical")},
    "jaco": domains.Domain(build_manipulator=partial(manipulator_geometry.build_robot_hand, 3)),
    "five-fingers": domains.Domain(build_manipulator=partial(manipulator_geometry.build_robot_hand, 5)),
}
_STREAM = 2**31  # Separates the random streams of demonstrations from those of training data.
_MAX_ATTEMPTS = 30
_MAX_ERROR_M = 0.012


@dataclass(frozen=True)
class CameraBump:
    """From `time_s` on, camera `camera_index` is rotated by a rotation vector in its optical frame."""

    time_s: float
    camera_index: int
    rotation_rad: tuple[float, float, float]

    def apply(self, cameras: Cameras) -> Cameras:
        rotation = make_pose_matrix(Rotation.from_rotvec(self.rotation_rad).as_matrix(), np.zeros(3))
        camera = cameras[self.camera_index]
        camera = replace(camera, base_from_optical=camera.base_from_optical @ rotation)
        return (cameras[0], camera) if self.camera_index else (camera, cameras[1])


@dataclass(frozen=True)
class Conditions:
    """The camera and appearance conditions of a rendered demonstration.

    Attributes:
        cameras: the nominal cameras.
        displacement_m: each camera's distance from its nominal position. It keeps its look-at point.
        calibration_error_m: each camera's distance from its calibrated position.
        exposure: multiplies the light that reaches the sensor, whose noise stays the same.
        thickness_scale: multiplies the thickness of a hand or a stick, and so the occlusion.
        stride: one frame is kept in this many control steps.
        camera_bump: a camera's rotation during the recording, which its calibration does not include.
    """

    cameras: Cameras = CANONICAL_CAMERAS
    displacement_m: float = 0.015
    calibration_error_m: float = 0.0015
    exposure: float = 1.0
    thickness_scale: float = 1.0
    stride: int = 2
    camera_bump: CameraBump | None = None


@dataclass(frozen=True, eq=False)
class SyntheticDemonstration:
    """N rendered stereo pairs, their calibration, and the ground truth.

    Attributes:
        poses: (N, K, 7) of the objects in each pair.
        trajectory: the arm's joints in each pair, whether or not it is drawn.
    """

    pairs: list[StereoPair]
    cameras: Cameras
    poses: np.ndarray
    trajectory: Trajectory
    objects: ObjectSet
    cell: Cell


def render_demonstration(
    behaviour: str,
    manipulator: str,
    seed: int,
    cell: Cell,
    objects: ObjectSet,
    conditions: Conditions | None = None,
) -> SyntheticDemonstration:
    """Render a successful demonstration of `behaviour`. `seed` determines its motion and appearance."""
    _check_choice(behaviour, BEHAVIOURS)
    episode = sample_successful_episode(behaviour, cell, objects, create_motion_rng(seed))
    return render_episode(episode, manipulator, seed, cell, conditions or Conditions())


def render_task(
    task: str, manipulator: str, seed: int, cell: Cell, conditions: Conditions | None = None
) -> SyntheticDemonstration:
    """Render one of `everyday_tasks.TASKS`, which brings its own objects and may change `cell`."""
    rng = create_motion_rng(seed)
    script = create_task(task, cell, rng)
    conditions = replace(conditions or Conditions(), cameras=get_cell_views(script.cell))
    return render_episode(
        animate_steps(script.start, script.steps, rng), manipulator, seed, script.cell, conditions
    )


def create_motion_rng(seed: int) -> np.random.Generator:
    """Return the generator of a demonstration's scene and motion, independent of that of its appearance."""
    return np.random.default_rng(np.random.SeedSequence([_STREAM, seed]).spawn(1)[0])


def render_episode(
    episode: Episode, manipulator: str, seed: int, cell: Cell, conditions: Conditions
) -> SyntheticDemonstration:
    """Render `episode` with one of `MANIPULATORS`, in the appearance that `seed` selects."""
    _check_choice(manipulator, MANIPULATORS)
    domain, objects, bump = MANIPULATORS[manipulator], episode.objects, conditions.camera_bump
    _, appearance_seed, manipulator_seed = np.random.SeedSequence([_STREAM, seed]).spawn(3)
    gripper, poses = (samples[:: conditions.stride] for samples in (episode.gripper, episode.poses))
    trajectory = Trajectory(ArmKinematics(cell).solve(gripper).joints_rad, compute_opening_m(gripper[:, 6]))

    rng = np.random.default_rng(appearance_seed)
    textures, appearance, effects = sample_scenery(rng, domain, conditions.exposure)
    cameras = domains.displace_cameras(
        rng, conditions.cameras, conditions.displacement_m, cell.basket.position_m
    )
    calibration = domains.displace_cameras(rng, cameras, conditions.calibration_error_m)
    pairs = []
    with SceneRenderer(cell, objects, textures) as renderer:
        renderer.set_appearance(appearance)
        for frame, (gripper_pose, joints_rad, opening_m) in enumerate(
            zip(gripper, trajectory.joints_rad, trajectory.opening_m, strict=True)
        ):
            parts = (
                domain.build_manipulator(
                    np.random.default_rng(manipulator_seed), gripper_pose[:3], gripper_pose[3], opening_m
                )
                if domain.build_manipulator
                else []
            )
            parts = [
                replace(part, half_widths_m=tuple(conditions.thickness_scale * np.array(part.half_widths_m)))
                for part in parts
            ]
            renderer.set_state(make_qpos(joints_rad, opening_m, poses[frame]), parts)
            time_s = frame * conditions.stride * PERIOD_S
            views = bump.apply(cameras) if bump and time_s >= bump.time_s else cameras
            pairs.append(
                StereoPair(
                    time_s, np.stack([effects.apply(renderer.render_rgb(view), rng) for view in views])
                )
            )
    return SyntheticDemonstration(pairs, calibration, poses, trajectory, objects, cell)


def sample_scenery(
    rng: np.random.Generator, domain: domains.Domain, exposure: float = 1.0
) -> tuple[list[np.ndarray], Appearance, CameraEffects]:
    """Return random textures, an appearance, and the effects of a well-adjusted camera."""
    textures, appearance = domains.sample_textures(rng), domains.sample_appearance(rng, domain)
    if not domain.random_scene:
        return textures, appearance, CameraEffects(gains=(exposure,) * 3)
    gains = tuple(exposure * np.exp(rng.normal(0, 0.07, 3)))
    return (
        textures,
        appearance,
        CameraEffects(gains, blur_px=rng.uniform(0.3, 0.8), noise=rng.uniform(1, 4), jpeg_quality=85),
    )


def _check_choice(name: str, choices: Collection[str]) -> None:
    if name not in choices:
        raise InputError(f"{name!r} cannot be rendered. Choose from {', '.join(choices)}.")


def sample_successful_episode(
    behaviour: str, cell: Cell, objects: ObjectSet, rng: np.random.Generator
) -> Episode:
    """Simulate `behaviour` in random scenes, and return the first attempt that succeeds."""
    episodes = iter(lambda: simulate_behaviour(behaviour, cell, objects, rng), None)
    for episode in islice(episodes, _MAX_ATTEMPTS):
        if episode.max_error_m < _MAX_ERROR_M:
            return episode
    raise JobError(
        f"The scripted demonstrator could not {behaviour} these objects in {_MAX_ATTEMPTS} attempts."
    )
