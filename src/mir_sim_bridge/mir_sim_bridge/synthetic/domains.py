"""The visual domains of an episode: the paper's four, a plain robot, a hand and a stick."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.camera import Camera, Cameras
from mir_cell.cell import Vector
from mir_sim_bridge.planning.grasps import compute_heading
from mir_sim_bridge.rendering.scene_renderer import Appearance
from mir_sim_bridge.synthetic import colours, manipulator_geometry
from mir_sim_bridge.synthetic.textures import make_patterned_texture, make_worn_texture

_WORN_TEXTURE_COUNT, _PATTERNED_TEXTURE_COUNT = 4, 2

type ManipulatorBuilder = Callable[
    [np.random.Generator, np.ndarray, float, float], list[manipulator_geometry.Part]
]


@dataclass(frozen=True)
class Domain:
    """The visible manipulator, and whether its appearance and the scene's are randomized."""

    robot_visible: bool = False
    build_manipulator: ManipulatorBuilder | None = None
    random_robot: bool = False
    random_scene: bool = False


DOMAINS = {
    "canonical": Domain(robot_visible=True),
    "invisible": Domain(),
    "arm": Domain(robot_visible=True, random_robot=True),
    "random": Domain(robot_visible=True, random_robot=True, random_scene=True),
    "robot": Domain(robot_visible=True, random_scene=True),
    "hand": Domain(build_manipulator=manipulator_geometry.build_hand, random_scene=True),
    "stick": Domain(build_manipulator=manipulator_geometry.build_stick, random_scene=True),
}


def sample_textures(rng: np.random.Generator) -> list[np.ndarray]:
    """Return the textures that `sample_appearance` indexes."""
    return [make_worn_texture(rng) for _ in range(_WORN_TEXTURE_COUNT)] + [
        make_patterned_texture(rng) for _ in range(_PATTERNED_TEXTURE_COUNT)
    ]


def sample_appearance(rng: np.random.Generator, domain: Domain, is_patterned: bool = False) -> Appearance:
    """Return a random appearance of `domain`. `is_patterned` selects a patterned basket, not a worn one."""
    appearance = Appearance(robot_visible=domain.robot_visible)
    if domain.random_robot and rng.random() < 0.7:
        appearance = replace(
            appearance,
            robot_rgb=np.array([colours.sample_any_colour(rng) for _ in range(rng.integers(1, 5))]),
        )
    if not domain.random_scene:
        return appearance
    basket_rgb = colours.sample_grey(rng) if rng.random() < 0.8 else 0.4 * rng.random() + 0.45 * rng.random(3)
    horizontal_directions = rng.uniform(0, (1.2, 3))[:, None] * compute_heading(rng.uniform(0, 2 * np.pi, 2))
    return replace(
        appearance,
        object_rgba=np.array([[*colours.sample_object_colour(rng, index), 1] for index in range(3)]),
        basket_rgb=(basket_rgb * rng.normal(1, rng.uniform(0, 0.12), (5, 1))).clip(0, 1),
        texture=int(
            _WORN_TEXTURE_COUNT + rng.integers(_PATTERNED_TEXTURE_COUNT)
            if is_patterned
            else rng.integers(_WORN_TEXTURE_COUNT)
        ),
        ambient=rng.uniform(0.2, 0.55),
        light_directions=horizontal_directions - (0, 0, 1),
        light_rgb=rng.uniform((0.1, 0.05), (0.65, 0.55))[:, None] * rng.normal(1, 0.05, (2, 3)),
        gloss=rng.uniform(0, 0.5) * (rng.random() < 0.4),
    )


def perturb_cameras(
    rng: np.random.Generator, cameras: Cameras, position_std_m: float, rotation_std_rad: float
) -> Cameras:
    """Return the cameras with Gaussian position and rotation errors of the given standard deviations."""

    def perturb_camera(camera: Camera) -> Camera:
        camera_position_m = camera.position_m + rng.normal(0, position_std_m, 3)
        forward = camera.base_from_optical[:3, 2] + rng.normal(0, rotation_std_rad, 3)
        focal_px = camera.intrinsics[0, 0] * np.exp(rng.normal(0, rotation_std_rad))
        return Camera.from_look_at(
            camera_position_m, camera_position_m + forward, focal_px, rng.normal(0, rotation_std_rad)
        )

    return perturb_camera(cameras[0]), perturb_camera(cameras[1])


def displace_cameras(
    rng: np.random.Generator, cameras: Cameras, distance_m: float, aim_m: Vector | None = None
) -> Cameras:
    """Move each camera by `distance_m` in a random direction. `aim_m`, if given, keeps its pixel."""

    def displace_camera(camera: Camera) -> Camera:
        pose, direction = camera.base_from_optical.copy(), rng.normal(size=3)
        pose[:3, 3] += distance_m * direction / np.linalg.norm(direction)
        if aim_m is not None:
            rotation, _ = Rotation.align_vectors(aim_m - pose[:3, 3], aim_m - camera.position_m)
            pose[:3, :3] = rotation.as_matrix() @ pose[:3, :3]
        return replace(camera, base_from_optical=pose)

    return displace_camera(cameras[0]), displace_camera(cameras[1])


def sample_viewpoints(rng: np.random.Generator, floor_m: np.ndarray) -> Cameras:
    """Return two random cameras in front of or beside the basket, at an elevation of 15° to 70°."""
    mean_azimuth_rad, half_separation_rad = rng.uniform(-1.2, 1.2), rng.uniform(0.3, 0.9)

    def sample_camera(azimuth_rad: float) -> Camera:
        elevation_rad, distance_m = np.radians(rng.uniform(15, 70)), rng.uniform(0.45, 0.9)
        direction = np.cos(elevation_rad) * compute_heading(azimuth_rad) + (0, 0, np.sin(elevation_rad))
        focal_px = 350 * distance_m * np.exp(rng.uniform(-0.5, 0.4))
        target_m = floor_m + rng.normal(0, 0.03, 3)
        return Camera.from_look_at(floor_m + distance_m * direction, target_m, focal_px, rng.normal(0, 0.08))

    return sample_camera(mean_azimuth_rad - half_separation_rad), sample_camera(
        mean_azimuth_rad + half_separation_rad
    )
