"""The fake Sawyer and gripper of `fake_sawyer`, with MuJoCo's contacts and objects."""

import mujoco
import numpy as np
from fake_sawyer.controller import STEP_S, JointController
from fake_sawyer.gripper import GripperFirmware

from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_cell.robots.sawyer import STROKE_M
from mir_sim_bridge.physics import gripper
from mir_sim_bridge.physics.arm_simulator import CellSim
from mir_sim_bridge.planning.ik import ArmKinematics

POSES = np.array([[0.6, y, 0.0733, 1, 0, 0, 0] for y in (-0.08, 0, 0.08)])

_SERVO_LAG_S = 0.1  # The model's kv over kp.


def solve_joints_rad(*point_m):
    return ArmKinematics(Cell()).solve(np.r_[point_m, 0, 0, 0, STROKE_M][None]).joints_rad[0]


class Controller(JointController):
    def __init__(self, cell, objects=DEFAULT_OBJECTS, poses=POSES, sim=None):
        self.sim = sim or CellSim(cell, objects)
        self.sim.reset(solve_joints_rad(0.6, 0, 0.3), STROKE_M, poses)
        super().__init__(self.sim.joints_rad, _SimulatedFingers(self.sim))
        self._target_rad = self.sim.joints_rad

    def measure_force_n(self):
        model, data = self.sim.model, self.sim.data
        mujoco.mj_rnePostConstraint(model, data)
        first_body = model.body("gripper").id
        return data.cfrc_ext[first_body : first_body + 5, 3:].sum(0) + super().measure_force_n()

    def _advance_mechanics(self, velocities_rad_s, accelerations_rad_s2):
        # The model's position actuators are soft, so velocity and inertia are fed forward.
        model, data = self.sim.model, self.sim.data
        data.ctrl[:7] = self._target_rad + (STEP_S / 2 + _SERVO_LAG_S) * velocities_rad_s
        mujoco.mj_mulM(model, data, data.qfrc_applied, np.r_[accelerations_rad_s2, np.zeros(model.nv - 7)])
        self._target_rad += velocities_rad_s * STEP_S
        mujoco.mj_step(model, data, round(STEP_S / model.opt.timestep))
        self.position_rad = self.sim.joints_rad


class _SimulatedFingers(GripperFirmware):
    def __init__(self, sim):
        self._sim = sim
        super().__init__()

    @property
    def opening_m(self):
        return gripper.compute_opening_m(self._sim.knuckle_rad)

    def advance(self, duration_s):
        super().advance(duration_s)
        self._sim.data.ctrl[7] = gripper.compute_knuckle_rad(self._motor_m)

    def _is_stalled(self):
        return super()._is_stalled() and abs(self._sim.data.qvel[7]) < 0.05
