"""Collision, self-collision, workspace and speed checks for the arm."""

from __future__ import annotations

from itertools import product

import mujoco
import numpy as np

from mir_cell.cell import CANONICAL_CAMERAS, Cell
from mir_cell.object_set import ObjectSet
from mir_cell.robot_config import Post
from mir_cell.robots.sawyer import JOINT_NAMES, JOINT_RANGE_RAD, JOINT_SPEED_RAD_S
from mir_cell.scene import Scene
from mir_cell.trajectory import PERIOD_S, Trajectory
from mir_sim_bridge.physics.gripper import compute_knuckle_rad
from mir_sim_bridge.physics.model_builder import build_cell_spec, get_object_body_name
from mir_utils.errors import JobError

STEP_RAD = 0.01
"""The joint-space resolution of the checks, which is 13 mm at full reach."""

# The margins of (the arm's links, the gripper) by obstacle category. The fingers may touch the floor.
# A physical Sawyer's pinch point is up to 8 mm off its path at 0.25 m/s.
_MARGINS_M = {
    "table": (0.02, -0.004),
    "basket": (0.01, -0.004),
    "obstacle": (0.02, 0.008),
    "post": (0.02, 0.02),
    "camera": (0.02, 0.02),
    "object": (0.02, 0.004),
}
# How far the true surface of right_l0 to right_l6 stands outside each of its simulated capsules.
_LINK_PADDING_M = (
    (0.028, 0.013),
    (0.017, 0.028),
    (0.013,),
    (0.012, 0.018),
    (0.01,),
    (0.017, 0.015),
    (0.011,),
)
_NECK_LENGTH_M = 0.06
# The head's cylinder is its flat screen swept over every pan angle, so the links' padding may overlap it.
_HEAD_OVERLAP_M = 0.018
_CAMERA_RADIUS_M = 0.05
_SHOULDER_HEIGHT_M = 0.2  # A table above this cannot reach under the arm's base.
_ADJACENT_LINK_DISTANCE = 2  # Links at most this far apart in the kinematic chain overlap by design.
_RELAXATION_M, _SPEED_HEADROOM = 0.001, 1.04
_BEYOND_START_M = 0.015  # A little less than the driver allows.
_GRIPPER_RANK = 8
_Geom = mujoco.mjtGeom


