"""The whole cell's physics, driven by joint set-points."""

from __future__ import annotations

import copy

import mujoco
import numpy as np

from mir_cell.cell import Cell
from mir_cell.object_set import ObjectSet
from mir_cell.scene import Stacks
from mir_cell.trajectory import PERIOD_S
from mir_sim_bridge.physics.gripper import compute_knuckle_rad
from mir_sim_bridge.physics.model_builder import build_simulation_spec, get_object_body_name, make_qpos
from mir_sim_bridge.physics.perturbation import TrackingError

# Indices in `CellSim.compute_contacts`. They follow the objects, so `[:ROBOT]` selects the objects.
ROBOT, BASKET, OBSTACLE = -3, -2, -1

_SUPPORT_NORMAL_Z = 0.6
_CONTAINER_NORMAL_Z = 0.03  # A tapered container supports an object that is wedged in it.


class CellSim:
    """Simulates the arm, gripper, basket and objects. `model` and `data` are the MuJoCo structures."""

    def __init__(self, cell: Cell, objects: ObjectSet) -> None:
        self.model = build_simulation_spec(cell, objects).compile()
        self.data = mujoco.MjData(self.model)
        self._object_count = len(objects)
        self._is_concave = [shape.is_concave for shape in objects.shapes]
        self._friction = self.model.geom_friction[:, 0].copy()
        parts = {"basket": BASKET, "obstacles": OBSTACLE} | {
            get_object_body_name(i): i for i in range(len(objects))
        }
        self._part = np.array([parts.get(self.model.body(b).name, ROBOT) for b in self.model.geom_bodyid])

    def reset(
        self, joints_rad: np.ndarray, opening_m: float, poses: np.ndarray, friction: float = 1.0
    ) -> None:
        """Reset to rest at the given configuration, with all friction coefficients scaled by `friction`."""
        mujoco.mj_resetData(self.model, self.data)
        self.model.geom_friction[:, 0] = friction * self._friction
        self.data.qpos[:] = make_qpos(joints_rad, opening_m, poses)
        self.data.ctrl[:] = self.data.qpos[:8]
        mujoco.mj_forward(self.model, self.data)

    def copy(self) -> CellSim:
        """Return an independent simulator without recompiling the model. Call `reset` on it before use."""
        duplicate = copy.copy(self)
        duplicate.model = copy.copy(self.model)
        duplicate.data = mujoco.MjData(duplicate.model)
        return duplicate

    def apply_tracking_error(self, error: TrackingError) -> None:
        """Add a position offset and servo lag to the arm. Call it at most once, before `reset`."""
        self.model.body("right_l0").pos += error.offset_m
        self.model.actuator_biasprm[:7, 2] *= error.lag_factors

    def step(self, joints_rad: np.ndarray, opening_m: float) -> None:
        """Advance by `PERIOD_S`, ramping the controls to the given set-point."""
        ramp_count = 4
        substeps = round(PERIOD_S / self.model.opt.timestep / ramp_count)
        increment = (np.append(joints_rad, compute_knuckle_rad(opening_m)) - self.data.ctrl) / ramp_count
        for _ in range(ramp_count):
            self.data.ctrl += increment
            mujoco.mj_step(self.model, self.data, substeps)

    @property
    def joints_rad(self) -> np.ndarray:
        return self.data.qpos[:7].copy()

    @property
    def knuckle_rad(self) -> float:
        return float(self.data.qpos[7])

    @property
    def poses(self) -> np.ndarray:
        return self.data.qpos[-7 * self._object_count :].reshape(-1, 7).copy()

    @property
    def pinch_m(self) -> np.ndarray:
        return self.data.site("pinch").xpos.copy()

    def compute_contacts(self) -> np.ndarray:
        """Return the contact matrix (K + 3, K + 3) of the objects, `ROBOT`, `BASKET` and `OBSTACLE`."""
        first, second = self._part[self.data.contact.geom].T
        contact_matrix = np.zeros((self._object_count + 3,) * 2, bool)
        contact_matrix[first, second] = contact_matrix[second, first] = True
        return contact_matrix

    def compute_basket_force_n(self) -> float:
        """Return the sum of the normal forces between the robot and the basket."""
        contacts = self.data.contact
        is_basket_contact = (np.sort(self._part[contacts.geom]) == (ROBOT, BASKET)).all(1) & (
            contacts.efc_address >= 0
        )
        return float(self.data.efc_force[contacts.efc_address[is_basket_contact]].sum())

    def find_stacks(self) -> Stacks:
        """Return (top, bottom) for each supporting contact of an object that does not touch the basket."""
        is_grounded = self.compute_contacts()[BASKET]
        pairs, normal_z = self._part[self.data.contact.geom], self.data.contact.frame[:, 2]
        ordered = np.where(normal_z[:, None] < 0, pairs, pairs[:, ::-1]).tolist()
        return frozenset(
            (top, bottom)
            for (top, bottom), slope in zip(ordered, abs(normal_z), strict=True)
            if min(top, bottom) >= 0 and not is_grounded[top]
            if slope > (_CONTAINER_NORMAL_Z if self._is_concave[bottom] else _SUPPORT_NORMAL_Z)
        )
