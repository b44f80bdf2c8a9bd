"""Motions for tests of an arm."""

import numpy as np

from mir_cell.cell import Cell
from mir_cell.robots.sawyer import STROKE_M
from mir_sim_bridge.planning.cartesian_trajectory import GripperMotion
from mir_sim_bridge.planning.ik import ArmKinematics

TOP_SPEED_M_S = 0.25


def plan_set_points(arm, script):
    """The set-points of `script(motion)`, where the motion starts at the arm's pose."""
    state, kinematics = arm.get_state(), ArmKinematics(Cell())
    motion = script(GripperMotion(kinematics.forward(state.joints_rad), state.opening_m)).wait(0.3)
    trajectory = kinematics.solve(motion.waypoints, state.joints_rad)
    return list(zip(trajectory.joints_rad, trajectory.opening_m, strict=True))


def move_to(*point_m, speed_m_s=TOP_SPEED_M_S):
    return lambda motion: motion.follow(np.r_[point_m, motion.pose[3:]], speed_m_s)


def pick_up_red(motion):
    move_to(0.6, -0.08, 0.2)(motion.grip(STROKE_M))
    move_to(0.6, -0.08, 0.08)(motion).wait(0.2).grip(0.03).wait(0.4)
    return move_to(0.6, -0.08, 0.2)(motion)


def send_set_points(arm, set_points):
    for set_point in set_points:
        arm.step(*set_point)
