"""A scripted demonstrator that reads the true state, and moves a simulated gripper with random errors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.cell import Cell
from mir_cell.object_set import ObjectSet
from mir_cell.robots.sawyer import STROKE_M
from mir_cell.scene import Scene, make_poses
from mir_sim_bridge.physics.rollout import FloatingSim
from mir_sim_bridge.planning.cartesian_trajectory import GripperMotion
from mir_sim_bridge.planning.grasps import GraspAxis, compute_finger_clearance_m, compute_heading, find_grasps
from mir_sim_bridge.synthetic.layout import sample_layout
from mir_utils.errors import InputError

_MIN_OBJECT_COUNTS = {"stack": 2, "unstack": 2, "roundtrip": 2, "beside": 2, "detour": 2, "tower": 3}
_UP = np.array([0, 0, 1.0, 0, 0, 0])


@dataclass(frozen=True, eq=False)
class Episode:
    """The ground truth of a demonstration, every `PERIOD_S`.

    Attributes:
        commands: (N, 7) the gripper's set-points: pose and opening.
        gripper: (N, 7) its actual pose and knuckle angle.
        poses: (N, K, 7) of the objects.
        max_error_m: the largest distance of an object from its intended position after any step.
    """

    objects: ObjectSet
    commands: np.ndarray
    gripper: np.ndarray
    poses: np.ndarray
    max_error_m: float


class Demonstrator:
    """Manipulates one random scene. `first`, `second` and `third` are object indices in a random order."""

    def __init__(self, cell: Cell, objects: ObjectSet, rng: np.random.Generator) -> None:
        self._cell, self._objects, self._rng = cell, objects, rng
        self._sim = FloatingSim(cell, objects, threads=1)
        self._floor_m = np.array(cell.basket.position_m)
        self._speed_m_s = rng.uniform(0.12, 0.3)
        self._parts: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._max_error_m = 0.0
        self.first, self.second, self.third = np.resize(rng.permutation(len(objects)), 3)
        self._poses = self._sample_start_poses()
        self._motion = GripperMotion(self._sample_parked_pose(), STROKE_M).wait(0.2)

    def finish_episode(self) -> Episode:
        """Retract the gripper, and return the recorded episode."""
        self._motion.follow(self._sample_parked_pose(), self._speed_m_s).wait(0.3)
        self._simulate_motion()
        commands, gripper, poses = map(np.concatenate, zip(*self._parts, strict=True))
        return Episode(self._objects, commands, gripper, poses, self._max_error_m)

    def start_stacked(self, top: int, bottom: int) -> None:
        self._poses[top, :3] = self.get_stacked_position_m(top, bottom) + np.array([0, 0, 0.002])
        self._poses = self._sim.settle(self._poses)

    def get_position_m(self, index: int) -> np.ndarray:
        return self._poses[index, :3].copy()

    def get_stacked_position_m(self, top: int, bottom: int) -> np.ndarray:
        """Return the position of object `top` when it is stacked on `bottom`, with a random offset."""
        surface_m = Scene(self._objects, self._poses).compute_corners_m(bottom)[:, 2].max()
        return np.append(
            self.get_position_m(bottom)[:2] + self._rng.normal(0, 0.003, 2),
            surface_m + self._get_half_height_m(top),
        )

    def sample_free_position(self, index: int, near: int | None = None) -> np.ndarray:
        """Return a free floor position for object `index`, next to object `near` if that is given."""
        positions_m = self._sample_positions(200)
        distances = np.linalg.norm(positions_m[:, None] - self._poses[:, :2], axis=2)
        clearances_m = distances - [
            0.85 * (shape.radius_m + self._objects[index].shape.radius_m) for shape in self._objects.shapes
        ]
        cost = 10 * np.maximum(-clearances_m, 0).sum(1) + (0 if near is None else distances[:, near])
        return np.append(positions_m[cost.argmin()], self._floor_m[2] + self._get_half_height_m(index))

    def pick_and_place(self, index: int, target_m: np.ndarray, detour_m: float = 0.0) -> None:
        """Pick object `index` up and place it at `target_m`, with a lateral deviation of `detour_m`."""
        rng, grasp = self._rng, self._select_clearest_grasp(index)
        yaw_rad = self._get_nearest_yaw_rad(grasp.yaw_rad + rng.normal(0, 0.08))
        pick_pose = np.r_[self.get_position_m(index) + rng.normal(0, 0.002, 3), yaw_rad, 0, 0]
        pick_pose[2] = max(pick_pose[2] + rng.uniform(0, 0.012), self._floor_m[2] + 0.016)
        place_pose = (
            pick_pose + np.r_[target_m - self.get_position_m(index), rng.normal(0, 0.3), 0, 0] + 0.001 * _UP
        )
        transit_height_m = max(
            self.get_position_m(index)[2], target_m[2], self._poses[:, 2].max() + 0.05
        ) + rng.uniform(0.008, 0.03)

        phase = np.linspace(0, 1, 40)[1:, None]
        path = pick_pose + (place_pose - pick_pose) * (
            0.5 - 0.5 * np.cos(np.pi * np.clip(1.5 * phase - 0.3, 0, 1))
        )
        sideways = compute_heading(np.arctan2(*(self._floor_m - (pick_pose + place_pose)[:3] / 2)[1::-1]))
        path[:, :3] += np.sin(np.pi * phase) ** 2 * (
            detour_m * sideways + rng.normal(0, 0.006, 3) * (1, 1, 0)
        )
        path[:, 4:] += np.sin(np.pi * phase) ** 2 * rng.normal(0, 0.1, 2)
        transit_height_m += pick_pose[2] - self.get_position_m(index)[2]
        path[:, 2] = np.interp(
            phase[:, 0], [0, 0.3, 0.8, 1], [pick_pose[2], transit_height_m, transit_height_m, place_pose[2]]
        )

        self._descend_to(pick_pose)
        self._motion.grip(max(grasp.width_m - 0.02, 0)).wait(0.1).follow(path, self._speed_m_s).wait(0.2)
        self._motion.grip(STROKE_M).follow(place_pose + 0.06 * _UP, self._speed_m_s)
        self._simulate_and_measure_error(index, target_m)

    def push(self, index: int, target_m: np.ndarray) -> None:
        travel_m = target_m - self.get_position_m(index)
        yaw_rad = np.arctan2(travel_m[1], travel_m[0])
        behind_m = self.get_position_m(index) - compute_heading(yaw_rad) * (
            self._objects[index].shape.radius_m + 0.01
        )
        start = np.r_[behind_m, self._get_nearest_yaw_rad(yaw_rad + np.pi / 2), 0, 0]
        end = start + np.r_[travel_m + 0.012 * compute_heading(yaw_rad), 0, 0, 0]
        self._motion.grip(0.025)
        self._descend_to(start)
        self._motion.follow(end, self._speed_m_s / 2).follow(end + 0.07 * _UP, self._speed_m_s).grip(STROKE_M)
        self._simulate_and_measure_error(index, target_m)

    def wander(self) -> None:
        """Move the gripper and the fingers at random, colliding with any object in the way."""
        for _ in range(4):
            pose = np.r_[
                self._sample_positions(1)[0], self._floor_m[2] + self._rng.uniform(0.025, 0.1), 0, 0, 0
            ]
            pose[3:] = self._rng.normal(0, (0.8, 0.15, 0.15))
            self._motion.follow(pose, self._speed_m_s).grip(self._rng.uniform(0, STROKE_M))
        self._simulate_motion()

    def _descend_to(self, pose: np.ndarray) -> None:
        approach_pose = pose.copy()
        approach_pose[2] = self._poses[:, 2].max() + 0.06
        self._motion.follow(np.array([approach_pose, pose]), self._speed_m_s).wait(0.15)

    def _simulate_and_measure_error(self, index: int, target_m: np.ndarray) -> None:
        expected_m = self._poses[:, :3].copy()
        expected_m[index] = target_m
        self._simulate_motion()
        self._max_error_m = max(
            self._max_error_m, np.linalg.norm(self._poses[:, :3] - expected_m, axis=1).max()
        )

    def _simulate_motion(self) -> None:
        rollout = self._sim.roll_out([self._motion.waypoints], [self._poses])[0]
        self._parts.append((self._motion.waypoints, rollout.gripper, rollout.poses))
        self._poses = rollout.poses[-1].copy()
        self._motion = GripperMotion(self._motion.pose, self._motion.waypoints[-1, 6])

    def _select_clearest_grasp(self, index: int) -> GraspAxis:
        grasps = find_grasps(Scene(self._objects, self._poses), index) or [GraspAxis(0.0, STROKE_M, 0.0)]

        def get_score(grasp: GraspAxis) -> float:
            return (
                min(compute_finger_clearance_m(self._poses[:, :3], index, grasp.yaw_rad), 0.06)
                - 0.1 * grasp.slant_rad
            )

        return max(grasps, key=get_score)

    def _get_nearest_yaw_rad(self, yaw_rad: float) -> float:
        return yaw_rad + np.pi * round((self._motion.pose[3] - yaw_rad) / np.pi)

    def _get_half_height_m(self, index: int) -> float:
        return self._poses[index, 2] - Scene(self._objects, self._poses).compute_corners_m(index)[:, 2].min()

    def _sample_positions(self, count: int, margin_m: float = 0.03) -> np.ndarray:
        half_m = np.minimum(self._cell.basket.floor_m, 0.26) / 2 - margin_m
        positions_m = np.insert(self._rng.uniform(-half_m, half_m, (count, 2)), 2, 0, axis=1)
        return (self._floor_m + Rotation.from_euler("z", self._cell.basket.yaw_rad).apply(positions_m))[:, :2]

    def _sample_parked_pose(self) -> np.ndarray:
        return np.r_[
            self._sample_positions(1)[0],
            self._floor_m[2] + self._rng.uniform(0.16, 0.24),
            self._rng.normal(),
            0,
            0,
        ]

    def _sample_start_poses(self) -> np.ndarray:
        """Return non-overlapping resting poses (K, 7). Some objects lean on the base of a wall."""
        radii_m = np.array([shape.radius_m for shape in self._objects.shapes])
        layouts = self._sample_positions(100 * len(radii_m), margin_m=0.015).reshape(100, -1, 2)
        first, second = np.triu_indices(len(radii_m), 1)
        distances_m = np.linalg.norm(layouts[:, first] - layouts[:, second], axis=2)
        clearances_m = distances_m - 0.8 * (radii_m[first] + radii_m[second])
        layout_m = layouts[clearances_m.min(1, initial=0).argmax()]
        if len(radii_m) > 3:  # Rejection sampling finds no free layout of more.
            layout_m = sample_layout(self._cell.basket, 0.75 * radii_m, self._rng)
        poses = []
        for shape, position_m in zip(self._objects.shapes, layout_m, strict=True):
            low_faces = [n for n in shape.resting_normals if (shape.vertices_m @ n).max() < 0.04]
            if shape.cylinder_m or shape.is_concave:  # Upright, so that it neither rolls nor lies on its rim.
                low_faces = [shape.resting_normals[shape.resting_normals[:, 2].argmin()]]
            down, _ = Rotation.align_vectors((0, 0, -1), self._rng.choice(low_faces or shape.resting_normals))
            orientation = Rotation.from_euler("z", self._rng.uniform(0, 2 * np.pi)) * down
            height_m = -self._cell.basket.compute_clearance_m(
                orientation.apply(shape.vertices_m) + np.append(position_m, 0)
            ).min()
            poses.append(make_poses(np.append(position_m, height_m + 0.003), orientation))
        return self._sim.settle(self._sim.settle(np.array(poses)))


def _simulate_stack(demonstrator: Demonstrator) -> None:
    demonstrator.pick_and_place(
        demonstrator.first, demonstrator.get_stacked_position_m(demonstrator.first, demonstrator.second)
    )


def _simulate_unstack(demonstrator: Demonstrator) -> None:
    demonstrator.start_stacked(demonstrator.first, demonstrator.second)
    demonstrator.pick_and_place(demonstrator.first, demonstrator.sample_free_position(demonstrator.first))


def _simulate_roundtrip(demonstrator: Demonstrator) -> None:
    origin_m = demonstrator.get_position_m(demonstrator.first)
    _simulate_stack(demonstrator)
    demonstrator.pick_and_place(demonstrator.first, origin_m)


def _simulate_tower(demonstrator: Demonstrator) -> None:
    _simulate_stack(demonstrator)
    demonstrator.pick_and_place(
        demonstrator.third, demonstrator.get_stacked_position_m(demonstrator.third, demonstrator.first)
    )


BEHAVIOURS: dict[str, Callable[[Demonstrator], None]] = {
    "stack": _simulate_stack,
    "unstack": _simulate_unstack,
    "putback": lambda demonstrator: demonstrator.pick_and_place(
        demonstrator.first, demonstrator.get_position_m(demonstrator.first)
    ),
    "roundtrip": _simulate_roundtrip,
    "tower": _simulate_tower,
    "push": lambda demonstrator: demonstrator.push(
        demonstrator.first, demonstrator.sample_free_position(demonstrator.first)
    ),
    "beside": lambda demonstrator: demonstrator.pick_and_place(
        demonstrator.first, demonstrator.sample_free_position(demonstrator.first, near=demonstrator.second)
    ),
    "detour": lambda demonstrator: demonstrator.pick_and_place(
        demonstrator.first,
        demonstrator.get_stacked_position_m(demonstrator.first, demonstrator.second),
        detour_m=0.07,
    ),
    "wander": Demonstrator.wander,
}


def simulate_behaviour(behaviour: str, cell: Cell, objects: ObjectSet, rng: np.random.Generator) -> Episode:
    """Simulate one attempt at `behaviour` in a random scene. The attempt may fail."""
    if len(objects) < (min_count := _MIN_OBJECT_COUNTS.get(behaviour, 1)):
        raise InputError(f"Behaviour {behaviour!r} needs {min_count} objects, and {len(objects)} are listed.")
    demonstrator = Demonstrator(cell, objects, rng)
    BEHAVIOURS[behaviour](demonstrator)
    return demonstrator.finish_episode()
