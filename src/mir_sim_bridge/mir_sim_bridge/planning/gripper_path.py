"""`gripper_path.csv`: a trajectory as tool poses, which another arm can follow."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.cell import Cell
from mir_cell.trajectory import Trajectory
from mir_sim_bridge.planning.cartesian_trajectory import get_gripper_orientation
from mir_sim_bridge.planning.ik import ArmKinematics

_HEADER = "time,x,y,z,qx,qy,qz,qw,gripper"


def write_gripper_path(path: Path, trajectory: Trajectory, cell: Cell) -> None:
    """Write the pose of the pinch point in `base`, and the commanded opening, for each waypoint.

    The tool's z axis points from the wrist to the fingertips, and the fingers close along its x axis.
    """
    kinematics = ArmKinematics(cell)
    poses = np.array([kinematics.forward(joints_rad) for joints_rad in trajectory.joints_rad])
    quaternions = (get_gripper_orientation(poses) * Rotation.from_rotvec((np.pi, 0, 0))).as_quat()
    signs = np.cumprod(np.where((quaternions[1:] * quaternions[:-1]).sum(1) < 0, -1, 1))
    quaternions[1:] *= signs[:, None]  # Continuous, for readers that interpolate the components.
    rows = np.column_stack([trajectory.time_s, poses[:, :3], quaternions, trajectory.opening_m])
    np.savetxt(path, rows, fmt=["%.2f"] + ["%.6f"] * 8, delimiter=",", header=_HEADER, comments="")
