"""The arm and the gripper of the cell's model, as URDF."""

from __future__ import annotations

from collections.abc import Iterable
from xml.etree import ElementTree

import mujoco
import numpy as np

from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_cell.scene import get_orientation, make_poses
from mir_sim_bridge.physics.model_builder import build_cell_spec, make_qpos

_GEOM = mujoco.mjtGeom
_ROBOT_GEOM_GROUP = 1


class RobotDescription:
    """Its shapes are the primitives that the planner keeps clear of obstacles."""

    def __init__(self, cell: Cell) -> None:
        self._model = model = build_cell_spec(cell, DEFAULT_OBJECTS).compile()
        self._data = mujoco.MjData(model)
        self._bodies = np.flatnonzero(model.body_rootid == model.body("right_l0").id).tolist()

    def create_urdf(self) -> str:
        """Return the URDF. Its root link is `base`."""
        model, robot = self._model, ElementTree.Element("robot", name="sawyer")
        for body in (0, *self._bodies):
            link = ElementTree.SubElement(robot, "link", name=self._get_link_name(body))
            for geom in np.flatnonzero((model.geom_bodyid == body) & (model.geom_group == _ROBOT_GEOM_GROUP)):
                self._add_visuals(link, geom)
        for body in self._bodies:
            self._add_joint(robot, body)
        return ElementTree.tostring(robot, encoding="unicode")

    def compute_transforms(
        self, joints_rad: np.ndarray, opening_m: float
    ) -> list[tuple[str, str, np.ndarray]]:
        """Return the parent, the name and the pose (7,) in its parent of each link."""
        data = self._data
        data.qpos[:] = make_qpos(
            joints_rad, opening_m, np.tile((0.0, 0, 0, 1, 0, 0, 0), (len(DEFAULT_OBJECTS), 1))
        )
        mujoco.mj_kinematics(self._model, data)
        poses, parents = np.hstack([data.xpos, data.xquat]), self._model.body_parentid[self._bodies]
        to_parent = get_orientation(poses[parents]).inv()
        relative = make_poses(
            to_parent.apply(data.xpos[self._bodies] - data.xpos[parents]),
            to_parent * get_orientation(poses[self._bodies]),
        )
        return [
            (self._get_link_name(parent), self._get_link_name(body), pose)
            for parent, body, pose in zip(parents.tolist(), self._bodies, relative, strict=True)
        ]

    def _get_link_name(self, body: int) -> str:
        return self._model.body(body).name if body else "base"

    def _add_joint(self, robot: ElementTree.Element, body: int) -> None:
        model, name = self._model, self._get_link_name(body)
        hinge = model.joint(model.body_jntadr[body]) if model.body_jntnum[body] else None
        joint_type = "fixed" if hinge is None else "revolute" if hinge.limited[0] else "continuous"
        joint = ElementTree.SubElement(
            robot, "joint", name=hinge.name if hinge else f"{name}_mount", type=joint_type
        )
        ElementTree.SubElement(joint, "parent", link=self._get_link_name(model.body_parentid[body]))
        ElementTree.SubElement(joint, "child", link=name)
        _add_origin(joint, np.r_[model.body_pos[body], model.body_quat[body]])
        if hinge:
            ElementTree.SubElement(joint, "axis", xyz=_format_numbers(hinge.axis))
        if hinge and joint_type == "revolute":
            lower, upper = (f"{limit:g}" for limit in hinge.range)
            ElementTree.SubElement(joint, "limit", lower=lower, upper=upper, effort="0", velocity="0")

    def _add_visuals(self, link: ElementTree.Element, geom: int) -> None:
        model = self._model
        size_m, pose = model.geom_size[geom], np.r_[model.geom_pos[geom], model.geom_quat[geom]]
        geom_type, radius = _GEOM(model.geom_type[geom]), f"{size_m[0]:g}"
        if geom_type == _GEOM.mjGEOM_BOX:
            shapes = [("box", {"size": _format_numbers(2 * size_m)}, 0.0)]
        elif geom_type == _GEOM.mjGEOM_SPHERE:
            shapes = [("sphere", {"radius": radius}, 0.0)]
        else:
            shapes = [("cylinder", {"radius": radius, "length": f"{2 * size_m[1]:g}"}, 0.0)]
        if geom_type == _GEOM.mjGEOM_CAPSULE:  # URDF has no capsules.
            shapes += [("sphere", {"radius": radius}, sign * size_m[1]) for sign in (-1, 1)]
        for tag, attributes, offset_m in shapes:
            visual = ElementTree.SubElement(link, "visual")
            _add_origin(visual, np.r_[pose[:3] + get_orientation(pose).apply((0, 0, offset_m)), pose[3:]])
            ElementTree.SubElement(ElementTree.SubElement(visual, "geometry"), tag, attributes)
            material = ElementTree.SubElement(visual, "material", name=f"geom_{geom}")
            ElementTree.SubElement(material, "color", rgba=_format_numbers(model.geom_rgba[geom]))


def _add_origin(element: ElementTree.Element, pose: np.ndarray) -> None:
    # Unlike `as_euler`, this does not warn at the gimbal lock in which several links lie.
    matrix = get_orientation(pose).as_matrix()
    yaw_rad = np.arctan2(matrix[1, 0], matrix[0, 0])
    cosine, sine = np.cos(yaw_rad), np.sin(yaw_rad)
    pitch_rad = np.arctan2(-matrix[2, 0], cosine * matrix[0, 0] + sine * matrix[1, 0])
    roll_rad = np.arctan2(
        sine * matrix[0, 2] - cosine * matrix[1, 2], cosine * matrix[1, 1] - sine * matrix[0, 1]
    )
    rpy = _format_numbers((roll_rad, pitch_rad, yaw_rad))
    ElementTree.SubElement(element, "origin", xyz=_format_numbers(pose[:3]), rpy=rpy)


def _format_numbers(values: Iterable[float]) -> str:
    return " ".join(f"{value:.6f}" for value in values)
