"""Inverse kinematics: from Cartesian gripper trajectories to joint trajectories."""

from __future__ import annotations

import mink
import numpy as np

from mir_cell.cell import Cell
from mir_cell.object_set import ObjectSet
from mir_cell.robots.sawyer import JOINT_RANGE_RAD, NEUTRAL_RAD
from mir_cell.trajectory import Trajectory
from mir_sim_bridge.physics.model_builder import build_cell_spec
from mir_sim_bridge.planning.cartesian_trajectory import get_gripper_orientation
from mir_utils.errors import JobError

_TOLERANCE_M = 3e-4
_TOLERANCE_RAD = 3e-3
_MAX_ITERATIONS = 60
_MAX_STEP_RAD = 0.3
_WRIST_MARGIN_RAD = 0.6


class IkError(JobError):
    """A waypoint of a gripper trajectory is unreachable."""

    def __init__(self, waypoint_index: int, position_m: np.ndarray) -> None:
        self.waypoint_index, self.position_text = (
            waypoint_index,
            "({:.2f}, {:.2f}, {:.2f}) m".format(*position_m),
        )
        super().__init__(f"The arm cannot reach {self.position_text}. Move the objects closer to it.")


class ArmKinematics:
    """The Sawyer's kinematics, with the cell's tool."""

    def __init__(self, cell: Cell) -> None:
        model = build_cell_spec(cell, ObjectSet()).compile()
        self._configuration = mink.Configuration(model)
        self._pinch = mink.FrameTask("pinch", "site", position_cost=1.0, orientation_cost=0.3)
        self._limits = [mink.ConfigurationLimit(model)]

    def forward(self, joints_rad: np.ndarray) -> np.ndarray:
        """Return the gripper pose (6,) at `joints_rad`."""
        self._configuration.update(np.append(joints_rad, np.zeros(4)))
        pose = self._configuration.get_transform_frame_to_world("pinch", "site")
        angles = pose.rotation().as_rpy_radians()
        return np.append(pose.translation(), [angles.yaw, angles.pitch, angles.roll])

    def solve(self, waypoints: np.ndarray, near_rad: np.ndarray = NEUTRAL_RAD) -> Trajectory:
        """Return the joint trajectory for gripper `waypoints` (N, 7), starting near `near_rad`.

        The gripper is symmetric, so the whole trajectory may be rotated by 180° about the tool axis.

        Raises:
            IkError: a waypoint is unreachable.
        """
        waypoints = waypoints.copy()
        current_yaw_rad = self.forward(near_rad)[3]
        half_turn_count = _choose_half_turn_count(waypoints[:, 3] - current_yaw_rad, near_rad[6])
        waypoints[:, 3] += np.pi * half_turn_count
        waypoints[:, 4:6] *= (-1) ** (half_turn_count % 2)  # Preserves the direction of the tilt.
        return self.follow(waypoints, near_rad - (waypoints[0, 3] - current_yaw_rad) * np.eye(7)[6])

    def follow(self, waypoints: np.ndarray, from_rad: np.ndarray) -> Trajectory:
        """As `solve`, starting from `from_rad` and without the rotation by 180°."""
        self._configuration.update(np.append(from_rad, np.zeros(4)))
        quaternions = get_gripper_orientation(waypoints).as_quat(scalar_first=True)
        joints: list[np.ndarray] = []
        for waypoint_index, pose in enumerate(np.hstack([quaternions, waypoints[:, :3]])):
            is_repeated = (
                waypoint_index
                and abs(waypoints[waypoint_index, :6] - waypoints[waypoint_index - 1, :6]).max() < 1e-9
            )
            joints.append(joints[-1] if is_repeated else self._solve_pose(pose, waypoint_index))
        return Trajectory(np.array(joints), waypoints[:, 6])

    def _solve_pose(self, wxyz_xyz: np.ndarray, waypoint_index: int) -> np.ndarray:
        """Return joint angles (7,) for a pose.

        At least one step is taken, so slow motion is not quantized.
        """
        self._pinch.set_target(mink.SE3(wxyz_xyz))
        for iteration in range(_MAX_ITERATIONS):
            error = abs(self._pinch.compute_error(self._configuration))
            if iteration and error[:3].max() < _TOLERANCE_M and error[3:].max() < _TOLERANCE_RAD:
                return self._configuration.q[:7]
            step = mink.solve_ik(self._configuration, [self._pinch], 1.0, "daqp", 1e-4, limits=self._limits)
            self._configuration.integrate_inplace(step, _MAX_STEP_RAD / max(abs(step).max(), _MAX_STEP_RAD))
        raise IkError(waypoint_index, wxyz_xyz[4:])


def _choose_half_turn_count(yaw_changes_rad: np.ndarray, wrist_rad: float) -> int:
    """Return the multiple of π to add to the yaw that minimizes wrist rotation within the joint range."""
    candidates = np.arange(-2, 3) - round(yaw_changes_rad[0] / np.pi)
    wrist_paths = wrist_rad - (yaw_changes_rad + np.pi * candidates[:, None])
    excess = np.maximum(abs(wrist_paths).max(1) + _WRIST_MARGIN_RAD - JOINT_RANGE_RAD[6, 1], 0)
    return int(candidates[np.argmin(100 * excess + abs(wrist_paths[:, 0] - wrist_rad))])