class CollisionChecker:
    """Checks joint configurations against the cell's geometry and limits. Not thread-safe.

    Args:
        scene: objects to treat as obstacles.
        load_radius_m: the bounding radius of the held object; 0 for none.
    """

    def __init__(self, cell: Cell, scene: Scene | None = None, load_radius_m: float = 0.0) -> None:
        spec = build_cell_spec(cell, scene.objects if scene else ObjectSet())
        _enclose_links(spec)
        if load_radius_m:
            spec.body("gripper").add_geom(name="load", type=_Geom.mjGEOM_SPHERE, size=[load_radius_m, 0, 0])
        parts, surroundings = (
            _list_robot_geoms(spec),
            _add_surroundings(spec, cell, scene.objects.names if scene else ()),
        )
        for index, geom in enumerate(spec.geoms):
            geom.name, geom.contype, geom.conaffinity = geom.name or str(index), 0, 0
        rules = [
            (part, geom, _MARGINS_M[category][rank == _GRIPPER_RANK], f"{name} too close to {obstacle_name}")
            for (part, rank, name), (geom, category, obstacle_name) in product(parts, surroundings)
            if rank > (category in ("table", "basket"))  # The base is fixed, and right_l0 only rotates.
        ] + [
            (part, other, -_HEAD_OVERLAP_M * (other.name == "head"), f"{name} into {other_name}")
            for (part, rank, name), (other, other_rank, other_name) in product(parts, parts)
            if rank - other_rank > _ADJACENT_LINK_DISTANCE + (rank == _GRIPPER_RANK)
        ]
        for first, second, margin_m, _ in rules:
            spec.add_pair(geomname1=first.name, geomname2=second.name, margin=max(margin_m, 0))
        self._model = model = spec.compile()
        self._data = mujoco.MjData(model)
        if scene:
            self._data.qpos[-scene.poses.size :] = scene.poses.ravel()
        self._margins_m, self._descriptions = np.zeros((model.ngeom,) * 2), {}
        for first, second, margin_m, violation in rules:
            self._margins_m[first.id, second.id] = self._margins_m[second.id, first.id] = margin_m
            self._descriptions[frozenset((first.id, second.id))] = violation
        self._bounding_spheres = _build_bounding_spheres(model, [part.id for part, _, _ in parts])
        self._pinch = model.site("pinch").id
        self._workspace_m = cell.robot.get_workspace_m(cell.basket.position_m)
        self._range_rad, self._speed_m_s = JOINT_RANGE_RAD.copy(), cell.limits.pinch_speed_m_s

    def check(self, trajectory: Trajectory) -> None:
        """Raise `JobError` if `trajectory` violates a collision margin, the workspace or a joint limit."""
        waypoints = trajectory.waypoints
        for time_s, previous, waypoint in zip(
            trajectory.time_s, np.vstack([waypoints[:1], waypoints[:-1]]), waypoints, strict=True
        ):
            if violation := self.find_violation_between(
                previous[:7], waypoint[:7], waypoint[7]
            ) or self._check_speed_limits(previous[:7], waypoint[:7]):
                raise JobError(
                    f"At {time_s:.1f} s the plan would take {violation}. "
                    "Move the objects towards the basket's middle, or correct the cell file."
                )

    def find_violation_between(
        self, from_rad: np.ndarray, to_rad: np.ndarray, opening_m: float
    ) -> str | None:
        """Describe the first violation on the straight joint path after `from_rad`, or return None."""
        if not np.isfinite([*to_rad, opening_m]).all():
            return "a joint to a value that is not a number"
        is_out_of_range = (to_rad < self._range_rad[:, 0]) | (to_rad > self._range_rad[:, 1])
        if is_out_of_range.any():
            return f"{JOINT_NAMES[is_out_of_range.argmax()]} beyond its range"
        sample_count = int(abs(to_rad - from_rad).max() / STEP_RAD) + 1
        for joints_rad in np.linspace(from_rad, to_rad, sample_count + 1)[1:]:
            point_m = self.compute_pinch_m(joints_rad, opening_m)
            for pair, _ in self._find_margin_violations():
                return self._descriptions[frozenset(pair)]
            if (point_m < self._workspace_m[0]).any() or (point_m > self._workspace_m[1]).any():
                return "the gripper out of the workspace"
        return None

    def allow_initial_violations(self, joints_rad: np.ndarray, opening_m: float) -> None:
        """Relax the collision margins, workspace bounds and joint limits so that `joints_rad` is valid."""
        point_m = self.compute_pinch_m(joints_rad, opening_m)
        for (first, second), distance_m in self._find_margin_violations():
            margin_m = min(self._margins_m[first, second], distance_m - _RELAXATION_M)
            self._margins_m[first, second] = self._margins_m[second, first] = margin_m
        low_m, high_m = self._workspace_m
        low_m[:] = np.where(point_m < low_m, point_m - _BEYOND_START_M, low_m)
        high_m[:] = np.where(point_m > high_m, point_m + _BEYOND_START_M, high_m)
        self._range_rad = np.sort(np.column_stack([self._range_rad, joints_rad]))[:, ::2]

    def compute_pinch_m(self, joints_rad: np.ndarray, opening_m: float = 0.0) -> np.ndarray:
        self._data.qpos[:7], self._data.qpos[7:11] = joints_rad, compute_knuckle_rad(opening_m)
        mujoco.mj_kinematics(self._model, self._data)
        return self._data.site_xpos[self._pinch].copy()

    def compute_jacobian(self, joints_rad: np.ndarray) -> np.ndarray:
        """Return the Jacobian (6, 7) from joint velocities to the pinch point's twist, linear part first."""
        self.compute_pinch_m(joints_rad)
        mujoco.mj_comPos(self._model, self._data)
        jacobian = np.zeros((6, self._model.nv))
        mujoco.mj_jacSite(self._model, self._data, jacobian[:3], jacobian[3:], self._pinch)
        return jacobian[:, :7]

    def compute_spheres(self, joints_rad: np.ndarray) -> np.ndarray:
        """Return the centres and radii (N, 4) of spheres that bound the arm, with open and closed fingers."""
        geoms, offsets_m, radii_m = self._bounding_spheres
        spheres = []
        for opening_m in (0.0, np.inf):
            self.compute_pinch_m(joints_rad, opening_m)
            rotated_m = np.einsum("kij,kj->ki", self._data.geom_xmat[geoms].reshape(-1, 3, 3), offsets_m)
            spheres.append(np.column_stack([self._data.geom_xpos[geoms] + rotated_m, radii_m]))
        return np.unique(np.vstack(spheres), axis=0)

    def _find_margin_violations(self) -> list[tuple[list[int], float]]:
        """Return the geom pairs that violate their margin in the current pose, with their distances."""
        mujoco.mj_collision(self._model, self._data)
        pairs, distances_m = self._data.contact.geom, self._data.contact.dist
        is_violated = distances_m < self._margins_m[pairs[:, 0], pairs[:, 1]]
        return list(zip(pairs[is_violated].tolist(), distances_m[is_violated].tolist(), strict=True))

    def _check_speed_limits(self, from_rad: np.ndarray, to_rad: np.ndarray) -> str | None:
        is_too_fast = abs(to_rad - from_rad) > JOINT_SPEED_RAD_S * PERIOD_S
        if is_too_fast.any():
            return f"{JOINT_NAMES[is_too_fast.argmax()]} above its top speed"
        travel_m = np.linalg.norm(self.compute_pinch_m(to_rad) - self.compute_pinch_m(from_rad))
        if travel_m > _SPEED_HEADROOM * self._speed_m_s * PERIOD_S:
            return "the gripper above the speed limit"
        return None


