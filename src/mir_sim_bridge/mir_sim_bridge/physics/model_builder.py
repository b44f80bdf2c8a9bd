"""Building the MuJoCo model of a cell.

In every model, `qpos` holds the robot's joints, then the four finger joints, then the objects' poses.
"""

from __future__ import annotations

from pathlib import Path
from typing import Literal

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.cell import Basket, Cell
from mir_cell.object_set import ObjectSet
from mir_cell.robots.sawyer import JOINT_EFFORT_NM, JOINT_NAMES, JOINT_RANGE_RAD
from mir_cell.shape import Shape
from mir_sim_bridge.physics.gripper import GRIP_LEVER_M, compute_knuckle_rad

RobotModelName = Literal["sawyer", "floating"]

_MJCF = Path(__file__).parent / "mjcf"
_BOX = mujoco.mjtGeom.mjGEOM_BOX
_SLAB_M = 0.02
# Collision bits: 1 is the robot, which does not collide with itself; 2 is objects against each other; 4 is
# objects against the cell. A concave object meets the cell with its hull, which makes far fewer contacts.
_FIXED = {"contype": 0, "conaffinity": 1 | 4}
_CONVEX = {"contype": 2 | 4, "conaffinity": 1 | 2}
_CONCAVE_HULL = {"contype": 4, "conaffinity": 0}
_CONCAVE_PART = {"contype": 2, "conaffinity": 1 | 2}
_HIDDEN_GROUP = 5


def build_cell_spec(cell: Cell, objects: ObjectSet, robot: RobotModelName = "sawyer") -> mujoco.MjSpec:
    """Return a model of the robot, the basket and the obstacles, with a free body for each object."""
    spec = mujoco.MjSpec.from_file(str(_MJCF / f"{robot}.xml"))
    if robot == "sawyer":
        spec.body("tool").pos = (0, 0, cell.tool.pinch_offset_m)
        mounting = Rotation.from_quat(spec.body("tool").quat, scalar_first=True)
        spec.body("tool").quat = (Rotation.from_euler("z", cell.tool.yaw_rad) * mounting).as_quat(
            scalar_first=True
        )
        for name, limits, effort_nm in zip(JOINT_NAMES, JOINT_RANGE_RAD, JOINT_EFFORT_NM, strict=True):
            spec.joint(name).range = limits
            spec.actuator(name).forcerange = (-effort_nm, effort_nm)
    grip_torque_nm = GRIP_LEVER_M * cell.robot.grip_force_n
    spec.actuator("fingers").forcerange = (-grip_torque_nm, grip_torque_nm)
    _add_basket(spec, cell.basket)
    obstacles = spec.worldbody.add_body(name="obstacles")
    for obstacle in cell.obstacles:
        obstacles.add_geom(
            type=_BOX,
            pos=obstacle.position_m,
            size=np.divide(obstacle.size_m, 2),
            quat=Rotation.from_euler("z", obstacle.yaw_rad).as_quat(scalar_first=True),
            rgba=(0.8, 0.8, 0.75, 1),
            **_FIXED,
        )
    for index, entry in enumerate(objects):
        _add_object(spec, get_object_body_name(index), entry.shape, np.divide(entry.display_rgb, 255))
    return spec


def get_object_body_name(index: int) -> str:
    """Return the name of an object's body. A user's name could collide with the cell's, such as `basket`."""
    return f"object_{index}"


def make_qpos(robot_qpos: np.ndarray, opening_m: float, poses: np.ndarray) -> np.ndarray:
    return np.concatenate([robot_qpos, np.full(4, compute_knuckle_rad(opening_m)), poses.ravel()])


def _add_basket(spec: mujoco.MjSpec, basket: Basket) -> None:
    orientation = Rotation.from_euler("z", basket.yaw_rad)
    body = spec.worldbody.add_body(
        name="basket", pos=basket.position_m, quat=orientation.as_quat(scalar_first=True)
    )
    half_floor_m = np.divide(basket.floor_m, 2)
    half_length_m = basket.wall_length_m / 2
    half_rim_m = half_floor_m + basket.wall_length_m * np.cos(basket.wall_slope_rad)
    grey = (0.5, 0.5, 0.5, 1)
    body.add_geom(type=_BOX, size=(*half_rim_m, _SLAB_M), pos=(0, 0, -_SLAB_M), rgba=grey, **_FIXED)
    for side in range(4 if basket.wall_slope_rad else 0):
        side_rotation = Rotation.from_euler("z", side * np.pi / 2)
        wall = side_rotation * Rotation.from_euler("y", -basket.wall_slope_rad)
        body.add_geom(
            type=_BOX,
            size=(half_length_m, half_rim_m[1 - side % 2], _SLAB_M),
            pos=side_rotation.apply((half_floor_m[side % 2], 0, 0))
            + wall.apply((half_length_m, 0, -_SLAB_M)),
            quat=wall.as_quat(scalar_first=True),
            rgba=grey,
            **_FIXED,
        )


def _add_object(spec: mujoco.MjSpec, name: str, shape: Shape, rgb: np.ndarray) -> None:
    if shape.box_m:
        geometry = {"type": _BOX, "size": np.divide(shape.box_m, 2)}
    elif shape.cylinder_m:
        geometry = {"type": mujoco.mjtGeom.mjGEOM_CYLINDER, "size": np.divide((*shape.cylinder_m, 0), 2)}
    else:
        spec.add_mesh(name=name, uservert=shape.vertices_m.ravel())
        geometry = {"type": mujoco.mjtGeom.mjGEOM_MESH, "meshname": name}
    body = spec.worldbody.add_body(name=name)
    body.add_freejoint()
    collision_bits = _CONCAVE_HULL if shape.is_concave else _CONVEX
    body.add_geom(name=name, mass=shape.mass_kg, rgba=(*rgb, 1), group=2, **geometry, **collision_bits)


def build_simulation_spec(cell: Cell, objects: ObjectSet, robot: RobotModelName = "sawyer") -> mujoco.MjSpec:
    """As `build_cell_spec`, plus the convex parts of concave objects, which rendering does not need."""
    spec = build_cell_spec(cell, objects, robot)
    for index, shape in enumerate(objects.shapes):
        body = spec.body(get_object_body_name(index))
        for part_index, vertices_m in enumerate(shape.convex_parts_m if shape.is_concave else ()):
            mesh = spec.add_mesh(name=f"{body.name}_part_{part_index}", uservert=vertices_m.ravel())
            body.add_geom(
                type=mujoco.mjtGeom.mjGEOM_MESH,
                meshname=mesh.name,
                mass=0,
                group=_HIDDEN_GROUP,
                **_CONCAVE_PART,
            )
    return spec
