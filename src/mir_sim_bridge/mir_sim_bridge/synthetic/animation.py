"""Kinematic demonstrations: a manipulator takes objects to given poses, with no physics."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.robots.sawyer import STROKE_M
from mir_cell.scene import Scene, get_orientation, make_poses
from mir_cell.trajectory import PERIOD_S
from mir_sim_bridge.physics.gripper import compute_knuckle_rad
from mir_sim_bridge.planning.grasps import compute_heading
from mir_sim_bridge.synthetic.demonstrator import Episode

_HOVER_M, _RETRACT_M, _CLEARANCE_M = 0.07, 0.2, 0.02
_GRASP_DEPTH_M = 0.018


@dataclass(frozen=True, eq=False)
class Step:
    """One object's move to `end_pose` (7,).

    Attributes:
        is_lifted: otherwise it slides in a straight line.
        carried_indices: objects that move rigidly with it.
        extra_lift_m: added to the least height at which the carry clears the other objects.
    """

    index: int
    end_pose: np.ndarray
    is_lifted: bool = True
    carried_indices: tuple[int, ...] = ()
    extra_lift_m: float = 0.0


def animate_steps(start: Scene, steps: list[Step], rng: np.random.Generator) -> Episode:
    """Return the episode of `steps` at a random pace. It starts and ends with the manipulator retracted."""
    time_scale, scene = rng.uniform(0.85, 1.2), start
    retracted = np.r_[start.positions_m.mean(0) + np.array([0, 0, _RETRACT_M]), 0, 0, 0, STROKE_M]
    commands, poses = [retracted], [start.poses]

    def get_phases(duration_s: float) -> np.ndarray:
        return np.linspace(0, 1, round(time_scale * duration_s / PERIOD_S) + 1)[1:]

    def move_manipulator(target: np.ndarray, duration_s: float) -> None:
        rows = commands[-1] + _ease(get_phases(duration_s))[:, None] * (target - commands[-1])
        commands.extend(rows)
        poses.extend([poses[-1]] * len(rows))

    move_manipulator(retracted, 0.4)
    for step in steps:
        grasp = _select_grasp(scene, step)
        move_manipulator(_release_grasp(grasp, _HOVER_M), 0.5)
        move_manipulator(_release_grasp(grasp, 0), 0.4)
        move_manipulator(grasp, 0.3)
        path = _interpolate_move(scene, step, get_phases(1.8 + 4 * step.extra_lift_m))
        first_pose = scene.poses[step.index]
        for pose in path:
            rotation, moved = get_orientation(pose) * get_orientation(first_pose).inv(), scene.poses.copy()
            for index in (step.index, *step.carried_indices):
                position_m = pose[:3] + rotation.apply(scene.positions_m[index] - first_pose[:3])
                moved[index] = make_poses(position_m, rotation * get_orientation(scene.poses[index]))
            poses.append(moved)
            pinch_m = pose[:3] + rotation.apply(grasp[:3] - first_pose[:3])
            commands.append(np.r_[pinch_m, grasp[3] + rotation.as_rotvec()[2], grasp[4:]])
        scene, grasp = Scene(scene.objects, poses[-1]), commands[-1]
        move_manipulator(grasp, 0.2)
        move_manipulator(_release_grasp(grasp, 0), 0.25)
        move_manipulator(_release_grasp(grasp, _HOVER_M), 0.4)
    move_manipulator(retracted, 0.5)
    move_manipulator(retracted, 0.6)
    gripper = np.array([[*command[:6], compute_knuckle_rad(command[6])] for command in commands])
    return Episode(start.objects, np.array(commands), gripper, np.array(poses), 0.0)


def _ease(phases: np.ndarray) -> np.ndarray:
    return 0.5 - 0.5 * np.cos(np.pi * phases.clip(0, 1))


def _release_grasp(command: np.ndarray, lift_m: float) -> np.ndarray:
    return np.r_[command[:3] + np.array([0, 0, lift_m]), command[3:6], STROKE_M]


def _select_grasp(scene: Scene, step: Step) -> np.ndarray:
    """Return the command (pose and opening) that pinches the object across its narrowest horizontal width."""
    corners_m, yaws_rad = (
        scene.compute_corners_m(step.index),
        np.linspace(-np.pi / 2, np.pi / 2, 24, endpoint=False),
    )
    widths_m = np.ptp(corners_m @ compute_heading(yaws_rad).T, axis=0)
    x_m, y_m, z_m = scene.positions_m[step.index]
    is_tilted = (get_orientation(step.end_pose) * get_orientation(scene.poses[step.index]).inv()).apply(
        (0, 0, 1)
    )[2] < 0.9
    if not (step.carried_indices or is_tilted):
        z_m = max(z_m, corners_m[:, 2].max() - _GRASP_DEPTH_M)
    return np.array([x_m, y_m, z_m, yaws_rad[widths_m.argmin()], 0, 0, min(widths_m.min(), STROKE_M)])


def _interpolate_move(scene: Scene, step: Step, phases: np.ndarray) -> np.ndarray:
    """Return poses (N, 7): up, across with the rotation, and down."""
    first_pose = scene.poses[step.index]
    fractions = _ease((phases - 0.2) / 0.6 if step.is_lifted else phases)[:, None]
    positions_m = first_pose[:3] + fractions * (step.end_pose[:3] - first_pose[:3])
    rotation_vector = (get_orientation(step.end_pose) * get_orientation(first_pose).inv()).as_rotvec()
    orientations = Rotation.from_rotvec(fractions * rotation_vector) * get_orientation(first_pose)
    if step.is_lifted:
        offsets_m = scene.objects[step.index].shape.vertices_m @ orientations.as_matrix().swapaxes(1, 2)
        radius_m = np.linalg.norm(offsets_m[..., :2], axis=-1).max()
        surface_m = scene.compute_corners_m(step.index)[:, 2].min()
        for index in set(range(len(scene.objects))) - {step.index, *step.carried_indices}:
            distance_m = np.linalg.norm(positions_m[:, :2] - scene.positions_m[index, :2], axis=1).min()
            if distance_m < radius_m + scene.objects[index].shape.radius_m:
                surface_m = max(surface_m, scene.compute_corners_m(index)[:, 2].max())
        transit_m = surface_m - offsets_m[..., 2].min() + _CLEARANCE_M + 0.01 + step.extra_lift_m
        positions_m[:, 2] = (
            first_pose[2]
            + _ease(phases / 0.3) * (transit_m - first_pose[2])
            + _ease((phases - 0.7) / 0.3) * (step.end_pose[2] - transit_m)
        )
    return make_poses(positions_m, orientations)