def _enclose_links(spec: mujoco.MjSpec) -> None:
    """Pad the links' collision primitives so that they enclose the physical links."""
    spec.geom("head").fromto[2] -= _NECK_LENGTH_M
    for link, paddings_m in enumerate(_LINK_PADDING_M):
        capsules = [geom for geom in spec.body(f"right_l{link}").geoms if geom.name != "head"]
        for geom, padding_m in zip(capsules, paddings_m, strict=True):
            geom.size[0] += padding_m


def _list_robot_geoms(spec: mujoco.MjSpec) -> list[tuple[mujoco.MjsGeom, int, str]]:
    """Return each geom of the robot, with its index in the kinematic chain and its display name."""
    parts = [(geom, 0, "the base") for geom in spec.worldbody.geoms]
    for link in range(7):
        for geom in spec.body(f"right_l{link}").geoms:
            parts.append((geom, 1 + link, "the head" if geom.name == "head" else f"right_l{link}"))
    return parts + [
        (geom, _GRIPPER_RANK, "the load" if geom.name == "load" else "the gripper")
        for geom in spec.body("gripper").find_all("geom")
    ]


def _add_surroundings(
    spec: mujoco.MjSpec, cell: Cell, names: tuple[str, ...]
) -> list[tuple[mujoco.MjsGeom, str, str]]:
    """Add the table, cameras and posts to `spec`. Return every obstacle's geom, category and display name."""
    surroundings = [(geom, "basket", "the basket") for geom in spec.body("basket").geoms]
    surroundings += [
        (geom, "obstacle", f"obstacle {n}") for n, geom in enumerate(spec.body("obstacles").geoms, 1)
    ]
    surroundings += [
        (geom, "object", f"the {name} object")
        for index, name in enumerate(names)
        for geom in spec.body(get_object_body_name(index)).geoms
    ]
    add_geom, table_m = spec.worldbody.add_body(name="surroundings").add_geom, cell.robot.table_height_m
    if table_m is None:
        table_m = min(cell.basket.position_m[2], _SHOULDER_HEIGHT_M)
    surroundings.append(
        (add_geom(type=_Geom.mjGEOM_PLANE, size=(0, 0, 1), pos=(0, 0, table_m)), "table", "the table")
    )

    camera_positions_m = [camera.position_m for camera in cell.get_calibrated_cameras() or CANONICAL_CAMERAS]
    for side, position_m in zip(("left", "right"), camera_positions_m, strict=True):
        body = add_geom(type=_Geom.mjGEOM_SPHERE, size=(_CAMERA_RADIUS_M, 0, 0), pos=position_m)
        surroundings.append((body, "camera", f"the {side} camera"))
    under_cameras = [Post(position_m=(x, y), top_m=z) for x, y, z in camera_positions_m]
    for post in under_cameras if cell.robot.posts is None else cell.robot.posts:
        (x, y), foot_m = post.position_m, min(table_m, post.top_m) - post.radius_m
        pole = add_geom(
            type=_Geom.mjGEOM_CAPSULE, size=(post.radius_m, 0, 0), fromto=(x, y, foot_m, x, y, post.top_m)
        )
        surroundings.append((pole, "post", f"the post at ({x:.2f}, {y:.2f}) m"))
    return surroundings


def _build_bounding_spheres(model: mujoco.MjModel, geoms: list[int]) -> tuple[np.ndarray, ...]:
    """Cover each geom with spheres along its longest axis. Return their geom ids, offsets and radii."""
    spheres = []
    for geom in geoms:
        half_m, is_box = model.geom_aabb[geom, 3:], model.geom_type[geom] == _Geom.mjGEOM_BOX
        axis = half_m.argmax() if is_box else 2
        across_m = np.delete(half_m, axis)
        radius_m = np.linalg.norm(across_m) if is_box else across_m[0]
        sample_count = int(np.ceil(2 * half_m[axis] / radius_m))
        for along_m in half_m[axis] * ((2 * np.arange(sample_count) + 1) / sample_count - 1):
            spheres.append((geom, along_m * np.eye(3)[axis], np.hypot(radius_m, half_m[axis] / sample_count)))
    return tuple(map(np.array, zip(*spheres, strict=True)))
