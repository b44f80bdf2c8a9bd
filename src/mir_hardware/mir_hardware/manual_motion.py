"""Motions for bring-up: opening or closing the gripper, and a first test of the arm in free space."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mir_cell.arm import ArmState
from mir_cell.cell import Cell
from mir_cell.robots.sawyer import STROKE_M, STROKE_S
from mir_cell.trajectory import PERIOD_S, Trajectory
from mir_hardware.driver_client import SawyerArm
from mir_utils.errors import InputError

JOG_DISTANCE_M, JOG_SPEED_M_S = 0.03, 0.03
MAX_PATH_ERROR_M = 0.005

_MIN_JOG_HEIGHT_M = 0.15  # Above the basket's floor.
_SETTLE_S = 0.5
_MAX_START_ERROR_RAD = 0.005


@dataclass(frozen=True)
class JogResult:
    """The pinch point's largest distance from the planned path, and its final distance from the start."""

    max_path_error_m: float
    final_error_m: float


def move_fingers(arm: SawyerArm, opening_m: float) -> ArmState:
    """Ramp the fingers to `opening_m`, activating the gripper if necessary. The arm receives no command.

    Raises:
        MotionStoppedError: if the driver refuses or stops the motion.
    """
    arm.start(gripper_only=True)
    state = arm.get_state()
    step_count = int(abs(opening_m - state.opening_m) / STROKE_M * STROKE_S / PERIOD_S) + 2
    ramp_m = np.linspace(state.opening_m, opening_m, step_count)
    for set_point_m in np.pad(ramp_m, (0, round(_SETTLE_S / PERIOD_S)), "edge"):
        arm.step(state.joints_rad, set_point_m)
    arm.stop("finished", "The fingers have moved.")
    return arm.get_state()


def plan_jog(cell: Cell, state: ArmState) -> Trajectory:
    """Plan a move of `JOG_DISTANCE_M` and back along +z, +x and +y of `base`, with a fixed orientation.

    Raises:
        InputError: if the cell is not calibrated, or the gripper is low or holds an object.
        JobError: if the move is out of reach, or too close to anything in the cell file.
    """
    # Imported here, so that `mir gripper` does not load MuJoCo.
    from mir_sim_bridge.planning.cartesian_trajectory import GripperMotion
    from mir_sim_bridge.planning.collision_checker import CollisionChecker
    from mir_sim_bridge.planning.ik import ArmKinematics

    if not cell.robot.calibrated:
        raise InputError("robot.calibrated is false in the cell file. Run `mir calibrate` first.")
    if state.holding:
        raise InputError("The gripper holds an object. Release it with `mir gripper open`.")
    kinematics = ArmKinematics(cell)
    start_pose = kinematics.forward(state.joints_rad)
    if (height_m := start_pose[2] - cell.basket.position_m[2]) < _MIN_JOG_HEIGHT_M:
        raise InputError(
            f"The gripper is {height_m:.2f} m above the basket's floor. Squeeze the cuff, and guide it "
            f"above {_MIN_JOG_HEIGHT_M} m."
        )
    motion, speed_m_s = (
        GripperMotion(start_pose, state.opening_m),
        min(JOG_SPEED_M_S, cell.limits.pinch_speed_m_s),
    )
    for axis in np.eye(6)[[2, 0, 1]]:
        motion.follow(start_pose + JOG_DISTANCE_M * axis, speed_m_s).wait(_SETTLE_S)
        motion.follow(start_pose, speed_m_s).wait(_SETTLE_S)
    trajectory = kinematics.follow(motion.waypoints, state.joints_rad)
    CollisionChecker(cell).check(trajectory)
    return trajectory


def execute_jog(cell: Cell, arm: SawyerArm, trajectory: Trajectory) -> JogResult:
    """Execute the result of `plan_jog`, and compare the measured path with it.

    Raises:
        InputError: if the arm was moved after planning.
        MotionStoppedError: if the driver refuses or stops the motion.
    """
    from mir_sim_bridge.planning.ik import ArmKinematics

    if (
        offset_rad := abs(arm.get_state().joints_rad - trajectory.joints_rad[0]).max()
    ) > _MAX_START_ERROR_RAD:
        raise InputError(f"A joint has moved by {offset_rad:.3f} rad since planning. Run the command again.")
    arm.start()
    measured_rad = []
    for joints_rad, opening_m in zip(trajectory.joints_rad, trajectory.opening_m, strict=True):
        arm.step(joints_rad, opening_m)
        measured_rad.append(arm.get_state().joints_rad)
    arm.stop("finished", "The motion test is complete.")

    kinematics = ArmKinematics(cell)
    start_m = kinematics.forward(trajectory.joints_rad[0])[:3]
    offsets_m = np.array([kinematics.forward(joints_rad)[:3] for joints_rad in measured_rad]) - start_m
    nearest_m = offsets_m.clip(0, JOG_DISTANCE_M)[:, None] * np.eye(3)  # On each of the three segments.
    path_errors_m = np.linalg.norm(offsets_m[:, None] - nearest_m, axis=2).min(1)
    return JogResult(float(path_errors_m.max()), float(np.linalg.norm(offsets_m[-1])))
