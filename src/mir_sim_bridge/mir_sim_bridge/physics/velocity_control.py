"""Driving the simulated arm by joint or Cartesian velocities, at the rate of a trajectory."""

from __future__ import annotations

import mujoco
import numpy as np

from mir_cell.robots.sawyer import JOINT_RANGE_RAD, JOINT_SPEED_RAD_S, STROKE_M
from mir_cell.trajectory import PERIOD_S
from mir_sim_bridge.physics.arm_simulator import CellSim

_DAMPING = 1e-4 * np.eye(6)
_LEVELLING_GAIN_PER_S = 2.0
_MAX_LEAD_M = 0.025  # Of the set-point over the pinch point, which bounds the force against an obstruction.


class VelocityController:
    """Integrates velocities into the set-points `joints_rad` and `opening_m`, and steps `sim`."""

    def __init__(self, sim: CellSim) -> None:
        self.sim, self.joints_rad, self.opening_m = sim, np.zeros(7), STROKE_M
        self._data = mujoco.MjData(sim.model)
        self._site = self._data.site("pinch")
        self._jacobian = np.zeros((6, sim.model.nv))

    def reset(self, joints_rad: np.ndarray, opening_m: float, qpos: np.ndarray) -> None:
        """Put the cell at rest in the state `qpos`, with these set-points."""
        self.joints_rad, self.opening_m = joints_rad.copy(), opening_m
        self.sim.reset(joints_rad, opening_m, self.sim.poses)
        self.sim.data.qpos[:] = qpos
        mujoco.mj_forward(self.sim.model, self.sim.data)

    @property
    def yaw_rad(self) -> float:
        """The heading of the axis along which the fingers close."""
        rotation = self.sim.data.site("pinch").xmat
        return float(np.arctan2(rotation[3], rotation[0]))

    def compute_pinch_velocity(self) -> np.ndarray:
        """Return the simulated pinch point's velocity (4,): x, y, z in m/s and yaw in rad/s."""
        twist = np.empty(6)  # Angular velocity, then linear.
        mujoco.mj_objectVelocity(
            self.sim.model, self.sim.data, mujoco.mjtObj.mjOBJ_SITE, self._site.id, twist, 0
        )
        return twist[[3, 4, 5, 2]]

    def step(self, velocities_rad_s: np.ndarray, opening_velocity_m_s: float) -> None:
        """Advance by `PERIOD_S`, within the Sawyer's joint ranges and speeds."""
        increments_rad = PERIOD_S * velocities_rad_s.clip(-JOINT_SPEED_RAD_S, JOINT_SPEED_RAD_S)
        self.joints_rad = (self.joints_rad + increments_rad).clip(*JOINT_RANGE_RAD.T)
        self.opening_m = min(max(self.opening_m + PERIOD_S * opening_velocity_m_s, 0.0), STROKE_M)
        self.sim.step(self.joints_rad, self.opening_m)

    def solve_joint_velocities(self, velocity: np.ndarray, bounds_m: np.ndarray | None = None) -> np.ndarray:
        """Return the joint velocities (7,) for the pinch point's `velocity`: x, y, z in m/s and yaw in rad/s.

        Args:
            bounds_m: (2, 3) corners of a box that the set-point may not leave. With it, the gripper is also
                kept vertical, and stops at an obstruction.
        """
        model, data = self.sim.model, self._data
        data.qpos[:7] = self.joints_rad
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_jacSite(model, data, self._jacobian[:3], self._jacobian[3:], self._site.id)
        twist = np.array([*velocity[:3], 0, 0, velocity[3]])
        if bounds_m is not None:
            position_m, pinch_m, rotation = self._site.xpos, self.sim.pinch_m, self._site.xmat
            low_m = np.minimum(np.maximum(bounds_m[0], pinch_m - _MAX_LEAD_M) - position_m, 0)
            high_m = np.maximum(np.minimum(bounds_m[1], pinch_m + _MAX_LEAD_M) - position_m, 0)
            twist[:3] = twist[:3].clip(low_m / PERIOD_S, high_m / PERIOD_S)
            twist[3:5] = _LEVELLING_GAIN_PER_S * rotation[5], -_LEVELLING_GAIN_PER_S * rotation[2]
        jacobian = self._jacobian[:, :7]
        return jacobian.T @ np.linalg.solve(jacobian @ jacobian.T + _DAMPING, twist)
